"""Loads a fresh world for each episode, and keeps what stays the same from one to the next."""

from collections.abc import Sequence

import carla

from driveagent_ros.core.errors import InputError, RouteError
from driveagent_ros.core.town_parts import TownIndex, index_of_file, index_of_text
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.route_area import RouteOutline, map_around
from driveagent_ros.world.town_map import TownMap


class TownLoader:
    """A run takes its towns one after another, so this keeps the last town's map or index alone."""

    def __init__(self, server: CarlaConnection) -> None:
        self._server = server
        self._town: str | None = None
        self._index: TownIndex | None = None
        self._town_map: TownMap | None = None
        self._outlines: Sequence[RouteOutline] = ()

    def is_large(self, town: str) -> bool:
        """Whether each route gets its own part of the town."""
        self._survey(town)
        return self._index is not None

    def open(self, town: str, outlines: Sequence[RouteOutline]) -> tuple[carla.World, TownMap]:
        """A fresh world, and a map of the town that covers those routes."""
        world = self._survey(town)
        if self._index and (self._town_map is None or outlines != self._outlines):
            self._town_map, self._outlines = None, outlines  # Frees the last part before the next is made.
            self._town_map = map_around(town, self._index, outlines)
        part = self._town_map.part if self._town_map else None
        if world is None or (part and self._server.is_embedded):
            world = self._server.open_town(town, part)
        self._town_map = self._town_map or TownMap(town, world.get_map())
        return world, self._town_map

    def _survey(self, town: str) -> carla.World | None:
        """Finds out whether a new town is large. Returns the world, if that took loading one."""
        if town == self._town:
            return None
        self._server.require_town(town)
        world = self._town = self._index = self._town_map = None
        if path := self._server.file_of(town):
            try:
                self._index = index_of_file(path)
            except InputError as error:
                raise RouteError(f"The simulator cannot load {town}: {error}") from error
        else:
            world = self._server.open_town(town)
            self._index = index_of_text(world.get_map().to_opendrive())
        self._town = town
        return world
