"""Shorter copies of a route."""

from dataclasses import replace

import carla
import numpy as np

from driveagent_ros.core import frames
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.scenarios.route_file import RouteSpec

# A route that loops comes near to a keypoint twice, and the first pass is the one that is meant.
ON_LINE_M = 2.5
MIN_LEG_M = 4.0


def keypoints_along_m(route: RouteSpec, line: Polyline) -> list[float]:
    """How far along its dense route each keypoint lies."""
    found = [0.0]
    for point_m in route.keypoints_m[1:-1]:
        found.append(along_m(line, point_m, found[-1]))
    return [*found, line.length_m]


def along_m(line: Polyline, point_m: Vec, after_m: float = 0.0) -> float:
    """Where the line first passes a point of CARLA's frame, or else where it is nearest."""
    x_m, y_m, _ = frames.vector_from_carla(carla.Location(*point_m))
    off_m = np.where(line.along_m < after_m - ON_LINE_M, np.inf, np.hypot(*(line.points_m - (x_m, y_m)).T))
    near_m = line.along_m[np.argmax(off_m < off_m.min() + ON_LINE_M)]
    return max(line.project(x_m, y_m, near_m, 2 * ON_LINE_M)[0], after_m)


def cut(route: RouteSpec, line: Polyline, start_m: float, end_m: float) -> RouteSpec:
    """The part between two distances along its dense route, with the scenarios and weather of that part."""
    places_m = keypoints_along_m(route, line)

    def point_at(at_m: float) -> Vec:
        height_m = np.interp(at_m, places_m, [point_m[2] for point_m in route.keypoints_m])
        east_m, north_m = line.at(at_m).tolist()
        x_m, y_m, z_m = frames.vector_to_carla((east_m, north_m, float(height_m)))
        return round(x_m, 2) + 0.0, round(y_m, 2) + 0.0, round(z_m, 2) + 0.0

    inner = (
        point_m
        for point_m, at_m in zip(route.keypoints_m, places_m, strict=True)
        if start_m + MIN_LEG_M < at_m < end_m - MIN_LEG_M
    )
    first = point_at(start_m) if start_m > 0 else route.keypoints_m[0]
    last = point_at(end_m) if end_m < line.length_m else route.keypoints_m[-1]
    return replace(
        route,
        keypoints_m=(first, *inner, last),
        keypoint_lines=(),
        scenarios=tuple(
            spec for spec in route.scenarios if start_m - ON_LINE_M <= along_m(line, spec.trigger_m) <= end_m
        ),
        weathers=_weathers(route, 100 * start_m / line.length_m, 100 * end_m / line.length_m),
    )


def _weathers(route: RouteSpec, start: float, end: float) -> tuple[tuple[float, dict[str, float]], ...]:
    """The weather between two percentages of the route, stretched over the whole."""
    percentages, all_fields = zip(*route.weathers, strict=True)
    if all(fields == all_fields[0] for fields in all_fields):
        return route.weathers
    unset, names = carla.WeatherParameters(), {name for fields in all_fields for name in fields}
    series = {name: [fields.get(name, getattr(unset, name)) for fields in all_fields] for name in names}
    return tuple(
        (
            round(100 * (at - start) / (end - start), 2),
            {name: round(float(np.interp(at, percentages, row)), 4) for name, row in series.items()},
        )
        for at in (start, *(each for each in percentages if start < each < end), end)
    )
