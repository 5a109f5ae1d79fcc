"""The route, in words."""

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
# A lane change is asked for this far before the route makes it, as it takes a while.
LANE_LEAD_M = 15.0


class _Crossing(NamedTuple):
    entry_m: float
    exit_m: float
    direction: Direction


class Navigator:
    def __init__(self, lanes: LaneMap, route: Sequence[RoutePoint]) -> None:
        self._lanes = lanes
        self._route = route
        self._points_m = np.array([point.position_m for point in route])
        self._along_m = np.r_[0, np.cumsum(np.linalg.norm(np.diff(self._points_m, axis=0), axis=1))]
        self._junction_ids = [
            lane.junction_id if (lane := lanes.lanes.get(p.lane_id)) else None for p in route
        ]
        self.index = 0
        yaws_rad = np.unwrap([point.yaw_rad for point in route])
        self._crossings = []
        for junction_id, run in itertools.groupby(range(len(route)), self._junction_ids.__getitem__):
            if junction_id is not None:
                indices = list(run)
                first, last = indices[0], min(indices[-1] + 1, len(route) - 1)
                direction = Direction.of_turn(yaws_rad[last] - yaws_rad[first])
                self._crossings.append(_Crossing(self._along_m[first], self._along_m[last], direction))

    def update(self, ego: EgoState) -> Navigation:
        window_m = self._points_m[self.index : self.index + SEARCH_POINTS]
        self.index += int(np.argmin(np.linalg.norm(window_m - ego.position_m, axis=1)))
        here_m = self._along_m[self.index]
        inside = next((c for c in self._crossings if c.entry_m <= here_m < c.exit_m), None)
        coming = next((c for c in self._crossings if c.entry_m > here_m), None)
        turn_in_m = float(coming.entry_m - here_m) if coming else None
        lanes_left = 0 if inside else self._lanes_left_of_route(ego, min(LANE_LEAD_M, turn_in_m or math.inf))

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

    def _lanes_left_of_route(self, ego: EgoState, lead_m: float) -> int:
        own = self._lanes.nearest(ego.position_m, ego.yaw_rad)
        offsets = {own.lane_id: 0}
        for side, step in ((Direction.RIGHT, 1), (Direction.LEFT, -1)):
            track: Track | None = own
            offset = 0
            while track and (track := self._lanes.beside(track, side)) and track.lane_id not in offsets:
                offset += step
                offsets[track.lane_id] = offset
        end = int(np.searchsorted(self._along_m, self._along_m[self.index] + lead_m, side="right"))
        ahead = reversed(self._route[self.index : end])
        return next((offsets[point.lane_id] for point in ahead if point.lane_id in offsets), 0)


def _verb(direction: Direction) -> str:
    return "go straight" if direction == Direction.STRAIGHT else f"turn {direction.side}"
