"""CoELA's memory of one ego. It is private, and lasts one episode."""

import itertools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from driveagent_ros.core.actions import Step
from driveagent_ros.team.message import MovingBox, SentMessage

# Two reports are of one thing if they are this near, plus this much for each second between them, plus
# this many standard errors.
SAME_M, SAME_M_PER_S, SAME_ERRORS = 1.5, 2.0, 2.0
# CoELA's numbers.
ACTIONS_KEPT, UTTERANCES_KEPT = 10, 3


@dataclass(frozen=True)
class TrackedObject:
    """The latest report of one object."""

    id: int
    """The memory's own id, the same for as long as it tracks the object."""
    body: MovingBox
    time_s: float
    told_by: str | None
    """The peer that reported it, or None if the ego saw it."""
    peer: str | None
    """Its name, if it is an ego that has spoken."""

    def at(self, time_s: float) -> MovingBox:
        return self.body.after(time_s - self.time_s)


class SemanticMemory:
    """The objects around the ego, each as the ego saw it or was told of it, whichever is later."""

    def __init__(self, span_s: float) -> None:
        self.objects: dict[int, TrackedObject] = {}
        self.peers: dict[str, SentMessage] = {}
        """Each peer's last message, however old."""
        self.span_s = span_s
        self._ids = itertools.count(1)
        self._own: dict[float, MovingBox] = {}

    def update(
        self, time_s: float, own: MovingBox, seen: Sequence[MovingBox], heard: Sequence[SentMessage]
    ) -> None:
        self._own[time_s] = own
        for utterance in heard:
            self._hear(utterance)
        self._merge(seen, time_s, None)
        oldest_s = time_s - self.span_s
        self.objects = {id_: tracked for id_, tracked in self.objects.items() if tracked.time_s >= oldest_s}
        self._own = {then_s: body for then_s, body in self._own.items() if then_s >= oldest_s}

    def _hear(self, utterance: SentMessage) -> None:
        sender, time_s, message = utterance
        self.peers[sender] = utterance
        # Peers see this ego too, and it must not brake for itself.
        then_s = min(self._own, key=lambda then_s: abs(then_s - time_s))
        own = self._own[then_s].after(time_s - then_s)
        others = [body for body in message.hazards if not _is_same(body, own, time_s - then_s)]
        self._merge([message.state, *others], time_s, sender)

    def _merge(self, bodies: Sequence[MovingBox], time_s: float, told_by: str | None) -> None:
        """Matches reports to tracked objects. In a peer's report, the first box is the peer itself."""
        pairs = sorted(
            (body.apart_m(expected), number, tracked.id)
            for tracked in self.objects.values()
            for expected in [tracked.at(time_s)]
            for number, body in enumerate(bodies)
            if _is_same(body, expected, time_s - tracked.time_s)
        )
        teller = next(
            (tracked for tracked in self.objects.values() if told_by and tracked.peer == told_by), None
        )
        matched = {0: teller.id} if teller else {}
        for _, number, object_id in pairs:
            if number not in matched and object_id not in matched.values():
                matched[number] = object_id
        for number, body in enumerate(bodies):
            old = self.objects[matched[number]] if number in matched else None
            peer = told_by if told_by and not number else old.peer if old else None
            if old and old.time_s >= time_s and told_by:
                self.objects[old.id] = TrackedObject(old.id, old.body, old.time_s, old.told_by, peer)
            else:
                if old and old.told_by and not told_by and not body.speed_mps:
                    # A first sighting has no velocity yet, and the peer has watched for longer.
                    body = body.model_copy(update={"velocity_mps": old.body.velocity_mps})
                object_id = old.id if old else next(self._ids)
                self.objects[object_id] = TrackedObject(object_id, body, time_s, told_by, peer)


class Action(NamedTuple):
    time_s: float
    step: Step | None
    """The plan's first step, or None where there was no plan."""


class EpisodicMemory:
    """What the ego has lately done, said and heard, oldest first."""

    def __init__(self) -> None:
        self.actions: deque[Action] = deque(maxlen=ACTIONS_KEPT)
        self.dialogue: deque[SentMessage] = deque(maxlen=UTTERANCES_KEPT)
        """The latest messages that have a text."""

    def note(self, *utterances: SentMessage) -> None:
        self.dialogue.extend(utterance for utterance in utterances if utterance.message.text)


def _is_same(one: MovingBox, other: MovingBox, between_s: float) -> bool:
    errors_m = math.hypot(one.error_m, other.error_m)
    # A detector may take a van for a truck. Exact boxes have exact classes.
    is_alike = one.family == other.family if errors_m else one.label == other.label
    return is_alike and one.apart_m(other) < SAME_M + SAME_M_PER_S * abs(between_s) + SAME_ERRORS * errors_m
