"""Users' own policies, tools, back ends and scenario types, found by entry point."""

from importlib.metadata import entry_points
from typing import Any, Literal

from driveagent_ros.core.digests import module_digests
from driveagent_ros.core.errors import InputError, describe

Group = Literal["policies", "tools", "backends", "scenarios"]


def names(group: Group) -> list[str]:
    return sorted(entry_points(group=f"driveagent_ros.{group}").names)


def digests(group: Group, name: str) -> dict[str, str]:
    """The digests of a plug-in's code. Empty if there is no such plug-in."""
    entries = entry_points(group=f"driveagent_ros.{group}", name=name)
    return {key: digest for entry in entries for key, digest in module_digests(entry.module).items()}


def load(group: Group, name: str, built_in: tuple[str, ...] = ()) -> Any:
    found = {entry.value: entry for entry in entry_points(group=f"driveagent_ros.{group}", name=name)}
    if not found:
        known = ", ".join([*built_in, *names(group)]) or "none"
        raise InputError(f"{name!r} is not among the {group}; installed are: {known}.")
    if len(found) > 1:
        raise InputError(f"Several installed {group} are named {name!r}: {', '.join(sorted(found))}.")
    [entry] = found.values()
    try:
        return entry.load()
    except Exception as error:
        raise InputError(
            f"The plug-in {name!r} ({entry.value}) cannot be loaded: {describe(error)}."
        ) from error
