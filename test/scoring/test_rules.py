"""The penalties of the five rule sets, worked by hand from the official tables."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driveagent_ros.core.errors import InputError
from driveagent_ros.scoring.rules import KINDS_2, OFF_LANE, RULES, SLOW, Penalty, rules_named

from support.result_files import off_lane, slow

NAMES = ["leaderboard-1.0", "leaderboard-2.0", "leaderboard-2.1", "bench2drive", "longest6"]


@pytest.mark.parametrize(
    ("kind", "message", "penalties"),
    [
        ("collisions_pedestrian", "", [0.5, 0.5, 1 / 2, 0.5, 0.5]),
        ("collisions_vehicle", "", [0.6, 0.6, 1 / 1.7, 0.6, 0.6]),
        ("collisions_layout", "", [0.65, 0.65, 1 / 1.6, 0.65, 0.65]),
        ("red_light", "", [0.7, 0.7, 1 / 1.4, 0.7, 0.7]),
        ("stop_infraction", "", [0.8, 0.8, 1 / 1.25, 0.8, 1]),
        ("scenario_timeouts", "", [1, 0.7, 1 / 1.4, 0.7, 1]),
        ("yield_emergency_vehicle_infractions", "", [1, 0.7, 1 / 1.4, 0.7, 1]),
        (SLOW, slow(25.0), [1, 0.775, 1 / 1.3, 1, 1]),
        (SLOW, slow(0.0), [1, 0.7, 1 / 1.4, 1, 1]),
        (SLOW, slow(250.0), [1] * 5),
        (OFF_LANE, off_lane(3.42, 12.5), [0.875] * 5),
        ("route_dev", "", [1] * 5),
        ("vehicle_blocked", "", [1] * 5),
        ("route_timeout", "", [1] * 5),
    ],
)
def test_one_infraction(kind, message, penalties):
    assert [RULES[name].penalty([Penalty.read(kind, message)]) for name in NAMES] == pytest.approx(penalties)


def test_2_0_multiplies_and_2_1_adds_all_but_the_off_lane_share():
    penalties = [Penalty("collisions_vehicle")] * 2 + [Penalty(OFF_LANE, 0.1), Penalty("red_light")]
    assert RULES["leaderboard-2.0"].penalty(penalties) == pytest.approx(0.9 * 0.6 * 0.6 * 0.7)
    assert RULES["leaderboard-2.1"].penalty(penalties) == pytest.approx(0.9 / (1 + 0.7 + 0.7 + 0.4))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from(NAMES), st.lists(st.builds(Penalty, st.sampled_from(KINDS_2), st.floats(0, 1))))
def test_no_infraction_helps_and_their_order_is_of_no_account(name, penalties):
    rules = RULES[name]
    assert all(0 <= factor <= 1 for factor in rules.factors(penalties))
    assert rules.penalty(penalties) == pytest.approx(rules.penalty(sorted(penalties)))


def test_an_unknown_name_is_refused_with_the_five():
    with pytest.raises(InputError, match=", ".join(NAMES)):
        rules_named("leaderboard-3")
