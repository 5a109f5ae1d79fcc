"""The answer's grammar, a turn at a time, in llguidance's Lark.

It fixes the form alone. The mode, the words, the calls and every token of the plan are the model's.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from driveagent_ros.agent.dialect import CALL_END, PLAN_END, SECTIONS
from driveagent_ros.core.actions import STEPS, Direction, Speed
from driveagent_ros.core.messages import Mode
from driveagent_ros.tools.tool import Tool

MAX_WORDS = 20
# No "<", so that words cannot be taken for a tag; a full stop only inside a number, or to end a sentence.
WORD = r"([A-Za-z0-9(][A-Za-z0-9'\/%)\-]{0,17}|[0-9]{1,3}\.[0-9]{1,2})[,;:]?"
FREE_STRING = r"^[A-Za-z0-9 .,\-]{0,60}$"
QUOTE, SEPARATOR = "'", ", "
JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


@dataclass(frozen=True)
class Grammar:
    tags: Mapping[Mode, str]
    modes: Sequence[Mode]
    tools: Sequence[type[Tool]]
    max_sentences: int
    first_speeds: Sequence[Speed] = tuple(Speed)
    """A correction leaves out those that have been tried."""

    def opening(self) -> str:
        options = [
            _text(f"<{self.tags[mode]}>", f"<{SECTIONS[0]}>")
            + f" PROSE {self._rest(mode, 0, mode == 'tool', True)}"
            for mode in self.modes
        ]
        # Some chat templates end the assistant's label with no space after it.
        return self._document(f'" "? ({" | ".join(options)})')

    def after_call(self, section: str, may_call: bool) -> str:
        return self._document(f'" "? PROSE? {self._rest("tool", SECTIONS.index(section), may_call, False)}')

    def _rest(self, mode: Mode, section: int, may_call: bool, owes_call: bool) -> str:
        """What may follow the prose of this section."""
        close = f"</{SECTIONS[section]}>"
        if section + 1 < len(SECTIONS):
            rest = self._rest(mode, section + 1, may_call, owes_call)
            onward = f"{_text(close, f'<{SECTIONS[section + 1]}>')} PROSE {rest}"
        elif may_call and owes_call:
            return "call"
        else:
            onward = f"{_text(close, f'</{self.tags[mode]}>', '<meta actions>[')} plan"
        return f"(call | {onward})" if may_call else onward

    def _document(self, start: str) -> str:
        rules = [
            f"start: {start}",
            f"plan: {f' {_text(SEPARATOR)} '.join(['first', *['step'] * (STEPS - 1)])} {_text(']' + PLAN_END)}",
            f"first: {_step(self.first_speeds)}",
            f"step: {_step(Speed)}",
            rf"SENTENCE: /{WORD}( {WORD}){{2,{MAX_WORDS - 1}}}\./",
            f'PROSE: SENTENCE (" " SENTENCE){{0,{self.max_sentences - 1}}}'
            if self.max_sentences > 1
            else "PROSE: SENTENCE",
        ]
        if self.tools:
            calls = [
                f"{_text(f'{tool.name}</tool_name><params>')} params{number}"
                for number, tool in enumerate(self.tools)
            ]
            rules.append(f'call: "<call_tool><tool_name>" ({" | ".join(calls)}) "</params>{CALL_END}"')
            rules += [f"params{n}: %json {json.dumps(_schema(tool))}" for n, tool in enumerate(self.tools)]
        return "\n".join(rules)


def _schema(tool: type[Tool]) -> dict[str, Any]:
    schema = tool.Params.model_json_schema()
    for field in schema["properties"].values():
        if field.get("type") == "string" and not {"pattern", "enum", "const"} & field.keys():
            field["pattern"] = FREE_STRING  # A small model would never close the quote.
    return schema | {"x-guidance": JSON_STYLE}


def _text(*lines: str) -> str:
    return json.dumps("\n".join(lines))


def _step(speeds: Iterable[Speed]) -> str:
    return f"{_text(QUOTE)} ({_any(speeds)}) {_text(SEPARATOR)} ({_any(Direction)}) {_text(QUOTE)}"


def _any(tokens: Iterable[Speed | Direction]) -> str:
    return " | ".join(_text(token.value) for token in tokens)
