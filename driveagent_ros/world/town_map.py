"""What is worked out once for a town, and serves all its routes."""

import carla

from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.world.lanes import read_lanes
from driveagent_ros.world.planner import RoutePlanner

# At about a kilobyte each. This holds about four small CARLA towns, or one large one.
KEPT_LANE_POINTS = 60_000


class TownMap:
    def __init__(self, town: str, roads: carla.Map) -> None:
        self.town = town
        self.roads = roads
        self.planner = RoutePlanner(roads)
        self.lanes = read_lanes(roads)
        self.lane_map = LaneMap(self.lanes)


class TownCache:
    """The atlases of the towns last driven in, since route files go back and forth between towns."""

    def __init__(self) -> None:
        self._kept: dict[str, TownMap] = {}

    def town_map(self, town: str, world: carla.World) -> TownMap:
        town_map = self._kept.pop(town, None)
        while (
            sum(len(lane.centre_m) for kept in self._kept.values() for lane in kept.lanes) > KEPT_LANE_POINTS
        ):
            del self._kept[next(iter(self._kept))]
        self._kept[town] = town_map = town_map or TownMap(town, world.get_map())
        return town_map
