"""The one pass over a whole image: light, fog, sky and glare. A pixel is BGRA packed in an int32.

Each row stays in the cache while loops without branches, which the compiler vectorises, work on it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.render.compiled import compiled, f32, i32

Packed = NDArray[np.int32]

GAIN_ONE = 128
# Lamps are far brighter than white, so they carry this many times further through fog.
GLOW_CARRY = 4
OPAQUE = -1 << 24


class Fog(NamedTuple):
    """The fog's parameters. A pixel is `z_steps_m / (z - z_pull + z_far)` metres away."""

    z_steps_m: np.float32
    z_pull: np.float32
    z_far: np.float32
    fog_start_m: np.float32
    visibility_m: np.float32
    horizon: NDArray[np.float32]


class Layer(NamedTuple):
    """A layer as wide as the image, with fewer rows, which are stretched down it. It may have none."""

    rows: Packed
    px_per_row: float


@compiled
def composite(colours: Packed, z: Packed, fog: Fog, gain: Layer, sky: Layer, glare: Layer) -> Packed:
    """Combines the frame with its light, fog, sky and glare.

    `colours` and `z` have their bottom row first, and the layers and the result their top row.
    """
    height_px, width_px = colours.shape
    image, stretched = np.empty_like(colours), np.empty(width_px, np.int32)
    for y in range(height_px - 1, -1, -1):
        drawn, row = colours[height_px - 1 - y], image[y]
        _stretch(gain, y, stretched)
        _expose(drawn, z[height_px - 1 - y], stretched, fog, row)
        if y < len(sky.rows) * sky.px_per_row:
            _stretch(sky, y, stretched)
            for x in range(width_px):
                behind, before = stretched[x], row[x]
                row[x] = before if drawn[x] & OPAQUE else behind
        if len(glare.rows):
            _stretch(glare, y, stretched)
            _add(stretched.view(np.uint8), row.view(np.uint8))
    return image


@compiled
def _stretch(layer: Layer, y: int, out: Packed) -> None:
    at = min(max((y + 0.5) / layer.px_per_row - 0.5, 0.0), len(layer.rows) - 1.0)
    above, below = layer.rows[int(at)].view(np.uint8), layer.rows[int(np.ceil(at))].view(np.uint8)
    share, mixed = np.uint8(128 * (at - int(at))), out.view(np.uint8)
    rest = np.uint8(128 - share)
    for index in range(len(mixed)):
        mixed[index] = np.uint16(above[index] * rest + below[index] * share + 64) >> 7


@compiled
def _expose(drawn: Packed, z: Packed, gains: Packed, fog: Fog, out: Packed) -> None:
    blue, green, red = fog.horizon[0], fog.horizon[1], fog.horizon[2]
    per_m = f32(1) / fog.visibility_m
    for x in range(len(out)):
        colour, gain = drawn[x], gains[x]
        glows = colour < 0
        gain = i32(GAIN_ONE * 0x010101) if glows else gain
        nearness = max(f32(z[x]) - fog.z_pull, f32(0)) * (f32(GLOW_CARRY) if glows else f32(1))
        haze = max(fog.z_steps_m / (nearness + fog.z_far) - fog.fog_start_m, f32(0)) * per_m
        # exp(-haze), to within a level of brightness.
        root = f32(1) + haze * (f32(1 / 2) + haze * (f32(1 / 8) + haze * f32(1 / 40)))
        passed = f32(1) / (root * root)
        out[x] = (
            _channel(colour, gain, 0, passed, blue)
            | _channel(colour, gain, 8, passed, green)
            | _channel(colour, gain, 16, passed, red)
            | OPAQUE
        )


@compiled
def _channel(colour: Any, gain: Any, shift: int, passed: Any, veil: Any) -> Any:
    lit = f32(i32(colour >> shift & 255)) * f32(i32(gain >> shift & 255)) * f32(1 / GAIN_ONE)
    return i32(i32(veil + (min(lit, f32(255)) - veil) * passed + f32(0.5)) << shift)


@compiled
def _add(extra: NDArray[np.uint8], out: NDArray[np.uint8]) -> None:
    for index in range(len(out)):
        out[index] = min(np.uint16(out[index] + extra[index]), np.uint16(255))
