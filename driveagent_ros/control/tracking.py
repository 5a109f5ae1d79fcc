"""Tracks a trajectory: pure pursuit for its path, and a PID loop for its timing."""

import math

import numpy as np

from driveagent_ros.control.longitudinal import INTEGRAL_PER_S2, MAX_INTEGRAL_M, PROPORTIONAL_PER_S
from driveagent_ros.core import vehicle
from driveagent_ros.core.actions import Speed
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.trajectory import Trajectory, from_the_car

LOOKAHEAD_M, LOOKAHEAD_S, LONGEST_LOOKAHEAD_M = 2.0, 0.3, 12.0
# Waypoints nearer together than this give the path no direction.
SHORTEST_STEP_M = 0.3
CURVE_STEP_M = 0.5
# A car that lags behind its waypoints makes up for it at this rate, and by this speed at most.
CATCH_UP_PER_S, MOST_CATCH_UP_MPS = 1.0, 0.4
STANDING_MPS, STANDING_AHEAD_S = 0.15, 0.3
STEADY_MPS2 = 0.3


class TimedPath:
    """A trajectory in the map frame, as a smooth path and a speed along it."""

    def __init__(self, trajectory: Trajectory, decided_at: EgoState) -> None:
        self._times_s, x_m, y_m = from_the_car(trajectory).T
        self.horizon_s = float(self._times_s[-1])
        heading = complex(math.cos(decided_at.yaw_rad), math.sin(decided_at.yaw_rad))
        points_m = complex(*decided_at.position_m[:2]) + heading * (x_m + 1j * y_m)
        self.path = _smooth(points_m, heading)
        along_m = [0.0]
        for before_m, point_m in zip(points_m.tolist(), points_m[1:].tolist(), strict=False):
            step_m = abs(point_m - before_m)
            found_m, _ = self.path.project(point_m.real, point_m.imag, along_m[-1] + step_m, step_m + 1)
            along_m.append(max(found_m, along_m[-1]))
        self._along_m = np.array(along_m)
        # Each step's mean speed holds at its middle, and the first change goes on back to the start.
        steps_s = np.diff(self._times_s)
        middles_s, means_mps = self._times_s[1:] - steps_s / 2, np.diff(self._along_m) / steps_s
        gain_mps2 = (means_mps[1] - means_mps[0]) / (middles_s[1] - middles_s[0]) if len(steps_s) > 1 else 0.0
        self._speeds = (
            np.r_[0.0, middles_s],
            np.r_[max(means_mps[0] - gain_mps2 * middles_s[0], 0.0), means_mps],
        )

    def along_m(self, time_s: float) -> float:
        return float(np.interp(time_s, self._times_s, self._along_m))

    def speed_mps(self, time_s: float) -> float:
        return float(np.interp(time_s, *self._speeds))

    def preview(self) -> tuple[tuple[float, float, Speed], ...]:
        """Each waypoint, with the speed token that describes the stretch after it."""
        speeds_mps = np.asarray(np.interp(self._times_s, *self._speeds))
        gains_mps2 = np.diff(speeds_mps) / np.diff(self._times_s)
        tokens = list(map(_token, speeds_mps[1:].tolist(), gains_mps2.tolist()))
        points_m = self.path.at(self._along_m).round(2).tolist()
        return tuple(
            (x_m, y_m, token) for (x_m, y_m), token in zip(points_m, tokens + tokens[-1:], strict=True)
        )


class TrajectoryTracker:
    """Gives the controls that keep the middle of the car on a timed path. It avoids nothing."""

    def __init__(self) -> None:
        self._integral_m = 0.0

    def step(self, timed: TimedPath, time_s: float, ego: EgoState) -> tuple[float, float, float]:
        """The throttle, steer and brake, that long after the decision."""
        wanted_m, wanted_mps = timed.along_m(time_s), timed.speed_mps(time_s)
        along_m, _ = timed.path.project(*ego.position_m[:2], wanted_m, 15.0 + wanted_m)
        steer = _steer(timed.path, along_m, ego)
        if max(wanted_mps, timed.speed_mps(time_s + STANDING_AHEAD_S)) < STANDING_MPS:
            self._integral_m = 0.0
            return 0.0, steer, 1.0
        catch_up_mps = min(max(CATCH_UP_PER_S * (wanted_m - along_m), -MOST_CATCH_UP_MPS), MOST_CATCH_UP_MPS)
        error_mps = wanted_mps + catch_up_mps - ego.speed_mps
        # A large error is a change of plan, and no slope or drag that the integral should learn.
        if abs(error_mps) < 1.0:
            self._integral_m = min(
                max(self._integral_m + error_mps * TICK_S, -MAX_INTEGRAL_M), MAX_INTEGRAL_M
            )
        planned_mps2 = (timed.speed_mps(time_s + TICK_S) - wanted_mps) / TICK_S
        correction_mps2 = 2 * PROPORTIONAL_PER_S * error_mps + INTEGRAL_PER_S2 * self._integral_m
        throttle, brake = vehicle.pedals(ego.speed_mps, planned_mps2 + correction_mps2)
        return throttle, steer, brake


def _steer(path: Polyline, along_m: float, ego: EgoState) -> float:
    """Pure pursuit from the middle of the car, which moves at the slip angle to its heading."""
    reach_m = min(LOOKAHEAD_M + LOOKAHEAD_S * ego.speed_mps, LONGEST_LOOKAHEAD_M)
    x_m, y_m = (path.at(along_m + reach_m) - ego.position_m[:2]).tolist()
    bearing_rad = math.remainder(math.atan2(y_m, x_m) - ego.yaw_rad, math.tau)
    slip_rad = bearing_rad / (1 + math.hypot(x_m, y_m) / (2 * vehicle.CENTRE_TO_REAR_AXLE_M))
    return min(max(-slip_rad / vehicle.SLIP_RAD_PER_STEER, -1.0), 1.0)


def _smooth(points_m: np.ndarray, heading: complex) -> Polyline:
    """A curve through points that are complex numbers. Those of a standing car lead straight ahead."""
    from scipy.interpolate import Akima1DInterpolator  # Slow to load, and only trajectories need it.

    kept_m = [points_m[0]]
    for point_m in points_m.tolist():
        step_m = point_m - kept_m[-1]
        is_forwards = len(kept_m) > 1 or (step_m / heading).real > 0
        if abs(step_m) > SHORTEST_STEP_M and is_forwards:
            kept_m.append(point_m)
    corners_m = np.array(kept_m if len(kept_m) > 1 else [kept_m[0], kept_m[0] + heading])
    line = Polyline(np.c_[corners_m.real, corners_m.imag])
    if len(corners_m) < 3:
        return line
    stations_m = np.linspace(0.0, line.length_m, math.ceil(line.length_m / CURVE_STEP_M) + 1)
    return Polyline(Akima1DInterpolator(line.along_m, line.points_m)(stations_m))


def _token(speed_mps: float, gain_mps2: float) -> Speed:
    if speed_mps < STANDING_MPS:
        return Speed.STOP
    if abs(gain_mps2) < STEADY_MPS2:
        return Speed.KEEP
    return Speed.ACCELERATE if gain_mps2 > 0 else Speed.DECELERATE
