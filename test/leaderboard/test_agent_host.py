"""A user's Leaderboard agent in our harness."""

import itertools
import re
import sys

import carla
import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import town_files
from driveagent_ros.harness.run import run
from driveagent_ros.leaderboard.agent_host import LeaderboardAgentHost, hosted_driver, with_agent_settings
from driveagent_ros.leaderboard.agent_sensors import read_specs
from driveagent_ros.leaderboard.plan import commands
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.world.planner import RoutePlanner

from support.command import TOUR, read_json, read_log
from support.leaderboard_agents import CAMERA, SEEN


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    """Loading an agent puts its folder on the path."""
    monkeypatch.setattr(sys, "path", sys.path.copy())


def agent_file(folder, name):
    path = folder / "my_agent.py"
    path.write_text(
        f"from support.leaderboard_agents import {name}\ndef get_entry_point(): return {name!r}\n"
    )
    return path


@pytest.fixture
def host(simulator, tmp_path):
    def drive_with(name, **settings):
        out = tmp_path / "run"
        given = Settings(
            agent=agent_file(tmp_path, name), carla=simulator, traffic=False, out=out, **settings
        )
        return run(with_agent_settings(given), hosted_driver)

    return drive_with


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


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Unready", r"could not be set up: FileNotFoundError: weights\.pt"),
    ],
)
def test_an_agent_that_cannot_start_leaves_nothing_behind(host, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        host(name, agent_config="weights.pt")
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
        ([CAMERA | {"type": "sensor.camera.depth"}], r"'eye'.*sensor\.camera\.depth"),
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
