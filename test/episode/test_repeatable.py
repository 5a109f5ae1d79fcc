"""Seeds, repetitions, replay from the logs, and the early stop."""

import json
import shutil

import pytest

from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.replay import replay_run
from driveagent_ros.harness.run import run
from driveagent_ros.scoring.analysis.statistics import spread

from support.command import TOUR, driveagent, read_json, read_log
from support.result_files import figures

SHORT = {"route_file": TOUR, "policy": "expert", "transport": "direct", "max_decisions": 12}


@pytest.fixture(scope="module")
def twice(simulator, tmp_path_factory):
    out = tmp_path_factory.mktemp("twice")
    run(Settings(**SHORT, routes="avenue,hard-brake", repetitions=2, seed=3, carla=simulator, out=out))
    return out


def replay(out, simulator, **moved):
    return [(finding.text, finding.differs) for finding in replay_run(out, moved, simulator)]


def test_a_repetition_is_the_next_seed_whatever_was_driven_before(twice, simulator, tmp_path):
    run(Settings(**SHORT, routes="hard-brake", seed=4, carla=simulator, out=tmp_path))
    first, second = (read_log(twice, "decisions", name) for name in ("hard-brake", "hard-brake+rep1"))
    assert [line["text"] for line in first] != [line["text"] for line in second]
    assert read_log(tmp_path, "ticks") == read_log(twice, "ticks", "hard-brake+rep1")


def test_score_and_report_know_the_repetitions(twice):
    found, records = figures("score", twice), read_json(twice / "results.json")["_checkpoint"]["records"]
    scores = [record["scores"]["score_composed"] for record in records]
    assert [record["route_id"][-4:] for record in records] == ["rep0", "rep1"] * 2
    assert (found["planned"], found["scored"], found["comfort_routes"]) == (4, 4, 4)
    assert found["repetitions"]["driving_scores"] == pytest.approx([sum(scores[n::2]) / 2 for n in (0, 1)])
    assert "hard-brake, repetition 1" in (twice / "report.html").read_text()


def test_the_interval_is_students():
    # From a table: t is 4.303 for two degrees of freedom.
    reach = 4.303 * 2 / 3**0.5
    assert spread([48, 50, 52])["interval"] == pytest.approx([50 - reach, 50 + reach], abs=1e-3)
    assert spread([0, 100])["interval"] == [0, 100]


def test_a_replay_is_the_same_until_a_logged_plan_is_changed(twice, simulator, tmp_path):
    out = shutil.copytree(twice, tmp_path / "run")
    lines = read_log(out, "decisions", "avenue+rep1")
    lines[4]["plan"] = [["Stop", "Straight"]] * 4
    (out / "routes/avenue+rep1/decisions.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    done = driveagent("replay", out, "--routes", "avenue", "--carla", simulator)
    same, differs = done.stdout.splitlines()
    assert (done.returncode, same) == (1, "Route avenue is the same, in all 120 ticks.")
    assert differs.startswith("Route avenue, repetition 1 first differs at tick 40: throttle was")


def test_a_replay_names_a_route_file_that_has_changed(twice, simulator, tmp_path):
    (tmp_path / "r.xml").write_text(
        TOUR.read_text()
        .replace('route id="avenue"', 'route id="x"')
        .replace('route id="straight"', 'route id="avenue"')
    )
    notice, first, _ = replay(twice, simulator, route_file=tmp_path / "r.xml", routes="avenue")
    assert notice == ("The route file is not the one that the run had.", False)
    assert first[0].startswith("Route avenue first differs at tick 0: position_m was") and first[1]


@pytest.mark.parametrize("latency", ["measured", "realtime", 0.7])
def test_a_drive_that_depended_on_the_wall_clock_replays_too(simulator, tmp_path, latency):
    options = SHORT | {"max_decisions": 3, "latency": latency, "traffic": False}
    run(Settings(**options, routes="straight", carla=simulator, out=tmp_path))
    ticks = len(read_log(tmp_path, "ticks"))
    assert replay(tmp_path, simulator) == [(f"Route straight is the same, in all {ticks} ticks.", False)]


@pytest.mark.parametrize(("latency", "stopped"), [(60, True), ("wait", False)])
def test_a_stuck_car_is_stopped_on_request_and_the_result_is_marked(simulator, tmp_path, latency, stopped):
    options = SHORT | {"max_decisions": None, "latency": latency, "stop_stuck": 4}
    store = run(Settings(**options, routes="straight", carla=simulator, out=tmp_path))
    assert store.records[0]["status"] == ("Failed - Stopped early as stuck" if stopped else "Completed")
    assert read_json(tmp_path / "results.json")["eligible"] != stopped
    departures = read_json(tmp_path / "run.json")["departures"]
    assert departures == ["Route straight: Ended by --stop-stuck 4, and scored as far as it got."] * stopped
    assert not stopped or len(read_log(tmp_path, "ticks")) == 80
