"""Wording that messages share."""

from collections.abc import Iterable

MAX_LISTED = 8


def listed(names: Iterable[str]) -> str:
    """A list in words: the first few items, each once, and a count of the rest."""
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + more
