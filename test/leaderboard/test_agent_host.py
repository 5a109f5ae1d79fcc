"""A user's Leaderboard agent in our harness."""

import itertools
import re

import carla
import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import town_files
from driveagent_ros.leaderboard.agent_host import LeaderboardAgentHost, with_agent_settings
from driveagent_ros.leaderboard.agent_sensors import read_specs
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.world.planner import RoutePlanner
from driveagent_ros.world.route_commands import commands

from support.command import TOUR, read_json, read_log
from support.leaderboard_agents import CAMERA, SEEN


def test_an_agent_that_steers_by_gnss_completes_a_route_with_a_turn(host, simulator):
    store = host("Follower", agent_config="weights.pt")
    [record] = store.records
    assert record["scores"]["score_route"] == 100
    assert not record["infractions"]["outside_route_lanes"]
    assert SEEN["calls"] == ["init", "plan", "setup", "destroy"]
    assert (SEEN["config"], "{}:{}".format(*SEEN["address"])) == ("weights.pt", simulator)
    (time_s, first), start = SEEN["steps"][0], SEEN["gps"][0][0]
    assert time_s == pytest.approx(0.05)
    assert first["gps"][1][:2] == pytest.approx([start["lat"], start["lon"]], abs=2e-5)
    assert read_json(store.folder / "run.json")["privileged"] == ["my_agent.py (given the world)"]
    assert len(read_log(store.folder, "ticks")) == len(SEEN["steps"])


def test_leaderboard_1_agents_get_their_config_in_the_constructor(host):
    host("Old", agent_config="a.json", max_decisions=1)
    assert (SEEN["calls"], SEEN["config"]) == (["init", "setup", "plan", "destroy"], "a.json")


def test_bench2drive_agents_get_a_name_after_their_config_and_the_world_can_be_withheld(host):
    store = host("Bench2Drive", agent_config="a.py+b.pth", agent_world=False, max_decisions=1)
    assert SEEN["config"].startswith("a.py+b.pth+RouteScenario_demo_rep0_Gridford_T_Junction_1_")
    assert SEEN["address"] == ("", 0)
    assert read_json(store.folder / "run.json")["privileged"] == []


@pytest.mark.parametrize(
    "where", [{}, {"route_file": TOUR, "routes": "straight"}], ids=["scenario", "no scenario"]
)
def test_a_bench2drive_agent_saves_under_the_name_that_is_in_its_record(host, where):
    store = host("SlowToLoad", agent_config="a.py", max_decisions=1, **where)
    [record] = read_json(store.folder / "results.json")["_checkpoint"]["records"]
    assert SEEN["config"] == f"a.py+{record['save_name']}"


@pytest.mark.parametrize("name", ["Garage", "GarageSubclass"])
def test_carla_garages_agents_are_called_as_by_its_evaluator(host, name):
    store = host(name, agent_config="model", traffic=name == "Garage", max_decisions=2, decide_every=0.5)
    assert SEEN["calls"] == ["init", "plan", "setup", "destroy"]
    assert SEEN["init"] == (SEEN["config"], SEEN["route_name"])
    assert SEEN["config"] == "model"
    assert re.fullmatch(r"demo_route0(_\d\d){5}", SEEN["route_name"])
    assert SEEN["manager"] is (carla.TrafficManager if name == "Garage" else type(None))
    assert SEEN["listed"] == {
        "gps": "sensor.other.gnss",
        "imu": "sensor.other.imu",
        "speed": None,
        "map": None,
    }
    assert SEEN["interface"].types["map"] == "sensor.opendrive_map"
    assert [number for number, (_, step) in enumerate(SEEN["steps"]) if "map" in step] == [0, 10]
    assert SEEN["results"] == store.records[0] | {"timestamp": SEEN["route_name"]}


def test_without_the_world_an_agent_gets_no_traffic_manager_and_no_actor(host):
    host("Garage", agent_world=False, traffic=True, max_decisions=1, decide_every=0.5)
    assert SEEN["manager"] is type(None)
    assert set(SEEN["listed"].values()) == set(SEEN["interface"].actors.values()) == {None}


@pytest.mark.parametrize("collects_data", [False, True])
def test_agents_of_the_leaderboard_1_forks_get_what_those_add(host, monkeypatch, collects_data):
    monkeypatch.setenv("DATAGEN", str(int(collects_data)))
    host("OldGarage", agent_config="model", max_decisions=1, decide_every=0.5)
    (config, route, cfg), agent = SEEN["init"], SEEN["agent"]
    assert (config, cfg) == ("model", None)
    assert route == 0 if collects_data else route.startswith("demo_route0_")
    for (waypoint, option), (transform, command) in zip(SEEN["waypoints"], SEEN["world"], strict=True):
        assert (waypoint.transform.location.distance_2d(transform.location), option) == (0, command)
    assert (agent.town_id, agent.scenario_cofing_name) == ("Gridford", "RouteScenario_demo")
    assert agent.sampled_scenarios[0]["name"] == "T_Junction"
    assert list(agent.sampled_scenarios[0]["trigger_position"]) == ["x", "y", "z"]


def test_an_agents_own_optional_parameters_keep_their_defaults(host):
    host("OwnOptions", max_decisions=1, decide_every=0.5)
    assert SEEN["options"] == [False, False]


def test_readings_have_the_official_form_and_reverse_works(host):
    host("Reverser", max_decisions=2)
    steps = [input_data for _, input_data in SEEN["steps"]]
    assert [number for number, step in enumerate(steps) if "map" in step] == [0, 10]
    assert "<OpenDRIVE" in steps[0]["map"][1]["opendrive"]
    assert len({frame for frame, _ in steps[0].values()}) == 1
    image = steps[-1]["eye"][1]
    assert image.shape == (32, 64, 4)
    assert image[0, 32, 0] > image[0, 32, 2], "the sky is blue, and blue comes first"
    assert steps[-1]["speed"][1]["speed"] < -3


@pytest.mark.parametrize(
    ("name", "message"),
    [("Crasher", "not to blame .*leaderboard_agents.py, line"), ("NotANumber", "finite"), ("Silent", "None")],
)
def test_a_crash_ends_the_route_and_not_the_run(host, name, message):
    store = host(name, route_file=TOUR, routes="straight,avenue" if name == "Crasher" else "straight")
    for record, summary in zip(store.records, store.finished.values(), strict=True):
        assert record["status"] == "Failed - Agent crashed"
        assert (record["scores"]["score_route"] > 0) == (name == "Crasher")
        assert re.search(message, summary.other_caveats[0])
    assert len(store.records) == 1 + (name == "Crasher")
    assert SEEN["calls"][-1] == "destroy"


def test_an_agent_that_cannot_start_leaves_nothing_behind(host, tmp_path):
    with pytest.raises(InputError, match=r"could not be set up: FileNotFoundError: weights\.pt"):
        host("Unready", agent_config="weights.pt")
    assert not (tmp_path / "run").exists()


def test_our_map_track_agent_drives_on_the_tracks_sensors(host):
    [record] = host("MapTrackWrapper", agent_config="blind").records
    assert record["scores"]["score_route"] == 100
    assert not record["infractions"]["outside_route_lanes"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import leaderboard.autoagents.no_such", "carla-simulator/leaderboard to PYTHONPATH"),
        ("import srunner.no_such", "scenario_runner to PYTHONPATH"),
        ("import agents.no_such", "PythonAPI/carla folder"),
        ("def broken(:", "SyntaxError.*line 1"),
        ("", "has no get_entry_point"),
        ("def get_entry_point(): return 'Ghost'", "'Ghost', which is not a class"),
    ],
)
def test_a_bad_agent_file_is_explained(tmp_path, source, message):
    (path := tmp_path / "bad_agent.py").write_text(source)
    with pytest.raises(InputError, match=message):
        LeaderboardAgentHost(Settings(agent=path))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (None, "list of dicts"),
        ([CAMERA, CAMERA], "two sensors with the id 'eye'"),
        ([CAMERA | {"fov": None}], "'eye'.*needs width, height and fov"),
        ([CAMERA | {"x": float("nan")}], "'eye'.*x cannot be nan"),
        ([CAMERA | {"type": "sensor.camera.dvs"}], r"'eye'.*sensor\.camera\.dvs.*sensor\.camera\.rgb"),
        ([{"type": "sensor.camera.depth", "id": "eye"}], "'eye'.*needs width, height and fov"),
        ([{"type": "sensor.lidar.ray_cast", "id": "roof", "rotation_frequency": 0}], "'roof'.*cannot be 0"),
    ],
)
def test_a_bad_sensor_is_named(entries, message):
    with pytest.raises(InputError, match=message):
        read_specs(entries)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": __file__, "policy": "expert"}, "--policy expert"),
        ({"agent": __file__, "transport": "ros"}, "--transport ros"),
        ({"agent": __file__, "latency": 0.5}, "--latency 0.5"),
        ({"agent": "no_such.py"}, "no agent file at no_such.py"),
        ({"agent_config": "a.json"}, "need --agent"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        with_agent_settings(Settings(**settings))


@pytest.mark.parametrize(
    ("route_id", "expected"),
    [("signal-left", "LEFT"), ("signal-right", "RIGHT"), ("signal-straight", "STRAIGHT")],
)
def test_commands_mark_the_junction(route_id, expected):
    assert route_commands(route_id) == ["LANEFOLLOW", expected, "LANEFOLLOW"]


def test_commands_mark_a_lane_change():
    assert {"CHANGELANELEFT", "CHANGELANERIGHT"} & set(route_commands("lane-change"))


def route_commands(route_id):
    [route] = read_routes(TOUR, route_id)
    planner = RoutePlanner(carla.Map(route.town, town_files(None)[route.town].read_text()))
    waypoints = planner.plan([carla.Location(*point_m) for point_m in route.keypoints_m])
    return [option.name for option, _ in itertools.groupby(commands(waypoints))]
