"""Scores a drive by ScenarioRunner's verdict: 100 if it has passed, and otherwise 0."""

from dataclasses import replace

from driveagent_ros.core.clock import ticks
from driveagent_ros.runlog.verdict import Verdict
from driveagent_ros.scoring.criteria.evaluator import FINISHED, RouteResult
from driveagent_ros.scoring.criteria.infractions import Infraction
from driveagent_ros.scoring.rules import FAILED_CRITERION


def with_verdict(result: RouteResult, verdict: Verdict, driven_m: float) -> RouteResult:
    """Our own criteria's infractions stay in the result, and cost nothing."""
    if verdict.result == "STOPPED":
        status = f"Failed - {verdict.ended_by}"
        return replace(result, status=status, completion_percent=0.0, length_m=driven_m, verdict=verdict)
    failed = {each.name: each for each in verdict.criteria if each.fails}
    entries = [
        Infraction(FAILED_CRITERION, each.in_words, min(ticks(each.time_s or 0.0), result.ticks))
        for each in verdict.criteria
        if each.fails
    ]
    if verdict.result == "TIMEOUT":
        entries.append(Infraction(FAILED_CRITERION, "The scenario timed out", result.ticks))
    return replace(
        result,
        status=FINISHED if verdict.has_passed else f"Failed - {', '.join(failed) or 'Scenario timed out'}",
        completion_percent=100.0,
        infractions=tuple(sorted([*result.infractions, *entries], key=lambda entry: entry.frame)),
        length_m=driven_m,
        verdict=verdict,
    )
