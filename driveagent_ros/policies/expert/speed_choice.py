"""Chooses the expert's speed token: the fastest that has a collision-free continuation, simulated with the
controller's own speed law.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from driveagent_ros.control.longitudinal import (
    CRAWL_MPS,
    EMERGENCY_MPS,
    LINE_REACH_M,
    SpeedState,
    next_speed_state,
)
from driveagent_ros.core.actions import Speed
from driveagent_ros.core.vehicle import HALF_LENGTH_M
from driveagent_ros.policies.expert.hazards import DT_S, Grid, Hazards

TRIAL_S = 12.0
AT_LINE_M = 3.0
STANDING_MPS = 0.1
# It waits this far back from a stream, so as to be at speed when it gets there.
RUN_UP_M = 7.0


class RolloutState(NamedTuple):
    """The ego's state in a forward simulation."""

    time_s: float
    ahead_m: float
    speed_state: SpeedState


Continuation = Callable[[SpeedState], Speed]


def _slow_down(speed_state: SpeedState) -> Speed:
    return Speed.DECELERATE if speed_state.speed_mps > EMERGENCY_MPS - 0.3 else Speed.STOP


def _brake(_speed_state: SpeedState) -> Speed:
    return Speed.STOP


def _accelerate(_speed_state: SpeedState) -> Speed:
    return Speed.ACCELERATE


@dataclass(frozen=True)
class SpeedChooser:
    """The constraints on the path ahead, and the search for a token that meets them.

    Distances are those that the ego's centre has to go.
    """

    limit_mps: float
    curves_mps: Sequence[float]
    lines_m: Sequence[float]
    """The distance until the front bumper is at each stop line, nearest first."""
    closed_m: float
    """The same for the first line that may not be crossed."""
    hazards: Hazards
    top_mps: float = math.inf
    """A speed cap, set where the ego holds back so as to change lane."""
    last_chance_m: float = math.inf
    """The distance beyond which no room is left for that change."""
    spare_m: float = 0.0
    """The room kept free behind a leader, to pull out in."""

    def choose(self, state: RolloutState, hold_s: float) -> Speed:
        """Returns the speed token.

        `hold_s` is how long the token will be in force before another can replace it.
        """
        speed_mps = state.speed_state.speed_mps
        standing = speed_mps < STANDING_MPS
        to_closed_m = self.closed_m - state.ahead_m
        rolls_up = 1.0 < speed_mps < EMERGENCY_MPS - 0.2 and to_closed_m < min(
            LINE_REACH_M - 1, 3 * speed_mps
        )
        if (rolls_up or to_closed_m < AT_LINE_M) and self._is_safe(state, Speed.STOP, hold_s, _brake):
            return Speed.STOP
        if speed_mps > self.top_mps - 0.5:
            token = Speed.DECELERATE if speed_mps > max(self.top_mps, CRAWL_MPS) + 0.5 else Speed.KEEP
            if not self.top_mps and token == Speed.KEEP:
                return Speed.STOP
            if self._is_comfortable(state, token, hold_s):
                return token
        if self._is_comfortable(state, Speed.ACCELERATE, hold_s):
            cruising = abs(speed_mps - self.limit_mps) < 0.2
            return Speed.KEEP if cruising else Speed.ACCELERATE
        if standing and to_closed_m < LINE_REACH_M and self._is_safe(state, Speed.ACCELERATE, hold_s, _brake):
            return Speed.ACCELERATE  # A stop sign only counts a stop made at the line.
        if speed_mps > 1.0 and self._is_comfortable(state, Speed.KEEP, hold_s):
            return Speed.KEEP
        return self._fallback(state, hold_s)

    def _fallback(self, state: RolloutState, hold_s: float) -> Speed:
        """Slow down if that is safe; if the ego is already in someone's way, get out of it."""
        has_set_off = state.speed_state.speed_mps > 0.5 and self.hazards.give_way_m - state.ahead_m < RUN_UP_M
        for token in (Speed.ACCELERATE, Speed.KEEP, Speed.DECELERATE) if has_set_off else ():
            if self._can_get_across(state, token, hold_s, self.hazards.tight):
                return token  # To halt now would cost the run-up.
        slower = [Speed.DECELERATE, Speed.STOP] if state.speed_state.speed_mps > 1.6 else [Speed.STOP]
        for token in slower:
            if self._is_safe(state, token, hold_s, _brake):
                return token
        if not self.hazards.crosser:
            return Speed.STOP
        if self._can_get_across(state, Speed.ACCELERATE, hold_s, self.hazards.struck):
            halts_clear = self._is_safe(state, Speed.STOP, hold_s, _brake, grid=self.hazards.struck)
            # Halting is no way out of a stream that comes from behind, nor is it of one from the side.
            if not halts_clear or self.hazards.give_way_m <= state.ahead_m + 1:
                return Speed.ACCELERATE
        for token in (Speed.STOP, Speed.KEEP, Speed.DECELERATE):
            if self._is_safe(state, token, hold_s, _brake, grid=self.hazards.struck):
                return token
            if token != Speed.STOP and self._can_get_across(state, token, hold_s, self.hazards.struck):
                return token
        return Speed.STOP

    def advance(self, state: RolloutState, token: Speed) -> RolloutState:
        time_s, ahead_m, speed_state = state
        curve_mps = self.curves_mps[min(int(ahead_m), len(self.curves_mps) - 1)]
        line_m = next((m - ahead_m for m in self.lines_m if m - ahead_m > -HALF_LENGTH_M), math.inf)
        after = next_speed_state(speed_state, token, self.limit_mps, curve_mps, line_m, DT_S)
        return RolloutState(
            time_s + DT_S, ahead_m + (speed_state.speed_mps + after.speed_mps) / 2 * DT_S, after
        )

    def _is_comfortable(self, state: RolloutState, token: Speed, hold_s: float) -> bool:
        give_way_m = self.hazards.give_way_m
        wait_m = give_way_m - RUN_UP_M if state.ahead_m < give_way_m < self.closed_m else math.inf
        if self._is_safe(state, token, hold_s, _slow_down, min(self._stop_by_m(state, True), wait_m)):
            return True
        # It may be safer to get across than to be able to stop.
        if not self.hazards.crosser or not self._is_safe(
            state, token, hold_s, _slow_down, self._stop_by_m(state, True), self.hazards.crossed[:0]
        ):
            return False
        return self._is_safe(state, token, hold_s, _accelerate, math.inf)

    def _can_get_across(self, state: RolloutState, token: Speed, hold_s: float, grid: Grid) -> bool:
        can_stop = self._is_safe(state, token, hold_s, _brake, grid=grid[:0])
        return can_stop and self._is_safe(state, token, hold_s, _accelerate, math.inf, grid)

    def _stop_by_m(self, state: RolloutState, in_comfort: bool) -> float:
        """Returns the distance within which the ego must be able to stop.

        At need its bumper may go over a line.
        """
        stops_by_m = (
            leader.stop_by_m(state.time_s, state.speed_state.speed_mps) for leader in self.hazards.leaders
        )
        leaders_m = min(stops_by_m, default=math.inf)
        overrun_m = 0.0 if in_comfort else HALF_LENGTH_M - 0.5
        return min(leaders_m - self.spare_m, min(self.closed_m + 0.2, self.last_chance_m) + overrun_m)

    def _is_safe(
        self,
        state: RolloutState,
        token: Speed,
        hold_s: float,
        continuation: Continuation,
        stop_by_m: float | None = None,
        grid: Grid | None = None,
    ) -> bool:
        stop_by_m = max(self._stop_by_m(state, False) if stop_by_m is None else stop_by_m, state.ahead_m)
        grid = self.hazards.crossed if grid is None else grid
        steps, metres = grid.shape if self.hazards.crosser else (0, 0)
        for number in range(round(TRIAL_S / DT_S)):
            state = self.advance(state, token if number * DT_S < hold_s else continuation(state.speed_state))
            step, metre = round(state.time_s / DT_S), round(state.ahead_m)
            if state.ahead_m > stop_by_m or (step < steps and metre < metres and grid[step, metre]):
                return False
            if state.speed_state.speed_mps == 0 and number * DT_S >= hold_s:
                return metre >= metres or not grid[step:, metre].any()
            if step >= steps and stop_by_m == math.inf:
                break
        return True
