"""Tests of a user's own driving node, and of our nodes started one by one."""

import json
import math
import sys

import carla
import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import Odometry, Path
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import qos_profile_sensor_data
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Float32, String
from visualization_msgs.msg import MarkerArray
from yaml import safe_load

from driveagent_ros.core.rig import VIEWS
from driveagent_ros.nodes import convert, parameters

from support.command import TOUR, drive, read_json, read_log
from support.ros_graph import FROM_THE_START, LATCHED, ROOT, read_bag, scripted_model, stamp_ns, values
from support.ros_graph import ros as ros

DEFAULTS = ROOT / "config" / "defaults.yaml"


class ManualDriver:
    """Answers ticks from the test itself."""

    def __init__(self, ros, topic):
        self._ros = ros
        self._ticks = ros.listen_json("/driveagent/hero/tick")
        self.publisher = ros.node.create_publisher(String, f"/driveagent/hero/{topic}", 100)

    def tick(self, frame):
        return self._ros.wait_until(lambda: next((t for t in self._ticks if t["frame"] == frame), None))

    def send(self, frame, **fields):
        self.publisher.publish(
            String(data=json.dumps({"episode": self._ticks[0]["episode"], "frame": frame} | fields))
        )

    def send_throttle(self, frame, throttle):
        self.tick(frame)
        self.send(frame, throttle=throttle, steer=0, brake=0)


def short(simulator, decisions):
    return TOUR, "--routes", "straight", "--carla", simulator, "--no-traffic", "--max-decisions", decisions


@pytest.mark.parametrize("command", ["plan", "control"])
def test_the_example_drives_round_a_corner_to_the_end(ros, simulator, command):
    ros.start(sys.executable, ROOT / "examples" / "ros" / f"drive_by_{command}.py")
    output = ros.run("--carla", simulator, "--no-traffic", "--driver", command).finish()
    [record] = read_json(ros.out / "results.json")["_checkpoint"]["records"]
    assert record["scores"]["score_route"] == 100 and not record["infractions"]["outside_route_lanes"]
    assert read_json(ros.out / "run.json")["policy"]["name"] == f"external {command}"
    assert "WARN" not in output and (command == "plan") == bool(read_log(ros.out, "decisions"))


def test_bad_and_absent_controls_are_named_counted_and_brake_the_car(ros, simulator):
    driver, reports = ManualDriver(ros, "control"), ros.listen(DiagnosticArray, "/diagnostics")
    ros.node.create_publisher(String, "/carla/hero/vehicle_control_cmd", 1)
    run = ros.run(*short(simulator, 6), "--driver", "control", "--command-timeout-s", 3)
    for frame in range(10):
        driver.send_throttle(frame, 1.0)
    driver.tick(10)
    driver.send(3, throttle=0.1, steer=0, brake=0)
    driver.send(10, episode="another", throttle=0.2, steer=0, brake=0)
    driver.send(10, throttle=7, steer=0, brake=0)
    # A late answer shows that the node is back, and the world waits for it again.
    driver.send_throttle(12, 0.0)
    driver.send(11, throttle=0.3, steer=0, brake=0)
    for frame in range(13, 60):
        driver.send_throttle(frame, 0.5)
    output, log = run.finish(), read_log(ros.out, "ticks")
    assert [(row["throttle"], row["brake"], row["fallback"]) for row in log[9:12]] == [
        (1, 0, None),
        *[(0, 1, "no control")] * 2,
    ]
    assert log[12]["speed_mps"] < log[10]["speed_mps"] and log[-1]["throttle"] == 0.5
    for warning in (
        "stale control: it is for frame 3",
        "misaddressed control",
        "throttle cannot be 7",
        "Braking: no control",
        "Nothing here reads /carla/hero/vehicle_control_cmd",
    ):
        assert warning in output
    counts = {name: int(value) for name, value in values(reports[-1].status[2]).items()}
    assert counts["absent_controls"] == sum(row["fallback"] == "no control" for row in log)
    assert (
        counts["stale_controls"] >= 2
        and counts["misaddressed_controls"] == counts["unreadable_messages"] == 1
    )
    assert DiagnosticStatus.WARN in [report.status[2].level for report in reports]


def test_an_absent_plan_brakes_the_car_and_one_out_of_turn_does_nothing(ros, simulator):
    driver = ManualDriver(ros, "plan")
    run = ros.run(*short(simulator, 3), "--driver", "plan", "--command-timeout-s", 3)
    go = [["Accelerate", "Straight"]] * 4
    driver.tick(0)
    driver.send(15, plan=go)
    driver.send(0, plan=go)
    output = run.finish()
    assert [row["fallback"] for row in read_log(ros.out, "ticks")] == [None] * 10 + ["no plan"] * 20
    assert [row["problem"] for row in read_log(ros.out, "decisions")] == [None, *["no plan came in time"] * 2]
    assert "Braking: no plan came on /driveagent/hero/plan" in output and "misaddressed plan" in output


def test_by_default_the_world_waits_for_a_slow_node_and_one_that_goes_leaves_no_score(ros, simulator):
    driver = ManualDriver(ros, "control")
    run = ros.run(*short(simulator, 6), "--driver", "control", "--tries", 1)
    driver.send_throttle(0, 1.0)
    ros.wait_until(lambda: "Still waiting for a control" in run.output)
    driver.send_throttle(1, 1.0)
    driver.tick(2)
    ros.node.destroy_publisher(driver.publisher)
    assert "Route straight has no score. The node that published" in run.finish(1)
    assert [row["fallback"] for row in read_log(ros.out, "ticks")] == [None, None]


def test_a_plan_sent_once_reaches_a_controller_that_discovers_its_sender_late(ros, simulator):
    driver, _in_the_controllers_place = ManualDriver(ros, "plan"), ManualDriver(ros, "control")
    run = ros.run(*short(simulator, 1), "--driver", "plan", "--no-start-nodes", "--command-timeout-s", 60)
    driver.tick(0)
    driver.send(0, plan=[["Accelerate", "Straight"]] * 4)
    ros.start_node("controller")
    run.finish()
    assert [row["fallback"] for row in read_log(ros.out, "ticks")] == [None] * 10


def matrix(position, quaternion):
    result = np.eye(4)
    result[:3, :3] = Rotation.from_quat([quaternion.x, quaternion.y, quaternion.z, quaternion.w]).as_matrix()
    result[:3, 3] = position.x, position.y, position.z
    return result


def test_a_known_point_lands_on_its_pixel_in_all_six_views(ros, simulator):
    driver, odometry = ManualDriver(ros, "control"), ros.listen(Odometry, "/carla/hero/odometry")
    images = {view: ros.listen(Image, f"/carla/hero/rgb_{view}/image") for view in VIEWS}
    infos = {view: ros.listen(CameraInfo, f"/carla/hero/rgb_{view}/camera_info") for view in VIEWS}
    run = ros.run(
        *short(simulator, 2),
        "--driver",
        "control",
        "--decide-every",
        0.05,
        "--bag",
        "--command-timeout-s",
        600,
    )
    driver.tick(0)
    # One small thing in the air for each camera, off its axis, placed in CARLA's own frame.
    host, port = simulator.split(":")
    world = carla.Client(host, int(port)).get_world()
    ego = ros.wait_until(lambda: odometry)[0].pose.pose
    facing_deg = -math.degrees(2 * math.atan2(ego.orientation.z, ego.orientation.w))
    blueprint, centres = world.get_blueprint_library().find("static.prop.constructioncone"), {}
    for view, right_deg in zip(VIEWS, (-47, -12, 64, -100, 200, 117), strict=True):
        angle = math.radians(facing_deg + right_deg)
        spot = carla.Location(
            ego.position.x + 5.5 * math.cos(angle), -ego.position.y + 5.5 * math.sin(angle), 2.0
        )
        prop = world.spawn_actor(blueprint, carla.Transform(spot))
        centres[view] = spot + prop.bounding_box.location
    driver.send_throttle(0, 0.0)
    driver.send_throttle(1, 0.0)
    run.finish()
    bag = read_bag(ros.out)
    links = {
        link.child_frame_id: link for link in [*bag["/tf_static"][0].transforms, *bag["/tf"][1].transforms]
    }

    def in_map(frame):
        link = links.get(frame)
        if frame == "map":
            return np.eye(4)
        return in_map(link.header.frame_id) @ matrix(link.transform.translation, link.transform.rotation)

    assert in_map("hero") == pytest.approx(matrix(ego.position, ego.orientation), abs=1e-3)
    assert [links[frame].header.frame_id for frame in ("odom", "base_link", "hero/imu")] == [
        "map",
        "odom",
        "hero",
    ]
    for view, centre in centres.items():
        before, after = ros.wait_until(lambda: len(images[view]) > 1 and images[view])  # noqa: B023
        point = np.linalg.inv(in_map(after.header.frame_id)) @ (centre.x, -centre.y, centre.z, 1)
        u, v, w = np.reshape(infos[view][1].p, (3, 4)) @ point
        changed = cv2.absdiff(convert.rgb_array(before), convert.rgb_array(after)).max(axis=2) > 25
        left, top, width, height = cv2.boundingRect(changed[:450].astype(np.uint8))
        assert w > 0 and abs(u / w - 800) > 100 and stamp_ns(after) == stamp_ns(infos[view][1])
        assert (u / w, v / w) == pytest.approx((left + width / 2, top + height / 2), abs=8), view


def ask(ros, node, service, name, **fields):
    client = ros.node.create_client(service, f"{node}/{name}")
    ros.wait_until(client.service_is_ready)
    future = client.call_async(service.Request(**fields))
    ros.wait_until(future.done)
    return future.result()


def declared(ros, node):
    names = ask(ros, node, ListParameters, "list_parameters").result.names
    names = [name for name in names if not name.startswith(parameters.BUILT_IN)]
    descriptors = ask(ros, node, DescribeParameters, "describe_parameters", names=names).descriptors
    assert all(descriptor.description for descriptor in descriptors)
    found = ask(ros, node, GetParameters, "get_parameters", names=names).values
    return dict(zip(names, map(parameter_value_to_python, found), strict=True))


def test_the_file_of_defaults_is_current():
    assert DEFAULTS.read_text() == parameters.defaults_yaml(), (
        f"Run: python -m {parameters.__name__} > {DEFAULTS}"
    )


@pytest.mark.parametrize("order", [("bridge", "agent", "controller"), ("agent", "controller", "bridge")])
def test_nodes_start_in_any_order_renamed_and_drive_as_one_process_does(ros, simulator, order):
    shared = "--params-file", DEFAULTS, "-r", "__ns:=/car", "-r", "driveagent/hero/control:=pedals"
    given = {
        "bridge": {
            "route_file": str(TOUR),
            "routes": "straight",
            "carla": simulator,
            "max_decisions": 4,
            "out": str(ros.out),
        },
        "agent": {},
        "controller": {},
    }
    pedals, started = ros.listen_json("/car/pedals", FROM_THE_START), {}
    defaults = safe_load(DEFAULTS.read_text())["/**"]["ros__parameters"]
    for name in order:
        given[name] |= {"policy": "expert"}
        started[name] = ros.start_node(name, *shared, **given[name])
        if name == order[-1]:
            break
        # Its services answer once it is up.
        found = declared(ros, f"/car/{name}")
        assert found.items() <= (defaults | given[name] | {"rules": "bench2drive"}).items()
        assert ("seed" in found) == (name != "controller")
    output = started["bridge"].finish()
    direct = ros.folder / "direct"
    expected = drive(
        direct,
        TOUR,
        "--routes",
        "straight",
        "--carla",
        simulator,
        "--max-decisions",
        4,
        "--policy",
        "expert",
        "--transport",
        "direct",
    )
    for over_ros, in_one in zip(read_log(ros.out, "ticks"), read_log(direct, "ticks"), strict=True):
        differing = [name for name in over_ros | in_one if over_ros.get(name, ...) != in_one.get(name, ...)]
        assert not differing, f"at frame {in_one['frame']}"
    # The extreme of late discovery: these begin to listen when the drive is over.
    plans, thoughts = (
        ros.listen_json(f"/car/driveagent/hero/{name}", FROM_THE_START) for name in ("plan", "reasoning")
    )
    for heard, every in (pedals, 1), (plans, 10), (thoughts, 10):
        ros.wait_until(lambda: heard and heard[-1]["frame"] == 40 - every)  # noqa: B023
        assert {row["frame"] for row in heard} == set(range(0, 40, every))
    assert output.splitlines()[-5:-1] == expected.splitlines()[-5:-1] and (ros.out / "report.html").exists()


def test_an_agent_node_that_goes_is_a_fault_and_its_route_starts_again_when_it_is_back(ros, simulator):
    controls = ros.listen_json("/driveagent/hero/control")
    run = ros.run(
        *short(simulator, 1000), "--no-start-nodes", "--command-timeout-s", 3, "--viewer-every", 100, "--bag"
    )
    ros.start_node("controller")
    agent = ros.start_node("agent", policy="blind")
    first = ros.wait_until(lambda: controls)[0]["episode"]
    agent.stop()
    ros.wait_until(lambda: "The agent node has gone. Route straight starts again" in run.output)
    ros.start_node("agent", policy="blind")
    ros.wait_until(lambda: controls[-1]["episode"] != first and controls[-1]["frame"] > 5)
    run.stop()
    assert not any(control["fallback"] for control in controls)
    # Ctrl-C leaves a whole bag.
    assert len(read_bag(ros.out)["/clock"]) >= controls[-1]["frame"] and "Traceback" not in run.output


def test_a_controller_of_the_users_in_place_of_ours_is_a_caveat(ros, simulator):
    driver = ManualDriver(ros, "control")
    run = ros.run(*short(simulator, 1), "--no-start-nodes", "--command-timeout-s", 60)
    ros.start_node("agent", policy="blind")
    for frame in range(10):
        driver.send_throttle(frame, 0.5)
    assert "Route straight: The controller node was replaced by one of the user's." in run.finish()


def test_a_late_subscriber_gets_the_map_the_route_and_the_markers(ros, simulator):
    driver = ManualDriver(ros, "control")
    ros.run(*short(simulator, 2), "--driver", "control", "--command-timeout-s", 600)
    driver.send_throttle(0, 0.0)
    driver.tick(1)
    for kind, topic in (
        (MarkerArray, "driveagent/hero/map"),
        (MarkerArray, "driveagent/hero/markers"),
        (Path, "carla/hero/waypoints"),
    ):
        ros.listen(kind, topic, LATCHED)
    ros.wait_until(lambda: all(ros.received.values()))
    assert "ego" in {marker.ns for marker in ros.received["driveagent/hero/markers"][0].markers}


def test_the_agent_alone_takes_cameras_as_they_come(ros):
    """Two cameras of other sizes: one best-effort and BGR, one JPEG alone, with stamps 20 ms apart."""
    ros.env |= scripted_model(ros.folder)
    thoughts = ros.listen_json("/driveagent/hero/reasoning")
    drawn = ros.listen(MarkerArray, "/driveagent/hero/markers", LATCHED)
    front = ros.node.create_publisher(Image, "/usb/image_raw", qos_profile_sensor_data)
    back = ros.node.create_publisher(CompressedImage, "/rear/compressed", 5)
    speed = ros.node.create_publisher(Float32, "/carla/hero/speedometer", 5)
    renamed = "-r", "carla/hero/rgb_front/image:=/usb/image_raw", "-r", "carla/hero/rgb_back/image:=/rear"
    agent = ros.start_node(
        "camera_agent", *renamed, model='"scripted:"', mode="text", views='"front,back"', frame="base_link"
    )
    stamps_ns = iter(range(10**18, 2 * 10**18, 10**8))

    def film():
        stamp = next(stamps_ns)
        speed.publish(Float32(data=10.0))
        front.publish(Image(encoding="yuv422", data=b"0"))
        message = convert.image(convert.header(stamp), np.full((48, 64, 3), (0, 0, 200), np.uint8))
        message.encoding = "bgr8"
        front.publish(message)
        back.publish(
            convert.compressed_image(
                convert.header(stamp + 20_000_000), np.full((60, 60, 3), (0, 100, 0), np.uint8)
            )
        )
        return len(thoughts) > 3 and drawn and "its encoding is 'yuv422'" in agent.output

    ros.wait_until(film)
    text = thoughts[-1]["text"]
    assert text.count("[200, 0, 0]") == text.count("[0, 100, 0]") == 1 and text.count("[0, 0, 0]") == 4
    assert "Speed: 36.0 km/h" in text and min(np.diff([thought["time_s"] for thought in thoughts])) >= 0.499
    assert {marker.header.frame_id for marker in drawn[-1].markers} == {"base_link"}


def test_bad_parameters_end_a_node_with_one_message(ros):
    cases = {
        "The parameter decide_every cannot be 0.33": ros.start_node("bridge", decide_every=0.33),
        "nowhere.xml": ros.start_node("bridge", route_file="nowhere.xml", polcy="blind"),
        "needs the simulator": ros.start_node("camera_agent", policy="expert"),
        "--bag needs --transport ros": ros.run("--bag", "--transport", "direct"),
    }
    for cause, process in cases.items():
        last = process.finish(2).splitlines()[-1]
        assert last.startswith("Error: ") and cause in last and "Traceback" not in process.output
    assert "Did you mean 'policy'?" in cases["nowhere.xml"].output
