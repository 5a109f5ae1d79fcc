"""The expert's speed token: the boldest one that leaves a safe way on, tried by the controller's own law."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from driveagent_ros.control.speed import CRAWL_MPS, EMERGENCY_MPS, LINE_REACH_M, Pace, next_pace
from driveagent_ros.core.actions import Speed
from driveagent_ros.core.vehicle import HALF_LENGTH_M
from driveagent_ros.policies.hazards import DT_S, Hazards

TRIAL_S = 12.0
AT_LINE_M = 3.0
STANDING_MPS = 0.1


class State(NamedTuple):
    time_s: float
    ahead_m: float
    pace: Pace


Sequel = Callable[[Pace], Speed]


def _ease_off(pace: Pace) -> Speed:
    return Speed.DECELERATE if pace.speed_mps > EMERGENCY_MPS - 0.3 else Speed.STOP


def _brake(_pace: Pace) -> Speed:
    return Speed.STOP


def _press_on(_pace: Pace) -> Speed:
    return Speed.ACCELERATE


@dataclass(frozen=True)
class Road:
    """Distances are those that the ego's centre has to go."""

    limit_mps: float
    bends_mps: Sequence[float]
    lines_m: Sequence[float]
    """Until the front bumper is at each stop line, nearest first."""
    closed_m: float
    """The same for the first line that may not be crossed."""
    hazards: Hazards
    seeks_gap: bool = False
    """Whether the ego waits to change lane, and so lets the traffic beside it go by."""
    last_chance_m: float = math.inf
    """Beyond this there is no room left for that change."""

    def choose(self, state: State, hold_s: float) -> Speed:
        """`hold_s` is how long the token will be in force before another can replace it."""
        speed_mps = state.pace.speed_mps
        standing = speed_mps < STANDING_MPS
        to_closed_m = self.closed_m - state.ahead_m
        rolls_up = 1.0 < speed_mps < EMERGENCY_MPS - 0.2 and to_closed_m < min(
            LINE_REACH_M - 1, 3 * speed_mps
        )
        if (rolls_up or to_closed_m < AT_LINE_M) and self._is_safe(state, Speed.STOP, hold_s, _brake):
            return Speed.STOP
        if self.seeks_gap and speed_mps > 1.0:
            token = Speed.DECELERATE if speed_mps > CRAWL_MPS + 0.5 else Speed.KEEP
            if self._is_comfortable(state, token, hold_s):
                return token
        if self._is_comfortable(state, Speed.ACCELERATE, hold_s):
            cruising = abs(speed_mps - self.limit_mps) < 0.2
            return Speed.KEEP if cruising else Speed.ACCELERATE
        if standing:
            # A stop sign only counts a stop made at the line.
            creeps = to_closed_m < LINE_REACH_M and self._is_safe(state, Speed.ACCELERATE, hold_s, _brake)
            return Speed.ACCELERATE if creeps else Speed.STOP
        if speed_mps > 1.0 and self._is_comfortable(state, Speed.KEEP, hold_s):
            return Speed.KEEP
        fallbacks = [Speed.DECELERATE, Speed.STOP] if speed_mps > 1.6 else [Speed.STOP]
        for token in [*fallbacks, Speed.KEEP, Speed.ACCELERATE]:
            if self._is_safe(state, token, hold_s, _brake):
                return token
        return Speed.STOP

    def advance(self, state: State, token: Speed) -> State:
        time_s, ahead_m, pace = state
        bend_mps = self.bends_mps[min(int(ahead_m), len(self.bends_mps) - 1)]
        line_m = next((m - ahead_m for m in self.lines_m if m - ahead_m > -HALF_LENGTH_M), math.inf)
        after = next_pace(pace, token, self.limit_mps, bend_mps, line_m, DT_S)
        return State(time_s + DT_S, ahead_m + (pace.speed_mps + after.speed_mps) / 2 * DT_S, after)

    def _is_comfortable(self, state: State, token: Speed, hold_s: float) -> bool:
        if self._is_safe(state, token, hold_s, _ease_off, overrun_m=0.0):
            return True
        # It may be safer to get across than to be able to stop.
        can_stop = self._is_safe(state, token, hold_s, _ease_off, overrun_m=0.0, crossers=False)
        return can_stop and self._is_safe(state, token, hold_s, _press_on, walls=False)

    def _is_safe(
        self,
        state: State,
        token: Speed,
        hold_s: float,
        sequel: Sequel,
        overrun_m: float = HALF_LENGTH_M - 0.5,
        walls: bool = True,
        crossers: bool = True,
    ) -> bool:
        leaders_m = min((leader.wall_m(state.time_s) for leader in self.hazards.leaders), default=math.inf)
        nearest_m = min(leaders_m, self.closed_m + 0.2 + overrun_m, self.last_chance_m + overrun_m)
        wall_m = max(nearest_m, state.ahead_m) if walls else math.inf
        crossed = self.hazards.crossed
        steps, metres = crossed.shape if crossers and self.hazards.crosser else (0, 0)
        for number in range(round(TRIAL_S / DT_S)):
            state = self.advance(state, token if number * DT_S < hold_s else sequel(state.pace))
            step, metre = round(state.time_s / DT_S), round(state.ahead_m)
            if state.ahead_m > wall_m or (step < steps and metre < metres and crossed[step, metre]):
                return False
            if step >= steps and (not walls or (state.pace.speed_mps == 0 and number * DT_S >= hold_s)):
                break
        return True
