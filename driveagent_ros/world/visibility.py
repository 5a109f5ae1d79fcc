"""Which actors an ego could see, worked out from boxes with no rendering."""

import math
from collections.abc import Sequence

import carla
import numpy as np

from driveagent_ros.core import frames
from driveagent_ros.core.line_of_sight import Floats, blocked, sample_points_m, within
from driveagent_ros.core.messages import EgoState, TrueActor
from driveagent_ros.core.rig import DEFAULT_CAMERAS
from driveagent_ros.world.truth import RANGE_M

OPAQUE = (carla.CityObjectLabel.Buildings, carla.CityObjectLabel.Walls)
# In a large town, the server lists the buildings of the tiles near the ego only.
REREAD_EVERY_M = 100.0


class Visibility:
    """Line-of-sight tests in all directions from the front camera. Actors, buildings and walls occlude."""

    def __init__(self, world: carla.World) -> None:
        self._world = world
        self._read_at_m: frames.Vec | None = None

    def hidden(self, ego: EgoState, actors: Sequence[TrueActor]) -> tuple[int, ...]:
        """The ids of the actors with no sample point in clear view."""
        if self._read_at_m is None or math.dist(self._read_at_m, ego.position_m) > REREAD_EVERY_M:
            self._read_at_m, self._fixed = ego.position_m, opaque_boxes(self._world)
        mount_m = DEFAULT_CAMERAS["front"].position_ego_m
        eye_m = frames.from_body(mount_m, ego.position_m, ego.roll_pitch_yaw_rad)
        near = within(self._fixed, eye_m, RANGE_M)
        bodies = np.array([(*a.centre_m, *a.half_extent_m, a.yaw_rad) for a in actors]).reshape(-1, 7)
        found = []
        for number, (actor, box) in enumerate(zip(actors, bodies, strict=True)):
            if blocked(
                eye_m, sample_points_m(box), np.vstack([near, np.delete(bodies, number, axis=0)])
            ).all():
                found.append(actor.id)
        return tuple(found)


def opaque_boxes(world: carla.World) -> Floats:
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
