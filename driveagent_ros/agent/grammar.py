"""The answer's grammar, a turn at a time: as Lark, as GBNF, and as a JSON schema.

It fixes the form alone. The mode, the words, the calls and every token of the plan are the model's.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from driveagent_ros.agent import grammar_syntax
from driveagent_ros.agent.dialect import CALL_END, PLAN_END, SECTIONS, TRAJECTORY_END
from driveagent_ros.agent.grammar_syntax import Expression, Json, OneOf, Regex, Repeat, Rule, Rules, Schema
from driveagent_ros.core.actions import STEPS, Direction, Speed, Step
from driveagent_ros.core.messages import Mode
from driveagent_ros.core.trajectory import ANSWER_STEPS
from driveagent_ros.tools.tool import Tool

MAX_WORDS = 20
# No "<", so that words cannot be taken for a tag; a full stop only inside a number, or to end a sentence.
WORD = r"([A-Za-z0-9(][A-Za-z0-9'\/%)\-]{0,17}|[0-9]{1,3}\.[0-9]{1,2})[,;:]?"
FREE_STRING = r"^[A-Za-z0-9 .,\-]{0,60}$"
METRES = r"-?(0|[1-9][0-9]{0,2})\.[0-9]"
QUOTE, SEPARATOR = "'", ", "
PROSE, CALL = Rule("PROSE"), Rule("call")


@dataclass(frozen=True)
class Grammar:
    """The options of a whole answer's grammar."""

    tags: Mapping[Mode, str]
    modes: Sequence[Mode]
    tools: Sequence[type[Tool]]
    max_sentences: int
    first_speeds: Sequence[Speed] = tuple(Speed)
    """The speeds that the plan may start with. A correction leaves out those that have been tried."""
    has_trajectory: bool = False
    """Whether the answer ends in waypoints, and not in meta-actions."""

    def opening(self) -> str:
        return TurnGrammar(self).lark()


@dataclass(frozen=True)
class TurnGrammar:
    """The grammar of one turn of the model."""

    answer: Grammar
    section: str | None = None
    """The section in which the last turn called a tool; None for the first turn."""
    may_call: bool = True

    def lark(self) -> str:
        return grammar_syntax.lark(self.rules())

    def rules(self) -> Rules:
        answer, sentence = self.answer, Rule("SENTENCE")
        later: Expression = [SEPARATOR, Rule("step")]
        start: Expression
        if self.section:
            start = [
                Repeat(PROSE, 0, 1),
                self._rest("tool", SECTIONS.index(self.section), self.may_call, False),
            ]
        else:
            start = OneOf(
                [
                    [self._head(mode), PROSE, self._rest(mode, 0, mode == "tool", True)]
                    for mode in answer.modes
                ]
            )
        plan: dict[str, Expression] = {
            "plan": [Rule("first"), *[later] * (STEPS - 1), "]" + PLAN_END],
            "first": _step(answer.first_speeds),
            "step": _step(Speed),
        }
        if answer.has_trajectory:
            plan = {
                "plan": [Rule("step"), *[later] * (ANSWER_STEPS - 1), "]" + TRAJECTORY_END],
                "step": ["(", Rule("METRES"), SEPARATOR, Rule("METRES"), ")"],
                "METRES": Regex(METRES),
            }
        rules: dict[str, Expression] = {
            # Some chat templates end the assistant's label with no space after it.
            "start": [Repeat(" ", 0, 1), start],
            **plan,
            "WORD": Regex(WORD),
            "SENTENCE": [Rule("WORD"), Repeat([" ", Rule("WORD")], 2, MAX_WORDS - 1), "."],
            "PROSE": [sentence, Repeat([" ", sentence], 0, answer.max_sentences - 1)],
        }
        if answer.tools:
            calls: list[Expression] = [
                [f"{tool.name}</tool_name><params>", Rule(f"params{number}")]
                for number, tool in enumerate(answer.tools)
            ]
            rules["call"] = ["<call_tool><tool_name>", OneOf(calls), f"</params>{CALL_END}"]
            rules |= {f"params{number}": Json(_params(tool)) for number, tool in enumerate(answer.tools)}
        return rules

    def schema(self) -> Schema:
        """Returns the turn as a JSON schema, for a server that takes no grammar.

        It has no lengths, and a call follows the description.
        """
        answer, words = self.answer, {"type": "string"}
        options: list[Schema] = []
        definitions: Schema = {}
        if self.section or "text" in answer.modes:
            first = _steps(answer.first_speeds)
            steps = {f"step_{n + 1}": _steps(Speed) if n else first for n in range(STEPS)}
            plan = {"meta_actions": strict_object(steps)}
            if answer.has_trajectory:
                point = strict_object({"x": {"type": "number"}, "y": {"type": "number"}})
                plan = {"trajectory": strict_object({f"step_{n + 1}": point for n in range(ANSWER_STEPS)})}
            options.append(strict_object(dict.fromkeys(SECTIONS, words) | plan))
        for tool in answer.tools if self.may_call and "tool" in answer.modes else ():
            params = tool.Params.model_json_schema()
            definitions |= params.get("$defs", {})
            fields = {
                name: {key: value for key, value in field.items() if key not in ("default", "title")}
                for name, field in params["properties"].items()
            }
            name = {"type": "string", "enum": [tool.name]}
            options.append(
                strict_object({SECTIONS[0]: words, "tool_name": name, "params": strict_object(fields)})
            )
        return strict_object({"answer": {"anyOf": options}}) | ({"$defs": definitions} if definitions else {})

    def from_json(self, text: str) -> str:
        """Rewrites an answer that follows the JSON schema in the usual tags. Other text is left as it is."""
        mode: Mode = "tool" if self.section else "text"
        try:
            said = json.loads(text)["answer"]
            if "tool_name" in said:
                call = (
                    f"<tool_name>{said['tool_name']}</tool_name><params>{json.dumps(said['params'])}</params>"
                )
                head = "" if self.section else self._head("tool")
                return f"{head}{_words(said[SECTIONS[0]])}<call_tool>{call}{CALL_END}"
            sections = "\n".join(f"<{name}>{_words(said[name])}</{name}>" for name in SECTIONS)
            if self.answer.has_trajectory:
                points = (said["trajectory"][f"step_{n + 1}"] for n in range(ANSWER_STEPS))
                plan = f"<trajectory>{[(float(at['x']), float(at['y'])) for at in points]}{TRAJECTORY_END}"
            else:
                plan = (
                    f"<meta actions>{[said['meta_actions'][f'step_{n + 1}'] for n in range(STEPS)]}{PLAN_END}"
                )
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            return text
        tag = self.answer.tags[mode]
        body = sections.removeprefix(f"<{SECTIONS[0]}>") if self.section else f"<{tag}>\n{sections}"
        return f"{body}\n</{tag}>\n{plan}"

    def _head(self, mode: Mode) -> str:
        return f"<{self.answer.tags[mode]}>\n<{SECTIONS[0]}>"

    def _rest(self, mode: Mode, section: int, may_call: bool, owes_call: bool) -> Expression:
        """What may follow the prose of this section."""
        close = f"</{SECTIONS[section]}>"
        onward: Expression
        if section + 1 < len(SECTIONS):
            rest = self._rest(mode, section + 1, may_call, owes_call)
            onward = [f"{close}\n<{SECTIONS[section + 1]}>", PROSE, rest]
        elif may_call and owes_call:
            return CALL
        else:
            plan_tag = "trajectory" if self.answer.has_trajectory else "meta actions"
            onward = [f"{close}\n</{self.answer.tags[mode]}>\n<{plan_tag}>[", Rule("plan")]
        return OneOf([CALL, onward]) if may_call else onward


def strict_object(properties: Mapping[str, Any]) -> Schema:
    """Builds an object's schema.

    OpenAI's strict mode wants every property required, and no others allowed.
    """
    return {
        "type": "object",
        "properties": dict(properties),
        "required": list(properties),
        "additionalProperties": False,
    }


def _params(tool: type[Tool]) -> Schema:
    schema = tool.Params.model_json_schema()
    for field in schema["properties"].values():
        if field.get("type") == "string" and not {"pattern", "enum", "const"} & field.keys():
            field["pattern"] = FREE_STRING  # A small model would never close the quote.
    return schema


def _words(text: object) -> str:
    """Replaces angle brackets.

    A model that was asked for tags may write them into a string too, where they must stay words.
    """
    return str(text).replace("<", "\u2039").replace(">", "\u203a")


def _step(speeds: Iterable[Speed]) -> Expression:
    return [QUOTE, OneOf([s.value for s in speeds]), SEPARATOR, OneOf([d.value for d in Direction]), QUOTE]


def _steps(speeds: Iterable[Speed]) -> Schema:
    return {"type": "string", "enum": [str(Step(speed, way)) for speed in speeds for way in Direction]}
