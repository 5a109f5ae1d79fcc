"""Trees and street lamps."""

import functools
from collections.abc import Sequence

import numpy as np

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.pose import Pose, Vec
from driveagent_ros.sim.render.mesh import Mesh, rectangle
from driveagent_ros.sim.static_object import LAMP_HEIGHT_M, StaticObject

STEEL_RGB = (112, 116, 120)
BARK_RGB = (92, 72, 54)
LEAVES_RGB = ((66, 108, 52), (84, 122, 56), (54, 94, 58))
LAMP_ARM_M = 2.2
TREE_HEIGHT_M = 7.0


def trees(objects: Sequence[StaticObject]) -> Mesh:
    """The mesh of the trees among the objects."""
    kinds, meshes = _tree_kinds(), []
    for number, kind in enumerate(kinds):
        chosen = [each for each in objects[number :: len(kinds)] if each.tag == Tag.VEGETATION]
        meshes.append(kind.copies([each.pose for each in chosen], [tree_scale(each) for each in chosen]))
    return Mesh.joined(meshes)


def tree(number: int) -> Mesh:
    """The unscaled mesh that `trees` gives the object at that place in its list."""
    kinds = _tree_kinds()
    return kinds[number % len(kinds)]


def tree_scale(static_object: StaticObject) -> float:
    return 2 * static_object.half_extent_m[2] / TREE_HEIGHT_M


@functools.cache
def _tree_kinds() -> list[Mesh]:
    """The tree meshes, each `TREE_HEIGHT_M` tall."""
    kinds = []
    for seed, rgb in enumerate(LEAVES_RGB):
        rng = np.random.default_rng(seed)
        mesh = Mesh(Tag.VEGETATION)
        mesh.tube((0, 0, -0.6), (0, 0, 3.6), 0.24, BARK_RGB, sides=4, end_radius_m=0.14)
        if rgb == LEAVES_RGB[-1]:
            for z_m, radius_m in ((2.4, 1.9), (3.7, 1.5), (4.9, 1.0)):
                mesh.tube((0, 0, z_m), (0, 0, z_m + 2.1), radius_m, rgb, end_radius_m=0.05)
        else:
            mesh.ball((0, 0, 5.4), (1.7, 1.7, 1.7), rgb, sides=6)
            for x_m, y_m in ((0.9, 0.4), (-0.8, -0.5)):
                mesh.ball((x_m, y_m, rng.uniform(3.9, 4.4)), (1.4, 1.6, 1.2), rgb, sides=6)
        colours = mesh.arrays()[1]
        colours[:, :3] = colours[:, :3] * rng.uniform(0.85, 1.15, (len(colours), 1))
        kinds.append(mesh)
    return kinds


@functools.cache
def street_lamp() -> Mesh:
    mesh = Mesh(Tag.POLE)
    elbow_m = (0, 0, LAMP_HEIGHT_M - 0.4)
    mesh.tube((0, 0, -1.2), elbow_m, 0.12, STEEL_RGB, sides=4, end_radius_m=0.07)
    mesh.tube(elbow_m, (LAMP_ARM_M - 0.3, 0, LAMP_HEIGHT_M), 0.06, STEEL_RGB, sides=4)
    mesh.box((LAMP_ARM_M, 0, LAMP_HEIGHT_M), (0.42, 0.18, 0.06), STEEL_RGB)
    return mesh


@functools.cache
def lamp_bulb() -> Mesh:
    mesh = Mesh(Tag.POLE, glows=True)
    rings_m = [
        rectangle(LAMP_ARM_M - half_m, LAMP_ARM_M + half_m, half_m / 2, LAMP_HEIGHT_M - drop_m)
        for half_m, drop_m in ((0.38, 0.06), (0.26, 0.24))
    ]
    mesh.loft(rings_m, (255, 246, 222))
    return mesh


def lit_spot_m(lamp: StaticObject) -> Vec:
    """The middle of the lamp's pool of light, which its reflector throws out over the road."""
    return lamp.pose.compose(Pose(LAMP_ARM_M + 1.5)).xyz_m
