"""The upper baseline: a rule-based policy that reads simulator truth, and plans in meta-actions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driveagent_ros.control.lateral import IN_LANE_M, edge_shift_m, sideways_per_m
from driveagent_ros.control.longitudinal import (
    DECEL_MPS2,
    SPRINT_MPS2,
    SPRINT_OVER_LIMIT_MPS,
    SpeedState,
    curve_speeds_mps,
)
from driveagent_ros.core.actions import STEP_S, STEPS, Speed, make_plan, without_sprint
from driveagent_ros.core.lanes import LaneMap, StopLine
from driveagent_ros.core.messages import EgoState, EpisodeInfo, Frame, Thought, Tick, TrueActor, Truth
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.vehicle import CENTRE_TO_REAR_AXLE_M, HALF_LENGTH_M, braking_distance_m
from driveagent_ros.policies.directions import directions
from driveagent_ros.policies.expert.contacts import SweptPath
from driveagent_ros.policies.expert.gap_margins import GapMargins
from driveagent_ros.policies.expert.gap_search import GapSearch, SpeedPlan
from driveagent_ros.policies.expert.hazards import Hazards, find_hazards
from driveagent_ros.policies.expert.lane_choice import LaneChoice, LaneChooser
from driveagent_ros.policies.expert.lane_sequence import SIGHT_M, LaneSequence
from driveagent_ros.policies.expert.prediction import Predictor, speed_of
from driveagent_ros.policies.expert.speed_choice import (
    AT_LINE_M,
    STANDING_MPS,
    Rollout,
    RolloutState,
    SpeedChooser,
)

AHEAD_M = np.arange(0.0, SIGHT_M)
# It can slow down gently from this speed for what comes into sight.
CRUISE_MPS = 20.0
# It passes someone on foot or on a bicycle no faster than this, from this far off.
WARY_MPS, WARY_M = 11.0, 25.0
OTHER_LEVEL_M = 4.0
PULL_OUT_ROOM_M = 4.0
GIVING_WAY_M = 15.0


class Assessment(NamedTuple):
    """A decision, with what it was based on."""

    thought: Thought
    speed_chooser: SpeedChooser
    hazards: Hazards
    choice: LaneChoice
    lines: list[tuple[float, StopLine]]
    """The stop lines ahead, each with its distance from the front bumper."""
    sweep: SweptPath
    rollout: Rollout


class Expert(Policy):
    needs_truth = True

    def begin(self, briefing: EpisodeInfo) -> None:
        self._lanes = LaneMap(briefing.lanes, briefing.stop_lines)
        self._hold_s = min(briefing.decide_every_s, STEP_S)
        self._lane_sequence = LaneSequence(self._lanes, briefing.route)
        self._predictor, self._margins = self._make_predictor(), GapMargins()
        self._chooser = LaneChooser(self._lanes, self._lane_sequence, self._margins, self._predictor)
        self._served_signs: set[int] = set()
        self._speed_state = SpeedState(0.0)
        self._takes_gap = False

    def _make_predictor(self) -> Predictor:
        return Predictor(self._lanes)

    def decide(self, frame: Frame) -> Thought:
        return self.assess(frame).thought

    def assess(self, frame: Frame) -> Assessment:
        assert frame.truth is not None
        tick, ego = frame.tick, frame.tick.ego
        actors = [actor for actor in frame.truth.actors if _on_same_level(actor, ego)]
        margins = self._margins
        self._predictor.red_lights = {key for key, colour in frame.truth.lights.items() if colour == "red"}
        self._predictor.watch(tick.time_s, actors, margins.waited_s > 0, margins.assumes_same_exits)
        choice = self._chooser.choose(tick, actors)
        stretch = choice.stretch
        lines = [(at_m - HALF_LENGTH_M, line) for at_m, line in self._lane_sequence.stop_lines(stretch)]
        sweep = _sweep(tick, choice)
        hazards = find_hazards(sweep, actors, self._predictor, margins.unseen_headways)
        closed_m, signal = self._first_closed(lines, frame.truth)
        speed_chooser = SpeedChooser(
            ego.speed_limit_mps,
            curve_speeds_mps(stretch.path, stretch.along_m + AHEAD_M).tolist(),
            [to_go_m for to_go_m, _ in lines],
            closed_m,
            hazards.leaders,
            min(choice.top_mps, _wary_mps(ego, actors)),
            choice.last_chance_m,
            PULL_OUT_ROOM_M if choice.keeps_room else 0.0,
        )
        sprint_curves_mps = curve_speeds_mps(stretch.path, stretch.along_m + AHEAD_M, sprints=True)
        state = RolloutState(0.0, 0.0, self._speed_state._replace(speed_mps=ego.speed_mps))
        search = GapSearch(
            speed_chooser, sprint_curves_mps, hazards, margins, state.speed_state, self._hold_s
        )
        plan = search.plan(self._takes_gap, choice.hurries, sweep.changing_lane)
        rollout, self._takes_gap = plan.rollout, plan.takes_gap
        self._speed_state = speed_chooser.advance(state, rollout.tokens[0]).speed_state
        first = hazards.first
        gives_way = first is not None and first.begins_m < GIVING_WAY_M < closed_m
        margins.update(tick, choice.waits or gives_way)

        speeds = rollout.tokens if rollout.sprints else without_sprint(rollout.tokens)
        if speeds[0] == Speed.STOP and speed_chooser.rolls_into_leader(state):
            speeds[1] = Speed.KEEP
            self._speed_state = self._speed_state._replace(full_brake=True)
        travelled_m = [0.0] * STEPS if choice.waits else rollout.step_starts_m
        ways = directions(tick, self._lanes, travelled_m, choice.side or choice.edge)
        text = _explain(speed_chooser, hazards, signal, choice, plan, ego.speed_mps)
        thought = Thought(plan=make_plan(speeds, ways), text=text)
        return Assessment(thought, speed_chooser, hazards, choice, lines, sweep, rollout)

    def _first_closed(self, lines: Sequence[tuple[float, StopLine]], truth: Truth) -> tuple[float, str]:
        """The distance to the first line that may not be crossed, and what closes it."""
        self._served_signs &= {line.signal_id for _, line in lines}
        closed = [(to_go_m, why) for to_go_m, line in lines if (why := self._closed(line, to_go_m, truth))]
        return closed[0] if closed else (math.inf, "")

    def _closed(self, line: StopLine, ahead_m: float, truth: Truth) -> str | None:
        speed_mps = truth.ego.speed_mps
        if line.is_light:
            colour = truth.lights.get(line.signal_id)
            can_stop = braking_distance_m(speed_mps) < ahead_m + HALF_LENGTH_M - 0.7
            return f"{colour} light" if colour in ("red", "yellow") and can_stop else None
        if speed_mps < STANDING_MPS / 2 and ahead_m < AT_LINE_M:
            self._served_signs.add(line.signal_id)
        return None if line.signal_id in self._served_signs else "stop sign"


def _sweep(tick: Tick, choice: LaneChoice) -> SweptPath:
    stretch, ego = choice.stretch, tick.ego
    changing = bool(choice.side) or tick.manoeuvre.startswith("changing")
    per_m = np.full(len(AHEAD_M), sideways_per_m(ego.speed_mps))
    if choice.hurries:
        speeds_mps = np.sqrt(ego.speed_mps**2 + 2 * SPRINT_MPS2 * (AHEAD_M + 0.5))
        speeds_mps = np.minimum(speeds_mps, ego.speed_limit_mps + SPRINT_OVER_LIMIT_MPS)
        per_m = np.array([sideways_per_m(speed_mps, sprints=True) for speed_mps in speeds_mps.tolist()])
    moved_m = np.cumsum(per_m) - per_m
    shift_m = edge_shift_m(choice.edge) if choice.edge else 0.0
    off_m = stretch.left_m - shift_m
    left_m = shift_m + np.copysign(np.maximum(abs(off_m) - moved_m, 0.0), off_m)
    if choice.back_left_m:
        back_m = moved_m - np.interp(choice.back_after_m, AHEAD_M, moved_m)
        left_m += np.copysign(np.clip(back_m, 0.0, abs(choice.back_left_m)), choice.back_left_m)
    # It is the rear axle that follows the path, so in a bend the nose swings wide.
    yaws_rad = stretch.path.yaw_rad(stretch.along_m + AHEAD_M - CENTRE_TO_REAR_AXLE_M)
    if abs(stretch.left_m) > 2 * IN_LANE_M:
        # The car takes a few metres to swing round to the slant of a lane change.
        swung = np.minimum(AHEAD_M / HALF_LENGTH_M, 1.0)
        askew_rad = math.remainder(ego.yaw_rad - yaws_rad[0], math.tau)
        yaws_rad = yaws_rad + swung * np.arctan(np.gradient(left_m)) + (1 - swung) * askew_rad
    points_m = stretch.path.at(stretch.along_m + AHEAD_M, left_m)
    return SweptPath(points_m, yaws_rad, changing, stretch.tracks[0].backwards)


def _wary_mps(ego: EgoState, actors: Sequence[TrueActor]) -> float:
    """The speed to keep under, for those ahead who might step or ride into the road."""
    top_mps, (x_m, y_m, _) = CRUISE_MPS, ego.position_m
    cos, sin = math.cos(ego.yaw_rad), math.sin(ego.yaw_rad)
    for actor in actors:
        if actor.label in ("pedestrian", "bicycle") and speed_of(actor) < WARY_MPS / 2:
            ahead_m = (actor.centre_m[0] - x_m) * cos + (actor.centre_m[1] - y_m) * sin
            if ahead_m > 0:
                beyond_m = max(math.dist(actor.centre_m, ego.position_m) - WARY_M, 0.0)
                top_mps = min(top_mps, math.sqrt(WARY_MPS**2 + 2 * DECEL_MPS2 * beyond_m))
    return top_mps


def _on_same_level(actor: TrueActor, ego: EgoState) -> bool:
    slope_m = 0.1 * math.dist(actor.centre_m[:2], ego.position_m[:2])
    return abs(actor.centre_m[2] - ego.position_m[2]) < OTHER_LEVEL_M + slope_m


def _explain(
    speed_chooser: SpeedChooser,
    hazards: Hazards,
    signal: str,
    choice: LaneChoice,
    plan: SpeedPlan,
    speed_mps: float,
) -> str:
    """Words a decision. It names only what is near enough to bear on the token."""
    near_m = 15 + 2 * speed_mps + speed_mps**2 / (2 * DECEL_MPS2)
    notes = [choice.note] if choice.note else []
    leader = min(hazards.leaders, key=lambda leader: leader.ahead_m, default=None)
    if leader and leader.ahead_m < near_m:
        notes.append(f"a {leader.actor.label} is {max(leader.ahead_m + 2, 0):.0f} m ahead")
    if speed_chooser.closed_m < near_m:
        notes.append(f"a {signal} is {max(speed_chooser.closed_m, 0):.0f} m ahead")
    token, first = plan.rollout.tokens[0], hazards.first
    if first and first.begins_m < near_m:
        presses_on = token == Speed.ACCELERATE
        notes.append(f"a {first.actor.label} may cross the path{', but there is room to go on' * presses_on}")
    elif first and not notes and token in (Speed.DECELERATE, Speed.STOP):
        notes.append(f"a {first.actor.label} may cross the path farther on")
    elif plan.takes_gap and (behind := next((each for each in hazards.conflicts if each.follows), None)):
        notes.append(f"a {behind.actor.label} is close behind")
    action = "Sprint" if plan.rollout.sprints else token.value
    return f"{action}: {'; '.join(notes) or 'the road is clear'}."
