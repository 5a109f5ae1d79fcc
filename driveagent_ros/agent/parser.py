"""Reads a model's answer, in either dialect. Nothing in it is ever evaluated."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from driveagent_ros.agent.dialect import CALL_END, MODES, PLAN_END, SECTIONS, TRAJECTORY_END
from driveagent_ros.agent.plan_parser import NoPlan as NoPlan
from driveagent_ros.agent.plan_parser import find_plan
from driveagent_ros.agent.trajectory_parser import find_trajectory
from driveagent_ros.core.actions import Plan
from driveagent_ros.core.messages import Mode
from driveagent_ros.core.trajectory import Trajectory

Found = TypeVar("Found")
CUT_OFF = "the answer was cut off at the token limit; raise --max-tokens, or the server's context length"
EMPTY = "the answer is empty"
ONLY_THINKING = "the model thought and gave no answer"

_MODE = re.compile(f"<({'|'.join(MODES)})>", re.IGNORECASE)
_PLAN = re.compile(r"<(meta[ _]actions|trajectory)>[^<]*</(meta[ _]actions|trajectory)>", re.IGNORECASE)
_CALL = re.compile(r"<(tool_name|params)>[^<]*")
_TAG = re.compile(r"<[^<>]*>")
_SECTION = re.compile(f"<({'|'.join(SECTIONS)})>")
_THINK_START = re.compile(r"<(?:think|thinking|thought)>|\[THINK\]|◁think▷", re.IGNORECASE)
_THINK_END = re.compile(r"</(?:think|thinking|thought)>|\[/THINK\]|◁/think▷", re.IGNORECASE)
_WHOLE_CALL = re.compile(rf"<call_tool>((?:(?!<call_tool>).)*?){CALL_END}", re.DOTALL)
_FENCE = re.compile(r"\A`+(?:json\b|python\b)?|`+\Z", re.IGNORECASE)


class ParsedCall(NamedTuple):
    """A tool call as the model wrote it."""

    name: str
    params_json: str


def without_thinking(answer: str, is_cut_off: bool = False) -> str:
    """Replaces a reasoning model's `<think>` blocks with blanks, so that all else keeps its place."""
    pieces, place = [], 0
    for end in _THINK_END.finditer(answer):
        # A chat template may open the block itself, so that the answer only closes it.
        opened = _THINK_START.search(answer, place, end.start())
        start = opened.start() if opened else place
        pieces += [answer[place:start], " " * (end.end() - start)]
        place = end.end()
    # A model that ended its turn on a plan or a call has only forgotten to close the block.
    is_answered = not is_cut_off and answer.rstrip().endswith((PLAN_END, TRAJECTORY_END, CALL_END))
    unclosed = None if is_answered else _THINK_START.search(answer, place)
    pieces.append(answer[place : unclosed.start() if unclosed else None])
    return "".join(pieces).ljust(len(answer))


def end_turn(text: str, is_cut_off: bool = False) -> str:
    """Cuts a reply at the end of its first tool call, since the model has made up whatever follows one."""
    said = without_thinking(text, is_cut_off)
    for call in _WHOLE_CALL.finditer(said):
        if re.search(r"\w", _TAG.sub("", call[1])):  # Else it quotes the prompt's skeleton.
            return text[: call.start()] if _has_tagged_plan(said[: call.start()]) else text[: call.end()]
    if not is_cut_off and "<call_tool>" in said and said.rstrip("` \n").endswith("</params>"):
        return text[: said.rindex("</params>")] + "</params>" + CALL_END
    return text


def read_mode(answer: str) -> Mode | None:
    found = _MODE.search(without_thinking(answer))
    return MODES.get(found[1].lower()) if found else None


def last_section(answer: str) -> str | None:
    return next(reversed(_SECTION.findall(without_thinking(answer))), None)


def read_section(answer: str, name: str) -> str:
    return prose(_between(without_thinking(answer), name) or _between(answer, name))


def prose(answer: str) -> str:
    """Returns an answer's words, without tags, calls and the plan."""
    return " ".join(_TAG.sub(" ", _CALL.sub(" ", _PLAN.sub(" ", answer))).split())


def passages(answer: str) -> str:
    """The same words, with their line breaks, and one more in place of each tag."""
    return _TAG.sub("\n", _CALL.sub("\n", _PLAN.sub("\n", answer))).strip()


def read_call(turn: str) -> ParsedCall | None:
    """Returns the tool call that ends the turn, if one does. A part that is missing is empty."""
    said = without_thinking(turn).encode(errors="replace").decode().rstrip("` \t\r\n")
    if not said.endswith(CALL_END):
        return None
    body = said.removesuffix(CALL_END).rpartition("<call_tool>")[2]
    name, params = (_unfenced(_between(body, tag)) for tag in ("tool_name", "params"))
    return ParsedCall(name, params) if name or params else _json_call(_unfenced(body))


def read_plan(answer: str, is_cut_off: bool = False) -> Plan:
    """Returns the answer's one plan, or raises NoPlan.

    A draft in its thinking, or a quoted skeleton, is none.
    """
    return _read(find_plan, answer, is_cut_off)


def read_trajectory(answer: str, is_cut_off: bool = False) -> Trajectory:
    """The same as `read_plan`, for waypoints."""
    return _read(lambda said, _: find_trajectory(said), answer, is_cut_off)


def _read(find: Callable[[str, bool], Found], answer: str, is_cut_off: bool) -> Found:
    said = without_thinking(answer, is_cut_off)
    try:
        if not said.strip():
            raise NoPlan(ONLY_THINKING if answer.strip() else EMPTY)
        return find(said, is_cut_off)
    except NoPlan:
        if is_cut_off:
            raise NoPlan(CUT_OFF) from None
        raise


def _has_tagged_plan(said: str) -> bool:
    with suppress(NoPlan):
        return bool(find_trajectory(said))
    try:
        find_plan(said, is_cut_off=True)
    except NoPlan:
        return False
    return True


def _json_call(body: str) -> ParsedCall:
    try:
        match json.loads(body):
            case {"tool_name": str(name), "params": params} | {"name": str(name), "arguments": params}:
                return ParsedCall(name, json.dumps(params))
    except (ValueError, RecursionError):
        pass
    return ParsedCall("", "")


def _unfenced(text: str) -> str:
    return _FENCE.sub("", text.strip()).strip()


def _between(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()
