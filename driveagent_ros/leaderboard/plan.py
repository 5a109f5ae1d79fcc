"""The route as the evaluator hands it to an agent: a command at each point, in metres and in degrees."""

import sys
from typing import Any

import carla

from driveagent_ros.leaderboard.gnss import leaderboard_projection
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.route_commands import RoadOption, commands


def global_plan(dense_route: DenseRoute, roads: carla.Map) -> tuple[list[Any], list[Any]]:
    """Returns the GPS route and the world route. Both are dense: the agent's base class downsamples them."""
    # An agent that has imported CARLA's own enum compares commands with its members.
    kind = getattr(sys.modules.get("agents.navigation.local_planner"), "RoadOption", RoadOption)
    project = leaderboard_projection(roads)
    gps, world = [], []
    for point, option in zip(dense_route.transforms, commands(dense_route.waypoints), strict=True):
        latitude_deg, longitude_deg = project(point.location.x, point.location.y)
        gps.append(({"lat": latitude_deg, "lon": longitude_deg, "z": point.location.z}, kind[option.name]))
        # A copy, since the criteria measure by the original.
        world.append((carla.Transform(point.location, point.rotation), kind[option.name]))
    return gps, world
