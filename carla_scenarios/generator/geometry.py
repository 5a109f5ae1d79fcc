"""Plane curves made of lines and arcs, and smooth profiles along them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

TOLERANCE = 1e-6


class Pose2D(NamedTuple):
    x_m: float
    y_m: float
    heading_rad: float

    def moved(self, ahead_m: float = 0.0, left_m: float = 0.0, turn_rad: float = 0.0) -> "Pose2D":
        cos, sin = math.cos(self.heading_rad), math.sin(self.heading_rad)
        return Pose2D(
            self.x_m + ahead_m * cos - left_m * sin,
            self.y_m + ahead_m * sin + left_m * cos,
            self.heading_rad + turn_rad,
        )


class Corner(NamedTuple):
    """A vertex of a polyline, and the radius that rounds it off."""

    x_m: float
    y_m: float
    radius_m: float = 0.0


@dataclass(frozen=True)
class Segment:
    s_m: float
    start: Pose2D
    length_m: float
    curvature_per_m: float

    def at(self, s_m: float) -> Pose2D:
        along_m, curvature = s_m - self.s_m, self.curvature_per_m
        if not curvature:
            return self.start.moved(along_m)
        turn_rad = along_m * curvature
        return self.start.moved(
            math.sin(turn_rad) / curvature, (1 - math.cos(turn_rad)) / curvature, turn_rad
        )


class Curve:
    """A polyline whose inner corners are rounded off with tangent arcs."""

    def __init__(self, corners: Sequence[Corner]) -> None:
        self.segments: list[Segment] = []
        self.length_m = 0.0
        self._end = Pose2D(corners[0].x_m, corners[0].y_m, bearing_rad(corners[0], corners[1]))
        headings_rad = [bearing_rad(a, b) for a, b in pairwise(corners)]
        turns_rad = [math.remainder(b - a, math.tau) for a, b in pairwise(headings_rad)]
        for corner, turn_rad in zip(corners[1:], [*turns_rad, 0.0], strict=True):
            gap_m = math.dist(self._end[:2], corner[:2])
            straight_m = gap_m - corner.radius_m * math.tan(abs(turn_rad) / 2)
            if straight_m < -TOLERANCE or abs(self._off_course_rad(corner)) > TOLERANCE:
                raise ValueError(f"no room for the bends next to {corner}")
            self._extend(straight_m, 0.0)
            if corner.radius_m:
                self._extend(corner.radius_m * abs(turn_rad), math.copysign(1 / corner.radius_m, turn_rad))

    def at(self, s_m: float) -> Pose2D:
        return next(part for part in reversed(self.segments) if part.s_m <= s_m).at(s_m)

    def _off_course_rad(self, corner: Corner) -> float:
        return math.remainder(bearing_rad(self._end, corner) - self._end.heading_rad, math.tau)

    def _extend(self, length_m: float, curvature_per_m: float) -> None:
        if length_m > TOLERANCE:
            self.segments.append(Segment(self.length_m, self._end, length_m, curvature_per_m))
            self.length_m += length_m
            self._end = self.segments[-1].at(self.length_m)


class Arc(Curve):
    """A circular arc, which turns left if `turn_rad` is positive."""

    def __init__(self, start: Pose2D, radius_m: float, turn_rad: float) -> None:
        self.segments, self.length_m, self._end = [], 0.0, start
        self._extend(radius_m * abs(turn_rad), math.copysign(1 / radius_m, turn_rad))


class Cubic(NamedTuple):
    """OpenDRIVE's a + b ds + c ds² + d ds³, where ds is measured from `s_m`."""

    s_m: float
    a: float
    b: float = 0.0
    c: float = 0.0
    d: float = 0.0


Profile = Sequence[Cubic]
# The steepest slope of an eased step, over its mean slope.
EASE_PEAK = 1.5


def eased(knots_m: Sequence[tuple[float, float]]) -> Profile:
    """A profile through (s, value) knots that is level at each, so it has no kink."""
    return [
        Cubic(s0, v0, 0.0, 3 * (v1 - v0) / (s1 - s0) ** 2, -2 * (v1 - v0) / (s1 - s0) ** 3)
        for (s0, v0), (s1, v1) in pairwise(knots_m)
    ]


def value_at(profile: Profile, s_m: float) -> float:
    start_m, a, b, c, d = next(cubic for cubic in reversed(profile) if cubic.s_m <= s_m)
    ds_m = s_m - start_m
    return a + ds_m * (b + ds_m * (c + ds_m * d))


def bearing_rad(origin: Pose2D | Corner, target: Pose2D | Corner) -> float:
    return math.atan2(target.y_m - origin.y_m, target.x_m - origin.x_m)
