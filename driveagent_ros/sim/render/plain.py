"""The plain: level land out to the horizon, and a floor that shows through any crack in the relief."""

import itertools

import numpy as np

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.render.mesh import Floats, Mesh, band

GRASS_RGB = (98, 124, 74)
BEYOND_M = np.array([60.0, 200.0, 600.0, 2000.0])


def plain(x_m: Floats, y_m: Floats, floor_m: float, level_m: float) -> Mesh:
    """A floor with these grid lines, and around it land at `level_m`."""
    mesh = Mesh(Tag.TERRAIN)
    # The rasteriser now and then drops a huge triangle that passes near the camera, so the squares are
    # small under the town and grow beyond it.
    rings = len(BEYOND_M)
    x_m, y_m = (np.concatenate([axis[0] - BEYOND_M[::-1], axis, axis[-1] + BEYOND_M]) for axis in (x_m, y_m))
    grid_m = np.dstack(np.broadcast_arrays(x_m[:, None], y_m, floor_m))
    squares_m = np.array([band(*rows_m) for rows_m in itertools.pairwise(grid_m)])
    if level_m > floor_m + 0.01:
        outside = np.ones(squares_m.shape[:2], bool)
        outside[rings:-rings, rings:-rings] = False
        mesh.quads(squares_m[outside] + (0, 0, level_m - floor_m), GRASS_RGB)
    mesh.quads(squares_m, GRASS_RGB)
    return mesh
