"""Turns a rasterised frame into a photograph: exposure, shadows, lamps, wet roads, sky, fog and rain.

Light varies slowly across a picture, so it is worked out on a coarse grid and stretched over the frame.
"""

import math
import zlib
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.models import Tag
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render import engine
from driveagent_ros.sim.render.daylight import Daylight
from driveagent_ros.sim.render.encodings import TAG_OF_ALPHA
from driveagent_ros.sim.render.engine import Bytes, Frame
from driveagent_ros.sim.render.floorplan import FloorPlan
from driveagent_ros.sim.render.mesh import GLOW_BIT
from driveagent_ros.sim.render.sky import Field, noise_at, sky_picture
from driveagent_ros.sim.scene import Camera, Figure

GRID_ROWS = 225
GAIN_ONE = 128
LAMP_TINT = (0.68, 0.88, 1.0)
HEADLIGHT_REACH_M = 26.0
# Fog is looked up by 255 * FOG_NEAREST_M / depth.
FOG_NEAREST_M = 4.0
# Lamps are far brighter than white, so they carry this many times further through fog.
GLOW_CARRY = 4
RAIN_STREAKS = 900


def _by_alpha(values: dict[int, float]) -> Field:
    return np.array([values.get(tag, 0.0) for tag in TAG_OF_ALPHA.tolist()], np.float32)


GROUND = _by_alpha(dict.fromkeys((Tag.ROAD, Tag.ROAD_LINE, Tag.SIDEWALK, Tag.TERRAIN), 1.0))
# The ranks of `Stage.separate_ground`.
PULLED = 2 - _by_alpha({Tag.ROAD: 1, Tag.SIDEWALK: 1, Tag.TERRAIN: 2})
MOTTLE = _by_alpha({Tag.ROAD: 0.09, Tag.ROAD_LINE: 0.09, Tag.SIDEWALK: 0.06, Tag.TERRAIN: 0.24})
GLOSS = _by_alpha({Tag.ROAD: 1.0, Tag.ROAD_LINE: 1.0, Tag.SIDEWALK: 0.6})
# Signs and windows glow too dimly for a halo.
HALO = (np.arange(256) >= GLOW_BIT) & ~np.isin(TAG_OF_ALPHA, (Tag.BUILDING, Tag.TRAFFIC_SIGN))


class Grid(NamedTuple):
    """Every few pixels of a frame. Vectors are (3, rows, columns) in the world's frame."""

    bgra: Bytes
    rays: Field
    depth_m: Field
    at_m: Field


class View(NamedTuple):
    camera: Camera
    carrier: Figure | None
    time_s: float
    ground_offset: int


def finish(frame: Frame, view: View, light: Daylight, plan: FloorPlan) -> Bytes:
    """Uses up `frame`: a fresh full-size array costs as much as a pass over one."""
    size_px = view.camera.width_px, view.camera.height_px
    grid = _sample(frame, view)
    alpha = cv2.extractChannel(frame.bgra, 3)
    glows = cv2.threshold(alpha, GLOW_BIT - 1, 255, cv2.THRESH_BINARY)[1]
    is_sky = cv2.threshold(alpha, 0, 255, cv2.THRESH_BINARY_INV, alpha)[1]
    nearness = _nearness(frame.z, glows, view.ground_offset)
    picture, spare = frame.bgra, frame.z.view(np.uint8).reshape(frame.bgra.shape)
    noise = noise_at(grid.at_m[0] * 7, grid.at_m[1] * 7)
    cv2.resize(_gain(grid, view, light, plan, noise), size_px, spare)
    cv2.multiply(picture, spare, spare, scale=1 / GAIN_ONE)
    picture, spare = cv2.copyTo(picture, glows, spare), picture
    _fog(picture, nearness, light, spare)
    _paint_sky(picture, is_sky, grid, light, spare)
    if light.wet or light.lamplight:
        cv2.add(
            picture, cv2.resize(_glare(picture, grid, view.camera, light, noise), size_px, spare), picture
        )
    if light.rain:
        _rain(picture, view, light)
    return picture


def _sample(frame: Frame, view: View) -> Grid:
    camera = view.camera
    step_px = max(min(camera.width_px, camera.height_px) // GRID_ROWS, 1)
    picked = slice(step_px // 2, None, step_px)
    right, down = (
        (np.arange(size_px, dtype=np.float32)[picked] + (0.5 - size_px / 2)) / engine.focal_px(camera)
        for size_px in (camera.width_px, camera.height_px)
    )
    axes = camera.pose.rotation().astype(np.float32).T[..., None, None]
    rays = (axes[0] + axes[1] * right) - axes[2] * down[:, None]
    bgra = frame.bgra.view(np.uint32)[picked, picked].copy().view(np.uint8)
    pulled = cv2.LUT(bgra[..., 3], PULLED) * (view.ground_offset * engine.Z_STEPS_PER_OFFSET)
    depth_m = engine.depth_m(frame.z[picked, picked].astype(np.float32) - pulled)
    return Grid(bgra, rays, depth_m, rays * depth_m + np.array(camera.pose.xyz_m, np.float32)[:, None, None])


def _gain(grid: Grid, view: View, light: Daylight, plan: FloorPlan, noise: Field) -> Bytes:
    """What each channel is multiplied by, in units of `GAIN_ONE`."""
    alpha, (x_m, y_m, z_m) = cv2.extractChannel(grid.bgra, 3), grid.at_m
    surface = 1 - cv2.LUT(alpha, GROUND) * plan.shade_at(x_m, y_m)
    # The pattern fades with distance, where the grid is too coarse for it.
    surface *= 1 + cv2.LUT(alpha, MOTTLE) * (noise - 0.5) * np.minimum(18 / grid.depth_m, 1)
    if light.wet:
        surface *= 1 - 0.3 * light.wet * cv2.LUT(alpha, GLOSS)
    surface *= GAIN_ONE
    lamps: Field | float = 0.0
    if light.lamplight:
        lamps = plan.lamplight_at(x_m, y_m) * np.clip(1 - (z_m - view.camera.pose.z_m) / 9, 0, 1)
        if view.carrier and view.carrier.model.is_vehicle:
            lamps += _headlights(grid, view.carrier)
        lamps = np.minimum(lamps, 1.15) * light.lamplight
    channels = [surface * (day + lamps * tint) for day, tint in zip(light.exposure, LAMP_TINT, strict=True)]
    return cv2.convertScaleAbs(cv2.merge([*channels, surface]))


def _headlights(grid: Grid, carrier: Figure) -> Field:
    """They are on whenever it is dark, as a policy has no switch for them."""
    nose = carrier.pose.compose(Pose(carrier.model.half_extent_m[0] - 1.0, 0, 0.7))
    x_m, y_m, z_m = (axis - at_m for axis, at_m in zip(grid.at_m, nose.xyz_m, strict=True))
    ahead_m, right_m, up_m = (x_m * x + y_m * y + z_m * z for x, y, z in nose.rotation().T.tolist())
    ahead_m = np.maximum(ahead_m, 1e-3)
    off_axis = (right_m / (0.8 + 0.3 * ahead_m)) ** 2 + (np.maximum(up_m, 0) / (0.6 + 0.07 * ahead_m)) ** 2
    return (
        1.1
        * np.minimum(ahead_m / 3, 1)
        * np.exp(-np.minimum(off_axis, 30))
        / (1 + (ahead_m / HEADLIGHT_REACH_M) ** 2)
    )


def _nearness(z: NDArray[np.int32], glows: Bytes, ground_offset: int) -> Bytes:
    per_step = 255 * FOG_NEAREST_M / engine.Z_STEPS_PER_INVERSE_M
    nearness = cv2.convertScaleAbs(
        z, alpha=per_step, beta=-ground_offset * engine.Z_STEPS_PER_OFFSET * per_step
    )
    return cv2.copyTo(cv2.convertScaleAbs(nearness, alpha=GLOW_CARRY), glows, nearness)


def _fog(picture: Bytes, nearness: Bytes, light: Daylight, spare: Bytes) -> None:
    """At full resolution, or thin things would take the fog of what is behind them. Makes alpha opaque."""
    depths_m = 255 * FOG_NEAREST_M / (np.arange(256) + 255 * FOG_NEAREST_M / engine.FAR_M)
    passed = np.exp(-np.maximum(depths_m - light.clear_m, 0) / light.sight_m)
    veil = np.column_stack([np.outer(1 - passed, light.horizon), np.full(256, 255)])
    cv2.cvtColor(cv2.LUT(nearness, np.rint(255 * passed).astype(np.uint8)), cv2.COLOR_GRAY2BGRA, spare)
    cv2.multiply(picture, spare, picture, scale=1 / 255)
    cv2.LUT(nearness, np.rint(veil).astype(np.uint8).view(np.int32), spare.view(np.int32))
    cv2.add(picture, spare, picture)


def _paint_sky(picture: Bytes, is_sky: Bytes, grid: Grid, light: Daylight, spare: Bytes) -> None:
    _, top_px, _, height_px = cv2.boundingRect(is_sky)
    if height_px:
        grid_rows = grid.rays.shape[1]
        rows = math.ceil((top_px + height_px) * grid_rows / len(picture))
        end_px = min(math.ceil(rows * len(picture) / grid_rows), len(picture))
        sky = sky_picture(grid.rays[:, :rows:2, ::2], light)
        cv2.copyTo(
            cv2.resize(sky, (picture.shape[1], end_px), spare[:end_px]), is_sky[:end_px], picture[:end_px]
        )


def _glare(picture: Bytes, grid: Grid, camera: Camera, light: Daylight, noise: Field) -> Bytes:
    """Light to add: haloes round lamps, and what a wet road mirrors."""
    rows, columns = grid.depth_m.shape
    alpha = cv2.extractChannel(grid.bgra, 3)
    small = cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT)
    lamps = cv2.copyTo(small, cv2.LUT(alpha, HALO.astype(np.uint8)))
    glare = cv2.convertScaleAbs(
        cv2.GaussianBlur(lamps, (0, 0), max(columns / 160, 0.5)), alpha=light.lamplight
    )
    if light.wet and abs(camera.pose.pitch_deg) < 45:
        # A level road mirrors distant things about the horizon.
        focal_rows = engine.focal_px(camera) * rows / camera.height_px
        horizon_row = rows / 2 + focal_rows * math.tan(math.radians(camera.pose.pitch_deg))
        mirrored = np.clip(2 * horizon_row - np.arange(rows), 0, rows - 1).astype(int)
        image = cv2.blur(small[mirrored], (5, 11))
        puddles = np.clip((0.6 * light.puddles - noise) * 6, 0, 1)
        grazing = 1 / (1 + 3 * np.abs(grid.rays[2])) * np.exp(-grid.depth_m / light.sight_m)
        gloss = cv2.LUT(alpha, GLOSS) * grazing * (0.24 * light.wet + 0.16 * puddles)
        weights = cv2.cvtColor(cv2.convertScaleAbs(gloss, alpha=255), cv2.COLOR_GRAY2BGRA)
        glare = cv2.add(glare, cv2.multiply(image, weights, scale=1 / 255))
    return glare


def _rain(picture: Bytes, view: View, light: Daylight) -> None:
    height_px, width_px = picture.shape[:2]
    random = np.random.default_rng(zlib.crc32(np.array([view.time_s, *view.camera.pose], float).tobytes()))
    count = int(RAIN_STREAKS * light.rain * width_px / 1600)
    tops_px = random.random((count, 2)) * (width_px, height_px)
    falls_px = random.uniform(0.012, 0.04, (count, 1)) * height_px * (0.12, 1)
    bgr = (0.8 * light.horizon + 40).tolist()
    cv2.polylines(
        picture, np.stack([tops_px, tops_px + falls_px], axis=1).astype(np.int32), False, (*bgr, 255)
    )
