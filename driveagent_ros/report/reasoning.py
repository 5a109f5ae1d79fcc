"""Splits a model's answer into titled sections. Only the dialect's own tags are taken out."""

import re
from typing import NamedTuple

from driveagent_ros.agent.dialect import MODES, SECTIONS

_TAGS = re.compile(
    f"<(?P<heading>{'|'.join(SECTIONS)})>"
    r"|(?P<call><call_tool>.*?(?:</call_tool>|$))"
    r"|<meta[ _]actions>[^<]*</meta[ _]actions>|<trajectory>[^<]*</trajectory>"
    f"|</?(?:{'|'.join([*SECTIONS, *MODES])})>",
    re.DOTALL,
)


class Section(NamedTuple):
    heading: str
    text: str
    calls_before: int
    """How many tool calls the model had made when it said this."""


def sections(answer: str) -> list[Section]:
    found, heading, calls, start = [], "", 0, 0
    for tag in _TAGS.finditer(answer):
        if text := answer[start : tag.start()].strip():
            found.append(Section(heading, text, calls))
            heading = ""
        heading = tag["heading"] or heading
        calls += bool(tag["call"])
        start = tag.end()
    if text := answer[start:].strip():
        found.append(Section(heading, text, calls))
    return found
