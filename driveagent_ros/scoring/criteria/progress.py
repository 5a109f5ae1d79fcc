"""Criteria that follow the ego along the dense route."""

from statistics import fmean

from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.scoring.criteria.exemptions import Exemptions
from driveagent_ros.scoring.criteria.infractions import EgoSample, Infraction, place
from driveagent_ros.scoring.rules import SLOW, Criteria
from driveagent_ros.world.dense_route import DenseRoute

STANDING_MPS = 0.1


class RouteCompletion:
    """The route completion criterion."""

    FINISH_PERCENT = 99
    FINISH_M = 10.0

    def __init__(self, dense_route: DenseRoute, criteria: Criteria) -> None:
        self._dense_route = dense_route
        self._rounds = criteria.generation == 2
        self.index = 0
        self.percent = 0.0
        self.arrived = False

    def update(self, sample: EgoSample) -> None:
        dense_route = self._dense_route
        self.index = max([self.index, *dense_route.passed(sample.location, self.index, 2)])
        if self.arrived:
            return
        percent = 100 * (dense_route.along_m[self.index] / dense_route.length_m)
        self.percent = round(percent, 2) if self._rounds else percent
        if self.percent > self.FINISH_PERCENT:
            self.arrived = sample.location.distance(dense_route.transforms[-1].location) < self.FINISH_M
            self.percent = 100.0 if self.arrived else self.percent


class Deviation:
    """Ends a drive that strays too far from the route."""

    LOST_M = 30.0
    ASTRAY_M = 15.0
    ASTRAY_SHARE = 0.3

    def __init__(self, dense_route: DenseRoute) -> None:
        self._dense_route = dense_route
        self._index = 0
        self._astray_m = 0.0

    def update(self, sample: EgoSample) -> Infraction | None:
        dense_route = self._dense_route
        window = range(self._index, min(self._index + 6, len(dense_route.transforms)))
        distances_m = {index: sample.location.distance_2d(dense_route.locations[index]) for index in window}
        nearest = min(reversed(window), key=distances_m.__getitem__)
        if distances_m[nearest] >= self.ASTRAY_M:
            self._astray_m += dense_route.along_m[nearest] - dense_route.along_m[self._index]
        self._index = nearest
        if distances_m[nearest] >= self.LOST_M or self._astray_m > self.ASTRAY_SHARE * dense_route.length_m:
            return Infraction(
                "route_dev", f"Agent deviated from the route at {place(sample.location)}", sample.frame
            )
        return None


class Blocked:
    """Ends a drive in which the ego stands still for too long."""

    def __init__(self, criteria: Criteria, exemptions: Exemptions) -> None:
        self._limit_s = criteria.blocked_s
        self._exemptions = exemptions
        self._moved_at_frame = 0

    def update(self, sample: EgoSample) -> Infraction | None:
        if sample.speed_mps >= STANDING_MPS or self._exemptions.blocking_allowed:
            self._moved_at_frame = sample.frame
        elif sample.frame - self._moved_at_frame >= self._limit_s * TICKS_PER_S:
            return Infraction(
                "vehicle_blocked", f"Agent got blocked at {place(sample.location)}", sample.frame
            )
        return None


class RelativeSpeed:
    """The minimum speed criterion.

    Leaderboard 2.x charges each part of the route that was driven slower than the traffic. Bench2Drive logs
    every part.
    """

    LAST_PART_SHARE = 0.95

    def __init__(self, dense_route: DenseRoute, completion: RouteCompletion, criteria: Criteria) -> None:
        self._criteria = criteria
        self._dense_route = dense_route
        self._completion = completion
        self._part_start_m = 0.0
        self._speeds_mps: list[tuple[float, float]] = []

    def update(self, sample: EgoSample) -> Infraction | None:
        entry = None
        along_m = self._dense_route.along_m[self._completion.index]
        if along_m - self._part_start_m > self._dense_route.length_m / self._criteria.speed_parts:
            entry = self._entry(sample.frame)
            self._part_start_m, self._speeds_mps = along_m, []
        if sample.traffic_speed_mps is not None:
            self._speeds_mps.append((sample.speed_mps, sample.traffic_speed_mps))
        return entry

    def finish(self, frame: int) -> Infraction | None:
        along_m = self._dense_route.along_m[self._completion.index]
        return self._entry(frame) if along_m > self.LAST_PART_SHARE * self._dense_route.length_m else None

    def _entry(self, frame: int) -> Infraction | None:
        ego_mps, traffic_mps = map(fmean, zip(*self._speeds_mps or [(0.0, 0.0)], strict=True))
        percent = round(100 * ego_mps / traffic_mps, 2) if traffic_mps else 100
        if percent >= 100 and not self._criteria.logs_every_speed:
            return None
        message = f"Average speed is {percent}% of the surrounding traffic's one"
        return Infraction(SLOW, message, frame)
