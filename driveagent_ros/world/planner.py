"""Joins a route's keypoints into the dense route.

Scores are shares of this route's length, so it takes the same points as CARLA's own planner: lanes
are sampled every metre from their start, a lane change is free, and each leg ends within 2 m of
its keypoint. Only where that planner finds no way does this one look further.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import carla

from driveagent_ros.core.errors import InputError
from driveagent_ros.world.lane_graph import SPACING_M, LaneGraph, Step
from driveagent_ros.world.lanes import lane_id

ARRIVED_M = 2.0
LANE_CHANGE_POINTS = 5
MAX_ROUTE_KM = 100
SAME_WAY_DEG = 45.0


class Unreachable(InputError):
    """No lanes lead to a keypoint."""


class RoutePlanner:
    """A global route planner that runs A* over the town's lane graph."""

    def __init__(self, roads: carla.Map) -> None:
        self._roads = roads
        self._graph = LaneGraph(roads)

    def plan(self, keypoints: Sequence[carla.Location]) -> list[carla.Waypoint]:
        return [waypoint for leg in self.legs(keypoints) for waypoint in leg]

    def legs(self, keypoints: Sequence[carla.Location]) -> Iterator[list[carla.Waypoint]]:
        points, arrival, target = 0, None, None
        for number, (start, goal) in enumerate(itertools.pairwise(keypoints), start=1):
            # A keypoint that was reached on another lane than its nearest is left on that lane too.
            leg, target = self._leg(target or self._roads.get_waypoint(start), start, goal, arrival)
            # CARLA's planner skips a goal that lies behind on the same lane. Here that would leave no route.
            if leg and len(leg) == 1 and len(keypoints) == 2 and start.distance(goal) > 2 * ARRIVED_M:
                steps = self._graph.lap(target)
                leg = _trace(steps, leg[0], target, goal) if steps else None
            if not leg:
                raise Unreachable(f"no lanes lead from waypoint {number} to waypoint {number + 1}")
            # Keypoints a step apart can each be a lap of the town away.
            points, arrival = points + len(leg), leg[-1]
            if points * SPACING_M > MAX_ROUTE_KM * 1000:
                raise InputError(f"along the lanes it is longer than the limit of {MAX_ROUTE_KM} km")
            yield leg

    @cached_property
    def _complete_graph(self) -> LaneGraph:
        return LaneGraph(self._roads, complete=True)

    def _leg(
        self,
        origin: carla.Waypoint | None,
        start: carla.Location,
        goal: carla.Location,
        arrival: carla.Waypoint | None,
    ) -> tuple[list[carla.Waypoint] | None, carla.Waypoint | None]:
        """A leg, and the goal's point on the lane that it chose. `arrival` is where the leg before ended."""
        target = self._roads.get_waypoint(goal)
        if not (origin and target):
            return None, None
        if steps := self._graph.steps(origin, target):
            return _trace(steps, origin, target, goal), target
        origins = [origin]
        origins += [
            each for each in self._overlapping(origin, start) if not arrival or _same_way(each, arrival)
        ]
        for here, there in itertools.product(origins, [target, *self._overlapping(target, goal)]):
            if steps := self._complete_graph.steps(here, there):
                return _trace(steps, here, there, goal), there
        return None, None

    def _overlapping(self, nearest: carla.Waypoint, keypoint: carla.Location) -> list[carla.Waypoint]:
        """A waypoint on each other lane that covers a keypoint in a junction, the nearest first."""
        found = []
        for segment in self._complete_graph.segments.values() if nearest.is_junction else ():
            if segment.first.junction_id == nearest.junction_id and lane_id(segment.first) != lane_id(
                nearest
            ):
                waypoint = segment.waypoints[min(segment.nearest(keypoint), len(segment.waypoints) - 2)]
                if (off_m := waypoint.transform.location.distance(keypoint)) < waypoint.lane_width / 2:
                    found.append((off_m, waypoint))
        return [waypoint for _, waypoint in sorted(found, key=lambda each: each[0])]


def _trace(
    steps: Sequence[Step], here: carla.Waypoint, target: carla.Waypoint, goal: carla.Location
) -> list[carla.Waypoint]:
    leg: list[carla.Waypoint] = []
    for number, (segment, is_change) in enumerate(steps, start=1):
        first = segment.nearest(here.transform.location)
        if is_change:
            inner = len(segment.waypoints) - 2
            leg += [here, segment.waypoints[min(max(first, 1) + LANE_CHANGE_POINTS, inner) if inner else -1]]
        elif number < len(steps):
            leg += segment.waypoints[first:]
        else:
            overshot = first > segment.nearest(target.transform.location)
            for waypoint in segment.waypoints[first:]:
                leg.append(waypoint)
                arrived = waypoint.transform.location.distance(goal) < ARRIVED_M
                if arrived or (overshot and lane_id(waypoint) == lane_id(target)):
                    break
        here = leg[-1]
    return leg


def _same_way(a: carla.Waypoint, b: carla.Waypoint) -> bool:
    return abs(math.remainder(a.transform.rotation.yaw - b.transform.rotation.yaw, 360)) < SAME_WAY_DEG
