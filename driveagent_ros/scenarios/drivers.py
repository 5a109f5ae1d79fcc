"""Behaviours that move a scenario's vehicles and pedestrians. The constants are ScenarioRunner's."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import carla
import shapely

from driveagent_ros.core import vehicle
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.scenarios.behaviours import Behaviour, first_of, wait
from driveagent_ros.scenarios.parameters import Interval
from driveagent_ros.scenarios.stage import LIFTS_M, CannotStage, Scenario, Stage
from driveagent_ros.world.actor_pool import lifted
from driveagent_ros.world.lane_paths import LanePath

THROTTLE, BRAKE = 0.75, 0.5
LOOKAHEAD_M, LOOKAHEAD_S = 2.0, 0.3
TOUCHING_M = 0.05
SHORTEST_GAP_M = 6.0
# No two vehicles whose middles are this far apart can touch.
OUT_OF_REACH_M = 12.0
LAMPS = carla.VehicleLightState


class FollowingGap(NamedTuple):
    """The gap at which a driver brakes for a vehicle ahead: this distance, plus this time at its speed."""

    distance_m: float = 5.0
    time_s: float = 1.0


DEFAULT_FOLLOWING_GAP = FollowingGap()


class Driver:
    """Drives a scenario's vehicle along a path, whatever the lights and signs say.

    The speed is set directly, so that it is the same for every model and on every server. With
    `instant_speed` it has any speed at once; otherwise it accelerates and brakes as a car does.
    """

    def __init__(
        self,
        stage: Stage,
        actor: carla.Vehicle,
        path: LanePath,
        following_gap: FollowingGap | None = DEFAULT_FOLLOWING_GAP,
        instant_speed: bool = False,
    ) -> None:
        self.actor, self.path, self.following_gap, self.instant_speed = (
            actor,
            path,
            following_gap,
            instant_speed,
        )
        self._stage = stage
        self._half_length_m, self._half_width_m = actor.bounding_box.extent.x, actor.bounding_box.extent.y
        self._braking = False
        self.speed_mps = 0.0
        self.along_m, _ = path.place_of(stage.actor_pool.pose(actor).location)

    @property
    def arrived(self) -> bool:
        return self.along_m >= self.path.length_m

    def drive(self, speed_mps: float | Callable[[], float]) -> Behaviour:
        """Drives to the end of the path."""
        while not self.arrived:
            self.step(speed_mps() if callable(speed_mps) else speed_mps)
            yield

    def stop(self) -> Behaviour:
        while self.speed_mps > 0:
            self.step(0.0)
            yield

    def step(self, wanted_mps: float) -> None:
        actor_pool = self._stage.actor_pool
        pose, velocity = actor_pool.pose(self.actor), self.actor.get_velocity()
        self.along_m, _ = self.path.line.project(pose.location.x, pose.location.y, self.along_m, 10.0)
        if not actor_pool.is_awaiting_tick(self.actor) and velocity.length() < self.speed_mps - 1.0:
            self.speed_mps = velocity.length()  # It has hit something.
        if self.following_gap:
            wanted_mps = min(wanted_mps, self._allowed_mps(pose, self.following_gap))
        self._set_brake_lamps(wanted_mps < max(self.speed_mps - 0.5, 0.1))
        if not self.instant_speed:
            drag_mps2 = vehicle.drag_mps2(self.speed_mps, 0.0)
            slowest_mps = self.speed_mps - (vehicle.brake_mps2(self.speed_mps, BRAKE) + drag_mps2) * TICK_S
            fastest_mps = self.speed_mps + max(vehicle.drive_mps2(THROTTLE) - drag_mps2, 0.5) * TICK_S
            wanted_mps = min(max(wanted_mps, slowest_mps), fastest_mps)
        self.speed_mps = wanted_mps
        heading = pose.get_forward_vector()
        self.actor.set_target_velocity(
            carla.Vector3D(heading.x * wanted_mps, heading.y * wanted_mps, velocity.z)
        )
        throttle, _ = vehicle.pedals(wanted_mps, 0.0)
        self.actor.apply_control(carla.VehicleControl(throttle, self._steer(pose), float(not wanted_mps)))

    def touches(self, other: carla.Actor) -> bool:
        poses = [self._stage.actor_pool.pose(actor) for actor in (self.actor, other)]
        if poses[0].location.distance(poses[1].location) > 7:
            return False
        return bool(_outline(self.actor, poses[0]).distance(_outline(other, poses[1])) < TOUCHING_M)

    def _steer(self, pose: carla.Transform) -> float:
        """The steering command, by pure pursuit."""
        x_m, y_m = self.path.line.at(self.along_m + LOOKAHEAD_M + LOOKAHEAD_S * self.speed_mps).tolist()
        x_m, y_m = x_m - pose.location.x, y_m - pose.location.y
        bearing_rad = math.atan2(y_m, x_m) - math.radians(pose.rotation.yaw)
        curvature_per_m = 2 * math.sin(bearing_rad) / max(math.hypot(x_m, y_m), 0.1)
        return vehicle.steer_for(curvature_per_m * self._half_length_m / vehicle.HALF_LENGTH_M)

    def _allowed_mps(self, pose: carla.Transform, following_gap: FollowingGap) -> float:
        actor_pool, reach_m = (
            self._stage.actor_pool,
            following_gap.distance_m + following_gap.time_s * self.speed_mps,
        )
        allowed_mps = math.inf
        for other in actor_pool.actors.values():
            if other.id == self.actor.id or not other.type_id.startswith("vehicle."):
                continue
            there = actor_pool.pose(other)
            offset, half_m = there.location - pose.location, other.bounding_box.extent
            if offset.length() > reach_m + self._half_length_m + half_m.x or abs(offset.z) > 3:
                continue
            along_m, right_m = self.path.line.project(
                there.location.x, there.location.y, self.along_m, reach_m + 10
            )
            askew_rad = math.radians(there.rotation.yaw) - float(self.path.line.yaw_rad(along_m))
            across_m = half_m.x * abs(math.sin(askew_rad)) + half_m.y * abs(math.cos(askew_rad))
            if along_m > self.along_m + self._half_length_m and abs(right_m) < self._half_width_m + across_m:
                # One who can change speed at once falls in behind, where the others would brake.
                onward_mps = max(other.get_velocity().dot(pose.get_forward_vector()), 0.0)
                allowed_mps = min(allowed_mps, onward_mps if self.instant_speed else 0.0)
        return allowed_mps

    def _set_brake_lamps(self, braking: bool) -> None:
        if braking != self._braking:
            self._braking = braking
            others = int(self.actor.get_light_state()) & ~int(LAMPS.Brake)
            self.actor.set_light_state(LAMPS(others | int(LAMPS.Brake) * braking))


def flow(
    scenario: Scenario,
    path: LanePath,
    speed_mps: float,
    gaps_m: Interval,
    following_gap: FollowingGap | None = None,
    filled: bool = False,
    models: Sequence[str] | None = None,
) -> Behaviour:
    """Sends an endless stream of vehicles along a path.

    Without `following_gap` they hold their speed until one touches the ego. A `filled` path has vehicles all
    along it from the start.
    """
    stage, drivers = scenario.stage, list[Driver]()
    choices = stage.actor_pool.cars() if models is None else models
    holds_speed = following_gap is None
    dark = stage.actor_pool.world.get_weather().sun_altitude_angle < 15

    def draw_m() -> float:
        return max(scenario.chance.uniform(gaps_m.low, gaps_m.high), SHORTEST_GAP_M)

    def add(along_m: float) -> bool:
        spot = path.pose(along_m)
        if spot.location.distance(stage.ego.get_location()) < SHORTEST_GAP_M:
            return False
        if actor := scenario.try_spawn(choices, spot):
            actor.set_light_state(LAMPS(LAMPS.Position | LAMPS.LowBeam) if dark else LAMPS.NONE)
            drivers.append(Driver(stage, actor, path, following_gap, instant_speed=holds_speed))
        return actor is not None

    if filled:
        places_m = [draw_m()]
        while places_m[-1] < path.length_m:
            places_m.append(places_m[-1] + draw_m())
        for along_m in reversed(places_m[:-1]):
            add(along_m)
    gap_m, can_flow = draw_m(), False
    while True:
        if (not drivers or drivers[-1].along_m > gap_m) and add(0.0):
            gap_m = draw_m()
        can_flow = can_flow or bool(drivers) or _has_room(scenario, choices, path.pose(0.0))
        if holds_speed and any(driver.touches(stage.ego) for driver in drivers):
            holds_speed, following_gap = False, DEFAULT_FOLLOWING_GAP
            for driver in drivers:
                driver.following_gap, driver.instant_speed = following_gap, False
        for driver in list(drivers):
            if driver.arrived:
                drivers.remove(driver)
                stage.actor_pool.remove(driver.actor)
            else:
                driver.step(speed_mps)
        yield


def _has_room(scenario: Scenario, models: Sequence[str], spot: carla.Transform) -> bool:
    """Whether a flow has room to start at the spot.

    It is False while an actor may be in the way, since that passes. Raises if the town itself is.
    """
    actor_pool = scenario.stage.actor_pool
    movers = (
        actor for actor in actor_pool.actors.values() if actor.type_id.startswith(("vehicle.", "walker."))
    )
    if any(actor_pool.pose(actor).location.distance(spot.location) < OUT_OF_REACH_M for actor in movers):
        return False
    for model in models:
        if actor := actor_pool.spawn(scenario.model_for(model), lifted(spot, LIFTS_M["vehicle"])):
            actor_pool.remove(actor)
            return True
    raise CannotStage("there is no room for a vehicle where its flow starts")


def cross(stage: Stage, actor: carla.Actor, speed_mps: float, distance_m: float) -> Behaviour:
    """Moves a pedestrian or cyclist straight ahead for as long as that distance takes, then removes it."""
    start = stage.actor_pool.pose(actor)
    if actor.type_id.startswith("walker."):
        actor.apply_control(carla.WalkerControl(start.get_forward_vector(), speed_mps))
        yield from wait(distance_m / speed_mps)
    else:
        cyclist = Driver(
            stage, actor, LanePath.onwards([start.location], start, distance_m), None, instant_speed=True
        )
        yield from first_of(cyclist.drive(speed_mps), wait(distance_m / speed_mps))
    stage.actor_pool.remove(actor)


def _outline(actor: carla.Actor, pose: carla.Transform) -> shapely.Geometry:
    corners = actor.bounding_box.get_world_vertices(pose)
    return shapely.multipoints([(corner.x, corner.y) for corner in corners]).convex_hull
