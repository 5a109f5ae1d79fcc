"""Settings as ROS parameters. Run as a module, it prints config/defaults.yaml."""

import json
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import Field

from driveagent_ros.core.record import Record
from driveagent_ros.core.settings import CameraSettings, ReplaySettings, Settings, TeamSettings


class SuiteSettings(TeamSettings):
    suite: str = Field("hidden-pedestrian", description="A team's suite: a bundled one's name, or a file")


class EgoSettings(Record):
    ego: str = Field(
        "hero",
        pattern=r"^[a-z][a-z0-9_]{0,31}$",
        description="The ego that a node serves, as its topics name it",
    )


class RadioSettings(Record):
    radio_bytes: int = Field(
        0, ge=0, description="The size limit of a team's messages; 0 if the ego has none"
    )


KINDS: tuple[type[Record], ...] = (
    *(Settings, CameraSettings, ReplaySettings),
    *(SuiteSettings, EgoSettings, RadioSettings),
)
# Whoever starts a node has settled these by doing so.
NOT_PARAMETERS = {
    "version",
    "transport",
    "start_nodes",
    "ros_args",
    "agent",
    "agent_config",
    "agent_world",
    "vary",
}
BUILT_IN = ("use_sim_time", "qos_overrides.", "start_type_description_service")


def values(settings: Record) -> dict[str, Any]:
    """Returns the settings as parameter values. ROS has no null, so an empty string stands for one."""
    fields = settings.model_dump(mode="json", exclude=NOT_PARAMETERS)
    return {name: "" if value is None else value for name, value in fields.items()}


def unknown(names: Iterable[str]) -> str | None:
    """Returns an error message for the first name that none of our nodes has. They may share one file."""
    known = {name for kind in KINDS for name in values(kind())}
    unexpected = [name for name in names if name not in known and not name.startswith(BUILT_IN)]
    return misspelt(unexpected, known) or (
        f"There is no parameter {unexpected[0]!r}." if unexpected else None
    )


def misspelt(names: Iterable[str], known: Collection[str]) -> str | None:
    for name in sorted(set(names).difference(known)):
        if guess := get_close_matches(name, known, 1, cutoff=0.8):
            return f"{name!r} is not known. Did you mean {guess[0]!r}?"
    return None


def defaults_yaml() -> str:
    lines = [
        "# Every parameter, at its default. Each node takes those that it declares.",
        "/**:",
        "  ros__parameters:",
    ]
    fields = {name: (kind, value) for kind in KINDS for name, value in values(kind()).items()}
    for name, (kind, value) in fields.items():
        lines += [f"    # {kind.model_fields[name].description}", f"    {name}: {json.dumps(value)}"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(defaults_yaml(), end="")
