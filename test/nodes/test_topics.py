"""What an outside subscriber, RViz and a bag get from a drive."""

import importlib
import json
import math
from collections import Counter

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from mcap.reader import make_reader
from nav_msgs.msg import Odometry, Path
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, NavSatFix
from std_msgs.msg import Float32, String
from visualization_msgs.msg import MarkerArray

from driveagent_ros.core import pictures
from driveagent_ros.core.actions import Speed
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.nodes import convert
from driveagent_ros.nodes.rviz.markers import COLUMNS, TOKEN_COLOURS

from support.command import TOUR, read_log
from support.ros_graph import (
    DEEP,
    FROM_THE_START,
    HAS_TF,
    LATCHED,
    read_bag,
    ros_probe,
    scripted_model,
    stamp_ns,
    values,
)
from support.ros_graph import ros as ros
from support.rviz_checks import check_drawable, layout, named, shown_by

MARKERS, MAP = "/driveagent/hero/markers", "/driveagent/hero/map"
TOOL_MOSAIC = "/driveagent/hero/tool_calls/image"
FRONT_VIEW = "/driveagent/hero/front_view/image"
CONTRACT = {
    "/clock": Clock,
    "/carla/hero/speedometer": Float32,
    "/carla/hero/odometry": Odometry,
    "/carla/hero/waypoints": Path,
    **{f"/carla/hero/rgb_{view}/camera_info": CameraInfo for view in VIEWS},
    **{f"/driveagent/hero/{name}": String for name in ("navigation", "plan", "reasoning", "tick", "control")},
    MARKERS: MarkerArray,
}
if HAS_TF:
    CONTRACT |= dict.fromkeys(["/tf", "/tf_static"], importlib.import_module("tf2_msgs.msg").TFMessage)
EXTRAS = {
    "/carla/hero/imu": Imu,
    "/carla/hero/gnss": NavSatFix,
    "/carla/hero/vehicle_status": DiagnosticArray,
    "/diagnostics": DiagnosticArray,
    "/carla/hero/rgb_front/image/compressed": CompressedImage,
    "/driveagent/hero/plan_path": Path,
    MAP: MarkerArray,
    TOOL_MOSAIC: Image,
}
IMAGES = [f"/carla/hero/rgb_{view}/image" for view in VIEWS]
RVIZ = layout("driveagent")


def shrunk(message):
    return (
        stamp_ns(message),
        (message.width, message.height),
        pictures.resize(convert.rgb_array(message), (160, 90)),
    )


def subscribe(ros):
    for topic, kind in (CONTRACT | EXTRAS).items():
        latched = topic.endswith(("waypoints", "static", "map"))
        kept = topic.endswith(("plan", "reasoning", "control"))
        ros.listen(kind, topic, LATCHED if latched else FROM_THE_START if kept else DEEP)
    for topic in IMAGES:
        ros.listen(Image, topic, keep=shrunk)


def watch(folder, *arguments):
    with ros_probe(folder) as ros:
        ros.env |= scripted_model(folder)
        subscribe(ros)
        run = ros.run(TOUR, *arguments)
        ros.wait_until(lambda: ros.received[MARKERS])
        ros.publishers = ros.find_publishers()
        ros.output = run.finish()
    return ros


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    """It turns left at a red light, and in the next route runs a walker down."""
    routes = "--routes", "signal-left,crossing"
    return watch(
        tmp_path_factory.mktemp("blind"),
        *routes,
        "--no-traffic",
        "--policy",
        "blind",
        "--viewer-every",
        10,
        "--bag",
    )


@pytest.fixture(scope="module")
def expert(tmp_path_factory):
    """The expert needs no images, so its drive can begin before DDS has discovered their subscriber."""
    return watch(
        tmp_path_factory.mktemp("expert"), "--routes", "straight", "--policy", "expert", "--max-decisions", 5
    )


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    model = "--model", "scripted:", "--tools", "simulator"
    return watch(
        tmp_path_factory.mktemp("vlm"), "--routes", "hard-brake", *model, "--max-decisions", 2, "--bag"
    )


def xy(thing):
    return thing.x, thing.y


@pytest.mark.parametrize("policy", ["vlm", "expert", "blind"])
def test_a_subscriber_gets_every_topic_and_whole_sets_of_six(request, policy):
    ros = request.getfixturevalue(policy)
    assert [topic for topic in CONTRACT | EXTRAS if not ros.received[topic]] == []
    sets = Counter(stamp for topic in IMAGES for stamp in {entry[0] for entry in ros.received[topic]})
    assert len(sets) >= 2 and set(sets.values()) == {6}
    assert {size for topic in IMAGES for _, size, _ in ros.received[topic]} == {(1600, 900)}
    for view in VIEWS:
        assert {stamp_ns(info) for info in ros.received[f"/carla/hero/rgb_{view}/camera_info"]} == sets.keys()
    assert sets.keys() <= {stamp_ns(message) for message in ros.received["/carla/hero/odometry"]}
    if HAS_TF:
        assert sets.keys() <= {stamp_ns(message.transforms[0]) for message in ros.received["/tf"]}
    assert ros.output.count("/tf and /tf_static are not published") == (not HAS_TF)


def test_compressed_images_match_the_raw_ones(expert):
    (stamp, _, raw), jpeg = expert.received[IMAGES[1]][-1], expert.received[f"{IMAGES[1]}/compressed"][-1]
    assert stamp_ns(jpeg) == stamp and len(jpeg.data) < 1600 * 900 * 3 / 10
    assert np.abs(pictures.resize(convert.rgb_array(jpeg), (160, 90)) - raw.astype(float)).mean() < 2


def test_topics_and_the_clock_carry_on_into_the_next_route(blind):
    ticks = {
        tick["stamp_ns"]: tick
        for tick in (json.loads(m.data) for m in blind.received["/driveagent/hero/tick"])
    }
    assert [m.clock.sec * 10**9 + m.clock.nanosec for m in blind.received["/clock"]] == list(ticks)
    # The tick on which a route ends is not published.
    assert Counter(np.diff(list(ticks))) == {50_000_000: len(ticks) - 2, 100_000_000: 1}
    starts = [tick for tick in ticks.values() if tick["frame"] == 0]
    assert len(starts) == len(blind.received[MAP]) == 2
    for tick, route in zip(starts, blind.received["/carla/hero/waypoints"], strict=True):
        assert stamp_ns(route) == tick["stamp_ns"]
        assert math.dist(xy(route.poses[0].pose.position), tick["ego"]["position_m"][:2]) < 0.5


def left_turn(ros, topic):
    ticks = [json.loads(message.data) for message in ros.received["/driveagent/hero/tick"]]
    stamps = {tick["stamp_ns"] for tick in ticks if tick["episode"].startswith("signal-left/")}
    return [message for message in ros.received[topic] if stamp_ns(message) in stamps]


def test_a_left_turn_is_positive_in_odometry_and_the_imu(blind):
    odometry, imu = left_turn(blind, "/carla/hero/odometry"), left_turn(blind, "/carla/hero/imu")
    for rates in ([m.twist.twist.angular.z for m in odometry], [m.angular_velocity.z for m in imu]):
        assert sum(rates) * 0.05 == pytest.approx(math.pi / 2, abs=0.1)
    sharpest = max(imu, key=lambda message: message.angular_velocity.z)
    assert sharpest.linear_acceleration.y > 1 and sharpest.linear_acceleration.z == pytest.approx(
        9.81, abs=0.3
    )
    assert imu[10].linear_acceleration.x > 1 and min(m.twist.twist.linear.x for m in odometry) >= 0


def test_gnss_has_east_along_x_and_north_along_y(blind):
    odometry, fixes = left_turn(blind, "/carla/hero/odometry"), left_turn(blind, "/carla/hero/gnss")
    moved_m = np.subtract(xy(odometry[-1].pose.pose.position), xy(odometry[0].pose.pose.position))
    moved_deg = fixes[-1].longitude - fixes[0].longitude, fixes[-1].latitude - fixes[0].latitude
    assert min(abs(moved_m)) > 10 and np.multiply(moved_deg, 111_320) == pytest.approx(moved_m, rel=0.01)
    assert "GNSS" not in blind.output


def test_vehicle_status_and_diagnostics_tell_what_happened(blind):
    logged = read_log(blind.out, "ticks", "signal-left")
    status = [values(message.status[0]) for message in left_turn(blind, "/carla/hero/vehicle_status")]
    for name in ("throttle", "steer", "brake", "speed_mps"):
        assert [float(row[name]) for row in status] == pytest.approx([row[name] for row in logged], abs=1e-3)
    rates, sensors, commands = blind.received["/diagnostics"][-1].status
    assert (
        max(float(values(report.status[0])["ticks_per_s"]) for report in blind.received["/diagnostics"]) > 0
    )
    assert rates.name == "bridge: rates" and {*values(sensors).values(), *values(commands).values()} == {"0"}


def test_each_rviz_display_is_stock_and_has_a_publisher_that_it_can_hear(vlm):
    assert shown_by(RVIZ, vlm.publishers) == {MAP, MARKERS, TOOL_MOSAIC, FRONT_VIEW, *IMAGES}
    assert RVIZ["Global Options"]["Fixed Frame"] == vlm.received[MAP][0].markers[1].header.frame_id


def test_markers_show_the_thought_the_plan_and_the_tools_and_then_drop_them(vlm):
    first, last = vlm.received[MARKERS][0], vlm.received[MARKERS][-1]
    [text] = (marker.text for marker in named(first, "reasoning"))
    assert text.startswith("TOOL MODE") and "Cafe ahead." in text and "> RoI_Inspection(front)" in text
    assert text.isascii() and "<reasoning>" not in text and max(map(len, text.splitlines())) <= COLUMNS
    line, _ = named(first, "plan")
    colours = dict.fromkeys(tuple(round(part, 2) for part in (c.r, c.g, c.b, c.a)) for c in line.colors)
    assert list(colours) == [TOKEN_COLOURS[token] for token in Speed]
    assert [xy(p) for p in line.points] == [
        xy(p.pose.position) for p in vlm.received["/driveagent/hero/plan_path"][1].poses
    ]
    # The car ahead stands on the route.
    route_m = np.array([xy(pose.pose.position) for pose in vlm.received["/carla/hero/waypoints"][0].poses])
    box, label = min(
        zip(*[iter(named(first, "detections"))] * 2, strict=True),
        key=lambda pair: math.dist(xy(pair[0].pose.position), route_m[10]),
    )
    assert np.hypot(*(route_m - xy(box.pose.position)).T).min() < 1.5 and label.text.startswith("car ")
    # The region is the top left of the front view.
    apex_m, *rim_m = ((p.x, p.y, p.z) for p in named(first, "roi")[0].points[:2])
    (ahead_x, ahead_y), (x_m, y_m, up_m) = route_m[5] - route_m[0], np.subtract(rim_m[0], apex_m)
    assert math.degrees(
        math.atan2(ahead_x * y_m - ahead_y * x_m, ahead_x * x_m + ahead_y * y_m)
    ) == pytest.approx(35, abs=1)
    assert up_m > 0
    assert named(last, "reasoning")[0].text.startswith("TEXT MODE") and not named(last, "roi") + named(
        last, "detections"
    )


def test_the_tool_mosaic_marks_the_region_and_is_then_cleared(vlm):
    used, cleared = (convert.rgb_array(message) for message in vlm.received[TOOL_MOSAIC])
    rows, columns = np.nonzero((used[:, :400] == (255, 102, 255)).all(axis=2))
    assert (columns.max(), rows.max() - rows.min()) == pytest.approx((200, 100), abs=3)
    assert used[40:200, 400:].std() > 10 and cleared[40:].std() == 0


def test_every_marker_array_replaces_the_last_and_is_one_that_rviz_accepts(blind, vlm):
    for array in [*blind.received[MARKERS], *blind.received[MAP], *vlm.received[MARKERS]]:
        check_drawable(array)
    assert {marker.ns for marker in blind.received[MAP][0].markers} >= {"lanes", "route"}


def test_an_infraction_is_marked_where_it_happened_until_its_route_ends(blind):
    [incident] = json.loads((blind.out / "routes" / "crossing" / "route.json").read_text())["incidents"]
    marked = [named(array, "infractions") for array in blind.received[MARKERS]]
    post, label = marked[-1]
    assert xy(post.pose.position) == pytest.approx(incident["position_m"][:2]) and "pedestrian" in label.text
    assert not marked[0] and any("red light" in marker.text for drawn in marked for marker in drawn)


def test_the_bag_holds_the_drive_once_and_in_full(blind):
    bag = read_bag(blind.out)
    assert {*CONTRACT, "/tf", "/tf_static", *(f"{topic}/compressed" for topic in IMAGES)} <= bag.keys()
    logged = [row for route in ("signal-left", "crossing") for row in read_log(blind.out, "ticks", route)]
    assert [json.loads(m.data)["steer"] for m in bag["/driveagent/hero/control"]] == [
        row["steer"] for row in logged
    ]
    assert len(bag["/tf"]) == len(bag["/driveagent/hero/tick"]) == len(bag["/carla/hero/imu"]) == len(logged)
    assert [m.data for m in bag["/driveagent/hero/reasoning"]] == [
        m.data for m in blind.received["/driveagent/hero/reasoning"]
    ]
    # Foxglove's own library.
    count = 0
    for path in blind.out.glob("routes/*/bag/bag.mcap"):
        with path.open("rb") as file:
            reader = make_reader(file, validate_crcs=True)
            assert reader.get_header().profile == "ros2"
            held = [
                channel.topic for schema, channel, _ in reader.iter_messages() if schema.encoding == "ros2msg"
            ]
        assert {"/tf_static", MAP} <= set(held)
        count += len(held)
    assert count == sum(map(len, bag.values()))


def test_replay_gives_what_was_live_and_keeps_the_latched_topics_for_latecomers(vlm, ros):
    subscribe(ros)
    replay = ros.start_node("replay", recording=vlm.out, wait_for=IMAGES[-1], stay="true")
    ros.wait_until(lambda: "Played" in replay.output and all(len(ros.received[t]) == 2 for t in IMAGES))
    for topic in ("/driveagent/hero/reasoning", "/carla/hero/odometry"):
        ros.wait_until(lambda: ros.received[topic] == vlm.received[topic])  # noqa: B023
    for topic in IMAGES:
        (stamp, size, played), live = ros.received[topic][0], vlm.received[topic][0]
        assert (stamp, size) == live[:2] and np.abs(played - live[2].astype(float)).mean() < 2
    ros.wait_until(
        lambda: ros.received[MARKERS][-1].markers[-1].text == vlm.received[MARKERS][-1].markers[-1].text
    )
    late = []
    ros.node.create_subscription(MarkerArray, MAP, late.append, LATCHED)
    assert ros.wait_until(lambda: late)[0].markers[1].points == vlm.received[MAP][0].markers[1].points


def test_the_agent_alone_thinks_about_a_bag(vlm, ros):
    ros.env |= scripted_model(ros.folder)
    thoughts = ros.listen_json("/driveagent/hero/reasoning")
    ros.start_node("camera_agent", model='"scripted:"', mode="text", use_sim_time="true")
    ros.start_node(
        "replay", recording=vlm.out, sensors_only="true", wait_for="/driveagent/hero/navigation", loop="true"
    )
    ros.wait_until(lambda: len({thought["episode"] for thought in thoughts}) > 1 and thoughts[-1]["plan"])
    assert all(thought["episode"].startswith("cameras/") for thought in thoughts)
    navigation = vlm.received["/driveagent/hero/navigation"][0].data
    assert f"Navigation: {navigation[:12]}" in thoughts[-1]["text"]


def test_replay_names_what_is_wrong_with_a_bag(vlm, expert, ros):
    whole = next(vlm.out.glob("routes/*/bag/bag.mcap")).read_bytes()
    (cut := ros.folder / "cut.mcap").write_bytes(whole[: len(whole) // 2])
    none, broken = (ros.start_node("replay", recording=path) for path in (expert.out, cut))
    assert none.finish(2).startswith("Error: There is no bag in") and "mcap recover" in broken.finish(2)
