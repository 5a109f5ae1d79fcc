"""The outcome of a sweep, a run that drives each route with every combination of some values."""

import itertools
import json
import math
from contextlib import suppress
from typing import Any, NamedTuple

from driveagent_ros.audit.logged_drive import logged_drive
from driveagent_ros.audit.safety import safety_of
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.runlog.schema import drive_name
from driveagent_ros.scenarios.variations import SEPARATOR
from driveagent_ros.scoring.results import faults


class SweepRow(NamedTuple):
    """One drive."""

    route: str
    """The id that the route file gives it."""
    values: dict[str, str]
    repetition: int
    drive: str
    """Its name in the run's report."""
    score: float | None
    """None if it has none yet, or a fault spoiled it."""
    min_ttc_s: float | None
    infractions: dict[str, int]
    failed_criteria: list[str]
    """The names of those of ScenarioRunner's criteria that the drive did not meet."""

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"values": {name: typed(value) for name, value in self.values.items()}}


def grid_of(folder: RunFolder) -> dict[str, list[str]]:
    return dict(json.loads(folder.run.settings.get("vary") or "{}"))


def sweep_rows(folder: RunFolder) -> list[SweepRow]:
    grid, rows = grid_of(folder), []
    cells = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    for drive in folder.drives:
        (route, _, number), summary = drive[0].rpartition(SEPARATOR), folder.summaries.get(drive)
        logged = logged_drive(folder, folder.route(*drive)) if summary else None
        least = safety_of(logged).min_ttc_s if logged else None
        charged = faults(summary.record.as_written()) if summary else {}
        verdict = summary.record.verdict if summary else None
        rows.append(
            SweepRow(
                route=route,
                values=cells[int(number) - 1],
                repetition=drive[1],
                drive=drive_name(*drive),
                score=summary.record.scores["score_composed"] if summary else None,
                min_ttc_s=least.value if least else None,
                infractions={kind: len(entries) for kind, entries in charged.items()},
                failed_criteria=[each.name for each in verdict.criteria if each.fails] if verdict else [],
            )
        )
    return rows


def typed(value: str) -> float | str:
    """A value as a number, if it is one."""
    with suppress(ValueError):
        if math.isfinite(number := float(value)):
            return number
    return value
