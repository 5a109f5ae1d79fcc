"""Turn-by-turn navigation: the route as instructions in words."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driveagent_ros.core.actions import Direction
from driveagent_ros.core.lanes import LaneMap, Track
from driveagent_ros.core.messages import EgoState, Navigation, RoutePoint

ANNOUNCE_M = 100.0
SEARCH_POINTS = 30
# A lane change takes a while, so it is asked for this far before the route makes it, and before the next.
LANE_LEAD_M = 15.0
LANE_JUMP_M = 2.0
# A car this near a route point and this well aligned is in its lane, if no other lane is as near as ALONE_M.
ON_POINT_M, ALIGNED, ALONE_M = 0.75, 0.97, 3.0


class _Crossing(NamedTuple):
    entry_m: float
    exit_m: float
    direction: Direction


class Navigator:
    """Tracks the ego along the route and gives the next instruction."""

    def __init__(self, lanes: LaneMap, route: Sequence[RoutePoint]) -> None:
        self._lanes = lanes
        self._route = route
        self._points_m = np.array([point.position_m for point in route])
        yaws_rad = np.unwrap([point.yaw_rad for point in route])
        self._headings = np.c_[np.cos(yaws_rad), np.sin(yaws_rad), np.zeros(len(route))]
        # The route jumps sideways where it changes lane, which is no distance to drive.
        steps_m = np.diff(self._points_m, axis=0)
        forward_m = np.einsum("ij,ij->i", steps_m, self._headings[1:])
        self._along_m = np.maximum.accumulate(np.r_[0, np.cumsum(forward_m)])
        jumps = np.abs(np.cross(steps_m, self._headings[1:])[:, 2]) > LANE_JUMP_M
        spacing_m = LANE_LEAD_M * np.r_[0, np.cumsum(jumps)]
        soonest_m = np.minimum.accumulate((self._along_m - spacing_m)[::-1])[::-1]
        self._asked_at_m = soonest_m + spacing_m - LANE_LEAD_M
        # A section too short for the lane map must not cut a junction in two.
        junction_ids: list[int | None] = []
        for point in route:
            lane = lanes.lanes.get(point.lane_id)
            junction_ids.append(lane.junction_id if lane else next(reversed(junction_ids), None))
        self._is_alone = lanes.alone(self._points_m, [point.lane_id for point in route], ALONE_M)
        self.index = 0
        self._crossings = []
        for junction_id, run in itertools.groupby(range(len(route)), junction_ids.__getitem__):
            if junction_id is not None:
                indices = list(run)
                first, last = indices[0], min(indices[-1] + 1, len(route) - 1)
                direction = Direction.of_turn(yaws_rad[last] - yaws_rad[first])
                self._crossings.append(_Crossing(self._along_m[first], self._along_m[last], direction))

    def update(self, ego: EgoState) -> Navigation:
        offsets_m = self._points_m[self.index : self.index + SEARCH_POINTS] - ego.position_m
        self.index += int((offsets_m * offsets_m).sum(axis=1).argmin())
        # A car that has missed a lane change stays nearest to the last point in its own lane.
        while self.index + 1 < len(self._route) and self._has_passed(ego, self.index + 1):
            self.index += 1
        here_m = self._along_m[self.index]
        entered = bisect.bisect(self._crossings, here_m, key=lambda crossing: crossing.entry_m)
        inside = next((c for c in self._crossings[max(entered - 1, 0) : entered] if here_m < c.exit_m), None)
        coming = self._crossings[entered] if entered < len(self._crossings) else None
        turn_in_m = float(coming.entry_m - here_m) if coming else None
        lanes_left = 0 if inside else self._lanes_left_of_route(ego, coming.entry_m if coming else math.inf)

        if inside:
            text = f"{_verb(inside.direction)} through this junction"
        elif coming and turn_in_m is not None and turn_in_m <= ANNOUNCE_M:
            text = f"{_verb(coming.direction)} in {max(turn_in_m, 1):.0f} m"
        else:
            text = f"follow the road for {turn_in_m or self._along_m[-1] - here_m:.0f} m"
        if lanes_left:
            count = "one lane" if abs(lanes_left) == 1 else f"{abs(lanes_left)} lanes"
            text = f"move {count} to the {'right' if lanes_left > 0 else 'left'}, then {text}"
        return Navigation(
            text=text,
            turn=coming.direction if coming else None,
            turn_in_m=turn_in_m,
            in_junction=inside is not None,
            lanes_left_of_route=lanes_left,
        )

    def _has_passed(self, ego: EgoState, index: int) -> bool:
        (x_m, y_m, _), point = ego.position_m, self._route[index]
        cos, sin = math.cos(point.yaw_rad), math.sin(point.yaw_rad)
        return (x_m - point.position_m[0]) * cos + (y_m - point.position_m[1]) * sin > 0

    def _own_track(self, ego: EgoState) -> Track:
        """The ego's lane. A map search costs more than the rest of an update, so obvious cases skip it."""
        point = self._route[self.index]
        is_on_point = math.dist(ego.position_m, point.position_m) < ON_POINT_M
        if self._is_alone[self.index] and is_on_point and math.cos(ego.yaw_rad - point.yaw_rad) > ALIGNED:
            return Track(point.lane_id)
        return self._lanes.nearest(ego.position_m, ego.yaw_rad)

    def _lanes_left_of_route(self, ego: EgoState, junction_m: float) -> int:
        own = self._own_track(ego)
        offsets = {own.lane_id: 0}
        for side, step in ((Direction.RIGHT, 1), (Direction.LEFT, -1)):
            track: Track | None = own
            offset = 0
            while track and (track := self._lanes.beside(track, side)) and track.lane_id not in offsets:
                offset += step
                offsets[track.lane_id] = offset
        asked = int(self._asked_at_m.searchsorted(self._along_m[self.index], "right"))
        before_junction = int(self._along_m.searchsorted(junction_m, "right"))
        ahead = reversed(self._route[self.index : min(asked, before_junction)])
        return next((offsets[point.lane_id] for point in ahead if point.lane_id in offsets), 0)


def _verb(direction: Direction) -> str:
    return "go straight" if direction == Direction.STRAIGHT else f"turn {direction.side}"
