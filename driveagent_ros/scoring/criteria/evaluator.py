"""Evaluates one drive under one rule set, tick by tick."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import carla

from driveagent_ros.core import frames
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.vehicle import HALF_LENGTH_M
from driveagent_ros.runlog.verdict import Verdict
from driveagent_ros.scoring.analysis.abilities import past_junction_percent
from driveagent_ros.scoring.criteria.collisions import Collisions
from driveagent_ros.scoring.criteria.exemptions import Exemptions
from driveagent_ros.scoring.criteria.infractions import EgoSample, Infraction, penalty
from driveagent_ros.scoring.criteria.lanes import OutsideLanes
from driveagent_ros.scoring.criteria.nearest_lanes import NearestLanes
from driveagent_ros.scoring.criteria.plausibility import Plausibility
from driveagent_ros.scoring.criteria.progress import Blocked, Deviation, RelativeSpeed, RouteCompletion
from driveagent_ros.scoring.criteria.signals import RedLights, StopSigns, StopSigns1
from driveagent_ros.scoring.criteria.timeouts import EarnedTimeout, FixedTimeout
from driveagent_ros.scoring.rules import BENCH2DRIVE, Rules, rules_named
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.ego import CollisionEvent
from driveagent_ros.world.signals import Signals

FINISHED = "Completed"
CRASHED = "Simulation crashed"
ENDINGS = {
    "route_timeout": "Agent timed out",
    "route_dev": "Agent deviated from the route",
    "vehicle_blocked": "Agent got blocked",
}


@dataclass(frozen=True)
class RouteResult:
    """The status, route completion and infractions of one drive."""

    status: str
    completion_percent: float
    infractions: tuple[Infraction, ...]
    length_m: float
    """The route's length as the rules measure it."""
    ticks: int
    rules: Rules = BENCH2DRIVE
    fault: str | None = None
    """What the simulator did wrong, if that ended the drive."""
    past_junction_percent: float | None = None
    verdict: Verdict | None = None

    @property
    def penalty(self) -> float:
        return penalty(self.infractions, self.rules)

    @property
    def factors(self) -> list[float]:
        """The score factor of each infraction. Their product is the penalty."""
        return self.rules.factors(entry.charge for entry in self.infractions)

    @property
    def score(self) -> float:
        return self.completion_percent * self.penalty


class RouteEvaluator:
    """Runs all the criteria on each tick's sample, and decides when the drive ends."""

    def __init__(
        self,
        roads: carla.Map,
        dense_route: DenseRoute,
        signals: Signals,
        *,
        rules: Rules | str = BENCH2DRIVE,
        keypoints_m: Sequence[Vec] | None = None,
        exemptions: Exemptions | None = None,
        half_length_m: float = HALF_LENGTH_M,
    ) -> None:
        self.rules = rules_named(rules)
        criteria = self.rules.criteria
        is_1_0 = criteria.generation == 1
        # Leaderboard 1.0's scenarios have no say in its criteria.
        self._exemptions = Exemptions() if is_1_0 or exemptions is None else exemptions
        self._events_seen = 0
        self.completion = RouteCompletion(dense_route, criteria)
        self.ending: str | None = None
        self._fault: str | None = None
        self._length_m = dense_route.length_m
        if is_1_0 and keypoints_m:
            self._length_m = sum(itertools.starmap(math.dist, itertools.pairwise(keypoints_m)))
        self._past_junction_percent = past_junction_percent(
            [point.is_junction for point in dense_route.waypoints]
        )
        nearest = NearestLanes(roads)
        self._plausibility = Plausibility(nearest)
        self._collisions = Collisions(is_1_0)
        self._lanes = OutsideLanes(nearest, dense_route, criteria, self._exemptions)
        self._speed = RelativeSpeed(dense_route, self.completion, criteria) if criteria.speed_parts else None
        signs = signals.stop_signs
        signal_checks = (
            RedLights(roads, signals.lights, criteria, half_length_m).update,
            (StopSigns1(roads, signs) if is_1_0 else StopSigns(nearest, signs)).update,
        )
        # Of two endings on one tick, the later in this list is the status.
        self._checks: list[Callable[[EgoSample], Infraction | None]] = [
            self._lanes.update,
            *([self._speed.update] if self._speed else []),
            *signal_checks,
            (FixedTimeout if is_1_0 else EarnedTimeout)(dense_route).update,
            Deviation(dense_route).update,
            Blocked(criteria, self._exemptions).update,
        ]
        if not criteria.judges_route:
            self._checks = list(signal_checks)
        self._samples: list[EgoSample] = []
        self._infractions: list[Infraction] = []

    def update(self, sample: EgoSample) -> None:
        self._fault = self._fault or self._plausibility.fault(sample)
        if self._fault:
            self.ending = CRASHED
            return
        self._samples.append(sample)
        # The official criteria end the route on the tick after the arrival, and judge that tick too.
        had_arrived = self.completion.arrived and self.rules.criteria.judges_route
        self.completion.update(sample)
        for check in self._checks:
            if infraction := check(sample):
                self._infractions.append(infraction)
                self.ending = ENDINGS.get(infraction.kind, self.ending)
        self._take_events(sample.frame)
        max_ticks = self.rules.criteria.max_ticks
        if had_arrived:
            self.ending = FINISHED
        elif max_ticks and sample.frame >= max_ticks:
            self.ending = self.ending or "TickRuntime"

    @property
    def driven_m(self) -> float:
        return sum(a.location.distance(b.location) for a, b in itertools.pairwise(self._samples))

    def position_m(self, frame: int) -> Vec:
        """Where the ego was, in the map frame."""
        return frames.vector_from_carla(self._samples[frame].location)

    def route_result(self, collision_events: Sequence[CollisionEvent], final: bool = True) -> RouteResult:
        """The result so far. Unless it is `final`, the speed in the route's last part is not judged.

        From one call to the next, `collision_events` may only grow.
        """
        ticks = self._samples[-1].frame if self._samples else 0
        if self._samples:
            # A scenario may report as it is wound up, after the last tick.
            self._take_events(ticks)
        # Where its criteria end a route, the evaluator closes the last part twice, and charges both entries.
        closings = 2 if self.ending in (FINISHED, *ENDINGS.values()) else 1
        last_part = self._speed.finish(ticks) if self._speed and final else None
        closing = [self._lanes.finish(), *[last_part] * closings]
        infractions = [
            *self._infractions,
            *self._collisions.count(collision_events, self._samples),
            *filter(None, closing),
        ]
        infractions.sort(key=lambda entry: entry.frame)
        return RouteResult(
            self._status(bool(infractions)),
            self.completion.percent,
            tuple(infractions),
            self._length_m,
            ticks,
            self.rules,
            self._fault and f"The ego's state is impossible: {self._fault}.",
            self._past_junction_percent,
        )

    def _take_events(self, frame: int) -> None:
        events = self._exemptions.events[self._events_seen :]
        self._events_seen += len(events)
        self._infractions += [Infraction(kind, message, frame) for kind, message in events]

    def _status(self, has_entries: bool) -> str:
        if self._fault:
            return f"Failed - {CRASHED}"
        if self.rules.criteria.generation == 1:
            return FINISHED if self.completion.arrived else f"Failed - {self.ending}"
        # A car that passes the last point far to one side drives on, yet has completed the route.
        if self.completion.percent >= 100:
            return FINISHED if has_entries else "Perfect"
        return f"Failed - {self.ending}"
