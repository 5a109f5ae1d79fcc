"""Publishers that also write to the bag, if there is one, and skip a message that nobody would read."""

from collections.abc import Callable
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header, String

from driveagent_ros.core.record import Record
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.nodes import convert, topics
from driveagent_ros.nodes.bag import Bag

DRAIN_TIMEOUT_S = 2.0


class BaggedPublisher:
    def __init__(self, node: Node, kind: type, topic: str, qos: QoSProfile, bag: Bag | None) -> None:
        self.publisher: Any = node.create_publisher(kind, topic, qos)
        self._qos = qos
        self._bag = bag

    @property
    def listeners(self) -> int:
        return int(self.publisher.get_subscription_count())

    @property
    def is_bagged(self) -> bool:
        return self._bag is not None

    @property
    def wanted(self) -> bool:
        return bool(self._bag or self.listeners)

    def publish(self, message: Any, again: bool = False) -> None:
        self.publisher.publish(message)
        if self._bag and not again:
            self._bag.write(self.publisher.topic_name, self._qos, message)

    def offer(self, make: Callable[..., Any], *arguments: Any, again: bool = False) -> None:
        """Make and publish the message if anyone wants it, or may later."""
        if self.wanted or self._qos.durability == DurabilityPolicy.TRANSIENT_LOCAL:
            self.publish(make(*arguments), again)

    def send(self, record: Record, again: bool = False) -> None:
        self.publish(String(data=record.model_dump_json()), again)

    def drain(self) -> None:
        """Waits for acknowledgements: a publisher that is destroyed loses its undelivered messages."""
        self.publisher.wait_for_all_acked(Duration(seconds=DRAIN_TIMEOUT_S))


class ImagePublisher:
    """Publishes an image topic and its JPEG-compressed version, which is the one that a bag keeps."""

    def __init__(
        self, node: Node, topic: str, qos: QoSProfile, bag: Bag | None, encoding: str = "rgb8"
    ) -> None:
        self._encoding = encoding
        self.raw = BaggedPublisher(node, Image, topic, qos, None)
        # From the name after remapping, so that the compressed topic moves with it.
        self.jpeg = BaggedPublisher(
            node, CompressedImage, topics.compressed(self.raw.publisher.topic_name), qos, bag
        )

    def publish(self, header: Header, image: RgbImage, again: bool = False) -> None:
        self.raw.offer(convert.image_cdr, header, image, self._encoding)
        if not again:
            self.jpeg.offer(convert.compressed_image, header, image, self._encoding)
