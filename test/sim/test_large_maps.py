"""What a real server asks of a client in CARLA's large maps, which the embedded server asks too."""

import shutil

import carla
import pytest
from carla import Location, Transform, VehicleControl

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.town_handover import named
from driveagent_ros.core.towns import town_files
from driveagent_ros.world.connection import CarlaConnection

GRIDFORD = town_files(None)["Gridford"]


@pytest.fixture
def server(simulator):
    server = CarlaConnection(simulator, None)
    yield server
    server.release()


def metres_driven(world, roles, active_m=650):
    """How far each car gets in a second. They stand 100 m or more apart."""
    settings = world.get_settings()
    settings.actor_active_distance = active_m
    world.apply_settings(settings)
    first, *others = world.get_map().get_spawn_points()
    spots = first, next(spot for spot in others if spot.location.distance(first.location) > 100)
    blueprint, cars = world.get_blueprint_library().find("vehicle.lincoln.mkz_2020"), []
    for role, spot in zip(roles, spots, strict=False):
        blueprint.set_attribute("role_name", role)
        cars.append(world.spawn_actor(blueprint, spot))
        cars[-1].apply_control(VehicleControl(throttle=1))
    for _ in range(20):
        world.tick()
    driven_m = [car.get_location().distance_2d(spot.location) for car, spot in zip(cars, spots, strict=False)]
    assert [car.is_dormant for car in cars] == [distance_m < 0.01 for distance_m in driven_m]
    return driven_m


@pytest.mark.parametrize(
    ("town", "roles", "active_m", "moves"),
    [
        ("Town12", ["alice"], 650, [False]),
        ("Town12", ["alice_hero", "background"], 650, [True, True]),
        ("Town12", ["ego_vehicle", "background"], 50, [True, False]),
        ("Town05", ["alice", "background"], 50, [True, True]),
    ],
)
def test_a_large_map_is_awake_only_around_a_hero(server, town, roles, active_m, moves):
    server.open_town("Gridford")
    world = server.client.generate_opendrive_world(named(GRIDFORD.read_text(), town), reset_settings=False)
    assert [distance_m > 1 for distance_m in metres_driven(world, roles, active_m)] == moves


def test_a_moved_sign_and_a_lights_timer_reach_the_client(server):
    world = server.open_town("Gridford")
    sign = world.get_actors().filter("traffic.stop")[0]
    lights = world.get_actors().filter("traffic.traffic_light")
    green = next(light for light in lights if light.state == carla.TrafficLightState.Green)
    before_s = green.get_elapsed_time()
    sign.set_transform(Transform(Location(1, 2, 3)))
    world.tick()
    assert sign.get_location() == Location(1, 2, 3)
    assert green.get_elapsed_time() == pytest.approx(before_s + 0.05, abs=1e-4)


def test_a_real_server_that_lacks_a_town_gets_bare_roads_only_by_maps(simulator, tmp_path, monkeypatch):
    shutil.copy(GRIDFORD, tmp_path / "Town12.xodr")
    monkeypatch.setenv("DRIVEAGENT_TOWNS", str(tmp_path))
    installed, chosen = CarlaConnection(simulator, None), CarlaConnection(simulator, tmp_path)
    installed.require_town("Town12")
    assert not chosen.has_only_roads_of("Town12")
    # All that tells the two kinds of server apart.
    installed.is_embedded = chosen.is_embedded = False
    with pytest.raises(InputError, match="AdditionalMaps"):
        installed.require_town("Town12")
    chosen.require_town("Town12")
    assert chosen.has_only_roads_of("Town12")
