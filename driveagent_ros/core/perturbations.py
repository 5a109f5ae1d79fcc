"""The sensor faults of `--perturb`, after Bench2Drive-Robust and DriveBench: their names and their levels."""

import difflib
import json
from collections.abc import Mapping
from typing import Any

from driveagent_ros.core.errors import InputError

CAMERA_FAULTS = (
    *("blur", "noise", "darkness", "glare", "compression", "occlusion"),
    *("frame_drop", "frame_freeze", "camera_out"),
)
STATE_FAULTS = ("speed_noise", "position_noise")
NAMES = (*CAMERA_FAULTS, *STATE_FAULTS)
Levels = Mapping[str, float]
"""By name, each above 0 and at most 1."""


def level_of(name: str, value: Any) -> float:
    if name not in NAMES:
        hint = "".join(f" Is it {each}?" for each in difflib.get_close_matches(name, NAMES, 1))
        raise InputError(f"There is no perturbation {name!r}.{hint} They are {', '.join(NAMES)}.")
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"The level of {name} cannot be {value!r}: it is a number from 0 to 1.")


def as_setting(levels: Mapping[str, Any]) -> str | None:
    """Canonical JSON text, which a ROS parameter can hold. Level 0 is no perturbation, and is left out."""
    checked = {name: level_of(name, value) for name, value in sorted(levels.items())}
    kept = {name: level for name, level in checked.items() if level}
    return json.dumps(kept) if kept else None


def in_words(levels: Levels) -> str:
    return ", ".join(f"{name} {level:g}" for name, level in levels.items())
