"""Background traffic that keeps around the ego, by the rules of ScenarioRunner's `BackgroundBehavior`."""

import itertools
import random
from collections.abc import Sequence

import carla

from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.autopilot import AutopilotVehicles, Car, living
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.junction_traffic import JunctionTraffic
from driveagent_ros.world.lane_paths import lane_around, reach
from driveagent_ros.world.road_traffic import OncomingTraffic, RoadTraffic
from driveagent_ros.world.route_junctions import RouteJunctions
from driveagent_ros.world.traffic_orders import Situation, TrafficOrders

EVERY_TICKS = 4
JUNCTION_LOOKAHEAD_M, JUNCTION_LOOKAHEAD_S = 30.0, 1.5
CROSSING_CLEARED_M, CROSSING_STOPPED_M = 20.0, 30.0
_AT_REST = carla.Vector3D()


class Traffic:
    """One ego's background cars. The egos of an actor pool share one Traffic Manager.

    The methods that make room for a scenario do nothing where there is no such traffic.
    """

    def __init__(
        self, actor_pool: ActorPool, dense_route: DenseRoute, ego: carla.Actor, seed: int, ambient: bool
    ) -> None:
        self.orders: list[TrafficOrders] = []
        self.dense_route = dense_route
        self.ambient = ambient
        self._actor_pool, self._ego, self._seed = actor_pool, ego, seed
        self._fleet: AutopilotVehicles | None = None
        self._zones: _Zones | None = None
        self._halted: list[Car] = []
        self._route_index = 0
        actor_pool.traffic_manager.users.add(self)

    @property
    def cars(self) -> list[carla.Vehicle]:
        if not self._fleet:
            return []
        self._fleet.forget_destroyed()
        return [car.actor for car in self._fleet.cars]

    @property
    def caveat(self) -> str | None:
        return self._fleet.caveat if self._fleet else None

    def populate(self) -> None:
        if self.ambient:
            roads = self._actor_pool.world.get_map()
            self._zones = _Zones(
                self._start(), self.dense_route, roads, random.Random(f"traffic {self._seed}")
            )

    def advance(self, frame: int, route_index: int) -> None:
        self._route_index = route_index
        if self._zones and frame % EVERY_TICKS == 0:
            zones, now = self._zones, self._catch_up(self._zones)
            if now.orders.kept_clear:
                zones.fleet.remove(*(car for car in zones.fleet.cars if self._is_kept_clear(car.pose)))
            zones.update(now)
            zones.fleet.send_speeds(now.limit_kmh, now.orders.top_speed_kmh)

    def add(self, lane: carla.Waypoint) -> carla.Vehicle | None:
        """Spawns a car that drives on by itself. Returns None where there is no room."""
        car = self._start().add(lane)
        return car.actor if car else None

    def remove(self, actor: carla.Vehicle) -> None:
        if self._fleet:
            self._fleet.remove(*(car for car in self._fleet.cars if car.actor.id == actor.id))

    def leave_space(self, lane: carla.Waypoint, space_m: float) -> None:
        """Moves the cars ahead in this lane on, so that the first is `space_m` from the ego."""
        if not (zones := self._zones):
            return
        now = self._catch_up(zones)
        path = lane_around(lane, 0, space_m + now.lead_m + JUNCTION_LOOKAHEAD_M)
        found = [(at_m, car) for car in zones.fleet.cars if (at_m := path.locate(car.pose)) is not None]
        found = [(at_m, car) for at_m, car in found if not now.is_behind(car.location)]
        if found and (shift_m := space_m - min(car.location.distance(now.on_route) for _, car in found)) > 0:
            for at_m, car in sorted(found, key=lambda entry: -entry[0]):
                zones.fleet.move(car, reach(lane, at_m + shift_m))

    def leave_crossing_space(self, location: carla.Location) -> None:
        """Removes the oncoming cars that are near a crossing, and stops the next for a moment."""
        if zones := self._zones:
            self._catch_up(zones)
            for car in zones.oncoming.cars:
                if (distance_m := car.location.distance(location)) < CROSSING_CLEARED_M:
                    zones.fleet.remove(car)
                elif distance_m < CROSSING_STOPPED_M:
                    car.actor.set_target_velocity(_AT_REST)

    def refill_lanes(self) -> None:
        """Puts cars back in the lanes that a scenario has kept clear."""
        if zones := self._zones:
            now = self._catch_up(zones)
            if not zones.open_junctions:
                zones.road.refill(now)

    def make_room_at_junction(
        self,
        *,
        clear_inside: bool = True,
        clear_approach: bool = True,
        closed_entries: Sequence[carla.Waypoint] = (),
        emptied_exits: Sequence[carla.Waypoint] = (),
        hold_side_roads: bool = False,
        exit_space_m: float = 0.0,
    ) -> None:
        """Changes the traffic of the next junction, until the ego has left it.

        `clear_approach` removes the cars ahead of the ego, and makes those behind stay there.
        """
        if not (zones := self._zones):
            return
        now = self._catch_up(zones)
        if clear_approach:
            zones.clear_approach(now)
        if junction := zones.open_junctions[0] if zones.open_junctions else zones.next_junction:
            if clear_inside:
                junction.clear()
            junction.close_entries(closed_entries)
            junction.empty_exits(emptied_exits)
            if hold_side_roads:
                junction.hold_side_roads()
            if exit_space_m:
                junction.extend_exit(exit_space_m, zones.roads)

    def halt_cars_ahead(self) -> bool:
        """Stops the cars that lead the ego on the open road. Returns whether there are any."""
        if not (zones := self._zones):
            return False
        now = self._catch_up(zones)
        ahead = [car for car in zones.road.cars if not now.is_behind(car.location)]
        for car in ahead:
            zones.fleet.set_halted(car, True)
        zones.fleet.send_speeds(now.limit_kmh, now.orders.top_speed_kmh)
        self._halted += ahead
        return bool(ahead)

    def resume(self) -> None:
        """Lets the halted cars go."""
        if zones := self._zones:
            zones.fleet.forget_destroyed()
            for car in living(self._halted):
                zones.fleet.set_halted(car, False)
        self._halted = []

    def mean_speed_mps(self) -> float | None:
        speeds_mps = [car.get_velocity().distance_2d(_AT_REST) for car in self.cars]
        return sum(speeds_mps) / len(speeds_mps) if speeds_mps else None

    def close(self) -> None:
        """Removes its cars if other egos drive on. The last ego's cars go when the pool is cleared."""
        shared = self._actor_pool.traffic_manager
        try:
            if self._fleet and shared.users - {self}:
                self._fleet.remove(*self._fleet.cars)
        finally:
            self._fleet = self._zones = None
            shared.release(self)

    def _start(self) -> AutopilotVehicles:
        """The autopilot. Its first start in an actor pool resets the town's lights and takes a tick."""
        self._fleet = self._fleet or AutopilotVehicles(self._actor_pool, self._seed, self._is_kept_clear)
        return self._fleet

    def _catch_up(self, zones: "_Zones") -> Situation:
        """Reads where everything is, and opens and closes junctions to suit."""
        zones.fleet.refresh()
        on_route = self.dense_route.transforms[self._route_index]
        now = Situation(
            self._route_index,
            on_route.location,
            on_route.get_forward_vector(),
            self._actor_pool.pose(self._ego).location,
            self._ego.get_velocity().length(),
            self._ego.get_speed_limit(),
            TrafficOrders.strictest(self.orders),
            zones.followers_stay_behind,
        )
        zones.follow_ego(now)
        return now

    def _is_kept_clear(self, pose: carla.Transform) -> bool:
        return any(path.locate(pose) is not None for orders in self.orders for path in orders.kept_clear)


class _Zones:
    """Passes the cars from the road to each junction as the ego comes near it, and back as the ego leaves."""

    def __init__(
        self, fleet: AutopilotVehicles, dense_route: DenseRoute, roads: carla.Map, rng: random.Random
    ) -> None:
        self.fleet, self.roads = fleet, roads
        self._dense_route, self._rng = dense_route, rng
        junctions = RouteJunctions(dense_route)
        self._later = (JunctionTraffic(fleet, junctions, junction) for junction in junctions)
        self.next_junction = next(self._later, None)
        self.open_junctions: list[JunctionTraffic] = []
        self.road, self.oncoming = (
            RoadTraffic(fleet, dense_route, junctions),
            OncomingTraffic(fleet, dense_route),
        )
        self.followers_stay_behind = False
        self.road.populate()

    def follow_ego(self, now: Situation) -> None:
        exit_index = self.open_junctions[0].junction.exit_index if self.open_junctions else None
        if exit_index is not None and now.route_index >= exit_index:
            self._leave_junction(now)
        along_m, lookahead_m = (
            self._dense_route.along_m,
            JUNCTION_LOOKAHEAD_M + JUNCTION_LOOKAHEAD_S * now.speed_mps,
        )
        if (ahead := self.next_junction) and along_m[ahead.junction.entry_index] - along_m[
            now.route_index
        ] < lookahead_m:
            ahead.open(self.road.hand_over(), self._rng)
            self.open_junctions.append(ahead)
            self.next_junction = next(self._later, None)

    def update(self, now: Situation) -> None:
        for nearer, farther in itertools.pairwise(self.open_junctions):
            nearer.give_up_cars_towards(farther, is_next=True)
            farther.give_up_cars_towards(nearer, is_next=False)
        for junction in self.open_junctions:
            junction.update(now, self.roads)
        if not self.open_junctions:
            ahead = self.next_junction
            last_index = ahead.junction.entry_index if ahead else len(self._dense_route.waypoints) - 1
            self.road.update(now, last_index)
            self.oncoming.send(now, last_index)
        self.oncoming.remove_those_past(now)

    def clear_approach(self, now: Situation) -> None:
        self.followers_stay_behind = True
        if self.open_junctions:
            self.open_junctions[0].remove_cars_ahead(now)
        for source in self.road.sources:
            source.is_open = False
            self.fleet.remove(*(car for car in source.cars if not now.is_behind(car.location)))

    def _leave_junction(self, now: Situation) -> None:
        lanes, oncoming = self.open_junctions.pop(0).close(now)
        self.followers_stay_behind = False
        for car in oncoming:
            self.oncoming.adopt(car)
        if self.open_junctions:
            self.open_junctions[0].take_lanes(lanes)
        else:
            self.road.sources = lanes
