"""Draws a town and its figures for one camera at a time."""

import math

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.render import encodings, engine, shadow_map
from driveagent_ros.sim.render.actors import ActorNodes
from driveagent_ros.sim.render.daylight import Daylight
from driveagent_ros.sim.render.lights import Lenses
from driveagent_ros.sim.render.postprocess import View, finish
from driveagent_ros.sim.render.town_scene import TownNodes
from driveagent_ros.sim.scene import Camera, Figure, Scene, Weather
from driveagent_ros.sim.scenery import Fixture
from driveagent_ros.sim.town import Town

# Scenarios park actors far under the ground until they need them.
BURIED_M = 10.0
# The rasteriser rounds corners to whole pixels, so surfaces in one plane disagree by about this much.
ROUNDING_PX = 1.5
# On the road, a row of pixels spans much depth; depth pictures are drawn with finer rows. An odd number.
DEPTH_ROWS_PER_PX = 3


class Renderer:
    """The same scene and camera always give the same bytes."""

    def __init__(self, town: Town, fixtures: list[Fixture]) -> None:
        self._engine = engine.Engine()
        self._stage = TownNodes(self._engine.root, town, fixtures)
        self._cast = ActorNodes(self._stage.solids, self._stage.glowing)
        self._lenses = Lenses(self._stage.glowing, fixtures)
        self._casters = shadow_map.Casters(fixtures)
        self._scene: Scene | None = None
        self._figures: list[Figure] = []
        self._light = Daylight.of(Weather())
        self._plan: shadow_map.ShadowMap | None = None

    def draw(self, scene: Scene, camera: Camera) -> NDArray[np.uint8]:
        """A new (height, width, 4) BGRA array, top row first."""
        if scene is not self._scene:
            self._set(scene)
        carrier = self._cast.clear_view(camera)
        self._lenses.show(scene.lights, camera.pose)
        if camera.kind == "depth":
            self._stage.separate_ground(0)
            z = self._engine.render(camera, DEPTH_ROWS_PER_PX).z[::-1]
            return encodings.depth_picture(engine.depth_m(z[DEPTH_ROWS_PER_PX // 2 :: DEPTH_ROWS_PER_PX]))
        offset = self._ground_offset(camera)
        self._stage.separate_ground(offset)
        frame = self._engine.render(camera)
        if camera.kind == "semantic_segmentation":
            return encodings.semantic_picture(engine.unpacked(frame.colours)[::-1])
        self._stage.facades.paint(frame.colours, camera)
        centre_m = shadow_map.centre_for(camera.pose)
        if self._plan is None or self._plan.centre_m != centre_m:
            self._plan = shadow_map.ShadowMap(self._casters, self._figures, self._light, centre_m)
        return finish(frame, View(camera, carrier, scene.time_s, offset), self._light, self._plan)

    def close(self) -> None:
        """Frees the town. Nothing can be drawn afterwards."""
        self._engine.close()
        vars(self).clear()

    def _set(self, scene: Scene) -> None:
        self._scene, self._plan = scene, None
        self._figures = [f for f in scene.figures if f.pose.z_m > self._stage.lowest_m - BURIED_M]
        self._cast.show(self._figures, scene.time_s)
        self._light = Daylight.of(scene.weather)
        sunlight = engine.Sunlight(self._light.to_sun, self._light.sunshine)
        self._engine.shine(sunlight)
        self._stage.facades.shine(sunlight, self._light.lamplight > 0)
        self._stage.switch_lamps(self._light.lamplight > 0)

    def _ground_offset(self, camera: Camera) -> int:
        """Seen from a height h, a level plane changes 1 / depth by 1 / (focal length * h) in each row."""
        height_m = max(camera.pose.z_m - self._stage.floor_m(camera.pose), 0.5)
        steps = ROUNDING_PX * engine.Z_STEPS_PER_INVERSE_M / (engine.focal_px(camera) * height_m)
        return math.ceil(steps / engine.Z_STEPS_PER_OFFSET)
