"""Background cars between junctions: those that go the ego's way, and those that come towards it.

The rules and constants are ScenarioRunner's.
"""

import bisect
import math
from collections import defaultdict

import carla

from driveagent_ros.world.autopilot import NARROWEST_LANE_M, AutopilotVehicles, Car, Source, living
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.lane_paths import lane_around, lanes_across, trace
from driveagent_ros.world.route_junctions import RouteJunctions
from driveagent_ros.world.traffic_orders import (
    CARS_AHEAD,
    CARS_BEHIND,
    ONCOMING_SPACING_M,
    SPACING_M,
    Situation,
)

NEAREST_ONCOMING_M = 20.0
# No lane's source is farther than this behind the point at which the road ahead is watched.
LANE_REACH_M = 250.0
WIDENING_M = 100.0


class RoadTraffic:
    """Each lane in the ego's direction has a source, which follows the ego."""

    def __init__(self, fleet: AutopilotVehicles, dense_route: DenseRoute, junctions: RouteJunctions) -> None:
        self.sources: list[Source] = []
        self._fleet, self._dense_route, self._junctions = fleet, dense_route, junctions
        self._watched: tuple[int, list[carla.Waypoint]] | None = None

    @property
    def cars(self) -> list[Car]:
        return [car for source in self.sources for car in source.cars]

    def populate(self) -> None:
        self.sources = [
            self._filled(lane, SPACING_M) for lane in lanes_across(self._dense_route.waypoints[0])
        ]

    def refill(self, now: Situation) -> None:
        """Puts cars back in the lanes that have none, moving with the ego."""
        self.sources = [source for source in self.sources if source.cars]
        for lane in lanes_across(self._dense_route.waypoints[now.route_index]):
            if not self._sources_behind(lane):
                self.sources.append(
                    self._filled(lane, now.orders.spacing_m + 2 * now.speed_mps, now.speed_mps)
                )

    def hand_over(self) -> list[Source]:
        """Gives its lanes up to a junction."""
        sources, self.sources, self._watched = self.sources, [], None
        return sources

    def update(self, now: Situation, last_index: int) -> None:
        """`last_index` is the route's point at which this road ends."""
        self._watch_lanes_ahead(now, last_index)
        for source in self.sources:
            ahead = []
            for car in source.cars:
                if not (is_behind := now.is_behind(car.location)):
                    ahead.append(car)
                car.pace = 0.0 if is_behind and now.orders.hold_followers else now.pace_at(car.location)
            self._fleet.remove(*ahead[:-CARS_AHEAD])
            if now.is_behind(source.lane.transform.location):
                self._follow_and_send(source, now)

    def _filled(self, lane: carla.Waypoint, spacing_m: float, speed_mps: float = 0.0) -> Source:
        ahead = self._junctions.road_from(lane, CARS_AHEAD * spacing_m, spacing_m)
        behind = self._junctions.road_from(lane, -CARS_BEHIND * spacing_m, spacing_m)
        return Source([lane, *behind][-1], self._fleet.add_all([*reversed(ahead), *behind], speed_mps))

    def _follow_and_send(self, source: Source, now: Situation) -> None:
        """Draws the source up behind the ego and its own last car, and sends a car once there is a gap."""
        spacing_m, cars, here = now.orders.spacing_m, source.cars, source.lane.transform.location
        gap_m, ego_m = here.distance(cars[-1].location if cars else now.on_route), here.distance(now.on_route)
        if (move_m := min(gap_m - spacing_m, ego_m - CARS_BEHIND * spacing_m)) > 0.1:
            source.lane, gap_m = trace(source.lane, move_m, step_m=move_m)[-1], gap_m - move_m
        is_wanted = (
            source.is_open and not now.orders.no_more_followers and len(cars) < CARS_AHEAD + CARS_BEHIND
        )
        # On a bend the source gains a little less than it moves, hence the slack.
        if (
            is_wanted
            and gap_m > spacing_m + 0.1
            and source.lane.transform.location.distance(now.location) > spacing_m
        ):
            last_mps = cars[-1].actor.get_velocity().length() if cars else math.inf
            source.sent += self._fleet.add_all([source.lane], min(now.speed_mps, last_mps))

    def _watch_lanes_ahead(self, now: Situation, last_index: int) -> None:
        """Gives traffic to a lane that begins ahead, and takes it from one that ends."""
        route = self._dense_route
        index = min(
            bisect.bisect_left(route.along_m, route.along_m[now.route_index] + now.lead_m), last_index
        )
        if route.waypoints[index].is_junction or (self._watched and index <= self._watched[0]):
            return
        lanes = lanes_across(route.waypoints[index])
        (old_index, old_lanes), self._watched = self._watched or (index, lanes), (index, lanes)
        passed_m = route.along_m[index] - route.along_m[old_index] + 2
        if len(lanes) > len(old_lanes) and not now.followers_stay_behind:
            for lane in lanes:
                if not lane.previous(passed_m):
                    self._begin_lane(lane)
        elif len(lanes) < len(old_lanes):
            for source in [
                s for lane in old_lanes if not lane.next(passed_m) for s in self._sources_behind(lane)
            ]:
                self._fleet.remove(*source.cars)
                self.sources = [other for other in self.sources if other is not source]

    def _begin_lane(self, lane: carla.Waypoint) -> None:
        wide = (at for at in self._junctions.road_from(lane, WIDENING_M) if at.lane_width > NARROWEST_LANE_M)
        if start := next(wide, None):
            ahead = self._junctions.road_from(start, CARS_AHEAD * SPACING_M, SPACING_M)
            self.sources.append(Source(start, self._fleet.add_all(reversed(ahead))))

    def _sources_behind(self, lane: carla.Waypoint) -> list[Source]:
        path = lane_around(lane, LANE_REACH_M, 1.0)
        return [source for source in self.sources if path.locate(source.lane.transform) is not None]


class OncomingTraffic:
    """Cars appear in each oncoming lane, twice their spacing ahead of the ego, and heed no light or sign."""

    def __init__(self, fleet: AutopilotVehicles, dense_route: DenseRoute) -> None:
        self._fleet, self._dense_route = fleet, dense_route
        self._cars: list[Car] = []
        self._index, self._lanes = -1, list[carla.Waypoint]()
        # By the lane's number, from the middle of the road.
        self._last_sent: defaultdict[int, list[Car]] = defaultdict(list)

    @property
    def cars(self) -> list[Car]:
        self._cars = living(self._cars)
        return self._cars

    def adopt(self, car: Car) -> None:
        self._fleet.ignore_signals(car)
        self._cars.append(car)

    def send(self, now: Situation, last_index: int) -> None:
        """`last_index` is the route's point at which this road ends."""
        route, spacing_m = self._dense_route, now.orders.oncoming_spacing_m
        if math.isinf(spacing_m):
            return
        index = min(bisect.bisect(route.along_m, route.along_m[now.route_index] + 2 * spacing_m), last_index)
        if index > self._index:
            self._index, self._lanes = index, lanes_across(route.waypoints[index], oncoming=True)
        for number, lane in enumerate(self._lanes):
            here = lane.transform.location
            is_due = all(here.distance(car.location) > spacing_m for car in living(self._last_sent[number]))
            if is_due and here.distance(now.location) > NEAREST_ONCOMING_M and (car := self._fleet.add(lane)):
                self._last_sent[number] = [car]
                self.adopt(car)

    def remove_those_past(self, now: Situation) -> None:
        for car in self.cars:
            if car.location.distance(now.on_route) > 2 * ONCOMING_SPACING_M and now.is_behind(car.location):
                self._fleet.remove(car)
