"""Collisions between upright boxes."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from driveagent_ros.sim.actors import Actor, Body
from driveagent_ros.sim.doors import Door, door_boxes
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
    a_rad, b_rad = math.radians(a.pose.yaw_deg), math.radians(b.pose.yaw_deg)
    along, across = abs(math.cos(a_rad - b_rad)), abs(math.sin(a_rad - b_rad))
    pushes = []
    for own_m, other_m, yaw_rad in (
        (a.half_extent_m, b.half_extent_m, a_rad),
        (b.half_extent_m, a.half_extent_m, b_rad),
    ):
        cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
        for axis_x, axis_y, reach_m in (
            (-sin, cos, own_m[1] + other_m[0] * across + other_m[1] * along),
            (cos, sin, own_m[0] + other_m[0] * along + other_m[1] * across),
        ):
            apart_m = x_m * axis_x + y_m * axis_y
            if (depth_m := reach_m - abs(apart_m)) <= 0:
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
                contacts.append(Contact(_whole(actor), _whole(other), (impulse_ns * x, impulse_ns * y, 0.0)))
        return contacts

    def _near_pairs(self, bodies: list[Body]) -> Iterator[tuple[Actor, Actor]]:
        discs = [(body.pose[0], body.pose[1], math.hypot(*body.half_extent_m[:2])) for body in bodies]
        by_x = sorted(range(len(bodies)), key=discs.__getitem__)
        xs_m, widest_m = [discs[i][0] for i in by_x], max((disc[2] for disc in discs), default=0.0)
        # Props may be heaped in one place, and pairing those with each other would take the whole frame.
        movers = [i for i, body in enumerate(bodies) if body.physics]
        pairs = set()
        for i in movers:
            x_m, y_m, radius_m = discs[i]
            reach_m = radius_m + widest_m
            for j in by_x[bisect_left(xs_m, x_m - reach_m) : bisect_left(xs_m, x_m + reach_m)]:
                other_x_m, other_y_m, other_radius_m = discs[j]
                if i != j and math.hypot(x_m - other_x_m, y_m - other_y_m) < radius_m + other_radius_m:
                    pairs.add((i, j) if i < j else (j, i))
        for i, j in sorted(pairs):
            yield bodies[i], bodies[j]
        for body in bodies:
            if body.model.open_doors:
                for door in door_boxes(body):
                    yield from ((bodies[i], door) for i in movers if bodies[i] is not body)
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


def _whole(actor: Actor) -> Actor:
    return actor.vehicle if isinstance(actor, Door) else actor


def _mobility(actor: Actor) -> float:
    return 1 / actor.mass_kg if isinstance(actor, Body) and actor.physics else 0.0
