import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driveagent_ros.agent import parser, plan_parser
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
def test_a_plan_is_read_whatever_the_model_thought_first(noise, steps, quote):
    answer = f"<think>{noise}{plan(*[STOP] * 4)}</think>" + plan(*(f"{quote}{s}{quote}" for s in steps))
    assert parser.read_plan(answer) == steps


def test_case_spacing_and_an_underscore_do_not_matter():
    answer = "<META_ACTIONS>\n[" + "'keep  speed ,left turn',\n" * 4 + "]</meta_actions>"
    assert parser.read_plan(answer) == (Step(Speed.KEEP, Direction.LEFT),) * 4


MEANT = ["Accelerate, Straight", "Keep Speed, Left Turn", "Decelerate, Right Turn", "Stop, Straight"]
PAIRS = [step.split(", ") for step in MEANT]
OTHER = ["Stop, Straight"] * 4


def tagged(body):
    return f"<meta actions>{body}</meta actions>"


def each(form, joint="\n", pairs=PAIRS):
    return joint.join(
        form.format(s=speed, d=direction, n=n + 1, a=2 * n, b=2 * n + 2)
        for n, (speed, direction) in enumerate(pairs)
    )


LISTS = [
    str(MEANT),
    json.dumps(MEANT, indent=2),
    json.dumps(PAIRS),
    json.dumps(PAIRS, indent=1),
    str(list(map(tuple, PAIRS))),
    json.dumps([{"speed": s, "direction": d} for s, d in PAIRS]),
    json.dumps([{"step": n, "direction": d, "speed": s} for n, (s, d) in enumerate(PAIRS)], indent=2),
    json.dumps([{"speed": s, "direction": d, "reason": "The road is clear."} for s, d in PAIRS]),
    json.dumps({"speed": [s for s, _ in PAIRS], "direction": [d for _, d in PAIRS]}),
    json.dumps({f"step_{n + 1}": step for n, step in enumerate(MEANT)}),
    json.dumps({"meta_actions": MEANT}),
    str(MEANT).upper().replace("P S", "P_S").replace("T T", "T_T"),
    str(["Speed Up, Go Straight", "Maintain Speed, Turn Left", "Slow Down, Turn Right", "Halt, Forward"]),
    str(["Accelerate, Keep Straight", "Keep, Left", "Reduce speed, Right", "Full stop, Straight ahead"]),
    str(["accelerate,straight", "KeepSpeed,LeftTurn", "decelerate,right-turn", "stop,follow the lane"]),
    "[" + each("\u2018{s}, {d}\u2019", ", ") + "]",
    "[" + each("\u201c{s}, {d}\u201d", ", ") + ",]",
    "[" + each("{s}, {d}", ", ") + "]",
    "[" + each('\\"{s}, {d}\\"', ", ") + "]",
    "[\n" + each("  '{s}, {d}',  # to pass the parked van") + "\n]",
    f"```python\n{MEANT}\n```",
    f"`{MEANT}`",
    f"**{MEANT}**",
    each("'{s}, {d}'", ", "),
    each("{s}, {d}", "; "),
    each("({s}, {d})", " -> "),
    each("[{s}, {d}]"),
    each("{s}, {d}"),
    each("{s} and {d}", "\r\n"),
    each("{n}. {s}, {d}"),
    each("{n}) {s} - {d}", "\n\n"),
    each("- {s} / {d}"),
    each("* **{s}**, **{d}**"),
    each("\u2022 {s} ({d})"),
    each("**Step {n}:** {s}, {d}."),
    each("Step {n} ({a}\u2013{b} s): {s}, {d}"),
    each("t={a}s: {s}, {d}"),
    each("{n}. {s}, {d} (well before the stop line)"),
    each("{n}. **{s}, {d}** \u2014 the way is clear"),
    each("- speed: {s}\n  direction: {d}"),
    each("<step>{s}, {d}</step>"),
    "| Step | Speed | Direction |\n|---|---|---|\n" + each("| {n} | {s} | {d} |"),
    "| Time | Speed | Direction | Why |\n|:-|:-|:-|:-|\n" + each("| {a}-{b}s | {s} | {d} | open road |"),
    f"Here is my plan:\n{MEANT}",
]
FRAMES = [
    "<meta actions>{}</meta actions>",
    "<Meta_Actions>\n{}\n</Meta_Actions>\nI hope that this helps. If you need more, ask.",
    "<meta-actions>{}</meta-action>",
    "&lt;meta actions&gt;{}&lt;/meta actions&gt;",
    "[meta actions]{}[/meta actions]",
    "I will not turn back.\n<meta actions>\n{}",
    "The light is not red, so I go straight.\n\n**Meta actions:**\n{}\n\nThat keeps the car safe.",
    "<answer>\n{}\n</answer>",
    "{}",
]


@pytest.fixture
def recorded(public_data):
    return json.loads((public_data / "cases" / "answers.json").read_text())


def test_the_recorded_answers_are_read(recorded):
    assert recorded["plans"]
    for answer in recorded["plans"]:
        assert parser.read_plan(answer) == (Step(Speed.ACCELERATE, Direction.STRAIGHT),) * 4, answer


def test_the_recorded_answers_without_one_plan_are_refused_with_their_cause(recorded):
    for answer, reason in zip(recorded["refused"], ["3 steps", plan_parser.NO_PLAN], strict=True):
        with pytest.raises(parser.NoPlan, match=reason):
            parser.read_plan(answer)


@pytest.mark.parametrize("listed", LISTS)
def test_an_ordinary_list_is_read_in_any_frame(listed):
    for frame in FRAMES:
        assert list(map(str, parser.read_plan(frame.format(listed)))) == MEANT, frame


@pytest.mark.parametrize(
    "answer",
    [
        f"The form is {tagged(['SPEED, DIRECTION'] * 4)}, so: {tagged(MEANT)}",
        f"{tagged(MEANT)} That is the form {tagged('[...]')} that you asked for.",
        f"I end with <meta actions> and stop. {tagged(MEANT)}",
        f"{tagged(MEANT)} Once more: {tagged(MEANT)}",
        f"<think>Perhaps {tagged(OTHER)}. No.</think>{tagged(MEANT)}",
        f"Perhaps {tagged(OTHER)}. No.</think>{tagged(MEANT)}",
        f"<think>All is clear.</think_text>{tagged(MEANT)}",
        f"[THINK]{tagged(OTHER)}[/THINK]{MEANT}",
        f"<think_text><reasoning>Not {tagged(OTHER)}.</reasoning></think_text>{tagged(MEANT)}",
        f"<think_text><reasoning>Go.</reasoning>{tagged(MEANT)}</think_text>",
        f"My last plan was {OTHER}.\n{tagged(MEANT)}",
        f"Plan: {each('{s}, {d}', '; ')}",
        json.dumps({"reasoning": "I need not stop", "plan": MEANT}),
        "1. The road is clear.\n2. I may turn left.\n\nPlan:\n" + each("{n}. {s}, {d}"),
        tagged(MEANT) + "\n\nWhy:\n- Accelerate, since the road is clear\n- Stop at the line",
    ],
)
def test_what_is_not_the_plan_is_passed_over(answer):
    assert list(map(str, parser.read_plan(answer))) == MEANT


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("", parser.EMPTY),
        (f"<think>{tagged(MEANT)}</think>", parser.ONLY_THINKING),
        (f"<think>{tagged(MEANT)} or rather", parser.ONLY_THINKING),
        (f"<reasoning>{MEANT}</reasoning>", plan_parser.NO_PLAN),
        (tagged(["SPEED, DIRECTION"] * 4), plan_parser.NO_PLAN),
        ("I see " + each("a car {s} {d}", ", a bus and "), plan_parser.NO_PLAN),
        (plan(*[STOP] * 5), "5 steps"),
        (each("{n}. {s}, {d}", pairs=PAIRS[:3]), "3 steps"),
        (each("- {s}, {d}", pairs=PAIRS + PAIRS[:1]), "5 steps"),
        (tagged(f"[{STOP}] * 4"), "1 steps"),
        (tagged(MEANT) + " Rather: " + tagged(OTHER[:3]), "3 steps"),
        (plan(STOP, STOP, STOP, "'Fly, Straight'"), plan_parser.BAD_STEP),
        (plan(STOP, STOP, STOP, "'Brake, Straight'"), plan_parser.BAD_STEP),
        (plan(STOP, STOP, STOP, "'Keep Left'"), plan_parser.BAD_STEP),
        (plan(STOP, STOP, STOP, "'Straight, Stop'"), plan_parser.BAD_STEP),
        (plan(STOP, STOP, STOP, "'Stop/Decelerate, Straight'"), plan_parser.BAD_STEP),
        (plan("'Stop'", *["'Straight, Stop'"] * 3, "'Straight'"), plan_parser.BAD_STEP),
        (tagged([*MEANT, "Reverse, Back"]), plan_parser.BAD_STEP),
        (each("{n}. {s}, {d}") + "\n5. Reverse", plan_parser.BAD_STEP),
        ("- Reverse, Straight\n" + each("- {s}, {d}"), plan_parser.BAD_STEP),
        (tagged(each("{n}. {s}, {d}").replace("2.", "3.", 1)), plan_parser.BAD_NUMBERS),
        (tagged(each("{s}, {d}") + " * 2"), plan_parser.BAD_NUMBERS),
        (tagged(each("{s}, {d} (5 s)")), plan_parser.BAD_NUMBERS),
        (plan(STOP, STOP, STOP, "'Stop or Decelerate, Straight'"), plan_parser.HEDGED),
        (plan(STOP, STOP, STOP, "'Do not Accelerate, Straight'"), plan_parser.HEDGED),
        (tagged(each("{n}. {s}, {d} (if the light is green)")), plan_parser.HEDGED),
        (tagged(each("- ~~{s}, {d}~~")), plan_parser.HEDGED),
        (tagged(f"Never {MEANT}"), plan_parser.HEDGED),
        (f"I must not do this:\n{each('{n}. {s}, {d}')}", plan_parser.HEDGED),
        (f"For example: {MEANT}", plan_parser.HEDGED),
        (f"{MEANT}, unless the child runs out.", plan_parser.HEDGED),
        (f"{tagged(MEANT)} or {tagged(OTHER)}", plan_parser.HEDGED),
        (f"{tagged(MEANT)} Or else I stop.", plan_parser.HEDGED),
        (tagged([*MEANT, "..."]), plan_parser.NO_PLAN),
        (f"{tagged(MEANT)}\n{tagged(OTHER)}", plan_parser.TWO_PLANS),
        (f"{tagged(MEANT)}\nMy final answer is {OTHER}", plan_parser.TWO_PLANS),
        (f"First: {MEANT}\nSecond: {OTHER}", plan_parser.TWO_PLANS),
    ],
)
def test_an_answer_without_one_plan_is_refused_with_its_cause(answer, reason):
    with pytest.raises(parser.NoPlan, match=reason):
        parser.read_plan(answer)


def test_an_answer_that_was_cut_off_needs_a_closed_plan():
    whole = f"<think>{tagged(OTHER)}</think>{tagged(MEANT)} And"
    for length in range(len(whole)):
        if length > whole.rindex("]"):
            assert list(map(str, parser.read_plan(whole[:length], is_cut_off=True))) == MEANT
        else:
            with pytest.raises(parser.NoPlan, match="--max-tokens"):
                parser.read_plan(whole[:length], is_cut_off=True)
    with pytest.raises(parser.NoPlan, match="--max-tokens"):
        parser.read_plan(each("{n}. {s}, {d}"), is_cut_off=True)


CALL = '<call_tool><tool_name>zoom</tool_name><params>{"a": 1}</params></call_tool>'


@pytest.mark.parametrize(
    ("text", "turn"),
    [
        (f"{CALL}<tool_result>made up</tool_result>{tagged(MEANT)}", CALL),
        (CALL.removesuffix("</call_tool>"), CALL),
        (f"<think>I might say {CALL}.</think>{tagged(MEANT)}", None),
        (f"<think>{tagged(MEANT)}</think>{CALL} More.", f"<think>{tagged(MEANT)}</think>{CALL}"),
        (f"I need no <call_tool>...</call_tool>. {tagged(MEANT)}", None),
        (tagged(MEANT) + CALL, tagged(MEANT)),
    ],
)
def test_a_turn_ends_at_its_first_real_call(text, turn):
    assert parser.end_turn(text) == (turn or text)


@pytest.mark.parametrize(
    "turn",
    [
        CALL.replace("{", "\n```json\n{").replace("}", "}\n```\n"),
        CALL.replace("{", "`{").replace("}", "}`"),
        f"```xml\n{CALL}\n```",
        '<call_tool>```json\n{"name": "zoom", "arguments": {"a": 1}}\n```</call_tool>',
    ],
)
def test_a_fenced_call_is_read(turn):
    assert parser.read_call(turn) == ("zoom", '{"a": 1}')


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
