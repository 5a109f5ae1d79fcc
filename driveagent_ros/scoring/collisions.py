"""Counts collisions from the sensor's events.

Events arrive on their own socket, at no fixed moment. They are judged after the drive, against the
ego's logged states, so that the count cannot depend on that timing.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import carla

from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.scoring.infractions import Infraction, Sample, place
from driveagent_ros.scoring.progress import STANDING_MPS
from driveagent_ros.world.ego import Bump

SAME_ACTOR_S = 5
SAME_SPOT_M = 5.0
NEAR_SPOT_M = 3.0


def count_collisions(bumps: Sequence[Bump], samples: Sequence[Sample]) -> list[Infraction]:
    """As Leaderboard 2.x and Bench2Drive count them."""
    by_frame = _by_frame(bumps)
    found = []
    spot: carla.Location | None = None
    last_id: int | None = None
    last_frame = 0
    # The speed that counts is the one before the impact.
    for before, sample in itertools.pairwise(samples):
        if spot is not None and before.location.distance(spot) > SAME_SPOT_M:
            spot = None
        # The official clock sums a 32-bit step, which passes the limit on the very tick.
        if sample.frame - last_frame >= SAME_ACTOR_S * TICKS_PER_S:
            last_id = None
        for bump in by_frame[sample.world_frame]:
            if bump.other_id == last_id or spot is not None or before.speed_mps < STANDING_MPS:
                continue
            # All scenery is actor 0, so that id is never remembered.
            spot, last_id, last_frame = before.location, bump.other_id or last_id, sample.frame
            if kind := _kind(bump.other_type_id):
                found.append(_collision(kind, bump, spot, sample))
    return found


def count_collisions_1(bumps: Sequence[Bump], samples: Sequence[Sample]) -> list[Infraction]:
    """Leaderboard 1.0 remembers several spots, and charges a standing car too."""
    by_frame = _by_frame(bumps)
    found = []
    spots: list[carla.Location] = []
    last_id: int | None = None
    last_frame = 0
    for before, sample in itertools.pairwise(samples):
        here = before.location
        spots = [spot for spot in spots if here.distance_2d(spot) <= SAME_SPOT_M]
        if sample.frame - last_frame >= SAME_ACTOR_S * TICKS_PER_S:
            last_id = None
        for bump in by_frame[sample.world_frame]:
            if bump.other_id == last_id or any(here.distance_2d(spot) <= NEAR_SPOT_M for spot in spots):
                continue
            if kind := _kind(bump.other_type_id):
                spots.append(here)
                last_id, last_frame = bump.other_id or last_id, sample.frame
                found.append(_collision(kind, bump, here, sample))
    return found


def _by_frame(bumps: Sequence[Bump]) -> dict[int, list[Bump]]:
    by_frame = defaultdict(list)
    for bump in sorted(bumps):
        by_frame[bump.world_frame].append(bump)
    return by_frame


def _collision(kind: str, bump: Bump, spot: carla.Location, sample: Sample) -> Infraction:
    message = (
        f"Agent collided against object with type={bump.other_type_id} "
        f"and id={bump.other_id} at {place(spot)}"
    )
    return Infraction(kind, message, sample.frame)


def _kind(type_id: str) -> str | None:
    if ("static" in type_id or "traffic" in type_id) and "sidewalk" not in type_id:
        return "collisions_layout"
    if "vehicle" in type_id:
        return "collisions_vehicle"
    return "collisions_pedestrian" if "walker" in type_id else None
