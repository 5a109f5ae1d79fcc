"""Held-out towns: those that a model is tested on, and so must not be trained or tuned on."""

from collections.abc import Iterable

from driveagent_ros.core.towns import town_name


def read_towns(listed: str) -> tuple[str, ...]:
    """Reads a list with commas. The order of the towns, and an `_Opt` ending, make no difference."""
    return tuple(sorted({town_name(name.strip()) for name in listed.split(",")} - {""}))


def is_among(town: str, towns: Iterable[str]) -> bool:
    """Case is ignored, so that `town05` does not let Town05 into a training set."""
    return _key(town) in map(_key, towns)


def _key(town: str) -> str:
    return town_name(town).casefold().removesuffix("_opt")
