"""Reads from a route file and its towns what Bench2Drive's ability scores need."""

from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import carla

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.towns import town_files, town_name
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.route_outline import outline_of
from driveagent_ros.scoring.analysis.abilities import ABILITIES, RouteFacts, past_junction_percent
from driveagent_ros.world.town_file import TownFile


def read_route_facts(
    routes: Sequence[RouteSpec], driven: Collection[str], maps_dir: Path | None
) -> dict[str, RouteFacts]:
    """Each route's facts. One whose town is absent gives only its scenario's type."""
    towns = town_files(maps_dir)

    @cache
    def town_file(town: str) -> TownFile:
        return TownFile(towns[town])

    facts = {}
    for route in routes:
        scenario, town = route.scenarios[0].type if route.scenarios else "", town_name(route.town)
        percent = None
        if route.id in driven and scenario in ABILITIES["traffic_signs"] and town in towns:
            plan = town_file(town).map_for(outline_of(route)).planner.plan
            try:
                waypoints = plan([carla.Location(*point_m) for point_m in route.keypoints_m])
            except InputError as error:
                raise InputError(f"{route.source}: in route {route.id}, {error}.") from error
            percent = past_junction_percent([waypoint.is_junction for waypoint in waypoints])
        facts[route.id] = RouteFacts(scenario, percent)
    return facts
