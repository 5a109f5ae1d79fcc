"""Where, and when, other actors will be in the way along a path."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core.lanes import LaneMap, Track
from driveagent_ros.core.messages import TrueActor
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.vehicle import HALF_LENGTH_M, HALF_WIDTH_M, braking_distance_m

DT_S = 0.25
FORESIGHT_S = 5.0
FLAT_M = 0.12
SIDE_GAP_M = {"pedestrian": 1.2, "bicycle": 0.5}
DEFAULT_SIDE_GAP_M = 0.15
END_GAP_M = 2.0
# A crossing actor is given this long before and after the moment that it is due.
TIME_GAP_STEPS = 3
ROAD_USERS = ("car", "van", "truck", "bus", "motorcycle")


class Leader(NamedTuple):
    """Something on the path that stands, or goes the ego's way and might brake at any moment."""

    label: str
    ahead_m: float
    speed_mps: float

    def wall_m(self, at_s: float) -> float:
        return self.ahead_m + self.speed_mps * at_s + 0.7 * braking_distance_m(self.speed_mps)


@dataclass(frozen=True)
class Hazards:
    leaders: list[Leader]
    crossed: NDArray[np.bool_]
    """By time step and metre of path: whether an ego there would be too near a crossing actor."""
    crosser: str | None


def find_hazards(
    points_m: NDArray[np.float64], yaws_rad: NDArray[np.float64], actors: Sequence[TrueActor], lanes: LaneMap
) -> Hazards:
    """The points are the ego's centre at each metre ahead."""
    times_s = np.arange(0, FORESIGHT_S + DT_S, DT_S)
    crossed = np.zeros((len(times_s), len(points_m)), dtype=bool)
    leaders, crosser = [], None
    heading = np.array([math.cos(yaws_rad[0]), math.sin(yaws_rad[0])])
    for actor in actors:
        speed_mps = math.hypot(*actor.velocity_mps[:2])
        nearest_m = np.hypot(*(points_m - actor.centre_m[:2]).T).min()
        if actor.half_extent_m[2] < FLAT_M or nearest_m > speed_mps * FORESIGHT_S + 10:
            continue
        follows = math.cos(actor.yaw_rad - yaws_rad[0]) > 0.7
        if follows and heading @ (actor.centre_m[:2] - points_m[0]) < 0:
            continue  # Braking does not help against what comes from behind.
        now = _overlaps(points_m, yaws_rad, actor, np.array([actor.centre_m[:2]]), np.array([actor.yaw_rad]))[
            0
        ]
        if now.any():
            first = int(np.argmax(now))
            along_mps = actor.velocity_mps[0] * math.cos(yaws_rad[first])
            along_mps += actor.velocity_mps[1] * math.sin(yaws_rad[first])
            if speed_mps < 0.5 or along_mps > 0.7 * speed_mps:
                leaders.append(Leader(actor.label, first - 1.0, max(along_mps, 0.0)))
                continue
        for centres_m, actor_yaws_rad in _forecasts(actor, speed_mps * times_s, lanes) if speed_mps else ():
            met = _overlaps(points_m, yaws_rad, actor, centres_m, actor_yaws_rad)
            crosser = actor.label if met.any() else crosser
            crossed |= met
    padded = np.pad(crossed, ((TIME_GAP_STEPS, TIME_GAP_STEPS), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * TIME_GAP_STEPS + 1, axis=0)
    return Hazards(leaders, np.asarray(windows.any(axis=-1)), crosser)


def _forecasts(
    actor: TrueActor, ahead_m: NDArray[np.float64], lanes: LaneMap
) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    """A car that keeps to a lane may take any way that leads on from it; all else goes straight."""
    if actor.label in ROAD_USERS:
        track = lanes.nearest(actor.centre_m, actor.yaw_rad)
        along_m, left_m = lanes.line(track).project(*actor.centre_m[:2])
        if abs(left_m) < 1.2 and math.cos(actor.yaw_rad - lanes.line(track).yaw_rad(along_m)) > 0.95:
            paths = _ways(lanes, (track,), along_m + ahead_m[-1])
            return [(path.at(along_m + ahead_m, left_m), path.yaw_rad(along_m + ahead_m)) for path in paths]
    course = np.array(actor.velocity_mps[:2]) / math.hypot(*actor.velocity_mps[:2])
    return [(actor.centre_m[:2] + ahead_m[:, None] * course, np.full(len(ahead_m), actor.yaw_rad))]


def _ways(lanes: LaneMap, tracks: tuple[Track, ...], length_m: float) -> list[Polyline]:
    length_m -= lanes.line(tracks[-1]).length_m
    onward = lanes.following(tracks[-1]) if length_m > 0 and len(tracks) < 12 else []
    return [way for track in onward for way in _ways(lanes, (*tracks, track), length_m)] or [
        lanes.join(tracks)
    ]


def _overlaps(
    points_m: NDArray[np.float64],
    yaws_rad: NDArray[np.float64],
    actor: TrueActor,
    centres_m: NDArray[np.float64],
    actor_yaws_rad: NDArray[np.float64],
) -> NDArray[np.bool_]:
    """By the actor's pose and the ego's: whether no axis of either box separates the two."""
    moving = math.hypot(*actor.velocity_mps[:2]) > 0.3
    side_m = SIDE_GAP_M.get(actor.label, DEFAULT_SIDE_GAP_M) if moving else DEFAULT_SIDE_GAP_M
    own_m = HALF_LENGTH_M + END_GAP_M / 2, HALF_WIDTH_M + side_m
    other_m = actor.half_extent_m
    # The gap is kept in front only.
    nose_m = points_m + END_GAP_M / 2 * np.c_[np.cos(yaws_rad), np.sin(yaws_rad)]
    x_m, y_m = np.moveaxis(centres_m[:, None] - nose_m, -1, 0)
    between_rad = actor_yaws_rad[:, None] - yaws_rad
    cos, sin = np.abs(np.cos(between_rad)), np.abs(np.sin(between_rad))
    met = np.ones(x_m.shape, dtype=bool)
    for yaw_rad, a_m, b_m in ((yaws_rad, own_m, other_m), (actor_yaws_rad[:, None], other_m, own_m)):
        met &= np.abs(x_m * np.cos(yaw_rad) + y_m * np.sin(yaw_rad)) < a_m[0] + b_m[0] * cos + b_m[1] * sin
        met &= np.abs(y_m * np.cos(yaw_rad) - x_m * np.sin(yaw_rad)) < a_m[1] + b_m[0] * sin + b_m[1] * cos
    return met
