"""Reads a model's answer, in either dialect. Nothing in it is ever evaluated."""

import re
from typing import NamedTuple, cast

from driveagent_ros.agent.dialect import CALL_END, MODES, SECTIONS
from driveagent_ros.core.actions import STEPS, Direction, Plan, Speed, Step
from driveagent_ros.core.messages import Mode

_SPEEDS = {token.value.lower(): token for token in Speed}
_DIRECTIONS = {token.value.lower(): token for token in Direction}
_MODE = re.compile(f"<({'|'.join(MODES)})>", re.IGNORECASE)
_PLAN = re.compile(r"<meta[ _]actions>([^<]*)</meta[ _]actions>", re.IGNORECASE)
_CALL = re.compile(r"<(tool_name|params)>[^<]*")
_TAG = re.compile(r"<[^<>]*>")
_STEP = re.compile(r"""(["'])([^"']*)\1""")
_SECTION = re.compile(f"<({'|'.join(SECTIONS)})>")


class NoPlan(Exception):
    """Says what is wrong with the answer."""


class Call(NamedTuple):
    name: str
    params_json: str


def read_mode(answer: str) -> Mode | None:
    found = _MODE.search(answer)
    return MODES.get(found[1].lower()) if found else None


def last_section(answer: str) -> str | None:
    return next(reversed(_SECTION.findall(answer)), None)


def read_section(answer: str, name: str) -> str:
    return prose(_between(answer, name))


def prose(answer: str) -> str:
    """Its words, without tags, calls and the plan."""
    return " ".join(_TAG.sub(" ", _CALL.sub(" ", _PLAN.sub(" ", answer))).split())


def read_call(turn: str) -> Call | None:
    """A call counts only when it ends the turn. A part that is missing is empty."""
    if not turn.rstrip().endswith(CALL_END):
        return None
    body = turn.rpartition("<call_tool>")[2]
    return Call(_between(body, "tool_name"), _between(body, "params"))


def read_plan(answer: str) -> Plan:
    """The last one, since a model may quote the skeleton before it answers."""
    lists = _PLAN.findall(answer)
    if not lists:
        raise NoPlan("the answer has no <meta actions>")
    steps = [_read_step(text) for _, text in _STEP.findall(lists[-1])]
    if _STEP.sub("", lists[-1]).strip("[], \t\r\n"):
        raise NoPlan("the plan is not a list of quoted steps")
    if len(steps) != STEPS:
        raise NoPlan(f"the plan has {len(steps)} steps, not {STEPS}")
    return cast(Plan, tuple(steps))


def _read_step(text: str) -> Step:
    speed, _, direction = (" ".join(part.lower().split()) for part in text.partition(","))
    if speed not in _SPEEDS or direction not in _DIRECTIONS:
        raise NoPlan(f"{text[:60]!r} is not a speed and a direction")
    return Step(_SPEEDS[speed], _DIRECTIONS[direction])


def _between(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()
