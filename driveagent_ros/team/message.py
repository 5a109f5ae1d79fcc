"""What one ego tells the others, and its form on the wire."""

import json
import math
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from driveagent_ros.core.actions import Plan
from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.record import Record

MAX_TEXT_CHARACTERS = 200
MAX_HAZARDS = 32

Metres = Annotated[float, Field(ge=-1e6, le=1e6)]
HalfSize = Annotated[float, Field(ge=0, le=100)]
Rate = Annotated[float, Field(ge=-1000, le=1000)]


class Body(Record):
    """An upright box that moves. It is in the map frame, unless the name that holds it ends in `_ego`."""

    label: str = Field(pattern=r"^[a-z0-9_]{1,32}$")
    """One word, since a peer's label is shown without quotes."""
    centre_m: tuple[Metres, Metres, Metres]
    yaw_rad: float
    half_extent_m: tuple[HalfSize, HalfSize, HalfSize]
    velocity_mps: tuple[Rate, Rate]
    """Over the ground, whatever the frame."""
    beacons: bool = False

    @property
    def speed_mps(self) -> float:
        return math.hypot(*self.velocity_mps)

    def after(self, time_s: float) -> "Body":
        """If it keeps its velocity."""
        (x_m, y_m, z_m), (x_mps, y_mps) = self.centre_m, self.velocity_mps
        return self.model_copy(update={"centre_m": (x_m + x_mps * time_s, y_m + y_mps * time_s, z_m)})

    def apart_m(self, other: "Body") -> float:
        return math.dist(self.centre_m, other.centre_m)

    def to_ego(self, ego: EgoState) -> "Body":
        """x forward, y left, and z up from the ground under the ego's middle."""
        return self._shifted(ego, -1)._turned(-ego.yaw_rad)

    def to_map(self, ego: EgoState) -> "Body":
        return self._turned(ego.yaw_rad)._shifted(ego, 1)

    def rounded(self) -> "Body":
        """To centimetres, which saves most of its bytes."""
        vectors = ("centre_m", "half_extent_m", "velocity_mps")
        update = {name: tuple(round(part, 2) for part in getattr(self, name)) for name in vectors}
        return self.model_copy(update={**update, "yaw_rad": round(self.yaw_rad, 3)})

    def _shifted(self, ego: EgoState, sign: int) -> "Body":
        centre_m = tuple(own + sign * by for own, by in zip(self.centre_m, ego.position_m, strict=True))
        return self.model_copy(update={"centre_m": centre_m})

    def _turned(self, by_rad: float) -> "Body":
        turn = complex(math.cos(by_rad), math.sin(by_rad))
        centre_m, velocity_mps = complex(*self.centre_m[:2]) * turn, complex(*self.velocity_mps) * turn
        update = {
            "centre_m": (centre_m.real, centre_m.imag, self.centre_m[2]),
            "velocity_mps": (velocity_mps.real, velocity_mps.imag),
            "yaw_rad": math.remainder(self.yaw_rad + by_rad, math.tau),
        }
        return self.model_copy(update=update)


class PeerMessage(Record):
    """It names no actor by the simulator's id, which no car could know."""

    version: Literal[1]
    state: Body
    plan: Plan | None
    hazards: tuple[Body, ...] = Field((), max_length=MAX_HAZARDS)
    """What the sender sees for itself, the most urgent first."""
    text: str = Field("", max_length=MAX_TEXT_CHARACTERS)

    def encode(self) -> bytes:
        """JSON in UTF-8, which a `std_msgs/String` can carry."""
        return self.model_dump_json(exclude_defaults=True).encode()

    def within(self, max_bytes: int) -> "PeerMessage":
        """Cut down as far as it must and can be: first the lesser hazards, then the text, then the last."""
        message = self
        while len(message.encode()) > max_bytes and (message.hazards or message.text):
            drops_text = message.text and len(message.hazards) < 2
            cut = {"text": ""} if drops_text else {"hazards": message.hazards[:-1]}
            message = message.model_copy(update=cut)
        return message


class Utterance(NamedTuple):
    sender: str
    time_s: float
    """When it was sent."""
    message: PeerMessage

    def quoted(self) -> str:
        """One line in which the text cannot leave its quotes, nor open or close a tag of a model's answer."""
        text = json.dumps(self.message.text).replace("<", r"\u003c").replace(">", r"\u003e")
        return f"{self.sender} said {text}"
