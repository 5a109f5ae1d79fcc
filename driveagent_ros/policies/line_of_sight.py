"""The expert, limited to what its ego can see and what it has been told."""

import dataclasses
import re
from collections.abc import Sequence

from driveagent_ros.core.messages import Briefing, EgoState, Frame, Thought, TrueActor
from driveagent_ros.policies.expert import Expert
from driveagent_ros.policies.forecasts import MOVING_MPS
from driveagent_ros.team.message import Body
from driveagent_ros.team.teammate import VULNERABLE, Known, Talker, Teammate


class LineOfSight(Expert, Talker):
    needs_sight = True

    def begin(self, briefing: Briefing) -> None:
        super().begin(briefing)
        self._mate = Teammate(self.radio, briefing.decide_every_s)

    def decide(self, frame: Frame) -> Thought:
        tick, truth = frame.tick, frame.truth
        assert truth is not None
        seen_ego = [_body(actor).to_ego(tick.ego) for actor in truth.actors if actor.id not in truth.hidden]
        known = self._mate.perceive(tick, seen_ego)
        believed = truth.model_copy(update={"actors": tuple(_actor(each, tick.ego) for each in known)})
        thought = super().decide(dataclasses.replace(frame, truth=believed))
        self._mate.speak(tick, thought.plan, _warning(known))
        return thought.model_copy(update={"text": " ".join([thought.text, *self._hearsay(known)])})

    def _hearsay(self, known: Sequence[Known]) -> list[str]:
        """What it has only from others, and the last words of those others."""
        told = [each for each in known if each.told_by]
        tellers = {each.told_by for each in told}
        words = {said.sender: said for said in self._mate.episodic.dialogue if said.sender in tellers}
        return [
            *(f"Told by {each.told_by} of {_in_words(each.body_ego)}." for each in told),
            *(f"{said.quoted()} at {said.time_s:g} s." for said in words.values()),
        ]


def _warning(known: Sequence[Known]) -> str:
    in_view = [each.body_ego for each in known if not each.age_s]
    moving = [body for body in in_view if body.label in VULNERABLE and body.speed_mps > MOVING_MPS]
    nearest = min(moving, key=lambda body: abs(complex(*body.centre_m[:2])), default=None)
    return f"Look out: I see {_in_words(nearest)} of me, on the move." if nearest else ""


def _in_words(body_ego: Body) -> str:
    x_m, y_m, _ = body_ego.centre_m
    along, across = "ahead" if x_m >= 0 else "behind", "left" if y_m >= 0 else "right"
    return f"a {body_ego.label} {abs(x_m):.0f} m {along} and {abs(y_m):.0f} m to the {across}"


def _body(actor: TrueActor) -> Body:
    return Body(
        label=re.sub("[^a-z0-9]", "_", actor.label.lower())[:32],
        velocity_mps=actor.velocity_mps[:2],
        **actor.model_dump(include={"centre_m", "yaw_rad", "half_extent_m", "beacons"}),
    )


def _actor(known: Known, ego: EgoState) -> TrueActor:
    body = known.body_ego.to_map(ego)
    return TrueActor(
        id=known.id, velocity_mps=(*body.velocity_mps, 0.0), **body.model_dump(exclude={"velocity_mps"})
    )
