"""Labels any driver's decisions with the expert's plan and its reasons, as in DAgger."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from driveagent_ros.core.actions import CAUTION, Direction
from driveagent_ros.core.messages import EgoState, EpisodeInfo, Frame, Tick, TrueActor
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.trajectory import ANSWER_TIMES_S, Trajectory
from driveagent_ros.core.vehicle import HALF_LENGTH_M
from driveagent_ros.policies.expert.contacts import END_GAP_M
from driveagent_ros.policies.expert.gap_margins import WAITING_MPS
from driveagent_ros.policies.expert.policy import Assessment, Expert
from driveagent_ros.policies.expert.speed_choice import AT_LINE_M, DT_S, RolloutState, SpeedChooser
from driveagent_ros.runlog.lessons import Advice, Fact, Neighbour, OwnLane

LANE_POINTS_M = np.arange(0.0, 85.0, 5.0)


class ExpertLabeller(Expert):
    """An expert that follows a drive without controlling the car."""

    def begin(self, briefing: EpisodeInfo) -> None:
        super().begin(briefing)
        self._manoeuvre = "none"

    def advise(self, frame: Frame, other_speeds_mps: Sequence[float] = ()) -> list[Advice]:
        """Returns the labels of one decision, the one for the true speed first.

        Call it at every decision. An image is the same at any speed, so the others are labels for free. They
        also keep a model from learning to copy its own speed.
        """
        self._follow_lane_change(frame)
        others = [self._fork()._advise(_at_speed(frame, speed_mps)) for speed_mps in other_speeds_mps]
        return [self._advise(frame), *others]

    def own_lane(self, tick: Tick) -> OwnLane:
        """The lane that the last call of `advise` found the ego in."""
        own, ego = self._lane_sequence.last, tick.ego
        assert own

        def neighbour(side: Direction) -> Neighbour:
            if not (track := self._lanes.beside(own.tracks[0], side)):
                return "none"
            if self._lanes.lanes[track.lane_id].parking:
                return "parking"
            return "oncoming" if track.backwards else "same way"

        points_m = own.path.at(own.along_m + LANE_POINTS_M) @ (1, 1j) - complex(*ego.position_m[:2])
        ahead_m = (points_m * np.exp(-1j * ego.yaw_rad)).round(2)
        return OwnLane(
            centre_ego_m=tuple(zip(ahead_m.real.tolist(), ahead_m.imag.tolist(), strict=True)),
            left=neighbour(Direction.LEFT),
            right=neighbour(Direction.RIGHT),
        )

    def _follow_lane_change(self, frame: Frame) -> None:
        """Tracks a lane change that the driver began.

        The expert expects only the changes that it asked for.
        """
        tick, last = frame.tick, self._lane_sequence.last
        before, self._manoeuvre = self._manoeuvre, tick.manoeuvre
        if last and tick.manoeuvre.startswith("changing") and tick.manoeuvre != before:
            side = Direction.LEFT if tick.manoeuvre.endswith("left") else Direction.RIGHT
            self._lane_sequence.expect(self._lane_sequence.beside(last, side, tick) or last)

    def _fork(self) -> "ExpertLabeller":
        """Returns a copy that can be asked without changing this one, and that has stopped at no sign."""
        fork = copy.copy(self)
        fork._lane_sequence, fork._margins = copy.copy(self._lane_sequence), copy.copy(self._margins)
        fork._predictor, fork._served_signs = self._predictor.fork(), set()
        fork._chooser = self._chooser.fork(fork._lane_sequence, fork._margins, fork._predictor)
        return fork

    def _advise(self, frame: Frame) -> Advice:
        speed_mps = frame.tick.ego.speed_mps
        state = RolloutState(0.0, 0.0, self._speed_state._replace(speed_mps=speed_mps))
        found = self.assess(frame)
        assert found.thought.plan
        choice = found.choice
        is_past_stop = speed_mps > 0.1 and any(
            line.signal_id in self._served_signs and -HALF_LENGTH_M < to_go_m < AT_LINE_M
            for to_go_m, line in found.lines
        )
        is_waiting = choice.waits and not choice.blocker and speed_mps < WAITING_MPS
        return Advice(
            speed_mps=speed_mps,
            plan=found.thought.plan,
            trajectory=_waypoints(found, frame.tick.ego),
            facts=tuple(self._facts(frame, found, state)),
            moves_over=choice.side,
            remembered=is_past_stop or is_waiting,
        )

    def _facts(self, frame: Frame, found: Assessment, state: RolloutState) -> Iterator[Fact]:
        assert frame.truth is not None and found.thought.plan
        speed_chooser, choice, token = found.speed_chooser, found.choice, found.thought.plan[0].speed
        hazards = found.hazards
        clear = replace(
            speed_chooser, closed_m=math.inf, leaders=[], top_mps=math.inf, last_chance_m=math.inf
        )
        is_held = CAUTION[token] > CAUTION[clear.choose(state, self._hold_s)]

        def binds(alone: SpeedChooser) -> bool:
            return is_held and CAUTION[alone.choose(state, self._hold_s)] >= CAUTION[token]

        def near(actor: TrueActor) -> dict[str, float | int | str]:
            distance_m = math.dist(actor.centre_m[:2], frame.tick.ego.position_m[:2])
            return {"id": actor.id, "label": actor.label, "distance_m": round(distance_m, 1)}

        for to_go_m, line in found.lines[:1]:
            yield Fact(
                role="signal",
                id=line.signal_id,
                label=f"{frame.truth.lights.get(line.signal_id)} light" if line.is_light else "stop sign",
                distance_m=round(to_go_m, 1),
                binds=binds(replace(clear, closed_m=speed_chooser.closed_m)),
            )
        if leader := min(hazards.leaders, key=lambda leader: leader.ahead_m, default=None):
            bound = binds(replace(clear, leaders=hazards.leaders))
            gap = {"distance_m": leader.ahead_m + END_GAP_M}
            yield Fact.model_validate({"role": "leader", "binds": bound} | near(leader.actor) | gap)
        if hazards.first:
            bound = is_held and CAUTION[token] > CAUTION[speed_chooser.choose(state, self._hold_s)]
            yield Fact.model_validate({"role": "crosser", "binds": bound} | near(hazards.first.actor))
        if choice.passes:
            yield Fact.model_validate({"role": "obstacle", "binds": bool(choice.side)} | near(choice.passes))
        if choice.blocker:
            yield Fact.model_validate({"role": "blocker", "binds": True} | near(choice.blocker))


def _waypoints(found: Assessment, ego: EgoState) -> Trajectory:
    """Where the expert expects to be at the times that a VLM is asked for."""
    ahead_m, sweep_m = found.rollout.ahead_m, found.sweep.points_m
    gone_m = np.interp((0.0, *ANSWER_TIMES_S), DT_S * np.arange(len(ahead_m)), ahead_m)
    # A polyline goes straight on beyond the sweep's end. The car's own offset from its start is taken out.
    start_m, *points_m = Polyline(sweep_m).at(gone_m) @ (1, 1j)
    ahead = (np.array(points_m) - start_m) * np.exp(-1j * ego.yaw_rad)
    return tuple(zip(ANSWER_TIMES_S, ahead.real.round(2).tolist(), ahead.imag.round(2).tolist(), strict=True))


def _at_speed(frame: Frame, speed_mps: float) -> Frame:
    assert frame.truth is not None
    tick = frame.tick.at_speed(speed_mps)
    return replace(frame, tick=tick, truth=frame.truth.model_copy(update={"ego": tick.ego}))
