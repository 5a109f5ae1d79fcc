"""The land between the roads, with banks up to raised roads and cuttings for those below."""

import math
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.patches import CONTEXT_M, Patch
from driveagent_ros.sim.render.lane_geometry import Section
from driveagent_ros.sim.render.mesh import Floats, Mesh, band
from driveagent_ros.sim.render.plain import GRASS_RGB, plain

CELL_M = 4.0
MAX_CELLS = 400
BLOCK_CELLS = 8
BANK_SLOPE = 0.45
BELOW_ROAD_M = 0.04
# Less than `CONTEXT_M`, so that neighbouring patches agree on the land at their edge.
PATCH_BANK_M = 40.0


class Terrain:
    """The land's heights on a grid."""

    def __init__(
        self, points_m: Floats, origin_m: Floats, cell_m: float, natural_m: Floats, bank_m: float
    ) -> None:
        """Bends a grid of natural heights to the points of the roads, out to `bank_m` from them."""
        self._origin_m, self._cell_m, self._natural_m = origin_m, cell_m, natural_m
        nodes = np.rint((points_m[:, :2] - origin_m) / cell_m).astype(int)
        on_grid = ((nodes >= 0) & (nodes < natural_m.shape)).all(axis=1)
        lowest_road_m = np.full(natural_m.shape, np.inf)
        np.minimum.at(lowest_road_m, tuple(nodes[on_grid].T), points_m[on_grid, 2] - BELOW_ROAD_M)
        # Every corner of a cell that a road touches must lie under that road.
        ceiling_m = ndimage.minimum_filter(lowest_road_m, size=3)
        banks_m = np.where(np.isfinite(ceiling_m), ceiling_m, -np.inf)
        cone_m = -BANK_SLOPE * cell_m * np.hypot(*np.mgrid[-1:2, -1:2])
        for _ in range(math.ceil(bank_m / cell_m)):
            banks_m = ndimage.grey_dilation(banks_m, structure=cone_m)
            ceiling_m = ndimage.grey_erosion(ceiling_m, structure=cone_m)
        self._heights_m = np.minimum(np.maximum(banks_m, natural_m), ceiling_m)
        self.lowest_m = float(self._heights_m.min())

    @classmethod
    def of_town(cls, sections: list[Section]) -> "Terrain":
        """The land of a small town, which is level by nature."""
        points_m = np.concatenate([_scatter(section) for section in sections] or [np.zeros((1, 3))])
        margin_m = 20 + np.ptp(points_m[:, 2]) / BANK_SLOPE
        span_m = np.ptp(points_m[:, :2], axis=0) + 2 * margin_m
        cell_m = max(CELL_M, span_m.max() / MAX_CELLS)
        shape = np.ceil(span_m / cell_m / BLOCK_CELLS).astype(int) * BLOCK_CELLS + 1
        level_m = np.full(shape, np.median(points_m[:, 2]) - BELOW_ROAD_M)
        return cls(points_m, points_m[:, :2].min(axis=0) - margin_m, cell_m, level_m, margin_m)

    @classmethod
    def of_patch(
        cls, sections: list[Section], patch: Patch, road_level_m: Callable[[Floats], Floats]
    ) -> "Terrain":
        """The land in and around a patch, which by nature rolls with the general level of the roads."""
        points_m = np.concatenate([np.empty((0, 3)), *map(_scatter, sections)])
        origin_m, cells = (
            np.array(patch.bounds_m(CONTEXT_M)[:2]),
            round((patch.side_m + 2 * CONTEXT_M) / CELL_M),
        )
        corners = np.moveaxis(np.mgrid[: cells + 1 : BLOCK_CELLS, : cells + 1 : BLOCK_CELLS], 0, -1)
        coarse_m = road_level_m(origin_m + corners * CELL_M) - BELOW_ROAD_M
        nodes = np.indices((cells + 1, cells + 1)) / BLOCK_CELLS
        natural_m = ndimage.map_coordinates(coarse_m, nodes, order=1, mode="nearest")
        return cls(points_m, origin_m, CELL_M, natural_m, PATCH_BANK_M)

    def height_m(self, at_m: Floats) -> Floats:
        """The land's height at points (n, 2) or (n, 3)."""
        cells = (at_m[:, :2] - self._origin_m) / self._cell_m
        return ndimage.map_coordinates(self._heights_m, cells.T, order=1, mode="nearest")

    def relief(self, patch: Patch, floor_m: float = -math.inf) -> Mesh:
        """The mesh of the land in a patch. What lies on a plain at `floor_m` is left to that plain."""
        mesh = Mesh(Tag.TERRAIN)
        indices = np.moveaxis(np.indices(self._heights_m.shape), 0, -1)
        grid_m = np.dstack([self._origin_m + indices * self._cell_m, self._heights_m])
        shares = np.linspace((1, 0), (0, 1), BLOCK_CELLS + 1)
        for i in range(0, grid_m.shape[0] - 1, BLOCK_CELLS):
            for j in range(0, grid_m.shape[1] - 1, BLOCK_CELLS):
                block_m = grid_m[i : i + BLOCK_CELLS + 1, j : j + BLOCK_CELLS + 1]
                if not patch.holds(block_m[1, 1]) or block_m[..., 2].max() < floor_m + 0.01:
                    continue
                corners_m = block_m[::BLOCK_CELLS, ::BLOCK_CELLS]
                if np.abs(shares @ corners_m[..., 2] @ shares.T - block_m[..., 2]).max() < 0.01:
                    block_m = corners_m
                mesh.quads(np.moveaxis(band(block_m[:, :-1], block_m[:, 1:]), 1, 2), GRASS_RGB)
        return mesh

    def plain(self) -> Mesh:
        """A small town's land out to the horizon."""
        x_m, y_m = (
            start_m + np.arange(0, nodes, BLOCK_CELLS) * self._cell_m
            for start_m, nodes in zip(self._origin_m, self._heights_m.shape, strict=True)
        )
        return plain(x_m, y_m, self.lowest_m, float(self._natural_m[0, 0]))


def _scatter(section: Section) -> Floats:
    """Points all over the section, closer together than a cell."""
    s_m = np.linspace(section.s_m[0], section.s_m[-1], int(np.ptp(section.s_m) / (CELL_M / 2)) + 2)
    left_m, right_m = section.along(section.edges_m[0], s_m), section.along(section.edges_m[-1], s_m)
    width_m = np.linalg.norm(right_m - left_m, axis=1).max()
    return np.linspace(left_m, right_m, int(width_m / (CELL_M / 2)) + 2).reshape(-1, 3)
