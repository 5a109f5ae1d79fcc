"""Whole drives: both transports, the real model, and latency."""

import pytest

from support.command import TOUR, drive, install, read_json, read_log

SLOW = """
import time
from driveagent_ros.policies.blind import Blind

class Slow(Blind):
    def decide(self, frame):
        time.sleep(0.6)
        return super().decide(frame)
"""


def without_timing(decisions):
    return [{k: v for k, v in line.items() if k not in ("latency_s", "time_by_part_s")} for line in decisions]


def by_both_transports(folder, *arguments):
    """Returns what the ROS run printed, once both are known to have driven alike."""
    drive(folder / "direct", *arguments, "--transport", "direct")
    printed = drive(folder / "ros", *arguments, "--transport", "ros")
    assert read_log(folder / "ros", "ticks") == read_log(folder / "direct", "ticks")
    ros, direct = (without_timing(read_log(folder / name, "decisions")) for name in ("ros", "direct"))
    assert ros == direct
    return printed


def arrivals(out):
    """For each plan, the frame on which it was decided and the one on which it came into force."""
    first = {}
    for tick in read_log(out, "ticks"):
        first.setdefault(tick["plan_frame"], tick["frame"])
    return [(decided, came) for decided, came in first.items() if decided is not None]


def test_ros_and_direct_drive_alike_among_traffic_and_under_a_delay(tmp_path):
    by_both_transports(tmp_path, TOUR, "--routes", "signal-left", "--policy", "expert", "--latency", 0.3)
    [record] = read_json(tmp_path / "ros" / "results.json")["_checkpoint"]["records"]
    assert record["scores"]["score_route"] == 100
    assert {came - decided for decided, came in arrivals(tmp_path / "ros")} == {6}
    assert read_json(tmp_path / "ros" / "run.json")["latency"] == 0.3


def test_the_real_model_drives_alike_over_both_and_shows_its_reasoning(tmp_path):
    printed = by_both_transports(tmp_path, "--mode", "text", "--max-decisions", 1)
    [decision] = read_log(tmp_path / "ros", "decisions")
    assert len(decision["plan"]) == 4 and decision["latency_s"] > 0
    assert sum(decision["time_by_part_s"].values()) == pytest.approx(decision["latency_s"], rel=0.2)
    assert decision["text"].partition("<reasoning>")[2].partition("<")[0] in printed
    assert read_json(tmp_path / "ros" / "run.json")["privileged"] == []


def test_a_late_plan_arrives_partly_spent_and_the_car_brakes_between_plans(tmp_path):
    drive(tmp_path, "--policy", "blind", "--transport", "direct", "--latency", 7, "--max-decisions", 2)
    states = {tick["frame"]: tick["fallback"] for tick in read_log(tmp_path, "ticks")}
    assert [states[frame] for frame in (139, 140, 159, 160)] == ["no plan", None, None, "stale plan"]
    assert [line["time_s"] for line in read_log(tmp_path, "decisions")] == [0, 7]


@pytest.fixture(scope="module")
def slow_policy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slow")
    (folder / "slow.py").write_text(SLOW)
    return install(folder, "[driveagent_ros.policies]\nslow = slow:Slow\n")


def drive_slowly(out, env, latency, transport="direct"):
    flags = "--policy", "slow", "--max-decisions", 3, "--no-traffic"
    drive(out, *flags, "--latency", latency, "--transport", transport, env=env)
    return arrivals(out)


def test_the_world_waits_for_a_slow_policy(tmp_path, slow_policy):
    assert drive_slowly(tmp_path, slow_policy, "wait") == [(0, 0), (10, 10), (20, 20)]


def test_measured_latency_charges_each_thought_in_simulated_time(tmp_path, slow_policy):
    plans = drive_slowly(tmp_path, slow_policy, "measured")
    assert len(plans) >= 2
    for (decided, came), line in zip(plans, read_log(tmp_path, "decisions"), strict=False):
        assert 0.6 <= line["latency_s"] <= (came - decided) / 20 < line["latency_s"] + 0.051


@pytest.mark.parametrize("transport", ["direct", "ros"])
def test_in_real_time_the_world_goes_on_while_the_policy_thinks(tmp_path, slow_policy, transport):
    plans = drive_slowly(tmp_path, slow_policy, "realtime", transport)
    assert len(plans) >= 2
    assert all(came > decided for decided, came in plans)


def test_a_route_far_from_the_roads_height_has_a_caveat(tmp_path):
    routes = "".join(
        f'<route id="z{z_m}" town="Gridford"><waypoints><position x="1.75" y="-47.5" z="{z_m}"/>'
        f'<position x="1.75" y="-157.5" z="{z_m}"/></waypoints></route>'
        for z_m in (0, 300)
    )
    (path := tmp_path / "routes.xml").write_text(f"<routes>{routes}</routes>")
    drive(tmp_path / "run", path, "--policy", "blind", "--transport", "direct", "--max-decisions", 1)
    [caveat] = [text for text in read_json(tmp_path / "run/results.json")["caveats"] if "height" in text]
    assert caveat.startswith("Route z300: No waypoint")
