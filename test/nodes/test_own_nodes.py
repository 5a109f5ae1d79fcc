"""A user's nodes in place of ours, carla_ros_bridge's command topics, and the replay of such runs."""

import json
import sys

import pytest
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from std_msgs.msg import String

from support.command import TOUR, driveagent, read_json, read_log
from support.ros_graph import DEEP, LATCHED, ROOT, stamp_ns
from support.ros_graph import ros as ros

EXAMPLES = ROOT / "examples" / "ros"


def short(simulator, decisions=3):
    return TOUR, "--routes", "straight", "--carla", simulator, "--no-traffic", "--max-decisions", decisions


def replayed_ticks(ros, simulator):
    """The run's ticks, once a replay has given the same."""
    ticks, done = read_log(ros.out, "ticks"), driveagent("replay", ros.out, "--carla", simulator)
    assert f"is the same, in all {len(ticks)} ticks" in done.stdout, done.stdout + done.stderr
    return ticks


def be_the_agent(ros, **fields):
    decisions = ros.node.create_publisher(String, "/driveagent/hero/decision", 10)
    ros.node.create_publisher(String, "/driveagent/hero/profile", LATCHED).publish(
        String(data='{"policy": "mine", "reads": ["front"]}')
    )

    def on_tick(message):
        if (tick := json.loads(message.data))["decision_due"]:
            answer = {name: tick[name] for name in ("episode", "frame", "time_s")} | fields
            decisions.publish(String(data=json.dumps(answer | {"plan": [["Accelerate", "Straight"]] * 4})))

    ros.node.create_subscription(String, "/driveagent/hero/tick", on_tick, DEEP)
    return ros.listen(Image, "/carla/hero/rgb_front/image", keep=stamp_ns)


@pytest.mark.parametrize("replaced", [["agent"], ["agent", "controller"]])
def test_a_replaced_node_is_recorded_and_its_run_replays(ros, simulator, replaced):
    images = be_the_agent(ros)
    if "controller" in replaced:
        ros.start(sys.executable, EXAMPLES / "drive_by_control.py")
    else:
        ros.start_node("controller")
    ros.run(*short(simulator), "--no-start-nodes", "--latency", 0.2).finish()
    run = read_json(ros.out / "run.json")
    assert (run["replaced_nodes"], run["policy"]["name"]) == (replaced, "mine")
    assert run["sensors"] == ["carla_camera", "carla_speedometer"] and len(set(images)) == 3
    assert read_json(ros.out / "results.json")["conditions"]["replaced nodes"] == ", ".join(replaced)
    assert replayed_ticks(ros, simulator)[-1]["speed_mps"] > 1


def test_in_real_time_a_plan_reaches_a_controller_that_has_not_discovered_the_agent(ros, simulator):
    # With a `sender` it passes for our own agent, whose plans the controller should get directly.
    be_the_agent(ros, sender="ours")
    ros.start_node("controller")
    ros.run(*short(simulator), "--no-start-nodes", "--latency", "realtime").finish()
    first = read_log(ros.out, "decisions")[0]["frame"]
    assert first in {tick["plan_frame"] for tick in read_log(ros.out, "ticks")}


@pytest.mark.parametrize(
    ("example", "flags"), [("control", ["control"]), ("path", ["plan", "--output", "trajectory"])]
)
def test_a_run_by_a_users_controls_or_plans_replays(ros, simulator, example, flags):
    ros.start(sys.executable, EXAMPLES / f"drive_by_{example}.py")
    ros.run(*short(simulator), "--driver", *flags).finish()
    assert read_json(ros.out / "run.json")["replaced_nodes"] == []
    assert replayed_ticks(ros, simulator)[-1]["speed_mps"] > 1


def test_a_node_that_answers_a_camera_with_carla_controls_reverses_and_pulls_the_hand_brake(ros, simulator):
    kind = pytest.importorskip("carla_msgs.msg").CarlaEgoVehicleControl
    commands = iter(
        [kind(throttle=1.0, reverse=True), kind(throttle=1.0, reverse=True), kind(hand_brake=True)]
    )
    publisher = ros.node.create_publisher(kind, "/carla/hero/vehicle_control_cmd", 10)
    ros.node.create_subscription(
        Image, "/carla/hero/rgb_front/image", lambda _: publisher.publish(next(commands)), DEEP
    )
    odometry = ros.listen(Odometry, "/carla/hero/odometry")
    output = ros.run(*short(simulator), "--driver", "control", "--command-timeout-s", 3).finish()
    ticks = replayed_ticks(ros, simulator)
    assert [(row["reverse"], row["hand_brake"]) for row in ticks] == [(True, False)] * 20 + [
        (False, True)
    ] * 10
    assert min(message.twist.twist.linear.x for message in odometry) < -3 and "name no frame" in output


@pytest.mark.parametrize("is_stamped", [False, True])
def test_a_node_with_a_timer_drives_by_ackermann_commands(ros, simulator, is_stamped):
    messages = pytest.importorskip("ackermann_msgs.msg")
    command = messages.AckermannDrive(speed=3.0, steering_angle=0.1)
    command = messages.AckermannDriveStamped(drive=command) if is_stamped else command
    publisher = ros.node.create_publisher(type(command), "/carla/hero/ackermann_cmd", 10)
    ros.node.create_timer(0.03, lambda: publisher.publish(command))
    odometry = ros.listen(Odometry, "/carla/hero/odometry")
    ros.run(*short(simulator, 5), "--driver", "control").finish()
    twist = odometry[-1].twist.twist
    assert twist.linear.x == pytest.approx(3, abs=0.15)
    assert twist.angular.z / twist.linear.x == pytest.approx(0.1 / 2.836, rel=0.05)
