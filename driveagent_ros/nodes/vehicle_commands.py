"""Subscribes to carla_ros_bridge's command topics, whose message packages are optional."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.messages import Control, Tick
from driveagent_ros.core.settings import Settings
from driveagent_ros.nodes import topics
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.held_command import Ackermann, HeldCommand, Pedals

# In the order of preference: a controller that turns the second into the first may be running.
KINDS: tuple[tuple[str, str, type[Pedals | Ackermann]], ...] = (
    (topics.VEHICLE_CONTROL, "carla_msgs/msg/CarlaEgoVehicleControl", Pedals),
    (topics.ACKERMANN, "ackermann_msgs/msg/AckermannDrive", Ackermann),
    (topics.ACKERMANN, "ackermann_msgs/msg/AckermannDriveStamped", Ackermann),
)


class VehicleCommands:
    """The bridge's end of a user's node that sends such commands."""

    def __init__(
        self, node: RecordNode, settings: Settings, topic: str, type_name: str, kind: type[Pedals | Ackermann]
    ) -> None:
        package = type_name.partition("/")[0]
        if find_spec(package) is None:
            raise InputError(f"{topic} has a publisher, and {package} is not installed here. Source it.")
        self.topic = topic
        self._node, self._settings, self._kind = node, settings, kind
        self._frame, self._is_answered = -1, False
        self.begin()
        node.create_subscription(
            resolve_name(type_name.replace("/", ".")), topic, self._on_command, topics.LATEST
        )

    @classmethod
    def find(cls, node: RecordNode, settings: Settings) -> "VehicleCommands | None":
        """Subscribes to the first kind of command that has a publisher."""
        for name, type_name, kind in KINDS:
            topic = node.resolve_topic_name(name)
            if any(info.topic_type == type_name for info in node.get_publishers_info_by_topic(topic)):
                return cls(node, settings, topic, type_name, kind)
        return None

    def begin(self) -> None:
        self._held, self._frame = HeldCommand(self._settings.command_timeout_s), -1

    def expect(self, tick: Tick, spin: Callable[[float], None]) -> None:
        """Call it before the tick is published. A command that is already here is no answer to it."""
        spin(0.0)
        self._frame, self._is_answered = tick.frame, False

    def wait(self, tick: Tick, has_sensor_data: bool, spin: Callable[[float], None]) -> Control | None:
        """Waits for a new command, for a time, and returns the control that the newest one gives."""
        is_realtime = self._settings.latency == "realtime"
        until_s = time.monotonic() + (0.0 if is_realtime else self._held.wait_s(tick.frame, has_sensor_data))
        while not self._is_answered and (left_s := until_s - time.monotonic()) > 0:
            spin(left_s)
        if not (self._is_answered or self._node.count_publishers(self.topic)):
            raise RunError(f"The node that published {self.topic} has gone")
        if (control := self._held.control(tick)) is None:
            self._node.warn(f"Braking: no command has come on {self.topic} yet.")
        return control

    def _on_command(self, message: Any) -> None:
        fields = getattr(message, "drive", message)
        try:
            self._held.receive(self._kind(*(getattr(fields, n) for n in self._kind._fields)), self._frame)
        except ValueError as error:
            self._node.unreadable[self.topic] += 1
            self._node.warn(f"Ignored a message on {self.topic}: {error}.")
        else:
            self._is_answered = True
