"""Traffic Manager clients for tests. They run in child processes, which cannot import a test module."""

import faulthandler
import math
import multiprocessing
import random
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

import carla
from carla.command import DestroyActor, FutureActor, SetAutopilot, SpawnActor

from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.traffic_manager import free_manager_port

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
    manager = client.get_trafficmanager(free_manager_port())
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
