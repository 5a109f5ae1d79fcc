"""A rig of the user's over ROS: its topics and frames, and a policy that drives by it."""

import json
import sys

import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, Imu, PointCloud2
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from driveagent_ros.core.rig_file import rig_of
from driveagent_ros.nodes import convert
from driveagent_ros.nodes.rviz.front_view import LINE_RGB
from driveagent_ros.nodes.rviz.layout import fitted

from support.command import TOUR, drive, read_json, read_log
from support.ros_graph import LATCHED, OBJECTS, ROOT, read_bag, ros_probe, stamp_ns, values
from support.ros_graph import ros as ros
from support.rviz_checks import named, shown_by

CAR = "/carla/ego_vehicle"
FRONT_VIEW, MARKERS = "/driveagent/hero/front_view/image", "/driveagent/hero/markers"
POLICY = f"""
import zlib
import numpy as np
from driveagent_ros.core.messages import Thought
from driveagent_ros.core.policy import Policy

class ByLidar(Policy):
    needs_rig = {OBJECTS}
    needs_views = ["rgb_front"]

    def decide(self, frame):
        left_m = np.tanh(frame.sensors["lidar"][:, 1].mean())
        arrays = (frame.views | frame.sensors).items()
        seen = {{name: [str(a.dtype), a.shape, zlib.crc32(a.tobytes())] for name, a in arrays}}
        return Thought(trajectory=[(t, 5 * t, left_m * t / 3) for t in (1, 2, 3)], text=repr(seen))
"""


def short(simulator, decisions=3):
    return TOUR, "--routes", "straight", "--carla", simulator, "--no-traffic", "--max-decisions", decisions


def with_policy(ros):
    (ros.folder / "by_lidar.py").write_text(POLICY)
    return "--policy", "by_lidar:ByLidar"


@pytest.fixture(scope="module")
def driven(tmp_path_factory, simulator):
    """Only the policy knows the rig. Viewers get the lidar more often than the policy does."""
    with ros_probe(tmp_path_factory.mktemp("rig")) as ros:
        for kind, name in (
            (PointCloud2, "lidar"),
            (Image, "rgb_front/image"),
            (Imu, "imu"),
            (Odometry, "odom"),
        ):
            ros.listen(kind, f"{CAR}/{name}")
        ros.listen(Image, FRONT_VIEW)
        ros.listen(MarkerArray, MARKERS, LATCHED)
        ros.listen(String, "/carla/map", LATCHED)
        run = ros.run(*short(simulator), *with_policy(ros), "--bag")
        ros.wait_until(lambda: ros.received[MARKERS])
        ros.publishers = ros.wait_until(lambda: f"{CAR}/radar" in (found := ros.find_publishers()) and found)
        ros.output = run.finish()
    return ros


def test_a_policy_gets_the_same_bits_and_drives_alike_on_both_transports(driven, simulator):
    direct = driven.folder / "direct"
    env = {"PYTHONPATH": ":".join([str(driven.folder), *sys.path])}
    drive(direct, *short(simulator), *with_policy(driven), "--transport", "direct", env=env)
    texts = [[row["text"] for row in read_log(out, "decisions")] for out in (driven.out, direct)]
    assert texts[0] == texts[1] and len(set(texts[0])) == 3 and texts[0][0].count("[") >= 7
    ticks = read_log(driven.out, "ticks")
    assert ticks == read_log(direct, "ticks") and any(abs(row["steer"]) > 1e-3 for row in ticks)
    runs = [read_json(out / "run.json") for out in (driven.out, direct)]
    assert all(runs[0][key] == runs[1][key] for key in ("rig", "privileged", "sensors"))


def test_topics_have_the_names_frames_and_rates_of_the_rig(driven):
    received = driven.received
    for name in ("lidar", "imu", "rgb_front/image"):
        assert received[f"{CAR}/{name}"][0].header.frame_id == f"ego_vehicle/{name.removesuffix('/image')}"
    assert set(np.diff([stamp_ns(cloud) for cloud in received[f"{CAR}/lidar"]])) == {100_000_000}
    assert set(np.diff([stamp_ns(imu) for imu in received[f"{CAR}/imu"]])) == {50_000_000}
    assert received[f"{CAR}/rgb_front/image"][0].encoding == "bgra8"
    assert received[f"{CAR}/odom"][0].child_frame_id == "ego_vehicle"
    assert "<OpenDRIVE" in received["/carla/map"][0].data
    assert len(driven.publishers[f"{CAR}/imu"]) == len(driven.publishers[f"{CAR}/gnss"]) == 1
    assert [topic for topic in driven.publishers if "/carla/hero" in topic] == ["/carla/hero/waypoints"]
    assert driven.output.count("have no topics: events (sensor.camera.dvs)") == 1


def test_the_bags_frames_put_the_lidars_and_the_depth_cameras_points_on_the_ground(driven):
    bag = read_bag(driven.out)
    links = {link.child_frame_id: link for link in bag["/tf_static"][0].transforms}

    def heights_m(message, points_m):
        link = links[message.header.frame_id]
        turn = link.transform.rotation
        assert link.header.frame_id == "ego_vehicle"
        turned_m = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).apply(points_m)
        return turned_m[:, 2] + link.transform.translation.z

    cloud, depth, info = (bag[f"{CAR}/{name}"][0] for name in ("lidar", "depth/image", "depth/camera_info"))
    assert abs(np.median(heights_m(cloud, cloud.data.view(np.float32).reshape(-1, 4)[:, :3].copy()))) < 0.2
    row = depth.height - 1
    rays = np.linalg.inv(info.k.reshape(3, 3)) @ [range(depth.width), [row] * depth.width, [1] * depth.width]
    points_m = rays * depth.data.view(np.float32).reshape(depth.height, -1)[row]
    assert abs(np.median(heights_m(depth, points_m.T))) < 0.2
    assert links["ego_vehicle"].header.frame_id == "base_link" and bag[f"{CAR}/rear_view/image/compressed"]


def test_rviz_shows_the_rig_and_the_trajectory_on_the_map_and_in_the_front_view(driven):
    layout = yaml.safe_load(fitted((ROOT / "rviz" / "driveagent.rviz").read_text(), rig_of(OBJECTS, "test")))
    shown = shown_by(layout["Visualization Manager"], driven.publishers)
    names = [f"{camera}/image" for camera in ("rgb_front", "rear_view", "depth", "tags")]
    names += ["lidar", "semantic_lidar", "radar"]
    assert {topic for topic in shown if topic.startswith("/carla")} == {f"{CAR}/{name}" for name in names}
    assert (convert.rgb_array(driven.received[FRONT_VIEW][-1]) == LINE_RGB).all(axis=2).sum() > 20
    [dots] = named(driven.received[MARKERS][-1], "trajectory")
    first, *_, last = ((point.x, point.y) for point in dots.points)
    assert np.hypot(*np.subtract(last, first)) == pytest.approx(15, abs=0.1)


def test_the_agent_alone_reads_the_rigs_sensors_from_a_played_bag(driven, ros):
    thoughts, images = (
        ros.listen_json("/driveagent/hero/reasoning"),
        ros.listen(Image, f"{CAR}/rgb_front/image"),
    )
    ros.start_node("camera_agent", policy=with_policy(ros)[1], use_sim_time="true")
    ros.start_node(
        "replay",
        recording=driven.out,
        sensors_only="true",
        wait_for="/driveagent/hero/navigation",
        loop="true",
    )
    ros.wait_until(lambda: thoughts and images)
    assert (
        thoughts[0]["trajectory"]
        and "semantic_lidar" in thoughts[0]["text"]
        and images[0].encoding == "bgra8"
    )


def test_only_what_a_users_node_reads_is_measured_and_a_late_look_at_depth_is_privileged(ros, simulator):
    (rig_file := ros.folder / "objects.json").write_text(json.dumps(OBJECTS))
    ticks, reports = ros.listen_json("/driveagent/hero/tick"), ros.listen(DiagnosticArray, "/diagnostics")
    infos = ros.listen(CameraInfo, f"{CAR}/rear_view/camera_info")
    clouds = ros.listen(PointCloud2, f"{CAR}/radar")
    controls = ros.node.create_publisher(String, "/driveagent/hero/control", 10)
    run = ros.run(*short(simulator), "--rig", rig_file, "--driver", "control")
    for frame in range(30):
        tick = ros.wait_until(lambda: ticks and ticks[-1]["frame"] == frame and ticks[-1])  # noqa: B023
        if frame == 1:
            assert read_json(ros.out / "run.json")["privileged"] == []
            ros.listen(Image, f"{CAR}/depth/image")
            ros.wait_until(lambda: sum(each["frame"] == 1 for each in ticks) > 3)
        answer = {"episode": tick["episode"], "frame": frame, "throttle": 0.5, "steer": 0, "brake": 0}
        controls.publish(String(data=json.dumps(answer)))
    run.finish()
    rates = [values(report.status[0]) for report in reports]
    measured = {name for row in rates for name in list(row)[5:] if float(row[name])}
    assert measured == {"rear_view_per_s", "radar_per_s", "depth_per_s"} and len(infos) == len(clouds) == 3
    recorded = read_json(ros.out / "run.json")
    assert recorded["privileged"] == ["depth (sensor.camera.depth)"]
    assert recorded["sensors"] == ["carla_radar", "carla_speedometer"]


def test_a_bridge_and_an_agent_with_different_rigs_end_with_an_error(ros, simulator):
    (rig_file := ros.folder / "objects.json").write_text(json.dumps(OBJECTS))
    ros.start_node("agent", policy="blind")
    output = ros.run(*short(simulator), "--rig", rig_file, "--no-start-nodes").finish(2)
    assert "the agent node has another. Give both the same rig." in output and "Traceback" not in output
