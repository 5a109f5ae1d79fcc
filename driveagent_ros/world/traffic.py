"""Background traffic: a bubble of cars around the ego, driven by CARLA's Traffic Manager."""

import os
import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import carla

from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.world.cast import Cast, lifted
from driveagent_ros.world.course import Course

NEIGHBOURS_AT_M = (15.0, 30.0, -15.0, -30.0)
ONCOMING_AT_POINTS = 70
ONCOMING_GAP_M = 40.0
JUNCTION_AT_POINTS = 55
SIDE_ROAD_M = 25.0
BUBBLE_M = 110.0
CLEARANCE_M = 8.0
FOLLOWING_GAP_M = 5.0
MAX_CARS = 24


class Traffic:
    def __init__(self, cast: Cast, course: Course, ego: carla.Actor, seed: int, ambient: bool) -> None:
        self._cast = cast
        self._course = course
        self._ego = ego
        self._seed = seed
        self._ambient = ambient
        self._random = random.Random(f"traffic {seed}")
        self._manager: carla.TrafficManager | None = None
        self._junctions_served: set[int] = set()
        self._cars: list[carla.Vehicle] = []
        self._models = [
            type_id
            for type_id in cast.type_ids("vehicle.*")
            if _attribute(cast.library.find(type_id), "base_type") == "car"
            and not _attribute(cast.library.find(type_id), "special_type")
        ]

    @property
    def cars(self) -> list[carla.Vehicle]:
        """The Traffic Manager destroys a car that has been stuck for long, and tells nobody."""
        self._cars = [car for car in self._cars if car.is_alive]
        return list(self._cars)

    def populate(self) -> None:
        if not self._ambient:
            return
        self.start_manager()
        for lane in lanes_across(self._course.waypoints[0], oncoming=False):
            for distance_m in NEIGHBOURS_AT_M:
                if spot := along_road(lane, distance_m):
                    self.add(spot)

    def advance(self, frame: int, route_index: int) -> None:
        if not self._ambient or frame % TICKS_PER_S:
            return
        here = self._ego.get_location()
        for car in self.cars:
            if car.get_location().distance(here) > BUBBLE_M:
                self.remove(car)
        ahead = self._course.waypoints[route_index:]
        source = ahead[min(ONCOMING_AT_POINTS, len(ahead) - 1)]
        if not source.is_junction and source.transform.location.distance(here) > ONCOMING_GAP_M:
            for lane in lanes_across(source, oncoming=True):
                self.add(lane, ONCOMING_GAP_M)
        for waypoint in ahead[:JUNCTION_AT_POINTS]:
            if waypoint.is_junction and waypoint.junction_id not in self._junctions_served:
                self._junctions_served.add(waypoint.junction_id)
                self._fill_side_roads(waypoint)

    def add(self, lane: carla.Waypoint, clearance_m: float = CLEARANCE_M) -> carla.Vehicle | None:
        spot = lane.transform
        for other in [self._ego, *self.cars]:
            offset = other.get_location() - spot.location
            if offset.length() < clearance_m and abs(spot.get_right_vector().dot(offset)) < 2.5:
                return None
        if len(self.cars) >= MAX_CARS:
            return None
        type_id = self._random.choice(self._models)
        blueprint = self._cast.library.find(type_id)
        paints = (
            blueprint.get_attribute("color").recommended_values if blueprint.has_attribute("color") else []
        )
        paint = {"color": self._random.choice(paints)} if paints else {}
        car = self._cast.spawn(type_id, lifted(spot, 0.2), None, role_name="background", **paint)
        if car:
            self._cars.append(car)
            self.resume(car)
        return car

    def remove(self, car: carla.Vehicle) -> None:
        car.set_autopilot(False, self.start_manager().get_port())
        self._cars.remove(car)
        self._cast.remove(car)

    def halt(self, car: carla.Vehicle) -> None:
        """As hard as the Traffic Manager itself brakes for a target speed of zero."""
        car.set_autopilot(False, self.start_manager().get_port())
        car.apply_control(carla.VehicleControl(brake=0.7, steer=car.get_control().steer))
        car.set_light_state(carla.VehicleLightState(car.get_light_state() | carla.VehicleLightState.Brake))

    def resume(self, car: carla.Vehicle) -> None:
        manager = self.start_manager()
        car.set_autopilot(True, manager.get_port())
        manager.auto_lane_change(car, False)
        manager.update_vehicle_lights(car, True)

    def start_manager(self) -> carla.TrafficManager:
        """Starting it resets the town's lights and takes a tick, so a scenario asks for it at set-up."""
        if self._manager is None:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            with _muted_stderr():  # It warns, once a route, that it is building its own map.
                self._manager = self._cast.client.get_trafficmanager(port)
            self._manager.set_synchronous_mode(True)
            self._manager.set_random_device_seed(self._seed)
            self._manager.global_percentage_speed_difference(0.0)
            self._manager.set_global_distance_to_leading_vehicle(FOLLOWING_GAP_M)
            # It starts with one free-running step, and would forget for good any car that it was given
            # during it, as no frame holds that car yet. A tick waits for that step to end.
            self._cast.world.tick()
        return self._manager

    def ahead_of_ego(self, within_m: float) -> list[carla.Vehicle]:
        """The cars in front that go the ego's way."""
        ego = self._ego.get_transform()
        heading = ego.get_forward_vector()
        return [
            car
            for car in self.cars
            if car.get_location().distance(ego.location) < within_m
            and heading.dot(car.get_location() - ego.location) > 0
            and heading.dot(car.get_transform().get_forward_vector()) > 0.3
        ]

    def mean_speed_mps(self) -> float | None:
        speeds_mps = [car.get_velocity().distance_2d(carla.Vector3D()) for car in self.cars]
        return sum(speeds_mps) / len(speeds_mps) if speeds_mps else None

    def close(self) -> None:
        if self._manager:
            self._manager.shut_down()
            self._manager = None

    def _fill_side_roads(self, route_entry: carla.Waypoint) -> None:
        heading = route_entry.transform.get_forward_vector()
        entries = [entry for entry, _ in route_entry.get_junction().get_waypoints(carla.LaneType.Driving)]
        spots = {}
        for entry in entries:
            if entry.transform.get_forward_vector().dot(heading) < 0.7 and (
                spot := along_road(entry, -SIDE_ROAD_M)
            ):
                spots[spot.road_id, spot.lane_id] = spot
        for key in sorted(spots):
            if spots[key].transform.location.distance(self._ego.get_location()) > SIDE_ROAD_M:
                self.add(spots[key])


def along_road(lane: carla.Waypoint, distance_m: float) -> carla.Waypoint | None:
    """The one point that far ahead or behind, unless there are several or it is in a junction."""
    found = lane.next(distance_m) if distance_m > 0 else lane.previous(-distance_m)
    return found[0] if len(found) == 1 and not found[0].is_junction else None


def lanes_across(waypoint: carla.Waypoint, oncoming: bool) -> list[carla.Waypoint]:
    """The driving lanes of this road at this point that run the waypoint's way, or the other way."""
    found = {waypoint.lane_id: waypoint}
    unseen = [waypoint]
    while unseen:
        lane = unseen.pop()
        for other in (lane.get_left_lane(), lane.get_right_lane()):
            if other and other.lane_id not in found:
                found[other.lane_id] = other
                unseen.append(other)
    return [
        lane
        for number, lane in sorted(found.items())
        if lane.lane_type == carla.LaneType.Driving and (number * waypoint.lane_id < 0) == oncoming
    ]


def _attribute(blueprint: carla.ActorBlueprint, name: str) -> str:
    return str(blueprint.get_attribute(name).as_str()) if blueprint.has_attribute(name) else ""


@contextmanager
def _muted_stderr() -> Iterator[None]:
    saved, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(nowhere)
