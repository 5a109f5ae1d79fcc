import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driveagent_ros.agent import parser
from driveagent_ros.core.actions import Direction, Speed, Step

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)
STEPS = st.builds(Step, st.sampled_from(Speed), st.sampled_from(Direction))
TAGS = ["think_text", "think_with_tools", "description", "call_tool", "tool_name", "params", "meta actions"]
PIECES = [f"<{slash}{tag}>" for tag in TAGS for slash in ("", "/")]
PIECES += ["'Stop, Straight'", "[", "]", ",", "'", '"', "{", "}", "\ud800", "\0", "\n"]
ANSWERS = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=30).map("".join)
STOP = "'Stop, Straight'"


def plan(*steps):
    return f"<meta actions>[{', '.join(steps)}]</meta actions>"


@SEEDED
@given(ANSWERS)
def test_no_answer_raises_anything_but_no_plan(answer):
    assert parser.read_mode(answer) in ("text", "tool", None)
    assert parser.last_section(answer) in ("description", None)
    assert all(isinstance(part, str) for part in parser.read_call(answer) or ())
    with contextlib.suppress(parser.NoPlan):
        assert len(parser.read_plan(answer)) == 4


@SEEDED
@given(ANSWERS, st.tuples(STEPS, STEPS, STEPS, STEPS), st.sampled_from("'\""))
def test_the_last_plan_is_read_whatever_comes_before(noise, steps, quote):
    assert parser.read_plan(noise + plan(*(f"{quote}{step}{quote}" for step in steps))) == steps


def test_case_spacing_and_an_underscore_do_not_matter():
    answer = "<META_ACTIONS>\n[" + "'keep  speed ,left turn',\n" * 4 + "]</meta_actions>"
    assert parser.read_plan(answer) == (Step(Speed.KEEP, Direction.LEFT),) * 4


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("I would stop.", "no <meta actions>"),
        (plan(STOP, STOP, STOP), "3 steps"),
        (plan(*[STOP] * 5), "5 steps"),
        (plan(STOP, STOP, STOP, "'Fly, Straight'"), "Fly"),
        (plan(STOP, STOP, STOP, "'Straight, Stop'"), "not a speed and a direction"),
        (f"<meta actions>[{STOP}] * 4</meta actions>", "not a list of quoted steps"),
        (plan(*[STOP] * 4).removesuffix("</meta actions>"), "no <meta actions>"),
    ],
)
def test_a_bad_plan_says_why(answer, reason):
    with pytest.raises(parser.NoPlan, match=reason):
        parser.read_plan(answer)


@pytest.mark.parametrize(
    ("tag", "mode"),
    [
        ("think_text", "text"),
        ("think_no_tools", "text"),
        ("think_tool", "tool"),
        ("think_with_tools", "tool"),
    ],
)
def test_both_dialects_are_read(tag, mode):
    assert parser.read_mode(f"Sure. <{tag}>") == mode


def test_a_call_counts_only_when_it_ends_the_turn():
    call = '<call_tool>\n<tool_name> zoom </tool_name>\n<params>{"a": 1}</params>\n</call_tool>'
    assert parser.read_call(f"Look. {call}\n") == ("zoom", '{"a": 1}')
    assert parser.read_call(call + plan(*[STOP] * 4)) is None
