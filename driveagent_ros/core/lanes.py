"""The lane map: a town's lanes, junctions and stop lines, all in the map frame."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from driveagent_ros.core.actions import Direction
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.record import Record

MAX_LANES_IN_PASSAGE = 40
# The points of a lane are about a metre apart, so the lane is at most this much nearer than they are.
BETWEEN_POINTS_M = 2.0


class Track(NamedTuple):
    """A lane and a direction along it. `backwards` is against its traffic."""

    lane_id: str
    backwards: bool = False


class StopLine(Record):
    lane_id: str
    along_m: float
    signal_id: int
    is_light: bool


class Lane(Record):
    id: str
    parking: bool
    junction_id: int | None
    centre_m: tuple[Vec, ...]
    """In the direction of its traffic."""
    width_m: float
    successors: tuple[str, ...]
    left: Track | None
    right: Track | None


class Passage(NamedTuple):
    """One path through a junction, ending with the lane that it leaves by."""

    tracks: tuple[Track, ...]
    turn_rad: float

    @property
    def direction(self) -> Direction:
        return Direction.of_turn(self.turn_rad)


class LaneMap:
    def __init__(self, lanes: Sequence[Lane], stop_lines: Sequence[StopLine] = ()) -> None:
        self.lanes = {lane.id: lane for lane in lanes}
        self.stop_lines: dict[str, list[StopLine]] = defaultdict(list)
        for line in stop_lines:
            self.stop_lines[line.lane_id].append(line)
        self._predecessors = defaultdict(list)
        for lane in lanes:
            for successor in lane.successors:
                self._predecessors[successor].append(lane.id)
        self._lines: dict[Track, Polyline] = {}
        self._passages: dict[Track, list[Passage]] = {}

    @cached_property
    def _points(self) -> tuple[Any, list[Vec], list[str]]:
        """A k-d tree of the lanes' points, the points, and each one's lane. It is built when first needed."""
        from scipy.spatial import cKDTree  # Slow to load, and every process imports this module.

        lanes = self.lanes.values()
        points_m = [point for lane in lanes for point in lane.centre_m]
        table_m = np.fromiter(itertools.chain.from_iterable(points_m), float).reshape(-1, 3)
        return cKDTree(table_m, leafsize=10), points_m, [lane.id for lane in lanes for _ in lane.centre_m]

    def line(self, track: Track) -> Polyline:
        if track not in self._lines:
            points_m = self.lanes[track.lane_id].centre_m
            self._lines[track] = Polyline(points_m[::-1] if track.backwards else points_m)
        return self._lines[track]

    def join(self, tracks: Sequence[Track]) -> Polyline:
        # Lanes can meet with a small sideways step, which must not read as a sharp bend.
        pieces_m = [self.line(track).points_m[:-1] for track in tracks]
        return Polyline(np.vstack([*pieces_m, self.line(tracks[-1]).points_m[-1]]))

    def in_junction(self, track: Track) -> bool:
        return self.lanes[track.lane_id].junction_id is not None

    def following(self, track: Track) -> list[Track]:
        ids = self._predecessors[track.lane_id] if track.backwards else self.lanes[track.lane_id].successors
        return [Track(lane_id, track.backwards) for lane_id in ids]

    def beside(self, track: Track, side: Direction) -> Track | None:
        """The next lane over, taken the same way as `track`."""
        lane = self.lanes[track.lane_id]
        other = lane.left if (side == Direction.LEFT) != track.backwards else lane.right
        return other and Track(other.lane_id, other.backwards != track.backwards)

    def nearest(self, position_m: Vec, yaw_rad: float) -> Track:
        """The lane nearest to a point. Where lanes overlap, as in a junction, the heading decides."""
        tree, points_m, owners = self._points
        _, indices = tree.query(position_m, k=min(24, tree.n))
        best, tried = (math.inf, Track("")), set()
        for index in indices.tolist():
            if (lane_id := owners[index]) in tried:
                continue
            tried.add(lane_id)
            if math.dist(points_m[index][:2], position_m[:2]) - BETWEEN_POINTS_M > best[0]:
                continue
            line = self.line(track := Track(lane_id))
            along_m, left_m = line.project(*position_m[:2])
            alignment = math.cos(yaw_rad - line.yaw_rad(along_m))
            outside_m = max(-along_m, along_m - line.length_m, 0.0)
            doubt_m = 4 * (1 - (alignment if self.in_junction(track) else abs(alignment)))
            best = min(best, (math.hypot(left_m, outside_m) + doubt_m, Track(lane_id, alignment < 0)))
        return best[1]

    def alone(self, points_m: ArrayLike, lane_ids: Sequence[str], within_m: float) -> list[bool]:
        """For each point, whether the lane given with it is the only one with points that near."""
        tree, _, owners = self._points
        found = zip(tree.query_ball_point(points_m, within_m), lane_ids, strict=True)
        return [{owners[index] for index in near} == {lane_id} for near, lane_id in found]

    def passages(self, entry: Track) -> list[Passage]:
        """The ways through the junction that starts where `entry` ends; none if no junction does."""
        if entry not in self._passages:
            found = []
            unfinished: list[tuple[Track, ...]] = [(t,) for t in self.following(entry) if self.in_junction(t)]
            while unfinished:
                tracks = unfinished.pop(0)
                junction_id = self.lanes[tracks[0].lane_id].junction_id
                onward = self.following(tracks[-1]) if len(tracks) < MAX_LANES_IN_PASSAGE else []
                inside = [t for t in onward if self.lanes[t.lane_id].junction_id == junction_id]
                unfinished += [(*tracks, track) for track in inside if track not in tracks]
                if not inside:
                    leaving = tuple(track for track in onward[:1] if not self.in_junction(track))
                    found.append(Passage(tracks + leaving, self.join(tracks).turn_rad))
            self._passages[entry] = found
        return self._passages[entry]
