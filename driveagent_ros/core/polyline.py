"""A path in the plane, measured along its length."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Polyline:
    """Beyond either end it carries straight on."""

    def __init__(self, points_m: ArrayLike) -> None:
        points = np.asarray(points_m, dtype=float)[:, :2]
        # Lanes meet in a shared point, which would make a segment with no direction.
        distinct = points[np.r_[True, np.hypot(*np.diff(points, axis=0).T) > 0.02]]
        self.points_m = distinct if len(distinct) > 1 else points[[0, -1]]
        steps_m = np.diff(self.points_m, axis=0)
        self._lengths_m = np.maximum(np.hypot(*steps_m.T), 1e-9)
        self._tangents = steps_m / self._lengths_m[:, None]
        self.along_m = np.r_[0.0, np.cumsum(self._lengths_m)]
        self.length_m = float(self.along_m[-1])
        self._yaws_rad = np.unwrap(np.arctan2(steps_m[:, 1], steps_m[:, 0]))

    def at(self, along_m: ArrayLike, left_m: ArrayLike = 0.0) -> NDArray[np.float64]:
        index = self._segment(along_m)
        tangent = self._tangents[index]
        forward_m = np.asarray(along_m - self.along_m[index])[..., None]
        normal = tangent[..., ::-1] * (-1, 1)
        return self.points_m[index] + forward_m * tangent + np.asarray(left_m)[..., None] * normal

    def yaw_rad(self, along_m: ArrayLike) -> NDArray[np.float64]:
        """Continuous along the line, so differences need no wrapping."""
        return np.asarray(
            np.interp(np.asarray(along_m), self.along_m[:-1] + self._lengths_m / 2, self._yaws_rad)
        )

    @property
    def turn_rad(self) -> float:
        return float(self._yaws_rad[-1] - self._yaws_rad[0])

    def project(
        self, x_m: float, y_m: float, near_m: float = 0.0, reach_m: float = math.inf
    ) -> tuple[float, float]:
        """The distance along, and to the left of, the line. `near_m` keeps a loop's two ends apart."""
        first, last = int(self._segment(near_m - reach_m)), int(self._segment(near_m + reach_m))
        window = slice(first, last + 1)
        offsets_m, tangents = (x_m, y_m) - self.points_m[window], self._tangents[window]
        forward_m = np.einsum("ij,ij->i", offsets_m, tangents)
        left_m = tangents[:, 0] * offsets_m[:, 1] - tangents[:, 1] * offsets_m[:, 0]
        within_m = np.clip(forward_m, 0, self._lengths_m[window])
        best = int(np.argmin(np.hypot(forward_m - within_m, left_m)))
        index = first + best
        beyond_an_end = (index == 0 and forward_m[best] < 0) or (
            index == len(self._lengths_m) - 1 and forward_m[best] > 0
        )
        return float(self.along_m[index] + (forward_m if beyond_an_end else within_m)[best]), float(
            left_m[best]
        )

    def _segment(self, along_m: ArrayLike) -> NDArray[np.intp]:
        return np.asarray(np.searchsorted(self.along_m[1:-1], np.asarray(along_m), side="right"))
