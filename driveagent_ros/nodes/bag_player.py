"""The replay node: publishes a bag. It needs neither the simulator nor a model, nor rosbag2."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from rosbags.interfaces import Connection, QosDurability
from rosbags.rosbag2 import Reader, ReaderError
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image

from driveagent_ros.core.clock import NS_PER_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import ReplaySettings
from driveagent_ros.nodes import bag, convert, topics
from driveagent_ros.nodes.base import Finished, RecordNode
from driveagent_ros.nodes.publishers import BaggedPublisher
from driveagent_ros.runlog.paths import route_dir
from driveagent_ros.runlog.reader import RunFolder

DISCOVERY_S = 1.0
POLL_S = 0.1
COMPRESSED = topics.compressed("")


class ReplayNode(RecordNode):
    def __init__(self) -> None:
        super().__init__("replay", sends_cameras=True)
        self._settings = self.declare_settings(ReplaySettings)
        self._paths = _find(self._settings.recording)
        self._topic_publishers: dict[str, BaggedPublisher] = {}
        self._decoded: dict[str, BaggedPublisher] = {}
        recorded: dict[str, Connection] = {}
        for path in self._paths:
            with _opened(path) as reader:
                recorded |= {connection.topic: connection for connection in reader.connections}
        for topic, connection in recorded.items():
            if self._is_played(topic) and (kind := self._type(connection)):
                self._topic_publishers[topic] = BaggedPublisher(
                    self, kind, topic, _playback_qos(connection), None
                )
                raw = topic.removesuffix(COMPRESSED)
                if kind is CompressedImage and raw not in recorded:
                    self._decoded[topic] = BaggedPublisher(self, Image, raw, _playback_qos(connection), None)
        if not self._topic_publishers:
            raise InputError(f"The bag {self._settings.recording} holds nothing to play.")
        self._clock_publisher = (
            None
            if topics.CLOCK in recorded
            else BaggedPublisher(self, Clock, topics.CLOCK, topics.STREAM, None)
        )
        self.in_background(self._run)

    def _is_played(self, topic: str) -> bool:
        is_from_driver = "/driveagent/" in topic and not topic.endswith(topics.NAVIGATION)
        return not (self._settings.sensors_only and is_from_driver) and topic not in (
            "/rosout",
            "/parameter_events",
        )

    def _type(self, connection: Connection) -> Any:
        module, _, name = connection.msgtype.replace("/", ".").rpartition(".")
        try:
            if module.endswith(".msg"):
                return getattr(import_module(module), name)
        except (ImportError, AttributeError):
            pass
        self.get_logger().info(f"{connection.topic} is not played: {connection.msgtype} is not installed.")
        return None

    def _run(self) -> None:
        if self._settings.wait_for:
            self._wait_for(self.resolve_topic_name(self._settings.wait_for))
        time.sleep(DISCOVERY_S)
        count = sum(map(self._play, self._paths))
        while self._settings.loop:
            time.sleep(DISCOVERY_S)
            for path in self._paths:
                self._play(path)
        for publisher in [*self._topic_publishers.values(), *self._decoded.values()]:
            publisher.drain()
        self.get_logger().info(f"Played {count} messages from {self._settings.recording}.")
        if not self._settings.stay:
            raise Finished

    def _wait_for(self, topic: str) -> None:
        self.get_logger().info(f"Waiting for a subscriber to {topic}.")
        while not self.count_subscribers(topic):
            time.sleep(POLL_S)

    def _play(self, path: Path) -> int:
        count, last_ns, due_s = 0, None, time.monotonic()
        with _opened(path) as reader:
            for connection, at_ns, data in reader.messages(
                [c for c in reader.connections if c.topic in self._topic_publishers]
            ):
                if at_ns != last_ns:
                    # A player that has fallen behind does not rush to catch up.
                    due_s = max(
                        due_s + (at_ns - (last_ns or at_ns)) / NS_PER_S / self._settings.rate,
                        time.monotonic(),
                    )
                    time.sleep(max(due_s - time.monotonic(), 0.0))
                    last_ns = at_ns
                    if self._clock_publisher:
                        self._clock_publisher.publish(Clock(clock=convert.time(at_ns)))
                self._publish(connection.topic, bytes(data))
                count += 1
        return count

    def _publish(self, topic: str, data: bytes) -> None:
        self._topic_publishers[topic].publish(data)
        if topic in self._decoded:
            try:
                self._decoded[topic].offer(_decode, data)
            except ValueError as error:
                self.warn(f"Cannot decode a picture on {topic}: {error}.")


def _decode(data: bytes) -> bytes:
    message = deserialize_message(data, CompressedImage)
    encoding = "bgra8" if message.format.startswith("bgra8") else "rgb8"
    return convert.image_cdr(message.header, convert.rgb_array(message), encoding)


def _find(recording: Path | None) -> list[Path]:
    """Returns the bags of a recording. A run has one for each route."""
    if recording is None:
        raise InputError("Give the parameter recording a run folder, a bag folder or an .mcap file.")
    places = [recording]
    if (recording / "run.json").is_file():
        places = [route_dir(recording, *drive) for drive in RunFolder(recording).drives]
    if bags := list(filter(None, map(_bag_in, places))):
        return bags
    raise InputError(f"There is no bag in {recording}. A run records one with --bag.")


def _bag_in(place: Path) -> Path | None:
    path = place / bag.FOLDER if (place / bag.FOLDER).is_dir() else place
    return path if path.is_file() or (path / "metadata.yaml").is_file() else next(path.glob("*.mcap"), None)


@contextmanager
def _opened(path: Path) -> Iterator[Reader]:
    try:
        with Reader(path) as reader:
            yield reader
    except (ReaderError, OSError) as error:
        raise InputError(
            f"Cannot read the bag {path}: {str(error).rstrip('.')}. "
            "If its run was killed, `mcap recover` can save what was written."
        ) from error


def _playback_qos(connection: Connection) -> QoSProfile:
    """Returns the QoS to play a topic with. It is always reliable, which every subscriber accepts."""
    offered = getattr(connection.ext, "offered_qos_profiles", ())
    if offered and all(qos.durability == QosDurability.TRANSIENT_LOCAL for qos in offered):
        return QoSProfile(depth=sum(qos.depth or 1 for qos in offered), durability=topics.LATCHED.durability)
    return topics.IMAGES if connection.msgtype.endswith(("/Image", "/PointCloud2")) else topics.STREAM
