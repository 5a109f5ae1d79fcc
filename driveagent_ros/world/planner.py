"""Joins a route's keypoints into the dense route.

Scores are shares of this route's length, so it takes the same points as CARLA's own planner: lanes
are sampled every metre from their start, a lane change is free, and each leg ends within 2 m of
its keypoint.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import carla
import networkx as nx
import numpy as np

from driveagent_ros.core.errors import InputError
from driveagent_ros.world.lanes import lane_id

SPACING_M = 1.0
ARRIVED_M = 2.0
LANE_CHANGE_POINTS = 5
MAX_ROUTE_KM = 100
Node = tuple[float, ...]


class Unreachable(InputError):
    """No lanes lead to a keypoint."""


@dataclass
class _LaneSegment:
    """One lane, from its first point to the first point of a lane that follows it."""

    waypoints: list[carla.Waypoint]

    def __post_init__(self) -> None:
        self.positions_m = np.array([_xyz(waypoint) for waypoint in self.waypoints])
        self.start, self.end = (tuple(np.round(self.positions_m[i]).tolist()) for i in (0, -1))

    def nearest(self, waypoint: carla.Waypoint) -> int:
        return int(np.argmin(np.linalg.norm(self.positions_m - _xyz(waypoint), axis=1)))


class RoutePlanner:
    """A global route planner that runs A* over the town's lane graph."""

    def __init__(self, roads: carla.Map) -> None:
        self._roads = roads
        self._graph = nx.DiGraph()
        self._by_lane: dict[str, _LaneSegment] = {}
        segments = [_LaneSegment(_sample(first, last)) for first, last in roads.get_topology()]
        for segment in segments:
            self._add(segment)
        for segment in segments:
            if lane_id(segment.waypoints[-1]) not in self._by_lane:
                self._add_dead_end(segment.waypoints[-1])
        for segment in segments:
            if not segment.waypoints[0].is_junction:
                self._add_lane_changes(segment)

    def plan(self, keypoints: Sequence[carla.Location]) -> list[carla.Waypoint]:
        return [waypoint for leg in self.legs(keypoints) for waypoint in leg]

    def legs(self, keypoints: Sequence[carla.Location]) -> Iterator[list[carla.Waypoint]]:
        points = 0
        for number, (start, goal) in enumerate(itertools.pairwise(keypoints), start=1):
            try:
                leg = self._leg(start, goal)
            except (nx.NetworkXNoPath, KeyError) as error:
                raise Unreachable(f"no lanes lead from waypoint {number} to waypoint {number + 1}") from error
            # Keypoints a step apart can each be a lap of the town away.
            points += len(leg)
            if points * SPACING_M > MAX_ROUTE_KM * 1000:
                raise InputError(f"along the lanes it is longer than the limit of {MAX_ROUTE_KM} km")
            yield leg

    def _leg(self, start: carla.Location, goal: carla.Location) -> list[carla.Waypoint]:
        here, target = self._roads.get_waypoint(start), self._roads.get_waypoint(goal)
        final = self._by_lane[lane_id(target)]
        nodes = nx.astar_path(self._graph, self._by_lane[lane_id(here)].start, final.start, math.dist)
        edges = [self._graph.edges[pair] for pair in itertools.pairwise([*nodes, final.end])]
        leg: list[carla.Waypoint] = []
        for number, edge in enumerate(edges, start=1):
            segment: _LaneSegment = edge["segment"]
            if edge["is_change"]:
                inner = len(segment.waypoints) - 2
                index = min(max(segment.nearest(here), 1) + LANE_CHANGE_POINTS, inner) if inner else -1
                leg += [here, segment.waypoints[index]]
            else:
                first, is_last = segment.nearest(here), number == len(edges)
                overshot = is_last and first > segment.nearest(target)
                for waypoint in segment.waypoints[first:]:
                    leg.append(waypoint)
                    arrived = is_last and waypoint.transform.location.distance(goal) < ARRIVED_M
                    if arrived or (overshot and lane_id(waypoint) == lane_id(target)):
                        break
            here = leg[-1]
        return leg

    def _add(self, segment: _LaneSegment) -> None:
        self._by_lane[lane_id(segment.waypoints[0])] = segment
        weight = len(segment.waypoints) - 1
        self._graph.add_edge(segment.start, segment.end, weight=weight, segment=segment, is_change=False)

    def _add_dead_end(self, first: carla.Waypoint) -> None:
        waypoints = [first]
        while (ahead := waypoints[-1].next(SPACING_M)) and lane_id(ahead[0]) == lane_id(first):
            waypoints.append(ahead[0])
        self._add(_LaneSegment(waypoints))

    def _add_lane_changes(self, segment: _LaneSegment) -> None:
        for side, allowed in (("right", carla.LaneChange.Right), ("left", carla.LaneChange.Left)):
            for waypoint in segment.waypoints[1:-1]:
                marking = getattr(waypoint, f"{side}_lane_marking")
                if not (marking and marking.lane_change & allowed):
                    continue
                other = getattr(waypoint, f"get_{side}_lane")()
                if (
                    not other
                    or other.lane_type != carla.LaneType.Driving
                    or other.road_id != waypoint.road_id
                ):
                    continue
                if other.lane_id * waypoint.lane_id > 0 and (target := self._by_lane.get(lane_id(other))):
                    self._graph.add_edge(
                        segment.start, target.start, weight=0, segment=target, is_change=True
                    )
                    break


def _sample(first: carla.Waypoint, last: carla.Waypoint) -> list[carla.Waypoint]:
    end = last.transform.location
    if first.transform.location.distance(end) <= SPACING_M:
        return [first, *first.next(SPACING_M)[:1], last]
    waypoints = [first]
    while (ahead := waypoints[-1].next(SPACING_M)) and ahead[0].transform.location.distance(end) > SPACING_M:
        # On the outside of a bend a step can be longer than a metre and miss the end.
        if lane_id(ahead[0]) != lane_id(first):
            break
        waypoints.append(ahead[0])
    return [*waypoints, last]


def _xyz(waypoint: carla.Waypoint) -> tuple[float, float, float]:
    at = waypoint.transform.location
    return at.x, at.y, at.z
