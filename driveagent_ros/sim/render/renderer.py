"""Draws a town and its figures for one camera at a time."""

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.models import Tag
from driveagent_ros.sim.render import encodings, engine
from driveagent_ros.sim.render.mesh import Mesh, rectangle
from driveagent_ros.sim.scene import Camera, Scene
from driveagent_ros.sim.scenery import Fixture
from driveagent_ros.sim.town import Town


class Renderer:
    def __init__(self, town: Town, fixtures: list[Fixture]) -> None:
        self._engine = engine.Engine()
        ground = Mesh(Tag.ROAD)
        ground.quads(rectangle(-3000, 3000, 3000, 0), (90, 90, 90))
        engine.node_of(ground).reparent_to(self._engine.root)

    def draw(self, scene: Scene, camera: Camera) -> NDArray[np.uint8]:
        mesh = Mesh()
        for figure in scene.figures:
            if figure.actor_id != camera.carrier_id:
                box = Mesh(figure.model.tag)
                box.box((0, 0, figure.model.centre_z_m), figure.model.half_extent_m, figure.colour_rgb)
                mesh.add(box, figure.pose)
        node = engine.node_of(mesh)
        node.reparent_to(self._engine.root)
        frame = self._engine.render(camera)
        node.remove_node()
        if camera.kind == "depth":
            return encodings.depth_picture(engine.depth_m(frame.z))
        if camera.kind == "semantic_segmentation":
            return encodings.semantic_picture(frame.bgra)
        frame.bgra[..., 3] = 255
        return frame.bgra

    def close(self) -> None:
        self._engine.close()
