"""Where the vehicles are at one tick, in plain numbers, for the scenario cars that look out for them."""

import math
from typing import NamedTuple

import carla

from driveagent_ros.world.actor_pool import ActorPool


class Footprint(NamedTuple):
    """A vehicle's rectangle on the ground, in CARLA's frame."""

    x_m: float
    y_m: float
    z_m: float
    yaw_rad: float
    half_length_m: float
    half_width_m: float

    def half_span_m(self, towards_rad: float) -> float:
        """How far it reaches from its middle in that direction."""
        askew_rad = towards_rad - self.yaw_rad
        return self.half_length_m * abs(math.cos(askew_rad)) + self.half_width_m * abs(math.sin(askew_rad))

    def is_within(self, gap_m: float, other: "Footprint") -> bool:
        """Whether no side of either leaves that gap to the other."""
        x_m, y_m = other.x_m - self.x_m, other.y_m - self.y_m
        if math.hypot(x_m, y_m) > sum(self[4:]) + sum(other[4:]) + gap_m or abs(other.z_m - self.z_m) > 3:
            return False
        axes_rad = (one.yaw_rad + turn_rad for one in (self, other) for turn_rad in (math.pi / 2, 0))
        return all(
            abs(x_m * math.cos(axis_rad) + y_m * math.sin(axis_rad))
            < self.half_span_m(axis_rad) + other.half_span_m(axis_rad) + gap_m
            for axis_rad in axes_rad
        )


class Footprints:
    """Reads each vehicle's pose once a tick, and each model's size once, which is a call to the server."""

    def __init__(self, actor_pool: ActorPool) -> None:
        self._actor_pool = actor_pool
        self._sizes_m: dict[str, tuple[float, float]] = {}
        self._by_id: dict[int, Footprint] = {}
        self._all: list[tuple[carla.Vehicle, Footprint]] | None = None

    def forget(self) -> None:
        """To be called at each tick."""
        self._by_id, self._all = {}, None

    def of(self, actor: carla.Actor) -> Footprint:
        if (found := self._by_id.get(actor.id)) is None:
            if (size_m := self._sizes_m.get(actor.type_id)) is None:
                extent = actor.bounding_box.extent
                size_m = self._sizes_m[actor.type_id] = extent.x, extent.y
            pose = self._actor_pool.pose(actor)
            at = pose.location
            found = self._by_id[actor.id] = Footprint(
                at.x, at.y, at.z, math.radians(pose.rotation.yaw), *size_m
            )
        return found

    def of_vehicles(self) -> list[tuple[carla.Vehicle, Footprint]]:
        if self._all is None:
            pool = self._actor_pool
            vehicles = (actor for actor in pool.actors.values() if actor.type_id.startswith("vehicle."))
            self._all = [(actor, self.of(actor)) for actor in vehicles if pool.has(actor)]
        return self._all
