"""CARLA's Traffic Manager on the embedded server.

Each client is a process of its own, because the Traffic Manager's way to fail is to abort or hang.
"""

import faulthandler
import math
import multiprocessing
import random
import socket
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import carla
import pytest
from carla.command import DestroyActor, FutureActor, SetAutopilot, SpawnActor

from driveagent_ros.world.connection import CarlaConnection

STOCK_CLIENT = Path(__file__).resolve().parents[2] / "benchmarks" / "stock_client.py"
HANG_S = 60
RED = carla.TrafficLightState.Red


def in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(with_hang_timeout, function, *arguments).result()


def with_hang_timeout(function, *arguments):
    faulthandler.enable()
    faulthandler.dump_traceback_later(HANG_S, exit=True)
    return function(*arguments)


def start_manager(client, synchronous=True):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    manager = client.get_trafficmanager(port)
    manager.set_synchronous_mode(synchronous)
    manager.set_random_device_seed(1)
    return manager


def add_cars(client, manager, count):
    world, choice = client.get_world(), random.Random(1)
    models = sorted(world.get_blueprint_library().filter("vehicle.*"), key=lambda model: model.id)
    commands = [
        SpawnActor(choice.choice(models), spot).then(SetAutopilot(FutureActor, True, manager.get_port()))
        for spot in choice.sample(world.get_map().get_spawn_points(), count)
    ]
    return list(world.get_actors([result.actor_id for result in client.apply_batch_sync(commands)]))


def watch_traffic(address):
    """What the cars did at each light and sign, how far they strayed, and how close they came."""
    server = CarlaConnection(address, None)
    world = server.open_town("Gridford")
    roads, manager = world.get_map(), start_manager(server.client)
    cars = add_cars(server.client, manager, 30)
    for car in cars:
        manager.auto_lane_change(car, False)
    waits, passed, off_centre_m, nearest_m = defaultdict(list), [], 0.0, 1000.0
    for frame in range(1200):
        world.tick()
        for car in cars:
            at_light, red = car.is_at_traffic_light(), car.get_traffic_light_state() == RED
            if at_light or red:
                waits[car.id].append((at_light, red, car.get_velocity().length()))
            elif wait := waits.pop(car.id, None):
                was_light, left_on_red, _ = wait[-1]
                passed.append((was_light, left_on_red, min(speed_mps for *_, speed_mps in wait) < 0.1))
        if frame % 10 == 0:
            places = [car.get_location() for car in cars]
            for index, at in enumerate(places):
                off_centre_m = max(off_centre_m, roads.get_waypoint(at).transform.location.distance_2d(at))
                nearest_m = min([nearest_m, *(at.distance(other) for other in places[:index])])
    manager.shut_down()
    server.release()
    return passed, off_centre_m, nearest_m


def test_traffic_keeps_its_lane_and_stops_and_goes_at_lights_and_signs(simulator):
    passed, off_centre_m, nearest_m = in_subprocess(watch_traffic, simulator)
    at_lights = [(on_red, stopped) for is_light, on_red, stopped in passed if is_light]
    at_signs = [stopped for is_light, _, stopped in passed if not is_light]
    assert sum(stopped for _, stopped in at_lights) >= 3
    assert not any(on_red for on_red, _ in at_lights)
    assert len(at_signs) >= 2
    assert all(at_signs)
    assert off_centre_m < 1.0
    assert nearest_m > 2.5


def drive_episodes(address, towns):
    server = CarlaConnection(address, None)
    drives = []
    for town in towns:
        world = server.open_town(town)
        manager = start_manager(server.client)
        cars = add_cars(server.client, manager, 15)
        drives.append([])
        for frame in range(150):
            if frame == 100:  # The manager goes on asking about it.
                cars.pop().destroy()
            world.tick()
            poses = [car.get_transform() for car in cars]
            drives[-1].append([(pose.location.x, pose.location.y, pose.rotation.yaw) for pose in poses])
        manager.shut_down()
    server.release()
    return drives


def test_the_same_calls_give_the_same_drive_whatever_came_before(simulator):
    first, _, again = in_subprocess(drive_episodes, simulator, ["Gridford", "Hillcrest", "Gridford"])
    [elsewhere] = in_subprocess(drive_episodes, simulator, ["Gridford"])
    assert first[20][0] != first[90][0]
    assert first == again == elsewhere


def keep_manager_across_loads(address, synchronous, manager_synchronous):
    host, port = address.split(":")
    client = carla.Client(host, int(port), worker_threads=2)
    client.set_timeout(30)
    client.get_world().apply_settings(carla.WorldSettings(synchronous, False, 0.05))
    manager = start_manager(client, manager_synchronous)
    speeds_mps = []
    for town in ("Hillcrest", "Gridford"):
        world = client.load_world(town, reset_settings=False)
        step = world.tick if synchronous else world.wait_for_tick
        for _ in range(3):  # The manager forgets cars that it is given while it rebuilds its map.
            step()
        cars = add_cars(client, manager, 5)
        for _ in range(300):
            step()
            slowest_mps = min(math.hypot(car.get_velocity().x, car.get_velocity().y) for car in cars)
            if slowest_mps > 2:
                break
        speeds_mps.append(slowest_mps)
        client.apply_batch_sync([DestroyActor(car) for car in cars])
    manager.shut_down()
    world.apply_settings(carla.WorldSettings())
    return speeds_mps


@pytest.mark.parametrize(
    "synchronous", [(True, True), (True, False), (False, False)], ids=["both wait", "world waits", "both run"]
)
def test_a_manager_outlives_load_world(simulator, synchronous):
    assert min(in_subprocess(keep_manager_across_loads, simulator, *synchronous)) > 2


def test_the_stock_client_finds_the_reference_values(simulator, public_data):
    command = [sys.executable, STOCK_CLIENT, simulator, "--ticks", "100"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
