"""AI walkers, which the stock client moves over the navigation mesh that it fetches from the server."""

import re
from contextlib import closing

import carla
import numpy as np
import pytest
from carla import Transform

from driveagent_ros.core.towns import town_files
from driveagent_ros.harness.workers.processes import LISTENING, ProcessGroup

from support.sim_client import SimClient

STEP_S = 0.2
GRIDFORD = town_files(None)["Gridford"].read_text()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with closing(ProcessGroup(tmp_path_factory.mktemp("server"))) as processes:
        yield processes.start("simulator", "driveagent_ros", ["sim", "--port=0"]).wait_for(LISTENING)


@pytest.fixture
def sim(address, tmp_path):
    # The folder holds for every client of this process, and must be set before the first tick.
    carla.Client("127.0.0.1", int(address.split(":")[1]), 1).set_files_base_folder(str(tmp_path))
    sim = SimClient(address)
    sim.load("Gridford")
    yield sim
    sim.close()


def is_on(sim, location, lane_type):
    feet = carla.Location(location.x, location.y, sim.roads.get_waypoint(location).transform.location.z)
    return sim.roads.get_waypoint(feet, False, lane_type) is not None


def start_walker(sim, at, goal):
    walker = sim.world.spawn_actor(sim.blueprint("walker.pedestrian.0016"), Transform(at))
    controller = sim.world.spawn_actor(sim.blueprint("controller.ai.walker"), Transform(), walker)
    sim.world.tick()
    controller.start()
    controller.go_to_location(goal)
    controller.set_max_speed(2.0)
    return walker, controller


def pavements_across_a_street(sim, from_junction_m):
    """Two places that face each other across a street, that far from its end."""
    lane = sim.roads.get_waypoint(sim.start.location).next_until_lane_end(1.0)[-from_junction_m]
    sides = (lane.transform.transform(carla.Location(y=y_m)) for y_m in (5, -12))
    return [sim.roads.get_waypoint(at, True, carla.LaneType.Sidewalk).transform.location for at in sides]


def track_to(sim, walker, goal, within_s):
    sim.world.apply_settings(carla.WorldSettings(True, False, STEP_S))
    track = [walker.get_location()]
    while track[-1].distance_2d(goal) > 1.5:
        assert len(track) * STEP_S < within_s
        sim.world.tick()
        track.append(walker.get_location())
    return track


@pytest.mark.parametrize("town", ["Gridford", "Hillcrest"])
def test_random_places_are_all_over_the_pavements(sim, town):
    sim.load(town)
    places = [sim.world.get_random_location_from_navigation() for _ in range(200)]
    for place in places:
        pavement = sim.roads.get_waypoint(place, False, carla.LaneType.Sidewalk)
        assert place.z == pytest.approx(pavement.transform.location.z + 0.15, abs=0.2)
    assert np.ptp([(place.x, place.y) for place in places], axis=0).min() > 250


@pytest.mark.parametrize("is_painted", [True, False])
def test_a_walker_keeps_to_the_pavement_and_crosses_at_the_junction(sim, is_painted):
    if not is_painted:
        unpainted = re.sub("(?i)crosswalk", "none", GRIDFORD)
        sim.world = sim.client.generate_opendrive_world(unpainted, reset_settings=False)
        assert not sim.world.get_map().get_crosswalks()
    here, there = pavements_across_a_street(sim, 25)
    walker, controller = start_walker(sim, here, there)
    track = track_to(sim, walker, there, 120)
    on_road = [at for at in track if not is_on(sim, at, carla.LaneType.Sidewalk)]
    assert on_road and min(at.distance_2d(here) for at in on_road) > 15
    assert walker.get_velocity().length() == pytest.approx(2, abs=0.3)
    assert walker.get_location().z == pytest.approx(0.15 + walker.bounding_box.extent.z)
    controller.stop()
    sim.tick(0.1)
    assert walker.get_velocity().length() == 0


def test_a_walker_that_may_cross_anywhere_does(sim):
    sim.world.set_pedestrians_cross_factor(1.0)
    here, there = pavements_across_a_street(sim, 80)
    walker, _ = start_walker(sim, here, there)
    assert max(at.distance_2d(here) for at in track_to(sim, walker, there, 60)) < 25


def test_a_walker_that_is_run_over_is_removed(sim):
    here, there = pavements_across_a_street(sim, 80)
    walker, _ = start_walker(sim, here, there)
    car = sim.spawn()
    car.set_transform(Transform(walker.get_location() - carla.Location(z=0.9)))
    sim.tick(9)
    assert sim.world.get_snapshot().has_actor(walker.id)
    sim.tick(2)
    assert not sim.world.get_snapshot().has_actor(walker.id)


def test_the_cached_file_is_named_after_the_towns_contents(sim, tmp_path):
    sim.client.generate_opendrive_world(GRIDFORD, reset_settings=False).tick()
    cached = set(tmp_path.rglob("*.bin"))
    sim.client.generate_opendrive_world(GRIDFORD + "\n", reset_settings=False).tick()
    [file] = set(tmp_path.rglob("*.bin")) - cached
    assert re.search(r"/driveagent/Nav/[0-9a-f]{20}\.bin$", file.as_posix())
    with pytest.raises(RuntimeError, match="there is no file"):
        sim.client.request_file("Nav/Town01.bin")


def test_a_town_with_no_pavement_has_no_random_place(sim):
    sim.load("Ringway")
    assert sim.world.get_random_location_from_navigation() is None


def test_the_server_of_a_run_offers_no_mesh(simulator):
    host, port = simulator.split(":")
    assert carla.Client(host, int(port), worker_threads=2).get_required_files("Nav", False) == []
