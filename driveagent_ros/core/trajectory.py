"""A plan as timed waypoints, and the check that a car could follow it."""

import cmath
import math
from typing import Any

import numpy as np

Waypoint = tuple[float, float, float]
"""Seconds from the decision, then metres forward and to the left of `base_link` at that moment."""
Trajectory = tuple[Waypoint, ...]

MAX_WAYPOINTS = 400
MAX_HORIZON_S = 30.0
MAX_SPEED_MPS = 70.0
# A waypoint for this very moment may be this far off, as one on the middle of the lane would be.
MAX_START_M = 5.0
# Headings are judged over this distance, so that the jitter of a standing car's waypoints has none.
CHORD_M = 2.5
SIDEWAYS_RAD, BACKWARDS_RAD = math.radians(70), math.radians(110)
ENOUGH_DECISIONS = 5
# What a VLM is asked for, and what a dataset's labels hold.
ANSWER_STEP_S, ANSWER_STEPS = 0.5, 8
ANSWER_TIMES_S = tuple(ANSWER_STEP_S * (step + 1) for step in range(ANSWER_STEPS))
STAND_STILL: Trajectory = tuple((time_s, 0.0, 0.0) for time_s in ANSWER_TIMES_S)


class BadTrajectory(ValueError):
    """Its message has no figures, so that a run can count its answers by cause."""


def as_trajectory(rows: Any) -> Trajectory:
    """The waypoints of a list, an array or a tensor. Raises if they are malformed, or no car could follow."""
    try:
        table = np.array(rows.tolist() if hasattr(rows, "tolist") else rows, dtype=float)
    except (TypeError, ValueError, OverflowError):
        table = np.empty(1)
    if not table.size:
        raise BadTrajectory("the trajectory has no waypoint")
    if table.ndim != 2 or table.shape[1] != 3:
        hints = {2: "; each lacks its time"} if table.ndim == 2 else {3: "; is there a batch dimension?"}
        hint = hints.get(table.shape[-1], "") if table.ndim > 1 else ""
        raise BadTrajectory(f"the trajectory is not a list of (time_s, x_m, y_m){hint}")
    if len(table) > MAX_WAYPOINTS:
        raise BadTrajectory(f"the trajectory has more than {MAX_WAYPOINTS} waypoints")
    if not np.isfinite(table).all():
        raise BadTrajectory("the trajectory holds NaN or infinity")
    _check_times(table[:, 0])
    _check_path(from_the_car(table))
    return tuple((time_s, x_m, y_m) for time_s, x_m, y_m in table.tolist())


def from_the_car(waypoints: Any) -> np.ndarray:
    """The waypoints as an array that begins at time zero, where the car is unless they say otherwise."""
    table = np.asarray(waypoints, dtype=float)
    return np.vstack([np.zeros(3), table]) if table[0, 0] > 0 else table


def positions_at(trajectory: Trajectory, times_s: Any) -> np.ndarray:
    """Its x and y at those times. It stays at its last waypoint."""
    known_s, x_m, y_m = from_the_car(trajectory).T
    return np.stack([np.interp(times_s, known_s, x_m), np.interp(times_s, known_s, y_m)], axis=-1)


def in_words(trajectory: Trajectory) -> str:
    time_s, x_m, y_m = trajectory[-1]
    side = f" and {abs(y_m):.1f} m {'left' if y_m > 0 else 'right'}" if abs(y_m) >= 0.05 else ""
    return f"{len(trajectory)} waypoint(s), to {x_m:.1f} m ahead{side} in {time_s:g} s"


class SlipDetector:
    """Notices the slips that leave each trajectory possible, and show only over a drive."""

    def __init__(self) -> None:
        self._count = self._standing = self._counting_from_start = 0
        self._first_s = -math.inf

    def note(self, trajectory: Trajectory, decided_s: float) -> None:
        if decided_s > 0:
            self._count += 1
            self._standing += max(math.hypot(x_m, y_m) for _, x_m, y_m in trajectory) < CHORD_M
            self._counting_from_start += trajectory[0][0] >= decided_s and trajectory[0][0] > self._first_s
            self._first_s = trajectory[0][0]

    @property
    def suspicion(self) -> str | None:
        if self._count >= ENOUGH_DECISIONS and self._standing == self._count:
            return (
                "No trajectory left the spot. Are the rows (x, y, z), where they must be (time_s, x_m, y_m)?"
            )
        if self._count >= ENOUGH_DECISIONS and self._counting_from_start == self._count:
            return "Each trajectory began later than the last. Its times must count from the decision."
        return None


def _check_times(times_s: np.ndarray) -> None:
    if times_s[0] < 0 or times_s[-1] <= 0 or (np.diff(times_s) < 1e-3).any():
        raise BadTrajectory("the trajectory's times do not rise from zero; is the order (time_s, x_m, y_m)?")
    if times_s[-1] > MAX_HORIZON_S:
        raise BadTrajectory(
            f"the trajectory lasts over {MAX_HORIZON_S:g} s; are its times in seconds, from the decision?"
        )


def _check_path(table: np.ndarray) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        points_m = table[:, 1] + 1j * table[:, 2]
        are_possible = np.abs(np.diff(points_m)) <= MAX_SPEED_MPS * np.diff(table[:, 0])
    if abs(points_m[0]) > MAX_START_M or not are_possible.all():
        starts_far = abs(points_m[0]) > MAX_START_M or (len(table) > 2 and are_possible[1:].all())
        raise BadTrajectory(
            "the trajectory starts far from the car; is it in the map's frame, and not base_link's?"
            if starts_far
            else f"the trajectory is faster than {3.6 * MAX_SPEED_MPS:.0f} km/h; is it in metres and seconds?"
        )
    start_m, heading, is_first = points_m[0], 1 + 0j, True
    for point_m in points_m.tolist():
        if abs(chord_m := point_m - start_m) >= CHORD_M:
            turn_rad = abs(cmath.phase(chord_m / heading))
            if is_first and turn_rad > BACKWARDS_RAD:
                raise BadTrajectory("the trajectory leads backwards, and the car does not; is x forward?")
            if is_first and turn_rad > SIDEWAYS_RAD:
                raise BadTrajectory("the trajectory sets off sideways; are x and y swapped, or is time last?")
            if turn_rad > BACKWARDS_RAD:
                raise BadTrajectory("the trajectory doubles back on itself")
            start_m, heading, is_first = point_m, chord_m, False
