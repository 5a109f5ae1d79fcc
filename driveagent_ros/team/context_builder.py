"""Gathers what an ego remembers and is told into the context of each decision."""

from collections.abc import Sequence

import numpy as np

from driveagent_ros.control.lateral import JUNCTION_REACH_M
from driveagent_ros.core.actions import STEP_S, Direction, Plan, Step
from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.core.messages import EpisodeInfo, Tick
from driveagent_ros.core.team_context import Context
from driveagent_ros.team.channel import Radio
from driveagent_ros.team.communicator import Communicator, KnownObject
from driveagent_ros.team.hidden_pedestrians import HiddenPedestrians
from driveagent_ros.team.memory import Memory
from driveagent_ros.team.message import WAY_POINTS, WAY_STEP_M, MovingBox, Point, SentMessage
from driveagent_ros.team.right_of_way import Agreement, Negotiator
from driveagent_ros.team.scene import by_urgency, describe, place_in_words
from driveagent_ros.team.time_to_collision import RouteProgress


class ContextBuilder:
    """Builds each decision's `Context` from messages and memory.

    Make one for each episode. At each decision call `before`, and with the plan, `after`.
    """

    def __init__(self, briefing: EpisodeInfo, radio: Radio | None, memory: Memory | None) -> None:
        self._communicator = Communicator(radio, briefing.decide_every_s)
        self._memory, self.is_on = memory, bool(radio or memory)
        self._track = RouteProgress(briefing.route)
        self._hidden = HiddenPedestrians()
        self._lanes = LaneMap(briefing.lanes) if briefing.lanes else None
        self._negotiator = Negotiator(radio.name, self._lanes, briefing.decide_every_s) if radio else None
        self.agreement, self._announced = Agreement(), ""
        self._last: tuple[float, Plan | None] = 0.0, None
        if memory and briefing.memory_version:
            memory.read_version(briefing.memory_version)

    @property
    def dialogue(self) -> Sequence[SentMessage]:
        return self._communicator.episodic.dialogue

    def before(self, tick: Tick, seen_ego: Sequence[MovingBox]) -> tuple[list[KnownObject], Context]:
        known = self._communicator.perceive(tick, seen_ego)
        self._track.follow(tick.ego)
        if self._negotiator:
            self.agreement = self._negotiator.settle(tick, self._track, self._communicator.semantic.peers)
        # One that has promised to wait is no cause for a warning.
        bodies_ego = [each.body_ego for each in known if each.peer not in self.agreement.goes_before]
        scene = describe(tick, bodies_ego, self._track)
        return known, Context(
            scene=scene.text,
            warnings=by_urgency([*scene.warnings, *self._hidden.warnings(tick, known, self._track)]),
            progress_percent=self._track.progress_percent,
            possible=self._possible(tick),
            recent=tuple(action.step for action in self._communicator.episodic.actions if action.step),
            unfinished=self._unfinished(tick),
            peers=tuple(_peer(last, tick) for _, last in sorted(self._communicator.semantic.peers.items())),
            told=tuple(
                f"{k.told_by} saw {place_in_words(k.body_ego)}" for k in known if k.told_by and not k.peer
            ),
            dialogue=tuple(utterance.quoted() for utterance in self.dialogue),
            right_of_way=self.agreement.right_of_way,
            waits_for=self.agreement.waits_for,
            memories=self._memory.nearest(scene.text) if self._memory else (),
        )

    def after(
        self, tick: Tick, context: Context, plan: Plan | None, text: str, way_m: Sequence[Point] = ()
    ) -> Context:
        """Sends a message, if there is new information. Without `way_m` the ego announces its route."""
        way_m = way_m or self._track.ahead_m(WAY_STEP_M * np.arange(1.0, WAY_POINTS + 1)).tolist()
        words = self.agreement.in_words()
        if words != self._announced:
            text = f"{words} {text}".strip()
        sent = self._communicator.speak(tick, plan, way_m, text, self.agreement.claims)
        if sent and sent.text:
            self._announced = words
        self._last, talk = (tick.time_s, plan), self._communicator.talk(tick)
        kept = plan[0] == context.unfinished[0] if plan and context.unfinished else None
        return context.model_copy(update={"kept": kept, "heard": talk.heard, "said": talk.said})

    def _unfinished(self, tick: Tick) -> tuple[Step, ...]:
        made_s, plan = self._last
        return plan[int(round(tick.time_s - made_s, 2) // STEP_S) :] if plan else ()

    def _possible(self, tick: Tick) -> tuple[str, ...]:
        """CoELA's procedural memory: what the direction tokens would do here."""
        lanes, ego = self._lanes, tick.ego
        if lanes is None:
            return ()
        own = lanes.nearest(ego.position_m, ego.yaw_rad)
        if lanes.in_junction(own):
            return ("go on through the junction",)
        to_go_m = lanes.line(own).length_m - lanes.line(own).project(*ego.position_m[:2])[0]
        exits = {passage.direction for passage in lanes.passages(own)} if to_go_m <= JUNCTION_REACH_M else ()
        found = ["follow the lane"]
        for side in (Direction.LEFT, Direction.RIGHT):
            if side in exits:
                found.append(f"turn {side.side} at the junction")
            elif other := lanes.beside(own, side):
                found.append(f"change lane {side.side}{', into oncoming traffic' * other.backwards}")
        return tuple(found)


def _peer(last: SentMessage, tick: Tick) -> str:
    state, plan = last.message.state, last.message.plan
    intent = f", planning {'; '.join(map(str, plan))}" if plan else ""
    return (
        f"{last.sender}, {tick.time_s - last.time_s:.1f} s ago: {place_in_words(state.to_ego(tick.ego))}, "
        f"at {3.6 * state.speed_mps:.0f} km/h{intent}"
    )
