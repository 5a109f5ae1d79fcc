"""The expert's speed tokens when nothing crosses its path: the fastest that leaves room to stop.

Each token is simulated with the controller's own speed law.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from driveagent_ros.control.longitudinal import (
    CRAWL_MPS,
    DECEL_MPS2,
    EMERGENCY_MPS,
    LINE_GAP_M,
    LINE_REACH_M,
    SpeedState,
    next_speed_state,
)
from driveagent_ros.core.actions import STEP_S, STEPS, Speed
from driveagent_ros.core.vehicle import HALF_LENGTH_M, braking_distance_m
from driveagent_ros.policies.expert.hazards import Leader

DT_S = 0.25
FORECAST_HOLD_S = 1.0
AT_LINE_M = 3.0
STANDING_MPS = 0.1
# How much of the gap behind a leader the car may use up in rolling to a stop line.
INTO_GAP_M = 1.0
# In slowing down, it changes from Decelerate to Stop at this speed.
GENTLE_STOP_MPS = EMERGENCY_MPS - 0.3


class RolloutState(NamedTuple):
    """The ego's state in a forward simulation."""

    time_s: float
    ahead_m: float
    speed_state: SpeedState


class Rollout(NamedTuple):
    """A plan's speeds, and where they take the car."""

    tokens: list[Speed]
    ahead_m: list[float]
    """The distance gone at every `DT_S`."""
    sprints: bool = False

    @property
    def step_starts_m(self) -> list[float]:
        return self.ahead_m[:: round(STEP_S / DT_S)][:STEPS]


@dataclass(frozen=True)
class SpeedChooser:
    """The constraints on the path ahead, and the choice of a token that meets them.

    Distances are those that the ego's centre has to go.
    """

    limit_mps: float
    curves_mps: Sequence[float]
    lines_m: Sequence[float]
    """The distance until the front bumper is at each stop line, nearest first."""
    closed_m: float
    """The same for the first line that may not be crossed."""
    leaders: Sequence[Leader]
    top_mps: float = math.inf
    """A speed cap, such as where the ego holds back so as to change lane."""
    last_chance_m: float = math.inf
    """The distance beyond which no room is left for that change."""
    spare_m: float = 0.0
    """The room kept free behind a leader, to pull out in."""
    wait_m: float = math.inf
    """Where to wait for crossing traffic."""
    give_way_m: float = math.inf
    """Where it would be in that traffic's way."""

    def roll_out(self, speed_state: SpeedState, hold_s: float) -> Rollout:
        state = RolloutState(0.0, 0.0, speed_state)
        tokens, ahead_m = [], [0.0]
        for number in range(round(STEPS * STEP_S / FORECAST_HOLD_S)):
            tokens.append(token := self.choose(state, FORECAST_HOLD_S if number else hold_s))
            for _ in range(round(FORECAST_HOLD_S / DT_S)):
                state = self.advance(state, token)
                ahead_m.append(state.ahead_m)
        return Rollout(tokens[:: round(STEP_S / FORECAST_HOLD_S)], ahead_m)

    def choose(self, state: RolloutState, hold_s: float) -> Speed:
        """Returns the speed token.

        `hold_s` is how long the token will be in force before another can replace it.
        """
        speed_mps = state.speed_state.speed_mps
        to_closed_m = self.closed_m - state.ahead_m
        rolls_up = 1.0 < speed_mps < EMERGENCY_MPS - 0.2 and to_closed_m < min(
            LINE_REACH_M - 1, 3 * speed_mps
        )
        if (rolls_up or to_closed_m < AT_LINE_M) and self.can_stop(state, Speed.STOP, hold_s):
            return Speed.STOP
        if speed_mps > self.limit_mps + 1.5 and self._is_comfortable(state, Speed.DECELERATE, hold_s):
            return Speed.DECELERATE
        if speed_mps > self.top_mps - 0.5:
            token = Speed.DECELERATE if speed_mps > max(self.top_mps, CRAWL_MPS) + 0.5 else Speed.KEEP
            if not self.top_mps and token == Speed.KEEP:
                return Speed.STOP
            if self._is_comfortable(state, token, hold_s):
                return token
        if self._is_comfortable(state, Speed.ACCELERATE, hold_s):
            cruising = abs(speed_mps - self.limit_mps) < 0.2
            return Speed.KEEP if cruising else Speed.ACCELERATE
        is_short_of_line = speed_mps < STANDING_MPS and to_closed_m < LINE_REACH_M
        if is_short_of_line and self.can_stop(state, Speed.ACCELERATE, hold_s):
            return Speed.ACCELERATE  # A stop sign only counts a stop made at the line.
        if speed_mps > 1.0 and self._is_comfortable(state, Speed.KEEP, hold_s):
            return Speed.KEEP
        if speed_mps > 1.6 and self.can_stop(state, Speed.DECELERATE, hold_s):
            return Speed.DECELERATE
        return Speed.STOP

    def advance(self, state: RolloutState, token: Speed) -> RolloutState:
        time_s, ahead_m, speed_state = state
        curve_mps = self.curves_mps[min(int(ahead_m), len(self.curves_mps) - 1)]
        line_m = self._to_line_m(ahead_m) if token == Speed.STOP else math.inf
        after = next_speed_state(speed_state, token, self.limit_mps, curve_mps, line_m, DT_S)
        return RolloutState(
            time_s + DT_S, ahead_m + (speed_state.speed_mps + after.speed_mps) / 2 * DT_S, after
        )

    def can_stop(self, state: RolloutState, token: Speed, hold_s: float) -> bool:
        """Whether full braking after the token would be in time. At need the bumper may go over a line."""
        lines_m = min(self.closed_m + 0.2, self.last_chance_m) + HALF_LENGTH_M - 0.5
        stop_by_m = min(self._behind_leaders_m(state), lines_m, self.give_way_m)
        _, ahead_m, speed_state = self._held(state, token, hold_s)
        return self._at_rest_m(ahead_m, speed_state) <= max(stop_by_m, state.ahead_m)

    def rolls_into_leader(self, state: RolloutState) -> bool:
        """Whether Stop would roll on to a stop line that a leader blocks."""
        braked_m = state.ahead_m + braking_distance_m(state.speed_state.speed_mps)
        touches_m = self._behind_leaders_m(state) + self.spare_m + INTO_GAP_M
        return self._at_rest_m(state.ahead_m, state.speed_state) > max(braked_m, touches_m)

    def _is_comfortable(self, state: RolloutState, token: Speed, hold_s: float) -> bool:
        """Whether Decelerate after the token, and Stop at the end, would be in time."""
        stop_by_m = min(self._behind_leaders_m(state), self.closed_m + 0.2, self.last_chance_m, self.wait_m)
        if stop_by_m == math.inf:
            return True
        _, ahead_m, speed_state = self._held(state, token, hold_s)
        if speed_state.speed_mps > GENTLE_STOP_MPS:
            ahead_m += (speed_state.speed_mps**2 - GENTLE_STOP_MPS**2) / (2 * DECEL_MPS2) + 0.3
            speed_state = SpeedState(GENTLE_STOP_MPS, Speed.DECELERATE)
        return self._at_rest_m(ahead_m, speed_state) <= max(stop_by_m, state.ahead_m)

    def _held(self, state: RolloutState, token: Speed, hold_s: float) -> RolloutState:
        for _ in range(math.ceil(hold_s / DT_S)):
            state = self.advance(state, token)
        return state

    def _at_rest_m(self, ahead_m: float, speed_state: SpeedState) -> float:
        """Where Stop would leave the car."""
        line_m = self._to_line_m(ahead_m)
        if not next_speed_state(speed_state, Speed.STOP, 0.0, 0.0, line_m, DT_S).full_brake:
            return ahead_m + line_m - LINE_GAP_M
        return ahead_m + braking_distance_m(speed_state.speed_mps)

    def _to_line_m(self, ahead_m: float) -> float:
        for line_m in self.lines_m:
            if line_m - ahead_m > -HALF_LENGTH_M:
                return line_m - ahead_m
        return math.inf

    def _behind_leaders_m(self, state: RolloutState) -> float:
        time_s, speed_mps = state.time_s, state.speed_state.speed_mps
        stops_by_m = [leader.stop_by_m(time_s, speed_mps) for leader in self.leaders]
        return min(stops_by_m, default=math.inf) - self.spare_m
