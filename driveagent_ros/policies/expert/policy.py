"""The upper baseline: a rule-based policy that reads simulator truth, and plans in meta-actions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driveagent_ros.control.lateral import IN_LANE_M, sideways_per_m
from driveagent_ros.control.longitudinal import DECEL_MPS2, SpeedState, curve_speeds_mps
from driveagent_ros.core.actions import STEP_S, STEPS, Speed, make_plan
from driveagent_ros.core.lanes import LaneMap, StopLine
from driveagent_ros.core.messages import EgoState, EpisodeInfo, Frame, Thought, Tick, TrueActor, Truth
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.vehicle import HALF_LENGTH_M, braking_distance_m
from driveagent_ros.policies.directions import directions
from driveagent_ros.policies.expert.gap_margins import GapMargins
from driveagent_ros.policies.expert.hazards import DT_S, SweptPath, find_hazards
from driveagent_ros.policies.expert.lane_choice import LaneChoice, LaneChooser
from driveagent_ros.policies.expert.lane_sequence import SIGHT_M, LaneSequence
from driveagent_ros.policies.expert.prediction import Predictor
from driveagent_ros.policies.expert.speed_choice import AT_LINE_M, STANDING_MPS, RolloutState, SpeedChooser

FORECAST_HOLD_S = 1.0
OTHER_LEVEL_M = 4.0
PULL_OUT_ROOM_M = 4.0
GIVING_WAY_M = 15.0


class Assessment(NamedTuple):
    """A decision, with what it was based on."""

    thought: Thought
    speed_chooser: SpeedChooser
    choice: LaneChoice
    lines: list[tuple[float, StopLine]]
    """The stop lines ahead, each with its distance from the front bumper."""


class Expert(Policy):
    needs_truth = True

    def begin(self, briefing: EpisodeInfo) -> None:
        self._lanes = LaneMap(briefing.lanes, briefing.stop_lines)
        self._hold_s = min(briefing.decide_every_s, STEP_S)
        self._lane_sequence = LaneSequence(self._lanes, briefing.route)
        self._predictor, self._margins = Predictor(self._lanes), GapMargins()
        self._chooser = LaneChooser(self._lanes, self._lane_sequence, self._margins)
        self._served_signs: set[int] = set()
        self._speed_state = SpeedState(0.0)

    def decide(self, frame: Frame) -> Thought:
        return self.assess(frame).thought

    def assess(self, frame: Frame) -> Assessment:
        assert frame.truth is not None
        tick, ego = frame.tick, frame.tick.ego
        actors = [actor for actor in frame.truth.actors if _on_same_level(actor, ego)]
        self._predictor.watch(actors, self._margins.waited_s > 0, self._margins.assumes_same_exits)
        choice = self._chooser.choose(tick, actors)
        lines = [
            (at_m - HALF_LENGTH_M, line) for at_m, line in self._lane_sequence.stop_lines(choice.stretch)
        ]
        speed_chooser, signal = self._make_speed_chooser(tick, choice, lines, frame.truth, actors)
        gives_way = speed_chooser.hazards.give_way_m < GIVING_WAY_M < speed_chooser.closed_m
        self._margins.update(tick, choice.waits or gives_way)
        speeds, travelled_m = self._roll_out(speed_chooser, ego.speed_mps)
        ways = directions(tick, self._lanes, [0.0] * STEPS if choice.waits else travelled_m, choice.side)
        text = _explain(speed_chooser, signal, choice, speeds[0], ego.speed_mps)
        return Assessment(Thought(plan=make_plan(speeds, ways), text=text), speed_chooser, choice, lines)

    def _roll_out(self, speed_chooser: SpeedChooser, speed_mps: float) -> tuple[list[Speed], list[float]]:
        """Each step's token, and how far the car will have gone when that step starts."""
        state = RolloutState(0.0, 0.0, self._speed_state._replace(speed_mps=speed_mps))
        tokens, travelled_m = [], []
        for step in range(STEPS):
            travelled_m.append(state.ahead_m)
            for part in range(round(STEP_S / FORECAST_HOLD_S)):
                token = speed_chooser.choose(state, FORECAST_HOLD_S if step or part else self._hold_s)
                if not part:
                    tokens.append(token)
                if not (step or part):
                    self._speed_state = speed_chooser.advance(state, token).speed_state
                for _ in range(round(FORECAST_HOLD_S / DT_S)):
                    state = speed_chooser.advance(state, token)
        return tokens, travelled_m

    def _make_speed_chooser(
        self,
        tick: Tick,
        choice: LaneChoice,
        lines: Sequence[tuple[float, StopLine]],
        truth: Truth,
        actors: Sequence[TrueActor],
    ) -> tuple[SpeedChooser, str]:
        stretch = choice.stretch
        hazards = find_hazards(_sweep(tick, choice), actors, self._predictor, self._margins)
        self._served_signs &= {line.signal_id for _, line in lines}
        closed = [(to_go_m, why) for to_go_m, line in lines if (why := self._closed(line, to_go_m, truth))]
        closed_m, signal = closed[0] if closed else (math.inf, "")
        curves_mps = curve_speeds_mps(stretch.path, stretch.along_m, SIGHT_M).tolist()
        lines_m = [to_go_m for to_go_m, _ in lines]
        spare_m = PULL_OUT_ROOM_M if choice.keeps_room else 0.0
        limits = choice.top_mps, choice.last_chance_m, spare_m
        return SpeedChooser(tick.ego.speed_limit_mps, curves_mps, lines_m, closed_m, hazards, *limits), signal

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
    ahead_m = np.arange(0.0, SIGHT_M)
    per_m = sideways_per_m(ego.speed_mps)
    left_m = np.copysign(np.maximum(abs(stretch.left_m) - per_m * ahead_m, 0.0), stretch.left_m)
    back_m = np.clip(per_m * (ahead_m - choice.back_after_m), 0.0, abs(choice.back_left_m))
    left_m += np.copysign(back_m, choice.back_left_m)
    yaws_rad = stretch.path.yaw_rad(stretch.along_m + ahead_m)
    changing = bool(choice.side) or tick.manoeuvre.startswith("changing")
    if abs(stretch.left_m) > 2 * IN_LANE_M:
        # The car takes a few metres to swing round to the slant of a lane change.
        swung = np.minimum(ahead_m / HALF_LENGTH_M, 1.0)
        askew_rad = math.remainder(ego.yaw_rad - yaws_rad[0], math.tau)
        yaws_rad = yaws_rad + swung * np.arctan(np.gradient(left_m)) + (1 - swung) * askew_rad
    points_m = stretch.path.at(stretch.along_m + ahead_m, left_m)
    return SweptPath(points_m, yaws_rad, changing, stretch.tracks[0].backwards)


def _on_same_level(actor: TrueActor, ego: EgoState) -> bool:
    slope_m = 0.1 * math.dist(actor.centre_m[:2], ego.position_m[:2])
    return abs(actor.centre_m[2] - ego.position_m[2]) < OTHER_LEVEL_M + slope_m


def _explain(
    speed_chooser: SpeedChooser, signal: str, choice: LaneChoice, token: Speed, speed_mps: float
) -> str:
    """Words a decision. It names only what is near enough to bear on the token."""
    near_m = 15 + 2 * speed_mps + speed_mps**2 / (2 * DECEL_MPS2)
    notes = [choice.note] if choice.note else []
    leader = min(speed_chooser.hazards.leaders, key=lambda leader: leader.ahead_m, default=None)
    if leader and leader.ahead_m < near_m:
        notes.append(f"a {leader.actor.label} is {max(leader.ahead_m + 2, 0):.0f} m ahead")
    if speed_chooser.closed_m < near_m:
        notes.append(f"a {signal} is {max(speed_chooser.closed_m, 0):.0f} m ahead")
    crosser = speed_chooser.hazards.crosser
    if crosser and (
        speed_chooser.hazards.struck[:, : round(near_m)].any() or speed_chooser.hazards.give_way_m < near_m
    ):
        presses_on = token == Speed.ACCELERATE
        notes.append(f"a {crosser.label} may cross the path{', but there is room to go on' * presses_on}")
    if not notes and token in (Speed.DECELERATE, Speed.STOP) and crosser:
        notes.append(f"a {crosser.label} may cross the path farther on")
    return f"{token.value}: {'; '.join(notes) or 'the road is clear'}."
