"""Small experiments on a server's car and depth camera, with their values on CARLA.

docs/results/agreement.md says where those come from. The world must be synchronous.
"""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import carla

from driveagent_ros.core.clock import ticks
from driveagent_ros.core.errors import InputError
from driveagent_ros.world.cameras import depth_m
from driveagent_ros.world.ego import LINCOLN
from driveagent_ros.world.sensor_group import SensorGroup, warm_up

SPEEDS_KMH = {
    0.5: {1: 4.6, 2: 8.6, 4: 15.1},
    0.75: {1: 13.1, 2: 24.6, 4: 43.8},
    1.0: {1: 24.0, 2: 42.5, 4: 69.7},
}
"""By throttle, then by seconds from rest."""
BRAKING_M = {20: 0.9, 30: 2.7, 50: 11.3, 70: 23.2}
RADII_M = {0.1: 36.0, 0.3: 12.0, 0.6: 6.1}
TOLERANCE = 0.2
GAP_M, DEPTH_TOLERANCE_M = 15.0, 0.5
STRAIGHT_M = 120


class Trial(NamedTuple):
    name: str
    measured: float
    reference: float

    @property
    def is_near(self) -> bool:
        return abs(self.measured / self.reference - 1) <= TOLERANCE


def straight_road(world: carla.World) -> carla.Transform:
    """The first spawn point with `STRAIGHT_M` of straight road ahead."""
    roads = world.get_map()
    for spot in roads.get_spawn_points():
        end = spot.transform(carla.Location(x=STRAIGHT_M))
        lane = roads.get_waypoint(spot.location)
        if any(ahead.transform.location.distance_2d(end) < 1 for ahead in lane.next(STRAIGHT_M)):
            return spot
    raise InputError(
        f"The town has no straight road of {STRAIGHT_M} m. Choose another --town, such as Town01."
    )


def try_dynamics(world: carla.World, spot: carla.Transform) -> list[Trial]:
    trials = [
        Trial(f"Throttle {throttle}, km/h after {after_s} s", _speed_kmh(world, spot, throttle, after_s), kmh)
        for throttle, speeds in SPEEDS_KMH.items()
        for after_s, kmh in speeds.items()
    ]
    for kmh, braking_m in BRAKING_M.items():
        trials.append(Trial(f"Full brake from {kmh} km/h, m", _braking_m(world, spot, kmh), braking_m))
    for steer, radius_m in RADII_M.items():
        trials.append(Trial(f"Radius at steer {steer}, m", _radius_m(world, spot, steer), radius_m))
    return trials


def depth_ahead_m(world: carla.World, spot: carla.Transform) -> float:
    """The depth that a camera on the front bumper reads for a car whose back is `GAP_M` away."""
    with standing_car(world, spot) as car:
        half_length_m = car.bounding_box.extent.x
        ahead = carla.Transform(spot.transform(carla.Location(x=GAP_M + 2 * half_length_m)), spot.rotation)
        with standing_car(world, ahead):
            blueprint = world.get_blueprint_library().find("sensor.camera.depth")
            camera = world.spawn_actor(blueprint, carla.Transform(carla.Location(half_length_m, 0, 0.6)), car)
            try:
                with closing(SensorGroup({"depth": camera})) as group:
                    # The last tick's image, so that none is arriving when the camera stops.
                    image = group.collect(warm_up(world.tick, group)).get("depth")
            finally:
                camera.destroy()
    return float(depth_m(image)[image.height // 2, image.width // 2]) if image is not None else math.inf


@contextmanager
def standing_car(world: carla.World, spot: carla.Transform) -> Iterator[carla.Vehicle]:
    car = world.spawn_actor(world.get_blueprint_library().find(LINCOLN), spot)
    try:
        _tick(world, 1.0)  # It drops onto its wheels.
        yield car
    finally:
        car.destroy()


def _tick(world: carla.World, duration_s: float) -> None:
    for _ in range(ticks(duration_s)):
        world.tick()


def _speed_kmh(world: carla.World, spot: carla.Transform, throttle: float, after_s: float) -> float:
    with standing_car(world, spot) as car:
        car.apply_control(carla.VehicleControl(throttle=throttle))
        _tick(world, after_s)
        return float(3.6 * car.get_velocity().length())


def _braking_m(world: carla.World, spot: carla.Transform, from_kmh: float) -> float:
    with standing_car(world, spot) as car:
        car.set_target_velocity(spot.get_forward_vector() * (from_kmh / 3.6))
        start = car.get_location()
        car.apply_control(carla.VehicleControl(brake=1.0))
        _tick(world, 5.0)
        return float(car.get_location().distance(start))


def _radius_m(world: carla.World, spot: carla.Transform, steer: float) -> float:
    """The turning radius, from a short arc to the left, which stays on the road."""
    with standing_car(world, spot) as car:
        car.apply_control(carla.VehicleControl(throttle=0.5, steer=-steer))
        _tick(world, 1.0)
        start = car.get_transform()
        _tick(world, 1.0)
        end = car.get_transform()
    turn_rad = math.radians(abs(math.remainder(end.rotation.yaw - start.rotation.yaw, 360)))
    return float(end.location.distance(start.location) / max(2 * math.sin(turn_rad / 2), 1e-6))
