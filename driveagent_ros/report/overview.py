"""The metrics of a whole run, gathered one route at a time so that no route's logs are kept."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from driveagent_ros.report import wording
from driveagent_ros.runlog.reader import RouteLog
from driveagent_ros.scoring.results import faults, is_success

# These count a missing route as zero. A penalty of zero would say something false, so others leave it out.
OVER_PLANNED = ("score_composed", "score_route")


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

    def add(self, route: RouteLog) -> RouteRow:
        for decision in route.decisions:
            self.latencies_s.append(decision.latency_s)
            self.counts.update(tool=decision.mode == "tool", plans=bool(decision.plan or decision.trajectory))
            self.calls.update(call.name for call in decision.tool_calls)
            self.failed_calls.update(call.name for call in decision.tool_calls if call.failed)
            for part, seconds in decision.time_by_part_s.items():
                self.thought_by_part_s[part] += seconds
        self.counts.update(ticks=len(route.ticks), braked=sum(bool(tick.fallback) for tick in route.ticks))
        self.rows.append(self._score(route))
        return self.rows[-1]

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
        return RouteRow(
            route.id, summary.town, result.status, began, summary.scenarios, result.scores, spoilers, outcome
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
