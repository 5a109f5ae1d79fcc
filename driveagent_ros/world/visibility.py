"""Which actors an ego could see, worked out from boxes with no rendering."""

import itertools
import math
from collections.abc import Sequence

import carla
import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core import frames
from driveagent_ros.core.messages import EgoState, TrueActor
from driveagent_ros.core.rig import DEFAULT_CAMERAS
from driveagent_ros.world.truth import RANGE_M

OPAQUE = (carla.CityObjectLabel.Buildings, carla.CityObjectLabel.Walls)
# In a large town, the server lists the buildings of the tiles near the ego only.
REREAD_EVERY_M = 100.0
# The middle of a box, and its corners drawn in a little, since no body fills them.
SAMPLE_POINTS = np.array([(0.0, 0.0, 0.0), *itertools.product((-0.8, 0.8), repeat=3)])

Floats = NDArray[np.float64]
"""For boxes, a row each: the centre, the half extents and the yaw, in the map frame."""


class Visibility:
    """Line-of-sight tests in all directions from the front camera. Actors, buildings and walls occlude."""

    def __init__(self, world: carla.World) -> None:
        self._world = world
        self._read_at_m: frames.Vec | None = None

    def hidden(self, ego: EgoState, actors: Sequence[TrueActor]) -> tuple[int, ...]:
        """The ids of the actors with no sample point in clear view."""
        if self._read_at_m is None or math.dist(self._read_at_m, ego.position_m) > REREAD_EVERY_M:
            self._read_at_m, self._fixed = ego.position_m, _opaque_boxes(self._world)
        eye_m = frames.from_body(
            DEFAULT_CAMERAS["front"].position_ego_m, ego.position_m, ego.roll_pitch_yaw_rad
        )
        reach_m = RANGE_M + np.hypot(*self._fixed[:, 3:5].T)
        near = self._fixed[np.hypot(*(self._fixed[:, :2] - eye_m[:2]).T) < reach_m]
        bodies = np.array([(*a.centre_m, *a.half_extent_m, a.yaw_rad) for a in actors]).reshape(-1, 7)
        found = []
        for number, (actor, box) in enumerate(zip(actors, bodies, strict=True)):
            points_m = box[:3] + _turned(SAMPLE_POINTS * box[3:6], box[6])
            if _blocked(eye_m, points_m, np.vstack([near, np.delete(bodies, number, axis=0)])).all():
                found.append(actor.id)
        return tuple(found)


def _opaque_boxes(world: carla.World) -> Floats:
    rows = [
        (
            *frames.vector_from_carla(box.location),
            *(box.extent.x, box.extent.y, box.extent.z),
            frames.yaw_from_carla(box.rotation.yaw),
        )
        for label in OPAQUE
        for box in world.get_level_bbs(label)
    ]
    return np.array(rows).reshape(-1, 7)


def _blocked(eye_m: Floats, points_m: Floats, boxes: Floats) -> NDArray[np.bool_]:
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
