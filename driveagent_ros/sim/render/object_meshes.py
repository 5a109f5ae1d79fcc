"""The shape of each roadside object by itself, for the sensors that tell one object from another."""

from collections.abc import Sequence

import numpy as np

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render import buildings, furniture, lights, signs
from driveagent_ros.sim.render.mesh import Mesh, alpha_of
from driveagent_ros.sim.static_object import StaticObject

# A sign's two sides are drawn in one plane, where a ray could meet either.
SIGN_THICKNESS_M = 0.01


def object_meshes(objects: Sequence[StaticObject]) -> list[Mesh]:
    """A mesh in the world's frame for each of a patch's objects. Only shapes and tags are as drawn."""
    meshes, rng = [Mesh() for _ in objects], np.random.default_rng(0)
    for number, (each, mesh) in enumerate(zip(objects, meshes, strict=True)):
        if each.tag == Tag.BUILDING:
            buildings.add_building([mesh], mesh, each, rng)
            mesh.arrays()[1][:, 3] = alpha_of(Tag.BUILDING)
        elif each.tag == Tag.VEGETATION:
            mesh.add(furniture.tree(number), each.pose, furniture.tree_scale(each))
        elif each.heads:
            mesh.add(lights.mast(each))
        elif each.signal:
            face = signs.sign_face(each.signal)
            face.arrays()[1][:, 3] = alpha_of(Tag.TRAFFIC_SIGN)
            mesh.add(face, each.pose.compose(Pose(-SIGN_THICKNESS_M)))
            mesh.add(signs.sign_post(each.signal), each.pose)
        elif each.tag == Tag.POLE:
            mesh.add(furniture.street_lamp(), each.pose)
    return meshes
