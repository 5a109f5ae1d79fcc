"""Compares two runs with a paired test, since routes differ far more than policies do."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from scipy import stats

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.text import listed
from driveagent_ros.runlog.conditions import differences, in_words
from driveagent_ros.scoring.analysis.merging import may_be_one_route
from driveagent_ros.scoring.analysis.power import drives_to_settle
from driveagent_ros.scoring.analysis.regression import flaky_routes, overall_regressions, route_regressions
from driveagent_ros.scoring.analysis.scoresheet import Row, Scoresheet
from driveagent_ros.scoring.analysis.statistics import CONFIDENCE

Json = dict[str, Any]
METRICS = {"driving_score": "score", "success_rate": "success", "route_completion": "completion"}


def compare(a: Scoresheet, b: Scoresheet) -> Json:
    """The comparison, as B minus A. The repetitions of a route are averaged, and make one pair."""
    rows_a, rows_b = by_route(a), by_route(b)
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
    paired = {name: _paired(routes, key) for name, key in METRICS.items()}
    differing = differences(_conditions(a), _conditions(b))
    notes = [f"A and B differ in {in_words(differing)}."] if differing else []
    notes += [f"{what}: {listed(names)}." for what, names in findings.items() if names]
    # Their routes cannot be paired, and without them the side that lost them would look better than it is.
    unnamed = {"A": _unnamed(a, lost_a), "B": _unnamed(b, lost_b)}
    if a.planned == b.planned and unnamed["A"] == unnamed["B"]:
        unnamed = {}  # Both have lost the same ones.
    if any(unnamed.values()):
        common = paired["driving_score"]
        notes += [
            f"{label} planned {count} more route(s), which have no score and which its files do not name."
            for label, count in unnamed.items()
            if count
        ]
        notes.append(
            "So the figures are each side's own, over all that it planned, and have no interval. "
            f"On the {len(routes)} paired route(s) alone, A scores {common['a']:.2f} and B {common['b']:.2f}."
        )
        paired = {name: _unpaired(a, b, key) for name, key in METRICS.items()}
    said = {label: [*sheet.notes, *sheet.not_rejudged] for label, sheet in (("A", a), ("B", b))}
    notes += [f"Both: {note}" for note in said["A"] if note in said["B"]]
    notes += [
        f"{one}: {note}" for one, other in ("AB", "BA") for note in said[one] if note not in said[other]
    ]
    routes.sort(key=lambda route: route["difference"])
    is_conclusive = not any(unnamed.values()) and not any(r["missing_a"] or r["missing_b"] for r in routes)
    # A drive with no score is no evidence against the driver.
    whole = [route["route"] for route in routes if not route["missing_a"] and not route["missing_b"]]
    regressed, doubtful = route_regressions({name: (rows_a[name], rows_b[name]) for name in whole})
    scores = [([row.score for row in rows_a[name]], [row.score for row in rows_b[name]]) for name in whole]
    return {
        "rules": a.rules.name,
        "paired": len(routes),
        "confidence": CONFIDENCE,
        **paired,
        "sides": {
            label: {
                "planned": sheet.planned,
                "scored": len(sheet.rows),
                "driving_score": sheet.driving_score,
                "repetitions": max(map(len, rows.values()), default=0),
            }
            for label, sheet, rows in (("a", a, rows_a), ("b", b, rows_b))
        },
        "is_conclusive": is_conclusive,
        "differences": {name: dict(zip("ab", values, strict=True)) for name, values in differing.items()},
        "better": sum(round(route["difference"], 2) > 0 for route in routes),
        "worse": sum(round(route["difference"], 2) < 0 for route in routes),
        "successes_gained": sum(route["success_b"] > route["success_a"] for route in routes),
        "successes_lost": sum(route["success_b"] < route["success_a"] for route in routes),
        "regressions": [*regressed, *(overall_regressions(paired) if is_conclusive else ())],
        "within_noise": doubtful,
        "not_in_b": [name for name in (*only_a, *unlike) if name not in lost_b],
        "flaky": {"a": flaky_routes(rows_a), "b": flaky_routes(rows_b)},
        "drives_to_settle": drives_to_settle(scores, paired["driving_score"], is_conclusive),
        "notes": notes,
        "caveats": notes,
        "routes": routes,
    }


def conclusion(figures: Json) -> str:
    interval = figures["driving_score"]["interval"]
    if not figures["is_conclusive"]:
        return "Some routes have no score, so this does not show which drives better. Drive them first."
    if interval is None:
        return "One route gives no interval."
    if interval[0] <= 0 <= interval[1]:
        return "The interval includes zero: these routes do not show that either drives better."
    return f"The interval excludes zero: {'B' if interval[0] > 0 else 'A'} has the higher driving score."


def flakiness(figures: Json) -> list[str]:
    """A sentence for each side, on the routes whose repetitions end differently."""
    sentences = []
    for label, side in figures["sides"].items():
        routes = [
            f"{each['route']} ({min(each['scores']):.0f} to {max(each['scores']):.0f}, "
            f"{each['successes']} of {len(each['scores'])} succeed)"
            for each in figures["flaky"][label]
        ]
        if routes:
            sentences.append(f"Flaky in {label.upper()}: {listed(routes)}.")
        elif side["repetitions"] > 1:
            sentences.append(f"No route is flaky in {label.upper()}'s {side['repetitions']} repetitions.")
        else:
            sentences.append(f"{label.upper()} has no repetitions to show a flaky route.")
    if all(side["repetitions"] < 2 for side in figures["sides"].values()):
        return ["Neither run has repetitions to show a flaky route."]
    return sentences


def by_route(sheet: Scoresheet) -> dict[str, list[Row]]:
    rows = defaultdict(list)
    for row in sheet.rows:
        rows[row.route].append(row)
    return dict(rows)


def _are_unlike(a: Row, b: Row) -> bool:
    measured_alike = (a.file.schema == "1.0") == (b.file.schema == "1.0")
    return measured_alike and not may_be_one_route(a.record, b.record)


def _lost(sheet: Scoresheet, absent: list[str]) -> list[str]:
    """The other side's routes that this side planned, and has no score for."""
    if sheet.planned_routes is not None:
        return [name for name in absent if name in sheet.planned_routes]
    return absent if len(absent) <= sheet.missing else [n for n in absent if n in sheet.unfinished_routes]


def _unnamed(sheet: Scoresheet, lost: list[str]) -> int:
    """How many of its drives with no score belong to routes that nothing names."""
    if sheet.planned_routes is not None:
        return 0
    named = {*lost, *sheet.unfinished_routes, *(row.route for row in sheet.rows)}
    return max(sheet.planned - len(named) * _repetitions(sheet), 0) if sheet.missing else 0


def _repetitions(sheet: Scoresheet) -> int:
    if sheet.planned_routes:
        return max(sheet.planned // len(sheet.planned_routes), 1)
    return len({row.repetition for row in sheet.rows}) or 1


def _conditions(sheet: Scoresheet) -> dict[str, str]:
    return {name: value for file in sheet.files for name, value in file.conditions.items()}


def _side(sheet: Scoresheet, rows: list[Row]) -> Json:
    drives = max(_repetitions(sheet) if sheet.missing else 1, len(rows))
    return {
        "score": sum(row.score for row in rows) / drives,
        "success": 100 * sum(row.success for row in rows) / drives,
        "completion": sum(row.completion for row in rows) / drives,
        "missing": drives - len(rows),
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


def _unpaired(a: Scoresheet, b: Scoresheet, key: str) -> Json:
    scale = 100 if key == "success" else 1
    mean_a, mean_b = (scale * sum(getattr(row, key) for row in s.rows) / s.planned for s in (a, b))
    return {"a": mean_a, "b": mean_b, "difference": mean_b - mean_a, "interval": None}
