"""Tells what got worse from what only varies. docs/reference/score-command.md has the definitions."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from scipy import stats

from driveagent_ros.core.text import listed
from driveagent_ros.runlog.caveats import EMBEDDED
from driveagent_ros.runlog.conditions import SERVER
from driveagent_ros.scoring.analysis.scoresheet import Row
from driveagent_ros.scoring.analysis.statistics import CONFIDENCE, SAME_SCORE

Json = dict[str, Any]
Drives = Sequence[Row]
# Penalties for speed and for leaving the lane move a score by fractions of a point.
TOLERANCE_POINTS = 1.0
FLAKY_POINTS = 10.0
OVERALL = {"driving_score": "driving score", "success_rate": "success rate"}


def is_flaky(drives: Drives) -> bool:
    """Whether the repetitions of a route end differently."""
    scores = [row.score for row in drives]
    is_mixed = len({row.success for row in drives}) > 1
    return is_mixed or (bool(scores) and max(scores) - min(scores) > FLAKY_POINTS)


def flaky_routes(routes: Mapping[str, Drives]) -> list[Json]:
    return [
        {"route": name, "scores": [row.score for row in drives], "successes": _successes(drives)}
        for name, drives in routes.items()
        if is_flaky(drives)
    ]


def route_regressions(pairs: Mapping[str, tuple[Drives, Drives]]) -> tuple[list[Json], list[Json]]:
    """The routes that regressed, and those that are worse in B by no more than chance could explain."""
    regressed: list[Json] = []
    doubtful: list[Json] = []
    for name, (a, b) in pairs.items():
        if same := _worse_on_same_seeds(a, b):
            regressed.append({"route": name, "why": _why(*same)})
        elif _is_worse(a, b):
            is_shown = _is_always_worse(a, b) or _fails_more(a, b, len(pairs))
            (regressed if is_shown else doubtful).append({"route": name, "why": _why(a, b)})
    return regressed, doubtful


def overall_regressions(paired: Mapping[str, Json]) -> list[Json]:
    """The means whose interval lies below zero, as it does after small losses on many routes."""
    return [
        {
            "route": None,
            "why": f"The {label} fell from {each['a']:.2f} to {each['b']:.2f}, with an interval below zero",
        }
        for key, label in OVERALL.items()
        for each in [paired[key]]
        if each["interval"] and each["interval"][1] <= -SAME_SCORE
    ]


def in_words(findings: Sequence[Json]) -> list[str]:
    return [
        f"{each['why']}." if each["route"] is None else f"Route {each['route']} {each['why']}."
        for each in findings
    ]


def _is_worse(a: Drives, b: Drives) -> bool:
    return _success_share(b) < _success_share(a) or _score(b) < _score(a) - TOLERANCE_POINTS


def _worse_on_same_seeds(a: Drives, b: Drives) -> tuple[Drives, Drives] | None:
    """The drives of the seeds that both sides drove, if B is worse on them and another try would be too."""
    if not all(_is_repeatable(row.file.conditions) for row in (*a, *b)):
        return None
    shared = {*map(_seed, a)} & {*map(_seed, b)}
    a, b = ([row for row in side if _seed(row) in shared] for side in (a, b))
    return (a, b) if shared and _is_worse(a, b) else None


def _seed(row: Row) -> tuple[str | None, int]:
    return row.file.conditions.get("--seed"), row.repetition


def _is_repeatable(conditions: Mapping[str, str]) -> bool:
    return (
        conditions.get("simulator", "").startswith(EMBEDDED)
        and conditions.get("--latency") not in ("measured", "realtime")
        and SERVER not in conditions
    )


def _is_always_worse(a: Drives, b: Drives) -> bool:
    """Whether each of B's drives is worse than each of A's."""
    lost_all = _successes(a) == len(a) and not _successes(b)
    return lost_all or max(row.score for row in b) < min(row.score for row in a) - TOLERANCE_POINTS


def _fails_more(a: Drives, b: Drives, routes: int) -> bool:
    """Fisher's exact test, with Bonferroni's correction for trying it on every route."""
    table = [[_successes(side), len(side) - _successes(side)] for side in (a, b)]
    return bool(stats.fisher_exact(table, alternative="greater").pvalue < (1 - CONFIDENCE) / routes)


def _why(a: Drives, b: Drives) -> str:
    text = f"went from {_score(a):.2f} to {_score(b):.2f}"
    if max(len(a), len(b)) > 1:
        text += f", and from {_successes(a)} of {len(a)} successes to {_successes(b)} of {len(b)}"
    elif a[0].success and not b[0].success:
        text += ", and no longer succeeds"
    known = {trouble for row in a for trouble in _troubles(row)}
    new = listed(trouble for row in b for trouble in _troubles(row) if trouble not in known)
    return f"{text} (new: {new})" if new else text


def _troubles(row: Row) -> list[str]:
    return [*(entry.kind for entry in row.entries), *([] if row.completed else [row.record.status])]


def _successes(drives: Drives) -> int:
    return sum(row.success for row in drives)


def _success_share(drives: Drives) -> float:
    return _successes(drives) / len(drives)


def _score(drives: Drives) -> float:
    return fmean(row.score for row in drives)
