"""A path in the plane, measured along its length."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Polyline:
    """A path of straight segments. Beyond either end it carries straight on."""

    def __init__(self, points_m: ArrayLike) -> None:
        points = np.asarray(points_m, dtype=float)[:, :2]
        steps_m = points[1:] - points[:-1]
        lengths_m = np.hypot(steps_m[:, 0], steps_m[:, 1])
        # Lanes meet in a shared point, which would make a segment with no direction.
        if not (is_distinct := lengths_m > 0.02).all() or len(points) < 2:
            points = points[np.concatenate(([True], is_distinct))] if is_distinct.any() else points[[0, -1]]
            steps_m = points[1:] - points[:-1]
            lengths_m = np.maximum(np.hypot(steps_m[:, 0], steps_m[:, 1]), 1e-9)
        self.points_m = points
        self._steps_m, self._lengths_m = steps_m, lengths_m
        self._tangents = steps_m / lengths_m[:, None]
        self.along_m = np.concatenate(([0.0], lengths_m.cumsum()))
        self._joints_m = self.along_m[1:-1]
        self.length_m = float(self.along_m[-1])

    # Many lines are made for one look, so these wait until they are asked for.

    @cached_property
    def _yaws_rad(self) -> NDArray[np.float64]:
        yaws_rad = np.arctan2(self._steps_m[:, 1], self._steps_m[:, 0])
        return np.unwrap(yaws_rad) if yaws_rad.max() - yaws_rad.min() >= math.pi else yaws_rad

    @cached_property
    def _middles_m(self) -> NDArray[np.float64]:
        return self.along_m[:-1] + self._lengths_m / 2

    @cached_property
    def _normals(self) -> NDArray[np.float64]:
        return self._tangents[:, ::-1] * (-1, 1)

    @cached_property
    def _complex(self) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
        """Each segment's start, and the turn that lays it along the real axis."""
        return self.points_m[:-1] @ (1, 1j), self._tangents @ (1, -1j)

    def at(self, along_m: ArrayLike, left_m: ArrayLike = 0.0) -> NDArray[np.float64]:
        index = self._joints_m.searchsorted(np.asarray(along_m), "right")
        forward_m = np.asarray(along_m - self.along_m[index])[..., None]
        beside_m = np.asarray(left_m)[..., None] * self._normals[index]
        return self.points_m[index] + forward_m * self._tangents[index] + beside_m

    def yaw_rad(self, along_m: ArrayLike) -> NDArray[np.float64]:
        """The heading at a distance. It is continuous along the line, so differences need no wrapping."""
        return np.asarray(np.interp(np.asarray(along_m), self._middles_m, self._yaws_rad))

    @property
    def turn_rad(self) -> float:
        return float(self._yaws_rad[-1] - self._yaws_rad[0])

    def project(
        self, x_m: float, y_m: float, near_m: float = 0.0, reach_m: float = math.inf
    ) -> tuple[float, float]:
        """The distance along, and to the left of, the line. `near_m` keeps a loop's two ends apart."""
        first, end = 0, len(self._lengths_m)
        if reach_m < math.inf:
            first, last = self._joints_m.searchsorted((near_m - reach_m, near_m + reach_m), "right").tolist()
            end = last + 1
        starts_m, turns = self._complex
        offsets_m = (complex(x_m, y_m) - starts_m[first:end]) * turns[first:end]
        within_m = np.minimum(np.maximum(offsets_m.real, 0.0), self._lengths_m[first:end])
        index = first + int(np.hypot(offsets_m.real - within_m, offsets_m.imag).argmin())
        (start_x_m, start_y_m), (cos, sin) = self.points_m[index].tolist(), self._tangents[index].tolist()
        x_m, y_m = x_m - start_x_m, y_m - start_y_m
        forward_m = x_m * cos + y_m * sin
        if index > 0:
            forward_m = max(forward_m, 0.0)
        if index < len(self._lengths_m) - 1:
            forward_m = min(forward_m, self._lengths_m.item(index))
        return self.along_m.item(index) + float(forward_m), float(cos * y_m - sin * x_m)
