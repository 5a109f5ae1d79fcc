"""A town's driving lanes as a graph. A lane is sampled only once a search comes to it."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import carla
import numpy as np

from driveagent_ros.world.lanes import lane_id

SPACING_M = 1.0
# Halvings of the spacing that find a lane's start to a micrometre.
HALVINGS = 20
SIDES = {"right": carla.LaneChange.Right, "left": carla.LaneChange.Left}
Node = tuple[int, ...]


class LaneSegment:
    """One lane, from its first point to `last`: the first point of a lane that follows it, if one does."""

    def __init__(self, first: carla.Waypoint, last: carla.Waypoint | None) -> None:
        self.first, self._last = first, last
        self.start, self.end = _node(first), _node(last) if last else None

    @cached_property
    def waypoints(self) -> list[carla.Waypoint]:
        if self._last is None:
            waypoints = list(_along_lane(self.first))
            return [*waypoints, waypoints[-1]]
        end = self._last.transform.location
        if self.first.transform.location.distance(end) <= SPACING_M:
            return [self.first, *self.first.next(SPACING_M)[:1], self._last]
        # On the outside of a bend a step can be longer than a metre and miss the end, so the lane bounds it.
        short_of_end = itertools.takewhile(
            lambda waypoint: waypoint.transform.location.distance(end) > SPACING_M, _along_lane(self.first)
        )
        return [*short_of_end, self._last]

    def nearest(self, location: carla.Location) -> int:
        """The index of the waypoint that is nearest to the location."""
        return int(np.argmin(np.linalg.norm(self._positions_m - _xyz(location), axis=1)))

    @cached_property
    def _positions_m(self) -> np.ndarray:
        return np.array([_xyz(waypoint.transform.location) for waypoint in self.waypoints])


class Step(NamedTuple):
    """Following a lane, or changing to it."""

    segment: LaneSegment
    is_change: bool = False

    @property
    def cost(self) -> int:
        return 0 if self.is_change else len(self.segment.waypoints) - 1


class LaneGraph:
    """The graph that CARLA's own planner searches: lanes meet where their ends round to the same metre.

    With `complete`, it also has the lane changes within junctions, and the lanes that CARLA's topology
    leaves out, which are some of those that lead nowhere.
    """

    def __init__(self, roads: carla.Map, complete: bool = False) -> None:
        self._roads, self._is_complete = roads, complete
        self.segments: dict[str, LaneSegment] = {}
        """By lane id."""
        self._starting_at: dict[Node, list[LaneSegment]] = defaultdict(list)
        self._edges: dict[Node, dict[Node, Step]] = {}
        topology = roads.get_topology()
        for first, last in topology:
            self._add(LaneSegment(first, last))
        for _, last in topology:
            if lane_id(last) not in self.segments:
                self._add(LaneSegment(last, None))
        for waypoint in roads.generate_waypoints(SPACING_M) if complete else ():
            if lane_id(waypoint) not in self.segments:
                self._add(LaneSegment(_start_of_lane(waypoint), None))

    def steps(self, origin: carla.Waypoint, target: carla.Waypoint) -> list[Step] | None:
        """The way from the start of the origin's lane to the end of the target's, if there is one."""
        first, final = self.segments.get(lane_id(origin)), self.segments.get(lane_id(target))
        if not (first and final) or (steps := self._search(first.start, final.start)) is None:
            return None
        return [*steps, self._edges_from(final.start)[final.end] if final.end else Step(final)]

    def lap(self, waypoint: carla.Waypoint) -> list[Step] | None:
        """The way along the waypoint's lane, round to its start, and along it again, if there is one."""
        lane = self.segments.get(lane_id(waypoint))
        if not (lane and lane.end) or (steps := self._search(lane.end, lane.start)) is None:
            return None
        return [Step(lane), *steps, Step(lane)]

    def _add(self, segment: LaneSegment) -> None:
        self.segments[lane_id(segment.first)] = segment
        self._starting_at[segment.start].append(segment)

    def _search(self, source: Node, target: Node) -> list[Step] | None:
        """A*. Free lane changes make many ways tie, and as in CARLA's planner the first one found wins."""
        order = itertools.count()
        queue = [(0.0, next(order), source, 0)]
        costs, came_by = {source: 0}, dict[Node, tuple[Node, Step]]()
        while queue:
            _, _, node, cost = heapq.heappop(queue)
            if node == target:
                steps = []
                while node != source:
                    node, step = came_by[node]
                    steps.append(step)
                return steps[::-1]
            for onward, step in self._edges_from(node).items() if cost == costs[node] else ():
                if (total := cost + step.cost) < costs.get(onward, math.inf):
                    costs[onward], came_by[onward] = total, (node, step)
                    heapq.heappush(queue, (total + math.dist(onward, target), next(order), onward, total))
        return None

    def _edges_from(self, node: Node) -> dict[Node, Step]:
        if node not in self._edges:
            segments = self._starting_at[node]
            edges = self._edges[node] = {segment.end: Step(segment) for segment in segments if segment.end}
            for segment in segments:
                if self._is_complete or not segment.first.is_junction:
                    edges.update(self._lane_changes(segment))
        return self._edges[node]

    def _lane_changes(self, segment: LaneSegment) -> Iterator[tuple[Node, Step]]:
        """The first change to each side that the markings allow."""
        sides = list(SIDES)
        for waypoint in segment.waypoints[1:-1]:
            for side in list(sides):
                beside = _open_lane_beside(waypoint, side)
                if not beside or not (lane := self.segments.get(lane_id(beside))):
                    continue
                # CARLA's planner goes on from the lane nearest to that point, which may be another.
                nearest = self._roads.get_waypoint(beside.transform.location)
                if onward := lane if self._is_complete else self.segments.get(lane_id(nearest)):
                    sides.remove(side)
                    yield onward.start, Step(lane, is_change=True)


def _open_lane_beside(waypoint: carla.Waypoint, side: str) -> carla.Waypoint | None:
    """The point alongside, if it is on a driving lane of the same direction that a car may change to."""
    marking = getattr(waypoint, f"{side}_lane_marking")
    beside = (
        getattr(waypoint, f"get_{side}_lane")() if marking and marking.lane_change & SIDES[side] else None
    )
    is_open = beside and beside.lane_type == carla.LaneType.Driving and beside.lane_id * waypoint.lane_id > 0
    return beside if is_open else None


def _along_lane(waypoint: carla.Waypoint, backwards: bool = False) -> Iterator[carla.Waypoint]:
    """This waypoint, and one every metre as far as its lane goes. A lane that is a ring goes round once."""
    lane, step_m = lane_id(waypoint), 0.0
    while True:
        yield waypoint
        onward = waypoint.previous(SPACING_M) if backwards else waypoint.next(SPACING_M)
        if not onward or lane_id(onward[0]) != lane or step_m * (onward[0].s - waypoint.s) < 0:
            return
        step_m, waypoint = onward[0].s - waypoint.s, onward[0]


def _start_of_lane(waypoint: carla.Waypoint) -> carla.Waypoint:
    *_, first = _along_lane(waypoint, backwards=True)
    for halving in range(1, HALVINGS + 1):
        earlier = first.previous(SPACING_M / 2**halving)
        if earlier and lane_id(earlier[0]) == lane_id(first):
            first = earlier[0]
    return first


def _node(waypoint: carla.Waypoint) -> Node:
    return tuple(map(round, _xyz(waypoint.transform.location)))


def _xyz(location: carla.Location) -> tuple[float, float, float]:
    return location.x, location.y, location.z
