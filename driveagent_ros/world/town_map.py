"""The planner and lane map of a town, which are built once and serve all its routes."""

import carla

from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.world.lanes import read_lanes
from driveagent_ros.world.planner import RoutePlanner

# At about a kilobyte each. This holds about four small CARLA towns, or one large one.
CACHED_LANE_POINTS = 60_000


class TownMap:
    def __init__(self, town: str, roads: carla.Map) -> None:
        self.town = town
        self.roads = roads
        self.planner = RoutePlanner(roads)
        self.lanes = read_lanes(roads)
        self.lane_map = LaneMap(self.lanes)


class TownCache:
    """The maps of the towns last driven in, since route files go back and forth between towns."""

    def __init__(self) -> None:
        self._cached: dict[str, TownMap] = {}

    def town_map(self, town: str, world: carla.World) -> TownMap:
        town_map = self._cached.pop(town, None)
        while (
            sum(len(lane.centre_m) for cached in self._cached.values() for lane in cached.lanes)
            > CACHED_LANE_POINTS
        ):
            del self._cached[next(iter(self._cached))]
        self._cached[town] = town_map = town_map or TownMap(town, world.get_map())
        return town_map
