"""Rays and images of one world, with no client between."""

import itertools
import math

import numpy as np
import pytest

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.actors import RpcError
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render_input import Camera
from driveagent_ros.sim.static_world import StaticWorld
from driveagent_ros.sim.surroundings import Surroundings
from driveagent_ros.sim.world import World

from support.static_worlds import far_away, lane_poses

SIZE_PX, FOCAL_PX = (400, 200), 200


@pytest.fixture(scope="module")
def hills():
    """A town of several patches."""
    return StaticWorld(far_away("Hillcrest"))


def surroundings_of(static_world):
    return Surroundings(World(static_world, itertools.count(1)))


def measured(surroundings, eye):
    """The range at each pixel's middle: by the depth camera, and by a ray."""
    depth_m, _ = surroundings.depth_and_actors(Camera("depth", eye, *SIZE_PX, 90))
    rights, ups = np.meshgrid(np.arange(400) - 199.5, 99.5 - np.arange(200))
    rays = np.column_stack([np.ones(rights.size), rights.ravel() / FOCAL_PX, ups.ravel() / FOCAL_PX])
    lengths = np.linalg.norm(rays, axis=1)
    hits = surroundings.ray_caster().cast(eye.xyz_m, rays / lengths[:, None] @ eye.rotation().T, 85)
    return depth_m.ravel() * lengths, hits.distances_m


def test_rays_and_depth_agree_across_a_large_towns_patches_in_any_order_of_visits(hills):
    eyes = [pose.compose(Pose(z_m=2.5)) for pose in sorted(lane_poses(hills.town, 40.0))[::12]]
    assert len({hills.patches_near(*eye[:2], 0)[0] for eye in eyes}) > 1
    forwards, backwards = surroundings_of(hills), surroundings_of(hills)
    results = [measured(forwards, eye) for eye in eyes]
    for by_camera_m, by_ray_m in results:
        is_near = np.minimum(by_camera_m, by_ray_m) < 80
        assert (np.abs(by_camera_m - by_ray_m)[is_near] < 0.05).mean() > 0.97
    assert np.array_equal([measured(backwards, eye) for eye in reversed(eyes)], results[::-1])


def test_a_line_gives_each_surface_that_it_enters_even_of_an_actor_just_spawned(hills):
    surroundings, spot = surroundings_of(hills), Pose(*lane_poses(hills.town, 40.0)[4][:3])
    above_m, below_m = (spot.compose(Pose(z_m=z_m)).xyz_m for z_m in (10, -10))
    [(road_m, tag)] = surroundings.surfaces_between(above_m, below_m, most=1)
    assert (tag, math.dist(road_m, spot.xyz_m)) == (Tag.ROAD, pytest.approx(0, abs=0.02))
    car = surroundings.world.spawn([0, "vehicle.lincoln.mkz_2020", []], spot, None)
    (roof_m, first), *rest = surroundings.surfaces_between(above_m, below_m)
    assert (first, roof_m[2] - spot.z_m) == (Tag.CAR, pytest.approx(2 * car.half_extent_m[2], abs=0.01))
    assert Tag.ROAD in dict(rest).values()
    assert surroundings.surfaces_between(above_m, above_m) == []
    with pytest.raises(RpcError, match="at most 1,000 m"):
        surroundings.surfaces_between(above_m, (0, 0, 0))
