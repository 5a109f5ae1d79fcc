"""Scenery by patches: made when asked for, the same in any order, and kept in the cache."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import shapely

from carla_scenarios.generate import BUNDLED_DIR
from driveagent_ros.core import array_cache
from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.patches import WHOLE_TOWN, grid_patches
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render import town_scene
from driveagent_ros.sim.render.mesh import rectangle
from driveagent_ros.sim.render.renderer import Renderer
from driveagent_ros.sim.render_input import Camera, RenderScene, Weather
from driveagent_ros.sim.static_world import StaticWorld
from driveagent_ros.sim.town import Town

from support.static_worlds import far_away, lane_poses

HILLCREST = BUNDLED_DIR / "towns/Hillcrest.xodr"
SCENE = RenderScene(0.0, Weather(), (), {})


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(array_cache, "cache_folder", lambda _name: tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def hills():
    return far_away("Hillcrest")


def test_nothing_is_placed_until_asked_for_and_then_only_nearby(hills, cache):
    static_world = StaticWorld(hills)
    assert not list(cache.iterdir())
    static_world.objects_near(*hills.spawn_points[0][:2], 3.0)
    assert 1 <= len(list(cache.iterdir())) <= 2


def test_patches_join_with_every_signal_once_and_nothing_on_a_lane_or_in_a_building():
    town = far_away("Gridford")
    static_world, poses = StaticWorld(town), lane_poses(town, 2.0)
    assert len({patch for pose in poses for patch in static_world.patches_near(*pose[:2], 0)}) >= 4
    objects = static_world.objects_around(poses)
    outlines = shapely.STRtree(
        shapely.polygons(
            [
                (rectangle(-f.half_extent_m[0], *f.half_extent_m[:2], 0) @ f.pose.rotation().T + f.pose.xyz_m)
                for f in objects
            ]
        )
    )
    assert not outlines.query(shapely.points([pose[:2] for pose in poses]), "dwithin", 1.5).size
    pairs = outlines.query(outlines.geometries, "intersects").T
    assert not [a for a, b in pairs if a != b and objects[a].tag == Tag.BUILDING]
    lights = [signal for signal in town.signals if signal.kind == "light"]
    assert [len(static_world.heads(light)) for light in lights] == [2 * len(light.lines) for light in lights]
    for each in objects[::7]:
        assert each in static_world.objects_near(each.pose.x_m + 5, each.pose.y_m, 5.0)


def test_an_image_depends_neither_on_earlier_visits_nor_on_the_cache(hills, cache, monkeypatch):
    monkeypatch.setattr(town_scene, "CACHED_PATCHES", 1)
    monkeypatch.setattr(town_scene, "CACHED_VICINITIES", 1)
    monkeypatch.setattr(town_scene, "LAND_M", 120.0)
    poses = sorted(lane_poses(hills, 40.0))
    cameras = [Camera("rgb", pose.compose(Pose(z_m=1.6)), 320, 180, 90) for pose in (poses[0], poses[-1])]

    def images(order):
        with closing(Renderer(StaticWorld(hills))) as renderer:
            return {index: renderer.draw(SCENE, cameras[index]).tobytes() for index in order}

    fresh = images([0, 1, 0])
    assert images([1, 0]) == fresh
    for path in cache.iterdir():
        path.write_bytes(path.read_bytes()[:300])
    assert images([1, 0]) == fresh


def test_a_large_towns_roads_lie_above_its_land_and_the_ground_has_no_holes(hills):
    with closing(Renderer(StaticWorld(hills))) as renderer:
        for pose in lane_poses(hills, 15.0):
            above = Pose(pose.x_m, pose.y_m, pose.z_m + 4, pitch_deg=-90)
            tags = renderer.draw(SCENE, Camera("semantic_segmentation", above, 65, 65, 140))[..., 2]
            assert tags[32, 32] in (Tag.ROAD, Tag.ROAD_LINE)
            assert Tag.SKY not in tags


def test_the_patches_near_a_point_are_those_within_reach():
    assert [patch[:2] for patch in grid_patches(250, -3, 7)] == [(0, -256), (0, 0), (256, -256), (256, 0)]
    assert [patch[:2] for patch in grid_patches(250, -5, 7)] == [(0, -256), (0, 0), (256, -256)]


def test_the_cache_drops_what_was_used_longest_ago(cache, monkeypatch):
    town = Town("Hillcrest", HILLCREST.read_text())

    def keep(name):
        StaticWorld(town).cache.get(name, lambda: {"values": np.arange(100)})

    keep("a")
    monkeypatch.setattr(array_cache, "MAX_BYTES", next(cache.iterdir()).stat().st_size - 1)
    keep("b")
    assert [path.stem[-1] for path in cache.iterdir()] == ["b"]


def test_cached_scenery_is_the_same_and_needs_no_heavy_library(cache, monkeypatch):
    monkeypatch.setattr(array_cache, "cache_folder", lambda name: cache / "driveagent_ros" / name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    objects = StaticWorld(Town("Hillcrest", HILLCREST.read_text())).objects(WHOLE_TOWN)
    script = f"""
import sys
from driveagent_ros.sim.static_world import WHOLE_TOWN, StaticWorld, Town
print(StaticWorld(Town("Hillcrest", open({str(HILLCREST)!r}).read())).objects(WHOLE_TOWN))
print(*{{"panda3d", "numba", "scipy", "shapely"}} & set(sys.modules))
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert said == f"{objects}\n\n"
