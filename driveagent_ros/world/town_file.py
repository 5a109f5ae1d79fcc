"""Loads a town's OpenDRIVE map with no server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import carla

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.town_parts import index_of_file
from driveagent_ros.core.towns import BUNDLED, read_town, town_of_file, try_town
from driveagent_ros.world.route_area import RouteOutline, map_around
from driveagent_ros.world.town_map import TownMap

Built = TypeVar("Built")


class TownFile:
    """A town's file, which gives each route the map that a run would plan it on."""

    def __init__(self, path: Path) -> None:
        self._path, self._town = path, town_of_file(path)
        self._source = index_of_file(path) or from_town(path, lambda roads: TownMap(self._town, roads))

    def map_for(self, outline: RouteOutline) -> TownMap:
        """The whole of a small town, or the part of a large one that lies near the route."""
        if isinstance(self._source, TownMap):
            return self._source
        with _reading(self._path):
            return map_around(self._town, self._source, [outline])


def from_town(path: Path, build: Callable[[carla.Map], Built]) -> Built:
    """Loads the town and calls `build` on it, since many faults show only once its lanes are walked."""
    xodr = read_town(path)
    if not path.is_relative_to(BUNDLED):
        try_town(xodr, path)
    with _reading(path):
        return build(carla.Map(town_of_file(path), xodr))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read the town {path} as OpenDRIVE: {error}.") from error
