"""The background traffic of several egos in one world."""

import socket
from contextlib import ExitStack

import carla
import pytest

from driveagent_ros.world import autopilot, traffic
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.ego import spawn_ego
from driveagent_ros.world.lane_paths import trace

from support.scenario_fixtures import ROUTES


@pytest.fixture
def two_egos(simulator):
    """The actor pool, and a `Traffic` for each of two egos on different streets."""
    with ExitStack() as stack:
        connection = CarlaConnection(simulator, None)
        stack.callback(connection.release)
        world = connection.open_town("Gridford")
        actor_pool, roads, traffics = ActorPool(connection.client, world), world.get_map(), []
        stack.callback(actor_pool.clear)
        for kind in ("Accident", "AccidentTwoWays"):
            route = DenseRoute(trace(roads.get_waypoint(carla.Location(*ROUTES[kind].keypoints_m[0])), 80))
            ego = spawn_ego(actor_pool, route.transforms[0])
            traffics.append(traffic.Traffic(actor_pool, route, ego, seed=0, ambient=True))
            stack.callback(traffics[-1].close)
        yield actor_pool, *traffics


def test_two_egos_share_a_traffic_manager_and_each_has_its_own_cars(two_egos, monkeypatch):
    monkeypatch.setattr(autopilot, "MAX_CARS", 3)
    actor_pool, first, second = two_egos
    world = actor_pool.world
    start_frame = world.get_snapshot().frame
    first.populate()
    second.populate()
    port = actor_pool.traffic_manager.get(0).get_port()
    assert world.get_snapshot().frame == start_frame + 1
    assert (len(first.cars), len(second.cars)) == (3, 3)

    world.tick()
    first.close()
    for frame in range(20):
        second.advance(frame, 0)
        world.tick()
    background = [car for car in world.get_actors() if car.attributes.get("role_name") == "background"]
    assert {car.id for car in background} == {car.id for car in second.cars}
    assert max(car.get_velocity().length() for car in second.cars) > 1

    second.close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_an_ego_that_ends_early_leaves_the_manager_running_for_one_that_has_no_cars_yet(two_egos):
    actor_pool, first, second = two_egos
    first.populate()
    first.close()
    frame = actor_pool.world.get_snapshot().frame
    second.populate()
    assert second.cars and not first.cars
    assert actor_pool.world.get_snapshot().frame == frame
