"""Where two drives first part."""

from pathlib import Path

import pytest

from driveagent_ros.runlog.reader import RouteLog
from driveagent_ros.runlog.schema import DecisionLine, TickLine
from driveagent_ros.scoring.analysis.divergence import divergences

GO, STOP = ("Keep Speed", "Straight"), ("Stop", "Straight")


def drive(*decisions, speed_mps=10.0, y_m=lambda _time_s: 0.0, seconds=5):
    pedals = {"yaw_rad": 0, "speed_mps": speed_mps, "throttle": 0, "steer": 0, "brake": 0}
    ticks = [
        TickLine(frame=n, time_s=n / 20, position_m=(speed_mps * n / 20, y_m(n / 20), 0), **pedals)
        for n in range(20 * seconds + 1)
    ]
    return RouteLog("r", Path(), None, None, ticks, list(decisions), [])


def decision(time_s, plan=None, trajectory=None, text="", log_only=False):
    rest = {
        "frame": round(20 * time_s),
        "mode": "text",
        "tool_calls": [],
        "latency_s": 0,
        "log_only": log_only,
    }
    return DecisionLine(time_s=time_s, plan=plan, trajectory=trajectory, text=text, **rest)


def found(a, b):
    moments = [(each.kind, each.time_s) for each in divergences(a, b)]
    assert moments == [(each.kind, each.time_s) for each in divergences(b, a)]
    return moments


def test_other_words_and_another_rate_of_deciding_are_no_divergence():
    often = drive(*(decision(n / 2, [GO] * 4, text="Clear.") for n in range(8)))
    assert found(often, drive(decision(0, [GO] * 4, text="Empty."))) == []


def test_a_later_step_differs_first_and_the_first_step_after_it():
    plans = [GO] * 4, [GO, GO, STOP, STOP], [GO, STOP, STOP, STOP], [STOP] * 4, [STOP] * 4
    a, b = drive(decision(0, [GO] * 4)), drive(*(decision(n, plan) for n, plan in enumerate(plans)))
    assert found(a, b) == [("decision", 1), ("first_step", 3)]
    assert divergences(a, b)[0].text == "In step 3, A plans (Keep Speed, Straight) and B (Stop, Straight)."


@pytest.mark.parametrize(
    ("other", "differs"),
    [
        ({"trajectory": [(0.5, 5, 0), (1.5, 15, 0.4), (3, 30, 0.4)]}, False),
        ({"trajectory": [(1, 10, 0), (2, 20, 0.6)]}, True),
        ({"plan": [GO] * 4}, True),
        ({}, True),
        ({"log_only": True}, False),
    ],
)
def test_trajectories_are_compared_at_the_same_times_as_far_as_both_reach(other, differs):
    a = drive(decision(0, trajectory=[(1, 10, 0), (2, 20, 0)]))
    assert found(a, drive(decision(0, **other))) == [("decision", 0)] * differs


@pytest.mark.parametrize("speed_mps", [0.0, 3.0, 60.0])
def test_a_faster_car_on_the_same_line_has_not_left_the_path(speed_mps):
    assert found(drive(), drive(speed_mps=speed_mps)) == [("speed", 0)]


def test_a_lane_change_parts_the_paths_once_it_is_a_metre_wide():
    assert found(drive(), drive(y_m=lambda time_s: 3.5 * (time_s >= 2))) == [("path", 2)]
    assert found(drive(), drive(y_m=lambda _time_s: 0.9)) == []


def test_what_one_side_decides_after_the_other_has_ended_is_not_compared():
    a = drive(decision(0, [GO] * 4), seconds=1)
    assert found(a, drive(decision(0, [GO] * 4), decision(2, [STOP] * 4))) == []
