"""CoELA's memory of one ego. It is private, and lasts one episode."""

import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from driveagent_ros.core.actions import Step
from driveagent_ros.team.message import Body, Utterance

# Two reports are of one thing if they are this near, plus this much for each second between them.
SAME_M, SAME_M_PER_S = 1.5, 2.0
# CoELA's figures.
ACTIONS_KEPT, UTTERANCES_KEPT = 10, 3


@dataclass(frozen=True)
class Trace:
    """The latest news of one thing."""

    id: int
    """The memory's own, the same for as long as it keeps track of the thing."""
    body: Body
    time_s: float
    told_by: str | None
    """None if the ego saw it."""
    peer: str | None
    """Its name, if it is an ego that has spoken."""

    def at(self, time_s: float) -> Body:
        return self.body.after(time_s - self.time_s)


class SemanticMemory:
    """What is where: as the ego saw it or was told, whichever is later."""

    def __init__(self, span_s: float) -> None:
        self.traces: dict[int, Trace] = {}
        self.peers: dict[str, Utterance] = {}
        """Each one's last message, however old."""
        self.span_s = span_s
        self._ids = itertools.count(1)
        self._own: dict[float, Body] = {}

    def update(self, time_s: float, own: Body, seen: Sequence[Body], heard: Sequence[Utterance]) -> None:
        self._own[time_s] = own
        for utterance in heard:
            self._hear(utterance)
        self._merge(seen, time_s, None)
        oldest_s = time_s - self.span_s
        self.traces = {id_: trace for id_, trace in self.traces.items() if trace.time_s >= oldest_s}
        self._own = {then_s: body for then_s, body in self._own.items() if then_s >= oldest_s}

    def _hear(self, utterance: Utterance) -> None:
        sender, time_s, message = utterance
        self.peers[sender] = utterance
        # Peers see this ego too, and it must not brake for itself.
        then_s = min(self._own, key=lambda then_s: abs(then_s - time_s))
        own = self._own[then_s].after(time_s - then_s)
        others = [body for body in message.hazards if not _is_same(body, own, time_s - then_s)]
        self._merge([message.state, *others], time_s, sender)

    def _merge(self, bodies: Sequence[Body], time_s: float, told_by: str | None) -> None:
        """Of what a peer tells, the first body is the peer."""
        pairs = sorted(
            (body.apart_m(expected), number, trace.id)
            for trace in self.traces.values()
            for expected in [trace.at(time_s)]
            for number, body in enumerate(bodies)
            if _is_same(body, expected, time_s - trace.time_s)
        )
        teller = next((trace for trace in self.traces.values() if told_by and trace.peer == told_by), None)
        matched = {0: teller.id} if teller else {}
        for _, number, trace_id in pairs:
            if number not in matched and trace_id not in matched.values():
                matched[number] = trace_id
        for number, body in enumerate(bodies):
            old = self.traces[matched[number]] if number in matched else None
            peer = told_by if told_by and not number else old.peer if old else None
            if old and old.time_s >= time_s and told_by:
                self.traces[old.id] = Trace(old.id, old.body, old.time_s, old.told_by, peer)
            else:
                if old and old.told_by and not told_by and not body.speed_mps:
                    # A first sighting has no velocity yet, and the peer has watched for longer.
                    body = body.model_copy(update={"velocity_mps": old.body.velocity_mps})
                trace_id = old.id if old else next(self._ids)
                self.traces[trace_id] = Trace(trace_id, body, time_s, told_by, peer)


class Action(NamedTuple):
    time_s: float
    step: Step | None
    """None where there was no plan."""


class EpisodicMemory:
    """What the ego has lately done, said and heard, oldest first."""

    def __init__(self) -> None:
        self.actions: deque[Action] = deque(maxlen=ACTIONS_KEPT)
        self.dialogue: deque[Utterance] = deque(maxlen=UTTERANCES_KEPT)
        """Only messages with a text."""

    def note(self, *utterances: Utterance) -> None:
        self.dialogue.extend(utterance for utterance in utterances if utterance.message.text)


def _is_same(one: Body, other: Body, between_s: float) -> bool:
    return one.label == other.label and one.apart_m(other) < SAME_M + SAME_M_PER_S * abs(between_s)
