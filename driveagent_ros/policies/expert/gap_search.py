"""Whether to go on, to go for a gap in crossing traffic, or to wait for one."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driveagent_ros.control.lateral import CHANGE_S, SHORTEST_CHANGE_M
from driveagent_ros.control.longitudinal import SpeedState
from driveagent_ros.core.actions import STEP_S, STEPS, Speed
from driveagent_ros.core.vehicle import HALF_LENGTH_M, braking_distance_m
from driveagent_ros.policies.expert.contacts import Floats
from driveagent_ros.policies.expert.gap_margins import GapMargins
from driveagent_ros.policies.expert.hazards import TIMES_S, Hazards
from driveagent_ros.policies.expert.speed_choice import DT_S, STANDING_MPS, Rollout, SpeedChooser
from driveagent_ros.policies.expert.trials import COUNT, Action, Trials, run_trials

# It waits this far back from a stream, so as to be at speed when it gets there.
RUN_UP_M = 7.0
# A sequence that is not well into the conflict by then only puts it off.
ENTERS_BY_S, POISED_ENTERS_BY_S, ENTERED_M = 5.0, 2.75, 3.0
# The clearance that it holds out for once it has set off, when to halt would cost the run-up.
UNDER_WAY_CLEARANCE = 0.15
WAITING_CLEARANCE = 0.5
SLOW_MPS, REACTS_S = 6.0, 1.0
# With no safe way out, it counts on those who adapt to have reacted by then.
LAST_RESORT_S = 2.5
# What a sequence's merit gains for each metre gone, and loses for each second of sprint.
PROGRESS_PER_M, SPRINT_COST_PER_S = 0.004, 0.06
ENOUGH_CLEARANCE = 1.4

Mask = NDArray[np.bool_]


class SpeedPlan(NamedTuple):
    rollout: Rollout
    waits: bool = False
    """Whether it is to halt for crossing traffic."""
    takes_gap: bool = False


class GapSearch:
    """One decision's search for speeds that keep clear of every conflict."""

    def __init__(
        self,
        chooser: SpeedChooser,
        sprint_curves_mps: Floats,
        hazards: Hazards,
        margins: GapMargins,
        speed_state: SpeedState,
        hold_s: float,
    ) -> None:
        self._chooser, self._hazards, self._margins = chooser, hazards, margins
        self._sprint_curves_mps, self._speed_state, self._hold_s = sprint_curves_mps, speed_state, hold_s
        self._first = hazards.first
        self._is_slow = speed_state.speed_mps < SLOW_MPS

    def plan(self, is_under_way: bool, hurries: bool, changes_lane: bool) -> SpeedPlan:
        """`is_under_way` says that the last plan took a gap. With `hurries`, it sprints if it safely can."""
        is_under_way |= changes_lane
        free = self._chooser.roll_out(self._speed_state, self._hold_s)
        if not (self._hazards.conflicts or hurries):
            return SpeedPlan(free)
        grid, wanted = self._hazards.clearance(self._margins.yields_after_s), self._margins.clearance
        if not hurries and _least(grid, free.ahead_m) >= wanted:
            return SpeedPlan(free)

        wait = self._waiting() or free
        # Drivers who react to traffic stop for a car that stands in their way.
        standing_grid = self._hazards.clearance(REACTS_S) if self._is_slow else grid
        can_wait = wait is not free and _least(standing_grid, wait.ahead_m) >= min(wanted, WAITING_CLEARANCE)
        is_fresh = not (is_under_way or hurries or self._margins.waited_s)
        if can_wait and is_fresh and wait.tokens[0] == free.tokens[0]:
            return SpeedPlan(wait, waits=True)  # Nothing has to be settled yet.

        trials = self._run_trials()
        allowed, clearance = self._allowed(trials), _least(grid, trials.ahead_m)
        sprint_s = (trials.actions == Action.SPRINT).sum(axis=0) * DT_S
        bonus = PROGRESS_PER_M * trials.ahead_m[COUNT // 2] - SPRINT_COST_PER_S * sprint_s
        if hurries:
            bonus += ENOUGH_CLEARANCE * (trials.actions[0] == Action.SPRINT)
        fits = allowed & (clearance >= (UNDER_WAY_CLEARANCE if is_under_way or hurries else wanted))
        if self._first and not hurries:
            # To creep up to a stream would use up the run-up.
            is_poised = can_wait and self._is_slow and not self._first.adapts
            by_s = POISED_ENTERS_BY_S if is_poised else ENTERS_BY_S
            fits &= trials.ahead_m[round(by_s / DT_S)] > self._first.begins_m + ENTERED_M
        if (
            changes_lane
            and (goes_on := fits & (trials.ahead_m[round(CHANGE_S / DT_S)] > SHORTEST_CHANGE_M)).any()
        ):
            fits = goes_on  # To halt half way would leave its nose in the next lane.
        if can_wait and not (is_under_way or hurries or self._may_sprint()):
            fits &= sprint_s == 0
        if can_wait and not is_under_way:
            fits &= trials.speed_mps[round(self._hold_s / DT_S) :].max(axis=0) > 1.0
        if fits.any():
            merit = np.where(fits, np.minimum(clearance, ENOUGH_CLEARANCE) + bonus, -np.inf)
            return self._from_trial(trials, int(merit.argmax()))
        if can_wait:
            return SpeedPlan(wait, waits=True)
        return self._last_resort(trials, allowed, bonus, wait)

    def _last_resort(self, trials: Trials, allowed: Mask, bonus: Floats, wait: Rollout) -> SpeedPlan:
        """Takes what comes nearest to safe. A conflict that is far off in time may yet go away."""
        grid = self._hazards.clearance(LAST_RESORT_S)
        grid = np.where(grid < 0, np.maximum(grid, -1.0) * (1 - TIMES_S / (1 + TIMES_S[-1]))[:, None], grid)
        clearance = np.where(allowed, np.minimum(_least(grid, trials.ahead_m), 1.0), -np.inf)
        # Of those that all end in a crash the slowest does least harm, unless the crash comes from behind.
        is_chased = any(each.follows and not each.adapts for each in self._hazards.conflicts)
        harm = (-0.05 if is_chased else 0.005) * trials.speed_mps[2]
        best = int(np.where(clearance > 0, clearance + bonus / 4, clearance - harm).argmax())
        if _least(grid, wait.ahead_m) >= min(clearance[best], 0.5) + is_chased * 0.2:
            return SpeedPlan(wait, waits=self._first is not None)
        return self._from_trial(trials, best)

    def _may_sprint(self) -> bool:
        """It sprints to join a stream that does not slow, or after a wait, and never at a pedestrian."""
        conflicts = self._hazards.conflicts
        if any(conflict.actor.label == "pedestrian" for conflict in conflicts):
            return False
        return self._margins.waited_s > 1 or any(each.joins and not each.adapts for each in conflicts)

    def _waiting(self) -> Rollout | None:
        if not self._first:
            return None
        give_way_m = self._first.begins_m - 1.0
        wait_m = give_way_m - (0.0 if self._first.actor.label == "pedestrian" else RUN_UP_M - 1)
        if self._chooser.closed_m <= give_way_m:
            wait_m = math.inf
        chooser = replace(self._chooser, wait_m=wait_m, give_way_m=give_way_m)
        return chooser.roll_out(self._speed_state, self._hold_s)

    def _run_trials(self) -> Trials:
        chooser = self._chooser
        curves_mps = np.array([self._sprint_curves_mps, chooser.curves_mps])
        speed_mps = self._speed_state.speed_mps
        stop_by_m = np.full(COUNT + 1, min(chooser.closed_m, chooser.last_chance_m))
        for leader in chooser.leaders:
            gone_m = leader.speed_mps * DT_S * np.arange(COUNT + 1)
            stop_by_m = np.minimum(stop_by_m, leader.ahead_m + gone_m + leader.speed_mps**2 / 10)
        return run_trials(speed_mps, chooser.limit_mps, curves_mps, stop_by_m, self._hold_s)

    def _allowed(self, trials: Trials) -> Mask:
        """Whether each sequence's first token leaves room to brake for the leaders and the lines."""
        chooser, held = self._chooser, math.ceil(self._hold_s / DT_S)
        stop_by_m = min(chooser.closed_m, chooser.last_chance_m) + HALF_LENGTH_M / 2
        for leader in chooser.leaders:
            # One that brakes at once is seen to by the next decision.
            ahead_m = leader.ahead_m + leader.speed_mps * self._hold_s + braking_distance_m(leader.speed_mps)
            stop_by_m = min(stop_by_m, ahead_m)
        stops_m = trials.ahead_m[held] + braking_distance_m(trials.speed_mps[held])
        allowed = (stops_m <= stop_by_m) | (trials.actions[0] == Action.STOP)
        if not chooser.top_mps:
            allowed &= trials.actions[0] == Action.STOP
        return np.asarray(allowed)

    def _from_trial(self, trials: Trials, number: int) -> SpeedPlan:
        actions, speeds_mps = trials.actions[:, number].tolist(), trials.speed_mps[:, number].tolist()
        tokens = []
        for step in range(0, COUNT, round(STEP_S / DT_S)):
            token = Action(actions[step]).token
            stands = token != Speed.ACCELERATE and speeds_mps[step] < STANDING_MPS
            tokens.append(Speed.STOP if stands else token)
        sprints = actions[0] == Action.SPRINT
        tokens = [Speed.ACCELERATE] * STEPS if sprints else tokens
        rollout = Rollout(tokens, trials.ahead_m[:, number].tolist(), sprints)
        sets_off = speeds_mps[math.ceil(self._hold_s / DT_S)] > 0.5
        return SpeedPlan(rollout, waits=not sets_off, takes_gap=sets_off)


def _least(grid: Floats, ahead_m: ArrayLike) -> Floats:
    """The least clearance of each drive, which is given by its distance at every `DT_S`."""
    ahead_m = np.asarray(ahead_m)
    dense_m = np.empty((len(TIMES_S), *ahead_m.shape[1:]))
    dense_m[::2], dense_m[1::2] = ahead_m, (ahead_m[:-1] + ahead_m[1:]) / 2
    metres = np.minimum((dense_m + 0.5).astype(int), grid.shape[1] - 1)
    return np.asarray(grid[np.arange(len(TIMES_S)), metres.T].min(axis=-1))
