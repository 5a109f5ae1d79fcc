"""The planner and lane map of a town, or of the part of a large one that a route needs."""

from functools import cached_property

import carla

from driveagent_ros.core.lanes import Lane, LaneMap
from driveagent_ros.world.lanes import cached_lanes
from driveagent_ros.world.planner import RoutePlanner


class TownMap:
    def __init__(self, town: str, roads: carla.Map, part: str | None = None) -> None:
        """`part` is the OpenDRIVE text of `roads`, where those are only a part of the town."""
        self.town = town
        self.roads = roads
        self.part = part
        self.planner = RoutePlanner(roads)

    @cached_property
    def lanes(self) -> tuple[Lane, ...]:
        return cached_lanes(self.roads)

    @cached_property
    def lane_map(self) -> LaneMap:
        return LaneMap(self.lanes)
