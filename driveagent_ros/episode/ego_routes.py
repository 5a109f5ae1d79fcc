"""Plans each ego's dense route from where it starts, and refuses a start that cannot be made."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import replace

import carla

from driveagent_ros.core.errors import InputError, RouteError
from driveagent_ros.core.vehicle import HALF_LENGTH_M, HALF_WIDTH_M
from driveagent_ros.episode.ego_session import DrivenEgo
from driveagent_ros.scenarios.manager import find_trigger
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.triggers_json import choose_scenarios
from driveagent_ros.scenarios.validation import height_warnings
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.town_map import TownMap


def with_route(town_map: TownMap, ego: DrivenEgo) -> tuple[DrivenEgo, DenseRoute]:
    """The ego with the scenarios that lie on its dense route, and that route."""
    head_start_m = ego.spec.head_start_m
    dense_route = plan_route(town_map, ego.spec.route, head_start_m)
    route = choose_scenarios(ego.spec.route, dense_route)
    warnings = (
        *height_warnings(route, town_map.roads),
        *_passed_triggers(town_map, route, dense_route, head_start_m),
    )
    route = replace(route, file_warnings=route.file_warnings + warnings)
    return replace(ego, spec=replace(ego.spec, route=route)), dense_route


def _passed_triggers(
    town_map: TownMap, route: RouteSpec, dense_route: DenseRoute, head_start_m: float
) -> list[str]:
    """A sentence for each scenario that a head start has cut off. It refuses a route that has no other."""
    absent = [spec for spec in route.scenarios if head_start_m and find_trigger(dense_route, spec) is None]
    if not absent:
        return []
    whole = plan_route(town_map, route)
    sentences = [
        f"The head start of {head_start_m:.0f} m lies past the trigger of {spec.name}, "
        f"which is {whole.along_m[index]:.0f} m along the route."
        for spec in absent
        if (index := find_trigger(whole, spec)) is not None
    ]
    if sentences and len(absent) == len(route.scenarios):
        raise RouteError(f"Route {route.id} has no scenario left. {sentences[-1]} Lower head_start_m.")
    return sentences


def plan_route(town_map: TownMap, route: RouteSpec, head_start_m: float = 0.0) -> DenseRoute:
    try:
        waypoints = town_map.planner.plan([carla.Location(*point_m) for point_m in route.keypoints_m])
        if not _leads_anywhere(waypoints):
            raise InputError("its waypoints are all at one place")
        if head_start_m:
            waypoints = waypoints[bisect.bisect_left(DenseRoute(waypoints).along_m, head_start_m) :]
            if not _leads_anywhere(waypoints):
                raise InputError(f"a head start of {head_start_m:.0f} m leaves nothing of it")
    except InputError as error:
        raise RouteError(
            f"{route.source}: route {route.id} cannot be driven in {route.town}: {error}."
        ) from error
    return DenseRoute(waypoints)


def _leads_anywhere(waypoints: Sequence[carla.Waypoint]) -> bool:
    return len({str(waypoint.transform.location) for waypoint in waypoints}) > 1


def check_room(planned: Sequence[tuple[RouteSpec, DenseRoute]]) -> None:
    for (one, its), (other, theirs) in itertools.permutations(planned, 2):
        start, offset = its.transforms[0], theirs.locations[0] - its.locations[0]
        if (
            offset.length() < 2.2 * HALF_LENGTH_M
            and abs(start.get_right_vector().dot(offset)) < 2 * HALF_WIDTH_M
        ):
            raise RouteError(
                f"Routes {one.id} and {other.id} start {offset.length():.1f} m apart, "
                "which leaves no room for both cars."
            )
