"""Motion prediction for other actors."""

import copy
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core.lanes import LaneMap, Track
from driveagent_ros.core.messages import TrueActor

ROAD_USERS = ("car", "van", "truck", "bus", "motorcycle")
MOVING_MPS = 0.3
IN_LANE_M = 1.5
ON_CURVE_M = 0.7
MAX_TRACKS = 12
SPEED_CHANGE_MPS = 2.0

Poses = tuple[NDArray[np.float64], NDArray[np.float64]]
"""Centres in metres, and yaws in radians."""


def speed_of(actor: TrueActor) -> float:
    return math.hypot(*actor.velocity_mps[:2])


class Predictor:
    """Predicts at constant speed.

    A car that keeps to a lane may take any lane that leads on from it; all else goes straight.
    """

    def __init__(self, lanes: LaneMap) -> None:
        self._lanes = lanes
        self._join = lru_cache(maxsize=256)(lanes.join)
        self._tracks: dict[int, Track] = {}
        self._came_from: dict[int, Track] = {}
        self._exits_seen: set[Track] = set()
        self._assumes_same_exits = False
        self._speeds_mps: dict[int, tuple[float, float]] = {}

    def fork(self) -> "Predictor":
        fork = copy.copy(self)
        fork._came_from, fork._exits_seen = dict(self._came_from), set(self._exits_seen)
        fork._speeds_mps = dict(self._speeds_mps)
        return fork

    def watch(self, actors: Sequence[TrueActor], waiting: bool, assumes_same_exits: bool) -> None:
        """Updates the actors' lanes and speeds.

        With `assumes_same_exits`, traffic is expected to keep to the exits that it used while the ego waited.
        """
        self._assumes_same_exits = assumes_same_exits
        if not waiting:
            self._exits_seen.clear()
        before, self._tracks = self._tracks, {}
        for actor in actors:
            if actor.label in ROAD_USERS and (speed_mps := speed_of(actor)) > MOVING_MPS:
                low_mps, high_mps = self._speeds_mps.get(actor.id, (speed_mps, speed_mps))
                self._speeds_mps[actor.id] = min(low_mps, speed_mps), max(high_mps, speed_mps)
                track = self._tracks[actor.id] = self._lanes.nearest(actor.centre_m, actor.yaw_rad)
                if not self._lanes.in_junction(track):
                    self._came_from[actor.id] = track
                    if actor.id in before and self._lanes.in_junction(before[actor.id]):
                        self._exits_seen.add(track)

    def adapts(self, actor: TrueActor) -> bool:
        """Whether the actor has been seen to change speed, and so may be expected to brake for the ego."""
        low_mps, high_mps = self._speeds_mps.get(actor.id, (0.0, 0.0))
        return high_mps - low_mps > SPEED_CHANGE_MPS

    def poses(self, actor: TrueActor, ahead_m: NDArray[np.float64]) -> list[Poses]:
        """Returns, for each path that the actor may take, its pose after each of these distances."""
        if track := self._tracks.get(actor.id):
            # Lanes overlap in a junction, so there the lane that it came by says more than the nearest.
            came_from = self._came_from.get(actor.id, track)
            found = (
                [] if came_from == track else list(self._along_lanes(actor, came_from, ahead_m, ON_CURVE_M))
            )
            if found := found or list(self._along_lanes(actor, track, ahead_m, IN_LANE_M)):
                usual = [poses for poses, is_usual in found if is_usual and self._assumes_same_exits]
                return usual or [poses for poses, _ in found]
        heading = np.array(actor.velocity_mps[:2]) / speed_of(actor)
        return [(actor.centre_m[:2] + ahead_m[:, None] * heading, np.full(len(ahead_m), actor.yaw_rad))]

    def _along_lanes(
        self, actor: TrueActor, start: Track, ahead_m: NDArray[np.float64], within_m: float
    ) -> Iterator[tuple[Poses, bool]]:
        x_m, y_m, _ = actor.centre_m
        for tracks in self._ways((start,), self._lanes.line(start).project(x_m, y_m)[0] + ahead_m[-1] + 5):
            path = self._join(tracks)
            along_m, left_m = path.project(x_m, y_m)
            if abs(left_m) < within_m and math.cos(actor.yaw_rad - path.yaw_rad(along_m)) > 0.93:
                poses = path.at(along_m + ahead_m, left_m), path.yaw_rad(along_m + ahead_m)
                yield poses, not self._exits_seen.isdisjoint(tracks[1:])

    def _ways(self, tracks: tuple[Track, ...], length_m: float) -> list[tuple[Track, ...]]:
        length_m -= self._lanes.line(tracks[-1]).length_m
        goes_on = (length_m > 0 or self._lanes.in_junction(tracks[-1])) and len(tracks) < MAX_TRACKS
        onward = self._lanes.following(tracks[-1]) if goes_on else []
        return [way for track in onward for way in self._ways((*tracks, track), length_m)] or [tracks]
