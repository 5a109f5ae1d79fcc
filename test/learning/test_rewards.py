"""Rewards, advantages and open-loop metrics, against cases worked by hand."""

import math

import pytest

from driveagent_ros.core.actions import Direction, Speed, make_plan
from driveagent_ros.core.messages import Thought, ToolCall
from driveagent_ros.learning.eval import metrics
from driveagent_ros.learning.train import rewards

SECTIONS = "<description>a</description><reasoning>b</reasoning><prediction>c</prediction>"
PLAN = "<meta actions>[]</meta actions>"


def plan(speeds, directions="SSSS"):
    """By initials."""
    return make_plan(
        *(
            [next(t for t in kind if t.value[0] == c) for c in said]
            for kind, said in ((Speed, speeds), (Direction, directions))
        )
    )


def thought(mode, calls=0, failed=False, speeds="AAAA"):
    call = ToolCall(name="a", params={}, text="", failed=failed)
    text = f"<think_{mode}>{SECTIONS}</think_{mode}>\n{PLAN}" if mode else PLAN
    return Thought(plan=plan(speeds), text=text, tool_calls=[call] * calls)


@pytest.mark.parametrize(
    ("predicted", "distance"),
    [("ABCD", 0), ("ABXD", 1), ("BCDA", 1 + 0.6), ("ACDX", 0.6 + 0.6), ("WXYZ", 4)],
)
def test_similarity_is_an_edit_distance_whose_leading_gaps_cost_more(predicted, distance):
    assert rewards.similarity(predicted, "ABCD") == pytest.approx(1 - distance / 4)


def test_accuracy_weighs_speed_above_direction():
    assert rewards.accuracy(plan("AAAS", "SSLL"), plan("AAAA")) == pytest.approx(0.7 * 0.75 + 0.3 * 0.5)
    assert rewards.accuracy(None, plan("AAAA")) == 0


@pytest.mark.parametrize(
    ("text", "worth"),
    [
        (f"<think_text>{SECTIONS}</think_text>\n{PLAN}", 0.4 + 3 * 0.2),
        (f"<think_tool><reasoning>b</reasoning></think_tool>{PLAN}", 0.4 + 0.2),
        (f"{SECTIONS}<think_text></think_text>{PLAN}", 0.4),
        (f"<think_text>{SECTIONS}</think_tool>{PLAN}", 0),
        (f"<think_text>{SECTIONS}</think_text> So: {PLAN}", 0),
    ],
)
def test_form_needs_a_matched_block_just_before_the_plan(text, worth):
    assert rewards.format_reward(text) == pytest.approx(worth)


def test_a_mode_that_its_behaviour_belies_costs_and_in_the_last_stage_so_does_none():
    group = [thought("tool"), thought("text", 1), thought(None), thought("tool", 1), thought("text")]
    assert rewards.tool_terms(group, [0, 0, 0, 1, 0], None) == [-0.2, -0.2, 0, 0, 0]
    assert rewards.tool_terms(group, [0, 0, 0, 1, 0], "contrast") == [-0.2, -0.2, -0.2, 0.2, 0]


@pytest.mark.parametrize(("call_cost", "term"), [(0.125, -0.075), (0.01, 0.04)])
def test_a_small_gain_pays_only_where_a_call_is_cheap(call_cost, term):
    group = [thought("text", 0), thought("tool", 1)]
    assert rewards.tool_terms(group, [0.5, 0.55], "contrast", 1, call_cost) == pytest.approx([0, term])


@pytest.mark.parametrize(
    ("kind", "progress", "score", "calls", "failed", "term"),
    [
        ("contrast", 1, 0.8, 1, False, 0.8 - 0.5 - 0.125),
        ("contrast", 1, 0.8, 2, False, 0.8 - 0.5 - 2 * 0.125),
        ("contrast", 1, 0.8, 1, True, (0.8 - 0.5 - 0.125) * 0.6),
        ("contrast", 1, 0.5, 1, True, -0.125),
        ("contrast", 1, 1.0, 1, False, 0.2),
        ("contrast", 1, 0.0, 1, False, -0.2),
        ("window", 0, 0.0, 1, False, 0.2),
        ("window", 0.25, 0.0, 1, False, 0.2 * (1 - 2 * 0.25)),
        ("window", 0.25, 0.65, 1, False, 0.65 - 0.5),
        ("window", 1, 0.45, 1, False, 0.45 - 0.5),
        ("window", 1, 0.0, 1, False, -0.2),
        ("window", 1, 1.0, 1, False, 0.2),
    ],
)
def test_a_call_is_measured_against_the_groups_call_free_mean(kind, progress, score, calls, failed, term):
    group = [thought("text"), thought("text"), thought("tool", calls, failed)]
    assert rewards.tool_terms(group, [0.4, 0.6, score], kind, progress) == pytest.approx([0, 0, term])


@pytest.mark.parametrize("kind", ["contrast", "window"])
def test_with_no_call_free_rollout_a_call_earns_nothing(kind):
    assert rewards.tool_terms([thought("tool", 1)] * 2, [0, 1], kind) == [0, 0]


def test_rarity_is_a_plans_mean_surprise_among_those_that_were_made():
    found = rewards.rarities([plan("AAAA"), plan("AAAA"), plan("SAAA"), None])
    assert found == pytest.approx([math.log(3 / 2) / 8, math.log(3 / 2) / 8, math.log(3) / 8, 0])


def test_the_total_takes_rarity_from_the_batch_and_the_contrast_from_the_group():
    groups = [[thought("text", speeds="SAAA"), thought("tool", 1)], [thought("text"), thought(None)]]
    near, rare, usual = 0.7 * 0.75 + 0.3, math.log(4) / 8, math.log(4 / 3) / 8
    first, second = rewards.rewards(groups, [plan("AAAA")] * 2, "contrast", 1, 0.1)
    assert first == pytest.approx(
        [near + 0.2 + 0.1 * near * rare, 1 + 0.2 + (1 - near - 0.125) + 0.1 * usual]
    )
    assert second == pytest.approx([1 + 0.2 + 0.1 * usual, 1 - 0.2 + 0.1 * usual])


def test_advantages_use_the_whole_groups_population_deviation():
    # The mean is 1, and the deviation the root of (1 + 0 + 0 + 1) / 4.
    unit = 1 / (math.sqrt(0.5) + 1e-4)
    assert rewards.advantages([0, 1, 1, 2]) == pytest.approx([-unit, 0, 0, unit])
    assert rewards.advantages([1.2] * 4) == pytest.approx([0] * 4, abs=1e-9)


def test_unscaled_advantages_keep_a_small_cost_small():
    assert rewards.advantages([1.2, 1.18], scales=False) == pytest.approx([0.01, -0.01])


def test_relaxed_accuracy_credits_caution_alone_and_never_a_wrong_direction():
    assert metrics.joint(plan("AKDS"), plan("AAAA"), relaxed=True) == [1, 0.5, 0.2, 0]
    assert metrics.accuracies(plan("SAKK", "SSLS"), plan("DKKK")) == {
        "first_frame": 0,
        "first_frame_relaxed": 0.5,
        "sequence": 1 / 4,
        "sequence_relaxed": (0.5 + 0 + 0 + 1) / 4,
    }
    assert set(metrics.accuracies(None, plan("SSSS")).values()) == {0}


def test_the_better_mode_is_text_on_a_tie():
    cases = [(0.5, 0.75), (0.75, 0.5), (0.5, 0.5)]
    assert [metrics.chose_well("tool", *case) for case in cases] == [True, False, False]
    assert [metrics.chose_well("text", *case) for case in cases] == [False, True, True]


def test_an_interval_resamples_whole_drives():
    values = [1] * 50 + [0] * 50
    # Of two drives, a quarter of the resamples draw the one twice, and a quarter the other.
    assert metrics.estimate(values, values) == (0.5, 0, 1, 100)
    reach = 1.96 * math.sqrt(0.25 / 100)
    assert metrics.estimate(values, range(100))[1:3] == pytest.approx((0.5 - reach, 0.5 + reach), abs=0.015)
