"""Recognises a misspelt tag name in a route file."""

import difflib
import re
from collections.abc import Set

# One wrong letter in five. A name with another word in it, as `flow_distance` has, is no typo for `distance`.
NEAR_MISS_RATIO, NEAR_MISS_EXTRA_LETTERS = 0.8, 2


def near_miss_of(name: str, known: Set[str]) -> str | None:
    """The known name that this one is a misspelling of, if any."""
    if name in known:
        return None
    given, by_letters = _letters(name), {_letters(each): each for each in sorted(known)}
    as_long = [each for each in by_letters if abs(len(each) - len(given)) <= NEAR_MISS_EXTRA_LETTERS]
    alike = difflib.get_close_matches(given, as_long, n=1, cutoff=NEAR_MISS_RATIO)
    return by_letters[alike[0]] if alike else None


def _letters(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())
