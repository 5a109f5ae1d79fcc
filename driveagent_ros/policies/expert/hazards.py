"""Where, and when, other actors will be in the way along a path."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core.messages import TrueActor
from driveagent_ros.core.vehicle import HALF_LENGTH_M, HALF_WIDTH_M, braking_distance_m
from driveagent_ros.policies.expert.gap_margins import GapMargins
from driveagent_ros.policies.expert.prediction import MOVING_MPS, ROAD_USERS, Poses, Predictor, speed_of

DT_S = 0.25
HORIZON_S = 8.0
# Those who keep to no lane are not forecast so far.
OFF_LANE_HORIZON_S = 5.0
FLAT_M = 0.12
SIDE_GAP_M = {"pedestrian": 1.2, "bicycle": 0.5}
DEFAULT_SIDE_GAP_M = 0.15
END_GAP_M, CROSSING_END_GAP_M = 2.0, 0.6
PEDESTRIAN_TIME_GAP_S = 0.75
# An oncoming driver who finds the ego in their lane stops within this long at their present speed.
ONCOMING_STOPS_S = 1.5
SHORT_LEAD_M = 17.0
# A stream may go on beyond the last car in sight.
UNSEEN_FOLLOWERS_S = (2.5, 5.0)

Grid = NDArray[np.bool_]
"""An occupancy grid, by time step and metre of path."""


class Leader(NamedTuple):
    """Something on the path that stands, or goes the ego's way and might brake at any moment."""

    actor: TrueActor
    ahead_m: float
    speed_mps: float

    def stop_by_m(self, at_s: float, ego_mps: float) -> float:
        """Returns the distance within which the ego must be able to stop.

        A leader that is drawing away is given a second before it brakes.
        """
        at_s += self.speed_mps > ego_mps + 2
        return self.ahead_m + self.speed_mps * at_s + 0.7 * braking_distance_m(self.speed_mps)


class SweptPath(NamedTuple):
    """The ego's pose at each metre ahead."""

    points_m: NDArray[np.float64]
    yaws_rad: NDArray[np.float64]
    changing_lane: bool
    against_traffic: bool


@dataclass(frozen=True)
class Hazards:
    """The leaders on a path, and the conflicts with actors that cross it."""

    leaders: list[Leader]
    crossed: Grid
    """Where an ego would be too near an actor that crosses or joins its path."""
    tight: Grid
    """The same grid with no time margin."""
    struck: Grid
    """The same grid again, without actors that would run into the ego from behind."""
    crosser: TrueActor | None
    """The crossing actor that the path meets first."""
    give_way_m: float
    """The first metre that a vehicle will cross."""


def find_hazards(
    sweep: SweptPath, actors: Sequence[TrueActor], predictor: Predictor, margins: GapMargins
) -> Hazards:
    points_m, yaws_rad = sweep.points_m, sweep.yaws_rad
    times_s = np.arange(0, HORIZON_S + DT_S, DT_S)
    crossed, tight, struck = np.zeros((3, len(times_s), len(points_m)), dtype=bool)
    leaders, crossers = [], []
    tangents = np.c_[np.cos(yaws_rad), np.sin(yaws_rad)]
    for actor in actors:
        speed_mps = speed_of(actor)
        distances_m = np.hypot(*(points_m - actor.centre_m[:2]).T)
        nearest_m = distances_m.min()
        if actor.half_extent_m[2] < FLAT_M or nearest_m > speed_mps * HORIZON_S + 10:
            continue
        alignment = math.cos(actor.yaw_rad - yaws_rad[0])
        if (
            alignment > 0.7
            and tangents[0] @ (actor.centre_m[:2] - points_m[0]) < 0
            and (sweep.changing_lane or speed_mps <= MOVING_MPS or _follows(sweep, actor, predictor, times_s))
        ):
            continue  # Braking does not help against what comes from behind.
        if nearest_m < 10 and (leader := _as_leader(sweep, actor)):
            leaders.append(leader)
            continue
        if speed_mps <= MOVING_MPS:
            continue
        keeps_lane = actor.label in ROAD_USERS
        moves_s = HORIZON_S if keeps_lane or actor.label == "bicycle" else OFF_LANE_HORIZON_S
        if sweep.against_traffic and math.cos(actor.yaw_rad - yaws_rad[distances_m.argmin()]) < 0:
            moves_s = ONCOMING_STOPS_S
        ahead_m, adapts = speed_mps * np.minimum(times_s, moves_s), predictor.adapts(actor)
        heeded_s = margins.yields_after_s if adapts and not sweep.against_traffic else math.inf
        before_s = PEDESTRIAN_TIME_GAP_S if actor.label == "pedestrian" else margins.time_gap_s
        after_s = before_s if adapts or not keeps_lane else 0.0
        joins = False
        for poses in predictor.poses(actor, ahead_m):
            met, from_behind = _meetings(sweep, actor, poses)
            met[times_s > heeded_s] = False
            if met.any():
                struck |= met & ~from_behind
                tight |= _within_lead(met, from_behind, min(margins.lead_m, SHORT_LEAD_M))
                crossed |= _padded(_within_lead(met, from_behind, margins.lead_m), before_s, after_s)
                crossers.append((int(np.argmax(met.any(axis=0))), actor))
                joins |= bool(from_behind.any())
        if joins and not adapts and _is_last_in_sight(actor, actors):
            for behind_s in UNSEEN_FOLLOWERS_S:
                for poses in predictor.poses(actor, ahead_m - behind_s * speed_mps):
                    crossed |= _within_lead(*_meetings(sweep, actor, poses), margins.lead_m)
    give_way_m = min((first for first, actor in crossers if actor.label != "pedestrian"), default=math.inf)
    crosser = min(crossers, key=lambda entry: (entry[0], entry[1].label))[1] if crossers else None
    return Hazards(leaders, crossed | struck, tight | struck, struck, crosser, give_way_m)


def _meetings(sweep: SweptPath, actor: TrueActor, poses: Poses) -> tuple[Grid, Grid]:
    """Where the two would touch, and where that is because it runs into the ego from behind."""
    centres_m, yaws_rad = poses
    met = _overlaps(sweep.points_m, sweep.yaws_rad, actor, centres_m, yaws_rad, CROSSING_END_GAP_M)
    steps, metres = np.nonzero(met)
    own_rad, (x_m, y_m) = sweep.yaws_rad[metres], (centres_m[steps] - sweep.points_m[metres]).T
    from_behind = np.zeros_like(met)
    is_behind = x_m * np.cos(own_rad) + y_m * np.sin(own_rad) < 0
    from_behind[steps, metres] = is_behind & (np.cos(yaws_rad[steps] - own_rad) > 0.9)
    return met, from_behind


def _within_lead(met: Grid, from_behind: Grid, lead_m: float) -> Grid:
    """Drops the conflicts that lie over `lead_m` beyond a merge.

    An actor that is still behind the ego there has had time to slow down.
    """
    if not from_behind.any():
        return met
    return met & (np.arange(met.shape[1]) < np.argmax(from_behind.any(axis=0)) + lead_m)


def _is_last_in_sight(actor: TrueActor, actors: Sequence[TrueActor]) -> bool:
    cos, sin = math.cos(actor.yaw_rad), math.sin(actor.yaw_rad)
    for other in actors:
        x_m, y_m = other.centre_m[0] - actor.centre_m[0], other.centre_m[1] - actor.centre_m[1]
        behind_m = -(x_m * cos + y_m * sin)
        alignment = math.cos(other.yaw_rad - actor.yaw_rad)
        in_file = abs(y_m * cos - x_m * sin) < 2.5 or alignment < 0.99
        if behind_m > 0 and in_file and alignment > 0.5 and speed_of(other) > 0.8 * speed_of(actor):
            return False
    return True


def _follows(sweep: SweptPath, actor: TrueActor, predictor: Predictor, times_s: NDArray[np.float64]) -> bool:
    """Whether the actor's path leads through where the ego is now."""
    distance_m = math.dist(actor.centre_m[:2], sweep.points_m[0])
    return any(
        _overlaps(sweep.points_m[:1], sweep.yaws_rad[:1], actor, *poses, 0.0).any()
        for poses in predictor.poses(actor, times_s / times_s[-1] * (distance_m + 10))
    )


def _as_leader(sweep: SweptPath, actor: TrueActor) -> Leader | None:
    pose = np.array([actor.centre_m[:2]]), np.array([actor.yaw_rad])
    speed_mps = speed_of(actor)
    [met] = _overlaps(sweep.points_m, sweep.yaws_rad, actor, *pose, END_GAP_M)
    if sweep.changing_lane and speed_mps <= MOVING_MPS:
        # The gap is for queueing. Out of a parking place the nose swings by closer, and must not halt there.
        met &= _overlaps(sweep.points_m, sweep.yaws_rad, actor, *pose, 0.0).any()
    first = int(np.argmax(met))
    yaw_rad = sweep.yaws_rad[first]
    along_mps = actor.velocity_mps[0] * math.cos(yaw_rad) + actor.velocity_mps[1] * math.sin(yaw_rad)
    if met.any() and (speed_mps < 0.5 or along_mps > 0.7 * speed_mps):
        return Leader(actor, first - 1.0, max(along_mps, 0.0))
    return None


def _padded(met: Grid, before_s: float, after_s: float) -> Grid:
    padded = met.copy()
    for steps in range(1, round(before_s / DT_S) + 1):
        padded[:-steps] |= met[steps:]
    for steps in range(1, round(after_s / DT_S) + 1):
        padded[steps:] |= met[:-steps]
    return padded


def _overlaps(
    points_m: NDArray[np.float64],
    yaws_rad: NDArray[np.float64],
    actor: TrueActor,
    centres_m: NDArray[np.float64],
    actor_yaws_rad: NDArray[np.float64],
    end_gap_m: float,
) -> Grid:
    """Tests each pose of the actor against each of the ego's, by the separating axis theorem."""
    moving = speed_of(actor) > MOVING_MPS
    side_m = SIDE_GAP_M.get(actor.label, DEFAULT_SIDE_GAP_M) if moving else DEFAULT_SIDE_GAP_M
    end_gap_m = END_GAP_M if actor.label == "pedestrian" else end_gap_m
    own_m = HALF_LENGTH_M + end_gap_m / 2, HALF_WIDTH_M + side_m
    other_m = actor.half_extent_m
    # The gap is kept in front only.
    nose_m = points_m + end_gap_m / 2 * np.c_[np.cos(yaws_rad), np.sin(yaws_rad)]
    x_m, y_m = np.moveaxis(centres_m[:, None] - nose_m, -1, 0)
    between_rad = actor_yaws_rad[:, None] - yaws_rad
    cos, sin = np.abs(np.cos(between_rad)), np.abs(np.sin(between_rad))
    met = np.ones(x_m.shape, dtype=bool)
    for yaw_rad, a_m, b_m in ((yaws_rad, own_m, other_m), (actor_yaws_rad[:, None], other_m, own_m)):
        met &= np.abs(x_m * np.cos(yaw_rad) + y_m * np.sin(yaw_rad)) < a_m[0] + b_m[0] * cos + b_m[1] * sin
        met &= np.abs(y_m * np.cos(yaw_rad) - x_m * np.sin(yaw_rad)) < a_m[1] + b_m[0] * sin + b_m[1] * cos
    return met
