"""Converts between the core's plain types and standard ROS messages. Both are in REP-103 frames."""

import array
import struct
from collections.abc import Iterable, Mapping
from typing import Any

import cv2
import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Vector3
from nav_msgs.msg import Odometry, Path
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CompressedImage, Image, Imu, NavSatFix, NavSatStatus
from std_msgs.msg import Header

from driveagent_ros.core import frames, pictures
from driveagent_ros.core.clock import NS_PER_S
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.messages import Decision, EgoState, PlanMessage, Tick
from driveagent_ros.core.rig import Depth, RgbImage

MAP_FRAME = "map"
EGO_FRAME = "hero"
JPEG_QUALITY = 85
CDR_LITTLE_ENDIAN = b"\0\1\0\0"
# Channels, and the conversion to RGB.
ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
}


def time(stamp_ns: int) -> Time:
    return Time(sec=stamp_ns // NS_PER_S, nanosec=stamp_ns % NS_PER_S)


def header(stamp_ns: int, frame_id: str = MAP_FRAME) -> Header:
    return Header(stamp=time(stamp_ns), frame_id=frame_id)


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * NS_PER_S + message.header.stamp.nanosec)


def vector(values: ArrayLike) -> Vector3:
    x, y, z = np.asarray(values, dtype=float).tolist()
    return Vector3(x=x, y=y, z=z)


def pose(position_m: Vec, roll_pitch_yaw_rad: Vec) -> Pose:
    x, y, z, w = frames.rotation(roll_pitch_yaw_rad).as_quat().tolist()
    position = Point(x=float(position_m[0]), y=float(position_m[1]), z=float(position_m[2]))
    return Pose(position=position, orientation=Quaternion(x=x, y=y, z=z, w=w))


def path(stamp_ns: int, points: Iterable[tuple[Vec, float]]) -> Path:
    """Builds a Path from positions, each with its yaw."""
    head = header(stamp_ns)
    return Path(
        header=head, poses=[PoseStamped(header=head, pose=pose(m, (0.0, 0.0, yaw))) for m, yaw in points]
    )


def path_as_plan(message: Path, tick: Tick, *ego_frames: str) -> PlanMessage:
    """A path whose poses are stamped, in the ego's frame or the map's, as the plan for that tick."""
    key, frame_id = {"episode": tick.episode, "frame": tick.frame}, message.header.frame_id
    times_s = [(stamp_ns(pose) - tick.stamp_ns) / NS_PER_S for pose in message.poses]
    points_m = np.reshape(
        [(each.pose.position.x, each.pose.position.y, 0.0) for each in message.poses], (-1, 3)
    )
    if frame_id.rpartition("/")[2] in (MAP_FRAME, "odom"):
        points_m = frames.to_body(points_m, tick.ego.position_m, (0.0, 0.0, tick.ego.yaw_rad))
    elif frame_id.rpartition("/")[2] not in (*ego_frames, "base_link"):
        return PlanMessage(**key, plan=None, problem="the path's frame_id is not base_link, odom or map")
    if times_s and max(times_s) <= 0:
        return PlanMessage(**key, plan=None, problem="the path's poses have no stamps after the path's own")
    return PlanMessage(**key, trajectory=np.c_[times_s, points_m[:, :2]])


def odometry(stamp_ns: int, ego: EgoState, ego_frame: str = EGO_FRAME) -> Odometry:
    message = Odometry(header=header(stamp_ns), child_frame_id=ego_frame)
    message.pose.pose = pose(ego.position_m, ego.roll_pitch_yaw_rad)
    rates = frames.to_body([ego.velocity_mps, ego.angular_velocity_rps], (0, 0, 0), ego.roll_pitch_yaw_rad)
    message.twist.twist.linear, message.twist.twist.angular = map(vector, rates)
    return message


def reasoning(decision: Decision) -> str:
    return decision.model_dump_json(exclude={"tool_calls": {"__all__": {"picture_png"}}})


def imu(head: Header, orientation: Rotation, force_mps2: ArrayLike, rates_rps: ArrayLike) -> Imu:
    x, y, z, w = orientation.as_quat().tolist()
    return Imu(
        header=head,
        orientation=Quaternion(x=x, y=y, z=z, w=w),
        angular_velocity=vector(rates_rps),
        linear_acceleration=vector(force_mps2),
    )


def gnss(head: Header, latitude_deg: float, longitude_deg: float, altitude_m: float) -> NavSatFix:
    return NavSatFix(
        header=head,
        status=NavSatStatus(status=NavSatStatus.STATUS_FIX, service=NavSatStatus.SERVICE_GPS),
        latitude=latitude_deg,
        longitude=longitude_deg,
        altitude=altitude_m,
    )


def status(name: str, problem: str | None, values: Mapping[str, object], ego: str) -> DiagnosticStatus:
    return DiagnosticStatus(
        level=DiagnosticStatus.WARN if problem else DiagnosticStatus.OK,
        name=name,
        message=problem or "OK",
        hardware_id=ego,
        values=[
            KeyValue(key=key, value=f"{value:.3f}" if isinstance(value, float) else str(value))
            for key, value in values.items()
        ],
    )


def compressed_image(head: Header, pixels: RgbImage, encoding: str = "rgb8") -> CompressedImage:
    jpeg = pictures.encode(pixels, ".jpg", JPEG_QUALITY)
    # The format that image_transport writes and parses.
    return CompressedImage(
        header=head, format=f"{encoding}; jpeg compressed bgr8", data=array.array("B", jpeg)
    )


def image(head: Header, pixels: np.ndarray) -> Image:
    """An image of RGB or BGRA bytes, or of depths."""
    message = Image(
        header=head,
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding="32FC1" if pixels.ndim == 2 else "rgb8" if pixels.shape[2] == 3 else "bgra8",
        step=pixels[0].nbytes,
    )
    # rclpy checks any other kind of sequence byte by byte.
    data = array.array("B")
    data.frombytes(np.ascontiguousarray(pixels).data.cast("B"))
    message.data = data
    return message


def image_cdr(head: Header, pixels: RgbImage, encoding: str = "rgb8") -> bytes:
    """Serialises an Image to CDR. This copies the pixels once, where a message object takes three copies."""
    if encoding == "bgra8":
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGRA)
    height_px, width_px, channels = pixels.shape
    fields = struct.pack("<iI", head.stamp.sec, head.stamp.nanosec) + _cdr_text(head.frame_id)
    fields += bytes(-len(fields) % 4) + struct.pack("<II", height_px, width_px) + _cdr_text(encoding)
    fields += b"\0"  # is_bigendian
    fields += bytes(-len(fields) % 4) + struct.pack("<II", channels * width_px, pixels.size)
    return b"".join((CDR_LITTLE_ENDIAN, fields, np.ascontiguousarray(pixels).data.cast("B")))


def _cdr_text(text: str) -> bytes:
    data = text.encode() + b"\0"
    return struct.pack("<I", len(data)) + data


def rgb_array(message: Image | CompressedImage) -> RgbImage:
    """Decodes an image message. Raises ValueError if the message holds no valid image."""
    if not message.data:
        raise ValueError("it is empty")
    if isinstance(message, CompressedImage):
        try:
            return pictures.decode(message.data)
        except cv2.error:
            raise ValueError("it is neither JPEG nor PNG") from None
    if message.encoding not in ENCODINGS:
        raise ValueError(f"its encoding is {message.encoding!r}, not one of {', '.join(ENCODINGS)}")
    channels, conversion = ENCODINGS[message.encoding]
    if not 0 < message.width * channels <= message.step or len(message.data) != message.height * message.step:
        raise ValueError("its width, height and step do not fit its data")
    rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)
    pixels = rows[:, : message.width * channels].reshape(message.height, message.width, channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def depth(message: Image) -> Depth:
    if message.encoding != "32FC1":
        raise ValueError(f"its encoding is {message.encoding!r}, not 32FC1")
    return np.frombuffer(message.data, np.float32).reshape(message.height, message.width)
