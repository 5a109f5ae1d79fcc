"""Writes `sweep.html`: for each route, curves over the first varied name, and a heat map of its drives."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from driveagent_ros.report import wording
from driveagent_ros.report.writer import PAGE, page_templates, write_page
from driveagent_ros.runlog.caveats import NO_SCORE, caveats_of, without_lower_bounds
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.testing.sweep import SweepRow, grid_of, typed

SWEEP_PAGE = "sweep.html"
# More curves than this hide each other, and the heat map says it better.
MAX_CURVES = 6


class Cell(NamedTuple):
    """The drives, one for each repetition, that had the same values."""

    drives: list[SweepRow]

    @property
    def score(self) -> float | None:
        """None unless every drive has one."""
        scores = [row.score for row in self.drives if row.score is not None]
        return fmean(scores) if len(scores) == len(self.drives) else None

    @property
    def worst(self) -> SweepRow:
        return min(self.drives, key=lambda row: -1 if row.score is None else row.score)

    @property
    def min_ttc_s(self) -> float | None:
        return min((row.min_ttc_s for row in self.drives if row.min_ttc_s is not None), default=None)


def write_sweep_page(folder: RunFolder, rows: Sequence[SweepRow]) -> Path:
    (across, columns), *others = grid_of(folder).items()
    tables: dict[str, dict[str, dict[str, Cell]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        series = ", ".join(f"{name}={row.values[name]}" for name, _ in others)
        tables[row.route][series].setdefault(row.values[across], Cell([])).drives.append(row)
    places = _places(columns)
    # The page shows only the first few, and its cells already say which drives have no score.
    caveats = sorted(caveats_of(folder), key=lambda each: each.heading == NO_SCORE)
    text = (
        page_templates()
        .get_template("sweep.html.jinja")
        .render(
            run=folder.run,
            across=across,
            places=dict(sorted(places.items(), key=lambda place: place[1])),
            tables=tables,
            max_curves=MAX_CURVES,
            caveats=without_lower_bounds(caveats),
            wording=wording,
            style=(PAGE / "report.css").read_text(encoding="utf-8"),
        )
    )
    write_page(folder.path / SWEEP_PAGE, text)
    return folder.path / SWEEP_PAGE


def _places(values: Sequence[str]) -> dict[str, float]:
    """Where each value lies on the axis, from 0 to 1. Words are spread evenly."""
    numbers = [each for each in map(typed, values) if isinstance(each, float)]
    along = np.array(numbers if len(numbers) == len(values) else range(len(values)), float)
    shares = (along - along.min()) / np.ptp(along) if np.ptp(along) else np.full(len(values), 0.5)
    return dict(zip(values, shares.tolist(), strict=True))
