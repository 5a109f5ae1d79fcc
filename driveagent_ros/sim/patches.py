"""Patches: the squares of ground in which a town's scenery is made, kept and dropped.

A small town is one patch. A large one is a grid of them, each made from the roads near it alone, so that
its scenery costs what is used and does not depend on the order of visits.
"""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

PATCH_M = 256.0
# A patch knows the roads this far beyond its edge. No post stands further from the line that it serves.
CONTEXT_M = 64.0
# The roads of a small town all start within this of its origin, along each axis.
SMALL_TOWN_M = 800.0
GEOMETRY = re.compile(r"<geometry\s[^>]*")
COORDINATE = re.compile(r"\s[xy]=[\"']([-+]?[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]+)?)")


class Patch(NamedTuple):
    """A square, by its corner of least x and y."""

    x_m: float
    y_m: float
    side_m: float = PATCH_M

    @property
    def name(self) -> str:
        return "town" if self == WHOLE_TOWN else f"{self.x_m:.0f}_{self.y_m:.0f}"

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(0 if self == WHOLE_TOWN else list(self.name.encode()))

    def bounds_m(self, margin_m: float = 0.0) -> tuple[float, float, float, float]:
        far_m = self.side_m + margin_m
        return self.x_m - margin_m, self.y_m - margin_m, self.x_m + far_m, self.y_m + far_m

    def holds(self, at_m: ArrayLike, margin_m: float = 0.0) -> NDArray[np.bool_]:
        """Whether points (..., 2 or more) lie in the square, grown by the margin."""
        xy_m, bounds_m = np.asarray(at_m)[..., :2], self.bounds_m(margin_m)
        return np.asarray(((xy_m >= bounds_m[:2]) & (xy_m < bounds_m[2:])).all(axis=-1))


WHOLE_TOWN = Patch(-1e9, -1e9, 2e9)


def is_small(xodr: str) -> bool:
    """Whether a town is one patch. It searches the text, as a large town takes seconds to parse."""
    return all(
        abs(float(value)) <= SMALL_TOWN_M
        for geometry in GEOMETRY.finditer(xodr)
        for value in COORDINATE.findall(geometry[0])
    )


def grid_patches(x_m: float, y_m: float, reach_m: float) -> list[Patch]:
    """The patches of a large town that come within reach of a point, in a fixed order."""

    def steps(at_m: float) -> list[tuple[float, float]]:
        first, last = (math.floor((at_m + side * reach_m) / PATCH_M) for side in (-1, 1))
        starts_m = [index * PATCH_M for index in range(first, last + 1)]
        return [(start_m, max(start_m - at_m, at_m - start_m - PATCH_M, 0.0)) for start_m in starts_m]

    return [
        Patch(left_m, top_m)
        for left_m, gap_x_m in steps(x_m)
        for top_m, gap_y_m in steps(y_m)
        if math.hypot(gap_x_m, gap_y_m) <= reach_m
    ]
