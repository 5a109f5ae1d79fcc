"""Time to collision, the least gap, and who was at fault in a collision, as nuPlan and NAVSIM define them."""

import math
import re
from typing import Literal, NamedTuple

import numpy as np
import shapely

from driveagent_ros.audit.logged_drive import LoggedDrive, as_pairs, corners_m, footprints
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.line_of_sight import Floats
from driveagent_ros.core.vehicle import CENTRE_TO_REAR_AXLE_M
from driveagent_ros.runlog.schema import StoredIncident

HORIZON_S = 3.0
NEAR_MISS_S = 0.95
STOPPED_MPS = 0.05
AHEAD_RAD, BEHIND_RAD = math.radians(30), math.radians(150)
GAP_RANGE_M = 10.0
# The simulator pushes bodies apart, so they may not overlap in the log.
TOUCHING_M = 0.15
# An actor this far above or below the ego is on another road.
OTHER_LEVEL_M = 3.5
LANE_MARGIN_M = 0.1
OTHER_ID = re.compile(r" id=(\d+) ")
CollisionType = Literal["stopped ego", "stopped other", "rear", "front", "side"]


class Collision(NamedTuple):
    frame: int
    """The last frame before the impact."""
    other_id: int | None
    """None for scenery."""
    type: CollisionType
    is_at_fault: bool


class Closest(NamedTuple):
    """The least value of a measure, when it came, and the actor that it was measured to."""

    value: float
    frame: int
    other_id: int | None


class Safety(NamedTuple):
    min_ttc_s: Closest | None
    """None if no collision was ever within `HORIZON_S`."""
    min_gap_m: Closest | None
    near_misses: list[Closest]
    """For each actor that was not hit, its least time to collision, if that is under `NEAR_MISS_S`."""
    collisions: dict[int, Collision]
    """By the index of their incidents."""


def safety_of(drive: LoggedDrive) -> Safety:
    scene = drive.scene
    collisions = {
        number: _collision(drive, incident)
        for number, incident in enumerate(drive.log.incidents)
        if incident.kind.startswith("collisions_")
    }
    rows = np.flatnonzero(scene.frames <= drive.last)
    rows = rows[abs(scene.boxes[rows, 2] - drive.heights_m[scene.frames[rows]]) < OTHER_LEVEL_M]
    for each in collisions.values():
        rows = rows[(scene.ids[rows] != each.other_id) | (scene.frames[rows] <= each.frame)]
    by_actor = _least_times_s(drive, rows)
    impacts = [Closest(0.0, each.frame, each.other_id) for each in collisions.values()]
    at_fault = [impact for impact, each in zip(impacts, collisions.values(), strict=True) if each.is_at_fault]
    hit = {each.other_id for each in collisions.values()}
    return Safety(
        min_ttc_s=min([*at_fault, *by_actor], key=lambda each: each[:2], default=None),
        min_gap_m=impacts[0] if impacts else _least_gap_m(drive, rows),
        near_misses=sorted(
            (each for each in by_actor if each.value < NEAR_MISS_S and each.other_id not in hit),
            key=lambda each: each.frame,
        ),
        collisions=collisions,
    )


def times_to_collision_s(egos: Floats, others: Floats, relative_mps: np.ndarray) -> Floats:
    """For pairs of boxes that keep their velocities, when they first touch, or infinity.

    Two boxes overlap while their shadows do on all four of their axes.
    """
    turns = np.exp(1j * np.c_[egos[:, 6], others[:, 6]])
    axes = np.c_[turns, 1j * turns]
    half_sides_m = turns * np.c_[egos[:, 3], others[:, 3]], 1j * turns * np.c_[egos[:, 4], others[:, 4]]
    reach_m = abs((np.hstack(half_sides_m)[:, :, None] / axes[:, None]).real).sum(axis=1)
    apart_m = ((others[:, :2] - egos[:, :2]) @ (1, 1j))[:, None] / axes
    rates_mps = (relative_mps[:, None] / axes).real
    rates_mps[rates_mps == 0] = 1e-12
    one_s, other_s = (-reach_m - apart_m.real) / rates_mps, (reach_m - apart_m.real) / rates_mps
    begins_s, ends_s = np.minimum(one_s, other_s).max(axis=1), np.maximum(one_s, other_s).min(axis=1)
    return np.where((begins_s <= ends_s) & (ends_s >= 0), np.maximum(begins_s, 0), np.inf)


def _least_times_s(drive: LoggedDrive, rows: np.ndarray) -> list[Closest]:
    scene = drive.scene
    rows = rows[drive.speeds_mps[scene.frames[rows]] > STOPPED_MPS]
    rows = rows[_bearings_rad(drive, rows) < BEHIND_RAD]
    frames = scene.frames[rows]
    relative_mps = (
        scene.velocities_mps[rows] @ (1, 1j) - (drive.speeds_mps * np.exp(1j * drive.yaws_rad))[frames]
    )
    times_s = times_to_collision_s(drive.ego_boxes(frames), scene.boxes[rows], relative_mps)
    found: dict[int, Closest] = {}
    soon = np.flatnonzero(times_s < HORIZON_S)
    soon = soon[np.argsort(times_s[soon], kind="stable")]
    for index, bearing_rad in zip(soon, _bearings_rad(drive, rows[soon]), strict=True):
        other_id, frame = int(scene.ids[rows[index]]), int(frames[index])
        if other_id not in found and (bearing_rad < AHEAD_RAD or _lane_of(drive, frame) != "road"):
            found[other_id] = Closest(round(float(times_s[index]), 2), frame, other_id)
    return list(found.values())


def _least_gap_m(drive: LoggedDrive, rows: np.ndarray) -> Closest | None:
    scene = drive.scene
    apart_m = abs(scene.boxes[rows, :2] @ (1, 1j) - drive.places_m[scene.frames[rows]])
    # No box is nearer than this, nor farther than its centre.
    least_m = (
        apart_m - np.hypot(*scene.boxes[rows, 3:5].T) - math.hypot(drive.half_length_m, drive.half_width_m)
    )
    rows = rows[least_m < min(apart_m.min(initial=np.inf), GAP_RANGE_M)]
    gaps_m = shapely.distance(footprints(drive.ego_boxes(scene.frames[rows])), footprints(scene.boxes[rows]))
    if not (len(rows) and gaps_m.min() < GAP_RANGE_M):
        return None
    row = rows[gaps_m.argmin()]
    return Closest(round(float(gaps_m.min()), 2), int(scene.frames[row]), int(scene.ids[row]))


def _collision(drive: LoggedDrive, incident: StoredIncident) -> Collision:
    scene, impact = drive.scene, min(round(incident.time_s / TICK_S), drive.last)
    frame, named = max(impact - 1, 0), OTHER_ID.search(incident.message)
    other_id = int(named[1]) if named and int(named[1]) in scene.bodies else None
    at = scene.rows(frame, impact)
    rows = at.start + np.flatnonzero(scene.ids[at] == other_id)
    kind: CollisionType = "side"
    other_stands = not len(rows) or np.hypot(*scene.velocities_mps[rows[0]]) <= STOPPED_MPS
    # A blow can move the car a tick before the collision is reported.
    was_pushed = not other_stands and drive.speeds_mps[max(frame - 1, 0)] <= STOPPED_MPS
    if drive.speeds_mps[frame] <= STOPPED_MPS or was_pushed:
        kind = "stopped ego"
    elif other_stands:
        kind = "stopped other"
    elif _bearings_rad(drive, rows[:1])[0] > BEHIND_RAD:
        kind = "rear"
    else:
        corners = as_pairs(corners_m(drive.ego_boxes(scene.frames[rows[-1:]]))[0])
        other = footprints(scene.boxes[rows[-1:]])[0]
        gap_m = shapely.Polygon(corners).distance(other)
        kind = "front" if shapely.LineString(corners[[0, 3]]).distance(other) <= gap_m + TOUCHING_M else kind
    is_at_fault = kind in ("stopped other", "front") or (kind == "side" and _lane_of(drive, frame) is None)
    return Collision(frame, other_id, kind, is_at_fault)


def _bearings_rad(drive: LoggedDrive, rows: np.ndarray) -> Floats:
    """How far from straight ahead each of the scene's rows is, as seen from the rear axle."""
    from_centre_m = drive.to_ego(drive.scene.boxes[rows, :2] @ (1, 1j), drive.scene.frames[rows])
    return np.asarray(abs(np.angle(from_centre_m + CENTRE_TO_REAR_AXLE_M)))


def _lane_of(drive: LoggedDrive, frame: int) -> Literal["road", "junction"] | None:
    """The kind of lane that holds the whole car. None if it is between lanes, or off them."""
    corners = as_pairs(corners_m(drive.ego_boxes(np.array([frame])))[0]).tolist()
    for lane, line in drive.lanes_at(frame):
        if all(abs(line.project(*corner)[1]) < lane.width_m / 2 + LANE_MARGIN_M for corner in corners):
            return "junction" if lane.junction else "road"
    return None
