"""Background cars at one junction of the route. The rules and constants are ScenarioRunner's."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import carla

from driveagent_ros.world.autopilot import AutopilotVehicles, Car, Source, living
from driveagent_ros.world.lane_paths import reach
from driveagent_ros.world.route_junctions import STEP_M, LaneKey, RouteJunction, RouteJunctions, lane_key
from driveagent_ros.world.traffic_orders import CARS_AHEAD, SPACING_M, Situation

SOURCE_M, SOURCE_CARS, SOURCE_PROBABILITY = 40.0, 6, 0.8
FIRST_WAITING_M = 2 * SPACING_M
# Cars that wait beyond the junction set off sooner than those on the open road.
EXIT_EAGERNESS = 1.5
ARM_M = 300.0


@dataclass(eq=False)
class _Exit:
    """A lane out of the junction, whose cars go `reach_m` along it and wait there."""

    lane: carla.Waypoint
    reach_m: float = 0.0
    cars: list[Car] = field(default_factory=list)
    is_stocked: bool = True
    """Whether cars wait on it from the start, if the route leaves by it."""


class JunctionTraffic:
    """Sends cars in from the other arms, and has others wait beyond the junction to lead the ego on.

    A scenario may change it before it opens, which it does when the ego is near.
    """

    def __init__(self, fleet: AutopilotVehicles, junctions: RouteJunctions, junction: RouteJunction) -> None:
        self.junction = junction
        self._fleet, self._junctions = fleet, junctions
        self._is_open = self._is_cleared = self._holds_side_roads = False
        self._closed_entries: set[LaneKey] = set()
        self._sources: list[tuple[LaneKey, Source]] = []
        self._exits = {key: _Exit(lane) for key, lane in junction.exits.items()}
        self._arriving: list[Car] = []
        """The cars that have not yet come out of it."""

    def open(self, road: Sequence[Source], rng: random.Random) -> None:
        """Takes over the lanes of the ego's road, and starts the other arms."""
        self._is_open = True
        self.take_lanes(road)
        for key, lane in self.junction.entries.items():
            back = [] if key in self.junction.route_entries else self._junctions.road_from(lane, -SOURCE_M)
            if len(back) * STEP_M >= SPACING_M:
                self._sources.append((key, Source(back[-1])))
        for key, source in self._sources:
            source.is_open &= rng.random() < SOURCE_PROBABILITY and key not in self._closed_entries
        for key, way_out in self._exits.items():
            first_m = way_out.reach_m + FIRST_WAITING_M
            way_out.reach_m = first_m + SPACING_M
            if (
                key in self.junction.route_exits
                and way_out.is_stocked
                and (first := reach(way_out.lane, first_m))
            ):
                second = self._junctions.road_from(first, SPACING_M, SPACING_M)
                way_out.cars = self._fleet.add_all([*second, first])

    def take_lanes(self, road: Iterable[Source]) -> None:
        for source in road:
            self.take_cars(source.cars)
            if (key := lane_key(source.lane)) in self.junction.route_entries:
                self._sources.append((key, source))

    def take_cars(self, cars: Iterable[Car]) -> None:
        for car in cars:
            car.pace = 1.0
            self._arriving.append(car)

    def give_up_cars_towards(self, other: "JunctionTraffic", is_next: bool) -> None:
        """Hands over the cars that have left for another open junction."""
        for key, way_out in self._exits.items():
            if key in other.junction.entries or (is_next and key in self.junction.route_exits):
                other.take_cars(living(way_out.cars))
                way_out.cars = []

    def update(self, now: Situation, roads: carla.Map) -> None:
        followers = self._followers() if now.followers_stay_behind else []
        self._arriving = [car for car in living(self._arriving) if self._is_arriving(car, roads, followers)]
        for key, way_out in self._exits.items():
            way_out.cars = living(way_out.cars)
            self._fleet.remove(*way_out.cars[:-CARS_AHEAD])
            for car in way_out.cars:
                if car.location.distance(way_out.lane.transform.location) > way_out.reach_m:
                    on_route = key in self.junction.route_exits
                    car.pace = now.pace_at(car.location, EXIT_EAGERNESS) if on_route else 0.0
        for car in followers:
            car.pace = now.pace_at(car.location)
        for key, source in self._sources:
            if source.is_open:
                self._send(source, key in self.junction.route_entries, now)

    def close(self, now: Situation) -> tuple[list[Source], list[Car]]:
        """Returns the lanes of the ego's new road and the oncoming cars, and removes all other cars."""

        def ahead(cars: Iterable[Car]) -> list[Car]:
            return [car for car in living(cars) if not now.is_behind(car.location)]

        exits, junction = self._exits, self.junction
        lanes = [Source(exits[key].lane, ahead(exits[key].cars)) for key in sorted(junction.route_exits)]
        sent = (
            car for key, source in self._sources if key in junction.oncoming_entries for car in source.cars
        )
        oncoming = [car for car in ahead(sent) if car in self._arriving]
        kept = {*oncoming, *(car for lane in lanes for car in lane.cars)}
        for car in kept:
            car.pace = 1.0
        cars = [*self._arriving, *(car for way_out in exits.values() for car in way_out.cars)]
        self._fleet.remove(*(car for car in cars if car not in kept))
        return lanes, oncoming

    def clear(self) -> None:
        """From now on, a car that is in the junction is removed, unless it follows the ego."""
        self._is_cleared = True

    def remove_cars_ahead(self, now: Situation) -> None:
        for _, source in self._sources:
            self._fleet.remove(*(car for car in source.cars if not now.is_behind(car.location)))

    def close_entries(self, lanes: Iterable[carla.Waypoint]) -> None:
        """Takes the traffic off the entries to which these lanes lead."""
        for lane in lanes:
            keys = map(lane_key, [lane, *self._junctions.road_from(lane, ARM_M, 2.0)])
            self._closed_entries.update(key for key in keys if key in self.junction.entries)
        for key, source in self._sources:
            if key in self._closed_entries:
                source.is_open = False
                self._fleet.remove(*source.cars)

    def empty_exits(self, lanes: Iterable[carla.Waypoint]) -> None:
        for way_out in filter(None, (self._exits.get(lane_key(lane)) for lane in lanes)):
            way_out.is_stocked = False
            self._fleet.remove(*way_out.cars)

    def hold_side_roads(self) -> None:
        """Stops the cars of the other arms. As in ScenarioRunner, an open junction still sends new ones."""
        self._holds_side_roads = not self._is_open
        for key, source in self._sources:
            for car in source.cars if key not in self.junction.route_entries else ():
                if car in self._arriving:
                    car.pace = 0.0

    def extend_exit(self, space_m: float, roads: carla.Map) -> None:
        """Has the cars beyond the junction wait that much farther along the route."""
        for way_out in (self._exits[key] for key in sorted(self.junction.route_exits)):
            way_out.reach_m += space_m
            for car in living(way_out.cars):
                car.pace = 1.0
                self._fleet.move(car, reach(roads.get_waypoint(car.location), space_m))

    def _followers(self) -> list[Car]:
        entries = self.junction.route_entries
        return [car for key, source in self._sources if key in entries for car in source.cars]

    def _is_arriving(self, car: Car, roads: carla.Map, followers: Sequence[Car]) -> bool:
        """Whether the car is still before or in the junction. If not, it is given to its exit, or removed."""
        if car in followers:
            return True
        lane = car.nearest_lane(roads)
        if self._is_cleared and lane.is_junction and lane.junction_id in self.junction.ids:
            self._fleet.remove(car)
            return False
        if way_out := self._exits.get(lane_key(lane)):
            way_out.cars.append(car)
        return way_out is None

    def _send(self, source: Source, is_on_route: bool, now: Situation) -> None:
        cars, here = source.cars, source.lane.transform.location
        if len(cars) >= SOURCE_CARS or (is_on_route and now.orders.no_more_followers):
            return
        has_gap = all(
            here.distance(at) > SPACING_M for at in (now.location, *(car.location for car in cars[-1:]))
        )
        if has_gap and (car := self._fleet.add(source.lane)):
            car.pace = 0.0 if self._holds_side_roads and not is_on_route else None
            source.sent.append(car)
            self._arriving.append(car)
