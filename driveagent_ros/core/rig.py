"""The ego's model and its sensors. The default is Bench2Drive's: a Lincoln with six cameras."""

import math
import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from driveagent_ros.core import frames
from driveagent_ros.core.record import Record
from driveagent_ros.core.vehicle import HERO, LINCOLN

WIDTH_PX, HEIGHT_PX = 1600, 900
RGB, DEPTH = "sensor.camera.rgb", "sensor.camera.depth"
SEMANTIC, INSTANCE = "sensor.camera.semantic_segmentation", "sensor.camera.instance_segmentation"
LIDAR, SEMANTIC_LIDAR = "sensor.lidar.ray_cast", "sensor.lidar.ray_cast_semantic"
RADAR, IMU, GNSS = "sensor.other.radar", "sensor.other.imu", "sensor.other.gnss"
CAMERA_TYPES = RGB, DEPTH, SEMANTIC, INSTANCE
SENSOR_TYPES = *CAMERA_TYPES, LIDAR, SEMANTIC_LIDAR, RADAR, IMU, GNSS
PRIVILEGED_TYPES = DEPTH, SEMANTIC, INSTANCE, SEMANTIC_LIDAR
SEMANTIC_POINT = np.dtype(
    [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("cos_angle", "<f4"), ("object_id", "<u4"), ("tag", "<u4")]
)
# Cameras that look this nearly the same way count as parallel.
SAME_WAY_DEG = 5

RgbImage = NDArray[np.uint8]
"""Height x width x RGB."""
Depth = NDArray[np.float32]
"""Metres along the optical axis."""


class Sensor(Record):
    """A sensor on the ego. Its own frame has x forward, y left and z up."""

    id: str
    type: str
    """CARLA's blueprint id."""
    ros_name: str
    """Its name in topics and TF frames."""
    position_ego_m: frames.Vec = (0.0, 0.0, 0.0)
    roll_pitch_yaw_rad: frames.Vec = (0.0, 0.0, 0.0)
    attributes: dict[str, str] = Field(default_factory=dict)
    """Those of CARLA's blueprint, apart from a camera's size and field of view."""
    period_s: float | None = None
    """Its `sensor_tick`: how often subscribers that do not drive get it."""

    @property
    def yaw_ego_rad(self) -> float:
        return self.roll_pitch_yaw_rad[2]

    @property
    def is_privileged(self) -> bool:
        return self.type in PRIVILEGED_TYPES

    def body_to_ego(self, points_m: ArrayLike) -> NDArray[np.float64]:
        return frames.from_body(points_m, self.position_ego_m, self.roll_pitch_yaw_rad)


class Camera(Sensor):
    """A pinhole camera. Its optical frame has x right, y down and z forward."""

    width_px: int
    height_px: int
    horizontal_fov_deg: float

    @property
    def size_px(self) -> tuple[int, int]:
        return self.width_px, self.height_px

    @property
    def off_ahead_deg(self) -> float:
        """The angle between its axis and the car's."""
        _, pitch_rad, yaw_rad = self.roll_pitch_yaw_rad
        return math.degrees(math.acos(math.cos(pitch_rad) * math.cos(yaw_rad)))

    def intrinsics(self, width_px: int | None = None, height_px: int | None = None) -> NDArray[np.float64]:
        """The camera matrix, for its image at its own size or scaled to another."""
        width_px, height_px = width_px or self.width_px, height_px or self.height_px
        focal_px = width_px / 2 / math.tan(math.radians(self.horizontal_fov_deg) / 2)
        return np.array([[focal_px, 0, width_px / 2], [0, focal_px, height_px / 2], [0, 0, 1]])

    def to_optical(self, points_ego_m: ArrayLike) -> NDArray[np.float64]:
        body_m = frames.to_body(points_ego_m, self.position_ego_m, self.roll_pitch_yaw_rad)
        return body_m @ frames.OPTICAL_FROM_BODY.T

    def to_ego(self, points_optical_m: ArrayLike) -> NDArray[np.float64]:
        return self.body_to_ego(np.asarray(points_optical_m) @ frames.OPTICAL_FROM_BODY)


class Rig(Record):
    vehicle: str = LINCOLN
    """CARLA's blueprint id, or a pattern."""
    ros_name: str = HERO
    """The car's name in carla_ros_bridge's topics and TF frames."""
    cameras: dict[str, Camera] = Field(default_factory=dict)
    """The RGB cameras by id, which is the key in `Frame.views`."""
    sensors: dict[str, Camera | Sensor] = Field(default_factory=dict)
    """All other sensors by id, which is the key in `Frame.sensors`."""
    pseudo_sensors: dict[str, str] = Field(default_factory=dict)
    """The ROS names of carla_ros_bridge's pseudo sensors that are served, by type."""
    left_out: tuple[str, ...] = ()
    """What its file holds that is not served, each as its id and type."""

    @property
    def everything(self) -> dict[str, Sensor]:
        return {**self.cameras, **self.sensors}

    @property
    def front_view(self) -> str | None:
        """The camera named `front`, or else the foremost of those that look most nearly ahead."""
        return front_of(self.cameras.values())


def front_of(cameras: Iterable[Camera]) -> str | None:
    def rank(camera: Camera) -> tuple[bool, int, float]:
        return camera.id != "front", round(camera.off_ahead_deg / SAME_WAY_DEG), -camera.position_ego_m[0]

    return min(cameras, key=rank).id if (cameras := list(cameras)) else None


def in_reading_order(cameras: Iterable[Camera]) -> list[Camera]:
    """Those that look forward from left to right, and then those that look back."""

    def place(camera: Camera) -> tuple[bool, float, float]:
        yaw_rad = math.remainder(camera.yaw_ego_rad, math.tau)
        looks_back = abs(yaw_rad) > math.pi / 2 + 1e-6
        return looks_back, yaw_rad % math.tau if looks_back else -yaw_rad, -camera.position_ego_m[1]

    return sorted(cameras, key=place)


def ros_name_of(sensor_id: str) -> str:
    """A ROS name has no hyphen and no two underscores together, and starts with a letter."""
    name = re.sub("[-_]+", "_", sensor_id).strip("_")
    return name if name[:1].isalpha() else f"sensor_{name}"


def _camera(view: str, position_ego_m: frames.Vec, yaw_deg: float, fov_deg: float = 70.0) -> Camera:
    return Camera(
        id=view,
        type=RGB,
        ros_name=f"rgb_{view}",
        position_ego_m=position_ego_m,
        roll_pitch_yaw_rad=(0.0, 0.0, math.radians(yaw_deg)),
        width_px=WIDTH_PX,
        height_px=HEIGHT_PX,
        horizontal_fov_deg=fov_deg,
    )


DEFAULT_CAMERAS = {
    camera.id: camera
    for camera in (
        _camera("front_left", (0.27, 0.55, 1.6), 55),
        _camera("front", (0.8, 0.0, 1.6), 0),
        _camera("front_right", (0.27, -0.55, 1.6), -55),
        _camera("back_left", (-0.32, 0.55, 1.6), 110),
        _camera("back", (-2.0, 0.0, 1.6), 180, 110.0),
        _camera("back_right", (-0.32, -0.55, 1.6), -110),
    )
}
DEFAULT_RIG = Rig(cameras=DEFAULT_CAMERAS)
VIEWS = tuple(DEFAULT_CAMERAS)
"""The default rig's cameras, which are the ones that datasets hold."""
