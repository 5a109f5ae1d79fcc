"""The package as colcon builds it, started by `ros2 launch`."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
import yaml
from sensor_msgs.msg import Image

from driveagent_ros.core.settings import Settings
from driveagent_ros.nodes import parameters

from support.command import TOUR, read_json, read_log
from support.ros_graph import OBJECTS, ROOT, ros_probe, scripted_model
from support.ros_graph import ros as ros

pytestmark = pytest.mark.skipif(
    not (find_spec("launch_ros") and shutil.which("ros2") and find_spec("colcon")),
    reason="ros2 launch and colcon come with a ROS 2 installation, and none is sourced",
)
SHORT = f"route_file:={TOUR}", "routes:=hard-brake", "max_decisions:=2", "traffic:=false"


@pytest.fixture(scope="module")
def ros2(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "install", "log", "runs")
    shutil.copytree(ROOT, workspace / "src" / "driveagent_ros", ignore=ignored)
    # As documented, so that the executables run on this Python, which has the libraries.
    subprocess.run([sys.executable, "-m", "colcon", "build"], cwd=workspace, check=True)

    def ros2(ros, verb, *arguments):
        script = f'. "{workspace}/install/setup.sh" && exec ros2 "$@"'
        return ros.start("sh", "-c", script, "sh", verb, "driveagent_ros", *arguments)

    return ros2


@pytest.fixture(scope="module")
def driven(ros2, tmp_path_factory):
    with ros_probe(tmp_path_factory.mktemp("driven")) as ros:
        ros.env |= scripted_model(ros.folder)
        ticks = ros.listen_json("/car/driveagent/hero/tick")
        arguments = "model:=scripted:", "tools:=simulator", "bag:=true", "namespace:=car", f"out:={ros.out}"
        ros.output = ros2(ros, "launch", "drive.launch.py", *SHORT, *arguments).finish()
        assert ticks
    return ros


def test_drive_starts_every_node_scores_the_route_and_ends(driven):
    assert read_json(driven.out / "results.json")["_checkpoint"]["progress"] == [1, 1]
    assert [call["failed"] for call in read_log(driven.out, "decisions")[0]["tool_calls"]] == [False, False]
    assert "Driving score" in driven.output and driven.output.count("process has finished cleanly") == 6


def test_replay_plays_the_bag_and_ends(ros2, driven, ros):
    images = ros.listen(Image, "/car/carla/hero/rgb_front/image")
    thoughts = ros.listen_json("/car/driveagent/hero/reasoning")
    arguments = f"recording:={driven.out}", "wait_for:=/car/driveagent/hero/reasoning"
    ros2(ros, "launch", "replay.launch.py", *arguments).finish()
    assert [thought["text"] for thought in thoughts] == [
        row["text"] for row in read_log(driven.out, "decisions")
    ]
    assert len(images) == 2


def test_the_agent_and_its_tools_think_about_the_bag(ros2, driven, ros):
    ros.env |= scripted_model(ros.folder)
    thoughts = ros.listen_json("/car/driveagent/hero/reasoning")
    arguments = f"recording:={driven.out}", "namespace:=car", "model:=scripted:", "loop:=true"
    ros2(ros, "launch", "agent.launch.py", *arguments, "depth_model:=./absent", "detector:=./absent")
    first = ros.wait_until(lambda: thoughts)[0]
    assert first["episode"].startswith("cameras/") and first["tool_calls"][0]["region"]


def test_the_bridge_alone_lets_the_example_drive(ros2, ros):
    ros.start(shutil.which("python3"), ROOT / "examples" / "ros" / "drive_by_plan.py")
    (file := ros.folder / "mine.yaml").write_text(
        "/**:\n  ros__parameters:\n    driver: plan\n    seed: 7\n    decide_every: 2.0\n"
    )
    ros2(
        ros, "launch", "bridge.launch.py", *SHORT, f"params_file:={file}", "seed:=0", f"out:={ros.out}"
    ).finish()
    assert [row["time_s"] for row in read_log(ros.out, "decisions")] == [0, 2]
    assert read_json(ros.out / "run.json")["seed"] == 0 and read_log(ros.out, "ticks")[-1]["speed_mps"] > 3


def test_a_controller_of_the_users_drives_a_rig_that_rviz_is_given(ros2, ros):
    """A script stands in for RViz: it keeps its layout, and stays until the report is there."""
    (rig_file := ros.folder / "objects.json").write_text(json.dumps(OBJECTS))
    prefix, layout = ros.folder / "prefix", ros.folder / "given.rviz"
    for path in ("share/ament_index/resource_index/packages/rviz2", "lib/rviz2/rviz2"):
        (script := prefix / path).parent.mkdir(parents=True)
        script.touch(0o755)
    script.write_text(f'#!/bin/sh\ncp "$2" {layout}\nuntil [ -e {ros.out}/report.html ]; do sleep 1; done\n')
    ros.env["AMENT_PREFIX_PATH"] = f"{prefix}:{os.environ['AMENT_PREFIX_PATH']}"
    ros.start(sys.executable, ROOT / "examples" / "ros" / "drive_by_control.py")
    arguments = f"rig:={rig_file}", "rviz:=true", "policy:=blind", "own_nodes:=controller", f"out:={ros.out}"
    ros2(ros, "launch", "drive.launch.py", *SHORT, *arguments).finish()
    run = read_json(ros.out / "run.json")
    assert (run["replaced_nodes"], run["rig"]["ros_name"]) == (["controller"], "ego_vehicle")
    shown = {each["Name"] for each in yaml.safe_load(layout.read_text())["Visualization Manager"]["Displays"]}
    assert {"lidar", "rear-view"} < shown and "Front" not in shown


def test_the_agent_alone_takes_a_rig_and_a_topic_for_each_of_its_cameras(ros2, ros):
    (rig_file := ros.folder / "objects.json").write_text(json.dumps(OBJECTS))
    ros.env |= scripted_model(ros.folder)
    thoughts, camera = (
        ros.listen_json("/driveagent/hero/reasoning"),
        ros.node.create_publisher(Image, "/usb", 1),
    )
    arguments = "agent.launch.py", f"rig:={rig_file}", "model:=scripted:", "mode:=text"
    ros2(ros, "launch", *arguments, "rgb_front_topic:=/usb")
    red = Image(height=1, width=1, encoding="rgb8", step=3, data=bytes([200, 0, 0]))
    assert "[[200, 0, 0], [0, 0, 0]]" in ros.wait_until(lambda: camera.publish(red) or thoughts)[0]["text"]
    assert "This rig has rgb_front_topic" in ros2(ros, "launch", *arguments, "front_topic:=/usb").finish(1)


def test_two_egos_drive_and_one_warns_the_other(ros2, ros):
    arguments = "policy:=line-of-sight", "seed:=1", "seeds:=1", "messages:=true", f"out:={ros.out}"
    output = ros2(ros, "launch", "team.launch.py", "suite:=hidden-pedestrian", *arguments).finish()
    result = read_json(ros.out / "team.json")
    assert (result["success_rate"], set(result["by_seed"][0]["egos"])) == (100, {"passing", "oncoming"})
    assert any("Told by oncoming" in row["text"] for row in read_log(ros.out, "decisions", "seed1.passing"))
    assert output.count("process has finished cleanly") == 5


def test_the_arguments_mirror_the_flags(ros2, ros):
    shown = ros2(ros, "launch", "drive.launch.py", "--show-args").finish()
    for name in parameters.values(Settings()):
        assert f"'{name}':{os.linesep}        {Settings.model_fields[name].description}" in shown


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("seed:=-1", "seed cannot be"),
        ("polcy:=blind", "Did you mean 'policy'"),
        ("route_file:=no.xml", "no.xml"),
    ],
)
def test_a_bad_argument_fails_the_launch(ros2, ros, argument, cause):
    assert cause in ros2(ros, "launch", "drive.launch.py", "mode:=text", argument).finish(1)


def test_ros2_run_finds_the_executables(ros2, ros):
    assert "Give the parameter recording" in ros2(ros, "run", "replay").finish(2)
