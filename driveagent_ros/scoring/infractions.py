"""What can go wrong on a route, and what Bench2Drive charges for it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import carla

# The keys of a result record, in the official order, with the factor for each entry.
FACTORS = {
    "collisions_layout": 0.65,
    "collisions_pedestrian": 0.5,
    "collisions_vehicle": 0.6,
    "red_light": 0.7,
    "stop_infraction": 0.8,
    "outside_route_lanes": 1.0,
    "min_speed_infractions": 1.0,
    "yield_emergency_vehicle_infractions": 0.7,
    "scenario_timeouts": 0.7,
    "route_dev": 1.0,
    "vehicle_blocked": 1.0,
    "route_timeout": 1.0,
}


@dataclass(frozen=True)
class Sample:
    """The ego at one tick, in CARLA's frame."""

    frame: int
    world_frame: int
    transform: carla.Transform
    velocity: carla.Vector3D
    traffic_speed_mps: float | None

    @property
    def location(self) -> carla.Location:
        return self.transform.location

    @property
    def speed_mps(self) -> float:
        return math.hypot(self.velocity.x, self.velocity.y)


@dataclass(frozen=True)
class Infraction:
    kind: str
    message: str
    """In the official wording, which existing scripts take numbers from."""
    frame: int
    off_lane_share: float = 0.0


def penalty(infractions: Iterable[Infraction]) -> float:
    return math.prod(FACTORS[entry.kind] * (1 - entry.off_lane_share) for entry in infractions)


def place(location: carla.Location) -> str:
    return f"(x={round(location.x, 3)}, y={round(location.y, 3)}, z={round(location.z, 3)})"
