"""Converts a rig's measurements to carla_ros_bridge's messages, and back without loss.

The default rig's cameras differ from that bridge's: their images are `rgb8`, and each has an optical frame
beside its own.
"""

import array
from typing import Any

import cv2
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, NavSatFix, PointCloud2, PointField
from std_msgs.msg import Header

from driveagent_ros.core import frames, rig
from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.rig import Camera, Sensor
from driveagent_ros.core.semantic_tags import PALETTE, TAG_RGB
from driveagent_ros.nodes import convert

_XYZ = [(axis, "<f4") for axis in "xyz"]
POINTS = {
    rig.LIDAR: np.dtype([*_XYZ, ("intensity", "<f4")]),
    rig.SEMANTIC_LIDAR: np.dtype([*_XYZ, ("CosAngle", "<f4"), ("ObjIdx", "<u4"), ("ObjTag", "<u4")]),
    rig.RADAR: np.dtype(
        {
            "names": [*"xyz", "Range", "Velocity", "AzimuthAngle", "ElevationAngle"],
            "formats": ["<f4"] * 7,
            "offsets": [0, 4, 8, 12, 16, 20, 28],
        }
    ),
}
FIELD_TYPES = dict(enumerate(map(np.dtype, ("i1", "u1", "<i2", "<u2", "<i4", "<u4", "<f4", "<f8")), start=1))
"""By the numbers that `PointField` gives them."""
MESSAGE_TYPES: dict[str, Any] = {
    **dict.fromkeys(rig.CAMERA_TYPES, Image),
    **dict.fromkeys(POINTS, PointCloud2),
    **{rig.IMU: Imu, rig.GNSS: NavSatFix},
}
# The palette repeats, so the alpha channel counts the repeats. It is 255 for each of CARLA's own tags.
_TAG_BGRA = np.c_[PALETTE[:, ::-1], 255 - np.arange(256) // len(TAG_RGB)].astype(np.uint8)
_TAG_CODES = np.ascontiguousarray(_TAG_BGRA).view("<u4").ravel()
_TAGS_BY_CODE = np.argsort(_TAG_CODES).astype(np.uint8)


def is_default_camera(sensor: Sensor) -> bool:
    return sensor == rig.DEFAULT_CAMERAS.get(sensor.id)


def rgb_encoding(camera: Sensor) -> str:
    return "rgb8" if is_default_camera(camera) else "bgra8"


def frame_id(sensor: Sensor, car: str) -> str:
    """The TF frame of its messages. A camera's is optical."""
    return f"{car}/{sensor.ros_name}{'_optical' * is_default_camera(sensor)}"


def camera_info(header: Header, camera: Camera, size_px: tuple[int, int]) -> CameraInfo:
    intrinsics = camera.intrinsics(*size_px)
    intrinsics[:2, 2] -= 0.5  # ROS counts from the middle of the first pixel, not from its corner.
    return CameraInfo(
        header=header,
        width=size_px[0],
        height=size_px[1],
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=intrinsics.ravel(),
        r=np.eye(3).ravel(),
        p=np.c_[intrinsics, np.zeros(3)].ravel(),
    )


def to_message(header: Header, sensor: Sensor, data: np.ndarray, ego: EgoState) -> Any:
    """The message for an array of `Frame.sensors`."""
    match sensor.type:
        case rig.DEPTH:
            return convert.image(header, data)
        case rig.SEMANTIC:
            return convert.image(header, _TAG_BGRA[data])
        case rig.INSTANCE:
            return convert.image(header, cv2.cvtColor(data, cv2.COLOR_RGB2BGRA))
        case rig.IMU:
            rotation = frames.rotation(ego.roll_pitch_yaw_rad) * frames.rotation(sensor.roll_pitch_yaw_rad)
            return convert.imu(header, rotation, data[:3], data[3:])
        case rig.GNSS:
            return convert.gnss(header, *data.tolist())
        case rig.RADAR:
            return _cloud(header, _radar_points(data))
    return _cloud(header, np.ascontiguousarray(data).reshape(-1).view(POINTS[sensor.type]))


def to_array(sensor: Sensor, message: Any) -> np.ndarray:
    """What a policy gets of a message. Raises ValueError if the message holds no such measurement."""
    match sensor.type:
        case rig.DEPTH:
            return convert.depth(message)
        case rig.SEMANTIC:
            return _tags(message)
        case rig.IMU:
            vectors = message.linear_acceleration, message.angular_velocity
            return np.array([getattr(vector, axis) for vector in vectors for axis in "xyz"])
        case rig.GNSS:
            return np.array([message.latitude, message.longitude, message.altitude])
        case rig.LIDAR:
            return structured_to_unstructured(_points(message, *"xyz", "intensity"), np.float32)
        case rig.RADAR:
            return structured_to_unstructured(_points(message, *"xyz", "Velocity"), np.float32)
        case rig.SEMANTIC_LIDAR:
            return _points(message, *"xyz", "CosAngle", "ObjIdx", "ObjTag").astype(rig.SEMANTIC_POINT)
    return convert.rgb_array(message)


def _radar_points(detections: np.ndarray) -> np.ndarray:
    points = np.zeros(len(detections), POINTS[rig.RADAR])
    points["x"], points["y"], points["z"], points["Velocity"] = x_m, y_m, z_m, _ = detections.T
    points["Range"] = np.linalg.norm(detections[:, :3], axis=1)
    points["AzimuthAngle"] = np.arctan2(-y_m, x_m)  # That bridge leaves it positive to the right.
    points["ElevationAngle"] = np.arctan2(z_m, np.hypot(x_m, y_m))
    return points


def _cloud(header: Header, points: np.ndarray) -> PointCloud2:
    numbers = {kind: number for number, kind in FIELD_TYPES.items()}
    return PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=[
            PointField(name=name, offset=offset, datatype=numbers[kind], count=1)
            for name, (kind, offset, *_) in (points.dtype.fields or {}).items()
        ],
        point_step=points.itemsize,
        row_step=points.nbytes,
        data=array.array("B", points.tobytes()),
    )


def _points(cloud: PointCloud2, *names: str) -> np.ndarray:
    """Those fields of each point, wherever the cloud has them."""
    fields = {field.name: field for field in cloud.fields if field.datatype in FIELD_TYPES}
    if absent := [name for name in names if name not in fields]:
        raise ValueError(f"it has no field {absent[0]}")
    if cloud.is_bigendian or len(cloud.data) != cloud.height * cloud.width * cloud.point_step:
        raise ValueError("its points are not little-endian and side by side")
    layout: Any = {
        "names": names,
        "formats": [FIELD_TYPES[fields[name].datatype] for name in names],
        "offsets": [fields[name].offset for name in names],
        "itemsize": cloud.point_step,
    }
    return np.frombuffer(cloud.data, np.dtype(layout))


def _tags(message: Image | CompressedImage) -> np.ndarray:
    if not isinstance(message, Image) or message.encoding != "bgra8":
        raise ValueError("its encoding is not bgra8")
    codes = np.frombuffer(message.data, "<u4").reshape(message.height, message.width)
    tags = _TAGS_BY_CODE.take(np.searchsorted(_TAG_CODES[_TAGS_BY_CODE], codes), mode="clip")
    if (_TAG_CODES[tags] != codes).any():
        raise ValueError("its colours are not those of CARLA's CityScapes palette")
    return np.asarray(tags)
