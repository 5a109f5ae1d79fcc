"""What all the nodes share: settings as parameters, and records as JSON in strings."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import ValidationError
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import String

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import Record, explain
from driveagent_ros.nodes import topics

R = TypeVar("R", bound=Record)
WARN_EVERY_S = 5.0


class RecordNode(Node):
    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self._warned_s: dict[str, float] = {}
        self.failure: BaseException | None = None
        """What ended a worker thread. Whoever spins the node raises it."""

    def declare_settings(self, kind: type[R]) -> R:
        """A parameter for each field. ROS has no null, so an empty string stands for one."""
        values = {}
        for name, field in kind.model_fields.items():
            if field.description:
                descriptor = ParameterDescriptor(
                    description=field.description, read_only=True, dynamic_typing=True
                )
                values[name] = self.declare_parameter(name, _or_empty(field.default), descriptor).value
        try:
            return kind.model_validate({name: value for name, value in values.items() if value != ""})
        except ValidationError as error:
            raise InputError(f"The parameter {explain(error)}.") from error

    def sender(self, topic: str, qos: QoSProfile = topics.STREAM) -> Callable[[Record], None]:
        publisher = self.create_publisher(String, topic, qos)
        return lambda record: publisher.publish(String(data=record.model_dump_json()))

    def listen(
        self, kind: type[R], topic: str, callback: Callable[[R], Any], qos: QoSProfile = topics.STREAM
    ) -> None:
        def read(message: String) -> None:
            try:
                record = kind.model_validate_json(message.data)
            except ValidationError as error:
                self.warn(f"Ignored a message on {topic}: {explain(error)}.")
            else:
                callback(record)

        self.create_subscription(String, topic, read, qos)

    def warn(self, text: str) -> None:
        """At most every few seconds, however often its cause recurs."""
        now_s, kind = time.monotonic(), text[:30]
        if now_s - self._warned_s.get(kind, -WARN_EVERY_S) >= WARN_EVERY_S:
            self._warned_s[kind] = now_s
            self.get_logger().warning(text)

    def in_background(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self.failure = error

        threading.Thread(target=guarded, daemon=True).start()


def _or_empty(value: Any) -> Any:
    return "" if value is None else value
