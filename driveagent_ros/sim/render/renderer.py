"""Draws a town and its actors for one camera at a time."""

import math

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.render import encodings, engine, shadow_map
from driveagent_ros.sim.render.actors import ActorNodes
from driveagent_ros.sim.render.daylight import Daylight
from driveagent_ros.sim.render.postprocess import CameraView, postprocess
from driveagent_ros.sim.render.town_scene import TownNodes, Vicinity
from driveagent_ros.sim.render_input import Camera, RenderScene, SceneActor, Weather
from driveagent_ros.sim.static_world import StaticWorld

# Scenarios park actors far under the ground until they need them.
BURIED_M = 10.0
# The rasteriser rounds corners to whole pixels, so surfaces in one plane disagree by about this much.
ROUNDING_PX = 1.5
# On the road, a row of pixels spans much depth; depth images are drawn with finer rows. An odd number.
DEPTH_ROWS_PER_PX = 3


class Renderer:
    """Renders one town. The same scene and camera always give the same bytes."""

    def __init__(self, static_world: StaticWorld) -> None:
        self._engine = engine.Engine()
        self._town_nodes = TownNodes(self._engine.root, static_world)
        self._actor_nodes = ActorNodes(self._town_nodes.solids, self._town_nodes.glowing)
        self._vicinity: Vicinity | None = None
        self._scene: RenderScene | None = None
        self._actors: list[SceneActor] = []
        self._light = Daylight.of(Weather())
        self._shadow_map: shadow_map.ShadowMap | None = None

    def draw(self, scene: RenderScene, camera: Camera) -> NDArray[np.uint8]:
        """A new (height, width, 4) BGRA array, top row first."""
        vicinity = self._town_nodes.show_around(camera.pose)
        if scene is not self._scene or vicinity is not self._vicinity:
            self._set(scene, vicinity)
        carrier = self._actor_nodes.clear_view(camera)
        vicinity.lenses.show(scene.lights, camera.pose)
        if camera.kind == "depth":
            self._town_nodes.separate_ground(0)
            z = self._engine.render(camera, DEPTH_ROWS_PER_PX).z[::-1]
            return encodings.depth_image(engine.depth_m(z[DEPTH_ROWS_PER_PX // 2 :: DEPTH_ROWS_PER_PX]))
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
