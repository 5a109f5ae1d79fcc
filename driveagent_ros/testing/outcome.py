"""What a search reads from a drive's logs: whether it failed, how, and how near it came to a collision."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from driveagent_ros.audit.logged_drive import logged_drive
from driveagent_ros.audit.safety import GAP_RANGE_M, HORIZON_S, safety_of
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.episode.ego_session import CUT_SHORT
from driveagent_ros.episode.hosted_agent import AgentCrashed
from driveagent_ros.runlog.reader import RouteLog, RunFolder
from driveagent_ros.scoring.analysis.result_file import COMPLETED
from driveagent_ros.scoring.results import faults
from driveagent_ros.scoring.rules import FAILED_CRITERION

# An infraction of the expert's this near to the driver's is taken to have the same cause.
SAME_PLACE_M = 30.0


class FailureKind(NamedTuple):
    """Two failures on one route are alike if they agree in this."""

    infraction: str
    """The drive's first. If it has none, the way in which it ended."""
    other: str | None = None
    """The label of what was hit, or the criterion that was not met."""


@dataclass(frozen=True)
class Outcome:
    """A drive that has a score."""

    score: float
    infractions: dict[str, int]
    kind: FailureKind | None
    """None if the driver did not fail."""
    has_failed_to_finish: bool
    places_m: list[Vec]
    """Those of its infractions in order, and then the place at which it failed to finish."""
    min_ttc_s: float | None
    min_gap_m: float | None
    line: Polyline
    """The dense route, in the map frame."""
    failed_at_m: float
    """How far along that line it first failed."""

    @property
    def margin(self) -> float:
        """How far it stayed from failing, from 0 to 1."""
        if self.kind:
            return 0.0
        time = 1.0 if self.min_ttc_s is None else self.min_ttc_s / HORIZON_S
        gap = 1.0 if self.min_gap_m is None else self.min_gap_m / GAP_RANGE_M
        # A car that just passes in front of someone has no time to collision, so a mean would hide it.
        return min(time, math.sqrt(gap))

    def is_excused_by(self, expert: "Outcome") -> bool:
        """Whether the expert did not get past the place of this failure either. Nothing excuses a crash."""
        if self.kind and self.kind.infraction == AgentCrashed.ending:
            return False
        is_near = any(math.dist(self.places_m[0], place_m) < SAME_PLACE_M for place_m in expert.places_m)
        return is_near or (expert.has_failed_to_finish and expert.failed_at_m < self.failed_at_m)


def outcome_of(folder: RunFolder, log: RouteLog) -> Outcome:
    assert log.summary and log.map
    record, drive = log.summary.record, logged_drive(folder, log)
    safety = safety_of(drive) if drive else None
    infractions = {kind: len(entries) for kind, entries in faults(record.as_written()).items()}
    charged = sorted((each.time_s, n) for n, each in enumerate(log.incidents) if each.kind in infractions)
    ending = record.status.removeprefix("Failed - ")
    has_failed_to_finish = record.status not in COMPLETED and ending != CUT_SHORT
    places_m = [log.incidents[number].position_m for _, number in charged]
    if has_failed_to_finish:
        places_m.append(log.ticks[-1].position_m if log.ticks else (*log.map.route_m[0], 0.0))
    kind, frame = FailureKind(ending) if has_failed_to_finish else None, len(log.ticks) - 1
    if charged:
        time_s, number = charged[0]
        collision = safety.collisions.get(number) if safety else None
        other = drive.scene.bodies.get(collision.other_id or 0) if drive and collision else None
        kind = FailureKind(log.incidents[number].kind, other.label if other else None)
        if kind.infraction == FAILED_CRITERION:
            kind = kind._replace(other=log.incidents[number].message.partition(":")[0])
        frame = min(round(time_s / TICK_S), frame)
    return Outcome(
        score=record.scores["score_composed"],
        infractions=infractions,
        kind=kind,
        has_failed_to_finish=has_failed_to_finish,
        places_m=places_m,
        min_ttc_s=safety.min_ttc_s.value if safety and safety.min_ttc_s else None,
        min_gap_m=safety.min_gap_m.value if safety and safety.min_gap_m else None,
        line=Polyline(log.map.route_m),
        failed_at_m=float(drive.on_route_m[frame, 0]) if drive and kind else 0.0,
    )
