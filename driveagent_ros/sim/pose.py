"""Poses in CARLA's frame."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vec = tuple[float, float, float]


class Pose(NamedTuple):
    x_m: float = 0.0
    y_m: float = 0.0
    z_m: float = 0.0
    pitch_deg: float = 0.0
    yaw_deg: float = 0.0
    roll_deg: float = 0.0

    @classmethod
    def of(cls, transform: Any) -> "Pose":
        """The pose of a `carla.Transform`."""
        at, turn = transform.location, transform.rotation
        return cls(at.x, at.y, at.z, turn.pitch, turn.yaw, turn.roll)

    @property
    def xyz_m(self) -> Vec:
        return self.x_m, self.y_m, self.z_m

    def axes(self) -> tuple[Vec, Vec, Vec]:
        """The forward, right and up axes, in plain floats, which beat arrays tenfold at this size."""
        pitch, yaw, roll = map(math.radians, self[3:])
        cos_pitch, cos_yaw, cos_roll = math.cos(pitch), math.cos(yaw), math.cos(roll)
        sin_pitch, sin_yaw, sin_roll = math.sin(pitch), math.sin(yaw), math.sin(roll)
        # The up axis before the roll.
        up_x, up_y = -sin_pitch * cos_yaw, -sin_pitch * sin_yaw
        return (
            (cos_pitch * cos_yaw, cos_pitch * sin_yaw, sin_pitch),
            (
                -cos_roll * sin_yaw - sin_roll * up_x,
                cos_roll * cos_yaw - sin_roll * up_y,
                -sin_roll * cos_pitch,
            ),
            (
                cos_roll * up_x - sin_roll * sin_yaw,
                cos_roll * up_y + sin_roll * cos_yaw,
                cos_roll * cos_pitch,
            ),
        )

    def rotation(self) -> NDArray[np.float64]:
        """A 3x3 matrix whose columns are the forward, right and up axes."""
        return np.array(self.axes()).T

    def compose(self, child: "Pose") -> "Pose":
        """The world pose of `child`, which is given in this pose's frame."""
        if not (self.pitch_deg or self.roll_deg) and abs(child.pitch_deg) < 89:
            return self._compose_level(child)
        axes = self.axes()
        x_m, y_m, z_m = _turned(axes, child.xyz_m)
        forward, right, up = [_turned(axes, axis) for axis in child.axes()]
        pitch = math.atan2(forward[2], math.hypot(forward[0], forward[1]))
        if abs(forward[2]) > 1 - 1e-9:  # Straight up or down, where yaw and roll are one turn.
            yaw, roll = math.atan2(-right[0], right[1]), 0.0
        else:
            yaw, roll = math.atan2(forward[1], forward[0]), math.atan2(-right[2], up[2])
        return Pose(self.x_m + x_m, self.y_m + y_m, self.z_m + z_m, *map(math.degrees, (pitch, yaw, roll)))

    def _compose_level(self, child: "Pose") -> "Pose":
        """The fast path of `compose` for a level parent, which every sensor takes at every step."""
        (x_m, y_m, z_m, _, yaw_deg, _), (ahead_m, right_m, up_m, pitch_deg, turn_deg, roll_deg) = self, child
        cos, sin = math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))
        x_m, y_m = x_m + (cos * ahead_m - sin * right_m), y_m + (sin * ahead_m + cos * right_m)
        yaw_deg, roll_deg = math.remainder(yaw_deg + turn_deg, 360), math.remainder(roll_deg, 360)
        return Pose(x_m, y_m, z_m + up_m, float(pitch_deg), yaw_deg, roll_deg)

    def turned_to_origin(self) -> "Pose":
        """The same place, with the angles counted from the line of sight to the origin."""
        pitch = math.atan2(-self.z_m, math.hypot(self.x_m, self.y_m))
        yaw = math.atan2(0.0 - self.y_m, 0.0 - self.x_m)
        return Pose(*self.xyz_m, math.degrees(pitch), math.degrees(yaw)).compose(Pose(0, 0, 0, *self[3:]))

    def to_local(self, world_m: Vec) -> Vec:
        x_m, y_m, z_m = (np.subtract(world_m, self.xyz_m) @ self.rotation()).tolist()
        return x_m, y_m, z_m


def _turned(axes: tuple[Vec, Vec, Vec], vector: Vec) -> Vec:
    (forward, right, up), (x, y, z) = axes, vector
    return (
        forward[0] * x + right[0] * y + up[0] * z,
        forward[1] * x + right[1] * y + up[1] * z,
        forward[2] * x + right[2] * y + up[2] * z,
    )
