"""A verdict of ScenarioRunner's, as a score and in each view of it."""

from datetime import datetime

import pytest
from lxml import etree

from driveagent_ros.core.errors import InputError
from driveagent_ros.runlog.verdict import CriterionResult, Verdict
from driveagent_ros.scoring.criteria.evaluator import RouteResult
from driveagent_ros.scoring.criteria.infractions import Infraction
from driveagent_ros.scoring.results import faults, is_success, route_record
from driveagent_ros.scoring.rules import SCENARIO_RUNNER
from driveagent_ros.scoring.verdicts import with_verdict

from support.result_files import figures, invoked, save

RAN_A_LIGHT = RouteResult("", 3.0, (Infraction("red_light", "A light", 20),), 3000.0, 100, SCENARIO_RUNNER)


def verdict(*statuses, optional=False, has_timed_out=False, is_stopped=False):
    criteria = [
        CriterionResult(name=f"Test{n}", status=status, actual="1", expected="0", optional=optional, time_s=2)
        for n, status in enumerate(statuses)
    ]
    return Verdict.of(criteria, "Agent crashed" if is_stopped else "the scenario", has_timed_out, is_stopped)


def record_of(found, route="a", driven_m=40.0):
    return route_record(
        0, route, "Gridford", "", with_verdict(RAN_A_LIGHT, found, driven_m), datetime.now(), 1.0
    )


@pytest.mark.parametrize(
    ("found", "result", "status", "score"),
    [
        (verdict("SUCCESS"), "SUCCESS", "Completed", 100),
        (verdict("SUCCESS", "ACCEPTABLE"), "ACCEPTABLE", "Completed", 100),
        (verdict("FAILURE", optional=True), "SUCCESS", "Completed", 100),
        (verdict("FAILURE", "ACCEPTABLE"), "FAILURE", "Failed - Test0", 0),
        (verdict("SUCCESS", "RUNNING", has_timed_out=True), "FAILURE", "Failed - Test1", 0),
        (verdict("SUCCESS", has_timed_out=True), "TIMEOUT", "Failed - Scenario timed out", 0),
        (verdict("SUCCESS", is_stopped=True), "STOPPED", "Failed - Agent crashed", 0),
    ],
)
def test_the_criteria_alone_decide(found, result, status, score):
    record = record_of(found)
    assert (found.result, record["status"], record["scores"]["score_composed"]) == (result, status, score)
    assert is_success(record) == (not faults(record)) == bool(score)
    assert record["infractions"]["red_light"] == ["A light"] and record["meta"]["route_length"] == 40


def test_score_and_junit_give_the_verdicts(tmp_path):
    records = [record_of(verdict("SUCCESS"), "good"), record_of(verdict("SUCCESS", "FAILURE"), "bad")]
    path = save(tmp_path / "results.json", records, rules="scenario-runner")
    found = figures("score", path, "--junit", tmp_path / "junit.xml")
    assert (found["driving_score"], found["caveats"]) == (50, [])
    bad, good = sorted(
        etree.parse(tmp_path / "junit.xml").iter("testcase"), key=lambda case: case.get("name")
    )
    assert good.find("failure") is None and "Verdict: SUCCESS" in good.findtext("system-out")
    assert "Test1: FAILURE (actual 1, expected 0)" in bad.findtext("failure")
    with pytest.raises(InputError, match="cannot be scored under bench2drive"):
        invoked("score", path, "--rules", "bench2drive")


def test_two_drives_of_a_scenario_compare_however_far_each_got(tmp_path):
    a, b = (
        save(
            tmp_path / f"{status}.json", [record_of(verdict(status), driven_m=far_m)], rules="scenario-runner"
        )
        for status, far_m in (("SUCCESS", 200.0), ("FAILURE", 20.0))
    )
    assert figures("compare", a, b)["paired"] == 1
