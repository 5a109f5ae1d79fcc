"""Two runs side by side. Routes differ far more than policies do, so each is set against itself."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from scipy import stats

from driveagent_ros.core.errors import InputError
from driveagent_ros.scoring.merging import listed, may_be_one_route
from driveagent_ros.scoring.scoresheet import Row, Scoresheet

Json = dict[str, Any]
CONFIDENCE = 0.95


def compare(a: Scoresheet, b: Scoresheet) -> Json:
    """Differences are B minus A. The repetitions of a route are averaged, and make one pair."""
    rows_a, rows_b = _by_route(a), _by_route(b)
    unlike = [name for name in rows_a if name in rows_b and _are_unlike(rows_a[name][0], rows_b[name][0])]
    both = [name for name in rows_a if name in rows_b and name not in unlike]
    only_a, only_b = [n for n in rows_a if n not in rows_b], [n for n in rows_b if n not in rows_a]
    lost_a, lost_b = _lost(a, only_b), _lost(b, only_a)
    if not both and not lost_a and not lost_b:
        why = ": where their ids match, the towns or lengths differ" if unlike else ""
        raise InputError(f"The two results have no route in common{why}.")
    routes = [
        _pair(name, _side(a, rows_a.get(name, [])), _side(b, rows_b.get(name, [])))
        for name in (*both, *lost_a, *lost_b)
    ]
    findings = {
        "Missing from A, and counted as zero": lost_a,
        "Missing from B, and counted as zero": lost_b,
        "Only in A, and left out": [name for name in only_a if name not in lost_b],
        "Only in B, and left out": [name for name in only_b if name not in lost_a],
        "Left out, as one id names routes of different towns or lengths": unlike,
    }
    notes = [f"{what}: {listed(names)}." for what, names in findings.items() if names]
    for label, sheet in (("A", a), ("B", b)):
        notes += [f"{label}: {note}" for note in (*sheet.not_rejudged, *sheet.notes)]
    return {
        "rules": a.rules.name,
        "paired": len(routes),
        "confidence": CONFIDENCE,
        "driving_score": _paired(routes, "score"),
        "success_rate": _paired(routes, "success"),
        "route_completion": _paired(routes, "completion"),
        "better": sum(round(route["difference"], 2) > 0 for route in routes),
        "worse": sum(round(route["difference"], 2) < 0 for route in routes),
        "successes_gained": sum(route["success_b"] > route["success_a"] for route in routes),
        "successes_lost": sum(route["success_b"] < route["success_a"] for route in routes),
        "notes": notes,
        "routes": sorted(routes, key=lambda route: route["difference"]),
    }


def _by_route(sheet: Scoresheet) -> dict[str, list[Row]]:
    rows = defaultdict(list)
    for row in sheet.rows:
        rows[row.route].append(row)
    return dict(rows)


def _are_unlike(a: Row, b: Row) -> bool:
    measured_alike = (a.file.schema == "1.0") == (b.file.schema == "1.0")
    return measured_alike and not may_be_one_route(a.record, b.record)


def _lost(sheet: Scoresheet, absent: list[str]) -> list[str]:
    """Those of the other side's routes that this side set out to drive."""
    if sheet.planned_routes is not None:
        return [name for name in absent if name in sheet.planned_routes]
    return absent if len(absent) <= sheet.missing else []


def _side(sheet: Scoresheet, rows: list[Row]) -> Json:
    repetitions = len({row.repetition for row in sheet.rows}) if sheet.missing else len(rows)
    drives = max(repetitions, 1)
    return {
        "score": sum(row.score for row in rows) / drives,
        "success": 100 * sum(row.success for row in rows) / drives,
        "completion": sum(row.completion for row in rows) / drives,
        "status": listed(row.record.status for row in rows) or "Missing",
        "infractions": listed(entry.kind for row in rows for entry in row.entries),
    }


def _pair(name: str, a: Json, b: Json) -> Json:
    sides = {f"{key}_{label}": side[key] for key in a for label, side in (("a", a), ("b", b))}
    return {"route": name, "difference": b["score"] - a["score"], **sides}


def _paired(routes: Sequence[Json], key: str) -> Json:
    a, b = ([route[f"{key}_{label}"] for route in routes] for label in "ab")
    differences = [after - before for before, after in zip(a, b, strict=True)]
    mean = fmean(differences)
    interval = None
    if len(routes) > 1:
        reach = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(routes) - 1) * stats.sem(differences))
        interval = [max(mean - reach, -100.0), min(mean + reach, 100.0)]
    return {"a": fmean(a), "b": fmean(b), "difference": mean, "interval": interval}
