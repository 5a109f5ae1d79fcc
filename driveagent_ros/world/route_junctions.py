"""The junctions of a route at which traffic can meet, as ScenarioRunner's background traffic sees them."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import carla

from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.lane_paths import junction_crossings, lanes_across, next_junction, trace

LaneKey = tuple[int, int]
"""The ids of a road and of one of its lanes."""
HIGHWAY_LANES = 4
STEP_M = 5.0


def lane_key(lane: carla.Waypoint) -> LaneKey:
    return lane.road_id, lane.lane_id


@dataclass(frozen=True)
class RouteJunction:
    """One junction, or several that the route passes with no road between them."""

    entry_index: int
    """The route's last point before it."""
    exit_index: int | None
    """The route's first point beyond it, unless the route ends in it."""
    ids: frozenset[int]
    entries: dict[LaneKey, carla.Waypoint]
    exits: dict[LaneKey, carla.Waypoint]
    route_entries: frozenset[LaneKey]
    route_exits: frozenset[LaneKey]
    oncoming_entries: frozenset[LaneKey]
    """The lanes that come the other way along the road by which the route leaves."""


class RouteJunctions:
    """Finds a route's junctions in order.

    CARLA's towns also have junctions in which each lane just carries on. Those count as road.
    """

    def __init__(self, dense_route: DenseRoute) -> None:
        self._dense_route = dense_route
        self._is_real: dict[int, bool] = {}

    def __iter__(self) -> Iterator[RouteJunction]:
        waypoints, index = self._dense_route.waypoints, 0
        while index < len(waypoints) - 1 and (span := next_junction(self._dense_route, index)):
            first, index = span
            inside = {lane.junction_id: lane for lane in waypoints[first : index + 1] if lane.is_junction}
            if first and any(map(self.is_in_one, inside.values())):
                yield self._describe(first - 1, None if waypoints[index].is_junction else index, inside)

    def is_in_one(self, lane: carla.Waypoint) -> bool:
        if not lane.is_junction:
            return False
        if lane.junction_id not in self._is_real:
            self._is_real[lane.junction_id] = _is_real(lane)
        return self._is_real[lane.junction_id]

    def road_from(
        self, lane: carla.Waypoint, distance_m: float, step_m: float = STEP_M
    ) -> list[carla.Waypoint]:
        """The waypoints after `lane`, for that distance or as far as a junction. Negative is backwards."""
        onward = trace(lane, distance_m, step_m=step_m)[1:]
        return list(itertools.takewhile(lambda ahead: not self.is_in_one(ahead), onward))

    def _describe(
        self, entry_index: int, exit_index: int | None, inside: dict[int, carla.Waypoint]
    ) -> RouteJunction:
        waypoints = self._dense_route.waypoints
        crossings = [crossing for lane in inside.values() for crossing in junction_crossings(lane)]
        entries = {lane_key(entry): entry for entry, _ in crossings}
        exits = {lane_key(beyond): beyond for _, beyond in crossings}
        leaving, oncoming = (
            [] if exit_index is None else lanes_across(waypoints[exit_index], oncoming=other_way)
            for other_way in (False, True)
        )
        return RouteJunction(
            entry_index,
            exit_index,
            frozenset(inside),
            dict(sorted(entries.items())),
            dict(sorted(exits.items())),
            route_entries=_matching(lanes_across(waypoints[entry_index]), entries),
            route_exits=_matching(leaving, exits),
            oncoming_entries=_matching(oncoming, entries),
        )


def _is_real(inside: carla.Waypoint) -> bool:
    """Whether lanes part or merge in this point's junction, or it is as wide as a highway."""
    crossings = {(lane_key(entry), lane_key(beyond)) for entry, beyond in junction_crossings(inside)}
    for keys in zip(*crossings, strict=True):
        if len(set(keys)) < len(keys) or max(Counter(road for road, _ in keys).values()) >= HIGHWAY_LANES:
            return True
    return False


def _matching(lanes: Iterable[carla.Waypoint], ends: dict[LaneKey, carla.Waypoint]) -> frozenset[LaneKey]:
    """The junction's lane for each of these, or its nearest, since a route may step over a short road."""

    def match(lane: carla.Waypoint) -> LaneKey:
        if lane_key(lane) in ends:
            return lane_key(lane)
        return min(ends, key=lambda key: ends[key].transform.location.distance(lane.transform.location))

    return frozenset(map(match, lanes) if ends else ())
