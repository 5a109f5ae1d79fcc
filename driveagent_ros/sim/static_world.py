"""What stays the same in every episode of a town, kept for the towns last used."""

from driveagent_ros.sim.contacts import Collider
from driveagent_ros.sim.roadside_objects import place_static_objects
from driveagent_ros.sim.town import Town

# In memory a town is some ten times its file. This holds about five small CARLA towns, or one large one.
CACHED_XODR_BYTES = 12 << 20


class StaticWorld:
    def __init__(self, town: Town) -> None:
        self.town = town
        self.static_objects = place_static_objects(town)
        self.collider = Collider(self.static_objects)


class StaticWorldCache:
    """The static worlds last used.

    Route files go back and forth between towns, and a town takes as long to build as a route to drive.
    """

    def __init__(self) -> None:
        self._cached: dict[tuple[str, str], StaticWorld] = {}

    def get(self, name: str, xodr: str) -> StaticWorld:
        static_world = self._cached.pop((name, xodr), None)
        while self._cached and len(xodr) + sum(len(text) for _, text in self._cached) > CACHED_XODR_BYTES:
            del self._cached[next(iter(self._cached))]
        self._cached[name, xodr] = static_world = static_world or StaticWorld(Town(name, xodr))
        return static_world
