"""The input of the criteria, a sample of the ego's state, and their output, an infraction."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import carla

from driveagent_ros.scoring.rules import BENCH2DRIVE, OFF_LANE, Penalty, Rules


@dataclass(frozen=True)
class EgoSample:
    """The ego at one tick, in CARLA's frame."""

    frame: int
    world_frame: int
    transform: carla.Transform
    velocity: carla.Vector3D
    traffic_speed_mps: float | None
    speed_limit_mps: float | None = None

    @cached_property
    def location(self) -> carla.Location:
        return self.transform.location

    @cached_property
    def speed_mps(self) -> float:
        return math.hypot(self.velocity.x, self.velocity.y)


@dataclass(frozen=True)
class Infraction:
    kind: str
    message: str
    """The message in the official wording, which existing scripts take numbers from."""
    frame: int
    off_lane_share: float = 0.0

    @property
    def charge(self) -> Penalty:
        # The message rounds the off-lane share, and the official score does not.
        if self.kind == OFF_LANE:
            return Penalty(self.kind, self.off_lane_share)
        return Penalty.read(self.kind, self.message)


def penalty(infractions: Iterable[Infraction], rules: Rules = BENCH2DRIVE) -> float:
    return rules.penalty(entry.charge for entry in infractions)


def place(location: carla.Location) -> str:
    return f"(x={round(location.x, 3)}, y={round(location.y, 3)}, z={round(location.z, 3)})"
