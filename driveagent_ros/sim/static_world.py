"""What stays the same in every episode of a town, kept for the towns last used."""

from driveagent_ros.sim.contacts import Collider
from driveagent_ros.sim.scenery import place_fixtures
from driveagent_ros.sim.town import Town

# In memory a town is some ten times its file. This holds about five small CARLA towns, or one large one.
KEPT_XODR_BYTES = 12 << 20


class StaticWorld:
    def __init__(self, town: Town) -> None:
        self.town = town
        self.fixtures = place_fixtures(town)
        self.collider = Collider(self.fixtures)


class StaticWorldCache:
    """Route files go back and forth between towns, and a town takes as long to build as a route to drive."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], StaticWorld] = {}

    def grounds(self, name: str, xodr: str) -> StaticWorld:
        grounds = self._kept.pop((name, xodr), None)
        while self._kept and len(xodr) + sum(len(text) for _, text in self._kept) > KEPT_XODR_BYTES:
            del self._kept[next(iter(self._kept))]
        self._kept[name, xodr] = grounds = grounds or StaticWorld(Town(name, xodr))
        return grounds
