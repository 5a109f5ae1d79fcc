"""Background traffic that keeps around the ego. The constants are the Leaderboard's."""

import math
import random
from dataclasses import dataclass, field
from typing import Literal

import carla

from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.autopilot import AutopilotVehicles
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.lane_paths import LanePath, junction_entries, lanes_across, next_junction, trace

EVERY_TICKS = 5
SPACING_M = 15.0
CARS_AHEAD = CARS_BEHIND = 2
# Cars ahead wait for the ego once they are this much farther off than their place, for each m/s that it has.
LEAD_GAP_S = 1.7
TOP_SPEED_KMH = 90.0
ONCOMING_FROM_M, ONCOMING_SPACING_M = 80.0, 40.0
JUNCTION_LOOKAHEAD_M, JUNCTION_LOOKAHEAD_S = 30.0, 1.5
SIDE_ROAD_M, SIDE_ROAD_CARS, SIDE_ROAD_PROBABILITY = 40.0, 6, 0.8
NARROWEST_LANE_M = 2.25
LANE_RANGE_M = 150.0
REMOVAL_DISTANCE_M = 80.0
CLEARANCE_M = 8.0
MAX_CARS = 40
STEP_M = 5.0

Role = Literal["alongside", "oncoming", "crossing"]


@dataclass(eq=False)
class TrafficOrders:
    """What one scenario asks of the traffic while it plays. Of several, the strictest holds."""

    top_speed_kmh: float = TOP_SPEED_KMH
    extra_space_m: float = 0.0
    """Cars ahead keep this much farther off."""
    spacing_m: float = SPACING_M
    oncoming_spacing_m: float = ONCOMING_SPACING_M
    """Infinite for no more oncoming cars."""
    kept_clear: list[LanePath] = field(default_factory=list)
    cleared_junctions: set[int] = field(default_factory=set)
    stay_behind: bool = False
    """Cars behind keep behind, and no more come."""
    hold_followers: bool = False
    hold_others: bool = False
    """Cars that do not go the ego's way stand still."""


@dataclass(eq=False)
class _Car:
    actor: carla.Vehicle
    role: Role
    source: carla.Waypoint


class Traffic:
    """One ego's background cars, up to `MAX_CARS`. The egos of an actor pool share one Traffic Manager."""

    def __init__(
        self, actor_pool: ActorPool, dense_route: DenseRoute, ego: carla.Actor, seed: int, ambient: bool
    ) -> None:
        self.orders: list[TrafficOrders] = []
        self._actor_pool = actor_pool
        self.dense_route = dense_route
        self._ego = ego
        self._seed = seed
        self._ambient = ambient
        self._rng = random.Random(f"traffic {seed}")
        self._autopilot: AutopilotVehicles | None = None
        self._cars: dict[int, _Car] = {}
        self._junction_exit = -1
        self._side_roads: list[carla.Waypoint] = []
        self._roads: carla.Map | None = None
        actor_pool.traffic_manager.users.add(self)

    @property
    def cars(self) -> list[carla.Vehicle]:
        return [car.actor for car in self._alive_cars()]

    def populate(self) -> None:
        if not self._ambient:
            return
        self._start()
        for lane in lanes_across(self.dense_route.waypoints[0]):
            for count in (CARS_AHEAD, -CARS_BEHIND):
                for spot in trace(lane, count * SPACING_M, to_junction=True, step_m=SPACING_M)[1:]:
                    self.add(spot)

    def advance(self, frame: int, route_index: int) -> None:
        if not (self._ambient and self._autopilot) or frame % EVERY_TICKS:
            return
        self._remove_from_cleared_areas()
        speeds_kmh = dict.fromkeys(self._cars, self._ego.get_speed_limit())
        if junction := next_junction(self.dense_route, route_index, self._junction_lookahead_m()):
            in_lanes = self._at_junction(*junction, speeds_kmh)
        else:
            in_lanes = self._on_road(self.dense_route.waypoints[route_index], speeds_kmh)
        ego = self._actor_pool.pose(self._ego)
        for car in self._alive_cars():
            pose = self._actor_pool.pose(car.actor)
            offset = pose.location - ego.location
            left_behind = min(pose.get_forward_vector().dot(offset), -ego.get_forward_vector().dot(offset))
            gone = offset.length() > (REMOVAL_DISTANCE_M if left_behind > 0 else LANE_RANGE_M)
            if car.actor.id not in in_lanes and gone:
                self.remove(car.actor)
            elif self._is_held(car, ego.get_forward_vector().dot(offset) < 0):
                self._autopilot.set_speed(car.actor, 0.0)
            else:
                top_kmh = min((orders.top_speed_kmh for orders in self.orders), default=TOP_SPEED_KMH)
                self._autopilot.set_speed(
                    car.actor, min(speeds_kmh.get(car.actor.id, self._limit_kmh), top_kmh)
                )

    def add(
        self,
        lane: carla.Waypoint,
        role: Role = "alongside",
        clearance_m: float = CLEARANCE_M,
        speed_mps: float = 0.0,
    ) -> carla.Vehicle | None:
        """Spawns a background car on the lane. Returns None where there is no room."""
        spot = lane.transform
        if len(self._cars) >= MAX_CARS or lane.lane_width < NARROWEST_LANE_M or self._is_kept_clear(spot):
            return None
        for other in self._actor_pool.actors.values():
            if other.type_id.startswith("vehicle."):
                offset = self._actor_pool.pose(other).location - spot.location
                if offset.length() < clearance_m and abs(spot.get_right_vector().dot(offset)) < 2.5:
                    return None
        if actor := self._start().add(spot, speed_mps):
            self._cars[actor.id] = _Car(actor, role, lane)
        return actor

    def remove(self, car: carla.Vehicle) -> None:
        if self._autopilot and self._cars.pop(car.id, None):
            self._autopilot.remove(car)

    def remove_near(self, location: carla.Location, within_m: float, oncoming_only: bool = False) -> None:
        for car in self._alive_cars():
            near = self._actor_pool.pose(car.actor).location.distance(location) < within_m
            if near and (car.role == "oncoming" or not oncoming_only):
                self.remove(car.actor)

    def leave_space(self, lane: carla.Waypoint, space_m: float) -> None:
        """Move the cars in this lane on, so that the first is `space_m` ahead."""
        if not self._alive_cars():
            return
        ahead = trace(lane, space_m + LANE_RANGE_M, step_m=STEP_M)
        found = self._cars_on(LanePath.of(ahead))
        if found and (shift_m := space_m - found[0][0]) > 0:
            for _, car in found:
                self.remove(car.actor)
            for along_m, _ in found:
                if (index := math.ceil((along_m + shift_m) / STEP_M)) < len(ahead):
                    self.add(ahead[index])

    def clear_ahead(self) -> None:
        """Remove the cars that go ahead of the ego. Those beyond the next junction are placed anew."""
        for car in self.ahead_of_ego(math.inf):
            self.remove(car)
        self._junction_exit = -1

    def halt(self, car: carla.Vehicle) -> None:
        if self._autopilot and car.id in self._cars and self._actor_pool.has(car):
            self._autopilot.halt(car)

    def resume(self, car: carla.Vehicle) -> None:
        if self._autopilot and car.id in self._cars and self._actor_pool.has(car):
            self._autopilot.resume(car)

    def ahead_of_ego(self, within_m: float) -> list[carla.Vehicle]:
        """The cars in front that go the ego's way."""
        return [
            car.actor
            for car in self._alive_cars()
            if car.role == "alongside" and self._is_in_front(car) and self._car_from_ego_m(car) < within_m
        ]

    def mean_speed_mps(self) -> float | None:
        at_rest = carla.Vector3D()
        speeds_mps = [car.actor.get_velocity().distance_2d(at_rest) for car in self._alive_cars()]
        return sum(speeds_mps) / len(speeds_mps) if speeds_mps else None

    def close(self) -> None:
        """Removes its cars if other egos drive on. The last ego's cars go when the pool is cleared."""
        shared = self._actor_pool.traffic_manager
        try:
            for car in self.cars if shared.users - {self} else ():
                self.remove(car)
        finally:
            self._autopilot = None
            shared.release(self)

    def _start(self) -> AutopilotVehicles:
        """Starts the autopilot.

        The first start in an actor pool resets the town's lights and takes a tick.
        """
        self._autopilot = self._autopilot or AutopilotVehicles(self._actor_pool, self._seed)
        return self._autopilot

    def _alive_cars(self) -> list[_Car]:
        """The cars that still exist.

        The Traffic Manager silently destroys one that has been stuck for long.
        """
        for car in [car for car in self._cars.values() if not self._actor_pool.has(car.actor)]:
            del self._cars[car.actor.id]
            self._actor_pool.remove(car.actor)
        return list(self._cars.values())

    @property
    def _limit_kmh(self) -> float:
        return float(self._ego.get_speed_limit())

    @property
    def _ego_mps(self) -> float:
        return float(self._ego.get_velocity().length())

    def _junction_lookahead_m(self) -> float:
        return JUNCTION_LOOKAHEAD_M + JUNCTION_LOOKAHEAD_S * self._ego_mps

    def _on_road(self, here: carla.Waypoint, speeds_kmh: dict[int, float]) -> set[int]:
        """Keeps two cars ahead and two behind in every lane. Returns the ids of the cars in those lanes."""
        spacing_m = max((orders.spacing_m for orders in self.orders), default=SPACING_M)
        in_lanes = set()
        for lane in lanes_across(here):
            behind = trace(lane, -(CARS_BEHIND + 1) * spacing_m, to_junction=True, step_m=STEP_M)
            ego_m = (len(behind) - 1) * STEP_M
            path = LanePath.of([*reversed(behind), *trace(lane, LANE_RANGE_M, True, STEP_M)[1:]])
            found = [(along_m - ego_m, car) for along_m, car in self._cars_on(path)]
            found = self._limit_leaders([entry for entry in found if entry[0] > 0], 0.0, speeds_kmh) + [
                entry for entry in found if entry[0] <= 0
            ]
            for ahead_m, car in found:
                in_lanes.add(car.actor.id)
                if ahead_m <= 0:
                    speeds_kmh[car.actor.id] = self._follower_kmh(-ahead_m)
            last_m, last = min(found, key=lambda entry: entry[0], default=(0.0, None))
            wanted = len(found) < CARS_AHEAD + CARS_BEHIND and not any(o.stay_behind for o in self.orders)
            if wanted and min(last_m, 0.0) + ego_m > spacing_m:
                speed_mps = min(self._ego_mps, last.actor.get_velocity().length() if last else math.inf)
                self.add(behind[-1], "alongside", spacing_m, speed_mps)
        source = trace(here, ONCOMING_FROM_M, to_junction=True, step_m=STEP_M)[-1]
        spacing_m = max((o.oncoming_spacing_m for o in self.orders), default=ONCOMING_SPACING_M)
        if (
            math.isfinite(spacing_m)
            and source.transform.location.distance(here.transform.location) > JUNCTION_LOOKAHEAD_M
        ):
            for lane in lanes_across(source, oncoming=True):
                if not self._cars_on(LanePath.of(trace(lane, spacing_m, step_m=STEP_M))):
                    self.add(lane, "oncoming")
        return in_lanes

    def _at_junction(self, entry: int, exit_index: int, speeds_kmh: dict[int, float]) -> set[int]:
        """Sends cars from the other arms, and has others wait beyond the junction to lead the ego on."""
        waypoints = self.dense_route.waypoints
        exits = [] if waypoints[exit_index].is_junction else lanes_across(waypoints[exit_index])
        first_m = 2 * SPACING_M + self._extra_space_m()
        if exit_index != self._junction_exit:
            self._junction_exit = exit_index
            self._side_roads = self._choose_side_roads(entry)
            for lane in exits:
                ahead = trace(lane, first_m + SPACING_M, to_junction=True, step_m=STEP_M)
                for spot in ahead[math.ceil(first_m / STEP_M) :: round(SPACING_M / STEP_M)]:
                    self.add(spot)
        for source in self._side_roads:
            if sum(car.source is source for car in self._cars.values()) < SIDE_ROAD_CARS:
                self.add(source, "crossing", SPACING_M)
        if any(orders.stay_behind for orders in self.orders):
            for car in self._cars.values():
                if car.role == "alongside" and not self._is_in_front(car):
                    speeds_kmh[car.actor.id] = self._follower_kmh(self._car_from_ego_m(car))
        in_lanes = set()
        for lane in exits:
            found = self._cars_on(LanePath.of(trace(lane, first_m + LANE_RANGE_M, True, STEP_M)))
            in_lanes |= {car.actor.id for _, car in self._limit_leaders(found, first_m, speeds_kmh)}
        return in_lanes

    def _limit_leaders(
        self, found: list[tuple[float, _Car]], free_m: float, speeds_kmh: dict[int, float]
    ) -> list[tuple[float, _Car]]:
        """Keep the first few cars of a lane, and slow those that are past `free_m` and far from the ego."""
        for _, car in found[CARS_AHEAD:]:
            self.remove(car.actor)
        max_gap_m = (CARS_AHEAD + 1) * SPACING_M + LEAD_GAP_S * self._ego_mps + self._extra_space_m()
        for along_m, car in found[:CARS_AHEAD]:
            car.role = "alongside"
            if along_m >= free_m - 1:
                share = (max_gap_m - self._car_from_ego_m(car)) / SPACING_M
                speeds_kmh[car.actor.id] = self._limit_kmh * min(max(share, 0.0), 1.0)
        return found[:CARS_AHEAD]

    def _follower_kmh(self, behind_m: float) -> float:
        if any(orders.stay_behind for orders in self.orders):
            wanted_kmh = 3.6 * self._ego_mps + self._limit_kmh * (behind_m / SPACING_M - 1)
            return min(max(wanted_kmh, 0.0), self._limit_kmh)
        return self._limit_kmh * min(1 + behind_m / SPACING_M, 2.0)

    def _choose_side_roads(self, entry: int) -> list[carla.Waypoint]:
        own = self.dense_route.waypoints[max(entry - 1, 0)]
        sources = []
        for lane in junction_entries(self.dense_route.waypoints[entry]):
            back = trace(lane, -SIDE_ROAD_M, to_junction=True, step_m=STEP_M)
            is_own = lane.road_id == own.road_id and lane.lane_id * own.lane_id > 0
            if (
                not is_own
                and (len(back) - 1) * STEP_M >= SPACING_M
                and self._rng.random() < SIDE_ROAD_PROBABILITY
            ):
                sources.append(back[-1])
        return sources

    def _remove_from_cleared_areas(self) -> None:
        junctions = {junction for orders in self.orders for junction in orders.cleared_junctions}
        for car in self.cars:
            pose = self._actor_pool.pose(car)
            if self._is_kept_clear(pose) or (junctions and self._junction_at(pose) in junctions):
                self.remove(car)

    def _junction_at(self, pose: carla.Transform) -> int:
        if self._roads is None:
            self._roads = self._actor_pool.world.get_map()
        return int(self._roads.get_waypoint(pose.location).junction_id)

    def _cars_on(self, path: LanePath) -> list[tuple[float, _Car]]:
        """The cars on the path, each with its distance along it, in that order."""
        places = ((path.locate(self._actor_pool.pose(car.actor)), car) for car in self._cars.values())
        return sorted(((at_m, car) for at_m, car in places if at_m is not None), key=lambda entry: entry[0])

    def _is_held(self, car: _Car, is_behind: bool) -> bool:
        if car.role == "alongside":
            return is_behind and any(orders.hold_followers for orders in self.orders)
        return any(orders.hold_others for orders in self.orders)

    def _is_kept_clear(self, pose: carla.Transform) -> bool:
        return any(path.locate(pose) is not None for orders in self.orders for path in orders.kept_clear)

    def _is_in_front(self, car: _Car) -> bool:
        ego = self._actor_pool.pose(self._ego)
        return bool(
            ego.get_forward_vector().dot(self._actor_pool.pose(car.actor).location - ego.location) > 0
        )

    def _extra_space_m(self) -> float:
        return max((orders.extra_space_m for orders in self.orders), default=0.0)

    def _car_from_ego_m(self, car: _Car) -> float:
        return float(
            self._actor_pool.pose(car.actor).location.distance(self._actor_pool.pose(self._ego).location)
        )
