"""One ego's side of the conversation: it listens, remembers, drafts a message and decides whether to send."""

from collections.abc import Sequence
from typing import NamedTuple

from driveagent_ros.core.actions import Plan
from driveagent_ros.core.messages import EgoState, Tick
from driveagent_ros.core.team_context import Context
from driveagent_ros.core.vehicle import HALF_HEIGHT_M, HALF_LENGTH_M, HALF_WIDTH_M
from driveagent_ros.team.channel import MAX_DELAY_S, Radio
from driveagent_ros.team.message import (
    MAX_HAZARDS,
    MAX_TEXT_CHARACTERS,
    WAY_POINTS,
    Claim,
    MovingBox,
    PeerMessage,
    Point,
    SentMessage,
    point_to_ego,
)
from driveagent_ros.team.working_memory import Action, EpisodicMemory, SemanticMemory, TrackedObject

# Past the next decision. It covers the longest delay, so nothing is stale when it is first read.
REMEMBERED_S = MAX_DELAY_S
# Less than that, so that a peer who missed nothing never forgets the ego.
SILENCE_S = 1.5
PREDICTION_ERROR_M = 0.5
MOVING_MPS = 0.3
VULNERABLE = ("pedestrian", "bicycle")


class KnownObject(NamedTuple):
    """An object near the ego, at its predicted present position."""

    id: int
    body_ego: MovingBox
    age_s: float
    told_by: str | None
    peer: str | None
    way_ego_m: tuple[Point, ...]
    """Its last position and intended path, if it is a peer that has lately sent them."""


class Communicator:
    """Receives and sends one ego's messages.

    Make one for each episode. At each decision call `perceive`, and once there is a plan, `speak`.
    """

    def __init__(self, radio: Radio | None, decide_every_s: float) -> None:
        self.semantic = SemanticMemory(REMEMBERED_S + decide_every_s)
        self.episodic = EpisodicMemory()
        self._radio = radio
        self._last: SentMessage | None = None
        self._heard: list[SentMessage] = []

    def perceive(self, tick: Tick, seen_ego: Sequence[MovingBox]) -> list[KnownObject]:
        """Returns every object that the ego knows of: from these detections, from earlier ones and from its
        peers.
        """
        self._heard = heard = self._radio.receive(tick) if self._radio else []
        seen = [body.to_map(tick.ego) for body in seen_ego]
        self.semantic.update(tick.time_s, _own_body(tick.ego), seen, heard)
        self.episodic.note(*heard)
        return [self._known(tracked, tick) for tracked in self.semantic.objects.values()]

    def speak(
        self,
        tick: Tick,
        plan: Plan | None,
        way_m: Sequence[Point] = (),
        text: str = "",
        claims: Sequence[Claim] = (),
    ) -> PeerMessage | None:
        """Drafts a message, and sends and returns it if it holds new information."""
        sent = None
        if self._radio:
            draft = self._draft(tick, plan, way_m, text, claims).within(self._radio.max_bytes)
            if self._has_new_information(draft, tick.time_s):
                self._radio.send(tick, draft.encode())
                sent, self._last = draft, SentMessage(self._radio.name, tick.time_s, draft)
                self.episodic.note(self._last)
        self.episodic.actions.append(Action(tick.time_s, plan and plan[0]))
        return sent

    def talk(self, tick: Tick) -> Context:
        """What was heard and said at this decision."""
        said = self._last.as_heard() if self._last and self._last.time_s == tick.time_s else None
        return Context(heard=tuple(utterance.as_heard() for utterance in self._heard), said=said)

    def _known(self, tracked: TrackedObject, tick: Tick) -> KnownObject:
        last, way_m = self.semantic.peers.get(tracked.peer or ""), list[Point]()
        if last and last.message.way_m and tick.time_s - last.time_s <= self.semantic.span_s:
            way_m = [last.message.state.centre_m[:2], *last.message.way_m]
        body_ego, age_s = tracked.at(tick.time_s).to_ego(tick.ego), tick.time_s - tracked.time_s
        way_ego_m = tuple(point_to_ego(point_m, tick.ego) for point_m in way_m)
        return KnownObject(tracked.id, body_ego, age_s, tracked.told_by, tracked.peer, way_ego_m)

    def _draft(
        self, tick: Tick, plan: Plan | None, way_m: Sequence[Point], text: str, claims: Sequence[Claim]
    ) -> PeerMessage:
        own = _own_body(tick.ego)
        # What peers reported is not passed on, and peers speak for themselves.
        seen = [t.body for t in self.semantic.objects.values() if t.time_s == tick.time_s and not t.peer]
        hazards = [body for body in seen if body.label in VULNERABLE or body.speed_mps > MOVING_MPS]
        hazards.sort(key=lambda body: (body.label not in VULNERABLE, body.apart_m(own)))
        return PeerMessage(
            version=1,
            state=own.rounded(),
            plan=plan,
            way_m=tuple((round(x_m, 1), round(y_m, 1)) for x_m, y_m in way_m[:WAY_POINTS]),
            hazards=tuple(body.rounded() for body in hazards[:MAX_HAZARDS]),
            text="" if self._has_just_spoken() else text[:MAX_TEXT_CHARACTERS],
            claims=tuple(claims),
        )

    def _has_just_spoken(self) -> bool:
        """Whether the last decision sent text. As in CoELA, no ego sends text twice running."""
        last, actions = self._last, self.episodic.actions
        return bool(last and last.message.text and last.time_s == actions[-1].time_s)

    def _has_new_information(self, draft: PeerMessage, time_s: float) -> bool:
        """Whether a peer who has the last message would learn anything."""
        if self._last is None or (age_s := time_s - self._last.time_s) >= SILENCE_S:
            return True
        told = self._last.message
        if draft.claims or told.claims:  # A claim is repeated, since nothing says that it has arrived.
            return True
        if (draft.plan and draft.plan[0]) != (told.plan and told.plan[0]):
            return True
        expected = [body.after(age_s) for body in (told.state, *told.hazards)]
        return any(
            all(body.label != other.label or body.apart_m(other) > PREDICTION_ERROR_M for other in expected)
            for body in (draft.state, *draft.hazards)
        )


def _own_body(ego: EgoState) -> MovingBox:
    x_m, y_m, z_m = ego.position_m
    return MovingBox(
        label="car",
        centre_m=(x_m, y_m, z_m + HALF_HEIGHT_M),
        yaw_rad=ego.yaw_rad,
        half_extent_m=(HALF_LENGTH_M, HALF_WIDTH_M, HALF_HEIGHT_M),
        velocity_mps=ego.velocity_mps[:2],
    )
