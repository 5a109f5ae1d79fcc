"""Tracks detected boxes from one decision to the next, to estimate their velocities."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core.messages import Detection, EgoState, Tick
from driveagent_ros.team.communicator import VULNERABLE
from driveagent_ros.team.message import MovingBox

Floats = NDArray[np.float64]
# One camera finds a bearing well and a range badly. Each error is a floor, plus a share of the range.
LEAST_ERROR_M, RANGE_ERROR, BEARING_ERROR_RAD = 0.25, 0.1, 0.005
EXACT_ERROR_M = 1e-3
# In standard errors: how far from its forecast a box may be.
GATE = 3.5
KEPT_S = 1.5


class _Motion(NamedTuple):
    """The standard deviations of a kind of road user's velocity, and of its change in a second."""

    speed_mps: float
    drift_mps: float
    least_errors: float
    """A velocity counts only from this many standard errors, or parked cars would seem to drive."""


WALKING, DRIVING = _Motion(1.5, 1.3, 1.0), _Motion(9.0, 2.5, 2.5)


class _Measurement(NamedTuple):
    body: MovingBox
    score: float
    axes: Floats
    """The unit vectors along and across the line of sight, as rows."""
    covariance_m2: Floats


class _Track:
    """A Kalman filter of position and velocity in the map frame."""

    def __init__(self, seen: _Measurement, time_s: float) -> None:
        self._motion = WALKING if seen.body.label == "pedestrian" else DRIVING
        self._state = np.array([*seen.body.centre_m[:2], 0.0, 0.0])
        self._covariance = np.diag([0.0, 0.0, 1.0, 1.0]) * self._motion.speed_mps**2
        self._covariance[:2, :2] = seen.covariance_m2
        self._votes = defaultdict(float, {seen.body.label: seen.score})
        self._seen, self.seen_s, self.sightings = seen, time_s, 1

    def predict(self, after_s: float) -> None:
        step = np.kron([[1, after_s], [0, 1]], np.eye(2))
        drift = np.kron([[after_s**3 / 3, after_s**2 / 2], [after_s**2 / 2, after_s]], np.eye(2))
        self._state, self._covariance = (
            step @ self._state,
            step @ self._covariance @ step.T + drift * self._motion.drift_mps**2,
        )

    def cost(self, seen: _Measurement) -> float:
        """The negative log-likelihood that the box is this track's, doubled; infinite outside the gate."""
        off_m, spread_m2 = self._innovation(seen)
        squared = off_m @ np.linalg.solve(spread_m2, off_m)
        if seen.body.family != self._seen.body.family or squared > GATE**2:
            return math.inf
        return float(squared + np.linalg.slogdet(spread_m2)[1])

    def correct(self, seen: _Measurement, time_s: float) -> None:
        off_m, spread_m2 = self._innovation(seen)
        gain = self._covariance[:, :2] @ np.linalg.inv(spread_m2)
        self._state, self._covariance = (
            self._state + gain @ off_m,
            self._covariance - gain @ self._covariance[:2],
        )
        if seen.score >= 1:
            moved_m = np.subtract(seen.body.centre_m[:2], self._seen.body.centre_m[:2])
            self._state = np.r_[seen.body.centre_m[:2], moved_m / (time_s - self.seen_s)]
        self._votes[seen.body.label] += seen.score
        self._seen, self.seen_s, self.sightings = seen, time_s, self.sightings + 1

    def body(self) -> MovingBox:
        body, score, axes, _ = self._seen
        errors_mps = np.sqrt(np.diag(axes @ self._covariance[2:, 2:] @ axes.T))
        moves = score >= 1 or (abs(axes @ self._state[2:]) > self._motion.least_errors * errors_mps).any()
        update = {
            "label": max(self._votes, key=self._votes.__getitem__),
            "centre_m": (*self._state[:2].tolist(), body.centre_m[2]),
            "velocity_mps": tuple(self._state[2:].tolist()) if moves else (0.0, 0.0),
            "error_m": math.sqrt(self._covariance[:2, :2].trace()) * (score < 1),
        }
        return body.model_copy(update=update)

    def _innovation(self, seen: _Measurement) -> tuple[Floats, Floats]:
        return seen.body.centre_m[:2] - self._state[:2], self._covariance[:2, :2] + seen.covariance_m2


class Tracker:
    """Matches each decision's boxes to tracks, the likeliest first. Make one for each episode."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._time_s = 0.0

    def update(self, tick: Tick, boxes: Sequence[Detection]) -> list[MovingBox]:
        """Returns the tracked boxes in the ego's frame. A box whose score is 1 is taken as exact.

        A vehicle counts from its second detection, or it would seem to stand still.
        """
        time_s, seen = tick.time_s, [_measured(box, tick.ego) for box in boxes]
        self._tracks = [track for track in self._tracks if self._time_s - track.seen_s < KEPT_S]
        for track in self._tracks:
            track.predict(time_s - self._time_s)
        self._time_s = time_s
        pairs = [(track.cost(box), n, track) for n, box in enumerate(seen) for track in self._tracks]
        matched: dict[int, _Track] = {}
        for cost, number, track in sorted(pairs, key=lambda pair: pair[:2]):
            if cost < math.inf and number not in matched and track not in matched.values():
                track.correct(seen[number], time_s)
                matched[number] = track
        now = [matched.get(number) or _Track(box, time_s) for number, box in enumerate(seen)]
        self._tracks += [track for track in now if track.sightings == 1]
        bodies = [(track.body(), track.sightings) for track in now]
        return [body.to_ego(tick.ego) for body, count in bodies if count > 1 or body.label in VULNERABLE]


def _measured(box: Detection, ego: EgoState) -> _Measurement:
    length_m, width_m, height_m = box.size_m
    body = MovingBox(
        label=box.label,
        centre_m=box.centre_ego_m,
        yaw_rad=box.yaw_ego_rad,
        half_extent_m=(length_m / 2, width_m / 2, height_m / 2),
        velocity_mps=(0.0, 0.0),
    )
    x_m, y_m, _ = box.centre_ego_m
    bearing_rad = ego.yaw_rad + math.atan2(y_m, x_m)
    cos, sin = math.cos(bearing_rad), math.sin(bearing_rad)
    axes = np.array([[cos, sin], [-sin, cos]])
    # The middle of a long vehicle is hard to place, as only a part of it may show.
    errors_m = (
        LEAST_ERROR_M + length_m / 10 + math.hypot(x_m, y_m) * np.array([RANGE_ERROR, BEARING_ERROR_RAD])
    )
    if box.score >= 1:
        errors_m = np.full(2, EXACT_ERROR_M)
    return _Measurement(body.to_map(ego), box.score, axes, axes.T @ np.diag(errors_m**2) @ axes)
