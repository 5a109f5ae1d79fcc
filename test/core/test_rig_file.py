"""Both formats of a rig file."""

import json
import math

import pytest
import yaml

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.rig import DEFAULT_CAMERAS, DEFAULT_RIG, LIDAR, RGB, VIEWS, Rig, in_reading_order
from driveagent_ros.core.rig_file import read_rig, rig_of

LENS = {"width": 640, "height": 480, "fov": 100}
CAMERA = {"type": RGB, "id": "nose", **LENS}


def objects(*sensors, others=()):
    return {"objects": [*others, {"type": "vehicle.tesla.model3", "id": "ego_vehicle", "sensors": sensors}]}


def test_one_camera_has_one_mount_in_either_formats_axes():
    listed = CAMERA | {"x": 2, "y": -0.5, "z": 1.5, "roll": 3, "pitch": -10, "yaw": -40}
    mount = {"x": 2, "y": 0.5, "z": 1.5, "roll": 3, "pitch": 10, "yaw": 40}
    bridged = {"type": RGB, "id": "nose", "spawn_point": mount, "image_size_x": 640, "image_size_y": 480}
    rig = rig_of(objects(bridged | {"fov": 100}), "test")
    assert rig.cameras == rig_of([listed], "test").cameras
    assert (rig.vehicle, rig.ros_name) == ("vehicle.tesla.model3", "ego_vehicle")
    x_m, y_m, z_m = rig.cameras["nose"].to_ego((0, 0, 10))
    assert math.degrees(math.atan2(y_m - 0.5, x_m - 2)) == pytest.approx(40)
    assert z_m == pytest.approx(1.5 - 10 * math.sin(math.radians(10)))


def test_json_and_yaml_as_saved_on_windows_give_one_rig_which_survives_a_topic(tmp_path):
    lidar = {"type": LIDAR, "id": "roof", "channels": 32.0, "range": 5e1, "sensor_tick": 0.1}
    document = [
        CAMERA | {"enable_postprocess_effects": False},
        lidar,
        {"type": "sensor.speedometer", "id": 1},
    ]
    (tmp_path / "rig.JSON").write_text(json.dumps(document, indent=2), "utf-8-sig", newline="\r\n")
    (tmp_path / "rig.yml").write_text(yaml.safe_dump(document), "utf-16", newline="\r\n")
    (tmp_path / "rig.txt").write_text(repr(document))
    rig = rig_of(document, "test")
    assert [read_rig(path) for path in tmp_path.iterdir()] == [rig] * 3
    assert Rig.model_validate_json(rig.model_dump_json()) == rig
    assert rig.sensors["roof"].period_s == 0.1 and not rig.left_out
    expected = {"channels": "32", "range": "50", "points_per_second": "600000"}
    assert rig.sensors["roof"].attributes.items() >= expected.items()


def test_what_is_not_served_is_named():
    held = {"attached_objects": [{"type": "actor.pseudo.control", "id": "control"}]}
    rig = rig_of(
        objects(
            {"type": RGB, "id": "chase", **held},
            {"type": "sensor.camera.dvs", "id": "events"},
            {"type": "sensor.pseudo.odom", "id": "odometry"},
            others=[{"type": RGB, "id": "mast"}, {"type": "vehicle.audi.tt", "id": "other"}],
        ),
        "test",
    )
    assert [entry.split()[0] for entry in rig.left_out] == ["mast", "other", "control", "events"]
    assert rig.cameras["chase"].size_px == (800, 600) and list(rig.pseudo_sensors.values()) == ["odometry"]


def test_cameras_are_in_reading_order_and_the_foremost_that_looks_ahead_is_the_front():
    assert tuple(each.id for each in in_reading_order(reversed(DEFAULT_CAMERAS.values()))) == VIEWS
    mounts = {"bev": {"z": 50, "pitch": -90}, "chase": {"x": -5}, "rear": {"yaw": -180}, "nose": {"x": 2}}
    rig = rig_of([CAMERA | {"id": name, **mount} for name, mount in mounts.items()], "test")
    assert rig.front_view == "nose" and list(rig.cameras)[-1] == "rear"
    assert read_rig(None) == DEFAULT_RIG


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (None, "is not a rig"),
        ({"sensors": [CAMERA]}, "is not a rig"),
        ([], "has no sensor"),
        (["nose"], "a list of entries"),
        ([{"id": "nose"}], "entry 1 of the list has no type"),
        ([{"type": RGB, "id": "nose"}], "sensor nose: width is missing"),
        ([CAMERA | {"width": 5000}], "width cannot be 5000"),
        ([CAMERA | {"fov": 180}], "fov cannot be 180"),
        ([CAMERA | {"fov": 1.57}], "looks like radians"),
        ([CAMERA | {"z": -1.6}], "under the road"),
        ([CAMERA | {"image_size_x": 320}], "cannot have image_size_x"),
        (objects({"type": RGB, "id": "nose", "width": 320}), "image_size_x and image_size_y in objects.json"),
        ([CAMERA | {"x": 130}], "x cannot be 130"),
        ([CAMERA | {"z": "1,5"}], "z cannot be '1,5'"),
        ([CAMERA | {"gamma": float("nan")}], "gamma must be a finite number"),
        ([CAMERA | {"gamma": [1]}], "gamma must be a number"),
        ([CAMERA | {"type": "sensor.camera.rbg"}], "Is it sensor.camera.rgb"),
        ([CAMERA | {"id": "../x"}], "letters, digits"),
        ([CAMERA, CAMERA], "two sensors have the id nose"),
        ([CAMERA | {"id": "a-b"}, CAMERA | {"id": "a_b"}], "as alike as a-b and a_b"),
        ([{"type": LIDAR, "id": "odometry"}], "name of another topic"),
        ([CAMERA | {"id": f"c{n}"} for n in range(33)], "limit is 32"),
        ([CAMERA | {"spawn_point": {}}], "needs the key objects"),
        (objects({"type": RGB, "id": "nose", "x": 2}), "x belongs in spawn_point"),
        (objects({"type": RGB, "id": "nose", "spawn_point": {"yawn": 2}}), "yawn is not known"),
        ({"objects": [{"type": RGB, "id": "nose"}]}, "no object is a vehicle"),
        ({"objects": [{"type": "vehicle.*", "id": name} for name in "ab"]}, "which of a, b is the ego"),
        ({"objects": [{"type": "vehicle.*", "id": "a", "sensor": []}]}, "'sensor', which is not known"),
    ],
)
def test_a_bad_rig_is_refused_with_its_cause(document, cause):
    with pytest.raises(InputError, match=cause):
        rig_of(document, "test")
