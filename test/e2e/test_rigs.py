"""Drives with rigs of the user's own."""

import json
import re
import shlex

import carla
import numpy as np
import pytest
from playwright.sync_api import expect

from driveagent_ros.core import frames, rig
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Control, Decision, PolicyInfo
from driveagent_ros.core.rig_file import rig_of
from driveagent_ros.core.semantic_tags import PALETTE, TAG_RGB
from driveagent_ros.episode.driver import Driver
from driveagent_ros.world.cameras import bgra

from support.closed_loop import drive as drive
from support.command import driveagent, read_json, read_log
from support.reports import chromium, watched_page
from support.ros_graph import ROOT

pytestmark = pytest.mark.slow
GUIDE = (ROOT / "docs" / "guide" / "your-rig.md").read_text()
CAR_TAG = list(TAG_RGB).index("car")
# Off the car's axis and turned about all three of its own, so that a wrong sign shows.
MOUNT = {"x": 1.0, "y": -0.5, "z": 2.2, "roll": 8, "pitch": -10, "yaw": -15}
LENS = {"width": 320, "height": 200, "fov": 90}
EVERY_KIND = [
    {"type": kind, "id": kind.rpartition(".")[2], **MOUNT, **(LENS if kind in rig.CAMERA_TYPES else {})}
    for kind in rig.SENSOR_TYPES
]


class Parked(Driver):
    """Stands still, and keeps its frames."""

    def __init__(self, entries, reads=None):
        own = rig_of(entries, "the test")
        self.profile, self.frames = PolicyInfo(policy="test", rig=own, reads=reads or (*own.everything,)), []

    def begin(self, briefing):
        pass

    def step(self, frame):
        self.frames.append(frame)
        key = {"episode": frame.tick.episode, "frame": frame.tick.frame}
        decision = Decision(**key, time_s=frame.tick.time_s, plan=None) if frame.tick.decision_due else None
        return Control(**key, throttle=0, steer=0, brake=1), decision


def test_every_kind_of_sensor_puts_a_car_where_it_is(drive):
    driver, cars = Parked(EVERY_KIND), []
    drive("straight", driver, 1, prepare=lambda log: cars.append(log.spawn("vehicle.audi.tt", 12, left_m=3)))
    frame, sensors = driver.frames[10], driver.profile.rig.sensors
    data = frame.sensors

    def at_the_car(points_ego_m):
        return (abs(points_ego_m[:, :2] - (12, 3)) < (2.6, 1.3)).all(axis=1) & (points_ego_m[:, 2] > 0.15)

    rows, columns = np.nonzero(data["semantic_segmentation"] == CAR_TAG)
    rays = (
        np.c_[columns + 0.5, rows + 0.5, np.ones(len(rows))] @ np.linalg.inv(sensors["depth"].intrinsics()).T
    )
    seen_m = sensors["depth"].to_ego(rays * data["depth"][rows, columns, None])
    assert at_the_car(seen_m).sum() > 200 and at_the_car(seen_m[seen_m[:, 0] > 3]).mean() > 0.8
    assert (data["instance_segmentation"][..., 0] == data["semantic_segmentation"]).mean() > 0.99
    assert frame.views["rgb"].shape == (200, 320, 3)

    tagged = data["ray_cast_semantic"][data["ray_cast_semantic"]["object_id"] == cars[0].id]
    tagged_m = sensors["ray_cast_semantic"].body_to_ego(np.c_[tagged["x"], tagged["y"], tagged["z"]])
    assert set(tagged["tag"]) == {CAR_TAG} and at_the_car(tagged_m).mean() > 0.8
    assert at_the_car(sensors["ray_cast"].body_to_ego(data["ray_cast"][:, :3])).sum() > 50
    assert at_the_car(sensors["radar"].body_to_ego(data["radar"][:, :3])).any()
    # The Leaderboard's lidar turns at 10 Hz, and a policy still gets all directions.
    assert np.histogram(np.arctan2(*data["ray_cast"].T[1::-1]), 8, (-np.pi, np.pi))[0].min() > 100

    up_mps2 = frames.rotation(sensors["imu"].roll_pitch_yaw_rad).apply(data["imu"][:3])
    assert up_mps2 == pytest.approx((0, 0, 9.81), abs=0.1) and data["gnss"].shape == (3,)


def test_only_what_is_read_measures_and_only_at_decisions(drive):
    driver, unread = Parked(EVERY_KIND, reads=("ray_cast",)), []

    def overhear(log):
        log.overheard = [*log.actors("sensor.camera.*"), *log.actors(rig.SEMANTIC_LIDAR)]
        for sensor in log.overheard:
            sensor.listen(lambda _, kind=sensor.type_id: unread.append(kind))

    log = drive("straight", driver, 1.5, prepare=overhear)
    for sensor in log.overheard:
        sensor.stop()
    assert [(*each.views, *each.sensors) for each in driver.frames] == [("ray_cast",), *[()] * 9] * 3
    assert len(log.overheard) == 6 and not unread


def test_the_tags_colours_are_the_clients(drive):
    images = []

    def photograph(log):
        blueprint = log.world.get_blueprint_library().find(rig.SEMANTIC)
        log.camera = log.world.spawn_actor(blueprint, carla.Transform(carla.Location(z=2)), log.ego)
        log.camera.listen(images.append)

    camera = drive("straight", "blind", 0.5, prepare=photograph).camera
    camera.stop()
    camera.destroy()
    tags = bgra(images[0])[..., 2].copy()
    images[0].convert(carla.ColorConverter.CityScapesPalette)
    assert len(np.unique(tags)) > 5 and (bgra(images[0])[..., 2::-1] == PALETTE[tags]).all()


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"chanels": 32}, "has 'chanels', which sensor.lidar.ray_cast lacks. Is it channels"),
        ({"range": "far"}, "cannot have 'far' as its range"),
        ({"rotation_frequency": 0}, "needs positive numbers"),
        ({"points_per_second": 10**9}, "refuses the rig's sensor roof"),
    ],
)
def test_an_attribute_that_the_simulator_cannot_take_is_named(drive, entry, cause):
    with pytest.raises(InputError, match=cause):
        drive("straight", Parked([{"type": rig.LIDAR, "id": "roof", **entry}]), 0.5)


def test_the_guides_policy_drives_by_its_lidar_and_the_report_shows_it(tmp_path, simulator):
    (tmp_path / "lidar_policy.py").write_text(re.search(r"```python\n(.*?)```", GUIDE, re.S)[1])
    words = shlex.split(re.search(r"driveagent (run --policy .*)", GUIDE)[1])
    done = driveagent(*words, "--carla", simulator, "--transport=direct", "--out=run", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    out = tmp_path / "run"
    free_m = [int(re.search(r"\d+", line["text"])[0]) for line in read_log(out, "decisions")]
    assert 6 < min(free_m) < 30, "it follows the car ahead"
    assert read_json(out / "results.json")["sensors"] == ["carla_camera", "carla_lidar", "carla_speedometer"]
    with chromium() as browser, watched_page(browser) as page:
        page.goto(f"{(out / 'report.html').as_uri()}#route=demo&t=3")
        expect(page.locator("#views > span")).to_have_text(["nose", "roof"])
        drawn, tile = (
            page.locator(each).bounding_box() for each in ("#overlay polyline", "#views > span >> nth=0")
        )
        assert drawn["x"] + drawn["width"] / 2 == pytest.approx(tile["x"] + tile["width"] / 2, abs=2)


def test_another_car_is_a_departure_and_the_run_needs_no_file_to_be_replayed(tmp_path, simulator):
    def run(height_m):
        camera = {"type": rig.RGB, "id": "nose", "spawn_point": {"z": height_m}, "image_size_x": 320}
        sensors = [camera, {"type": "sensor.camera.dvs", "id": "events"}]
        car = {"type": "vehicle.tesla.*3", "id": "hero", "sensors": sensors}
        (tmp_path / "objects.json").write_text(json.dumps({"objects": [car]}))
        flags = "--policy=expert", "--pictures", "--max-decisions=4", "--transport=direct", "--out=run"
        return driveagent("run", "--rig=objects.json", *flags, "--carla", simulator, cwd=tmp_path)

    done = run(2)
    assert "The ego is vehicle.tesla.*3" in done.stdout and "events (sensor.camera.dvs)" in done.stdout
    assert len(list(tmp_path.glob("run/routes/demo/pictures/*_views.jpg"))) == 4
    moved = run(3)
    assert moved.returncode == 2 and "another rig file" in moved.stderr
    (tmp_path / "objects.json").unlink()
    assert "is the same" in driveagent("replay", tmp_path / "run", "--carla", simulator).stdout
