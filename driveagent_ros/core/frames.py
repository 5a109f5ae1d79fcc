"""Converts between CARLA's left-handed axes and REP-103's. No other module does.

CARLA's frame has y to the right and turns in degrees, clockwise. The map frame is REP-103's: y to
the left, radians, anticlockwise. The simulator, the scenarios and the criteria use CARLA's; every
message, the lane map and everything that drives use the map frame.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vec = tuple[float, float, float]
# Rows are the optical axes (right, down, forward) in a body's axes (forward, left, up).
OPTICAL_FROM_BODY = np.array([[0.0, -1.0, 0.0], [0.0, 0.0, -1.0], [1.0, 0.0, 0.0]])


def vector_from_carla(vector: Any) -> Vec:
    return vector.x, -vector.y, vector.z


def vector_to_carla(vector: Vec) -> Vec:
    return vector[0], -vector[1], vector[2]


def yaw_from_carla(yaw_deg: float) -> float:
    return math.remainder(-math.radians(yaw_deg), math.tau)


def yaw_to_carla(yaw_rad: float) -> float:
    return -math.degrees(yaw_rad)


def angles_from_carla(rotation: Any) -> Vec:
    """Roll, pitch and yaw. CARLA's pitch is positive nose up, REP-103's nose down."""
    return math.radians(rotation.roll), -math.radians(rotation.pitch), yaw_from_carla(rotation.yaw)


def angles_to_carla(roll_pitch_yaw_rad: Vec) -> dict[str, float]:
    roll_rad, pitch_rad, yaw_rad = roll_pitch_yaw_rad
    # A level pitch stays 0.0, and not -0.0: the embedded server seeds its rain by the bits of a pose.
    return {
        "roll": math.degrees(roll_rad),
        "pitch": 0.0 - math.degrees(pitch_rad),
        "yaw": yaw_to_carla(yaw_rad),
    }


def points_from_carla(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """A copy of rows that start with x, y and z."""
    converted = rows.copy()
    converted[:, 1] *= -1
    return converted


def rates_from_carla(angular_velocity_dps: Any) -> Vec:
    rates = angular_velocity_dps
    return math.radians(rates.x), -math.radians(rates.y), -math.radians(rates.z)


def gyroscope_from_carla(gyroscope_rps: Any) -> Vec:
    """Angular rates in REP-103, converted as carla_ros_bridge does."""
    return -gyroscope_rps.x, gyroscope_rps.y, -gyroscope_rps.z


def rotation(roll_pitch_yaw_rad: Vec) -> Any:
    from scipy.spatial.transform import Rotation  # Slow to load, and every process imports this module.

    return Rotation.from_euler("xyz", roll_pitch_yaw_rad)


def from_body(points_m: ArrayLike, origin_m: Vec, roll_pitch_yaw_rad: Vec) -> NDArray[np.float64]:
    return np.asarray(points_m) @ rotation(roll_pitch_yaw_rad).as_matrix().T + origin_m


def to_body(points_m: ArrayLike, origin_m: Vec, roll_pitch_yaw_rad: Vec) -> NDArray[np.float64]:
    return np.subtract(points_m, origin_m) @ rotation(roll_pitch_yaw_rad).as_matrix()
