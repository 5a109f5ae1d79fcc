"""Timed waypoints: which are refused, and how closely the rest are driven."""

import math

import numpy as np
import pytest
from pydantic import ValidationError

from driveagent_ros.control.controller import Controller
from driveagent_ros.core.messages import Decision, PlanMessage, PolicyInfo, Thought
from driveagent_ros.core.trajectory import SlipDetector
from driveagent_ros.episode.driver import Driver

from support.closed_loop import drive as drive
from support.closed_loop import near

TIMES_S = np.arange(1, 9) / 2


def along(x_m, y_m=0.0, times_s=TIMES_S):
    return np.column_stack(np.broadcast_arrays(times_s, x_m, y_m))


def arc(radius_m, speed_mps):
    turned_rad = speed_mps * TIMES_S / radius_m
    return along(radius_m * np.sin(turned_rad), radius_m * (1 - np.cos(turned_rad)))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "no waypoint"),
        (along(5 * TIMES_S)[:, 1:], "each lacks its time"),
        (along(5 * TIMES_S)[None], "batch dimension"),
        ([(0.5, 1, 0), (1, 2)], "not a list of"),
        ("ahead", "not a list of"),
        (along(math.nan), "NaN"),
        (along(5 * TIMES_S)[::-1], "do not rise"),
        (along(5 * TIMES_S)[:, [2, 1, 0]], "is the order"),
        (along(5 * TIMES_S, times_s=1000 * TIMES_S), "in seconds"),
        (along(500 * TIMES_S), "in metres"),
        (along(1e308 * np.cos(TIMES_S * math.tau)), "in metres"),
        (along(300 + 5 * TIMES_S, -120), "map's frame"),
        (along(0.1, 5 * TIMES_S), "swapped"),
        (along(-5 * TIMES_S), "backwards"),
        (along([5, 10, 15, 20, 15, 10, 5, 0]), "doubles back"),
        (along(1, times_s=np.arange(1, 500) / 100), "more than 400"),
    ],
)
def test_a_trajectory_that_no_car_could_follow_is_dropped_with_its_likely_cause(rows, cause):
    thought = Thought(trajectory=rows)
    assert not thought.has_plan and cause in thought.problem


@pytest.mark.parametrize(
    "rows",
    [
        arc(4.0, 3.0),
        arc(-6.0, 5.0),
        along(*np.random.default_rng(0).normal(0, 0.2, (2, 8))),
        along(40 * TIMES_S),
        along(5 * TIMES_S, 1.5, TIMES_S - 0.5),
        [(2, 10, 0)],
    ],
    ids=["U-turn", "tight right", "jitter at a stand", "motorway", "from the lane's middle", "one waypoint"],
)
def test_a_trajectory_that_a_car_could_follow_is_kept_as_it_is_over_json(rows):
    message = PlanMessage(episode="", frame=0, trajectory=rows)
    assert np.array_equal(PlanMessage.model_validate_json(message.model_dump_json()).trajectory, rows)


def test_an_answer_has_one_kind_of_plan():
    with pytest.raises(ValidationError, match="plan is missing"):
        Thought(text="None.")
    with pytest.raises(ValidationError, match="both"):
        Thought(plan=[("Stop", "Straight")] * 4, trajectory=along(0))


class Waypoints(Driver):
    """Gives the real controller the waypoints that a function makes of each tick."""

    profile = PolicyInfo(policy="waypoints")

    def __init__(self, rows_at):
        self._rows_at = rows_at

    def begin(self, briefing):
        self._controller = Controller(briefing)

    def step(self, frame):
        tick, decision = frame.tick, None
        if tick.decision_due:
            decision = Decision(
                episode=tick.episode, frame=tick.frame, time_s=tick.time_s, trajectory=self._rows_at(tick)
            )
            self._controller.accept(decision.plan_message())
        return self._controller.step(tick), decision


def test_one_trajectory_is_driven_to_its_place_on_time_and_then_goes_stale(drive):
    def shift_m(x_m):
        return 0.4 * (1 - np.cos(np.pi * np.minimum(x_m / 12, 1)))

    log = drive("straight", Waypoints(lambda _: along(TIMES_S**2, shift_m(TIMES_S**2))), 6, decide_every=6)
    start_m = log.at(0)["along_m"]
    for time_s in (1, 2, 3, 3.5):
        row = log.at(time_s)
        assert (row["along_m"] - start_m, row["speed_mps"]) == (near(time_s**2, 0.15), near(2 * time_s, 0.2))
        assert row["left_m"] == near(shift_m(time_s**2), 0.1)
    assert (log.at(3.95)["fallback"], log.at(4)["fallback"], log.at(5.5)["speed_mps"]) == (
        None,
        "stale plan",
        0,
    )


def test_a_late_trajectory_stays_where_it_was_decided(drive):
    def rows_at(tick):
        """To a stand at 12 m from the start, by a clock that began with the drive."""
        start = rows_at.__dict__.setdefault("start_m", tick.ego.position_m)
        goal_m = 6 * (1 - np.cos(np.pi * np.clip((tick.time_s + TIMES_S - 1) / 5, 0, 1)))
        return along(goal_m - math.dist(start, tick.ego.position_m))

    log = drive("straight", Waypoints(rows_at), 5, latency=1.0)
    assert log.at(0.95)["fallback"] == "no plan"
    assert (log.rows[-1]["along_m"] - log.at(0)["along_m"], log.rows[-1]["speed_mps"]) == (near(12, 0.3), 0)


def test_it_corrects_nothing_and_a_standing_cars_jitter_moves_nothing(drive):
    off_the_road = drive("straight", Waypoints(lambda _: arc(-10.0, 4.0)), 4)
    assert off_the_road.rows[-1]["left_m"] < -4
    rng = np.random.default_rng(0)
    standing = drive("straight", Waypoints(lambda _: along(*rng.normal(0, 0.02, (2, 8)))), 3)
    assert max(standing.column("speed_mps")) == 0


@pytest.mark.parametrize("route", ["lane-change", "crossing"])
def test_the_expert_drives_as_well_by_trajectories(drive, route):
    by_tokens, by_waypoints = (
        drive(route, "expert", output=output) for output in ("meta-actions", "trajectory")
    )
    assert (by_waypoints.route_result.score, by_waypoints.kinds) == (100, [])
    assert set(by_waypoints.column("manoeuvre")) == {"none"}
    assert len(by_waypoints.rows) == pytest.approx(len(by_tokens.rows), rel=0.1)


@pytest.mark.parametrize(
    ("rows_at", "suspicion"),
    [
        (lambda _: [(5.0 * n, 0.1, 0.0) for n in (1, 2)], "(x, y, z)"),
        (lambda now_s: [(now_s + n, 5.0 * n, 0.0) for n in (1, 2)], "count from the decision"),
        (lambda _: [(4.0, 20.0, 0.0)], None),
        (lambda now_s: [(n, n * max(now_s - 2, 0) * 3, 0.0) for n in (1, 2)], None),
    ],
)
def test_a_slip_that_shows_only_over_a_drive_is_named(rows_at, suspicion):
    slips = SlipDetector()
    for step in range(7):
        slips.note(tuple(rows_at(step / 2)), step / 2)
    assert suspicion in slips.suspicion if suspicion else slips.suspicion is None
