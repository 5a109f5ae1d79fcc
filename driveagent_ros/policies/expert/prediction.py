"""Motion prediction for other actors."""

import copy
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core.lanes import LaneMap, Track
from driveagent_ros.core.messages import TrueActor

ROAD_USERS = ("car", "van", "truck", "bus", "motorcycle")
MOVING_MPS = 0.3
IN_LANE_M = 1.5
ON_CURVE_M = 0.7
ALIGNED = 0.93
# A fast car in a tight bend may be this far from its lane's middle, and this little aligned with it.
SKIDS_ABOVE_MPS, SKIDDING = 8.0, (3.0, 0.6)
MAX_TRACKS = 12
SPEED_CHANGE_MPS = 2.0
STOPS_AT_RED_MPS2 = 6.0
# No car gains speed faster than this by itself.
PLACED_MPS2 = 10.0
# A car that moves sideways faster than this is changing lane, and is expected to go on so for a while.
DRIFT_MPS, DRIFT_S = 0.7, 1.0
# Cars that first appear this near one another come from the source of one stream.
SAME_SOURCE_M = 12.0
SOURCE_DRY_S = 10.0

Poses = tuple[NDArray[np.float64], NDArray[np.float64]]
"""Centres in metres, and yaws in radians."""


def speed_of(actor: TrueActor) -> float:
    return math.hypot(*actor.velocity_mps[:2])


class History(NamedTuple):
    """What has been seen of a moving actor."""

    low_mps: float
    high_mps: float
    speed_mps: float
    acceleration_mps2: float = 0.0


class Source(NamedTuple):
    """A place where cars come into sight at speed."""

    latest: TrueActor
    """The last of them, as it was first seen."""
    track: Track | None
    """None for cyclists, who are expected to go straight on."""
    time_s: float
    headway_s: float = math.inf
    """The shortest time between two of them."""


class _Place(NamedTuple):
    track: Track
    along_m: float
    came_from: Track
    """The last lane that it had outside a junction."""


class Predictor:
    """Tracks the moving actors, and predicts their paths.

    A car that keeps to a lane may take any lane that leads on from it; all else goes straight.
    """

    def __init__(self, lanes: LaneMap) -> None:
        self._lanes = lanes
        self._join = lru_cache(maxsize=256)(lanes.join)
        self._time_s = -math.inf
        self._places: dict[int, _Place] = {}
        self._histories: dict[int, History] = {}
        self._sources: list[Source] = []
        self._exits_seen: set[Track] = set()
        self._assumes_same_exits = False
        self.red_lights: set[int] = set()
        self.pursuers: set[int] = set()
        """The cars that the ego has merged in front of, or may yet."""

    def fork(self) -> "Predictor":
        fork = copy.copy(self)
        fork._exits_seen, fork.pursuers = set(self._exits_seen), set(self.pursuers)
        return fork

    def watch(
        self, time_s: float, actors: Sequence[TrueActor], waiting: bool, assumes_same_exits: bool
    ) -> None:
        """Updates the actors' lanes and speeds.

        With `assumes_same_exits`, traffic is expected to keep to the exits that it used while the ego waited.
        """
        self._assumes_same_exits = assumes_same_exits
        if not waiting:
            self._exits_seen.clear()
        since_s, self._time_s = time_s - self._time_s, time_s
        self._sources = [source for source in self._sources if time_s - source.time_s < SOURCE_DRY_S]
        places, histories, self._places, self._histories = self._places, self._histories, {}, {}
        for actor in actors:
            speed_mps, before = speed_of(actor), histories.get(actor.id)
            self._histories[actor.id] = _remembered(before, speed_mps, since_s)
            place = places.get(actor.id)
            if actor.label in ROAD_USERS and speed_mps > MOVING_MPS:
                place = self._locate(actor, place)
            is_new = before is None or (not before.high_mps and not self.adapts(actor))
            if is_new and speed_mps > MOVING_MPS and (place or actor.label == "bicycle"):
                self._note_arrival(actor, place.track if place else None)
            if place:
                self._places[actor.id] = place
        self.pursuers &= self._histories.keys()

    def adapts(self, actor: TrueActor) -> bool:
        """Whether the actor has been seen to change speed, and so may be expected to brake for the ego."""
        history = self._histories.get(actor.id)
        return history is not None and history.high_mps - history.low_mps > SPEED_CHANGE_MPS

    def acceleration_mps2(self, actor: TrueActor) -> float:
        return self._histories[actor.id].acceleration_mps2 if actor.id in self._histories else 0.0

    def unseen(self, headways: float) -> Iterator[tuple[TrueActor, float]]:
        """The next vehicle of each steady stream, and the time before which it will not appear."""
        for source in self._sources:
            if source.headway_s < SOURCE_DRY_S and not self.adapts(source.latest):
                actor = source.latest.model_copy(update={"id": -source.latest.id})
                if source.track:
                    along_m, _ = self._lanes.line(source.track).project(*actor.centre_m[:2])
                    self._places[actor.id] = _Place(source.track, along_m, source.track)
                yield actor, max(source.time_s + headways * source.headway_s - self._time_s, 0.0)

    def poses(self, actor: TrueActor, ahead_m: NDArray[np.float64]) -> list[Poses]:
        """Returns, for each path that the actor may take, its pose after each of these distances."""
        skidding: list[Poses] = []
        if place := self._places.get(actor.id):
            # Lanes overlap in a junction, so there the lane that it came by says more than the nearest.
            track, _, came_from = place
            found = (
                [] if came_from == track else list(self._along_lanes(actor, came_from, ahead_m, ON_CURVE_M))
            )
            if found := found or list(self._along_lanes(actor, track, ahead_m, IN_LANE_M)):
                usual = [poses for poses, is_usual in found if is_usual and self._assumes_same_exits]
                return usual or [poses for poses, _ in found]
            if speed_of(actor) > SKIDS_ABOVE_MPS:
                skidding = [poses for poses, _ in self._along_lanes(actor, came_from, ahead_m, *SKIDDING)]
        heading = np.array(actor.velocity_mps[:2]) / speed_of(actor)
        straight = actor.centre_m[:2] + ahead_m[:, None] * heading, np.full(len(ahead_m), actor.yaw_rad)
        return [straight, *skidding]

    def _locate(self, actor: TrueActor, before: _Place | None) -> _Place:
        x_m, y_m, _ = actor.centre_m
        if before and not self._lanes.in_junction(before.track):
            # Most cars are still in the middle of their lane, which saves a search of the map.
            line = self._lanes.line(before.track)
            along_m, left_m = line.project(x_m, y_m, before.along_m, 40.0)
            if abs(left_m) < ON_CURVE_M and 0 <= along_m <= line.length_m:
                return _Place(before.track, along_m, before.track)
        track = self._lanes.nearest(actor.centre_m, actor.yaw_rad)
        along_m, _ = self._lanes.line(track).project(x_m, y_m)
        if self._lanes.in_junction(track):
            return _Place(track, along_m, before.came_from if before else track)
        if before and self._lanes.in_junction(before.track):
            self._exits_seen.add(track)
        return _Place(track, along_m, track)

    def _note_arrival(self, actor: TrueActor, track: Track | None) -> None:
        source = Source(actor, track, self._time_s)
        for old in self._sources:
            is_alike = (
                math.dist(old.latest.centre_m, actor.centre_m) < SAME_SOURCE_M
                and math.dist(old.latest.velocity_mps, actor.velocity_mps) < SPEED_CHANGE_MPS
            )
            if is_alike and old.track == track and old.time_s < self._time_s:
                self._sources.remove(old)
                source = source._replace(headway_s=min(old.headway_s, self._time_s - old.time_s))
                break
        self._sources.append(source)

    def _along_lanes(
        self,
        actor: TrueActor,
        start: Track,
        ahead_m: NDArray[np.float64],
        within_m: float,
        aligned: float = ALIGNED,
    ) -> Iterator[tuple[Poses, bool]]:
        (x_m, y_m, _), place, speed_mps = actor.centre_m, self._places[actor.id], speed_of(actor)
        start_m = place.along_m if start == place.track else self._lanes.line(start).project(x_m, y_m)[0]
        for tracks in self._ways((start,), start_m + ahead_m[-1] + 5):
            path = self._join(tracks)
            along_m, left_m = path.project(x_m, y_m, start_m, 30.0)
            yaws_rad = path.yaw_rad(along_m + ahead_m)
            if abs(left_m) < within_m and math.cos(actor.yaw_rad - yaws_rad[0]) > aligned:
                lefts_m: float | NDArray[np.float64] = left_m
                drift = math.sin(math.atan2(actor.velocity_mps[1], actor.velocity_mps[0]) - yaws_rad[0])
                if abs(drift) * speed_mps > DRIFT_MPS and drift * left_m > 0 and abs(left_m) > IN_LANE_M / 3:
                    lefts_m = left_m + drift * np.minimum(ahead_m, DRIFT_S * speed_mps)
                alongs_m = np.minimum(along_m + ahead_m, self._red_light_m(actor, tracks, along_m))
                yield (
                    (path.at(alongs_m, lefts_m), yaws_rad),
                    not self._exits_seen.isdisjoint(tracks[1:]),
                )

    def _red_light_m(self, actor: TrueActor, tracks: Sequence[Track], along_m: float) -> float:
        """How far along these lanes the actor will halt for a red light, if it has shown that it can."""
        start_m, stopping_m = -actor.half_extent_m[0], speed_of(actor) ** 2 / (2 * STOPS_AT_RED_MPS2)
        for track in tracks if self.red_lights and self.adapts(actor) else ():
            for line in () if track.backwards else self._lanes.stop_lines.get(track.lane_id, ()):
                if line.signal_id in self.red_lights and start_m + line.along_m > along_m + stopping_m:
                    return start_m + line.along_m
            start_m += self._lanes.line(track).length_m
        return math.inf

    def _ways(self, tracks: tuple[Track, ...], length_m: float) -> list[tuple[Track, ...]]:
        length_m -= self._lanes.line(tracks[-1]).length_m
        goes_on = (length_m > 0 or self._lanes.in_junction(tracks[-1])) and len(tracks) < MAX_TRACKS
        onward = self._lanes.following(tracks[-1]) if goes_on else []
        return [way for track in onward for way in self._ways((*tracks, track), length_m)] or [tracks]


def _remembered(before: History | None, speed_mps: float, since_s: float) -> History:
    """The history with one more speed. A car that has been placed at speed may stand for its first tick."""
    if before is None or not since_s:
        moving_mps = speed_mps * (speed_mps > MOVING_MPS)
        return before or History(moving_mps, moving_mps, speed_mps)
    change_mps2 = (speed_mps - before.speed_mps) / since_s
    if not before.high_mps and change_mps2 > PLACED_MPS2:
        return History(speed_mps, speed_mps, speed_mps)
    high_mps = max(before.high_mps, speed_mps * (speed_mps > MOVING_MPS))
    return History(min(before.low_mps, speed_mps), high_mps, speed_mps, change_mps2)
