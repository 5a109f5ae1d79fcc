"""The base class of all the nodes."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar
from weakref import WeakSet

from pydantic import ValidationError
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription
from std_msgs.msg import String

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import Record, explain
from driveagent_ros.core.rig import DEFAULT_RIG
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.nodes import dds, parameters, topics

R = TypeVar("R", bound=Record)
WARN_EVERY_S = 5.0


class Finished(Exception):
    """Raised by a node that has done its job, so that its process exits with status 0."""


class RecordNode(Node):
    """A node that takes its settings as parameters, and sends records as JSON in String messages."""

    instances: ClassVar[WeakSet["RecordNode"]] = WeakSet()
    """Every node made, even one whose constructor then failed: it holds shared memory all the same."""

    def __init__(self, name: str, sends_cameras: bool = False, ego: str = HERO, **options: Any) -> None:
        self.ego = ego
        """The name that replaces `hero` in every topic that the node is given."""
        self.rig = DEFAULT_RIG
        """Set it before making any publisher or subscription under `carla/`."""
        with dds.transport_profile(sends_cameras):
            super().__init__(name, **options)
        RecordNode.instances.add(self)
        self.instance = secrets.token_hex(4)
        """A random id, which tells this node from the same one started again."""
        self._warned_s: dict[str, float] = {}
        self.failure: BaseException | None = None
        """The exception that ended a worker thread. Whoever spins the node raises it."""
        self.unreadable: Counter[str] = Counter()
        """By topic, how many messages were not the record that it carries."""

    @property
    def car(self) -> str:
        """The name that replaces `hero` under `carla/`."""
        return topics.car_name(self.ego, self.rig)

    def under_ego(self, topic: str) -> str:
        """The topic's full name as it would be with the default rig."""
        return str(super().resolve_topic_name(topics.of(self.ego, topic), only_expand=True))

    def resolve_topic_name(self, topic: str, **options: Any) -> str:
        return str(super().resolve_topic_name(topics.of(self.ego, topic, self.car), **options))

    def create_publisher(self, msg_type: Any, topic: str, *arguments: Any, **options: Any) -> Publisher:
        return super().create_publisher(msg_type, topics.of(self.ego, topic, self.car), *arguments, **options)

    def create_subscription(self, msg_type: Any, topic: str, *arguments: Any, **options: Any) -> Subscription:
        return super().create_subscription(
            msg_type, topics.of(self.ego, topic, self.car), *arguments, **options
        )

    def declare_ego(self) -> None:
        """Reads the parameter `ego`. Call it before making any publisher or subscription."""
        self.ego = self.declare_settings(parameters.EgoSettings).ego

    def declare_settings(self, kind: type[R], fixed: R | None = None) -> R:
        """Declares a parameter for each field. `fixed` holds values that are already in force."""
        values = {}
        for name, default in parameters.values(fixed or kind()).items():
            descriptor = ParameterDescriptor(
                description=kind.model_fields[name].description, read_only=True, dynamic_typing=True
            )
            values[name] = self.declare_parameter(name, default, descriptor, fixed is not None).value
        # ROS itself ignores a misspelt parameter without a word.
        if unknown := parameters.unknown(self._parameter_overrides):
            self.warn(unknown)
        try:
            return kind.model_validate({name: value for name, value in values.items() if value != ""})
        except ValidationError as error:
            raise InputError(f"The parameter {explain(error)}.") from error

    def sender(self, topic: str, qos: QoSProfile = topics.STREAM) -> Callable[[Record], None]:
        publisher = self.create_publisher(String, topic, qos)
        return lambda record: publisher.publish(String(data=record.model_dump_json()))

    def listen(
        self, kind: type[R], topic: str, callback: Callable[[R], Any], qos: QoSProfile = topics.STREAM
    ) -> Subscription:
        def read(message: String) -> None:
            try:
                record = kind.model_validate_json(message.data)
            except ValidationError as error:
                self.unreadable[topic] += 1
                self.warn(f"Ignored a message on {topics.of(self.ego, topic)}: {explain(error)}.")
            else:
                callback(record)

        return self.create_subscription(String, topic, read, qos)

    def warn(self, text: str, every_s: float = WARN_EVERY_S) -> None:
        """Logs a warning at most every few seconds, however often its cause recurs."""
        now_s, kind = time.monotonic(), text[:30]
        if kind not in self._warned_s or now_s - self._warned_s[kind] >= every_s:
            self._warned_s[kind] = now_s
            self.get_logger().warning(text)

    def in_background(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self.failure = error

        threading.Thread(target=guarded, daemon=True).start()
