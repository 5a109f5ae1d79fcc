"""The metrics of a whole run, gathered one route at a time so that no route's logs are kept."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from driveagent_ros.report import wording
from driveagent_ros.report.review import Review
from driveagent_ros.runlog.audit_schema import Counts, Stage
from driveagent_ros.runlog.reader import RouteLog
from driveagent_ros.scoring.results import faults, is_success

# These count a missing route as zero. A penalty of zero would say something false, so others leave it out.
OVER_PLANNED = ("score_composed", "score_route", wording.VERDICT_SCORE)


@dataclass(frozen=True)
class RouteRow:
    """A route, as the table lists it."""

    id: str
    town: str
    status: str
    began: bool
    scenarios: list[str] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    faults: dict[str, int] = field(default_factory=dict)
    outcome: str = "missing"
    """success, completed (with infractions), failed or missing."""
    stages: tuple[Stage, ...] = ()
    """Of its failures' causes."""
    min_ttc_s: float | None = None
    """It is infinite if no collision was ever near, and None if the log has no scene."""


@dataclass
class InfractionKind:
    """One kind of infraction."""

    count: int = 0
    routes: int = 0
    is_fault: bool = False


class Overview:
    def __init__(self, untimed: Collection[str] = ()) -> None:
        """`untimed` names the routes whose time passed within another's, as in a team."""
        self.untimed = untimed
        self.rows: list[RouteRow] = []
        self.kinds: dict[str, InfractionKind] = defaultdict(InfractionKind)
        self.driven_km = self.simulated_s = 0.0
        self.wall_by_part_s: dict[str, float] = defaultdict(float)
        self.thought_by_part_s: dict[str, float] = defaultdict(float)
        self.latencies_s: list[float] = []
        self.counts: Counter[str] = Counter()
        self.calls: Counter[str] = Counter()
        self.failed_calls: Counter[str] = Counter()
        self.failures: dict[Stage, Counter[str]] = defaultdict(Counter)
        """For each stage, the count of failures by their routes' scenario types."""
        self.audited = Counts()

    def add(self, route: RouteLog, review: Review | None = None) -> RouteRow:
        for decision in route.decisions:
            self.latencies_s.append(decision.latency_s)
            self.counts.update(tool=decision.mode == "tool", plans=bool(decision.plan or decision.trajectory))
            self.calls.update(call.name for call in decision.tool_calls)
            self.failed_calls.update(call.name for call in decision.tool_calls if call.failed)
            for part, seconds in decision.time_by_part_s.items():
                self.thought_by_part_s[part] += seconds
        self.counts.update(ticks=len(route.ticks), braked=sum(bool(tick.fallback) for tick in route.ticks))
        row = self._score(route)
        self.rows.append(self._reviewed(row, review) if review and route.summary else row)
        return self.rows[-1]

    def _reviewed(self, row: RouteRow, review: Review) -> RouteRow:
        types = list(dict.fromkeys(row.scenarios))
        scenario = "Several types" if len(types) > 1 else next(iter(types), "No scenario")
        for cause in review.causes:
            self.failures[cause.stage][scenario] += 1
        self.counts.update(unread=review.is_unread and bool(review.causes))
        self.audited += review.audit.counts if review.audit else Counts()
        least, stages = review.safety.min_ttc_s, dict.fromkeys(cause.stage for cause in review.causes)
        return replace(row, stages=tuple(stages), min_ttc_s=least.value if least else math.inf)

    @property
    def commonest_failures(self) -> list[tuple[Stage, Counter[str]]]:
        return sorted(self.failures.items(), key=lambda pair: -pair[1].total())

    @property
    def has_scenes(self) -> bool:
        return any(row.min_ttc_s is not None for row in self.rows)

    def _score(self, route: RouteLog) -> RouteRow:
        began = route.folder.is_dir()
        if not (summary := route.summary):
            town = route.map.town if route.map else ""
            return RouteRow(
                route.id, town, "No score" if route.fault else "Unfinished" if began else "Not started", began
            )
        result, record = summary.record, summary.record.model_dump()
        spoilers = {kind: len(entries) for kind, entries in faults(record).items()}
        for kind, entries in result.infractions.items():
            self.kinds[kind].count += len(entries)
            self.kinds[kind].routes += bool(entries)
            self.kinds[kind].is_fault |= kind in spoilers
        self.driven_km += result.meta.route_length * result.scores.get("score_route", 0) / 100 / 1000
        if route.id not in self.untimed:
            self.simulated_s += result.meta.duration_game
            for part, seconds in summary.wall_by_part_s.items():
                self.wall_by_part_s[part] += seconds
        outcome = (
            "success" if is_success(record) else "completed" if result.status == "Completed" else "failed"
        )
        # A verdict has no route to complete, and no penalty.
        scores = {wording.VERDICT_SCORE: result.scores["score_composed"]} if result.verdict else result.scores
        return RouteRow(
            route.id, summary.town, result.status, began, summary.scenarios, scores, spoilers, outcome
        )

    @property
    def outcomes(self) -> Counter[str]:
        return Counter(row.outcome for row in self.rows)

    @property
    def scores(self) -> dict[str, float]:
        """The mean of each score that the records have, the familiar ones first."""
        found: dict[str, list[float]] = {key: [] for key in wording.SCORES}
        for row in self.rows:
            for key, value in row.scores.items():
                found.setdefault(key, []).append(value)
        return {
            key: sum(values) / len(self.rows) if key in OVER_PLANNED else fmean(values)
            for key, values in found.items()
            if values
        }

    def latency_s(self, percentile: float) -> float:
        return float(np.percentile(self.latencies_s, percentile))
