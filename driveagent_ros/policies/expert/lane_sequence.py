"""The lanes that the car will follow if it takes the route's exits and changes no lane.

The dense route will not do for this: it jumps sideways where it changes lane, wherever the car is.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from driveagent_ros.core.actions import Direction
from driveagent_ros.core.lanes import LaneMap, Passage, StopLine, Track
from driveagent_ros.core.messages import RoutePoint, Tick
from driveagent_ros.core.polyline import Polyline

SIGHT_M = 90.0
ROUTE_POINTS_AHEAD = 150
MAX_TRACKS = 80
MAX_MOVE_M = 60.0


@dataclass(frozen=True)
class Stretch:
    """A chain of lanes, and the car's position on it."""

    tracks: tuple[Track, ...]
    path: Polyline
    along_m: float
    left_m: float


class LaneSequence:
    """Tracks the ego's lane, and the lanes that follow it."""

    def __init__(self, lanes: LaneMap, route: Sequence[RoutePoint]) -> None:
        self._lanes = lanes
        self._join = lru_cache(maxsize=32)(lanes.join)
        self._route = route
        self._points_m = np.array([point.position_m for point in route])
        self._index = 0
        self.last: Stretch | None = None
        self._target: Stretch | None = None

    def update(self, tick: Tick) -> Stretch:
        ego = tick.ego
        window_m = self._points_m[self._index : self._index + round(MAX_MOVE_M)]
        self._index += int(np.argmin(np.linalg.norm(window_m - ego.position_m, axis=1)))
        changing = tick.manoeuvre.startswith("changing")
        last = self._target if changing and self._target else self.last
        if last is None and (start := self._route[0].lane_id) in self._lanes.lanes:
            last = self._from(Track(start), tick)
        self._target = None
        self.last = (last and self._moved_along(last, tick, changing)) or self._from(
            self._lanes.nearest(ego.position_m, ego.yaw_rad), tick
        )
        return self.last

    def beside(self, stretch: Stretch, side: Direction, tick: Tick) -> Stretch | None:
        track = self._lanes.beside(stretch.tracks[0], side)
        return track and self._from(track, tick)

    def expect(self, target: Stretch) -> None:
        """Makes the next update follow `target`, if the car has begun to change lane."""
        self._target = target

    def junction_m(self, stretch: Stretch) -> float:
        starts_m = (start_m for start_m, track in self._starts_m(stretch) if self._lanes.in_junction(track))
        return next(starts_m, math.inf)

    def stop_lines(self, stretch: Stretch) -> list[tuple[float, StopLine]]:
        """Returns the stop lines in sight, nearest first, each with its distance from the car's centre."""
        found = [
            (start_m + line.along_m, line)
            for start_m, track in self._starts_m(stretch)
            if not track.backwards
            for line in self._lanes.stop_lines.get(track.lane_id, ())
        ]
        return sorted((entry for entry in found if 0 < entry[0] < SIGHT_M), key=lambda entry: entry[0])

    def missed_exit_m(self, stretch: Stretch) -> float:
        """How far this lane goes, if it ends, or leads from the next junction to no road of the route."""
        on_route = self._on_route()
        for start_m, track in self._starts_m(stretch):
            end_m = start_m + self._lanes.line(track).length_m
            if not self._lanes.following(track):
                return end_m
            if not self._lanes.in_junction(track) and (passages := self._lanes.passages(track)):
                reached = {lane_id for passage in passages for lane_id in self._across(passage.tracks[-1])}
                ends_sooner = self._route[-1].lane_id in self._across(track) | {
                    each.lane_id for passage in passages for each in passage.tracks
                }
                if not (ends_sooner or reached & on_route):
                    return end_m
                if ends_sooner or len(passages) > 1:
                    break
        return math.inf

    def _across(self, track: Track) -> set[str]:
        """The ids of a lane and of those beside it that run its way."""
        found = {track.lane_id}
        for side in (Direction.LEFT, Direction.RIGHT):
            other = self._lanes.beside(track, side)
            while other and other.backwards == track.backwards and other.lane_id not in found:
                found.add(other.lane_id)
                other = self._lanes.beside(other, side)
        return found

    def _on_route(self) -> set[str]:
        return {point.lane_id for point in self._route[self._index : self._index + ROUTE_POINTS_AHEAD]}

    def _moved_along(self, last: Stretch, tick: Tick, changing: bool) -> Stretch | None:
        """Advances along the last stretch, or returns None if the car has left it.

        Where lanes overlap, only the way that the car came tells which it is on.
        """
        x_m, y_m, _ = tick.ego.position_m
        along_m, left_m = last.path.project(x_m, y_m, last.along_m, MAX_MOVE_M)
        moved = Stretch(last.tracks, last.path, along_m, left_m)
        entered = [track for start_m, track in self._starts_m(moved) if start_m <= 0] or [last.tracks[0]]
        lanes_off = abs(left_m) / self._lanes.lanes[entered[-1].lane_id].width_m
        if lanes_off > (1.5 if changing else 0.5) or along_m > last.path.length_m:
            return None
        return self._from(entered[-1], tick)

    def _from(self, track: Track, tick: Tick) -> Stretch:
        on_route = self._on_route()

        def cost(passage: Passage) -> tuple[float, bool, float]:
            off_route = sum(track.lane_id not in on_route for track in passage.tracks) / len(passage.tracks)
            return off_route, passage.direction != tick.navigation.turn, abs(passage.turn_rad)

        x_m, y_m, _ = tick.ego.position_m
        along_m, left_m = self._lanes.line(track).project(x_m, y_m)
        tracks = [track]
        while (
            sum(self._lanes.line(track).length_m for track in tracks) < along_m + SIGHT_M
            and len(tracks) < MAX_TRACKS
        ):
            options = self._lanes.passages(tracks[-1]) or [
                Passage((onward,), self._lanes.line(onward).turn_rad)
                for onward in self._lanes.following(tracks[-1])
            ]
            if not options:
                break
            tracks += min(options, key=cost).tracks
        return Stretch(tuple(tracks), self._join(tuple(tracks)), along_m, left_m)

    def _starts_m(self, stretch: Stretch) -> Iterator[tuple[float, Track]]:
        start_m = -stretch.along_m
        for track in stretch.tracks:
            yield start_m, track
            start_m += self._lanes.line(track).length_m
