"""Whole runs of drivers that answer with waypoints."""

import re
import shlex
import shutil
import statistics
import sys

import pytest
from carla_driver_interface.policies.route_follower import RouteFollowerPolicy
from carla_driver_interface.server import build_server
from playwright.sync_api import expect

from support.command import drive, driveagent, read_json, read_log
from support.reports import chromium, watched_page
from support.ros_graph import ROOT
from support.ros_graph import ros as ros

pytestmark = pytest.mark.slow
EXAMPLE = ROOT / "examples" / "waypoint_policy.py"


def completion(out):
    [record] = read_json(out / "results.json")["_checkpoint"]["records"]
    assert not record["infractions"]["outside_route_lanes"]
    return record["scores"]["score_route"]


def test_the_guides_example_drives_over_ros_as_it_does_directly_and_is_replayed(tmp_path, simulator):
    guide = (ROOT / "docs" / "guide" / "waypoints.md").read_text()
    code, command = (re.search(rf"```{kind}\n(.*?)```", guide, re.S)[1] for kind in ("python", "sh"))
    assert code in EXAMPLE.read_text() and len((code + command).splitlines()) < 30
    shutil.copy(EXAMPLE, tmp_path)
    words = [*shlex.split(command)[1:], "--carla", simulator, "--small-views", "--decide-every", 1]
    for transport in ("ros", "direct"):
        short = ["--max-decisions", 3] * (transport == "ros")
        done = driveagent(*words, *short, "--transport", transport, "--out", transport, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    over_ros, directly = (read_log(tmp_path / transport, "ticks") for transport in ("ros", "direct"))
    assert completion(tmp_path / "direct") == 100 and over_ros == directly[:60]
    assert statistics.median(row["speed_mps"] for row in directly) == pytest.approx(6, abs=0.5)
    replayed = driveagent("replay", tmp_path / "direct", "--carla", simulator)
    assert replayed.returncode == 0 and "is the same" in replayed.stdout


def test_an_egodriver_takes_a_turn_and_the_report_shows_its_trajectories(tmp_path, simulator):
    server, port = build_server(RouteFollowerPolicy(), host="127.0.0.1", port=0)
    server.start()
    try:
        flags = (
            "--no-traffic",
            "--small-views",
            "--transport=direct",
            "--decide-every=1",
            "--carla",
            simulator,
        )
        drive(tmp_path, "--policy", f"grpc://127.0.0.1:{port}", *flags)
    finally:
        server.stop(0)
    assert completion(tmp_path) == 100
    with chromium() as browser, watched_page(browser) as page:
        page.goto(f"{(tmp_path / 'report.html').as_uri()}#route=demo&t=3")
        expect(page.locator(".waypoints li")).to_have_count(4)
        expect(page.locator("#decision")).to_contain_text("target_speed_mps")
        expect(page.locator("#map .plan polyline")).to_have_count(40)
        drawn, tile = (
            page.locator(selector).bounding_box() for selector in ("#overlay polyline", "#overlay")
        )
        assert drawn["y"] > tile["y"] + tile["height"] / 2 and drawn["height"] > tile["height"] / 4


def test_a_node_drives_round_a_corner_by_paths(ros, simulator):
    ros.start(sys.executable, ROOT / "examples" / "ros" / "drive_by_path.py")
    output = ros.run(
        "--carla", simulator, "--no-traffic", "--driver", "plan", "--output", "trajectory"
    ).finish()
    assert completion(ros.out) == 100 and "WARN" not in output
    assert read_json(ros.out / "run.json")["policy"]["name"] == "external trajectory"


TALKER = """
import json, rclpy
from std_msgs.msg import String
rclpy.init()
node = rclpy.create_node("talker")
plans = node.create_publisher(String, "driveagent/hero/plan", 10)
def answer(message):
    tick = json.loads(message.data)
    said = {"episode": tick["episode"], "frame": tick["frame"], "trajectory": [[2, 6, 0]], "text": "Onwards."}
    if tick["decision_due"]:
        plans.publish(String(data=json.dumps(said)))
node.create_subscription(String, "driveagent/hero/tick", answer, 10)
rclpy.spin(node)
"""


def test_a_node_may_give_waypoints_and_reasons_as_json(ros, simulator):
    ros.start(sys.executable, "-c", TALKER)
    ros.run(
        "--carla", simulator, "--no-traffic", "--driver=plan", "--output=trajectory", "--max-decisions=2"
    ).finish()
    said = [(line["text"], line["trajectory"]) for line in read_log(ros.out, "decisions")]
    assert said == [("Onwards.", [[2, 6, 0]])] * 2
