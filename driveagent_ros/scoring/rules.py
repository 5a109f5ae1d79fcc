"""The rule sets, as data. docs/reference/scoring.md gives them as tables."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from driveagent_ros.core.errors import InputError

Schema = Literal["1.0", "2.x", "bench2drive"]

OFF_LANE = "outside_route_lanes"
SLOW = "min_speed_infractions"
FAILED_CRITERION = "failed_criteria"
# The keys of a result record, in the official order.
KINDS_1 = (
    "collisions_pedestrian",
    "collisions_vehicle",
    "collisions_layout",
    "red_light",
    "stop_infraction",
    OFF_LANE,
    "route_dev",
    "route_timeout",
    "vehicle_blocked",
)
KINDS_2 = (
    "collisions_layout",
    "collisions_pedestrian",
    "collisions_vehicle",
    "red_light",
    "stop_infraction",
    OFF_LANE,
    SLOW,
    "yield_emergency_vehicle_infractions",
    "scenario_timeouts",
    "route_dev",
    "vehicle_blocked",
    "route_timeout",
)
NUMBER = r"\d{1,20}(?:\.\d+)?(?:e[-+]?\d{1,2})?"


def percent_in(message: str) -> float | None:
    """The percentage in a message. Result files keep off-lane share and relative speed nowhere else."""
    found = re.search(rf"(?<![\d.,])({NUMBER}) ?%", message)
    return float(found[1]) if found else None


def metres_in(message: str) -> float:
    found = re.search(rf"(?<![\d.,])({NUMBER}) meters", message)
    return float(found[1]) if found else 0.0


class Penalty(NamedTuple):
    """One infraction as the score sees it."""

    kind: str
    extent: float = 1.0
    """From 0 to 1: the share of the route driven off lane, or of the traffic's speed that was lacking."""

    @classmethod
    def read(cls, kind: str, message: str) -> "Penalty":
        if kind not in (OFF_LANE, SLOW):
            return cls(kind)
        if (percent := percent_in(message)) is None:
            return cls(kind, 0.0)
        share = min(percent / 100, 1.0)
        return cls(kind, share if kind == OFF_LANE else 1 - share)


@dataclass(frozen=True)
class Criteria:
    """The thresholds that apply while a route is driven. None can be changed after the drive."""

    generation: Literal[1, 2]
    """ScenarioRunner's: the two differ in how collisions, stop signs, lanes and time are judged."""
    lane_margin_m: float
    stop_line_half_widths: float
    blocked_s: int
    speed_parts: int = 0
    logs_every_speed: bool = False
    max_ticks: int | None = None
    judges_route: bool = True
    """If not, only collisions, red lights and stop signs are watched for, and nothing ends the drive."""


@dataclass(frozen=True)
class Rules:
    """A benchmark's rule set: its criteria, its penalties and its result format."""

    name: str
    schema: Schema
    criteria: Criteria
    costs: Mapping[str, float]
    """For each entry, the factor on the score, or its weight if `additive`. Other kinds are free."""
    additive: bool = False

    @property
    def kinds(self) -> tuple[str, ...]:
        if FAILED_CRITERION in self.costs:
            return (FAILED_CRITERION, *KINDS_2)
        return KINDS_1 if self.schema == "1.0" else KINDS_2

    def is_log(self, kind: str) -> bool:
        """Whether entries of this kind are measurements, and no infractions."""
        return kind == SLOW and SLOW not in self.costs

    def factors(self, penalties: Iterable[Penalty]) -> list[float]:
        """What each penalty multiplies the score by. Where weights add, that depends on those before it."""
        factors, weight = [], 0.0
        for kind, extent in penalties:
            if kind == OFF_LANE:
                factors.append(1 - extent)
            elif kind not in self.costs:
                factors.append(1.0)
            elif self.additive:
                before, weight = weight, weight + self.costs[kind] * extent
                factors.append((1 + before) / (1 + weight))
            else:
                factors.append(self.costs[kind] if extent == 1 else 1 - (1 - self.costs[kind]) * extent)
        return factors

    def penalty(self, penalties: Iterable[Penalty]) -> float:
        return math.prod(self.factors(penalties), start=1.0)


# Each rule set has a table of its own, so that a change to one cannot reach another.
_FACTORS_BENCH2DRIVE = {
    "collisions_pedestrian": 0.5,
    "collisions_vehicle": 0.6,
    "collisions_layout": 0.65,
    "red_light": 0.7,
    "stop_infraction": 0.8,
    "scenario_timeouts": 0.7,
    "yield_emergency_vehicle_infractions": 0.7,
}
_FACTORS_LONGEST6 = {
    "collisions_pedestrian": 0.5,
    "collisions_vehicle": 0.6,
    "collisions_layout": 0.65,
    "red_light": 0.7,
}
_FACTORS_1_0 = {
    "collisions_pedestrian": 0.5,
    "collisions_vehicle": 0.6,
    "collisions_layout": 0.65,
    "red_light": 0.7,
    "stop_infraction": 0.8,
}
_FACTORS_2_0 = {
    "collisions_pedestrian": 0.5,
    "collisions_vehicle": 0.6,
    "collisions_layout": 0.65,
    "red_light": 0.7,
    "stop_infraction": 0.8,
    "scenario_timeouts": 0.7,
    "yield_emergency_vehicle_infractions": 0.7,
    SLOW: 0.7,
}
_WEIGHTS_2_1 = {
    "collisions_pedestrian": 1.0,
    "collisions_vehicle": 0.7,
    "collisions_layout": 0.6,
    "red_light": 0.4,
    "stop_infraction": 0.25,
    "scenario_timeouts": 0.4,
    "yield_emergency_vehicle_infractions": 0.4,
    SLOW: 0.4,
}
_CRITERIA_1 = Criteria(generation=1, lane_margin_m=1.3, stop_line_half_widths=0.4, blocked_s=180)
_CRITERIA_2 = Criteria(
    generation=2, lane_margin_m=0.5, stop_line_half_widths=0.6, blocked_s=180, speed_parts=4
)

BENCH2DRIVE = Rules(
    "bench2drive",
    "bench2drive",
    replace(_CRITERIA_2, blocked_s=60, speed_parts=20, logs_every_speed=True, max_ticks=4000),
    _FACTORS_BENCH2DRIVE,
)
RULES = {
    rules.name: rules
    for rules in (
        Rules("leaderboard-1.0", "1.0", _CRITERIA_1, _FACTORS_1_0),
        Rules("leaderboard-2.0", "2.x", _CRITERIA_2, _FACTORS_2_0),
        Rules("leaderboard-2.1", "2.x", _CRITERIA_2, _WEIGHTS_2_1, additive=True),
        BENCH2DRIVE,
        Rules("longest6", "1.0", _CRITERIA_1, _FACTORS_LONGEST6),
    )
}

# No benchmark's, so no result file is taken for it. It is for drives that ScenarioRunner's criteria judge.
SCENARIO_RUNNER = Rules(
    "scenario-runner", "2.x", replace(_CRITERIA_2, speed_parts=0, judges_route=False), {FAILED_CRITERION: 0.0}
)


def rules_named(name: "str | Rules") -> Rules:
    if isinstance(name, Rules):
        return name
    if name == SCENARIO_RUNNER.name:
        return SCENARIO_RUNNER
    if name not in RULES:
        raise InputError(f"There is no rule set {name!r}; there are {', '.join(RULES)}.")
    return RULES[name]
