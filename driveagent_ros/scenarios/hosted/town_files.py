"""The OpenDRIVE files that OpenSCENARIO files name in place of a town."""

from collections.abc import Sequence
from pathlib import Path

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.towns import town_digest, town_files
from driveagent_ros.scenarios.route_file import RouteSpec


def maps_for(routes: Sequence[RouteSpec], maps: Path | None) -> Path | None:
    """The folder of towns: `--maps`, or else that of the first file that is named. It must hold them all."""
    named = {
        file: route.town
        for route in routes
        if route.hosted and (file := route.hosted.town_file) and file.is_file()
    }
    maps = maps or next((file.parent for file in named), None)
    towns = town_files(maps) if named else {}
    for file, town in named.items():
        if town not in towns or town_digest(towns[town]) != town_digest(file):
            raise InputError(
                f"A run has one folder of towns, and {maps} does not hold {file}. "
                "Put all road networks in one folder, and give it as --maps."
            )
    return maps
