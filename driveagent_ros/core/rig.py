"""The six cameras' mounts and intrinsics, which are Bench2Drive's."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driveagent_ros.core import frames

WIDTH_PX, HEIGHT_PX = 1600, 900
DEPTH_WIDTH_PX, DEPTH_HEIGHT_PX = 800, 450
THUMBNAIL_PX = 480, 270
"""The size of a view in the image that the logs keep of each decision."""

RgbImage = NDArray[np.uint8]
"""Height x width x RGB."""
Depth = NDArray[np.float32]
"""Metres along the optical axis."""


@dataclass(frozen=True)
class Mount:
    position_ego_m: frames.Vec
    yaw_ego_rad: float
    horizontal_fov_deg: float = 70.0

    def intrinsics(self, width_px: int = WIDTH_PX, height_px: int = HEIGHT_PX) -> NDArray[np.float64]:
        focal_px = width_px / 2 / math.tan(math.radians(self.horizontal_fov_deg) / 2)
        return np.array([[focal_px, 0, width_px / 2], [0, focal_px, height_px / 2], [0, 0, 1]])

    def to_optical(self, points_ego_m: ArrayLike) -> NDArray[np.float64]:
        body_m = frames.to_body(points_ego_m, self.position_ego_m, (0.0, 0.0, self.yaw_ego_rad))
        return body_m @ frames.OPTICAL_FROM_BODY.T

    def to_ego(self, points_optical_m: ArrayLike) -> NDArray[np.float64]:
        turn = frames.rotation((0.0, 0.0, self.yaw_ego_rad)).as_matrix()
        return np.asarray(points_optical_m) @ frames.OPTICAL_FROM_BODY @ turn.T + self.position_ego_m


# In the order in which a person would lay them out: two rows of three.
RIG = {
    "front_left": Mount((0.27, 0.55, 1.6), math.radians(55)),
    "front": Mount((0.8, 0.0, 1.6), 0.0),
    "front_right": Mount((0.27, -0.55, 1.6), math.radians(-55)),
    "back_left": Mount((-0.32, 0.55, 1.6), math.radians(110)),
    "back": Mount((-2.0, 0.0, 1.6), math.pi, 110.0),
    "back_right": Mount((-0.32, -0.55, 1.6), math.radians(-110)),
}
VIEWS = tuple(RIG)
