"""Measures a CARLA server, real or embedded, with nothing but the stock client.

Usage: python benchmarks/stock_client.py HOST:PORT

Exits 1 if a value is out of tolerance. docs/results/agreement.md says where the reference comes from.
"""

import argparse
import random
import sys
import time

import carla
import numpy as np

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.world import server_trials
from driveagent_ros.world.traffic_manager import free_manager_port

CARS = 20


def run_traffic(client: carla.Client, world: carla.World, ticks: int) -> bool:
    port = free_manager_port()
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
    spot = server_trials.straight_road(world)
    trials = server_trials.try_dynamics(world, spot)
    print("| Figure | Measured | Reference | Difference |\n|---|---|---|---|")
    for name, measured, reference in trials:
        print(f"| {name} | {measured:.2f} | {reference} | {100 * (measured / reference - 1):+.1f} % |")
    seen_m = server_trials.depth_ahead_m(world, spot)
    print(f"\nDepth of a car {server_trials.GAP_M:g} m ahead: {seen_m:.2f} m", flush=True)
    return (
        run_traffic(client, world, ticks)
        and all(trial.is_near for trial in trials)
        and abs(seen_m - server_trials.GAP_M) <= server_trials.DEPTH_TOLERANCE_M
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
