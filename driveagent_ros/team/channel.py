"""A simulated V2V channel, with a range, a delay, a size limit and seeded packet loss."""

import math
import random
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pydantic import Field, ValidationError

from driveagent_ros.core.clock import TICK_S, ticks
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.messages import Tick
from driveagent_ros.core.record import Record
from driveagent_ros.team.message import PeerMessage, SentMessage

MAX_DELAY_S = 2.0
# No ego can have this name.
OUTSIDER = "(outsider)"

Fate = Literal["delivered", "out of range", "lost", "too large", "malformed"]


class ChannelConfig(Record):
    """A channel's range, delay and size limit."""

    range_m: float = Field(150.0, gt=0, le=10_000)
    delay_s: float = Field(0.1, ge=TICK_S, le=MAX_DELAY_S)
    """The delay is at least a tick, so that no ego hears what another decides on the same one."""
    max_bytes: int = Field(1000, ge=512, le=65_536)
    """The lowest limit leaves room for a state, a plan and a path."""


class Packet(Record):
    sender: str
    frame: int
    position_m: Vec
    payload: bytes


class Radio(Protocol):
    """An ego's end of a channel."""

    name: str
    max_bytes: int

    def send(self, tick: Tick, payload: bytes) -> None: ...

    def receive(self, tick: Tick) -> list[SentMessage]:
        """What has arrived since the last call, oldest first."""


@dataclass
class Transmission:
    """A packet that was sent, and whether each receiver got it."""

    packet: Packet
    fates: dict[str, Fate] = field(default_factory=dict)
    """The outcome for each receiver. One whose drive ended first is left out."""

    def as_line(self) -> dict[str, Any]:
        packet, message = self.packet, _decode(self.packet.payload)
        return {
            "time_s": round(packet.frame * TICK_S, 2),
            "sender": packet.sender,
            "bytes": len(packet.payload),
            "message": message and message.model_dump(mode="json"),
            "fates": dict(sorted(self.fates.items())),
        }


class Channel:
    """Delivers packets.

    The outcome depends only on the packet, the receiver and the seed, so a receiver can work it out.
    """

    def __init__(self, reach: ChannelConfig, loss: float = 0.0) -> None:
        self.reach = reach
        self._loss = loss
        self.begin(0)

    def begin(self, seed: int) -> None:
        """A new episode starts."""
        self._seed = seed
        self.log: list[Transmission] = []
        self._read: dict[str, int] = defaultdict(int)

    def radio(self, name: str) -> Radio:
        return _LocalRadio(name, self.reach.max_bytes, self)

    def post(self, packet: Packet) -> None:
        self.log.append(Transmission(packet))

    def drop(self, receiver: str, tick: Tick) -> None:
        """Count something that came to this ego's end of the channel and was no ego's packet."""
        packet = Packet(sender=OUTSIDER, frame=tick.frame, position_m=tick.ego.position_m, payload=b"")
        self.log.append(Transmission(packet, {receiver: "malformed"}))

    def collect(self, receiver: str, tick: Tick) -> list[SentMessage]:
        heard = []
        for sent in self.log[self._read[receiver] :]:
            packet = sent.packet
            if packet.frame + ticks(self.reach.delay_s) > tick.frame:
                break
            self._read[receiver] += 1
            if packet.sender in (receiver, OUTSIDER):
                continue
            fate = self._drop_reason(packet, receiver, tick.ego.position_m)
            if not fate and (message := _decode(packet.payload)):
                heard.append(SentMessage(packet.sender, round(packet.frame * TICK_S, 2), message))
                fate = "delivered"
            sent.fates[receiver] = fate or "malformed"
        return sorted(heard, key=lambda utterance: (utterance.time_s, utterance.sender))

    def _drop_reason(self, packet: Packet, receiver: str, position_m: Vec) -> Fate | None:
        if len(packet.payload) > self.reach.max_bytes:
            return "too large"
        if math.dist(packet.position_m, position_m) > self.reach.range_m:
            return "out of range"
        rng = random.Random(f"loss {self._seed} {packet.sender} {receiver} {packet.frame}")
        return "lost" if rng.random() < self._loss else None


@dataclass
class _LocalRadio:
    name: str
    max_bytes: int
    channel: Channel

    def send(self, tick: Tick, payload: bytes) -> None:
        packet = Packet(sender=self.name, frame=tick.frame, position_m=tick.ego.position_m, payload=payload)
        self.channel.post(packet)

    def receive(self, tick: Tick) -> list[SentMessage]:
        return self.channel.collect(self.name, tick)


def _decode(payload: bytes) -> PeerMessage | None:
    try:
        return PeerMessage.model_validate_json(payload, strict=True)
    except ValidationError:
        return None
