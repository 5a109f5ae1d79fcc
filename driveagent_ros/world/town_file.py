"""Loads a town's OpenDRIVE map with no server."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import carla

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.towns import BUNDLED, read_town, town_of_file, try_town

Built = TypeVar("Built")


def from_town(path: Path, build: Callable[[carla.Map], Built]) -> Built:
    """Loads the town and calls `build` on it, since many faults show only once its lanes are walked."""
    xodr = read_town(path)
    if not path.is_relative_to(BUNDLED):
        try_town(xodr, path)
    try:
        return build(carla.Map(town_of_file(path), xodr))
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read the town {path} as OpenDRIVE: {error}.") from error
