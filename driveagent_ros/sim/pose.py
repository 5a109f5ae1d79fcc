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
        """From a `carla.Transform`."""
        at, turn = transform.location, transform.rotation
        return cls(at.x, at.y, at.z, turn.pitch, turn.yaw, turn.roll)

    @property
    def xyz_m(self) -> Vec:
        return self.x_m, self.y_m, self.z_m

    def rotation(self) -> NDArray[np.float64]:
        """A 3x3 matrix whose columns are the forward, right and up axes."""
        pitch, yaw, roll = (math.radians(angle) for angle in self[3:])
        level_right = np.array([-math.sin(yaw), math.cos(yaw), 0.0])
        level_forward = np.array([math.cos(yaw), math.sin(yaw), 0.0])
        sky = np.array([0.0, 0.0, 1.0])
        forward = math.cos(pitch) * level_forward + math.sin(pitch) * sky
        unrolled_up = math.cos(pitch) * sky - math.sin(pitch) * level_forward
        right = math.cos(roll) * level_right - math.sin(roll) * unrolled_up
        up = math.cos(roll) * unrolled_up + math.sin(roll) * level_right
        return np.column_stack([forward, right, up])

    def compose(self, child: "Pose") -> "Pose":
        """The world pose of `child`, which is given in this pose's frame."""
        rotation = self.rotation()
        x_m, y_m, z_m = (self.xyz_m + rotation @ child.xyz_m).tolist()
        axes = rotation @ child.rotation()
        pitch = math.atan2(axes[2, 0], math.hypot(axes[0, 0], axes[1, 0]))
        if abs(axes[2, 0]) > 1 - 1e-9:  # Straight up or down, where yaw and roll are one turn.
            yaw, roll = math.atan2(-axes[0, 1], axes[1, 1]), 0.0
        else:
            yaw, roll = math.atan2(axes[1, 0], axes[0, 0]), math.atan2(-axes[2, 1], axes[2, 2])
        return Pose(x_m, y_m, z_m, math.degrees(pitch), math.degrees(yaw), math.degrees(roll))

    def turned_to_origin(self) -> "Pose":
        """The same place, with the angles counted from the line of sight to the origin."""
        pitch = math.atan2(-self.z_m, math.hypot(self.x_m, self.y_m))
        yaw = math.atan2(0.0 - self.y_m, 0.0 - self.x_m)
        return Pose(*self.xyz_m, math.degrees(pitch), math.degrees(yaw)).compose(Pose(0, 0, 0, *self[3:]))

    def to_local(self, world_m: Vec) -> Vec:
        x_m, y_m, z_m = (np.subtract(world_m, self.xyz_m) @ self.rotation()).tolist()
        return x_m, y_m, z_m
