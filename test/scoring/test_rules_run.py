"""A whole run under each rule set: its result file, its report, and `score` on its folder."""

import math
import shutil
from typing import get_args

import carla
import pytest
from pytest import approx

from driveagent_ros.core.settings import RulesName, Settings
from driveagent_ros.episode.callback import EpisodeCallback
from driveagent_ros.harness.run import run
from driveagent_ros.scoring.rules import RULES, SCENARIO_RUNNER

from support.closed_loop import Pilot, bundled
from support.command import TOUR, read_json
from support.result_files import figures

pytest_plugins = ["support.closed_loop"]

OLDER = {"index", "route_id", "status", "infractions", "scores", "meta"}
NEWER = OLDER | {"num_infractions"}
NAMED = NEWER | {"scenario_name", "weather_id", "save_name", "town_name"}


class AllRed(EpisodeCallback):
    def __init__(self, address):
        self._address = address

    def begin(self, briefing):
        host, port = self._address.split(":")
        world = carla.Client(host, int(port)).get_world()
        world.freeze_all_traffic_lights(True)
        for light in world.get_actors().filter("traffic.traffic_light"):
            light.set_state(carla.TrafficLightState.Red)


@pytest.mark.parametrize(
    ("rules", "keys", "values", "penalty"),
    [
        ("leaderboard-1.0", OLDER, 12, 0.7),
        ("leaderboard-2.0", NEWER, 15, 0.7),
        ("leaderboard-2.1", NEWER, 15, 1 / 1.4),
        ("bench2drive", NAMED, 15, 0.7),
        ("longest6", OLDER, 12, 0.7),
    ],
)
def test_blind_runs_a_red_light(simulator, tmp_path, rules, keys, values, penalty):
    out = tmp_path / "run"
    options = {"policy": "blind", "transport": "direct", "traffic": False, "carla": simulator}
    run(
        Settings(route_file=TOUR, routes="signal-straight", rules=rules, out=out, **options),
        callback=AllRed(simulator),
    )
    file = read_json(out / "results.json")
    [record] = file["_checkpoint"]["records"]
    assert (record.keys(), len(file["values"])) == (keys, values)
    assert float(file["values"][0]) == approx(100 * penalty)
    incidents = read_json(out / "routes" / "signal-straight" / "route.json")["incidents"]
    assert math.prod(incident["penalty"] for incident in incidents) == approx(penalty)
    assert f"<b>{rules}</b>" in (out / "report.html").read_text()

    found = figures("score", out)
    assert (found["rules"], found["planned"], found["success_rate"]) == (rules, 1, 0)
    assert (found["driving_score"], found["infractions"]["red_light"]) == (approx(100 * penalty), 1)
    assert found.get("comfort_routes") == (1 if rules == "bench2drive" else None)
    alone = figures("score", shutil.copy(out / "results.json", tmp_path), "--rules", rules)
    assert (alone["recorded_under"], alone["driving_score"]) == ([rules], found["driving_score"])


def test_the_setting_offers_every_rule_set():
    assert get_args(RulesName) == (*RULES, SCENARIO_RUNNER.name)


@pytest.mark.parametrize(("rules", "charged"), [("leaderboard-1.0", False), ("leaderboard-2.0", True)])
def test_the_stop_line_is_narrower_in_1_0(drive, rules, charged):
    pilot = Pilot(10, path=[(0, 0), (10, -1.6), (200, -1.6)])
    route = bundled("signal-straight", first=2, last=6)
    log = drive(route, pilot, prepare=lambda log: log.set_lights("Red"), rules=rules)
    assert log.kinds == ["red_light"] * charged


def test_the_run_names_the_fault(drive):
    def sink(log, row):
        if row["time_s"] == 2:
            log.ego.set_simulate_physics(False)
            log.ego.set_location(log.ego.get_location() - carla.Location(z=10))

    log = drive("straight", Pilot(), seconds=4, each_tick=sink)
    assert log.route_result.status == "Failed - Simulation crashed"
    assert "the ego fell through the road" in log.route_result.fault
