"""Estimates the car's pose from GNSS, IMU and speedometer. It works in CARLA's frame, as they do."""

import math
from collections.abc import Sequence

import carla
import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core import frames
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import RunError
from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.vehicle import CENTRE_TO_REAR_AXLE_M
from driveagent_ros.leaderboard.gnss import (
    InverseProjection,
    Projection,
    client_projection,
    leaderboard_projection,
)

# The evaluator adds 5e-6 degrees of noise to each axis.
FIX_SD_M = 0.56
START_SD_M = 2.0
# What dead reckoning loses in a tick: more at speed, and a little at rest, as the car may be pushed.
DRIFT_SD_M, DRIFT_SD_PER_M = 0.005, 0.04
MAX_START_ERROR_M = 25.0


class _PositionFilter:
    """A Kalman filter for the position, which assumes that the fixes are in this projection."""

    def __init__(self, project: Projection, start_m: Sequence[float]) -> None:
        self._inverse_projection = InverseProjection(project)
        self._variance_m2 = START_SD_M**2
        self.position_m = np.array(start_m, dtype=float)
        self.squared_innovations = 0.0
        """The sum of the squared, normalised innovations."""

    def update(self, step_m: NDArray[np.float64], fix: Sequence[float]) -> None:
        self.position_m += step_m
        self._variance_m2 += (DRIFT_SD_M + DRIFT_SD_PER_M * math.hypot(*step_m)) ** 2
        innovation_m = self._inverse_projection.locate(fix[0], fix[1]) - self.position_m
        innovation_variance_m2 = self._variance_m2 + FIX_SD_M**2
        self.squared_innovations += float(innovation_m @ innovation_m) / innovation_variance_m2
        self.position_m += self._variance_m2 / innovation_variance_m2 * innovation_m
        self._variance_m2 *= FIX_SD_M**2 / innovation_variance_m2


class Localiser:
    """Runs a filter for each GNSS projection, and uses the one that fits better.

    An agent is not told how its fixes are projected, and CARLA 0.9.16 reversed their latitude. The fit is to
    the route's start and the car's own motion: the start alone cannot tell them apart near y = 0.
    """

    def __init__(self, roads: carla.Map, start: carla.Transform) -> None:
        self._start_m = start.location.x, start.location.y
        self._filters = [
            _PositionFilter(of(roads), self._start_m) for of in (leaderboard_projection, client_projection)
        ]
        self._yaw_rad = math.radians(start.rotation.yaw)
        self._velocity_mps: NDArray[np.float64] | None = None

    def update(
        self, fix: Sequence[float], imu: Sequence[float], speed_mps: float, limit_mps: float
    ) -> EgoState:
        """Call it once for each tick, with the readings as the evaluator gives them."""
        yaw_rate_rps, compass_rad = float(imu[5]), float(imu[6])
        # CARLA's compass now and then reads NaN.
        reckoned_rad = self._yaw_rad + yaw_rate_rps * TICK_S
        self._yaw_rad = compass_rad - math.pi / 2 if math.isfinite(compass_rad) else reckoned_rad
        cos, sin = math.cos(self._yaw_rad), math.sin(self._yaw_rad)
        right_mps = yaw_rate_rps * CENTRE_TO_REAR_AXLE_M
        velocity_mps = np.array([speed_mps * cos - right_mps * sin, speed_mps * sin + right_mps * cos])
        before_mps, self._velocity_mps = self._velocity_mps, velocity_mps
        step_m = np.zeros(2) if before_mps is None else (before_mps + velocity_mps) / 2 * TICK_S
        for each in self._filters:
            each.update(step_m, fix)
        x_m, y_m = min(self._filters, key=lambda each: each.squared_innovations).position_m.tolist()
        if before_mps is None and (off_m := math.dist((x_m, y_m), self._start_m)) > MAX_START_ERROR_M:
            raise RunError(
                f"GNSS puts the car {off_m:.0f} m from the route's start. "
                "Use a client and a server of one CARLA release."
            )
        return EgoState(
            position_m=frames.vector_from_carla(carla.Vector3D(x_m, y_m, float(fix[2]))),
            roll_pitch_yaw_rad=(0.0, 0.0, frames.yaw_from_carla(math.degrees(self._yaw_rad))),
            velocity_mps=frames.vector_from_carla(carla.Vector3D(*velocity_mps.tolist(), 0.0)),
            angular_velocity_rps=frames.gyroscope_from_carla(carla.Vector3D(*map(float, imu[3:6]))),
            speed_limit_mps=limit_mps,
        )
