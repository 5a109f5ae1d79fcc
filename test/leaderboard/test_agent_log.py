"""The text and waypoints that a hosted agent logs."""

import math

import pytest

from driveagent_ros.harness.replay import replay_run

from support.command import read_log
from support.leaderboard_agents import BAD_LOGS

DRIVE = "position_m", "throttle", "steer", "brake", "fallback"


def drive_of(store):
    return [[tick[name] for name in DRIVE] for tick in read_log(store.folder, "ticks")]


def test_the_first_new_log_after_each_period_is_a_decision_and_the_run_replays(host, simulator):
    store = host("Logger", decide_every=1, max_decisions=3, traffic=True)
    decisions, ticks = read_log(store.folder, "decisions"), read_log(store.folder, "ticks")
    assert [each["frame"] for each in decisions] == [1, 22, 40]
    assert decisions[1]["text"] == "Step 22, <b>clear</b> ahead."
    assert decisions[1]["trajectory"][-1] == [2, 12, 0.8]
    assert [ticks[frame]["plan_frame"] for frame in (0, 1, 21, 22, 59)] == [None, 1, 1, 22, 40]
    (x_m, y_m, _), yaw_rad = ticks[22]["position_m"], ticks[22]["yaw_rad"]
    end_m = complex(x_m, y_m) + complex(math.cos(yaw_rad), math.sin(yaw_rad)) * (12 + 0.8j)
    assert ticks[22]["path_m"][-1][:2] == pytest.approx([end_m.real, end_m.imag], abs=0.1)
    [finding] = replay_run(store.folder, {}, simulator)
    assert finding.text == "Route demo is the same, in all 60 ticks."


def test_a_bad_log_is_named_and_changes_neither_the_drive_nor_the_caveats(host, simulator, tmp_path):
    limits = {"decide_every": 0.5, "max_decisions": len(BAD_LOGS)}
    store, plain = host("BadLogger", **limits), host("Follower", out=tmp_path / "plain", **limits)
    assert drive_of(store) == drive_of(plain)
    assert store.caveats == plain.caveats
    assert read_log(plain.folder, "decisions") == []
    decisions, notes = read_log(store.folder, "decisions"), " ".join(store.finished[0].notes)
    for decision, (_, problem) in zip(decisions, BAD_LOGS, strict=True):
        assert problem in decision["problem"] and problem in notes if problem else not decision["problem"]
    assert (decisions[0]["text"], decisions[-1]["text"]) == ("Kept.", "Only text ?")
    assert "braked" not in notes
    [finding] = replay_run(store.folder, {}, simulator)
    assert finding.text == "Route demo is the same, in all 60 ticks."
