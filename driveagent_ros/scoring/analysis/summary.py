"""The metrics of a whole scoresheet, as `driveagent score --json` prints them."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from driveagent_ros.scoring.analysis import logs
from driveagent_ros.scoring.analysis.abilities import RouteFacts, abilities
from driveagent_ros.scoring.analysis.merging import BENCH2DRIVE_ROUTES
from driveagent_ros.scoring.analysis.scoresheet import Row, Scoresheet
from driveagent_ros.scoring.analysis.statistics import spread
from driveagent_ros.scoring.rules import BENCH2DRIVE, OFF_LANE, SLOW, Penalty, metres_in, percent_in

Json = dict[str, Any]
MAX_EFFICIENCY_PERCENT = 1000


def summarise(
    sheet: Scoresheet, facts: Mapping[str, RouteFacts] | None = None, metrics_dir: Path | None = None
) -> Json:
    rows, planned = sheet.rows, sheet.planned
    figures: Json = {
        "rules": sheet.rules_name,
        "recorded_under": [rules.name for rules in sheet.recorded_under],
        "planned": planned,
        "scored": len(rows),
        "missing": sheet.missing,
        "missing_routes": _missing_routes(sheet),
        "driving_score": sheet.driving_score,
        "success_rate": 100 * sum(row.success for row in rows) / planned,
        "successes": sum(row.success for row in rows),
        "completed": sum(row.completed for row in rows),
        "route_completion": sum(row.completion for row in rows) / planned,
        "infraction_penalty": fmean(row.penalty for row in rows) if rows else None,
        **_repetitions(sheet),
        **_infractions(sheet),
    }
    if SLOW in sheet.rules.costs:
        others = [[Penalty.read(e.kind, e.message) for e in row.entries if e.kind != SLOW] for row in rows]
        points = (row.completion * sheet.rules.penalty(each) for row, each in zip(rows, others, strict=True))
        figures["driving_score_without_min_speed"] = sum(points) / planned
    if sheet.rules_name == BENCH2DRIVE.name:
        figures |= abilities(rows, {**(facts or {}), **logs.route_facts(rows)})
        # The other evaluators log a speed only where it is low.
        figures["efficiency"] = _efficiency(rows) if sheet.recorded_under == [BENCH2DRIVE] else None
    if sheet.rules_name == BENCH2DRIVE.name or metrics_dir:
        figures |= logs.comfort(rows, metrics_dir)
    notes = [*sheet.notes, *_notes(sheet, figures["driving_score"])]
    return figures | {
        "not_rejudged": sheet.not_rejudged,
        "notes": notes,
        "caveats": [*notes, *(f"Not re-judged: {limit}" for limit in sheet.not_rejudged)],
        "routes": [_route(row) for row in rows],
    }


def _missing_routes(sheet: Scoresheet) -> list[str] | None:
    if sheet.planned_routes is None:
        return sheet.unfinished_routes if len(sheet.unfinished_routes) == sheet.missing else None
    found = {(row.route, row.repetition) for row in sheet.rows}
    repetitions = {row.repetition for row in sheet.rows} or {0}
    return [route for route in sheet.planned_routes if any((route, n) not in found for n in repetitions)]


def _repetitions(sheet: Scoresheet) -> Json:
    numbers = sorted({row.repetition for row in sheet.rows})
    if len(numbers) < 2:
        return {}
    groups = [[row.score for row in sheet.rows if row.repetition == number] for number in numbers]
    routes = max(sheet.planned / len(numbers), *map(len, groups))
    scores = [sum(group) / routes for group in groups]
    return {"repetitions": spread(scores)}


def _infractions(sheet: Scoresheet) -> Json:
    rows = sheet.rows
    kinds = [kind for kind in sheet.rules.kinds if not sheet.rules.is_log(kind)]
    counts = {kind: sum(row.count(kind) for row in rows) for kind in kinds}
    driven_km = sum(row.driven_km for row in rows)
    off_lane = [entry.message for row in rows for entry in row.entries if entry.kind == OFF_LANE]
    figures: Json = {
        "driven_km": driven_km,
        "off_lane_km": sum(map(metres_in, off_lane)) / 1000,
        "infractions": counts,
        "infractions_per_km": {kind: n / driven_km if driven_km else None for kind, n in counts.items()},
    }
    if sheet.rules.schema == "1.0":
        figures["sum_of_route_rates_as_in_1.0"] = {
            kind: sum(row.count(kind) / row.driven_km for row in rows if row.driven_km) for kind in kinds
        }
    return figures


def _efficiency(rows: list[Row]) -> float | None:
    means = []
    for row in rows:
        percents = map(percent_in, row.record.infractions.get(SLOW, []))
        if kept := [p for p in percents if p is not None and p <= MAX_EFFICIENCY_PERCENT]:
            means.append(fmean(kept))
    return fmean(means) if means else None


def _notes(sheet: Scoresheet, driving_score: float) -> list[str]:
    notes = []
    [first, *others] = sheet.files
    as_recorded = sheet.recorded_under == [sheet.rules] and not others
    if as_recorded and first.merged_score is not None and abs(first.merged_score - driving_score) > 0.01:
        notes.append(f"The file itself states a driving score of {first.merged_score:.2f}.")
    if sheet.rules_name == BENCH2DRIVE.name and sheet.planned % BENCH2DRIVE_ROUTES:
        notes.append(f"Published Bench2Drive scores are over {BENCH2DRIVE_ROUTES} routes.")
    return notes


def _route(row: Row) -> Json:
    return {
        "route": row.route,
        "repetition": row.repetition,
        "town": row.record.town_name,
        "scenario": row.scenario or None,
        "status": row.record.status,
        "success": row.success,
        "completion": row.completion,
        "penalty": row.penalty,
        "score": row.score,
        "recorded_score": row.record.scores.score_composed,
        "length_m": row.record.meta.route_length,
        "duration_s": row.record.meta.duration_game,
        "explanation": row.explanation(),
        "infractions": [asdict(entry) for entry in row.entries],
        "file": str(row.file.path),
    }
