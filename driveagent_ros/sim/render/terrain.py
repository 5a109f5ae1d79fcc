"""The land between the roads: level, with banks up to raised roads and cuttings for those below."""

import itertools
import math

import numpy as np
from scipy import ndimage

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.render.lane_geometry import Section
from driveagent_ros.sim.render.mesh import Floats, Mesh, band

GRASS_RGB = (98, 124, 74)
CELL_M = 4.0
MAX_CELLS = 400
BLOCK_CELLS = 8
BANK_SLOPE = 0.45
BELOW_ROAD_M = 0.04
BEYOND_M = np.array([60.0, 200.0, 600.0, 2000.0])


class Terrain:
    def __init__(self, sections: list[Section]) -> None:
        points_m = np.concatenate([_scatter(section) for section in sections] or [np.zeros((1, 3))])
        self.level_m = float(np.median(points_m[:, 2])) - BELOW_ROAD_M
        margin_m = 20 + np.ptp(points_m[:, 2]) / BANK_SLOPE
        span_m = np.ptp(points_m[:, :2], axis=0) + 2 * margin_m
        self._cell_m = max(CELL_M, span_m.max() / MAX_CELLS)
        self._origin_m = points_m[:, :2].min(axis=0) - margin_m
        shape = np.ceil(span_m / self._cell_m / BLOCK_CELLS).astype(int) * BLOCK_CELLS + 1
        nodes = tuple(np.rint((points_m[:, :2] - self._origin_m) / self._cell_m).astype(int).T)
        lowest_road_m = np.full(shape, np.inf)
        np.minimum.at(lowest_road_m, nodes, points_m[:, 2] - BELOW_ROAD_M)
        # Every corner of a cell that a road touches must lie under that road.
        ceiling_m = ndimage.minimum_filter(lowest_road_m, size=3)
        banks_m = np.maximum(np.where(np.isfinite(ceiling_m), ceiling_m, -np.inf), self.level_m)
        distances = np.hypot(*np.mgrid[-1:2, -1:2])
        cone_m = -BANK_SLOPE * self._cell_m * distances
        for _ in range(math.ceil(margin_m / self._cell_m)):
            banks_m = ndimage.grey_dilation(banks_m, structure=cone_m)
            ceiling_m = ndimage.grey_erosion(ceiling_m, structure=cone_m)
        self._heights_m = np.minimum(banks_m, ceiling_m)
        self.lowest_m = float(self._heights_m.min())

    def height_m(self, at_m: Floats) -> Floats:
        """The land's height at points (n, 2) or (n, 3)."""
        cells = (at_m[:, :2] - self._origin_m) / self._cell_m
        return ndimage.map_coordinates(self._heights_m, cells.T, order=1, mode="nearest")

    def relief(self) -> Mesh:
        """The mesh of banks and cuttings. It is empty in a level town, where `plain` is all there is."""
        mesh = Mesh(Tag.TERRAIN)
        if np.ptp(self._heights_m) < 0.01:
            return mesh
        indices = np.moveaxis(np.indices(self._heights_m.shape), 0, -1)
        grid_m = np.dstack([self._origin_m + indices * self._cell_m, self._heights_m])
        for i in range(0, grid_m.shape[0] - 1, BLOCK_CELLS):
            for j in range(0, grid_m.shape[1] - 1, BLOCK_CELLS):
                block_m = grid_m[i : i + BLOCK_CELLS + 1, j : j + BLOCK_CELLS + 1]
                if np.ptp(block_m[..., 2]) < 0.01:
                    if block_m[0, 0, 2] < self.lowest_m + 0.01:
                        continue
                    block_m = block_m[::BLOCK_CELLS, ::BLOCK_CELLS]
                mesh.quads([band(block_m[k], block_m[k + 1]) for k in range(len(block_m) - 1)], GRASS_RGB)
        return mesh

    def plain(self) -> Mesh:
        """The land out to the horizon, and a floor that shows through any crack in the relief."""
        mesh = Mesh(Tag.TERRAIN)
        # The rasteriser now and then drops a huge triangle that passes near the camera, so the squares are
        # small under the town and grow beyond it.
        rings = len(BEYOND_M)
        axes_m = []
        for start_m, nodes in zip(self._origin_m, self._heights_m.shape, strict=True):
            inner_m = start_m + np.arange(0, nodes, BLOCK_CELLS) * self._cell_m
            axes_m.append(np.concatenate([start_m - BEYOND_M[::-1], inner_m, inner_m[-1] + BEYOND_M]))
        grid_m = np.dstack(np.broadcast_arrays(axes_m[0][:, None], axes_m[1], self.lowest_m))
        squares_m = np.array([band(*rows_m) for rows_m in itertools.pairwise(grid_m)])
        if self.level_m > self.lowest_m + 0.01:
            outside = np.ones(squares_m.shape[:2], bool)
            outside[rings:-rings, rings:-rings] = False
            mesh.quads(squares_m[outside] + (0, 0, self.level_m - self.lowest_m), GRASS_RGB)
        mesh.quads(squares_m, GRASS_RGB)
        return mesh


def _scatter(section: Section) -> Floats:
    """Points all over the section, closer together than a cell."""
    s_m = np.linspace(section.s_m[0], section.s_m[-1], int(np.ptp(section.s_m) / (CELL_M / 2)) + 2)
    left_m, right_m = section.along(section.edges_m[0], s_m), section.along(section.edges_m[-1], s_m)
    width_m = np.linalg.norm(right_m - left_m, axis=1).max()
    return np.linspace(left_m, right_m, int(width_m / (CELL_M / 2)) + 2).reshape(-1, 3)
