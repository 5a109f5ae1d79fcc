"""Line-of-sight tests among upright boxes."""

import itertools

import numpy as np
from numpy.typing import NDArray

# The middle of a box, and its corners drawn in a little, since no body fills them.
SAMPLE_POINTS = np.array([(0.0, 0.0, 0.0), *itertools.product((-0.8, 0.8), repeat=3)])

Floats = NDArray[np.float64]
"""For boxes, a row each: the centre, the half extents and the yaw, in the map frame."""


def sample_points_m(box: Floats) -> Floats:
    return np.asarray(box[:3] + _turned(SAMPLE_POINTS * box[3:6], box[6]))


def within(boxes: Floats, of_m: Floats, range_m: float) -> Floats:
    """The boxes that may reach within that range of a point."""
    return np.asarray(boxes[np.hypot(*(boxes[:, :2] - of_m[:2]).T) < range_m + np.hypot(*boxes[:, 3:5].T)])


def blocked(eye_m: Floats, points_m: Floats, boxes: Floats) -> NDArray[np.bool_]:
    """For each point, whether the line to it enters a box. A box that holds the eye does not count."""
    start_m = _turned(eye_m - boxes[:, :3], -boxes[:, 6])
    lines_m = _turned((points_m - eye_m)[:, None], -boxes[:, 6])
    lines_m[lines_m == 0] = 1e-12
    low, high = (-boxes[:, 3:6] - start_m) / lines_m, (boxes[:, 3:6] - start_m) / lines_m
    enters, leaves = np.minimum(low, high).max(axis=-1), np.maximum(low, high).min(axis=-1)
    return np.asarray(((enters > 0) & (enters < np.minimum(leaves, 1))).any(axis=1))


def _turned(vectors_m: Floats, yaw_rad: Floats) -> Floats:
    (x_m, y_m, z_m), cos, sin = np.moveaxis(vectors_m, -1, 0), np.cos(yaw_rad), np.sin(yaw_rad)
    return np.stack(np.broadcast_arrays(x_m * cos - y_m * sin, x_m * sin + y_m * cos, z_m), axis=-1)
