"""Users' own policies, tools, back ends and scenario types, found by entry point or as module:Class."""

import re
import sys
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal

from driveagent_ros.core.digests import module_digests
from driveagent_ros.core.errors import InputError, describe

Group = Literal["policies", "tools", "backends", "scenarios"]
MODULE_AND_CLASS = re.compile(r"[\w.]+:[\w.]+")


def names(group: Group) -> list[str]:
    return sorted(entry_points(group=f"driveagent_ros.{group}").names)


def digests(group: Group, name: str) -> dict[str, str]:
    """The digests of a plug-in's code. Empty if there is no such plug-in."""
    return {
        key: digest for entry in _entries(group, name) for key, digest in module_digests(entry.module).items()
    }


def load(group: Group, name: str, built_in: tuple[str, ...] = ()) -> Any:
    found = {entry.value: entry for entry in _entries(group, name)}
    if not found:
        known = ", ".join([*built_in, *names(group)]) or "none"
        own = " Your own is module:Class, with no folder and no .py." if group == "policies" else ""
        raise InputError(f"{name!r} is not among the {group}; installed are: {known}.{own}")
    if len(found) > 1:
        raise InputError(f"Several installed {group} are named {name!r}: {', '.join(sorted(found))}.")
    [entry] = found.values()
    try:
        return entry.load()
    except Exception as error:
        raise InputError(
            f"The plug-in {name!r} ({entry.value}) cannot be loaded: {describe(error)}."
        ) from error


def _entries(group: Group, name: str) -> list[EntryPoint]:
    if group != "policies" or not MODULE_AND_CLASS.fullmatch(name) or ".py:" in name:
        return list(entry_points(group=f"driveagent_ros.{group}", name=name))
    # As under `python -m`, whichever way this process was started.
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    return [EntryPoint(name, name, group)]
