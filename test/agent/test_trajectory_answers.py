"""A VLM that answers with waypoints: its prompt, its grammar and the reading of its answer."""

import json
from pathlib import Path

import jsonschema
import llguidance
import pytest

from driveagent_ros.agent import grammar_syntax
from driveagent_ros.agent.dialect import TAGS
from driveagent_ros.agent.grammar import Grammar, TurnGrammar
from driveagent_ros.core.errors import InputError

from support.scripted_agent import FRAME, PLAN, DictatedBackend, agent_of, words

POINTS = [(2.5 * step, -0.5) for step in range(1, 9)]
BLOCK = f"<trajectory>{POINTS}</trajectory>"
WORDS = "The road is clear."
SECTIONS = {"description": WORDS, "reasoning": WORDS, "prediction": WORDS}
PROSE = "".join(f"<{name}>{WORDS}</{name}>\n" for name in SECTIONS)
ANSWER = f"<think_text>\n{PROSE}</think_text>\n{BLOCK}"
TURN = TurnGrammar(Grammar(TAGS["paper"], ["text"], [], 1, has_trajectory=True))


def thought_of(reply):
    agent, backend = agent_of(reply, mode="text", output="trajectory")
    return agent.decide(FRAME), backend


@pytest.mark.parametrize(
    "reply",
    [
        ANSWER,
        ANSWER.replace("(", "[").replace(")", "]").replace("-", "\u2212"),
        ANSWER.replace("[(", "[(0, 0),\n(").replace(", -0.5", " m,-.5m"),
        f"I answer <trajectory>[(x, y), ...]</trajectory>: ```{BLOCK}``` {BLOCK}",
        f"<think>Perhaps {BLOCK.replace('2.5', '1.0')}</think>{ANSWER}",
    ],
)
def test_the_waypoints_are_read_with_their_times(reply):
    thought, backend = thought_of(reply)
    assert thought.trajectory == tuple((step / 2, 2.5 * step, -0.5) for step in range(1, 9))
    assert "<trajectory>[(x, y)" in (prompt := words(backend.requests[0])) and "Accelerate" not in prompt


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (PLAN, "has no <trajectory>"),
        (f"<trajectory>{POINTS[:5]}</trajectory>", "is not 8 points"),
        (BLOCK + BLOCK.replace("2.5", "1.0"), "two different"),
        (f"<trajectory>{[(y, x) for x, y in POINTS]}</trajectory>", "swapped"),
    ],
)
def test_an_answer_with_no_one_trajectory_names_its_fault(reply, problem):
    thought, _ = thought_of(reply)
    assert not thought.has_plan and problem in thought.problem


@pytest.mark.parametrize(
    ("text", "is_allowed"),
    [(ANSWER, True), (ANSWER.replace(", (20.0, -0.5)", ""), False), (ANSWER.replace(BLOCK, PLAN), False)],
)
def test_both_grammars_hold_the_answer_to_eight_points(text, is_allowed):
    rules, vocabulary = TURN.rules(), llguidance.LLTokenizer("byte")
    for grammar in (grammar_syntax.lark(rules), llguidance.grammar_from("gbnf", grammar_syntax.gbnf(rules))):
        matcher = llguidance.LLMatcher(vocabulary, grammar, log_level=0)
        assert not matcher.is_error(), matcher.get_error()
        assert (matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()) == is_allowed


def test_an_answer_under_the_schema_becomes_one_under_the_grammar():
    points = {f"step_{step}": {"x": x, "y": y} for step, (x, y) in enumerate(POINTS, start=1)}
    jsonschema.validate(said := {"answer": SECTIONS | {"trajectory": points}}, TURN.schema())
    assert TURN.from_json(json.dumps(said)) == ANSWER


def test_a_model_that_was_trained_on_meta_actions_is_refused(monkeypatch):
    monkeypatch.setattr(DictatedBackend, "prompt", Path("its-own.jinja"))
    with pytest.raises(InputError, match="asks for meta-actions"):
        thought_of(ANSWER)
