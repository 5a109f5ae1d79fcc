"""Turns a rasterised frame into a camera image: exposure, shadows, lamps, wet roads, sky, fog and rain.

Light varies slowly across an image, so it is worked out on a coarse grid and stretched over the frame.
"""

import math
import zlib
from typing import NamedTuple

import cv2
import numpy as np

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render import engine, lighting
from driveagent_ros.sim.render.compiled import f32
from driveagent_ros.sim.render.daylight import Daylight
from driveagent_ros.sim.render.encodings import TAG_OF_ALPHA
from driveagent_ros.sim.render.engine import Bytes, RasterFrame, packed, unpacked
from driveagent_ros.sim.render.mesh import GLOW_BIT
from driveagent_ros.sim.render.pixels import GAIN_ONE, Fog, Layer, Packed, composite
from driveagent_ros.sim.render.shadow_map import ShadowMap
from driveagent_ros.sim.render.sky import Field, noise, sky_image
from driveagent_ros.sim.render_input import Camera, SceneActor

GRID_ROWS = 225
SKY_STEP = 2
RAIN_STREAKS = 900
Z_SCALE = f32(engine.Z_STEPS_PER_INVERSE_M), f32(engine.Z_STEPS_PER_INVERSE_M / engine.FAR_M)
NO_ROWS = np.empty((0, 0), np.int32)


def _by_alpha(values: dict[int, float]) -> Field:
    return np.array([values.get(tag, 0.0) for tag in TAG_OF_ALPHA.tolist()], np.float32)


GROUND = _by_alpha(dict.fromkeys((Tag.ROAD, Tag.ROAD_LINE, Tag.SIDEWALK, Tag.TERRAIN), 1.0)) > 0
# The ranks of `TownNodes.separate_ground`.
PULLED = 2 - _by_alpha({Tag.ROAD: 1, Tag.SIDEWALK: 1, Tag.TERRAIN: 2})
MOTTLE = _by_alpha({Tag.ROAD: 0.09, Tag.ROAD_LINE: 0.09, Tag.SIDEWALK: 0.06, Tag.TERRAIN: 0.24})
GLOSS = _by_alpha({Tag.ROAD: 1.0, Tag.ROAD_LINE: 1.0, Tag.SIDEWALK: 0.6})
# Signs and windows glow too dimly for a halo.
HALO = (np.arange(256) >= GLOW_BIT) & ~np.isin(TAG_OF_ALPHA, (Tag.BUILDING, Tag.TRAFFIC_SIGN))


class CameraView(NamedTuple):
    camera: Camera
    carrier: SceneActor | None
    time_s: float
    ground_offset: int


def postprocess(frame: RasterFrame, view: CameraView, light: Daylight, shadows: ShadowMap) -> Bytes:
    camera = view.camera
    step_px = max(min(camera.width_px, camera.height_px) // GRID_ROWS, 1)
    picked = slice(step_px // 2, None, step_px)
    colours, z = (np.ascontiguousarray(whole[::-1][picked, picked]) for whole in frame)
    rays, z_pull = _rays(camera, picked), f32(view.ground_offset * engine.Z_STEPS_PER_OFFSET)
    surfaces = lighting.Surfaces(GROUND, PULLED * z_pull, MOTTLE, GLOSS)
    gains, mirrors = lighting.compute_lighting(
        colours, z, Z_SCALE, rays, surfaces, _sources(view, light), shadows.shade, shadows.pools, noise()
    )
    fog = Fog(Z_SCALE[0], z_pull, Z_SCALE[1], f32(light.fog_start_m), f32(light.visibility_m), light.horizon)
    sky = _sky(colours, rays, light)

    def composited(drawn: RasterFrame, glare: Packed) -> Bytes:
        height_px, width_px = drawn.z.shape
        px_per_row = height_px / len(gains)
        layers = (gains, px_per_row), (sky, SKY_STEP * px_per_row), (glare, px_per_row)
        return unpacked(composite(*drawn, fog, *(Layer(_widened(rows, width_px), px) for rows, px in layers)))

    glare = NO_ROWS
    if light.wet or light.lamplight:
        small = composited(RasterFrame(colours[::-1].copy(), z[::-1].copy()), NO_ROWS)
        glare = packed(_glare(small, unpacked(colours), mirrors, camera, light))
    image = composited(frame, glare)
    if light.rain:
        _rain(image, view, light)
    return image


def _rays(camera: Camera, picked: slice) -> lighting.Rays:
    right, down = (
        (np.arange(size_px)[picked] + (0.5 - size_px / 2)) / engine.focal_px(camera)
        for size_px in (camera.width_px, camera.height_px)
    )
    axes = np.array(camera.pose.axes())[..., None]
    parts = camera.pose.xyz_m, axes[0] - axes[2] * down, axes[1] * right
    return lighting.Rays(*(np.array(part, np.float32) for part in parts))


def _sources(view: CameraView, light: Daylight) -> lighting.Illumination:
    nose = np.empty((0, 3), np.float32)
    # The headlights are on whenever it is dark, as a policy has no switch for them.
    if view.carrier and view.carrier.model.is_vehicle:
        pose = view.carrier.pose.compose(Pose(view.carrier.model.half_extent_m[0] - 1.0, 0, 0.7))
        nose = np.array([pose.xyz_m, *pose.axes()], np.float32)
    gains = light.exposure * GAIN_ONE, f32(light.lamplight * GAIN_ONE)
    return lighting.Illumination(*gains, f32(light.wet), f32(light.puddles), f32(light.visibility_m), nose)


def _sky(colours: Packed, rays: lighting.Rays, light: Daylight) -> Packed:
    """The sky down to the grid's last row that shows it, or to the horizon: a gap may be too thin for it."""
    rises = rays.by_row[2] + rays.by_column[2].max() > 0
    is_open = (colours == 0).any(axis=1) | rises
    rows = np.flatnonzero(is_open).max(initial=0) + 1 + SKY_STEP
    return packed(
        sky_image(rays.by_row[:, :rows:SKY_STEP, None] + rays.by_column[:, None, ::SKY_STEP], light)
    )


def _widened(rows: Packed, width_px: int) -> Packed:
    return packed(cv2.resize(unpacked(rows), (width_px, len(rows)))) if len(rows) else rows


def _glare(small: Bytes, drawn: Bytes, mirrors: Bytes, camera: Camera, light: Daylight) -> Bytes:
    """Light to add: haloes round lamps, and what a wet road mirrors."""
    rows, columns = mirrors.shape
    glare = np.zeros_like(small)
    if light.lamplight and (is_lamp := cv2.LUT(cv2.extractChannel(drawn, 3), HALO.astype(np.uint8))).any():
        haloes = cv2.GaussianBlur(cv2.copyTo(small, is_lamp), (0, 0), max(columns / 160, 0.5))
        glare = cv2.convertScaleAbs(haloes, alpha=light.lamplight)
    _, top, _, height = cv2.boundingRect(mirrors)
    if height and abs(camera.pose.pitch_deg) < 45:
        # A level road mirrors distant things about the horizon.
        focal_rows = engine.focal_px(camera) * rows / camera.height_px
        horizon_row = rows / 2 + focal_rows * math.tan(math.radians(camera.pose.pitch_deg))
        mirrored = np.clip(2 * horizon_row - np.arange(top, rows), 0, rows - 1).astype(int)
        weights = cv2.cvtColor(mirrors[top:], cv2.COLOR_GRAY2BGRA)
        reflection = cv2.multiply(cv2.blur(small[mirrored], (5, 11)), weights, scale=1 / 255)
        glare[top:] = cv2.add(glare[top:], reflection)
    return glare


def _rain(image: Bytes, view: CameraView, light: Daylight) -> None:
    height_px, width_px = image.shape[:2]
    rng = np.random.default_rng(zlib.crc32(np.array([view.time_s, *view.camera.pose], float).tobytes()))
    count = int(RAIN_STREAKS * light.rain * width_px / 1600)
    tops_px = rng.random((count, 2)) * (width_px, height_px)
    falls_px = rng.uniform(0.012, 0.04, (count, 1)) * height_px * (0.12, 1)
    bgr = (0.8 * light.horizon + 40).tolist()
    cv2.polylines(image, np.stack([tops_px, tops_px + falls_px], axis=1).astype(np.int32), False, (*bgr, 255))
