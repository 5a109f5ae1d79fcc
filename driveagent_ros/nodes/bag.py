"""Writes an MCAP bag from inside the bridge, so that it loses nothing and keeps simulation time."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from geometry_msgs.msg import TransformStamped
from rclpy.qos import QoSProfile
from rclpy.serialization import serialize_message

from driveagent_ros.runlog.paths import FORMAT_VERSION

FOLDER = "bag"
TF_TYPE = "tf2_msgs/msg/TFMessage"
FORMAT_KEY = "driveagent_format_version"


class Bag:
    def __init__(self) -> None:
        # Imported here, because it takes a while and most runs record nothing.
        from rosbags.typesys import Stores, get_typestore

        self.stamp_ns = 0
        """The timestamp with which messages are written."""
        distro = os.environ.get("ROS_DISTRO", "kilted").upper()
        self._types = get_typestore(Stores.__members__.get(f"ROS2_{distro}", Stores.LATEST))
        self._writer: Any = None
        self._connections: dict[str, Any] = {}

    def open(self, route_folder: Path) -> None:
        from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

        self.close()
        # Version 9 spells qualities of service in a way that Humble cannot read.
        writer = Writer(route_folder / FOLDER, version=8, storage_plugin=StoragePlugin.MCAP)
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        writer.set_custom_data(FORMAT_KEY, str(FORMAT_VERSION))
        writer.open()
        self._writer, self._connections = writer, {}

    def write(self, topic: str, qos: QoSProfile, message: Any) -> None:
        self._write(topic, _type_name(message), qos, serialize_message(message))

    def write_transforms(self, topic: str, qos: QoSProfile, transforms: Sequence[TransformStamped]) -> None:
        """Writes a TFMessage, without needing the tf2_msgs package."""
        plain: Any = [
            self._types.deserialize_cdr(serialize_message(one), _type_name(one)) for one in transforms
        ]
        self._write(
            topic, TF_TYPE, qos, self._types.serialize_cdr(self._types.types[TF_TYPE](plain), TF_TYPE)
        )

    def close(self) -> None:
        if writer := self._writer:
            self._writer = None
            writer.close()

    def _write(self, topic: str, type_name: str, qos: QoSProfile, data: bytes | memoryview) -> None:
        if self._writer is None:
            return
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, type_name, typestore=self._types, offered_qos_profiles=[_offered(qos)]
            )
        self._writer.write(self._connections[topic], self.stamp_ns, data)


def _type_name(message: Any) -> str:
    return f"{type(message).__module__.partition('.')[0]}/msg/{type(message).__name__}"


def _offered(qos: QoSProfile) -> Any:
    from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime

    forever = QosTime(9223372036, 854775807)
    return Qos(
        QosHistory.KEEP_LAST,
        qos.depth,
        QosReliability(qos.reliability.value),
        QosDurability(qos.durability.value),
        forever,
        forever,
        QosLiveliness.AUTOMATIC,
        forever,
        avoid_ros_namespace_conventions=False,
    )
