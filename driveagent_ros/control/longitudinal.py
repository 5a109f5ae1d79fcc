"""Longitudinal control: turns the speed tokens into a target speed, and tracks it with a PID loop."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driveagent_ros.core import vehicle
from driveagent_ros.core.actions import Speed
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.polyline import Polyline

ACCEL_MPS2 = 2.0
DECEL_MPS2 = 2.5
CRAWL_MPS = 1.5
EMERGENCY_MPS = 3.0
ROLLING_MPS = 0.5
LINE_REACH_M = 10.0
LINE_GAP_M = 0.3
LINE_MPS2 = 1.5
LATERAL_MPS2 = 3.0
CURVE_WINDOW_M = 4.0
CURVE_STEP_M = 0.5
SPRINT_MPS2 = 5.0
SPRINT_LATERAL_MPS2 = 7.0
SPRINT_OVER_LIMIT_MPS = 30 / 3.6

# Feed-forward does most of the work; these take up slopes and the real car's differences.
PROPORTIONAL_PER_S, INTEGRAL_PER_S2, DERIVATIVE = 2.0, 0.5, 0.05
MAX_INTEGRAL_M = 2.0
MAX_LAG_MPS = 1.5


class SpeedState(NamedTuple):
    """The target speed, and the token that led to it."""

    speed_mps: float
    token: Speed | None = None
    full_brake: bool = False


def next_speed_state(
    speed_state: SpeedState,
    token: Speed,
    limit_mps: float,
    curve_mps: float,
    line_m: float,
    dt_s: float,
    sprints: bool = False,
) -> SpeedState:
    """Advances the target speed by `dt_s` under a token.

    `line_m` runs from the front bumper to the next stop line, and is infinite if there is none.
    """
    speed_mps = speed_state.speed_mps
    if token == Speed.STOP:
        if speed_state.token == Speed.STOP:
            # An emergency stop that eased off at walking pace would roll into what it braked for.
            rolls = not speed_state.full_brake and line_m < LINE_REACH_M
        else:
            rolls = ROLLING_MPS < speed_mps <= EMERGENCY_MPS and line_m < LINE_REACH_M
        if rolls and line_m > LINE_GAP_M:
            return SpeedState(min(speed_mps, math.sqrt(2 * LINE_MPS2 * (line_m - LINE_GAP_M))), token)
        return SpeedState(max(speed_mps - vehicle.brake_mps2(speed_mps) * dt_s, 0.0), token, True)
    slower_mps = speed_mps - DECEL_MPS2 * dt_s
    if sprints:
        top_mps = max(limit_mps + SPRINT_OVER_LIMIT_MPS, slower_mps)
        speed_mps = min(speed_mps + sprint_mps2(speed_mps) * dt_s, top_mps)
    elif token == Speed.ACCELERATE:
        speed_mps = min(speed_mps + ACCEL_MPS2 * dt_s, max(limit_mps, slower_mps))
    elif token == Speed.DECELERATE:
        speed_mps = min(speed_mps, max(CRAWL_MPS, slower_mps))
    # An exit chosen late needs harder braking than a bend seen coming.
    return SpeedState(min(speed_mps, max(curve_mps, speed_state.speed_mps - 2 * DECEL_MPS2 * dt_s)), token)


def sprint_mps2(speed_mps: float) -> float:
    """The acceleration of a sprint. At speed it is all that the engine has."""
    return min(SPRINT_MPS2, vehicle.drive_mps2(1.0) - vehicle.drag_mps2(speed_mps, 1.0))


def curve_speeds_mps(path: Polyline, along_m: ArrayLike, sprints: bool = False) -> NDArray[np.float64]:
    """Returns the highest speed at each of these distances from which every curve ahead can be taken."""
    return np.asarray(np.interp(np.asarray(along_m), *_curve_profile(path, sprints)))


@lru_cache(maxsize=16)
def _curve_profile(path: Polyline, sprints: bool) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    along_m = np.arange(0.0, path.length_m + CURVE_WINDOW_M, CURVE_STEP_M)
    turns_rad = path.yaw_rad(along_m + CURVE_WINDOW_M / 2) - path.yaw_rad(along_m - CURVE_WINDOW_M / 2)
    lateral_mps2 = SPRINT_LATERAL_MPS2 if sprints else LATERAL_MPS2
    squared = lateral_mps2 * CURVE_WINDOW_M / np.maximum(np.abs(turns_rad), 1e-3)
    slack = 2 * DECEL_MPS2 * along_m
    return along_m, np.sqrt(np.minimum.accumulate((squared + slack)[::-1])[::-1] - slack)


class LongitudinalController:
    """A feed-forward and PID speed controller."""

    def __init__(self) -> None:
        self.speed_state = SpeedState(0.0)
        self._integral_m = 0.0
        self._error_mps = 0.0

    def update(
        self, token: Speed, sprints: bool, speed_mps: float, limit_mps: float, curve_mps: float, line_m: float
    ) -> tuple[float, float]:
        """Returns the throttle and brake for this tick."""
        # A token starts from the speed that the car has; repeating it must not let errors add up.
        lag_mps = MAX_LAG_MPS if token == self.speed_state.token else 0.0
        wanted_mps = min(max(self.speed_state.speed_mps, speed_mps - lag_mps), speed_mps + lag_mps)
        before = SpeedState(wanted_mps, self.speed_state.token, self.speed_state.full_brake)
        self.speed_state = next_speed_state(before, token, limit_mps, curve_mps, line_m, TICK_S, sprints)
        if self.speed_state.full_brake or self.speed_state.speed_mps < 0.05:
            self._integral_m = self._error_mps = 0.0
            return 0.0, 1.0
        error_mps = wanted_mps - speed_mps
        self._integral_m = min(max(self._integral_m + error_mps * TICK_S, -MAX_INTEGRAL_M), MAX_INTEGRAL_M)
        change_mps2 = (error_mps - self._error_mps) / TICK_S if lag_mps else 0.0
        self._error_mps = error_mps
        correction_mps2 = (
            PROPORTIONAL_PER_S * error_mps + INTEGRAL_PER_S2 * self._integral_m + DERIVATIVE * change_mps2
        )
        return vehicle.pedals(speed_mps, (self.speed_state.speed_mps - wanted_mps) / TICK_S + correction_mps2)

    def halt(self) -> tuple[float, float]:
        self.speed_state = SpeedState(0.0, Speed.STOP, True)
        return 0.0, 1.0
