"""Shadows and pools of lamplight, drawn from above on a square of ground around the camera."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render.daylight import Daylight
from driveagent_ros.sim.render.furniture import lit_spot_m
from driveagent_ros.sim.render.lighting import GroundMap
from driveagent_ros.sim.render.mesh import Floats, circle, rectangle
from driveagent_ros.sim.render.sky import Field
from driveagent_ros.sim.render_input import Lamps, SceneActor
from driveagent_ros.sim.static_object import StaticObject

SIDE_M = 224.0
SHADOW_PX_PER_M = 5.0
LAMP_PX_PER_M = 1.0
SNAP_M = (32.0, 32.0, 4.0)
SUBPIXEL_BITS = 3
LONGEST_SHADOW_PER_M = 4.0
# Things further above or below the camera than this are on another level of road.
SAME_LEVEL_M = 7.0
POOL_RADIUS_M = 7.5
BEAM_POOL_AHEAD_M = 7.0


def centre_for(eye: Pose) -> tuple[float, ...]:
    """The centre of the shadow map, snapped so that the cameras of one rig can share it."""
    return tuple(round(at_m / step_m) * step_m for at_m, step_m in zip(eye.xyz_m, SNAP_M, strict=True))


class Casters(NamedTuple):
    """The static objects' hulls and lamp positions, from which shadow maps are drawn."""

    hulls_m: Floats
    lamps_m: Floats

    @classmethod
    def of(cls, objects: Sequence[StaticObject]) -> "Casters":
        return cls(
            np.array([_hull_m(each) for each in objects]).reshape(-1, 8, 3),
            np.array([lit_spot_m(each) for each in objects if each.tag == Tag.POLE]).reshape(-1, 3),
        )


class ShadowMap:
    def __init__(
        self, casters: Casters, actors: list[SceneActor], light: Daylight, centre_m: tuple[float, ...]
    ) -> None:
        self.centre_m = centre_m
        self._corner_m = np.array(centre_m[:2]) - SIDE_M / 2
        actors = [f for f in actors if abs(f.pose.z_m - centre_m[2]) < SAME_LEVEL_M]
        left_m, top_m = self._corner_m.tolist()
        # The share of daylight that is lost, out of 255.
        self.shade = GroundMap(self._draw_shade(casters, actors, light), left_m, top_m, SHADOW_PX_PER_M)
        pools = self._draw_pools(casters, actors) if light.lamplight else np.zeros((1, 1), np.float32)
        self.pools = GroundMap(pools, left_m, top_m, LAMP_PX_PER_M)

    def _draw_shade(self, casters: Casters, actors: list[SceneActor], light: Daylight) -> NDArray[np.uint8]:
        ground_map = np.zeros((int(SIDE_M * SHADOW_PX_PER_M),) * 2, np.uint8)
        boxes_m = np.array([_box_m(f.pose, *f.model.half_extent_m, 0.82) for f in actors if f.model.solid])
        boxes_m = boxes_m.reshape(-1, 8, 3)
        if light.sunshine:
            slant = np.array(light.to_sun[:2]) / max(light.to_sun[2], 1 / LONGEST_SHADOW_PER_M)
            hulls_m = np.concatenate([casters.hulls_m, boxes_m])
            self._fill(ground_map, hulls_m[..., :2] - hulls_m[..., 2:] * slant, 0.36 * light.sunshine)
        # Even without sun, the dark patch under an actor shows where it stands.
        self._fill(ground_map, boxes_m[:, :4, :2], 0.4 + 0.15 * light.sunshine)
        return ground_map

    def _fill(self, ground_map: NDArray[np.uint8], outlines_m: Floats, shade: float) -> None:
        outlines_m = outlines_m - self._corner_m
        inside = ((outlines_m > 0) & (outlines_m < SIDE_M)).all(axis=2).any(axis=1)
        for outline in (outlines_m[inside] * SHADOW_PX_PER_M * 2**SUBPIXEL_BITS).astype(np.int32):
            cv2.fillConvexPoly(ground_map, cv2.convexHull(outline), 255 * shade, cv2.LINE_AA, SUBPIXEL_BITS)

    def _draw_pools(self, casters: Casters, actors: list[SceneActor]) -> Field:
        lamps_m = casters.lamps_m[(np.abs(casters.lamps_m - self.centre_m)[:, :2] < SIDE_M / 2).all(axis=1)]
        pools = [(x_m, y_m, POOL_RADIUS_M, 0.7) for x_m, y_m, _ in lamps_m]
        for actor in actors:
            if actor.lamps & (Lamps.LOW_BEAM | Lamps.HIGH_BEAM):
                spot = actor.pose.compose(Pose(actor.model.half_extent_m[0] + BEAM_POOL_AHEAD_M))
                pools.append((spot.x_m, spot.y_m, 3.5, 0.45))
        x_m, y_m, radii_m, peaks = np.array(pools).reshape(-1, 4).T[..., None]
        steps_m = np.arange(0, SIDE_M, 1 / LAMP_PX_PER_M)
        # A Gaussian is a column times a row.
        columns = np.exp(-(((steps_m + self._corner_m[1] - y_m) / radii_m) ** 2))
        rows = np.exp(-(((steps_m + self._corner_m[0] - x_m) / radii_m) ** 2)) * peaks
        return np.minimum(np.einsum("py,px->yx", columns, rows), 0.9).astype(np.float32)


def _box_m(
    pose: Pose, half_length_m: float, half_width_m: float, half_height_m: float, share: float = 1.0
) -> Floats:
    """A box's corners on the ground plane, with their heights above its own base."""
    cos, sin = math.cos(math.radians(pose.yaw_deg)), math.sin(math.radians(pose.yaw_deg))
    rings_m = [
        rectangle(-half_length_m, half_length_m, share * half_width_m, z * half_height_m)
        for z in (0, 2 * share)
    ]
    return np.concatenate(rings_m) @ np.array([(cos, sin, 0), (-sin, cos, 0), (0, 0, 1)]) + (*pose[:2], 0)


def _hull_m(static_object: StaticObject) -> Floats:
    if static_object.tag != Tag.VEGETATION:
        return _box_m(static_object.pose, *static_object.half_extent_m)
    height_m = 2 * static_object.half_extent_m[2]
    crown_m = circle(8) * 0.3 * height_m + static_object.pose[:2]
    return np.column_stack([crown_m, np.tile((0.6, 0.75), 4) * height_m])
