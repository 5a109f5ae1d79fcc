"""Publishes the rig's cameras and other sensors, and knows which of them anyone reads."""

from collections.abc import Collection, Mapping

import numpy as np
from sensor_msgs.msg import CameraInfo

from driveagent_ros.core import rig
from driveagent_ros.core.clock import TICK_S, ticks
from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.rig import Camera, Sensor
from driveagent_ros.nodes import convert, sensor_messages, topics
from driveagent_ros.nodes.bag import Bag
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.publishers import BaggedPublisher, ImagePublisher


class _SensorPublisher:
    """The topics of one sensor."""

    def __init__(self, node: RecordNode, sensor: Sensor, bag: Bag | None) -> None:
        self.sensor = sensor
        self._frame_id = sensor_messages.frame_id(sensor, node.car)
        topic, qos = topics.sensor(sensor), topics.sensor_qos(sensor)
        self._images: ImagePublisher | None = None
        if sensor.type == rig.RGB:
            self._images = ImagePublisher(node, topic, qos, bag, sensor_messages.rgb_encoding(sensor))
            self.data = [self._images.raw, self._images.jpeg]
        else:
            self.data = [BaggedPublisher(node, sensor_messages.MESSAGE_TYPES[sensor.type], topic, qos, bag)]
        self._info: BaggedPublisher | None = None
        if isinstance(sensor, Camera):
            self._info = BaggedPublisher(node, CameraInfo, topics.camera_info(sensor), topics.STREAM, bag)

    def is_wanted(self, own: int) -> bool:
        """Whether anyone wants it, beyond the `own` subscriptions of the driver."""
        publishers = [*self.data, *filter(None, [self._info])]
        return any(each.is_bagged for each in publishers) or sum(each.listeners for each in publishers) > own

    def publish(self, stamp_ns: int, data: np.ndarray, ego: EgoState, again: bool) -> None:
        header = convert.header(stamp_ns, self._frame_id)
        if self._info:
            self._info.offer(sensor_messages.camera_info, header, self.sensor, data.shape[1::-1], again=again)
        if self._images:
            self._images.publish(header, data, again)
        else:
            self.data[0].offer(sensor_messages.to_message, header, self.sensor, data, ego, again=again)


class RigPublishers:
    def __init__(self, node: RecordNode, bag: Bag | None = None) -> None:
        self._sensors = {
            name: _SensorPublisher(node, sensor, bag) for name, sensor in node.rig.everything.items()
        }

    def listeners(self, sensor_ids: Collection[str]) -> dict[str, int]:
        """The number of subscribers to each sensor's data. Its `CameraInfo` does not count."""
        return {name: sum(each.listeners for each in self._sensors[name].data) for name in sensor_ids}

    def subscribed(self, sensor_ids: Collection[str]) -> tuple[str, ...]:
        return tuple(name for name, count in self.listeners(sensor_ids).items() if count)

    def due(self, frame: int, viewer_every_s: float, drivers_own: Collection[str]) -> list[str]:
        """The sensors to measure on this frame for subscribers and the bag."""
        return [
            name
            for name, each in self._sensors.items()
            if frame % _period(each.sensor, viewer_every_s) == 0 and each.is_wanted(int(name in drivers_own))
        ]

    def publish(
        self, stamp_ns: int, measured: Mapping[str, np.ndarray], ego: EgoState, again: bool = False
    ) -> None:
        for name, data in measured.items():
            self._sensors[name].publish(stamp_ns, data, ego, again)

    def drain(self) -> None:
        for each in self._sensors.values():
            each.data[0].drain()


def _period(sensor: Sensor, viewer_every_s: float) -> int:
    """In ticks. An IMU or a GNSS receiver costs next to nothing, and keeps the rate of the built-in one."""
    default_s = TICK_S if sensor.type in (rig.IMU, rig.GNSS) else viewer_every_s
    return max(ticks(sensor.period_s or default_s), 1)
