"""Finds what is wrong with a route, with no server."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import carla

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.frames import Vec
from driveagent_ros.scenarios.manager import (
    OFF_ROUTE,
    UNSTAGED,
    Staging,
    check_scenarios,
    find_trigger,
    hosted_problems,
    scenario_class,
)
from driveagent_ros.scenarios.parameter_check import parameter_departures, unused_parameters
from driveagent_ros.scenarios.route_file import RouteSpec, ScenarioSpec
from driveagent_ros.scenarios.triggers_json import choose_scenarios
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.planner import Unreachable
from driveagent_ros.world.town_map import TownMap

OFF_LANE_MARGIN_M = 0.5
OTHER_LEVEL_M = 5.0
DETOUR_RATIO, DETOUR_M = 4.0, 50.0
# The official planner's legs overlap by up to 2 m where they meet.
BACKWARDS_M = 3.0


class Problem(NamedTuple):
    text: str
    at_m: Vec | None = None
    """Where the problem is, in CARLA's frame."""


@dataclass(frozen=True)
class RouteCheck:
    """The result of checking one route."""

    route: RouteSpec
    dense_route: DenseRoute | None
    problems: list[Problem]
    notes: list[str] = field(default_factory=list)
    """What is worth knowing, and is no fault of the route."""
    is_refused: bool = False
    """Whether `run` would refuse one of its scenarios as written."""

    def with_staging(self, staging: Staging) -> "RouteCheck":
        problems = list(self.problems)
        specs = {spec.name: spec for spec in self.route.scenarios}
        for sentence in staging.unstaged:
            # A trigger that cannot fire is there already, with how far off it is.
            if not sentence.endswith(f"{OFF_ROUTE}."):
                spec = next(spec for name, spec in specs.items() if sentence.startswith(f"{name} {UNSTAGED}"))
                problems.append(Problem(f"{spec.source}: {sentence}", spec.trigger_m))
        problems += [Problem(staging.fault)] if staging.fault else []
        void = [
            "None of its scenarios can be staged, so `run` gives it no score."
        ] * staging.none_can_be_staged
        return replace(self, problems=problems, notes=[*self.notes, *staging.stand_ins, *void])


def check_route(route: RouteSpec, town_map: TownMap | None) -> RouteCheck:
    """Checks a route. Without the town, only the file itself can be checked."""
    if route.hosted:
        lacks = list(map(Problem, hosted_problems(route)))
        return RouteCheck(route, None, lacks, is_refused=bool(lacks))
    problems, dense_route = [Problem(text) for text in route.file_warnings], None
    if town_map:
        problems += _off_lane(route, town_map.roads)
        dense_route = _plan(route, town_map, problems)
    # `run` refuses a scenario file's unknown type anywhere in the town.
    refusals = list(_refusals(route, [*route.scenarios, *{c.type: c for c in route.candidates}.values()]))
    problems += refusals
    if dense_route:
        route = choose_scenarios(route, dense_route)
    notes = parameter_departures(route)
    for spec in route.scenarios:
        with suppress(InputError):  # An unknown type is among the refusals.
            for unused in unused_parameters(spec, scenario_class(spec.type)):
                if unused.is_official:
                    notes.append(unused.text)
                else:
                    problems.append(Problem(unused.text, spec.trigger_m))
        if dense_route and find_trigger(dense_route, spec) is None:
            trigger = carla.Location(*spec.trigger_m)
            nearest = min(dense_route.transforms, key=lambda point: point.location.distance(trigger))
            off_deg = abs(math.remainder(nearest.rotation.yaw - spec.trigger_yaw_deg, 360))
            text = (
                f"{spec.source}: the trigger of {spec.name} cannot fire: it is "
                f"{nearest.location.distance(trigger):.1f} m and {off_deg:.0f} degrees off the route."
            )
            problems.append(Problem(text, spec.trigger_m))
    return RouteCheck(route, dense_route, problems, notes, bool(refusals))


def height_warnings(route: RouteSpec, roads: carla.Map) -> tuple[str, ...]:
    """A sentence if no waypoint is at the height of a road, as when `z` was left at 0 in a town on a hill."""
    locations = (carla.Location(*point_m) for point_m in route.keypoints_m)
    if any(abs(roads.get_waypoint(at).transform.location.z - at.z) <= OTHER_LEVEL_M for at in locations):
        return ()
    return ("No waypoint has the road's height as its z, so the route may not be the one that was meant.",)


def _refusals(route: RouteSpec, specs: list[ScenarioSpec]) -> Iterator[Problem]:
    for spec in specs:
        try:
            check_scenarios([replace(route, scenarios=(spec,), candidates=())])
        except InputError as error:
            yield Problem(str(error), spec.trigger_m)


def _off_lane(route: RouteSpec, roads: carla.Map) -> Iterator[Problem]:
    for index, point_m in enumerate(route.keypoints_m):
        location = carla.Location(*point_m)
        lanes = [
            lane
            for kind in (carla.LaneType.Driving, carla.LaneType.Parking)
            if (lane := roads.get_waypoint(location, lane_type=kind))
        ]
        gaps = [(lane.transform.location - location, lane.lane_width / 2) for lane in lanes]
        offsets_m = [(math.hypot(gap.x, gap.y) - half_width_m, -gap.z) for gap, half_width_m in gaps]
        beyond_m, rise_m = min(offsets_m, default=(math.inf, 0.0))
        if beyond_m > OFF_LANE_MARGIN_M:
            yield _at(route, index, f"is off-lane, {beyond_m:.1f} m from the nearest lane's edge")
        elif abs(rise_m) > OTHER_LEVEL_M:
            yield _at(route, index, f"is off-lane, {abs(rise_m):.1f} m {'above' if rise_m > 0 else 'below'}")


def _plan(route: RouteSpec, town_map: TownMap, problems: list[Problem]) -> DenseRoute | None:
    legs: list[list[carla.Waypoint]] = []
    unreached = None
    try:
        for leg in town_map.planner.legs([carla.Location(*point_m) for point_m in route.keypoints_m]):
            legs.append(leg)
    except Unreachable:
        unreached = _at(route, len(legs) + 1, "cannot be reached along the lanes from the one before")
    except InputError as error:
        problems.append(Problem(f"{route.source}: {error}."))
        return None
    waypoints: list[carla.Waypoint] = []
    for index, leg in enumerate(legs, start=1):
        ends_m = route.keypoints_m[index - 1 : index + 1]
        steps = [(a.transform, b.transform.location) for a, b in itertools.pairwise(waypoints[-1:] + leg)]
        driven_m, direct_m = sum(here.location.distance(there) for here, there in steps), math.dist(*ends_m)
        back_m = max(
            (here.get_forward_vector().dot(here.location - there) for here, there in steps), default=0
        )
        if driven_m > max(DETOUR_RATIO * direct_m, direct_m + DETOUR_M):
            why = f"takes a detour of {driven_m:.0f} m, though it is {direct_m:.0f} m from the one before"
            problems.append(_at(route, index, f"{why}; it may lie in the wrong lane"))
        elif back_m > BACKWARDS_M:
            # A leg never goes back, so the jump is where this one starts.
            problems.append(_at(route, index - 1, f"makes the route jump {back_m:.0f} m backwards"))
        waypoints += leg
    if unreached:
        problems.append(unreached)
        return None
    if len({str(waypoint.transform.location) for waypoint in waypoints}) < 2:
        problems.append(Problem(f"{route.source}: its waypoints are all at one place."))
        return None
    return DenseRoute(waypoints)


def _at(route: RouteSpec, index: int, what: str) -> Problem:
    path = route.source.rpartition(", line ")[0]
    x, y, _ = point_m = route.keypoints_m[index]
    return Problem(
        f"{path}, line {route.keypoint_lines[index]}: the waypoint ({x:g}, {y:g}) {what}.", point_m
    )
