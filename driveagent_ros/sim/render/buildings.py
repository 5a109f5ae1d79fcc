"""Buildings: boxes whose walls repeat an image of windows."""

import cv2
import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.render.mesh import Mesh, alpha_of, band, rectangle
from driveagent_ros.sim.static_object import StaticObject

STOREY_M = 3.2
BAY_M = 2.9
CELL_PX = 64
CELLS = 4
# Left, top, right and bottom of the window in a cell, and its number of panes.
WINDOWS_PX = ((19, 14, 45, 46, 2), (9, 16, 55, 44, 3), (22, 10, 42, 52, 1), (3, 12, 61, 46, 2))
WALLS_RGB = (
    (226, 212, 186),
    (186, 122, 100),
    (204, 204, 206),
    (218, 184, 146),
    (160, 172, 186),
    (234, 228, 216),
    (166, 140, 124),
    (182, 192, 172),
)
ROOF_RGB = (104, 100, 98)


def facade_texture(style: int, lit: bool) -> NDArray[np.uint8]:
    """A BGRA texture of four bays by four storeys.

    The wall is near white, for the building's colour to tint.
    """
    rng = np.random.default_rng(style)
    plain, glowing = alpha_of(Tag.BUILDING), alpha_of(Tag.BUILDING, glows=True)
    image = np.full((CELLS * CELL_PX, CELLS * CELL_PX, 4), plain, np.uint8)
    image[..., :3] = rng.integers(232, 241, (*image.shape[:2], 1))
    image[::CELL_PX, :, :3] = 205
    left, top, right, bottom, panes = WINDOWS_PX[style]
    for row, column in np.ndindex(CELLS, CELLS):
        cell = image[row * CELL_PX :, column * CELL_PX :][:CELL_PX, :CELL_PX]
        shade, occupied = int(rng.integers(0, 35)), rng.random() < 0.3
        cell[top - 2 : bottom + 2, left - 2 : right + 2, :3] = 255
        cell[bottom + 2 : bottom + 4, left - 2 : right + 2, :3] = 175
        if lit and occupied:
            cell[top:bottom, left:right] = (150 + shade, 200, 215, glowing)
        else:
            reflection = np.linspace((135, 112, 88), (80, 64, 52), bottom - top)[:, None]
            cell[top:bottom, left:right, :3] = reflection + shade
        for x_px in np.linspace(left, right, panes + 1)[1:-1].astype(int).tolist():
            cv2.line(cell, (x_px, top), (x_px, bottom), (235, 235, 235, plain))
    return image


def add_building(
    facades: list[Mesh], trim: Mesh, static_object: StaticObject, rng: np.random.Generator
) -> None:
    """Adds a building's meshes. `facades` has one for each style of window."""
    half_depth_m, half_width_m, half_height_m = static_object.half_extent_m
    height_m, storeys = 2 * half_height_m, max(int(2 * half_height_m / STOREY_M), 1)
    rgb = np.array(WALLS_RGB[rng.integers(len(WALLS_RGB))])
    base_m = rectangle(-half_depth_m, half_depth_m, half_width_m, 0)[[0, 1, 2, 3, 0]]
    plinth_m, eaves_m, top_m = (np.add(base_m, (0, 0, z_m)) for z_m in (0.35, height_m - 0.45, height_m))
    outwards = base_m[:-1] + base_m[1:]
    bays = np.maximum(np.rint(np.linalg.norm(np.diff(base_m, axis=0), axis=1) / BAY_M), 1)
    cells = np.array([[(0, 0), (count, 0), (count, storeys), (0, storeys)] for count in bays])
    walls = Mesh(Tag.BUILDING)
    uvs = (cells + rng.integers(CELLS, size=2)) / CELLS
    walls.quads(band(plinth_m, eaves_m), rgb, outwards, uvs)
    facades[rng.integers(len(facades))].add(walls, static_object.pose)
    rest = Mesh(Tag.BUILDING)
    rest.quads(band(np.add(base_m, (0, 0, -0.5)), plinth_m), rgb * 0.55, outwards)
    rest.quads(band(eaves_m, top_m), rgb * 0.7, outwards)
    rest.quads(top_m[:4], ROOF_RGB)
    trim.add(rest, static_object.pose)
