"""What the speed tokens mean, and the PID loop that holds the car to it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core import vehicle
from driveagent_ros.core.actions import Speed
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.polyline import Polyline

GAIN_MPS2 = 2.0
LOSS_MPS2 = 2.5
CRAWL_MPS = 1.5
EMERGENCY_MPS = 3.0
ROLLING_MPS = 0.5
LINE_REACH_M = 10.0
LINE_GAP_M = 0.3
LINE_MPS2 = 1.5
LATERAL_MPS2 = 3.0
BEND_WINDOW_M = 4.0

# Feed-forward does most of the work; these take up slopes and the real car's differences.
PROPORTIONAL_PER_S, INTEGRAL_PER_S2, DERIVATIVE = 2.0, 0.5, 0.05
MAX_INTEGRAL_M = 2.0
MAX_LAG_MPS = 1.5


class SpeedState(NamedTuple):
    """The speed that the car should have, and how it came by it."""

    speed_mps: float
    token: Speed | None = None
    full_brake: bool = False


def next_speed_state(
    pace: SpeedState, token: Speed, limit_mps: float, bend_mps: float, line_m: float, dt_s: float
) -> SpeedState:
    """`line_m` runs from the front bumper to the next stop line, and is infinite if there is none."""
    speed_mps = pace.speed_mps
    if token == Speed.STOP:
        if pace.token == Speed.STOP:
            # An emergency stop that eased off at walking pace would roll into what it braked for.
            rolls = not pace.full_brake and line_m < LINE_REACH_M
        else:
            rolls = ROLLING_MPS < speed_mps <= EMERGENCY_MPS and line_m < LINE_REACH_M
        if rolls and line_m > LINE_GAP_M:
            return SpeedState(min(speed_mps, math.sqrt(2 * LINE_MPS2 * (line_m - LINE_GAP_M))), token)
        return SpeedState(max(speed_mps - vehicle.brake_mps2(speed_mps) * dt_s, 0.0), token, True)
    slower_mps = speed_mps - LOSS_MPS2 * dt_s
    if token == Speed.ACCELERATE:
        speed_mps = min(speed_mps + GAIN_MPS2 * dt_s, max(limit_mps, slower_mps))
    elif token == Speed.DECELERATE:
        speed_mps = min(speed_mps, max(CRAWL_MPS, slower_mps))
    # An exit chosen late needs harder braking than a bend seen coming.
    return SpeedState(min(speed_mps, max(bend_mps, pace.speed_mps - 2 * LOSS_MPS2 * dt_s)), token)


def bend_speeds_mps(path: Polyline, from_m: float, length_m: float) -> NDArray[np.float64]:
    """For each metre, the speed from which every bend ahead can still be taken in comfort."""
    ahead_m = np.arange(0.0, length_m)
    turns_rad = path.yaw_rad(from_m + ahead_m + BEND_WINDOW_M / 2) - path.yaw_rad(
        from_m + ahead_m - BEND_WINDOW_M / 2
    )
    squared = LATERAL_MPS2 * BEND_WINDOW_M / np.maximum(np.abs(turns_rad), 1e-3)
    slack = 2 * LOSS_MPS2 * ahead_m
    return np.sqrt(np.minimum.accumulate((squared + slack)[::-1])[::-1] - slack)


class LongitudinalController:
    def __init__(self) -> None:
        self.pace = SpeedState(0.0)
        self._integral_m = 0.0
        self._error_mps = 0.0

    def press(
        self, token: Speed, speed_mps: float, limit_mps: float, bend_mps: float, line_m: float
    ) -> tuple[float, float]:
        """The throttle and brake for this tick."""
        # A token starts from the speed that the car has; repeating it must not let errors add up.
        lag_mps = MAX_LAG_MPS if token == self.pace.token else 0.0
        wanted_mps = min(max(self.pace.speed_mps, speed_mps - lag_mps), speed_mps + lag_mps)
        self.pace = next_speed_state(
            self.pace._replace(speed_mps=wanted_mps), token, limit_mps, bend_mps, line_m, TICK_S
        )
        if self.pace.full_brake or self.pace.speed_mps < 0.05:
            self._integral_m = self._error_mps = 0.0
            return 0.0, 1.0
        error_mps = wanted_mps - speed_mps
        self._integral_m = min(max(self._integral_m + error_mps * TICK_S, -MAX_INTEGRAL_M), MAX_INTEGRAL_M)
        change_mps2 = (error_mps - self._error_mps) / TICK_S if lag_mps else 0.0
        self._error_mps = error_mps
        correction_mps2 = (
            PROPORTIONAL_PER_S * error_mps + INTEGRAL_PER_S2 * self._integral_m + DERIVATIVE * change_mps2
        )
        return vehicle.pedals(speed_mps, (self.pace.speed_mps - wanted_mps) / TICK_S + correction_mps2)

    def halt(self) -> tuple[float, float]:
        self.pace = SpeedState(0.0, Speed.STOP, True)
        return 0.0, 1.0
