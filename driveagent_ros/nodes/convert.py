"""Between the core's plain types and standard ROS messages. Both are in REP-103 frames."""

import array
from collections.abc import Iterable

import cv2
import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Vector3
from nav_msgs.msg import Odometry, Path
from numpy.typing import ArrayLike
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from driveagent_ros.core import frames, rig
from driveagent_ros.core.clock import NS_PER_S
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.rig import Depth, Picture

MAP_FRAME = "map"
EGO_FRAME = "hero"
# Channels, and the conversion to RGB.
ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
}


def optical_frame(view: str) -> str:
    return f"{EGO_FRAME}/rgb_{view}_optical"


def time(stamp_ns: int) -> Time:
    return Time(sec=stamp_ns // NS_PER_S, nanosec=stamp_ns % NS_PER_S)


def header(stamp_ns: int, frame_id: str = MAP_FRAME) -> Header:
    return Header(stamp=time(stamp_ns), frame_id=frame_id)


def stamp_ns(message: Image) -> int:
    return int(message.header.stamp.sec * NS_PER_S + message.header.stamp.nanosec)


def vector(values: ArrayLike) -> Vector3:
    x, y, z = np.asarray(values, dtype=float).tolist()
    return Vector3(x=x, y=y, z=z)


def pose(position_m: Vec, roll_pitch_yaw_rad: Vec) -> Pose:
    x, y, z, w = frames.rotation(roll_pitch_yaw_rad).as_quat().tolist()
    position = Point(x=float(position_m[0]), y=float(position_m[1]), z=float(position_m[2]))
    return Pose(position=position, orientation=Quaternion(x=x, y=y, z=z, w=w))


def path(stamp_ns: int, points: Iterable[tuple[Vec, float]]) -> Path:
    """From positions, each with its yaw."""
    head = header(stamp_ns)
    return Path(
        header=head, poses=[PoseStamped(header=head, pose=pose(m, (0.0, 0.0, yaw))) for m, yaw in points]
    )


def odometry(stamp_ns: int, ego: EgoState) -> Odometry:
    message = Odometry(header=header(stamp_ns), child_frame_id=EGO_FRAME)
    message.pose.pose = pose(ego.position_m, ego.roll_pitch_yaw_rad)
    rates = frames.to_body([ego.velocity_mps, ego.angular_velocity_rps], (0, 0, 0), ego.roll_pitch_yaw_rad)
    message.twist.twist.linear, message.twist.twist.angular = map(vector, rates)
    return message


def image(stamp_ns: int, view: str, pixels: Picture | Depth) -> Image:
    message = Image(
        header=header(stamp_ns, optical_frame(view)),
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding="rgb8" if pixels.dtype == np.uint8 else "32FC1",
        step=pixels[0].nbytes,
    )
    # rclpy checks any other kind of sequence byte by byte.
    data = array.array("B")
    data.frombytes(np.ascontiguousarray(pixels).data.cast("B"))
    message.data = data
    return message


def picture(message: Image) -> Picture:
    if message.encoding not in ENCODINGS:
        raise ValueError(f"its encoding is {message.encoding!r}, not one of {', '.join(ENCODINGS)}")
    channels, conversion = ENCODINGS[message.encoding]
    rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)
    pixels = rows[:, : message.width * channels].reshape(message.height, message.width, channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def depth(message: Image) -> Depth:
    return np.frombuffer(message.data, np.float32).reshape(message.height, message.width)


def camera_info(stamp_ns: int, view: str) -> CameraInfo:
    intrinsics = rig.RIG[view].intrinsics()
    intrinsics[:2, 2] -= 0.5  # ROS counts from the middle of the first pixel, not from its corner.
    return CameraInfo(
        header=header(stamp_ns, optical_frame(view)),
        width=rig.WIDTH_PX,
        height=rig.HEIGHT_PX,
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=intrinsics.ravel(),
        r=np.eye(3).ravel(),
        p=np.c_[intrinsics, np.zeros(3)].ravel(),
    )
