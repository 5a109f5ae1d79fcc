"""Sensors that are listened to only for the frames that someone wants, and read as a set.

A CARLA server does not render a camera that nobody listens to.
"""

import queue
import time
from collections import Counter
from collections.abc import Mapping

import carla

from driveagent_ros.core.errors import RunError

WAIT_S = 30.0
MAX_LOSSES_IN_A_ROW = 3
# `listen` returns before its socket connects, and the real server does not keep a frame for it.
CONNECT_S = 0.02


class SensorGroup:
    """Sensors whose data for one frame is collected together."""

    def __init__(self, sensors: Mapping[str, carla.Sensor]) -> None:
        self.sensors = sensors
        self.missing: tuple[str, ...] = ()
        """The sensors that sent nothing for the frame last collected."""
        self._arrived: dict[str, queue.SimpleQueue[carla.SensorData]] = {}
        self._losses_in_a_row = 0

    def set_listening(self, wanted: bool) -> None:
        """Starts or stops the sensors for the coming tick."""
        if wanted and not self._arrived:
            self._arrived = {name: queue.SimpleQueue() for name in self.sensors}
            for name, sensor in self.sensors.items():
                sensor.listen(self._arrived[name].put)
            time.sleep(CONNECT_S)
        elif not wanted and self._arrived:
            for sensor in self.sensors.values():
                sensor.stop()
            self._arrived = {}

    def close(self) -> None:
        self.set_listening(False)

    def collect(self, world_frame: int) -> dict[str, carla.SensorData]:
        """Returns that frame's data from every sensor, or nothing if any is missing."""
        deadline_s = time.monotonic() + WAIT_S
        found = {name: _take(arrived, world_frame, deadline_s) for name, arrived in self._arrived.items()}
        self.missing = tuple(name for name, data in found.items() if data is None)
        if found:
            self._losses_in_a_row = self._losses_in_a_row + 1 if self.missing else 0
        if self._losses_in_a_row >= MAX_LOSSES_IN_A_ROW:
            raise RunError(f"The simulator has stopped sending {', '.join(self.missing)}.")
        return {} if self.missing else found


def _take(arrived: queue.SimpleQueue, world_frame: int, deadline_s: float) -> carla.SensorData | None:
    try:
        while (data := arrived.get(timeout=max(deadline_s - time.monotonic(), 0))).frame < world_frame:
            pass
    except queue.Empty:
        return None
    return data if data.frame == world_frame else None


class DroppedFrames:
    """The frames that went missing in an episode."""

    def __init__(self) -> None:
        self._by_sensor: Counter[str] = Counter()

    def note(self, *groups: SensorGroup) -> tuple[str, ...]:
        missing = tuple(name for group in groups for name in group.missing)
        self._by_sensor.update(missing)
        return missing

    def summary(self) -> str | None:
        counts = ", ".join(f"{count} of {name}" for name, count in self._by_sensor.items())
        return f"Sensor frames went missing: {counts}." if counts else None
