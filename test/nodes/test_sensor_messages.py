"""A rig's measurements as carla_ros_bridge's messages, and the RViz layout that shows them."""

import array
import math

import numpy as np
import pytest
import yaml
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image, PointCloud2, PointField

from driveagent_ros.core import rig
from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.rig import DEFAULT_CAMERAS, Sensor
from driveagent_ros.core.rig_file import rig_of
from driveagent_ros.nodes import convert, sensor_messages
from driveagent_ros.nodes.rviz.front_view import DOT_RGB, LINE_RGB, front_view
from driveagent_ros.nodes.rviz.layout import fitted

from support.ros_graph import OBJECTS, ROOT

RANDOM = np.random.default_rng(0)
HEADER = convert.header(5, "car/sensor")
EGO = EgoState(
    position_m=(0, 0, 0),
    roll_pitch_yaw_rad=(0, 0, 1),
    velocity_mps=(0, 0, 0),
    angular_velocity_rps=(0, 0, 0),
    speed_limit_mps=9,
)
POINTS = RANDOM.normal(size=(7, 4)).astype(np.float32)
ARRAYS = [
    (rig.DEPTH, RANDOM.random((3, 5), np.float32)),
    (rig.SEMANTIC, np.arange(256, dtype=np.uint8).reshape(8, 32)),
    (rig.INSTANCE, RANDOM.integers(0, 256, (3, 5, 3), np.uint8)),
    (rig.LIDAR, POINTS),
    (rig.LIDAR, POINTS[:0]),
    (rig.RADAR, POINTS),
    (rig.RADAR, POINTS[:0]),
    (rig.SEMANTIC_LIDAR, np.array([(1.5, 2, 3, 0.5, 2**31 + 1, 14)], rig.SEMANTIC_POINT)),
    (rig.IMU, RANDOM.normal(size=6)),
    (rig.GNSS, RANDOM.normal(size=3)),
]


def sensor(kind, **fields):
    return Sensor(id="it", type=kind, ros_name="it", **fields)


def message_of(kind, data, **fields):
    return sensor_messages.to_message(HEADER, sensor(kind, **fields), data, EGO)


@pytest.mark.parametrize(("kind", "data"), ARRAYS)
def test_a_measurement_survives_the_wire_bit_for_bit(kind, data):
    wire = serialize_message(message_of(kind, data))
    back = sensor_messages.to_array(
        sensor(kind), deserialize_message(wire, sensor_messages.MESSAGE_TYPES[kind])
    )
    assert (back.dtype, back.shape, back.tobytes()) == (data.dtype, data.shape, data.tobytes())


def test_clouds_have_the_fields_of_carla_ros_bridge():
    def fields(kind):
        cloud = message_of(kind, dict(ARRAYS)[kind])
        return " ".join(
            f"{f.name}@{f.offset}{'u' * (f.datatype == f.UINT32)}" for f in cloud.fields
        ), cloud.point_step

    assert fields(rig.LIDAR) == ("x@0 y@4 z@8 intensity@12", 16)
    assert fields(rig.SEMANTIC_LIDAR) == ("x@0 y@4 z@8 CosAngle@12 ObjIdx@16u ObjTag@20u", 24)
    assert fields(rig.RADAR) == ("x@0 y@4 z@8 Range@12 Velocity@16 AzimuthAngle@20 ElevationAngle@28", 32)
    left = np.frombuffer(message_of(rig.RADAR, np.float32([[3, 3, 0, -2]])).data, np.float32)
    assert left[3:6] == pytest.approx([math.sqrt(18), -2, -math.pi / 4])


def test_a_semantic_image_has_the_cityscapes_colours_and_an_imu_its_own_orientation():
    image = message_of(rig.SEMANTIC, np.uint8([[14]]))
    assert (image.encoding, list(image.data)) == ("bgra8", [142, 0, 0, 255])
    turned = message_of(rig.IMU, np.zeros(6), roll_pitch_yaw_rad=(0, 0, 0.5)).orientation
    assert 2 * math.atan2(turned.z, turned.w) == pytest.approx(1.5)


def test_a_cloud_of_another_layout_is_read_by_its_fields_and_a_wrong_message_is_named():
    rows = np.array(
        [(7, 0.5, 1, 2, 3)], [("ring", "<u2"), ("intensity", "<f8"), *((a, "<f4") for a in "xyz")]
    )
    fields = [PointField(name="intensity", offset=2, datatype=PointField.FLOAT64)]
    fields += [
        PointField(name=a, offset=10 + 4 * n, datatype=PointField.FLOAT32) for n, a in enumerate("xyz")
    ]
    cloud = PointCloud2(
        height=1, width=1, fields=fields, point_step=22, data=array.array("B", rows.tobytes())
    )
    assert sensor_messages.to_array(sensor(rig.LIDAR), cloud).tolist() == [[1, 2, 3, 0.5]]
    grey = Image(height=1, width=1, encoding="bgra8", step=4, data=b"\1\1\1\xff")
    for kind, message, cause in (
        (rig.RADAR, cloud, "no field Velocity"),
        (rig.SEMANTIC, grey, "CityScapes"),
        (rig.DEPTH, grey, "not 32FC1"),
    ):
        with pytest.raises(ValueError, match=cause):
            sensor_messages.to_array(sensor(kind), message)


def test_a_trajectory_is_drawn_where_the_camera_sees_it():
    black, camera = np.zeros((900, 1600, 3), np.uint8), DEFAULT_CAMERAS["front"]
    drawn = front_view(black, camera, np.array([(0, 0, 0), (20.8, 4, 0)]))
    focal_px = 400 / math.tan(math.radians(35))
    assert tuple(drawn[round(225 + focal_px * 1.6 / 20), round(400 - focal_px * 4 / 20)]) == DOT_RGB
    assert (drawn[-1] == LINE_RGB).all(axis=1).any() and not drawn[:225].any() and not black.any()
    assert not front_view(black, camera, np.zeros((0, 3))).any()


def test_a_layout_gets_the_rigs_sensors_and_a_teams_the_front_camera_of_its_ego():
    def displays(name, **options):
        layout = yaml.safe_load(
            fitted((ROOT / "rviz" / name).read_text(), rig_of(OBJECTS, "test"), **options)
        )
        found = [each for each in layout["Visualization Manager"]["Displays"] if "Topic" in each]
        return {each["Topic"]["Value"]: each["Enabled"] for each in found}, layout["Window Geometry"]

    shown, window = displays("driveagent.rviz", shows_privileged=False)
    assert shown["carla/ego_vehicle/lidar"] and not shown["carla/ego_vehicle/depth/image"]
    assert not any(topic.startswith("carla/hero") for topic in shown)
    docks = bytes.fromhex(window["QMainWindow State"])
    assert "rear-view".encode("utf-16-be") in docks and "Back".encode("utf-16-be") not in docks
    shown, _ = displays("team.rviz", ego="west")
    assert {topic for topic in shown if topic.endswith("/image")} == {
        "carla/west/rgb_front/image",
        "driveagent/west/tool_calls/image",
    }
