"""Measures a CARLA server, real or embedded, with nothing but the stock client.

Usage: python benchmarks/stock_client.py HOST:PORT

Exits 1 if a value is out of tolerance. docs/results/agreement.md says where the reference comes from.
"""

import argparse
import math
import queue
import random
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import carla
import numpy as np

TICK_S = 0.05
LINCOLN = "vehicle.lincoln.mkz_2020"
SPEEDS_KMH = {
    0.5: {1: 4.6, 2: 8.6, 4: 15.1},
    0.75: {1: 13.1, 2: 24.6, 4: 43.8},
    1.0: {1: 24.0, 2: 42.5, 4: 69.7},
}
"""By throttle, then by seconds from rest."""
BRAKING_M = {20: 0.9, 30: 2.7, 50: 11.3, 70: 23.2}
RADII_M = {0.1: 36.0, 0.3: 12.0, 0.6: 6.1}
TOLERANCE = 0.2
GAP_M = 15.0
DEPTH_TOLERANCE_M = 0.5
CARS = 20


def tick(world: carla.World, duration_s: float) -> None:
    for _ in range(round(duration_s / TICK_S)):
        world.tick()


def straight(world: carla.World) -> carla.Transform:
    """Returns the first spawn point with 120 m of straight road ahead."""
    roads = world.get_map()
    for spot in roads.get_spawn_points():
        end = spot.transform(carla.Location(x=120))
        lane = roads.get_waypoint(spot.location)
        if any(ahead.transform.location.distance_2d(end) < 1 for ahead in lane.next(120)):
            return spot
    raise RuntimeError("The town has no straight of 120 m.")


@contextmanager
def lincoln(world: carla.World, spot: carla.Transform) -> Iterator[carla.Vehicle]:
    car = world.spawn_actor(world.get_blueprint_library().find(LINCOLN), spot)
    try:
        tick(world, 1.0)  # It drops onto its wheels.
        yield car
    finally:
        car.destroy()


def speed_kmh(world: carla.World, spot: carla.Transform, throttle: float, after_s: float) -> float:
    with lincoln(world, spot) as car:
        car.apply_control(carla.VehicleControl(throttle=throttle))
        tick(world, after_s)
        return 3.6 * car.get_velocity().length()


def braking_m(world: carla.World, spot: carla.Transform, from_kmh: float) -> float:
    with lincoln(world, spot) as car:
        car.set_target_velocity(spot.get_forward_vector() * (from_kmh / 3.6))
        start = car.get_location()
        car.apply_control(carla.VehicleControl(brake=1.0))
        tick(world, 5.0)
        return car.get_location().distance(start)


def radius_m(world: carla.World, spot: carla.Transform, steer: float) -> float:
    """Measures the turning radius from a short arc to the left, which stays on the road."""
    with lincoln(world, spot) as car:
        car.apply_control(carla.VehicleControl(throttle=0.5, steer=-steer))
        tick(world, 1.0)
        start = car.get_transform()
        tick(world, 1.0)
        end = car.get_transform()
    turn_rad = math.radians(abs(math.remainder(end.rotation.yaw - start.rotation.yaw, 360)))
    return end.location.distance(start.location) / (2 * math.sin(turn_rad / 2))


def depth_m(world: carla.World, spot: carla.Transform) -> float:
    """Returns the depth that a camera on the front bumper reads for a car whose back is GAP_M away."""
    with lincoln(world, spot) as car:
        half_length_m = car.bounding_box.extent.x
        ahead = carla.Transform(spot.transform(carla.Location(x=GAP_M + 2 * half_length_m)), spot.rotation)
        with lincoln(world, ahead):
            blueprint = world.get_blueprint_library().find("sensor.camera.depth")
            camera = world.spawn_actor(blueprint, carla.Transform(carla.Location(half_length_m, 0, 0.6)), car)
            images: queue.Queue[carla.Image] = queue.Queue()
            camera.listen(images.put)
            for _ in range(10):  # A frame is lost if its socket has yet to connect.
                world.tick()
            image = images.get(timeout=60)
            camera.stop()
            camera.destroy()
    bgra = np.frombuffer(image.raw_data, np.uint8).reshape(image.height, image.width, 4)
    return float(bgra[image.height // 2, image.width // 2, :3] @ [65536, 256, 1]) / (2**24 - 1) * 1000


def run_traffic(client: carla.Client, world: carla.World, ticks: int) -> bool:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    manager = client.get_trafficmanager(port)
    manager.set_synchronous_mode(True)
    manager.set_random_device_seed(0)
    roads, library, choice = world.get_map(), world.get_blueprint_library(), random.Random(0)
    models = [model for model in library.filter("vehicle.*") if model.get_attribute("base_type") == "car"]
    models.sort(key=lambda model: model.id)
    spots = choice.sample(roads.get_spawn_points(), CARS)
    cars = [world.spawn_actor(choice.choice(models), spot) for spot in spots]
    crashed: set[int] = set()
    sensors = [world.spawn_actor(library.find("sensor.other.collision"), carla.Transform(), c) for c in cars]
    for car, sensor in zip(cars, sensors, strict=True):
        sensor.listen(lambda event: crashed.add(event.actor.id))
        car.set_autopilot(True, port)

    driven_m, off_centre_m, tick_s = np.zeros(CARS), 0.0, []
    for _ in range(ticks):
        started_s = time.perf_counter()
        world.tick()
        tick_s.append(time.perf_counter() - started_s)
        driven_m += [car.get_velocity().length() * TICK_S for car in cars]
        for at in (car.get_location() for car in cars):
            off_centre_m = max(off_centre_m, roads.get_waypoint(at).transform.location.distance_2d(at))
    manager.shut_down()
    for sensor in sensors:
        sensor.stop()
    client.apply_batch_sync([carla.command.DestroyActor(actor) for actor in [*sensors, *cars]])

    print(f"\nTraffic Manager: {CARS} cars finished {ticks} ticks")
    print(f"  tick: median {1000 * np.median(tick_s):.1f} ms, longest {1000 * max(tick_s):.0f} ms")
    print(f"  driven by a car: least {driven_m.min():.0f} m, mean {driven_m.mean():.0f} m")
    print(f"  furthest from a lane's centre: {off_centre_m:.2f} m; cars that collided: {len(crashed)}")
    return bool(driven_m.min() > 0)


def measure(client: carla.Client, world: carla.World, ticks: int) -> bool:
    spot = straight(world)
    rows = [
        (f"Throttle {throttle}, km/h after {after_s} s", speed_kmh(world, spot, throttle, after_s), kmh)
        for throttle, speeds in SPEEDS_KMH.items()
        for after_s, kmh in speeds.items()
    ]
    rows += [
        (f"Full brake from {kmh} km/h, m", braking_m(world, spot, kmh), m) for kmh, m in BRAKING_M.items()
    ]
    rows += [(f"Radius at steer {steer}, m", radius_m(world, spot, steer), m) for steer, m in RADII_M.items()]
    print("| Figure | Measured | Reference | Difference |\n|---|---|---|---|")
    for name, measured, reference in rows:
        print(f"| {name} | {measured:.2f} | {reference} | {100 * (measured / reference - 1):+.1f} % |")
    seen_m = depth_m(world, spot)
    print(f"\nDepth of a car {GAP_M:g} m ahead: {seen_m:.2f} m", flush=True)
    return (
        run_traffic(client, world, ticks)
        and all(abs(measured / reference - 1) <= TOLERANCE for _, measured, reference in rows)
        and abs(seen_m - GAP_M) <= DEPTH_TOLERANCE_M
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure a CARLA server with the stock client.")
    parser.add_argument("address", metavar="HOST:PORT")
    parser.add_argument("--town", default="Town01")
    parser.add_argument("--ticks", type=int, default=5000, help="how long the Traffic Manager drives")
    arguments = parser.parse_args()
    host, _, port = arguments.address.rpartition(":")
    if not host or not port.isdecimal() or arguments.ticks < 1:
        parser.error("give an address such as localhost:2000, and at least one tick")
    client = carla.Client(host, int(port), worker_threads=2)
    client.set_timeout(60)
    world = client.load_world(arguments.town)
    found = world.get_settings()
    world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=TICK_S))
    try:
        passed = measure(client, world, arguments.ticks)
    finally:
        world.apply_settings(found)
        time.sleep(0.3)  # The client can abort if it exits just after a sensor stops.
    print("\nPassed" if passed else "\nFailed")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
