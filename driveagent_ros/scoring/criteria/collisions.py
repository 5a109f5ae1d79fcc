"""Counts collisions from the sensor's events.

Events arrive on their own socket, at no fixed moment. They are judged against the ego's logged states,
so that the count cannot depend on that timing.
"""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence

import carla

from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.scoring.criteria.infractions import EgoSample, Infraction, place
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
    """The collision criterion. It is asked repeatedly during a drive, and goes over only what is new."""

    def __init__(self, is_1_0: bool) -> None:
        self._kind = _CollisionCounter1 if is_1_0 else _CollisionCounter
        self._settled = self._kind()
        self._by_frame: dict[int, list[CollisionEvent]] = defaultdict(list)
        self._events_seen = 0

    def count(
        self, collision_events: Sequence[CollisionEvent], samples: Sequence[EgoSample]
    ) -> tuple[Infraction, ...]:
        for event in collision_events[self._events_seen :]:
            self._events_seen += 1
            self._by_frame[event.world_frame].append(event)
            if self._settled.judged and event.world_frame <= samples[self._settled.judged].world_frame:
                self._settled = self._kind()
        self._settled.judge(self._by_frame, samples, len(samples) - OPEN_TICKS)
        whole = copy.copy(self._settled)
        whole.judge(self._by_frame, samples, len(samples))
        return whole.found


class _CollisionCounter:
    """Counts collisions as Leaderboard 2.x and Bench2Drive do.

    It holds nothing mutable, so a shallow copy is independent.
    """

    def __init__(self) -> None:
        self.found: tuple[Infraction, ...] = ()
        self.judged = 0
        """The index of the last sample judged."""
        self._spots: tuple[carla.Location, ...] = ()
        self._last_id: int | None = None
        self._last_frame = 0

    def judge(
        self, by_frame: Mapping[int, list[CollisionEvent]], samples: Sequence[EgoSample], end: int
    ) -> None:
        for index in range(self.judged + 1, end):
            self.judged, sample = index, samples[index]
            # The official clock sums a 32-bit step, which passes the limit on the very tick.
            if sample.frame - self._last_frame >= SAME_ACTOR_S * TICKS_PER_S:
                self._last_id = None
            # The place and speed that count are those before the impact.
            self._tick(samples[index - 1], sample, sorted(by_frame.get(sample.world_frame, ())))

    def _tick(self, before: EgoSample, sample: EgoSample, collision_events: list[CollisionEvent]) -> None:
        self._spots = tuple(spot for spot in self._spots if before.location.distance(spot) <= SAME_SPOT_M)
        for event in collision_events:
            if event.other_id != self._last_id and not self._spots and before.speed_mps >= STANDING_MPS:
                self._note(event, before.location, sample)

    def _note(self, event: CollisionEvent, spot: carla.Location, sample: EgoSample) -> None:
        self._spots += (spot,)
        # All scenery is actor 0, so that id is never remembered.
        self._last_id, self._last_frame = event.other_id or self._last_id, sample.frame
        if kind := _kind(event.other_type_id):
            self.found += (_collision(kind, event, spot, sample),)


class _CollisionCounter1(_CollisionCounter):
    """Counts collisions as Leaderboard 1.0 does: it remembers several spots, and charges a standing car."""

    def _tick(self, before: EgoSample, sample: EgoSample, collision_events: list[CollisionEvent]) -> None:
        here = before.location
        self._spots = tuple(spot for spot in self._spots if here.distance_2d(spot) <= SAME_SPOT_M)
        for event in collision_events:
            is_near = any(here.distance_2d(spot) <= NEAR_SPOT_M for spot in self._spots)
            if event.other_id != self._last_id and not is_near and _kind(event.other_type_id):
                self._note(event, here, sample)


def _collision(kind: str, event: CollisionEvent, spot: carla.Location, sample: EgoSample) -> Infraction:
    message = (
        f"Agent collided against object with type={event.other_type_id} "
        f"and id={event.other_id} at {place(spot)}"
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
