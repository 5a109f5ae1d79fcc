"""Draws a town and its actors for one camera at a time."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.render import encodings, engine, shadow_map
from driveagent_ros.sim.render.actors import ActorNodes
from driveagent_ros.sim.render.daylight import Daylight
from driveagent_ros.sim.render.face_renderer import FaceRenderer
from driveagent_ros.sim.render.postprocess import CameraView, postprocess
from driveagent_ros.sim.render.town_scene import TownNodes, Vicinity
from driveagent_ros.sim.render_input import Camera, RenderScene, SceneActor, Weather
from driveagent_ros.sim.static_world import StaticWorld

# Scenarios park actors far under the ground until they need them.
BURIED_M = 10.0
# The rasteriser rounds corners to whole pixels, so surfaces in one plane disagree by about this much.
ROUNDING_PX = 1.5


class Renderer:
    """Renders one town. The same scene and camera always give the same bytes."""

    def __init__(self, static_world: StaticWorld) -> None:
        self._engine = engine.Engine()
        self._town_nodes = TownNodes(self._engine.root, static_world)
        self._actor_nodes = ActorNodes(self._town_nodes.solids, self._town_nodes.glowing)
        self._face_renderer = FaceRenderer(static_world)
        self._vicinity: Vicinity | None = None
        self._scene: RenderScene | None = None
        self._actors: list[SceneActor] = []
        self._light = Daylight.of(Weather())
        self._shadow_map: shadow_map.ShadowMap | None = None

    def draw(self, scene: RenderScene, camera: Camera) -> NDArray[np.uint8]:
        """A new (height, width, 4) BGRA array, top row first."""
        faces = self._face_renderer
        if camera.kind == "depth":
            return encodings.depth_image(faces.depth_m(faces.numbers(scene, camera), camera))
        if camera.kind == "normals":
            numbers = faces.numbers(scene, camera)
            return encodings.normals_image(faces.table["plane"][numbers, 1], camera.pose)
        if camera.kind == "instance_segmentation":
            tags = self._draw(scene, replace(camera, kind="semantic_segmentation"))
            numbers = faces.numbers(scene, camera, with_ground=False)
            # Where the tags differ, the ground hides the object.
            is_seen = faces.table["tag"][numbers] == tags[..., 2]
            return encodings.instance_image(tags, faces.table["instance"][numbers] * is_seen)
        return self._draw(scene, camera)

    def depth_and_actors(
        self, scene: RenderScene, camera: Camera
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Each pixel's metres along the optical axis, and the id of its vehicle, walker or prop, or 0."""
        numbers = self._face_renderer.numbers(scene, camera)
        return self._face_renderer.depth_m(numbers, camera), self._face_renderer.actor_ids(numbers)

    def _draw(self, scene: RenderScene, camera: Camera) -> NDArray[np.uint8]:
        vicinity = self._town_nodes.show_around(camera.pose)
        if scene is not self._scene or vicinity is not self._vicinity:
            self._set(scene, vicinity)
        carrier = self._actor_nodes.clear_view(camera)
        vicinity.lenses.show(scene.lights, camera.pose)
        offset = _ground_offset(camera, vicinity)
        self._town_nodes.separate_ground(offset)
        frame = self._engine.render(camera)
        if camera.kind == "semantic_segmentation":
            return encodings.semantic_image(engine.unpacked(frame.colours)[::-1])
        vicinity.facades.paint(frame.colours, camera, _sunlight(self._light), self._light.lamplight > 0)
        centre_m = shadow_map.centre_for(camera.pose)
        if self._shadow_map is None or self._shadow_map.centre_m != centre_m:
            self._shadow_map = shadow_map.ShadowMap(self._casters, self._actors, self._light, centre_m)
        return postprocess(
            frame, CameraView(camera, carrier, scene.time_s, offset), self._light, self._shadow_map
        )

    def close(self) -> None:
        """Frees the town. Nothing can be drawn afterwards."""
        self._engine.close()
        self._face_renderer.close()
        vars(self).clear()

    def _set(self, scene: RenderScene, vicinity: Vicinity) -> None:
        self._scene, self._vicinity, self._shadow_map = scene, vicinity, None
        self._actors = [f for f in scene.actors if f.pose.z_m > vicinity.lowest_m - BURIED_M]
        self._actor_nodes.show(self._actors, scene.time_s)
        self._light = Daylight.of(scene.weather)
        self._engine.set_sunlight(_sunlight(self._light))
        self._casters = vicinity.switch_lamps(scene)


def _sunlight(light: Daylight) -> engine.Sunlight:
    return engine.Sunlight(light.to_sun, light.sunshine)


def _ground_offset(camera: Camera, vicinity: Vicinity) -> int:
    """The depth offset that keeps the ground's layers apart.

    Seen from a height h, a level plane changes 1 / depth by 1 / (focal length * h) in each row.
    """
    height_m = max(camera.pose.z_m - vicinity.floor_m(camera.pose), 0.5)
    steps = ROUNDING_PX * engine.Z_STEPS_PER_INVERSE_M / (engine.focal_px(camera) * height_m)
    return math.ceil(steps / engine.Z_STEPS_PER_OFFSET)
