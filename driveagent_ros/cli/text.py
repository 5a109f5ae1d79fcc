"""Text from outside, made safe to print."""

import re

from rich.text import Text

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str, style: str = "") -> Text:
    """The text with Rich's markup and the terminal's escapes made harmless."""
    return Text(CONTROL_CHARACTERS.sub("", text), style)
