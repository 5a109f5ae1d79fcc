"""The sensors of a hosted agent, and the mark that those with simulator truth give the run."""

import json
import math
import shutil

import numpy as np
import pytest
from scipy.spatial import KDTree

from driveagent_ros.leaderboard.agent_sensors import read_specs

from support import leaderboard_agents
from support.command import TOUR, read_json
from support.leaderboard_agents import CAMERA, SEEN

ROAD, SKY = 1, 11
LIDAR = {"type": "sensor.lidar.ray_cast", "id": "roof", "z": 2.5}
NAVIGATION = ["carla_gnss", "carla_imu", "carla_speedometer"]


@pytest.fixture
def equip(host, monkeypatch):
    def drive_with(*sensors, name="Equipped", **settings):
        monkeypatch.setattr(leaderboard_agents, "EXTRA", sensors)
        return host(name, agent_world=False, max_decisions=1, decide_every=0.5, **settings)

    return drive_with


def camera(kind):
    return CAMERA | {"type": f"sensor.camera.{kind}", "id": kind}


def readings(name):
    return [input_data[name][1] for _, input_data in SEEN["steps"]]


def test_depth_and_label_cameras_give_raw_images_and_mark_the_run_even_when_it_is_resumed(equip):
    sensors = [camera(kind) for kind in ("depth", "semantic_segmentation", "instance_segmentation")]
    routes = "straight,avenue"
    first = equip(*sensors, route_file=TOUR, routes=routes)
    labels, coded = readings("semantic_segmentation")[0], readings("depth")[0]
    assert labels.shape == coded.shape == (32, 64, 4)
    assert (labels[0, 32, 2], labels[24, 32, 2]) == (SKY, ROAD)
    assert readings("instance_segmentation")[0][24, 32, 2] == ROAD
    depth_m = coded[24, 32, :3] @ np.array([65536, 256, 1]) / (2**24 - 1) * 1000
    assert depth_m == pytest.approx(CAMERA["z"] * 32 / 8.5, rel=0.05)
    shutil.rmtree(sorted(first.folder.glob("routes/*"))[0])
    store = equip(*sensors, route_file=TOUR, routes=routes)
    marks = [f"my_agent.py (given {sensor['type']})" for sensor in sensors]
    assert len(store.records) == 2
    assert read_json(store.folder / "run.json")["privileged"] == marks
    results, caveat = read_json(store.folder / "results.json"), ", ".join(marks)
    assert f"Privileged (read simulator truth): {caveat}." in results["caveats"]
    assert caveat in (store.folder / "report.html").read_text()
    assert results["sensors"] == [*NAVIGATION, *["carla_camera"] * 3]


def test_a_lidar_and_a_radar_give_the_evaluators_arrays_and_are_not_privileged(equip):
    radar = {"type": "sensor.other.radar", "id": "radar", "x": 2.5, "z": 1, "pitch": -20, "fov": 10}
    store = equip(LIDAR, radar)
    points = readings("roof")[0]
    assert (points.dtype, points.shape[1], points.flags.writeable) == (np.float32, 4, True)
    assert 5000 < len(points) < 600_000 / 20
    assert np.median(points[:, 2]) == pytest.approx(-LIDAR["z"], abs=0.2)
    depth_m, altitude_rad, azimuth_rad, speed_mps = readings("radar")[0].T
    assert depth_m * np.sin(math.radians(20) - altitude_rad) == pytest.approx(1, abs=0.1)
    assert max(abs(azimuth_rad)) < math.radians(6)
    assert max(abs(speed_mps)) < 0.1
    assert (store.run.privileged, store.finished[0].caveats) == ([], [])
    assert read_json(store.folder / "results.json")["sensors"] == [*NAVIGATION, "carla_lidar", "carla_radar"]


def test_a_leaderboard_1_agent_gets_the_other_half_of_the_sweep_first(equip, tmp_path):
    """TransFuser mounts its lidar so, and needs the half ahead of the car on its even steps."""
    lidar, sweeps_m = LIDAR | {"yaw": -90, "pitch": 4, "roll": -7}, []
    to_car = np.array(read_specs([lidar])[0].mount().get_matrix())
    for name, ahead in (("OldEquipped", [1, 0, 1, 0]), ("Equipped", [0, 1, 0, 1])):
        equip(lidar, name=name, out=tmp_path / name)
        sweeps_m.append([points[:, :3] @ to_car[:3, :3].T for points in readings("roof")[:4]])
        assert [np.mean(points_m[:, 0] > 0) for points_m in sweeps_m[-1]] == pytest.approx(ahead, abs=0.05)
    old, new = sweeps_m
    apart_m, _ = KDTree(new[1]).query(old[0])
    assert np.percentile(apart_m, 90) < 0.2


def test_a_semantic_lidar_is_privileged_and_a_lidar_may_set_its_own_sweep(equip):
    store = equip(LIDAR | {"type": "sensor.lidar.ray_cast_semantic", "rotation_frequency": 20})
    points = readings("roof")[0]
    assert points.shape[1] == 6
    assert ROAD in points[:, 5].view(np.uint32)
    assert 0.3 < np.mean(points[:, 1] > 0) < 0.7
    assert store.run.privileged == ["my_agent.py (given sensor.lidar.ray_cast_semantic)"]
    assert "'roof' has its own rotation_frequency" in store.caveats[-1].text


def test_a_rig_sets_the_recorded_cameras_and_not_the_agents_sensors(equip, tmp_path):
    (rig := tmp_path / "rig.json").write_text(json.dumps([CAMERA | {"id": "bonnet"}]))
    store = equip(LIDAR, rig=rig)
    assert list(store.run.rig.cameras) == ["bonnet"]
    assert store.run.sensors == [*NAVIGATION, "carla_lidar"]
