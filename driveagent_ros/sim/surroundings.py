"""The world as sensors perceive it: by images and by rays."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.actors import RpcError
from driveagent_ros.sim.pose import Vec
from driveagent_ros.sim.render_input import Camera, RenderScene
from driveagent_ros.sim.world import World

if TYPE_CHECKING:
    from driveagent_ros.sim.render.ray_caster import RayCaster
    from driveagent_ros.sim.render.renderer import Renderer

MAX_RANGE_M = 1000.0
MAX_SURFACES = 64
# Surfaces closer together than this count as one.
APART_M = 0.02


class Surroundings:
    """A run without cameras or rays never pays for the engines or the town's meshes."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._renderer: Renderer | None = None
        self._ray_caster: RayCaster | None = None
        self._scene: RenderScene | None = None

    def refresh(self, world: World) -> None:
        """Catches up with a world that has changed, or that replaces the last."""
        if world.town is not self.world.town:
            if self._renderer:
                self._renderer.close()
            self._renderer = self._ray_caster = None
        self.world, self._scene = world, None

    def draw(self, camera: Camera) -> Any:
        return self._started_renderer().draw(self._current_scene(), camera)

    def depth_and_actors(self, camera: Camera) -> tuple[Any, Any]:
        return self._started_renderer().depth_and_actors(self._current_scene(), camera)

    def ray_caster(self) -> "RayCaster":
        if self._ray_caster is None:
            from driveagent_ros.sim.render.ray_caster import RayCaster

            self._ray_caster = RayCaster(self.world.static_world)
        self._ray_caster.show(self._current_scene())
        return self._ray_caster

    def surfaces_between(self, start_m: Vec, end_m: Vec, most: int = MAX_SURFACES) -> list[tuple[Vec, Tag]]:
        """Where a line enters things, the nearest first. It sees what has moved since the last step."""
        if math.dist(start_m[:2], end_m[:2]) > MAX_RANGE_M:
            raise RpcError(f"a ray may cover at most {MAX_RANGE_M:,.0f} m of ground")
        self.refresh(self.world)
        length_m, gone_m, caster = math.dist(start_m, end_m), 0.0, self.ray_caster()
        direction = np.subtract(end_m, start_m) / (length_m or 1.0)
        found: list[tuple[Vec, Tag]] = []
        while gone_m < length_m and len(found) < most:
            hits = caster.cast(
                start_m + gone_m * direction, direction[None], length_m - gone_m, with_paint=True
            )
            if math.isfinite(gone_m := gone_m + hits.distances_m[0]):
                found.append((tuple((start_m + gone_m * direction).tolist()), Tag(hits.tags[0])))
            gone_m += APART_M
        return found

    def _started_renderer(self) -> "Renderer":
        if self._renderer is None:
            from driveagent_ros.sim.render.renderer import Renderer

            self._renderer = Renderer(self.world.static_world)
        return self._renderer

    def _current_scene(self) -> RenderScene:
        if self._scene is None:
            ids = tuple(sign.id for sign in self.world.rules.signs)
            self._scene = replace(self.world.scene(), signal_actor_ids=ids)
        return self._scene
