"""The JSON of a chat completion: messages and grammars going out, and the answer coming back."""

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple

from driveagent_ros.agent import grammar_syntax
from driveagent_ros.agent.backend import Part, Turn
from driveagent_ros.agent.grammar_syntax import Rules, Schema
from driveagent_ros.core import pictures

# The request field of each kind of grammar, in the order in which they are tried.
GRAMMAR_FIELDS = {"lark": "structured_outputs", "gbnf": "grammar", "json-schema": "response_format"}


class ChatCompletion(NamedTuple):
    """A server's parsed reply."""

    text: str
    reasoning: str
    is_cut_off: bool
    tokens: dict[str, int]
    model: str
    """The name that the reply gives its model, or "" if it gives none."""


def messages(turns: Sequence[Turn]) -> list[dict[str, Any]]:
    return [{"role": turn.role, "content": _content(turn.parts)} for turn in turns]


def grammar_field(kind: str, rules: Rules, schema: Schema) -> dict[str, Any]:
    value: Any
    if kind == "lark":
        value = {"grammar": grammar_syntax.lark(rules)}
    elif kind == "gbnf":
        value = grammar_syntax.gbnf(rules)
    else:
        value = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
    return {GRAMMAR_FIELDS[kind]: value}


def finish_reason(document: Any) -> str:
    return str(document["choices"][0].get("finish_reason") or "")


def read_completion(document: Any) -> ChatCompletion:
    message, model = document["choices"][0]["message"], document.get("model")
    content = message.get("content") or message.get("refusal") or ""
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    thinking = [_thinking(part) for part in parts if part["type"] in ("thinking", "reasoning")]
    usage = document.get("usage") or {}
    counts = {
        "prompt": usage.get("prompt_tokens"),
        "completion": usage.get("completion_tokens"),
        "reasoning": (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
    }
    return ChatCompletion(
        text="".join(part["text"] for part in parts if part["type"] in ("text", "output_text")),
        reasoning=_thinking(message.get("reasoning") or message.get("reasoning_content") or thinking).strip(),
        is_cut_off=finish_reason(document) in ("length", "max_tokens", "model_length"),
        tokens={name: count for name, count in counts.items() if isinstance(count, int)},
        model=model if isinstance(model, str) else "",
    )


def _thinking(part: Any) -> str:
    match part:
        case str():
            return part
        case {"thinking": inner} | {"reasoning": inner} | {"text": inner} | {"summary": inner}:
            return _thinking(inner)
        case list():
            return "\n".join(map(_thinking, part))
    return ""


def _content(parts: Sequence[Part]) -> str | list[dict[str, Any]]:
    # Some servers take only a plain string from the system and the assistant.
    words = [part for part in parts if isinstance(part, str)]
    return "".join(words) if len(words) == len(parts) else [_part(part) for part in parts]


def _part(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    data = base64.b64encode(pictures.encode(part)).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
