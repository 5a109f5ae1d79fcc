"""Lateral planning: turns the direction tokens into the lanes that the car follows next."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple, cast

from driveagent_ros.core.actions import Direction
from driveagent_ros.core.lanes import LaneMap, Passage, Track
from driveagent_ros.core.messages import EgoState, Manoeuvre, RoutePoint
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.vehicle import HALF_LENGTH_M

JUNCTION_REACH_M = 30.0
HORIZON_M = 200.0
MAX_TRACKS = 80
LOST_M = 9.0
CHANGE_S, SPRINT_CHANGE_S = 2.5, 1.5
# Short enough to clear a wide car that is parked 4 m ahead.
SHORTEST_CHANGE_M = 5.0
USUAL_LANE_M = 3.5
IN_LANE_M = 0.5
EDGE_SHIFT_M = 0.7
PARKED_M, PARKED_MPS = 2.0, 0.5


def sideways_per_m(speed_mps: float, sprints: bool = False) -> float:
    """How far a lane change moves the car over for each metre that it drives."""
    return USUAL_LANE_M / max(SHORTEST_CHANGE_M, (SPRINT_CHANGE_S if sprints else CHANGE_S) * speed_mps)


def edge_shift_m(side: Direction) -> float:
    """How far left of its lane's middle the car drives, when it keeps to that side."""
    return {Direction.LEFT: EDGE_SHIFT_M, Direction.RIGHT: -EDGE_SHIFT_M}.get(side, 0.0)


class ReferencePath(NamedTuple):
    """The path ahead, and the car's place on it."""

    tracks: tuple[Track, ...]
    path: Polyline
    along_m: float
    offset_m: float
    """How far left of the path the car should be, in a lane change."""
    offset_per_m: float
    shift_m: float
    """How far left of the path the car stays, to keep to an edge of its lane."""

    def left_m(self, ahead_m: float) -> float:
        to_go_m = max(abs(self.offset_m) - self.offset_per_m * ahead_m, 0.0)
        return self.shift_m + math.copysign(to_go_m, self.offset_m)


class LateralPlanner:
    """Tracks the ego's lane, and starts turns and lane changes."""

    def __init__(self, lanes: LaneMap, route: Sequence[RoutePoint]) -> None:
        self._lanes = lanes
        self._join = lru_cache(maxsize=16)(lanes.join)
        self._onward = cache(self._find_onward)
        self._choose = cache(self._find_passage)
        self._route_lanes = {point.lane_id for point in route}
        # Lanes overlap in a junction, so a car that starts in one is told which it stands on.
        self._track = Track(route[0].lane_id) if route and route[0].lane_id in lanes.lanes else None
        self._along_m: float | None = None
        self._left_m = 0.0
        self._latched: list[Track] = []
        self._turning = Direction.STRAIGHT
        self._changing = Direction.STRAIGHT
        self._offset_m = 0.0
        self._edge = Direction.STRAIGHT
        self._used_token = Direction.STRAIGHT
        """A turn token that has had its effect, and has no more until a Straight."""

    @property
    def manoeuvre(self) -> Manoeuvre:
        if self._turning != Direction.STRAIGHT:
            return cast(Manoeuvre, f"turning {self._turning.side}")
        if self._changing != Direction.STRAIGHT:
            return cast(Manoeuvre, f"changing lane {self._changing.side}")
        return "none"

    def update(
        self, ego: EgoState, tokens: Sequence[Direction], moved_m: float, sprints: bool
    ) -> ReferencePath:
        """Returns the path to follow.

        `tokens` are those of the step now running and of the steps after it.
        """
        offset_per_m = sideways_per_m(ego.speed_mps, sprints)
        self._offset_m = math.copysign(max(abs(self._offset_m) - offset_per_m * moved_m, 0.0), self._offset_m)
        self._locate(ego)
        if not self._offset_m and abs(self._left_m) < IN_LANE_M:
            self._changing = Direction.STRAIGHT
        tracks, exit_taken = self._look_ahead(tokens)
        now = tokens[0]
        if now != self._edge or now == exit_taken:
            self._edge = Direction.STRAIGHT
        if now in (Direction.STRAIGHT, self._changing, exit_taken) or self._committed():
            self._used_token = now
        elif now != self._used_token or self._changing != Direction.STRAIGHT:
            if self._change_lane(ego, now):
                tracks, _ = self._look_ahead(tokens)
            elif self._changing == Direction.STRAIGHT:
                self._edge = now
        if self.manoeuvre == "none" and self._leave_ending_lane(ego):
            tracks, _ = self._look_ahead(tokens)
        along_m, shift_m = self._along_m or 0.0, edge_shift_m(self._edge)
        return ReferencePath(tracks, self._join(tracks), along_m, self._offset_m, offset_per_m, shift_m)

    def _committed(self) -> bool:
        return bool(self._latched) or self._lanes.in_junction(cast(Track, self._track))

    def _locate(self, ego: EgoState) -> None:
        for _ in range(MAX_TRACKS):
            if self._track is None:
                break
            line = self._project(ego)
            if cast(float, self._along_m) <= line.length_m:
                lost_m = PARKED_M if self._may_be_parked(ego) else LOST_M
                if abs(self._left_m) < lost_m and cast(float, self._along_m) > -LOST_M:
                    return
                break
            self._track = self._latched.pop(0) if self._latched else self._onward(self._track)
            self._along_m = 0.0
            if not self._latched:
                self._turning = Direction.STRAIGHT
        # Parked beside its lane or pushed off it, or the lane has ended.
        self._track, self._along_m = self._lanes.nearest(ego.position_m, ego.yaw_rad), None
        self._latched, self._offset_m = [], 0.0
        self._turning = self._changing = Direction.STRAIGHT
        self._project(ego)
        if PARKED_M < abs(self._left_m) < LOST_M:
            self._offset_m = self._left_m

    def _may_be_parked(self, ego: EgoState) -> bool:
        return ego.speed_mps < PARKED_MPS and self.manoeuvre == "none" and not self._latched

    def _project(self, ego: EgoState) -> Polyline:
        line = self._lanes.line(cast(Track, self._track))
        near = () if self._along_m is None else (self._along_m, 15.0)
        self._along_m, self._left_m = line.project(ego.position_m[0], ego.position_m[1], *near)
        return line

    def _look_ahead(self, tokens: Sequence[Direction]) -> tuple[tuple[Track, ...], Direction | None]:
        """The lanes ahead, and the turn token that chose an exit among them."""
        tracks = [cast(Track, self._track), *self._latched]
        ahead_m = self._length_m(tracks) - cast(float, self._along_m)
        taken = None
        while ahead_m < HORIZON_M and len(tracks) < MAX_TRACKS:
            last = tracks[-1]
            within = self._lanes.in_junction(last) and len(tracks) == 1
            if not within and (passages := self._lanes.passages(last)):
                token = None
                if ahead_m <= JUNCTION_REACH_M and not taken:
                    offered = {passage.direction for passage in passages} - {Direction.STRAIGHT}
                    taken = token = next((token for token in tokens if token in offered), None)
                passage = self._choose(last, token or Direction.STRAIGHT)
                more = list(passage.tracks)
                if ahead_m < HALF_LENGTH_M:
                    self._latched += more
                    self._turning = passage.direction
            elif onward := self._onward(last):
                more = [onward]
                if ahead_m < HALF_LENGTH_M and self._latched:
                    self._latched += more
            else:
                break
            tracks += more
            ahead_m += self._length_m(more)
        return tuple(tracks), taken

    def _find_passage(self, entry: Track, token: Direction) -> Passage:
        passages = self._lanes.passages(entry)
        fitting = [passage for passage in passages if passage.direction == token]
        if not fitting:
            return min(passages, key=lambda passage: abs(passage.turn_rad))
        return min(fitting, key=lambda p: (self._share_off_route(p.tracks), abs(p.turn_rad)))

    def _find_onward(self, track: Track) -> Track | None:
        def cost(option: Track) -> tuple[bool, float, float]:
            turn_rad = abs(self._lanes.line(option).turn_rad)
            return (
                Direction.of_turn(turn_rad) != Direction.STRAIGHT,
                self._share_off_route([option]),
                turn_rad,
            )

        return min(self._lanes.following(track), key=cost, default=None)

    def _change_lane(self, ego: EgoState, side: Direction) -> bool:
        """Starts a lane change, if it can.

        The opposite token aborts a change in the same way: the lane on that side is the one it left.
        """
        target = self._lanes.beside(cast(Track, self._track), side)
        if target is None or self._ends_soon(target, ego):
            return False
        self._track, self._along_m = target, None
        self._project(ego)
        self._offset_m = self._left_m
        self._changing = self._used_token = side
        self._edge = Direction.STRAIGHT
        return True

    def _leave_ending_lane(self, ego: EgoState) -> bool:
        """Moves from a lane that tapers out into the next one that runs the same way."""
        track = cast(Track, self._track)
        if self._committed() or not self._ends_soon(track, ego):
            return False
        for side in (Direction.LEFT, Direction.RIGHT):
            other = self._lanes.beside(track, side)
            if other and other.backwards == track.backwards and self._change_lane(ego, side):
                return True
        return False

    def _ends_soon(self, track: Track, ego: EgoState) -> bool:
        """Whether the lane ends within the length of a lane change from the car's nose."""
        to_go_m = USUAL_LANE_M / sideways_per_m(ego.speed_mps) + HALF_LENGTH_M
        if track == self._track:
            to_go_m += cast(float, self._along_m)
        else:
            to_go_m += self._lanes.line(track).project(*ego.position_m[:2])[0]
        onward: Track | None = track
        for _ in range(MAX_TRACKS):
            if onward is None or (to_go_m := to_go_m - self._lanes.line(onward).length_m) < 0:
                break
            onward = self._onward(onward)
        return onward is None

    def _share_off_route(self, tracks: Sequence[Track]) -> float:
        return sum(track.lane_id not in self._route_lanes for track in tracks) / len(tracks)

    def _length_m(self, tracks: Sequence[Track]) -> float:
        return sum(self._lanes.line(track).length_m for track in tracks)
