"""The windows on buildings.

The rasteriser takes ten times as long over a textured pixel as over a plain one, and paints many twice.
So it fills each wall with a colour that is the wall's number, and the pixels still showing are textured here.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.render import buildings, engine
from driveagent_ros.sim.render.compiled import compiled, f32, i32
from driveagent_ros.sim.render.mesh import Floats, Mesh, alpha_of, normals_of
from driveagent_ros.sim.render_input import Camera

Packed = NDArray[np.int32]

# The lowest two bits of each channel are left for the rasteriser's rounding.
MAX_WALLS = 1 << 18
# Nothing else that the rasteriser draws is a glowing building.
MARK = alpha_of(Tag.BUILDING, glows=True)
SIDE_PX = buildings.CELLS * buildings.CELL_PX
# One level of detail serves this many pixels of a row.
SPAN_PX = 64


class Walls(NamedTuple):
    corners_m: Floats
    normals: Floats
    texels_at_corner: Floats
    """(walls, 2): across and up."""
    texels_per_m: Floats
    """(walls, 2, 3)."""
    styles: NDArray[np.int64]


class Facades:
    def __init__(self, by_style: list[Mesh]) -> None:
        parts = [mesh.arrays() for mesh in by_style]
        corners_m, colours, uvs = (np.concatenate(column) for column in zip(*parts, strict=True))
        styles = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
        sides_m, spans = corners_m[:, [1, 3]] - corners_m[:, :1], uvs[:, [1, 3]] - uvs[:, :1]
        slopes = np.einsum("wsu,wsx->wux", spans, sides_m / (sides_m**2).sum(axis=2, keepdims=True))
        columns = corners_m[:, 0], normals_of(corners_m), SIDE_PX * uvs[:, 0], SIDE_PX * slopes
        self._walls = Walls._make(map(np.ascontiguousarray, (*columns, styles)))
        self._bgr = colours[:, 2::-1] / 255
        self._tints = np.empty((0, 3), np.float32)
        self._styles = len(parts)
        self._sunlight: engine.Sunlight | None = None
        self.numbered = Mesh(Tag.BUILDING, glows=True)
        """The walls coloured by their numbers, for the rasteriser to draw with its lights off."""
        numbers = np.arange(min(len(corners_m), MAX_WALLS))
        rgb = (numbers[:, None] >> (12, 6, 0) & 63) * 4 + 2
        self.numbered.quads(corners_m[numbers], rgb, self._walls.normals[numbers])

    def paint(self, colours: Packed, camera: Camera, sunlight: engine.Sunlight, lit: bool) -> None:
        """Textures the walls in a `RasterFrame`'s colours, in place. With `lit`, some windows glow."""
        if sunlight != self._sunlight:
            tints = np.minimum(self._bgr * sunlight.on(self._walls.normals)[:, None], 1.0)
            self._tints, self._sunlight = np.ascontiguousarray(tints, np.float32), sunlight
        forward, right, up = np.array(camera.pose.axes())
        right, up = right / engine.focal_px(camera), up / engine.focal_px(camera)
        first = forward + right * (0.5 - camera.width_px / 2) + up * (0.5 - camera.height_px / 2)
        view = np.array([camera.pose.xyz_m, first, right, up])
        _paint(colours, view, self._walls, self._tints, _images(self._styles, lit), MARK, SIDE_PX)


@functools.cache
def _images(styles: int, lit: bool) -> Packed:
    """A row for each style: its image at every level of detail, the finest first."""
    levels = (engine.mipmaps(buildings.facade_texture(style, lit)) for style in range(styles))
    return np.array([np.concatenate([engine.packed(level).ravel() for level in each]) for each in levels])


@compiled
def _paint(
    colours: Packed,
    view: Floats,
    walls: Walls,
    tints: NDArray[np.float32],
    images: Packed,
    mark: int,
    side_px: int,
) -> None:
    """Textures each wall pixel.

    `view` is the eye, the first pixel's ray, and what a step right and a step up add to that.
    """
    width_px, texels = colours.shape[1], np.empty(SPAN_PX, np.int32)
    for y in range(len(colours)):
        row = colours[y]
        for start in range(0, width_px, SPAN_PX):
            span, x, marked = row[start : start + SPAN_PX], 0, i32(0)
            for index in range(len(span)):
                marked |= i32(span[index] >> 26 & 63 == mark >> 2)
            while marked and x < len(span):
                colour, end = span[x], x + 1
                while end < len(span) and span[np.uint32(end)] == colour:
                    end += 1
                wall = (colour >> 18 & 63) << 12 | (colour >> 10 & 63) << 6 | colour >> 2 & 63
                if colour >> 26 & 63 == mark >> 2 and wall < len(tints):
                    run = texels[: end - x]
                    _look_up(run, start + x, y, view, walls, wall, images[walls.styles[wall]], side_px)
                    _tint(run, tints[wall, 0], tints[wall, 1], tints[wall, 2], span[x:end])
                x = end


@compiled
def _look_up(
    run: Packed, x: int, y: int, view: Floats, walls: Walls, wall: int, image: Packed, side_px: int
) -> None:
    gap_m = facing = turn = across = across_0 = across_step = up = up_0 = up_step = up_row = 0.0
    for axis in range(3):
        ray, step = view[1, axis] + x * view[2, axis] + y * view[3, axis], view[2, axis]
        eye_m, normal = view[0, axis] - walls.corners_m[wall, axis], walls.normals[wall, axis]
        across_per_m, up_per_m = walls.texels_per_m[wall, 0, axis], walls.texels_per_m[wall, 1, axis]
        gap_m, facing, turn = gap_m + eye_m * normal, facing - ray * normal, turn - step * normal
        across_0, up_0 = across_0 + eye_m * across_per_m, up_0 + eye_m * up_per_m
        across, across_step = across + ray * across_per_m, across_step + step * across_per_m
        up, up_step, up_row = (
            up + ray * up_per_m,
            up_step + step * up_per_m,
            up_row + view[3, axis] * up_per_m,
        )
    # Whole images are added, so that nothing in sight is at a negative place.
    across_0 += walls.texels_at_corner[wall, 0] + side_px
    up_0 += walls.texels_at_corner[wall, 1] + side_px
    middle = max(facing + turn * (SPAN_PX / 2 - x % SPAN_PX), facing / 2, 1e-4)
    across_rate = abs(across_step * facing - across * turn) / middle
    texels_per_px = gap_m / middle * max(across_rate, abs(up_step), abs(up_row))
    level = first = 0
    while texels_per_px > math.sqrt(2) * (1 << level) and side_px >> level > 1:
        first, level = first + (side_px >> level) ** 2, level + 1
    last, shrink = i32((side_px >> level) - 1), 1 / (1 << level)
    for index in range(len(run)):
        steps = f32(i32(index))
        depth_m = f32(gap_m * shrink) / max(f32(facing) + f32(turn) * steps, f32(1e-4))
        column = i32(f32(across_0 * shrink) + depth_m * (f32(across) + f32(across_step) * steps))
        line = i32(f32(up_0 * shrink) + depth_m * (f32(up) + f32(up_step) * steps))
        run[index] = first + (line & last) * (last + 1) + (column & last)
    for index in range(len(run)):
        run[index] = image[np.uint32(run[index])]


@compiled
def _tint(texels: Packed, blue: np.float32, green: np.float32, red: np.float32, out: Packed) -> None:
    for index in range(len(out)):
        texel = texels[index]
        out[index] = (
            i32(f32(i32(texel & 255)) * blue)
            | i32(f32(i32(texel >> 8 & 255)) * green) << 8
            | i32(f32(i32(texel >> 16 & 255)) * red) << 16
            | texel >> 24 << 24
        )
