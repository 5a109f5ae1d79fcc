"""The dense route, in CARLA's frame, and progress along it."""

import itertools
from collections.abc import Sequence
from functools import cached_property

import carla
import numpy as np

from driveagent_ros.core import frames
from driveagent_ros.core.messages import RoutePoint
from driveagent_ros.world.lanes import lane_id

START_LIFT_M = 0.5


class DenseRoute:
    """A route as waypoints about a metre apart."""

    def __init__(self, waypoints: Sequence[carla.Waypoint]) -> None:
        self.waypoints = list(waypoints)
        self.transforms = [waypoint.transform for waypoint in waypoints]
        # The official evaluator lifts the route's own first point to spawn the ego, and measures it so.
        self.transforms[0].location.z += START_LIFT_M
        self.locations = [transform.location for transform in self.transforms]
        self._points_and_headings = [
            (transform.location, transform.get_forward_vector()) for transform in self.transforms
        ]
        self._xy_m = np.array([complex(at.x, at.y) for at in self.locations])
        steps_m = (a.distance(b) for a, b in itertools.pairwise(self.locations))
        self.along_m = list(itertools.accumulate(steps_m, initial=0.0))
        self.length_m = self.along_m[-1]

    @cached_property
    def forward_m(self) -> list[float]:
        """The distance to each point, without the sideways and backward jumps that `along_m` counts."""
        steps_m = (
            forward.dot(point - before)
            for (before, _), (point, forward) in itertools.pairwise(self._points_and_headings)
        )
        return list(itertools.accumulate(steps_m, initial=0.0))

    def near(self, location: carla.Location, within_m: float) -> list[int]:
        """The indices of the points within that distance of the location, seen from above, in order."""
        return list(np.flatnonzero(abs(self._xy_m - complex(location.x, location.y)) < within_m).tolist())

    def passed(self, location: carla.Location, last_index: int, window: int) -> list[int]:
        """The indices of the next few points that `location` is ahead of, however far to one side."""
        ahead = enumerate(
            self._points_and_headings[last_index + 1 : last_index + 1 + window], start=last_index + 1
        )
        return [index for index, (point, forward) in ahead if forward.dot(location - point) > 0]

    def in_map_frame(self) -> tuple[RoutePoint, ...]:
        return tuple(
            RoutePoint(
                position_m=frames.vector_from_carla(waypoint.transform.location),
                yaw_rad=frames.yaw_from_carla(waypoint.transform.rotation.yaw),
                lane_id=lane_id(waypoint),
            )
            for waypoint in self.waypoints
        )
