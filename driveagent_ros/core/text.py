"""Wording that messages share."""

from collections.abc import Iterable

MAX_LISTED = 8


def listed(names: Iterable[str]) -> str:
    """The first few, each once, and a count of the rest."""
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + more
