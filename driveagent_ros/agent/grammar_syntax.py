"""The parts of a grammar, and their spelling in llguidance's Lark and in llama.cpp's GBNF."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
Schema = dict[str, Any]


@dataclass(frozen=True)
class Rule:
    """A reference to a rule. In Lark, a name in capitals is one lexeme."""

    name: str


@dataclass(frozen=True)
class Regex:
    pattern: str


@dataclass(frozen=True)
class Json:
    schema: Schema


@dataclass(frozen=True)
class OneOf:
    options: list["Expression"]


@dataclass(frozen=True)
class Repeat:
    part: "Expression"
    least: int
    most: int | None


# A string stands for itself, and a list for its parts in order.
Expression = str | Rule | Regex | Json | OneOf | Repeat | list["Expression"]
Rules = Mapping[str, Expression]
"""A grammar's rules by name. It begins at `start`."""

_REGEX_PART = re.compile(r"\[(?:\\.|[^\]\\])+\]|\{\d+(?:,\d*)?\}\??|[*+?]\??|\(\?:|\\.|.", re.DOTALL)
_CLASSES = {r"\d": "0-9", r"\w": "A-Za-z0-9_", r"\s": " "}
_ANY_STRING = Regex(r'"[^"\\\x00-\x1f]*"')
_INTEGER = r"(0|[1-9][0-9]{{0,{}}})"
_ANY_JSON = Rule("json")


def lark(rules: Rules) -> str:
    return "\n".join(f"{name}: {_spell(body, is_gbnf=False)}" for name, body in rules.items())


def gbnf(rules: Rules) -> str:
    member: Expression = [_ANY_STRING, ": ", _ANY_JSON]
    scalars = [_of_schema({"type": kind}, {}) for kind in ("string", "number", "boolean", "null")]
    any_json = OneOf(
        [*scalars, ["[", _listed(_ANY_JSON, 0, None), "]"], ["{", _listed(member, 0, None), "}"]]
    )
    lines = [f"{_gbnf_name(name)} ::= {_spell(body, is_gbnf=True)}" for name, body in rules.items()]
    if any(re.search(r"(?<= |\()json(?= |\)|$)", line) for line in lines):
        lines.append(f"json ::= {_spell(any_json, is_gbnf=True)}")
    return "\n".join(lines) + "\n"


def _gbnf_name(name: str) -> str:
    return "root" if name == "start" else name.lower()


def _spell(part: Expression, is_gbnf: bool) -> str:
    match part:
        case str():
            return json.dumps(part, ensure_ascii=not is_gbnf)
        case Rule(name):
            return _gbnf_name(name) if is_gbnf else name
        case Regex(pattern):
            return _regex_as_gbnf(pattern) if is_gbnf else f"/{pattern}/"
        case Json(schema) if is_gbnf:
            return _spell(_of_schema(schema, schema.get("$defs", {})), is_gbnf)
        case Json(schema):
            return f"%json {json.dumps(schema | {'x-guidance': JSON_STYLE})}"
        case OneOf(options):
            return f"({' | '.join(_spell(option, is_gbnf) for option in options)})"
        case Repeat(inner, least, most):
            spelt = _spell(inner, is_gbnf)
            times = "?" if (least, most) == (0, 1) else f"{{{least},{most or ''}}}"
            return "" if most == 0 else (spelt if isinstance(inner, str | Rule) else f"({spelt})") + times
        case _:
            return " ".join(filter(None, (_spell(each, is_gbnf) for each in part)))


def _regex_as_gbnf(pattern: str) -> str:
    """Translates a regular expression to GBNF.

    The two differ in little but the quotes round literal characters.
    """
    spelt = ""
    for part in _REGEX_PART.findall(pattern):
        if part[0] in "*+?" or (part[0] == "{" and len(part) > 1):
            spelt += part[0] + part[1:].rstrip("?")
        elif part in ("(", "(?:", ")", "|"):
            spelt += f" {part[0]}"
        elif part[0] == "[":
            spelt += " " + re.sub(r"\\[^x]", lambda found: _class_escape(found[0]), part)
        elif part in _CLASSES:
            spelt += f" [{_CLASSES[part]}]"
        elif part == ".":
            spelt += r' [^"\\\x00-\x1f]'
        elif part not in "^$":
            spelt += f" {json.dumps(part[-1], ensure_ascii=False)}"
    return f"({spelt.strip()})"


def _class_escape(escape: str) -> str:
    # llama.cpp knows few escapes, but takes any character by its number.
    return _CLASSES.get(escape) or (escape if escape[1] in "nrt" else rf"\x{ord(escape[1]):02x}")


def _of_schema(schema: Schema, definitions: Schema) -> Expression:
    """Translates a JSON schema's types, choices and lengths.

    The tool checks the rest, such as a number's range.
    """
    match schema:
        case {"$ref": str(reference)}:
            name = reference.rpartition("/")[2]
            # Left out from here down, so that a recursive schema ends.
            others = {key: value for key, value in definitions.items() if key != name}
            return _of_schema(definitions.get(name, {}), others)
        case {"const": value}:
            return json.dumps(value)
        case {"enum": values}:
            return OneOf([json.dumps(value) for value in values])
        case {"anyOf": options} | {"oneOf": options}:
            return OneOf([_of_schema(option, definitions) for option in options])
        case {"type": "string", "pattern": pattern} if not re.search(r"\(\?[^:]|\\[A-Zbp0-9]", pattern):
            return ['"', Regex(pattern), '"']
        case {"type": "string"}:
            return _ANY_STRING
        case {"type": "integer" | "number" as kind}:
            sign = "" if schema.get("minimum", -1) >= 0 else "-?"
            digits = len(str(int(schema["maximum"]))) if "maximum" in schema and not sign else 9
            return Regex(sign + _INTEGER.format(max(digits - 1, 1)) + r"(\.[0-9]{1,6})?" * (kind == "number"))
        case {"type": "boolean"}:
            return OneOf(["true", "false"])
        case {"type": "null"}:
            return "null"
        case {"type": "array", "items": dict(items)}:
            item = _of_schema(items, definitions)
            return ["[", _listed(item, schema.get("minItems", 0), schema.get("maxItems")), "]"]
        case {"type": "object", "properties": dict(properties)} if properties:
            members: list[Expression] = []
            for name, field in properties.items():
                member = [f"{', ' if members else ''}{json.dumps(name)}: ", _of_schema(field, definitions)]
                is_optional = members and name not in schema.get("required", ())
                members.append(Repeat(member, 0, 1) if is_optional else member)
            return ["{", *members, "}"]
    return _ANY_JSON


def _listed(item: Expression, least: int, most: int | None) -> Expression:
    items = [item, Repeat([", ", item], max(least - 1, 0), most and most - 1)]
    return items if least else Repeat(items, 0, 1)
