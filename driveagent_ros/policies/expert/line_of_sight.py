"""The expert, limited to what its ego can see and what it has been told."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from driveagent_ros.control.longitudinal import DECEL_MPS2, EMERGENCY_MPS
from driveagent_ros.core.actions import CAUTION, STEP_S, STEPS, Speed, make_plan, without_sprint
from driveagent_ros.core.messages import EgoState, EpisodeInfo, Frame, Thought, TrueActor
from driveagent_ros.core.team_context import Context, Hindsight, RightOfWay
from driveagent_ros.policies.expert.policy import Expert
from driveagent_ros.policies.expert.prediction import MOVING_MPS, Poses, Predictor
from driveagent_ros.team.communicator import VULNERABLE, KnownObject
from driveagent_ros.team.companion import Talker
from driveagent_ros.team.context_builder import ContextBuilder
from driveagent_ros.team.message import WAY_POINTS, WAY_STEP_M, MovingBox, point_to_map
from driveagent_ros.team.scene import place_in_words

# An announced way cuts its corners by about this much.
AS_LIKELY_M = 1.5


class LineOfSight(Talker, Expert):
    needs_sight = True

    def begin(self, briefing: EpisodeInfo) -> None:
        super().begin(briefing)
        self._context_builder = ContextBuilder(briefing, self.radio, self.memory)

    def _make_predictor(self) -> Predictor:
        self._informed = _InformedPredictor(self._lanes)
        return self._informed

    def decide(self, frame: Frame) -> Thought:
        tick, truth = frame.tick, frame.truth
        assert truth is not None
        seen_ego = [
            MovingBox.of(actor).to_ego(tick.ego) for actor in truth.actors if actor.id not in truth.hidden
        ]
        known, context = self._context_builder.before(tick, seen_ego)
        waiting = self._context_builder.agreement.goes_before
        actors = tuple(_actor(each, tick.ego, each.peer in waiting) for each in known)
        believed = truth.model_copy(update={"actors": actors})
        self._informed.ways_m = {
            each.id: shapely.LineString([point_to_map(point_m, tick.ego) for point_m in each.way_ego_m])
            for each in known
            if each.way_ego_m
        }
        assessment = self.assess(dataclasses.replace(frame, truth=believed))
        thought, choice = assessment.thought, assessment.choice
        way_m = choice.stretch.path.at(choice.stretch.along_m + WAY_STEP_M * np.arange(1, WAY_POINTS + 1))
        if lesson := context.lesson:
            speeds = [step.speed for step in lesson.plan]
            thought = _more_cautious(thought, speeds, f"in this scene there was {lesson.trouble}")
        if speeds := giving_way_speeds(context.right_of_way, tick.ego.speed_mps):
            thought = _more_cautious(thought, speeds, f"I give way to {' and '.join(context.waits_for)}")
        context = self._context_builder.after(tick, context, thought.plan, _warning(known), way_m.tolist())
        text = " ".join([thought.text, *self._peer_reports(known)])
        return thought.model_copy(
            update={"text": text, "context": context if self._context_builder.is_on else None}
        )

    def correct(self, frame: Frame, context: Context) -> Thought:
        """Tries the mildest change of speed that is left, since it has no more to go on than it had."""
        hindsight = context.hindsight
        assert hindsight
        if not (speed := _next_speed_to_try(hindsight)):
            return Thought(plan=None, problem="no other speed is left to try")
        plan = make_plan(without_sprint([speed] * STEPS), [step.direction for step in hindsight.failed[0]])
        return Thought(plan=plan, text=f"{speed.value}, to avoid {hindsight.trouble}.")

    def _peer_reports(self, known: Sequence[KnownObject]) -> list[str]:
        """Describes what it knows only from peers, and quotes their last messages."""
        told = [each for each in known if each.told_by]
        tellers = {each.told_by for each in told}
        words = {said.sender: said for said in self._context_builder.dialogue if said.sender in tellers}
        return [
            *(f"Told by {each.told_by} of {place_in_words(each.body_ego)}." for each in told),
            *(f"{said.quoted()} at {said.time_s:g} s." for said in words.values()),
        ]


class _InformedPredictor(Predictor):
    """A predictor that expects a peer to take the path that it has announced."""

    ways_m: Mapping[int, shapely.LineString] = {}

    def poses(self, actor: TrueActor, ahead_m: NDArray[np.float64]) -> list[Poses]:
        options = super().poses(actor, ahead_m)
        # The peer has driven some of its way since it spoke.
        is_told = (ahead_m >= 0) & (ahead_m < (WAY_POINTS - 1) * WAY_STEP_M)
        if actor.id not in self.ways_m or not is_told.any():
            return options
        way_m = self.ways_m[actor.id]
        off_m = [
            shapely.distance(way_m, shapely.points(centres_m[is_told])).max() for centres_m, _ in options
        ]
        return [poses for poses, by_m in zip(options, off_m, strict=True) if by_m < min(off_m) + AS_LIKELY_M]


def _more_cautious(thought: Thought, speeds: Sequence[Speed], reason: str) -> Thought:
    """The thought with these speeds, if they begin more cautiously than its own."""
    assert thought.plan
    if CAUTION[speeds[0]] <= CAUTION[thought.plan[0].speed]:
        return thought
    plan = make_plan(speeds, [step.direction for step in thought.plan])
    return Thought(plan=plan, text=f"{speeds[0].value}: {reason}.")


def _next_speed_to_try(hindsight: Hindsight) -> Speed | None:
    tried = [CAUTION[plan[0].speed] for plan in hindsight.failed]
    if not hindsight.unsafe:
        return Speed.ACCELERATE if CAUTION[Speed.ACCELERATE] < min(tried) else None
    return next((speed for speed in (Speed.DECELERATE, Speed.STOP) if CAUTION[speed] > max(tried)), None)


def giving_way_speeds(right_of_way: RightOfWay | None, speed_mps: float) -> list[Speed]:
    """Empty unless the ego must brake."""
    if right_of_way not in ("give way soon", "give way now"):
        return []
    gentle_steps = max(math.ceil((speed_mps - EMERGENCY_MPS) / (DECEL_MPS2 * STEP_S)), 1)
    slowing = gentle_steps if right_of_way == "give way soon" else 0
    return [Speed.DECELERATE if step < slowing else Speed.STOP for step in range(STEPS)]


def _warning(known: Sequence[KnownObject]) -> str:
    in_view = [each.body_ego for each in known if not each.age_s]
    moving = [body for body in in_view if body.label in VULNERABLE and body.speed_mps > MOVING_MPS]
    nearest = min(moving, key=lambda body: abs(complex(*body.centre_m[:2])), default=None)
    return f"Look out: I see {place_in_words(nearest)} of me, on the move." if nearest else ""


def _actor(known: KnownObject, ego: EgoState, waits: bool) -> TrueActor:
    """The actor to plan around. A peer that has promised to wait is taken to stand."""
    body = known.body_ego.to_map(ego)
    velocity_mps = (0.0, 0.0, 0.0) if waits else (*body.velocity_mps, 0.0)
    return TrueActor(
        id=known.id, velocity_mps=velocity_mps, **body.model_dump(exclude={"velocity_mps", "error_m"})
    )
