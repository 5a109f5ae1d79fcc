"""`driveagent compare`."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from driveagent_ros.core.errors import InputError

from support.result_files import figures, printed, record, save


@pytest.fixture
def pair(tmp_path):
    return lambda a, b, planned_b=None: (
        save(tmp_path / "a.json", a),
        save(tmp_path / "b.json", b, planned_b),
    )


def completing(*percents):
    return [record(n, completion=percent) for n, percent in enumerate(percents)]


def test_pairing_finds_a_gain_far_smaller_than_the_spread_between_routes(pair):
    paths = pair(completing(10, 40, 70, 96), completing(12, 44, 76, 100)[::-1])
    found = figures("compare", *paths)
    # Differences 2, 4, 6 and 4; Student's t for 3 degrees of freedom is 3.1824.
    reach = 3.1824 * (8 / 3) ** 0.5 / 2
    assert found["driving_score"] == {
        "a": 54,
        "b": 58,
        "difference": 4,
        "interval": approx([4 - reach, 4 + reach], abs=1e-3),
    }
    assert [found[key] for key in ("better", "worse", "successes_gained", "successes_lost")] == [4, 0, 1, 0]
    assert "B has the higher driving score" in printed("compare", *paths)
    assert "A has the higher driving score" in printed("compare", *paths[::-1])


def test_gains_and_losses_that_cancel_show_nothing(pair):
    assert "includes zero" in printed("compare", *pair(completing(10, 90, 50), completing(90, 20, 50)))


def test_a_route_that_one_run_lost_is_zero_and_one_that_it_never_planned_is_left_out(pair):
    lost = figures("compare", *pair(completing(100, 80), completing(100), planned_b=2))
    assert (lost["paired"], lost["driving_score"]["b"], lost["routes"][0]["status_b"]) == (2, 50, "Missing")
    other = figures("compare", *pair(completing(100, 80), completing(100)))
    assert (other["paired"], other["driving_score"]["interval"]) == (1, None)
    assert other["notes"] == ["Only in A, and left out: 1."]


def test_repetitions_make_one_pair(pair):
    found = figures("compare", *pair([record(0, 1, 20), record(0, 1, 40, rep=1)], completing(50)))
    assert (found["paired"], found["driving_score"]["difference"]) == (1, 20)


def test_a_clean_run_takes_the_rules_of_the_other(pair):
    paths = pair([record(0, schema="2.x")], [record(0, 1 / 1.4, schema="2.x", red_light=1)])
    assert figures("compare", *paths)["rules"] == "leaderboard-2.1"


def test_different_rules_need_one_named(pair):
    paths = pair(*([record(0, penalty, schema="2.x", red_light=1)] for penalty in (0.7, 1 / 1.4)))
    with pytest.raises(InputError, match="different rules"):
        figures("compare", *paths)
    assert figures("compare", *paths, "--rules", "bench2drive")["driving_score"]["difference"] == approx(0)


@pytest.mark.parametrize("other", [record(1), record(0, length_m=900)])
def test_no_route_in_common_is_refused(pair, other):
    with pytest.raises(InputError, match="no route in common"):
        figures("compare", *pair([record(0)], [other]))


def test_two_public_runs_pair_on_all_220_routes(public_data):
    paths = (public_data / "results" / f"b2d_{name}.json" for name in ("blue_merged_run1", "pdm_lite_merged"))
    found = figures("compare", *paths)
    assert found["paired"] == 220
    assert found["driving_score"]["difference"] == approx(97.0158 - 90.4396, abs=1e-3)


def repeated(*routes):
    return [record(n, completion=p, rep=rep) for n, each in enumerate(routes) for rep, p in enumerate(each)]


def test_routes_whose_repetitions_end_differently_are_flaky(pair):
    paths = pair(repeated((100, 100), (50, 55)), repeated((100, 99), (20, 60)))
    assert figures("compare", *paths)["flaky"] == {
        "a": [],
        "b": [
            {"route": "0", "scores": [100, 99], "successes": 1},
            {"route": "1", "scores": [20, 60], "successes": 0},
        ],
    }
    said = printed("compare", *paths)
    assert "No route is flaky in A's 2" in said and "Flaky in B: 0 (99 to 100, 1 of 2 succeed), 1 (20" in said
    assert "Neither run has repetitions" in printed("compare", *pair(completing(10), completing(90)))


def test_the_routes_that_would_settle_a_gap_are_those_of_the_textbook(pair):
    # Differences of 15, 5 and -5 have an effect size of 0.5, for which a paired t test needs 34 pairs.
    paths = pair(completing(50, 50, 50), completing(65, 55, 45))
    found = figures("compare", *paths)["drives_to_settle"]
    assert (found["more_routes"], found["more_drives"], found["more_repetitions"]) == (31, 62, None)
    assert "31 more route(s)" in found["text"] and "power of 80 %" in found["text"]
    assert found["text"] in printed("compare", *paths)


def test_the_repetitions_that_are_asked_for_settle_the_gap_four_times_in_five(pair):
    random, routes, gap, noise = np.random.default_rng(0), 30, 1.0, 5.0
    # Two repetitions with that variance, and differences with exactly the spread that follows from it.
    reach, swing = noise / 2**0.5, noise * ((routes - 1) / routes) ** 0.5
    means = [50] * routes, [50 + gap + swing * (-1) ** n for n in range(routes)]
    paths = pair(*(repeated(*[(mean - reach, mean + reach) for mean in side]) for side in means))
    more = figures("compare", *paths)["drives_to_settle"]["more_repetitions"]
    a, b = (random.normal(mean, noise, (2000, routes, 2 + more)).mean(axis=2) for mean in (50, 50 + gap))
    assert (stats.ttest_rel(a, b, axis=1).pvalue < 0.05).mean() == approx(0.8, abs=0.04)


def test_repetitions_cannot_settle_a_gap_that_varies_by_route(pair):
    paths = pair(repeated(*[(50, 51)] * 3), repeated((65, 66), (55, 56), (45, 46)))
    found = figures("compare", *paths)["drives_to_settle"]
    assert (found["more_routes"], found["more_drives"], found["more_repetitions"]) == (31, 124, None)


@pytest.mark.parametrize(
    ("b", "planned", "more", "said"),
    [
        ((60, 60), 2, 0, "is settled"),
        ((40, 60), 2, None, "no gap"),
        ((10, 90.1), 2, None, "too small"),
        ((60,), 1, None, "two routes or more"),
        ((60,), 2, None, "no score"),
    ],
)
def test_where_no_count_of_drives_applies_the_reason_is_given(pair, b, planned, more, said):
    found = figures("compare", *pair(completing(50, 50), completing(*b), planned))["drives_to_settle"]
    assert found["more_drives"] == more and said in found["text"]
