"""Splits prose, Markdown and `key: value` lines into sentences."""

import re

BULLET = re.compile(r"(?:[-*+•·\u2013\u2014>]+ |•|\(?\d{1,2}[.)] )+")
EMPHASIS = re.compile(r"[*`]+")
END = re.compile(r"(?<=[.!?])(?<!\.\.)(?<!\bapprox\.)(?<!\b(?:est|veh|ped)\.)(?<!\b(?:e\.g|i\.e)\.) ", re.I)
# After these a full stop ends a sentence only if a capital follows.
SHORT_FORM = re.compile(r"\b(?:ft|ca|vs|etc|dist|no|yd)\.$", re.I)
# Blank lines, rules, and the lines that frame a table or a JSON object hold only these.
RULE_CHARACTERS = " -=_|:,{}[]"
MAX_HEADING_WORDS = 5


def split(text: str) -> list[str]:
    """Returns the sentences. A short heading goes before each item under it, as in "Left camera: a van"."""
    sentences: list[str] = []
    heading, is_used = "", True
    for written in text.splitlines():
        line = " ".join(written.split())
        bullet = BULLET.match(line)
        line = line[bullet.end() :] if bullet else line
        is_heading = line.startswith("#") or bool(re.fullmatch(r"\*\*[^*.:]+\*\*", line))
        line = EMPHASIS.sub("", line).lstrip("# ").strip()
        if not line.strip(RULE_CHARACTERS):
            continue
        if (is_heading or line.endswith(":")) and len(line.split()) <= MAX_HEADING_WORDS:
            sentences += [heading] * (not is_used)
            heading, is_used = line.rstrip(": "), False
            continue
        if is_used and not bullet:
            heading = ""
        first, *others = _sentences(line)
        sentences += [f"{heading}: {first}" if heading else first, *others]
        is_used = True
    return sentences + [heading] * (not is_used)


def _sentences(line: str) -> list[str]:
    found: list[str] = []
    for part in END.split(line):
        # "Pedestrians? None." is one statement.
        if found and (
            (found[-1].endswith("?") and len(part.split()) <= 3)
            or (SHORT_FORM.search(found[-1][-6:]) and not part[:1].isupper())
        ):
            found[-1] += f" {part}"
        else:
            found.append(part)
    return found
