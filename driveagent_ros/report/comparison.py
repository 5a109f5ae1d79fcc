"""The page of `driveagent compare --html`: two runs, route by route."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from driveagent_ros.core.actions import STEP_S
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.report import wording
from driveagent_ros.report.comparison_data import Drive, outcome, packed_pair, report_address
from driveagent_ros.report.palette import SPEED_COLOURS
from driveagent_ros.report.writer import page_templates
from driveagent_ros.runlog.paths import TICKS
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.scoring.analysis import regression
from driveagent_ros.scoring.analysis.comparison import by_route, conclusion, flakiness
from driveagent_ros.scoring.analysis.divergence import Divergence, divergences
from driveagent_ros.scoring.analysis.scoresheet import Row, Scoresheet
from driveagent_ros.scoring.analysis.statistics import SAME_SCORE

Json = dict[str, Any]
PAGE = Path(__file__).parent / "page"
STYLES = ("report.css", "compare.css")
SCRIPTS = ("compare_map.js", "compare_timeline.js", "compare_side.js", "compare_pair.js", "compare.js")
GENERATOR = '<meta name="generator" content="driveagent compare">'


@dataclass(frozen=True)
class Side:
    label: str
    name: str
    rows: dict[str, list[Row]]
    run: RunFolder | None
    """None for a result file with no logs."""

    def drive(self, route: str, repetition: int) -> Drive:
        """That repetition, or the last one if this run has fewer."""
        assert self.run
        repetition = min(repetition, self.run.run.repetitions - 1)
        row = next((row for row in self.rows.get(route, ()) if row.repetition == repetition), None)
        return Drive(self.run, self.run.route(route, repetition), row)

    def infractions(self, route: str) -> str:
        kinds = Counter(entry.kind for row in self.rows.get(route, ()) for entry in row.entries)
        return ", ".join(wording.name(kind) + (f" ({n})" if n > 1 else "") for kind, n in kinds.items())


@dataclass(frozen=True)
class Pair:
    repetition: int
    gap: float
    """How far apart the two scores are."""
    divergences: list[Divergence]
    packed: str


@dataclass
class RoutePairs:
    pairs: list[Pair] = field(default_factory=list)
    problem: str = ""
    """Why a repetition cannot be shown."""

    @property
    def opening(self) -> Pair:
        return max(self.pairs, key=lambda pair: (pair.gap, bool(pair.divergences)))


def comparison_page(figures: Json, sheets: Sequence[Scoresheet], names: Sequence[str], page: Path) -> str:
    """The HTML. `page` is where it will be saved, since pictures and reports are linked from there."""
    sides = [
        Side(label, name, by_route(sheet), _run_with_logs(sheet))
        for label, name, sheet in zip("ab", names, sheets, strict=True)
    ]
    without_logs = [side.label.upper() for side in sides if not side.run]
    shown = [] if without_logs else [route["route"] for route in figures["routes"]]
    # The block keeps this page's names apart from those that it shares with the run's report.
    script = "\n".join(['"use strict";', _read("dom.js"), "{", *map(_read, SCRIPTS), "}"])
    colours = [(token.value, colour) for token, colour in SPEED_COLOURS.items()]
    return (
        page_templates()
        .get_template("compare.html.jinja")
        .render(
            generator=GENERATOR,
            figures=figures,
            sides=sides,
            reports={side.label: side.run and report_address(side.run, page) for side in sides},
            without_logs=without_logs,
            drives={route: _pairs(route, sides, page) for route in shown},
            conclusion=conclusion(figures),
            flakiness=flakiness(figures),
            overall=regression.in_words([each for each in figures["regressions"] if each["route"] is None]),
            marks=_marks(figures),
            outcome=outcome,
            same_score=SAME_SCORE,
            colours=colours,
            constants=htmlsafe_json_dumps({"step_s": STEP_S, "tick_s": TICK_S, "colours": colours}),
            style="\n".join(map(_read, STYLES)),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def _run_with_logs(sheet: Scoresheet) -> RunFolder | None:
    folders = (file.path.parent for file in sheet.files if file.run)
    return next((RunFolder(path) for path in folders if any(path.glob(f"routes/*/{TICKS}"))), None)


def _pairs(route: str, sides: Sequence[Side], page: Path) -> RoutePairs:
    found = RoutePairs()
    for repetition in range(max(side.run.run.repetitions for side in sides if side.run)):
        try:
            a, b = (side.drive(route, repetition) for side in sides)
            if a.log.ticks or b.log.ticks:
                parts = divergences(a.log, b.log)
                gap = abs((a.row.score if a.row else 0.0) - (b.row.score if b.row else 0.0))
                packed = packed_pair(a, b, parts, page)
                found.pairs.append(Pair(repetition, gap, parts, packed))
        except InputError as error:  # The scores stand without this log, and so do the other routes.
            found.problem = str(error)
    return found


def _marks(figures: Json) -> dict[str, list[tuple[str, str]]]:
    """For each route, the labels that it gets in the table, each with its tone."""
    findings = {
        ("regressed", "failed"): figures["regressions"],
        ("within the noise", "missing"): figures["within_noise"],
        ("flaky in A", "completed"): figures["flaky"]["a"],
        ("flaky in B", "completed"): figures["flaky"]["b"],
    }
    marks: dict[str, list[tuple[str, str]]] = {}
    for mark, routes in findings.items():
        for each in routes:
            marks.setdefault(each["route"], []).append(mark)
    return marks


def _read(name: str) -> str:
    return (PAGE / name).read_text(encoding="utf-8")
