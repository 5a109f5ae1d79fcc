"""One description gives the Lark, the GBNF and the JSON schema of a turn."""

import json
from typing import Any, Literal

import jsonschema
import llguidance
import pytest
from pydantic import BaseModel

from driveagent_ros.agent import grammar_syntax, parser
from driveagent_ros.agent.dialect import TAGS
from driveagent_ros.agent.grammar import Grammar, TurnGrammar
from driveagent_ros.tools.history import Retrieval
from driveagent_ros.tools.roi import RoI
from driveagent_ros.tools.tool import ViewParams


class Corner(BaseModel):
    x: float


class Custom(RoI):
    name = "custom"

    class Params(ViewParams):
        kind: Literal["a", "b"]
        corner: Corner | None = None
        extra: Any = None


GRAMMAR = Grammar(TAGS["paper"], ["text", "tool"], [Retrieval, RoI, Custom], max_sentences=2)
WORDS = "It's 1.5 m (far), well-lit."
PLAN = f"<meta actions>{['Stop, Left Turn'] * 4}</meta actions>"
REST = (
    f"</description>\n<reasoning>{WORDS}</reasoning>\n<prediction>{WORDS}</prediction>\n</think_{{}}>\n{PLAN}"
)
TEXT = f"<think_text>\n<description>{WORDS}{REST.format('text')}"
ZOOM = {"view_index": "2s_ago_back", "bbox": [0, 10, 200, 1000], "description": "a sign"}


def call(name, params, head=f"<think_tool>\n<description>{WORDS}"):
    return f"{head}<call_tool><tool_name>{name}</tool_name><params>{json.dumps(params)}</params></call_tool>"


@pytest.mark.parametrize(
    ("turn", "text", "is_allowed"),
    [
        ((), TEXT, True),
        ((), TEXT.replace(WORDS, f"{WORDS} {WORDS}"), True),
        ((), TEXT.replace(WORDS, f"{WORDS} {WORDS} {WORDS}"), False),
        ((), TEXT.replace(WORDS, "Too short."), False),
        ((), TEXT.replace("Stop", "Fly"), False),
        ((), TEXT.replace("think_text", "think_tool"), False),
        ((), call(RoI.name, ZOOM), True),
        ((), call(RoI.name, ZOOM | {"bbox": [0, 10, 200]}), False),
        ((), call(RoI.name, ZOOM | {"view_index": "roof"}), False),
        ((), call(RoI.name, ZOOM | {"description": "<b>"}), False),
        ((), call(Retrieval.name, Retrieval.example), True),
        (
            (),
            call("custom", {"view_index": "front", "kind": "b", "corner": {"x": -0.5}, "extra": [{"a": 1}]}),
            True,
        ),
        ((), call("custom", {"view_index": "front"}), False),
        (("description", True), call(RoI.name, ZOOM, head=""), True),
        (("description", False), call(RoI.name, ZOOM, head=""), False),
        (("description", False), REST.format("tool"), True),
    ],
)
def test_both_syntaxes_allow_the_same_turns(turn, text, is_allowed):
    rules, vocabulary = TurnGrammar(GRAMMAR, *turn).rules(), llguidance.LLTokenizer("byte")
    for grammar in (grammar_syntax.lark(rules), llguidance.grammar_from("gbnf", grammar_syntax.gbnf(rules))):
        matcher = llguidance.LLMatcher(vocabulary, grammar, log_level=0)
        assert not matcher.is_error(), matcher.get_error()
        assert (matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()) == is_allowed


def test_an_answer_under_the_schema_becomes_one_under_the_grammar():
    steps = {f"step_{n}": "Stop, Left Turn" for n in (1, 2, 3, 4)}
    final = {"description": WORDS, "reasoning": WORDS, "prediction": WORDS, "meta_actions": steps}
    zoom = {"description": WORDS, "tool_name": RoI.name, "params": ZOOM}
    first, last = TurnGrammar(GRAMMAR), TurnGrammar(GRAMMAR, "description", may_call=False)
    for turn, said, text in (
        (first, final, TEXT),
        (first, zoom, call(RoI.name, ZOOM)),
        (last, final, WORDS + REST.format("tool")),
    ):
        jsonschema.validate({"answer": said}, turn.schema())
        assert turn.from_json(json.dumps({"answer": said})) == text
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"answer": zoom}, last.schema())
    assert parser.read_plan(first.from_json(json.dumps({"answer": final | {"reasoning": "<think>"}})))
