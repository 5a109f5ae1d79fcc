"""Where in its town a route and its scenarios take place."""

import math
from contextlib import suppress

from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.world.route_area import RouteOutline


def outline_of(route: RouteSpec) -> RouteOutline:
    places_m = []
    for value in (value for spec in route.scenarios for value in spec.parameters.values()):
        # The scenario's own check names a place that cannot be read.
        with suppress(KeyError, ValueError):
            if isinstance(value, dict) and math.isfinite(
                sum(place_m := (float(value["x"]), float(value["y"])))
            ):
                places_m.append(place_m)
    return RouteOutline(route.keypoints_m, places_m)
