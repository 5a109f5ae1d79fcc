"""The cars that CARLA's Traffic Manager drives. The constants are ScenarioRunner's."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import carla

from driveagent_ros.world.actor_pool import ActorPool, lifted

# CARLA refuses a car whose box touches the road, which on a slope or a camber takes some height.
LIFT_M = 0.4
MOVE_LIFT_M = 0.2
LANE_OFFSET_M = 0.1
NARROWEST_LANE_M = 2.25
CLEARANCE_M = 7.0
MAX_CARS = 60
# A source asks again and again, so refusals are counted by the square of this size that they are in.
PLACE_M = 5.0
FEWEST_REFUSALS, REFUSED_SHARE = 3, 0.1
LAMPS = carla.VehicleLightState


@dataclass(eq=False)
class Car:
    """A background car."""

    actor: carla.Vehicle
    pose: carla.Transform
    """Where it was at the last `AutopilotVehicles.refresh`."""
    pace: float | None = None
    """Its speed as a share of the ego's speed limit. Without one it keeps to its own limit."""
    is_halted: bool = False
    is_alive: bool = True
    sent_kmh: float | None = None
    _searched: tuple[carla.Location, carla.Waypoint] | None = None

    @property
    def location(self) -> carla.Location:
        return self.pose.location

    def nearest_lane(self, roads: carla.Map) -> carla.Waypoint:
        """A search of the map is slow, and many cars stand, so the last answer is kept."""
        if self._searched is None or self._searched[0] != self.location:
            self._searched = carla.Location(self.location), roads.get_waypoint(self.location)
        return self._searched[1]


@dataclass(eq=False)
class Source:
    """A point of a lane at which cars appear, and the cars that it has sent, from the first to the last."""

    lane: carla.Waypoint
    sent: list[Car] = field(default_factory=list)
    is_open: bool = True

    @property
    def cars(self) -> list[Car]:
        """Those that still exist."""
        self.sent = living(self.sent)
        return self.sent


def living(cars: Iterable[Car]) -> list[Car]:
    return [car for car in cars if car.is_alive]


class AutopilotVehicles:
    """Spawns one ego's background cars and passes commands for them to the Traffic Manager."""

    def __init__(
        self, actor_pool: ActorPool, seed: int, is_kept_clear: Callable[[carla.Transform], bool]
    ) -> None:
        self.cars: list[Car] = []
        self._actor_pool, self._is_kept_clear = actor_pool, is_kept_clear
        self._rng = random.Random(f"fleet {seed}")
        self._models = actor_pool.cars()
        self._manager = actor_pool.traffic_manager.get(seed)
        self._port = self._manager.get_port()
        self._spawned = 0
        self._refused_places: set[tuple[int, int]] = set()

    @property
    def caveat(self) -> str | None:
        """Says so if the server has refused enough cars to thin the traffic."""
        refused = len(self._refused_places)
        if refused < max(FEWEST_REFUSALS, REFUSED_SHARE * self._spawned):
            return None
        return (
            f"The server refused a background car at {refused} free places and spawned {self._spawned}, "
            "so the traffic was thinner than the Leaderboard's."
        )

    def forget_destroyed(self) -> None:
        """The Traffic Manager silently destroys a car that has been stuck for long."""
        for car in [car for car in self.cars if not self._actor_pool.has(car.actor)]:
            self._forget(car)

    def refresh(self) -> None:
        self.forget_destroyed()
        for car in self.cars:
            car.pose = self._actor_pool.pose(car.actor)

    def add(self, lane: carla.Waypoint, speed_mps: float = 0.0) -> Car | None:
        """Spawns a car on the lane. Returns None where there is no room."""
        spot = lane.transform
        if len(self.cars) >= MAX_CARS or lane.lane_width < NARROWEST_LANE_M or not self._is_free(spot):
            return None
        type_id = self._rng.choice(self._models)
        paint = self._actor_pool.paint(type_id, self._rng)
        actor = self._actor_pool.spawn(type_id, lifted(spot, LIFT_M), None, role_name="background", **paint)
        place = round(spot.location.x / PLACE_M), round(spot.location.y / PLACE_M)
        if not actor:
            self._refused_places.add(place)
            return None
        self._refused_places.discard(place)
        self._spawned += 1
        if speed_mps:
            actor.set_target_velocity(spot.get_forward_vector() * speed_mps)
        actor.set_autopilot(True, self._port)
        self._manager.auto_lane_change(actor, False)
        self._manager.update_vehicle_lights(actor, True)
        self._manager.vehicle_lane_offset(actor, LANE_OFFSET_M)
        self.cars.append(Car(actor, spot))
        return self.cars[-1]

    def add_all(self, lanes: Iterable[carla.Waypoint], speed_mps: float = 0.0) -> list[Car]:
        return [car for lane in lanes if (car := self.add(lane, speed_mps))]

    def move(self, car: Car, lane: carla.Waypoint | None) -> None:
        """Puts the car on that lane, or removes it if there is no room."""
        if lane and self._is_free(lane.transform, but_for=car):
            car.pose = lifted(lane.transform, MOVE_LIFT_M)
            self._actor_pool.move(car.actor, car.pose)
        else:
            self.remove(car)

    def remove(self, *cars: Car) -> None:
        for car in living(cars):
            if self._actor_pool.has(car.actor):
                car.actor.set_autopilot(False, self._port)
            self._forget(car)

    def ignore_signals(self, car: Car) -> None:
        self._manager.ignore_lights_percentage(car.actor, 100)
        self._manager.ignore_signs_percentage(car.actor, 100)

    def set_halted(self, car: Car, is_halted: bool) -> None:
        """Makes the car stand with its brake lamps on, or lets it go again."""
        car.is_halted = is_halted
        self._manager.update_vehicle_lights(car.actor, not is_halted)
        others = int(car.actor.get_light_state()) & ~int(LAMPS.Brake)
        car.actor.set_light_state(LAMPS(others | int(LAMPS.Brake) * is_halted))

    def send_speeds(self, limit_kmh: float, top_kmh: float) -> None:
        for car in self.cars:
            if (pace := 0.0 if car.is_halted else car.pace) is None:
                continue
            if (speed_kmh := min(pace * limit_kmh, top_kmh)) != car.sent_kmh:
                car.sent_kmh = speed_kmh
                self._manager.set_desired_speed(car.actor, speed_kmh)

    def _is_free(self, spot: carla.Transform, but_for: Car | None = None) -> bool:
        if self._is_kept_clear(spot):
            return False
        here, right = spot.location, spot.get_right_vector()
        for other in self._actor_pool.actors.values():
            if other.type_id.startswith("vehicle.") and not (but_for and other is but_for.actor):
                there = self._actor_pool.pose(other).location
                if there.distance(here) < CLEARANCE_M and abs(right.dot(there - here)) < NARROWEST_LANE_M:
                    return False
        return True

    def _forget(self, car: Car) -> None:
        car.is_alive = False
        self.cars.remove(car)
        self._actor_pool.remove(car.actor)
