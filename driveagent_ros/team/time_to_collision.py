"""Time to collision between an ego that keeps to its route and objects that keep their velocity."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core.messages import EgoState, RoutePoint
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.vehicle import HALF_LENGTH_M, HALF_WIDTH_M
from driveagent_ros.team.message import MovingBox

STEP_S = 0.1
SEARCH_M = 100.0
OTHER_LEVEL_M = 4.0


class RouteProgress:
    """An ego's place on its route. Call `follow` at each decision. With no route it looks straight ahead."""

    def __init__(self, route: Sequence[RoutePoint]) -> None:
        self._route = Polyline([point.position_m for point in route]) if len(route) > 1 else None
        self._along_m = 0.0

    def follow(self, ego: EgoState) -> None:
        x_m, y_m, self._z_m = ego.position_m
        ahead_m = x_m + math.cos(ego.yaw_rad), y_m + math.sin(ego.yaw_rad)
        self._line = self._route or Polyline([(x_m, y_m), ahead_m])
        self._along_m, self._left_m = self._line.project(x_m, y_m, self._along_m, SEARCH_M)

    @property
    def progress_percent(self) -> float | None:
        if self._route is None:
            return None
        return 100 * min(max(self._along_m / self._route.length_m, 0.0), 1.0)

    def ahead_m(self, by_m: NDArray[np.float64]) -> NDArray[np.float64]:
        """Points in the map frame, as far to the side of the route as the ego now is."""
        return self._line.at(self._along_m + by_m, self._left_m)

    def contacts_s(self, speed_mps: float, bodies: Sequence[MovingBox], horizon_s: float) -> list[float]:
        """For each body in the map frame, when its box would first touch the ego's; else infinity."""
        times_s = np.arange(0.0, horizon_s, STEP_S)
        own_m = self.ahead_m(speed_mps * times_s) @ (1, 1j)
        facing = np.exp(1j * self._line.yaw_rad(self._along_m + speed_mps * times_s))
        found = []
        for body in bodies:
            apart_m = complex(*body.centre_m[:2]) + complex(*body.velocity_mps) * times_s - own_m
            its = np.exp(1j * body.yaw_rad)
            sides_m = HALF_LENGTH_M * facing, HALF_WIDTH_M * 1j * facing
            its_sides_m = body.half_extent_m[0] * its, body.half_extent_m[1] * 1j * its
            # Two boxes touch unless one of their four axes separates them.
            touches = np.all(
                [
                    abs((apart_m / axis).real) < sum(abs((s / axis).real) for s in (*sides_m, *its_sides_m))
                    for axis in (facing, 1j * facing, its, 1j * its)
                ],
                axis=0,
            )
            is_level = abs(body.centre_m[2] - self._z_m) < OTHER_LEVEL_M
            found.append(float(times_s[touches.argmax()]) if is_level and touches.any() else math.inf)
        return found
