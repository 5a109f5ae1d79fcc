"""Where, and when, other actors will be in the way along a path."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driveagent_ros.core.messages import TrueActor
from driveagent_ros.core.vehicle import braking_distance_m
from driveagent_ros.policies.expert.contacts import END_GAP_M, Floats, SweptPath, find_contacts
from driveagent_ros.policies.expert.prediction import MOVING_MPS, ROAD_USERS, Poses, Predictor, speed_of

HORIZON_S = 8.0
TIMES_S = np.arange(0.0, HORIZON_S + 0.01, 0.125)
# Those who keep to no lane are not forecast so far.
OFF_LANE_HORIZON_S = 5.0
POSE_STEP_M = 2.5
FLAT_M = 0.12
CROSSING_END_GAP_M = 0.2
# An oncoming driver who finds the ego in their lane stops within this long at their present speed.
ONCOMING_STOPS_S = 1.5
# A driver behind the ego has reacted to it by then.
FOLLOWER_REACTS_S = 2.5
# A driver who is speeding up goes on so for this long.
SPEEDS_UP_S = 2.5
RUNNING_MPS = 2.0
ALONGSIDE_M = 3
DRIVER_BRAKES_MPS2 = 4.0
CLEAR = 9.0
"""The clearance of a place that nothing comes near."""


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


class Conflict(NamedTuple):
    """A path of a moving actor that crosses or joins the ego's."""

    actor: TrueActor
    begins_m: int
    """The first metre of the ego's path that it touches."""
    clearance: Floats
    """By time and metre from `begins_m`: the actor's distance from touching, in generous margins."""
    adapts: bool
    follows: bool
    """Whether it is behind the ego, so that waiting does not help."""
    joins: bool
    """Whether it will go the ego's way."""


@dataclass(frozen=True)
class Hazards:
    """The leaders on a path, and the conflicts with actors that cross or join it."""

    leaders: list[Leader]
    conflicts: list[Conflict]
    length_m: int

    @property
    def first(self) -> Conflict | None:
        """The conflict that the path meets first, of those that the ego can wait for."""
        ahead = (conflict for conflict in self.conflicts if not conflict.follows)
        return min(ahead, key=lambda conflict: (conflict.begins_m, conflict.actor.label), default=None)

    def clearance(self, yields_after_s: float) -> Floats:
        """The clearance from all actors, by time and metre. Those who adapt count until `yields_after_s`."""
        grid = np.full((len(TIMES_S), self.length_m + 1), CLEAR)
        for conflict in self.conflicts:
            until_s = math.inf
            if conflict.adapts:
                until_s = min(yields_after_s, FOLLOWER_REACTS_S) if conflict.follows else yields_after_s
            rows, start = TIMES_S.searchsorted(until_s, "right"), conflict.begins_m
            part = grid[:rows, start : start + conflict.clearance.shape[1]]
            np.minimum(part, conflict.clearance[:rows], out=part)
        return grid


class _Mover(NamedTuple):
    actor: TrueActor
    is_behind: bool
    is_oncoming: bool
    delay_s: float | None = None
    """For a car that is yet to come into sight: how soon it may."""


def find_hazards(
    sweep: SweptPath, actors: Sequence[TrueActor], predictor: Predictor, unseen_headways: float
) -> Hazards:
    actors = [actor for actor in actors if actor.half_extent_m[2] >= FLAT_M]
    centres_m = np.array([complex(*actor.centre_m[:2]) for actor in actors], dtype=complex)
    offsets_m = centres_m[:, None] - sweep.points_m @ (1, 1j)
    distances_m = np.abs(offsets_m)
    aheads_m = (offsets_m[:, 0] * np.exp(-1j * sweep.yaws_rad[0])).real.tolist()
    nearest = distances_m.min(axis=1).tolist(), sweep.yaws_rad[distances_m.argmin(axis=1)].tolist()
    near, movers = [], []
    for actor, ahead_m, nearest_m, yaw_rad in zip(actors, aheads_m, *nearest, strict=True):
        speed_mps = speed_of(actor)
        is_behind = ahead_m < 0 and math.cos(actor.yaw_rad - sweep.yaws_rad[0]) > 0.7
        if nearest_m < 10 and not is_behind:
            near.append(actor)
        if speed_mps > MOVING_MPS and nearest_m < speed_mps * HORIZON_S + 10:
            is_oncoming = sweep.against_traffic and math.cos(actor.yaw_rad - yaw_rad) < 0
            movers.append(_Mover(actor, is_behind, is_oncoming))
    leaders = list(_leaders(sweep, near))
    leading = {leader.actor.id for leader in leaders}
    movers = [mover for mover in movers if mover.actor.id not in leading]
    if not sweep.against_traffic:
        unseen = predictor.unseen(unseen_headways)
        movers += [_Mover(actor, False, False, delay_s) for actor, delay_s in unseen]
    return Hazards(leaders, list(_conflicts(sweep, movers, predictor)), len(sweep.points_m))


def _leaders(sweep: SweptPath, actors: Sequence[TrueActor]) -> Iterator[Leader]:
    standing = [(actor, (np.array([actor.centre_m[:2]]), np.array([actor.yaw_rad]))) for actor in actors]
    met = np.isfinite(find_contacts(sweep, standing, END_GAP_M).first_m)
    if met.any():
        # The gap is for queueing. In a bend or out of a parking place the nose swings by closer than that.
        touched = np.isfinite(find_contacts(sweep, standing, 0.0).first_m)
        met &= touched.any(axis=1, keepdims=True)
        if sweep.changing_lane:
            # One that is still going by leads only once its tail is past.
            is_moving = np.array([speed_of(actor) > RUNNING_MPS for actor in actors], dtype=bool)
            met &= ~(is_moving & touched[:, :ALONGSIDE_M].any(axis=1))[:, None]
    for number in np.flatnonzero(met.any(axis=1)).tolist():
        actor, first = actors[number], int(met[number].argmax())
        speed_mps, yaw_rad = speed_of(actor), sweep.yaws_rad[first]
        along_mps = actor.velocity_mps[0] * math.cos(yaw_rad) + actor.velocity_mps[1] * math.sin(yaw_rad)
        if speed_mps < 0.5 or along_mps > 0.7 * speed_mps:
            yield Leader(actor, first - 1.0, max(along_mps, 0.0))


def _conflicts(sweep: SweptPath, movers: Sequence[_Mover], predictor: Predictor) -> Iterator[Conflict]:
    owners: list[_Mover] = []
    paths: list[tuple[TrueActor, Poses]] = []
    for mover in movers:
        ahead_m = np.arange(0.0, float(_most_gone_m(mover, predictor, HORIZON_S)) + POSE_STEP_M, POSE_STEP_M)
        for poses in predictor.poses(mover.actor, ahead_m):
            owners.append(mover)
            paths.append((mover.actor, poses))
    contacts = find_contacts(sweep, paths, CROSSING_END_GAP_M, POSE_STEP_M)
    met = np.isfinite(contacts.first_m)
    in_our_lane = {mover.actor.id for mover, hit in zip(owners, met[:, 0], strict=True) if hit}
    for number in np.flatnonzero(met.any(axis=1)).tolist():
        mover, metres = owners[number], np.flatnonzero(met[number])
        actor, span = mover.actor, slice(metres[0], metres[-1] + 1)
        adapts, joins = predictor.adapts(actor), bool(contacts.alignment[number, metres[-1]] > 0.9)
        follows = mover.is_behind and (sweep.changing_lane or actor.id in in_our_lane)
        if joins and (sweep.changing_lane or not follows):
            predictor.pursuers.add(actor.id)
        if follows and not sweep.changing_lane and (adapts or actor.id not in predictor.pursuers):
            continue  # It is for a driver behind to keep their distance.
        stopping_m = speed_of(actor) ** 2 / (2 * DRIVER_BRAKES_MPS2)
        sees_ego = actor.label in ROAD_USERS and not (sweep.changing_lane or mover.is_oncoming)
        if adapts and sees_ego and metres[0] == 0 and contacts.first_m[number, 0] > stopping_m:
            continue  # The ego is in their way already, and they brake for it.
        clearance = _clearance(
            mover, predictor, contacts.first_m[number, span], contacts.last_m[number, span]
        )
        yield Conflict(actor, int(metres[0]), clearance, adapts and not mover.is_oncoming, follows, joins)


def _clearance(mover: _Mover, predictor: Predictor, first_m: Floats, last_m: Floats) -> Floats:
    """The actor's distance from touching, by time and metre, as a share of the margin that it deserves."""
    actor, speed_mps = mover.actor, speed_of(mover.actor)
    most_m = _most_gone_m(mover, predictor, TIMES_S)
    if actor.label == "pedestrian" or predictor.adapts(actor):
        before_m, after_m = 1.0 + 0.6 * speed_mps, 1.0 + 0.3 * speed_mps
        slowing_mps2 = max(-predictor.acceleration_mps2(actor), 1e-3) if actor.label in ROAD_USERS else 1e-3
        moving_s = np.minimum(TIMES_S, speed_mps / slowing_mps2)
        least_m = np.minimum(speed_mps * moving_s - slowing_mps2 / 2 * moving_s**2, most_m)
    else:
        before_m, after_m = 2.0 + 0.15 * speed_mps, 1.0 + 0.1 * speed_mps
        # One that is not in sight yet may come at any time from now on.
        least_m = most_m if mover.delay_s is None else np.zeros_like(most_m)
    if mover.is_oncoming:
        before_m = after_m = 1.0
    return np.maximum((first_m - most_m[:, None]) / before_m, (least_m[:, None] - last_m) / after_m)


def _most_gone_m(mover: _Mover, predictor: Predictor, after_s: Floats | float) -> Floats:
    """How far the actor may have gone after each time."""
    actor, speed_mps = mover.actor, speed_of(mover.actor)
    if mover.is_oncoming:
        return speed_mps * np.minimum(after_s, ONCOMING_STOPS_S)
    if actor.label == "pedestrian":
        return max(speed_mps, RUNNING_MPS) * np.minimum(after_s, OFF_LANE_HORIZON_S)
    if mover.delay_s is not None:
        return speed_mps * np.maximum(after_s - mover.delay_s, 0.0)
    gain_mps2 = min(max(predictor.acceleration_mps2(actor), 0.0), 3.0)
    gaining_s = np.minimum(after_s, SPEEDS_UP_S)
    return np.asarray(speed_mps * after_s + gain_mps2 * gaining_s * (after_s - gaining_s / 2))
