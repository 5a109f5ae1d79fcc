"""How much light falls at each point of a coarse grid over the image, and how much of it is mirrored."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.render.compiled import compiled, f32, i32

Field = NDArray[np.float32]
Packed = NDArray[np.int32]

LAMP_TINT = (0.68, 0.88, 1.0)
HEADLIGHT_REACH_M = 26.0
MOTTLE_PX_PER_M = 7.0


class Rays(NamedTuple):
    """The view rays, in the world's frame. One is `by_row[:, row] + by_column[:, column]`."""

    eye_m: Field
    by_row: Field
    by_column: Field


class Surfaces(NamedTuple):
    """Lookup tables of surface properties, indexed by a pixel's alpha."""

    is_ground: NDArray[np.bool_]
    z_pull: Field
    mottle: Field
    gloss: Field


class GroundMap(NamedTuple):
    """A grid of values over the ground, seen from above."""

    values: NDArray[Any]
    left_m: float
    top_m: float
    px_per_m: float


class Illumination(NamedTuple):
    exposure: Field
    """For each channel, the gain in plain daylight."""
    lamplight: np.float32
    """The gain that a lamp adds at most."""
    wet: np.float32
    puddles: np.float32
    visibility_m: np.float32
    nose: Field
    """The headlights' place, and their forward, right and up axes. No rows if there are none."""


@compiled
def compute_lighting(
    colours: Packed,
    z: Packed,
    z_scale: tuple[np.float32, np.float32],
    rays: Rays,
    surfaces: Surfaces,
    light: Illumination,
    shade: GroundMap,
    pools: GroundMap,
    noise: Field,
) -> tuple[Packed, NDArray[np.uint8]]:
    """Each channel's gain, packed, and the mirrored share out of 255. All have their top row first."""
    rows, columns = colours.shape
    gains, mirrors = np.empty((rows, columns), np.int32), np.zeros((rows, columns), np.uint8)
    at_m = np.empty((4, columns), np.float32)
    x_m, y_m, z_m, depth_m = at_m[0], at_m[1], at_m[2], at_m[3]
    surface, lamps = np.empty(columns, np.float32), np.zeros(columns, np.float32)
    (z_steps_m, z_far), eye_m, (blue, green, red) = z_scale, rays.eye_m, light.exposure
    for row in range(rows):
        for column in range(columns):
            depth_m[column] = surfaces.z_pull[colours[row, column] >> 24 & 255]
        for column in range(columns):
            depth_m[column] = z_steps_m / (max(f32(z[row, column]) - depth_m[column], f32(0)) + z_far)
        for axis in range(3):
            start_m, slope, slopes, out_m = (
                eye_m[axis],
                rays.by_row[axis, row],
                rays.by_column[axis],
                at_m[axis],
            )
            for column in range(columns):
                out_m[column] = start_m + (slope + slopes[column]) * depth_m[column]
        surface[:] = 1
        for column in range(columns):
            alpha = colours[row, column] >> 24 & 255
            if surfaces.is_ground[alpha]:
                grain = _repeated(
                    noise, x_m[column] * f32(MOTTLE_PX_PER_M), y_m[column] * f32(MOTTLE_PX_PER_M)
                )
                # The pattern fades with distance, where the grid is too coarse for it.
                mottle = surfaces.mottle[alpha] * (grain - f32(0.5)) * min(f32(18) / depth_m[column], f32(1))
                sunlit = f32(1) - _read(shade, x_m[column], y_m[column]) * f32(1 / 255)
                gloss = surfaces.gloss[alpha]
                surface[column] = sunlit * (f32(1) + mottle) * (f32(1) - f32(0.3) * light.wet * gloss)
                if light.wet and gloss:
                    slope = abs(rays.by_row[2, row] + rays.by_column[2, column])
                    grazing = _decay(depth_m[column] / light.visibility_m) / (f32(1) + f32(3) * slope)
                    puddle = _share((f32(0.6) * light.puddles - grain) * f32(6))
                    mirrored = gloss * grazing * (f32(0.24) * light.wet + f32(0.16) * puddle)
                    mirrors[row, column] = i32(f32(255) * mirrored + f32(0.5))
        if light.lamplight:
            for column in range(columns):
                below_lamps = _share(f32(1) - (z_m[column] - eye_m[2]) * f32(1 / 9))
                lamps[column] = below_lamps and below_lamps * _read(pools, x_m[column], y_m[column])
            if len(light.nose):
                _add_headlights(x_m, y_m, z_m, light.nose, lamps)
        for column in range(columns):
            lamp = min(lamps[column], f32(1.15)) * light.lamplight
            gains[row, column] = (
                _byte(surface[column] * (blue + lamp * f32(LAMP_TINT[0])))
                | _byte(surface[column] * (green + lamp * f32(LAMP_TINT[1]))) << 8
                | _byte(surface[column] * (red + lamp * f32(LAMP_TINT[2]))) << 16
            )
    return gains, mirrors


@compiled
def _add_headlights(x_m: Field, y_m: Field, z_m: Field, nose: Field, lamps: Field) -> None:
    (from_x, from_y, from_z), (ahead_x, ahead_y, ahead_z) = nose[0], nose[1]
    (right_x, right_y, right_z), (up_x, up_y, up_z) = nose[2], nose[3]
    for column in range(len(lamps)):
        x, y, z = x_m[column] - from_x, y_m[column] - from_y, z_m[column] - from_z
        ahead_m = max(x * ahead_x + y * ahead_y + z * ahead_z, f32(1e-3))
        aside = (x * right_x + y * right_y + z * right_z) / (f32(0.8) + f32(0.3) * ahead_m)
        above = max(x * up_x + y * up_y + z * up_z, f32(0)) / (f32(0.6) + f32(0.07) * ahead_m)
        far = ahead_m * f32(1 / HEADLIGHT_REACH_M)
        beam = f32(1.1) * min(ahead_m * f32(1 / 3), f32(1)) * _decay(aside * aside + above * above)
        lamps[column] += beam / (f32(1) + far * far)


@compiled
def _read(ground_map: GroundMap, x_m: Any, y_m: Any) -> Any:
    """Samples a ground map bilinearly. It is zero beyond its edge."""
    x, y = (
        (x_m - f32(ground_map.left_m)) * f32(ground_map.px_per_m),
        (y_m - f32(ground_map.top_m)) * f32(ground_map.px_per_m),
    )
    last = f32(len(ground_map.values) - 1)
    if not (0 <= x < last and 0 <= y < last):
        return f32(0)
    column, row = np.uint32(x), np.uint32(y)
    right, lower = np.uint32(column + 1), np.uint32(row + 1)
    return _between(ground_map.values, row, lower, column, right, x - f32(column), y - f32(row))


@compiled
def _repeated(tile: Field, x: Any, y: Any) -> Any:
    """Samples a repeating tile, whose side is a power of two."""
    column, row, last = math.floor(x), math.floor(y), len(tile) - 1
    rows = np.uint32(row & last), np.uint32(row + 1 & last)
    columns = np.uint32(column & last), np.uint32(column + 1 & last)
    return _between(tile, rows[0], rows[1], columns[0], columns[1], x - f32(column), y - f32(row))


@compiled
def _between(values: NDArray[Any], upper: Any, lower: Any, left: Any, right: Any, x: Any, y: Any) -> Any:
    above = f32(values[upper, left]) * (f32(1) - x) + f32(values[upper, right]) * x
    below = f32(values[lower, left]) * (f32(1) - x) + f32(values[lower, right]) * x
    return above + (below - above) * y


@compiled
def _decay(amount: Any) -> Any:
    """exp(-amount), to within 0.3 % of 1, in a form that vectorises."""
    amount = min(amount, f32(30))
    root = f32(1) + amount * (f32(1 / 2) + amount * (f32(1 / 8) + amount * f32(1 / 40)))
    return f32(1) / (root * root)


@compiled
def _share(value: Any) -> Any:
    return min(max(value, f32(0)), f32(1))


@compiled
def _byte(value: Any) -> Any:
    return i32(min(value + f32(0.5), f32(255)))
