"""Our agent on what the MAP track gives it."""

import math

import carla
import numpy as np
import pytest

from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.geodesy import Mercator
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import town_files
from driveagent_ros.leaderboard import map_queries
from driveagent_ros.leaderboard.agent_sensors import read_specs
from driveagent_ros.leaderboard.gnss import InverseProjection, client_projection, leaderboard_projection
from driveagent_ros.leaderboard.localiser import Localiser
from driveagent_ros.leaderboard.map_track_agent import MapTrackAgent
from driveagent_ros.policies.blind import Blind
from driveagent_ros.policies.runner import BUILT_IN
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.signals import find_signals
from driveagent_ros.world.town_map import TownMap

from support.command import TOUR

GRIDFORD = town_files(None)["Gridford"].read_text()
PROJECTIONS = [leaderboard_projection, client_projection]


@pytest.fixture(scope="module")
def town_map():
    return TownMap("Gridford", carla.Map("Gridford", GRIDFORD))


def dense_route_of(town_map, route_id):
    [route] = read_routes(TOUR, route_id)
    return DenseRoute(town_map.planner.plan([carla.Location(*point_m) for point_m in route.keypoints_m]))


def test_mercator_gives_the_values_of_the_0_9_15_client():
    assert Mercator(49, 8).project(1000, 3000) == pytest.approx((48.973043250, 8.013692598), abs=1e-9)


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_a_fix_far_out_in_a_northern_town_is_located_to_a_centimetre(projection):
    project = projection(carla.Map("North", GRIDFORD.replace("+lat_0=0 +lon_0=0", "+lat_0=49 +lon_0=8")))
    assert project(0, 0) == pytest.approx((49, 8))
    assert InverseProjection(project).locate(*project(-7000, 6000)) == pytest.approx([-7000, 6000], abs=0.01)


@pytest.mark.parametrize("projection", PROJECTIONS)
@pytest.mark.parametrize("start_y_m", [0.1, -200.0])
def test_noisy_fixes_of_either_release_give_the_pose(town_map, projection, start_y_m):
    """Round a circle, with a compass that fails now and then. At y = 0 the start fits both releases."""
    project, noise = projection(town_map.roads), np.random.default_rng(0)
    localiser = Localiser(town_map.roads, carla.Transform(carla.Location(0, start_y_m)))
    speed_mps, rate_rps, at_m, errors_m = 8.0, 0.2, np.array([0.0, start_y_m]), []
    for tick in range(400):
        yaw_rad = rate_rps * tick / 20
        fix = [*(project(*at_m.tolist()) + noise.normal(0, 5e-6, 2)), 0.0]
        compass_rad = math.nan if tick % 7 == 3 else yaw_rad + math.pi / 2
        ego = localiser.update(fix, [0, 0, 9.81, 0, 0, rate_rps, compass_rad], speed_mps, 10.0)
        errors_m.append(math.dist(ego.position_m[:2], at_m * (1, -1)))
        assert math.remainder(ego.yaw_rad + yaw_rad, math.tau) == pytest.approx(0, abs=1e-4)
        travel_rad = yaw_rad + rate_rps / 40 + math.atan(rate_rps * 1.418 / speed_mps)
        at_m += speed_mps / 20 * np.array([math.cos(travel_rad), math.sin(travel_rad)])
    assert max(errors_m[60:]) < 0.35


def test_a_fix_far_from_the_routes_start_is_an_error(town_map):
    fix = [*leaderboard_projection(town_map.roads)(500, 0), 0]
    with pytest.raises(RunError, match="m from the route's start"):
        Localiser(town_map.roads, carla.Transform()).update(fix, [0] * 7, 0, 10)


@pytest.mark.parametrize("route_id", ["signal-left", "signal-right", "signal-straight", "t-junction"])
def test_a_route_downsampled_to_its_junctions_edges_is_planned_again(town_map, route_id):
    dense_route = dense_route_of(town_map, route_id)
    inside = [index for index, waypoint in enumerate(dense_route.waypoints) if waypoint.is_junction]
    downsampled = [dense_route.transforms[index] for index in (0, inside[0], inside[-1], -1)]
    retraced = map_queries.replan_dense_route(town_map, downsampled)
    assert retraced.length_m == pytest.approx(dense_route.length_m, abs=1.5)


def test_the_map_alone_gives_the_simulators_stop_lines_and_speed_limits(town_map, simulator):
    server = CarlaConnection(simulator, None)
    try:
        world = server.open_town("Gridford")
        surveyed = find_signals(world, town_map.roads).stop_lines(town_map.lane_map)
        found = {(line.lane_id, line.is_light): line.along_m for line in map_queries.stop_lines(town_map)}
        assert found == pytest.approx(
            {(line.lane_id, line.is_light): line.along_m for line in surveyed}, abs=1.5
        )
        limits_mps = set()
        for route_id in ("straight", "avenue"):
            dense_route = dense_route_of(town_map, route_id)
            car = world.spawn_actor(
                world.get_blueprint_library().find("vehicle.audi.tt"), dense_route.transforms[0]
            )
            for transform in dense_route.transforms[:20]:
                car.set_transform(transform)
                world.tick()
            limits_mps.add(limit_mps := map_queries.speed_limits_mps(town_map.roads, dense_route)[20])
            assert limit_mps * 3.6 == pytest.approx(car.get_speed_limit(), abs=0.1)
            car.destroy()
        assert len(limits_mps) == 2
    finally:
        server.release()


def test_the_signs_of_carlas_towns_are_read_in_km_h(public_data):
    town = TownMap("Town01", carla.Map("Town01", (public_data / "maps" / "Town01.xodr").read_text()))
    dense_route = DenseRoute(town.planner.plan([carla.Location(392, 320), carla.Location(396, 20)]))
    assert {round(limit * 3.6) for limit in map_queries.speed_limits_mps(town.roads, dense_route)} >= {30, 90}


def test_a_policy_that_reads_truth_is_refused():
    with pytest.raises(InputError, match="no simulator truth, which expert would read"):
        MapTrackAgent(Settings(policy="expert"))


def test_the_sensors_track_is_refused_with_the_reason():
    agent = MapTrackAgent(Settings(policy="blind"))
    assert "needs the lane map" in agent.track_error("SENSORS")
    assert "needs the lane map" in agent.track_error("SENSORS_QUALIFIER")
    assert agent.track_error("MAP") is None


def test_a_policy_with_cameras_gets_six_rgb_views_when_a_decision_is_due(town_map, monkeypatch):
    seen = []

    class Looker(Blind):
        needs_views = True

        def decide(self, frame):
            seen.append((frame.tick.frame, {view: tuple(rgb[0, 0]) for view, rgb in frame.views.items()}))
            return super().decide(frame)

    monkeypatch.setitem(BUILT_IN, "looker", Looker)
    agent, dense_route = MapTrackAgent(Settings(policy="looker")), dense_route_of(town_map, "straight")
    cameras = {spec.id: spec for spec in read_specs(agent.sensors()) if spec.type == "sensor.camera.rgb"}
    assert (cameras["front_left"].y, cameras["front_left"].yaw) == pytest.approx((-0.55, -55))
    assert "four cameras" in agent.track_error("MAP_QUALIFIER")
    start = dense_route.transforms[0]
    agent.begin(GRIDFORD, [start, dense_route.transforms[-1]])
    data = dict.fromkeys(cameras, np.full((2, 2, 4), (1, 2, 3, 255), np.uint8)) | {
        "gnss": [*leaderboard_projection(town_map.roads)(start.location.x, start.location.y), 0],
        "imu": [0] * 6 + [math.radians(start.rotation.yaw + 90)],
        "speed": {"speed": 0.0},
    }
    for frame in range(11):
        control, _ = agent.step({name: (frame, reading) for name, reading in data.items()})
    assert seen == [(frame, dict.fromkeys(VIEWS, (3, 2, 1))) for frame in (0, 10)]
    assert control.throttle > 0
