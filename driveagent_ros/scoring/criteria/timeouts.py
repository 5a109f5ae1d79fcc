"""The time allowed for a route."""

import itertools

from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.scoring.criteria.infractions import EgoSample, Infraction
from driveagent_ros.world.dense_route import DenseRoute


class FixedTimeout:
    """Leaderboard 1.0's time limit, which is set from the route's length."""

    START_S = 5.0
    S_PER_M = 0.8

    def __init__(self, dense_route: DenseRoute) -> None:
        # It measures before it lifts the first point.
        points = [waypoint.transform.location for waypoint in dense_route.waypoints]
        length_m = sum(a.distance(b) for a, b in itertools.pairwise(points))
        self._limit_s = int(self.START_S + self.S_PER_M * length_m)

    def update(self, sample: EgoSample) -> Infraction | None:
        return _timed_out(sample) if sample.frame >= self._limit_s * TICKS_PER_S else None


class EarnedTimeout:
    """Leaderboard 2.x's time limit.

    Each metre gained adds the time it takes at a tenth of the speed limit.
    """

    START_S = 300.0
    LIMIT_SHARE = 0.1
    # CARLA's own, until a car has passed a sign.
    DEFAULT_LIMIT_MPS = 30 / 3.6

    def __init__(self, dense_route: DenseRoute) -> None:
        self._dense_route = dense_route
        self._index = 0
        self._limit_s = self.START_S

    def update(self, sample: EgoSample) -> Infraction | None:
        dense_route = self._dense_route
        index = max([self._index, *dense_route.passed(sample.location, self._index, 3)])
        slowest_mps = self.LIMIT_SHARE * (sample.speed_limit_mps or self.DEFAULT_LIMIT_MPS)
        self._limit_s += (dense_route.along_m[index] - dense_route.along_m[self._index]) / slowest_mps
        self._index = index
        return _timed_out(sample) if sample.frame > self._limit_s * TICKS_PER_S else None


def _timed_out(sample: EgoSample) -> Infraction:
    return Infraction("route_timeout", "Route timeout.", sample.frame)
