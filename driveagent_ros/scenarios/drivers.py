"""Behaviours that move a scenario's vehicles and pedestrians. The constants are ScenarioRunner's."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import carla

from driveagent_ros.core import vehicle
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.scenarios.behaviours import Behaviour, first_of, wait
from driveagent_ros.scenarios.footprints import Footprint
from driveagent_ros.scenarios.parameters import Interval
from driveagent_ros.scenarios.stage import LIFTS_M, CannotStage, Scenario, Stage
from driveagent_ros.world.actor_pool import lifted
from driveagent_ros.world.lane_paths import ON_PATH_M, STEP_M, LanePath

THROTTLE, BRAKE = 0.75, 0.5
LOOKAHEAD_M, LOOKAHEAD_S = 2.0, 0.3
TOUCHING_M = 0.05
# Smaller changes than these are not sent to the server.
STEER_STEP, SPEED_STEP_MPS = 0.002, 0.02
SHORTEST_GAP_M = 6.0
# No two vehicles whose middles are this far apart can touch.
OUT_OF_REACH_M = 12.0
LAMPS = carla.VehicleLightState


class FollowingGap(NamedTuple):
    """When a driver brakes for a vehicle ahead: at this distance plus this time, from middle to middle."""

    distance_m: float = 5.0
    time_s: float = 1.0
    by_outline: bool = False
    """Whether any part of the vehicle counts. Otherwise its middle must be in the driver's lane."""


DEFAULT_FOLLOWING_GAP = FollowingGap()


class Driver:
    """Drives a scenario's vehicle along a path, whatever the lights and signs say.

    The speed is set directly, so that it is the same for every model and on every server. With
    `instant_speed` it is CARLA's constant velocity, until the vehicle touches the ego. Otherwise it
    accelerates and brakes as a car does.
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
        self._braking = False
        self._constant_mps: float | None = None
        self._control: tuple[float, float, float] | None = None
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
        here = self._stage.footprints.of(self.actor)
        self.along_m, _ = self.path.follow(here.x_m, here.y_m, self.along_m)
        if self.instant_speed and self.touches(self._stage.ego):
            self.instant_speed = False
        if self.following_gap:
            wanted_mps = min(wanted_mps, self._allowed_mps(here, self.following_gap))
        self._set_brake_lamps(wanted_mps < max(self.speed_mps - 0.5, 0.1))
        if self.instant_speed:
            self._hold_speed(wanted_mps)
        else:
            self._approach_speed(wanted_mps, here)
        steer = round(self._steer(here) / STEER_STEP) * STEER_STEP
        control = round(vehicle.pedals(self.speed_mps, 0.0)[0], 2), steer, float(not self.speed_mps)
        if control != self._control:
            self._control = control
            self._stage.commands.append(
                carla.command.ApplyVehicleControl(self.actor.id, carla.VehicleControl(*control))
            )

    def touches(self, other: carla.Actor) -> bool:
        footprints = self._stage.footprints
        return footprints.of(self.actor).is_within(TOUCHING_M, footprints.of(other))

    def _hold_speed(self, wanted_mps: float) -> None:
        self.speed_mps = wanted_mps
        if self._constant_mps is None or abs(wanted_mps - self._constant_mps) > SPEED_STEP_MPS:
            self._constant_mps = wanted_mps
            self.actor.enable_constant_velocity(carla.Vector3D(wanted_mps))

    def _approach_speed(self, wanted_mps: float, here: Footprint) -> None:
        if self._constant_mps is not None:
            self._constant_mps = None
            self.actor.disable_constant_velocity()
        velocity, speed_mps = self.actor.get_velocity(), self.speed_mps
        if velocity.length() < speed_mps - 1.0 and not self._stage.actor_pool.is_awaiting_tick(self.actor):
            speed_mps = velocity.length()  # It has hit something.
        drag_mps2 = vehicle.drag_mps2(speed_mps, 0.0)
        if wanted_mps < speed_mps:
            slowest_mps = speed_mps - (vehicle.brake_mps2(speed_mps, BRAKE) + drag_mps2) * TICK_S
            self.speed_mps = max(wanted_mps, slowest_mps)
        else:
            fastest_mps = speed_mps + max(vehicle.drive_mps2(THROTTLE) - drag_mps2, 0.5) * TICK_S
            self.speed_mps = min(wanted_mps, fastest_mps)
        x_mps, y_mps = self.speed_mps * math.cos(here.yaw_rad), self.speed_mps * math.sin(here.yaw_rad)
        self._stage.commands.append(
            carla.command.ApplyTargetVelocity(self.actor.id, carla.Vector3D(x_mps, y_mps, velocity.z))
        )

    def _steer(self, here: Footprint) -> float:
        """The steering command, by pure pursuit."""
        x_m, y_m = self.path.point(self.along_m + LOOKAHEAD_M + LOOKAHEAD_S * self.speed_mps)
        x_m, y_m = x_m - here.x_m, y_m - here.y_m
        bearing_rad = math.atan2(y_m, x_m) - here.yaw_rad
        curvature_per_m = 2 * math.sin(bearing_rad) / max(math.hypot(x_m, y_m), 0.1)
        return vehicle.steer_for(curvature_per_m * here.half_length_m / vehicle.HALF_LENGTH_M)

    def _allowed_mps(self, here: Footprint, following_gap: FollowingGap) -> float:
        reach_m, allowed_mps = following_gap.distance_m + following_gap.time_s * self.speed_mps, math.inf
        for other, there in self._stage.footprints.of_vehicles():
            if there is here or math.dist(here[:3], there[:3]) > reach_m or abs(there.z_m - here.z_m) > 3:
                continue
            along_m, right_m = self.path.follow(there.x_m, there.y_m, self.along_m)
            if along_m < self.along_m + here.half_length_m:
                continue
            width_m = ON_PATH_M
            if following_gap.by_outline:
                width_m = here.half_width_m + there.half_span_m(
                    float(self.path.line.yaw_rad(along_m)) + math.pi / 2
                )
            if abs(right_m) < width_m:
                # One who can change speed at once falls in behind, where the others would brake.
                velocity = other.get_velocity()
                onward_mps = velocity.x * math.cos(here.yaw_rad) + velocity.y * math.sin(here.yaw_rad)
                allowed_mps = min(allowed_mps, max(onward_mps, 0.0) if self.instant_speed else 0.0)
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
    fills_junctions: bool = True,
) -> Behaviour:
    """Sends an endless stream of vehicles along a path.

    Without `following_gap` they hold their speed until one touches the ego. A `filled` path has vehicles all
    along it from the start, in junctions too if `fills_junctions`.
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

    def is_fit_to_fill(along_m: float) -> bool:
        return fills_junctions or not stage.roads.get_waypoint(path.pose(along_m).location).is_junction

    if filled:
        places_m, along_m = [0.0], draw_m()
        while along_m < path.length_m:
            if is_fit_to_fill(along_m):
                places_m.append(along_m)
                along_m += draw_m()
            else:
                along_m += STEP_M
        for along_m in reversed(places_m):
            add(along_m)
    gap_m, can_flow = draw_m(), False
    while True:
        if (not drivers or drivers[-1].along_m > gap_m) and add(0.0):
            gap_m = draw_m()
        can_flow = can_flow or bool(drivers) or _has_room(scenario, choices, path.pose(0.0))
        if holds_speed and not all(driver.instant_speed for driver in drivers):
            holds_speed, following_gap = False, DEFAULT_FOLLOWING_GAP._replace(by_outline=True)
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
