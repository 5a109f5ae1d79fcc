"""Text from outside, made safe to print."""

import re

from rich.text import Text

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str, style: str = "") -> Text:
    """Neither Rich's markup nor the terminal's escapes act in text from a model or a file."""
    return Text(CONTROL_CHARACTERS.sub("", text), style)
