"""Collisions between upright boxes."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from driveagent_ros.sim.actors import Actor, Body
from driveagent_ros.sim.pose import Vec
from driveagent_ros.sim.static_world import StaticWorld


class Contact(NamedTuple):
    body: Actor
    other: Actor
    impulse_ns: Vec


def overlap(a: Actor, b: Actor) -> tuple[float, float, float] | None:
    """The depth and the unit direction (x, y) of the shortest push that takes `a` out of `b`."""
    height_gap_m = a.pose.z_m + a.box_centre_m[2] - b.pose.z_m - b.box_centre_m[2]
    if abs(height_gap_m) >= a.half_extent_m[2] + b.half_extent_m[2]:
        return None
    x_m, y_m = a.pose.x_m - b.pose.x_m, a.pose.y_m - b.pose.y_m
    sides = []
    for actor in (a, b):
        cos, sin = math.cos(math.radians(actor.pose.yaw_deg)), math.sin(math.radians(actor.pose.yaw_deg))
        sides += [(cos, sin, actor.half_extent_m[0]), (-sin, cos, actor.half_extent_m[1])]
    pushes = []
    for axis_x, axis_y, _ in sides:
        apart_m = x_m * axis_x + y_m * axis_y
        depth_m = sum(half_m * abs(x * axis_x + y * axis_y) for x, y, half_m in sides) - abs(apart_m)
        if depth_m <= 0:
            return None
        side = math.copysign(1, apart_m)
        pushes.append((depth_m, side * axis_x, side * axis_y))
    return min(pushes)


class Collider:
    def __init__(self, static_world: StaticWorld, is_on_lane: Callable[[Body], bool]) -> None:
        """No scenery is looked up, and so none placed, for a body that keeps to a lane."""
        self._static_world, self._is_on_lane = static_world, is_on_lane

    def is_free(self, body: Body, others: Sequence[Body]) -> bool:
        return not any(overlap(body, other) for other in [*self._scenery_near(body), *_solid(others)])

    def resolve(self, bodies: Sequence[Body]) -> list[Contact]:
        """Push overlapping bodies apart, with no bounce."""
        contacts = []
        for a, b in self._near_pairs(_solid(bodies)):
            mobility_a, mobility_b = _mobility(a), _mobility(b)
            mobility = mobility_a + mobility_b
            if not mobility or not (push := overlap(a, b)):
                continue
            depth_m, x, y = push
            closing_mps = (b.velocity_mps[0] - a.velocity_mps[0]) * x
            closing_mps += (b.velocity_mps[1] - a.velocity_mps[1]) * y
            closing_mps = max(closing_mps, 0.0)
            for actor, other, side, own in ((a, b, 1, mobility_a), (b, a, -1, mobility_b)):
                share = side * own / mobility
                if own and isinstance(actor, Body):
                    actor.shift(share * depth_m * x, share * depth_m * y)
                    x_mps, y_mps, z_mps = actor.velocity_mps
                    gain_mps = share * closing_mps
                    actor.velocity_mps = (x_mps + gain_mps * x, y_mps + gain_mps * y, z_mps)
                impulse_ns = side * closing_mps / mobility
                contacts.append(Contact(actor, other, (impulse_ns * x, impulse_ns * y, 0.0)))
        return contacts

    def _near_pairs(self, bodies: list[Body]) -> Iterator[tuple[Actor, Actor]]:
        bounds = _bounds(bodies)
        # Props may be heaped in one place, and pairing those with each other would take the whole frame.
        movers = [i for i, body in enumerate(bodies) if body.physics]
        near = shapely.STRtree(bounds).query(bounds[movers]).T.tolist()
        for i, j in sorted({(min(movers[k], j), max(movers[k], j)) for k, j in near if movers[k] != j}):
            yield bodies[i], bodies[j]
        # Scenery comes last, so that nothing ends the step inside a wall.
        for i in movers:
            for scenery in self._scenery_near(bodies[i]):
                yield bodies[i], scenery

    def _scenery_near(self, body: Body) -> list[Actor]:
        if self._is_on_lane(body):
            return []
        (x_m, y_m), reach_m = body.pose[:2], math.hypot(*body.half_extent_m[:2])
        # As in CARLA, scenery is reported as actor 0.
        return [
            Actor(
                id=0,
                type_id=each.type_id,
                pose=each.pose,
                box_centre_m=(0.0, 0.0, each.half_extent_m[2]),
                half_extent_m=each.half_extent_m,
                tag=each.tag,
            )
            for each in self._static_world.objects_near(x_m, y_m, reach_m)
            if math.dist(each.pose[:2], (x_m, y_m)) < reach_m + math.hypot(*each.half_extent_m[:2])
        ]


def _solid(bodies: Sequence[Body]) -> list[Body]:
    return [body for body in bodies if body.collides and body.model.solid and body.parent is None]


def _mobility(actor: Actor) -> float:
    return 1 / actor.model.mass_kg if isinstance(actor, Body) and actor.physics else 0.0


def _bounds(actors: Sequence[Actor]) -> np.ndarray:
    rows = [(a.pose.x_m, a.pose.y_m, math.hypot(*a.half_extent_m[:2])) for a in actors]
    x_m, y_m, reach_m = np.array(rows).reshape(-1, 3).T
    return shapely.box(x_m - reach_m, y_m - reach_m, x_m + reach_m, y_m + reach_m)
