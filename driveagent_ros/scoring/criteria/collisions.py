"""Counts collisions from the sensor's events.

Events arrive on their own socket, at no fixed moment. They are judged against the ego's logged states,
so that the count cannot depend on that timing.
"""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence

import carla

from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.scoring.criteria.infractions import Infraction, Sample, place
from driveagent_ros.scoring.criteria.progress import STANDING_MPS
from driveagent_ros.world.ego import CollisionEvent

SAME_ACTOR_S = 5
SAME_SPOT_M = 5.0
NEAR_SPOT_M = 3.0
# The newest ticks are judged afresh each time, as their events may still be on the way.
OPEN_TICKS = 10
# The embedded server's cars have no doors, and it has this prop instead.
DOOR = "static.prop.cardoor"


class Collisions:
    """Asked again and again during a drive, it goes over only what is new."""

    def __init__(self, older: bool) -> None:
        self._kind = _Tally1 if older else _Tally
        self._settled = self._kind()
        self._by_frame: dict[int, list[CollisionEvent]] = defaultdict(list)
        self._bumps_seen = 0

    def count(
        self, collision_events: Sequence[CollisionEvent], samples: Sequence[Sample]
    ) -> tuple[Infraction, ...]:
        for bump in collision_events[self._bumps_seen :]:
            self._bumps_seen += 1
            self._by_frame[bump.world_frame].append(bump)
            if self._settled.judged and bump.world_frame <= samples[self._settled.judged].world_frame:
                self._settled = self._kind()
        self._settled.judge(self._by_frame, samples, len(samples) - OPEN_TICKS)
        whole = copy.copy(self._settled)
        whole.judge(self._by_frame, samples, len(samples))
        return whole.found


class _Tally:
    """As Leaderboard 2.x and Bench2Drive count. It holds nothing mutable, so a shallow copy is its own."""

    def __init__(self) -> None:
        self.found: tuple[Infraction, ...] = ()
        self.judged = 0
        """The index of the last sample judged."""
        self._spots: tuple[carla.Location, ...] = ()
        self._last_id: int | None = None
        self._last_frame = 0

    def judge(
        self, by_frame: Mapping[int, list[CollisionEvent]], samples: Sequence[Sample], end: int
    ) -> None:
        for index in range(self.judged + 1, end):
            self.judged, sample = index, samples[index]
            # The official clock sums a 32-bit step, which passes the limit on the very tick.
            if sample.frame - self._last_frame >= SAME_ACTOR_S * TICKS_PER_S:
                self._last_id = None
            # The place and speed that count are those before the impact.
            self._tick(samples[index - 1], sample, sorted(by_frame.get(sample.world_frame, ())))

    def _tick(self, before: Sample, sample: Sample, collision_events: list[CollisionEvent]) -> None:
        self._spots = tuple(spot for spot in self._spots if before.location.distance(spot) <= SAME_SPOT_M)
        for bump in collision_events:
            if bump.other_id != self._last_id and not self._spots and before.speed_mps >= STANDING_MPS:
                self._note(bump, before.location, sample)

    def _note(self, bump: CollisionEvent, spot: carla.Location, sample: Sample) -> None:
        self._spots += (spot,)
        # All scenery is actor 0, so that id is never remembered.
        self._last_id, self._last_frame = bump.other_id or self._last_id, sample.frame
        if kind := _kind(bump.other_type_id):
            self.found += (_collision(kind, bump, spot, sample),)


class _Tally1(_Tally):
    """Leaderboard 1.0 remembers several spots, and charges a standing car too."""

    def _tick(self, before: Sample, sample: Sample, collision_events: list[CollisionEvent]) -> None:
        here = before.location
        self._spots = tuple(spot for spot in self._spots if here.distance_2d(spot) <= SAME_SPOT_M)
        for bump in collision_events:
            is_near = any(here.distance_2d(spot) <= NEAR_SPOT_M for spot in self._spots)
            if bump.other_id != self._last_id and not is_near and _kind(bump.other_type_id):
                self._note(bump, here, sample)


def _collision(kind: str, bump: CollisionEvent, spot: carla.Location, sample: Sample) -> Infraction:
    message = (
        f"Agent collided against object with type={bump.other_type_id} "
        f"and id={bump.other_id} at {place(spot)}"
    )
    return Infraction(kind, message, sample.frame)


def _kind(type_id: str) -> str | None:
    if type_id == DOOR:
        return "collisions_vehicle"
    if ("static" in type_id or "traffic" in type_id) and "sidewalk" not in type_id:
        return "collisions_layout"
    if "vehicle" in type_id:
        return "collisions_vehicle"
    return "collisions_pedestrian" if "walker" in type_id else None
