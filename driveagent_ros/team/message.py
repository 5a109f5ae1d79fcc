"""What one ego tells the others, and its form on the wire."""

import cmath
import math
import re
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from driveagent_ros.agent.prompt import quoted
from driveagent_ros.core.actions import Plan
from driveagent_ros.core.messages import EgoState, TrueActor
from driveagent_ros.core.record import Record
from driveagent_ros.core.team_context import HeardMessage
from driveagent_ros.tools.object_classes import STANDARD

MAX_TEXT_CHARACTERS = 200
MAX_HAZARDS = 32
# The cameras of this many fit the embedded server's limit on pixels.
MAX_EGOS = 8
WAY_POINTS, WAY_STEP_M = 6, 10.0
FAMILIES = {kind.label: kind.family for kind in STANDARD}

Metres = Annotated[float, Field(ge=-1e6, le=1e6)]
HalfSize = Annotated[float, Field(ge=0, le=100)]
Rate = Annotated[float, Field(ge=-1000, le=1000)]
Point = tuple[Metres, Metres]
EgoName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]


def family_of(label: str) -> str:
    """The group of classes that a detector confuses with this one."""
    return FAMILIES.get(label, label)


def point_to_ego(point_m: Point, ego: EgoState) -> Point:
    """Converts a map point to the ego's frame: x forward and y left."""
    turned_m = (complex(*point_m) - complex(*ego.position_m[:2])) * cmath.rect(1, -ego.yaw_rad)
    return turned_m.real, turned_m.imag


def point_to_map(point_ego_m: Point, ego: EgoState) -> Point:
    turned_m = complex(*point_ego_m) * cmath.rect(1, ego.yaw_rad) + complex(*ego.position_m[:2])
    return turned_m.real, turned_m.imag


class MovingBox(Record):
    """An upright box that moves. It is in the map frame, unless the name that holds it ends in `_ego`."""

    label: str = Field(pattern=r"^[a-z0-9_]{1,32}$")
    """The class. It is one word, since a peer's label is shown without quotes."""
    centre_m: tuple[Metres, Metres, Metres]
    yaw_rad: float
    half_extent_m: tuple[HalfSize, HalfSize, HalfSize]
    velocity_mps: tuple[Rate, Rate]
    """The velocity over the ground, whatever the frame."""
    beacons: bool = False
    error_m: HalfSize = 0.0
    """The standard error of a detected position."""

    @classmethod
    def of(cls, actor: TrueActor) -> "MovingBox":
        return cls(
            label=re.sub("[^a-z0-9]", "_", actor.label.lower())[:32],
            velocity_mps=actor.velocity_mps[:2],
            **actor.model_dump(include={"centre_m", "yaw_rad", "half_extent_m", "beacons"}),
        )

    @property
    def family(self) -> str:
        return family_of(self.label)

    @property
    def speed_mps(self) -> float:
        return math.hypot(*self.velocity_mps)

    def after(self, time_s: float) -> "MovingBox":
        """Predicts the box at constant velocity."""
        (x_m, y_m, z_m), (x_mps, y_mps) = self.centre_m, self.velocity_mps
        return self.model_copy(update={"centre_m": (x_m + x_mps * time_s, y_m + y_mps * time_s, z_m)})

    def apart_m(self, other: "MovingBox") -> float:
        return math.dist(self.centre_m, other.centre_m)

    def to_ego(self, ego: EgoState) -> "MovingBox":
        """Converts to the ego's frame, in which height is from the ground under the ego's middle."""
        return self._moved(point_to_ego(self.centre_m[:2], ego), -ego.position_m[2], -ego.yaw_rad)

    def to_map(self, ego: EgoState) -> "MovingBox":
        return self._moved(point_to_map(self.centre_m[:2], ego), ego.position_m[2], ego.yaw_rad)

    def rounded(self) -> "MovingBox":
        """Rounds to centimetres, which saves most of its bytes."""
        vectors = ("centre_m", "half_extent_m", "velocity_mps")
        update = {name: tuple(round(part, 2) for part in getattr(self, name)) for name in vectors}
        return self.model_copy(
            update={**update, "yaw_rad": round(self.yaw_rad, 3), "error_m": round(self.error_m, 1)}
        )

    def _moved(self, place_m: Point, up_m: float, by_rad: float) -> "MovingBox":
        velocity_mps = complex(*self.velocity_mps) * cmath.rect(1, by_rad)
        update = {
            "centre_m": (*place_m, self.centre_m[2] + up_m),
            "velocity_mps": (velocity_mps.real, velocity_mps.imag),
            "yaw_rad": math.remainder(self.yaw_rad + by_rad, math.tau),
        }
        return self.model_copy(update=update)


class Claim(Record):
    """What an ego tells a peer whose path meets its own in a junction."""

    peer: EgoName
    arrival_s: float
    """When it expected to get there, as it made the claim. It never falls, and the earlier goes first."""
    gives_way: bool = False
    """Whether it promises to wait for that peer."""


class PeerMessage(Record):
    """A V2V message. It names no actor by the simulator's id, which no car could know."""

    version: Literal[1]
    state: MovingBox
    plan: Plan | None
    way_m: tuple[Point, ...] = Field((), max_length=WAY_POINTS)
    """The sender's intended path, every `WAY_STEP_M`. A plan names no exit beyond its own 8 s."""
    hazards: tuple[MovingBox, ...] = Field((), max_length=MAX_HAZARDS)
    """What the sender sees for itself, the most urgent first."""
    text: str = Field("", max_length=MAX_TEXT_CHARACTERS)
    claims: tuple[Claim, ...] = Field((), max_length=MAX_EGOS)
    """The nearest first."""

    def encode(self) -> bytes:
        """JSON in UTF-8, which a `std_msgs/String` can carry."""
        return self.model_dump_json(exclude_defaults=True).encode()

    def within(self, max_bytes: int) -> "PeerMessage":
        """Shrinks the message towards `max_bytes`.

        It drops the lesser hazards, then the text, then the last hazard, and at last the farthest claims.
        """
        message = self
        while len(message.encode()) > max_bytes and (message.hazards or message.text):
            drops_text = message.text and len(message.hazards) < 2
            cut = {"text": ""} if drops_text else {"hazards": message.hazards[:-1]}
            message = message.model_copy(update=cut)
        while len(message.encode()) > max_bytes and message.claims:
            message = message.model_copy(update={"claims": message.claims[:-1]})
        return message


class SentMessage(NamedTuple):
    """A message, with its sender and time."""

    sender: str
    time_s: float
    """When it was sent."""
    message: PeerMessage

    def as_heard(self) -> HeardMessage:
        labels = tuple(body.label for body in self.message.hazards)
        return HeardMessage(sender=self.sender, time_s=self.time_s, text=self.message.text, hazards=labels)

    def quoted(self) -> str:
        return f"{self.sender} said {quoted(self.message.text)}"
