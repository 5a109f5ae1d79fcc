"""Sensors that are listened to together, and read as a set.

CARLA keeps no frame for a socket that has yet to connect, and a camera's exposure and motion blur depend on
its earlier frames. So a group is listened to once, some ticks before it is needed, and stays so.
"""

import functools
import threading
from collections import Counter
from collections.abc import Callable, Mapping

import carla

from driveagent_ros.core.errors import RunError

# As in the official evaluators.
WARM_UP_TICKS = 10
WAIT_S = 30.0
MAX_LOSSES_IN_A_ROW = 3
# The wait for a group's first data doubles from frame to frame, up to `WAIT_S`.
FIRST_WAIT_S = 0.25


class SensorGroup:
    """Sensors whose data for one frame is collected together."""

    def __init__(self, sensors: Mapping[str, carla.Sensor]) -> None:
        self.sensors = sensors
        self.selected = tuple(sensors)
        """The sensors that the methods are about. One that was never selected costs nothing."""
        self.missing: tuple[str, ...] = ()
        """The sensors that sent nothing for the frame last collected."""
        self._listened: set[str] = set()
        self._newest: dict[str, carla.SensorData] = {}
        self._arrival = threading.Condition()
        self._first_wait_s = FIRST_WAIT_S
        self._losses_in_a_row = 0

    @property
    def is_listening(self) -> bool:
        return self._listened.issuperset(self.selected)

    @property
    def is_connecting(self) -> bool:
        """Whether a sensor that is listened to has yet to send anything."""
        return any(name in self._listened and name not in self._newest for name in self.selected)

    def listen(self) -> None:
        for name in self.selected:
            if name not in self._listened:
                self._listened.add(name)
                self._newest.pop(name, None)
                self._first_wait_s = FIRST_WAIT_S
                self.sensors[name].listen(functools.partial(self._keep, name))

    def close(self) -> None:
        if listened := self._listened:
            self._listened = set()
            for name in filter(listened.__contains__, self.sensors):
                self.sensors[name].stop()
            self._newest = {}

    def request(self) -> None:
        """Says that the coming frame will be collected."""

    def wait_for_connection(self) -> bool:
        """After a tick, waits a while for every sensor's first data. Returns whether it came."""
        with self._arrival:
            if self._arrival.wait_for(lambda: not self.is_connecting, self._first_wait_s):
                return True
            self.missing = tuple(name for name in self.selected if name not in self._newest)
        self._first_wait_s *= 2
        if self._first_wait_s > WAIT_S:
            raise RunError(f"The simulator sends nothing from {', '.join(self.missing)}.")
        return False

    def keep_connected(self) -> bool:
        """Narrows the selection to the sensors that have sent something. Returns whether any has."""
        self.selected = tuple(name for name in self.selected if name not in self.missing)
        return bool(self.selected)

    def collect(self, world_frame: int) -> dict[str, carla.SensorData]:
        """Returns that frame's data from every sensor, or nothing if any is missing."""

        def sent(name: str) -> int:
            return int(self._newest[name].frame) if name in self._newest else -1

        with self._arrival:
            self._arrival.wait_for(lambda: all(sent(name) >= world_frame for name in self.selected), WAIT_S)
            self.missing = tuple(name for name in self.selected if sent(name) != world_frame)
            found = dict(self._newest)
        self._losses_in_a_row = self._losses_in_a_row + 1 if self.missing else 0
        if self._losses_in_a_row >= MAX_LOSSES_IN_A_ROW:
            raise RunError(f"The simulator has stopped sending {', '.join(self.missing)}.")
        return {} if self.missing else {name: found[name] for name in self.selected}

    def _keep(self, name: str, data: carla.SensorData) -> None:
        """Keeps the newest data alone, so that frames that nobody reads take no memory.

        The client then reuses its buffers. It aborts if a sensor stops while data is arriving in a new one.
        """
        with self._arrival:
            if name not in self._newest or data.frame > self._newest[name].frame:
                self._newest[name] = data
                self._arrival.notify()


def warm_up(tick: Callable[[], int], *groups: SensorGroup, ticks: int = WARM_UP_TICKS) -> int:
    """Listens to the groups, and ticks a fixed number of times, which keeps a drive repeatable.

    After each tick it waits for the groups that are still connecting. Returns the last frame.
    """
    for group in groups:
        group.listen()
    for _ in range(ticks):
        connecting = [group for group in groups if group.is_connecting]
        for group in connecting:
            group.request()
        world_frame = tick()
        for group in connecting:
            group.wait_for_connection()
    return world_frame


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
