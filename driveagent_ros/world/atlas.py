"""What is worked out once for a town, and serves all its routes."""

import carla

from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.world.lanes import read_lanes
from driveagent_ros.world.planner import RoutePlanner


class Atlas:
    def __init__(self, town: str, roads: carla.Map) -> None:
        self.town = town
        self.roads = roads
        self.planner = RoutePlanner(roads)
        self.lanes = read_lanes(roads)
        self.lane_map = LaneMap(self.lanes)
