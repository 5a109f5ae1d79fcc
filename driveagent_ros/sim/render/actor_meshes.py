"""The actors' shapes, read back from the nodes that draw them so that every sensor sees the same."""

import functools
from dataclasses import replace

import numpy as np
import panda3d.core as p3d

from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render import engine
from driveagent_ros.sim.render.actors import ActorNodes
from driveagent_ros.sim.render.mesh import QUAD, Mesh
from driveagent_ros.sim.render_input import Camera, SceneActor

CACHED_MESHES = 512


class ActorMeshes:
    def __init__(self) -> None:
        self._root = p3d.NodePath("actor")
        self._nodes = ActorNodes(self._root, self._root)
        self._mesh = functools.lru_cache(CACHED_MESHES)(_mesh)

    def of(self, actor: SceneActor) -> Mesh:
        """The mesh in the actor's own frame, with its lamps off. Actors of one shape share one object."""
        self._nodes.show([replace(actor, pose=Pose(), colour_rgb=(0, 0, 0), lamps=0)], 0.0)
        return self._mesh(tuple(path.node() for path in self._root.find_all_matches("**/+GeomNode")))

    def is_hidden(self, carrier: SceneActor, camera: Camera) -> bool:
        """Whether the camera is too near the body of its carrier to see it."""
        self._nodes.show([replace(carrier, colour_rgb=(0, 0, 0), lamps=0)], 0.0)
        self._nodes.clear_view(camera)
        return bool(self._root.find("**/+GeomNode").is_hidden())


def _mesh(nodes: tuple[engine.Node, ...]) -> Mesh:
    vertices = np.concatenate([engine.vertices_in(node) for node in nodes])
    records = np.zeros(len(vertices), QUAD)
    records["corners_m"], records["colour"] = vertices["at"] * engine.MIRROR, vertices["colour"][:, 0]
    return Mesh.of(records)
