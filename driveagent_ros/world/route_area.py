"""The part of a large town that some routes need."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import carla

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.town_parts import Disc, TownIndex
from driveagent_ros.world.planner import Unreachable
from driveagent_ros.world.town_map import TownMap

# Background cars are removed 150 m from the ego, and the Traffic Manager looks some way ahead of them.
REACH_M = 200.0
GRID_M = 20.0
# What the first try adds, so that a route between close keypoints needs no second one.
SPARE_M = 20.0
WIDENING = 3.0


class RouteOutline(NamedTuple):
    """What is known of a route before it is planned, in CARLA's frame."""

    keypoints_m: Sequence[Vec]
    places_m: Sequence[tuple[float, float]] = ()
    """Other places that its scenarios name."""


def map_around(town: str, index: TownIndex, outlines: Sequence[RouteOutline]) -> TownMap:
    """The map of all that lies near the routes. They are planned on it as they would be on the whole town."""
    legs = [leg for outline in outlines for leg in itertools.pairwise(outline.keypoints_m)]
    places_m = [place for outline in outlines for place in (*outline.keypoints_m, *outline.places_m)]
    detour_m = REACH_M
    road_ids = index.roads_in(_around(places_m, REACH_M + SPARE_M))
    road_ids |= index.roads_in(_leg_disc(start, goal, 2 * math.dist(start, goal)) for start, goal in legs)
    while True:
        # With no road near, the whole town lets the planner name the fault as it does in a small one.
        part = index.part(road_ids := road_ids or index.road_ids)
        town_map = TownMap(town, carla.Map(town, part), part)
        try:
            needed = index.roads_in(disc for outline in outlines for disc in _needed(town_map, outline))
        except Unreachable:
            needed = road_ids
            while needed <= road_ids != index.road_ids:
                detour_m *= WIDENING
                needed = index.roads_in(_around(places_m, detour_m))
        if needed <= road_ids:
            return town_map
        road_ids |= needed


def _needed(town_map: TownMap, outline: RouteOutline) -> list[Disc]:
    """The surroundings of the planned route, and wherever a shorter way between two keypoints could lie."""
    discs: list[Disc] = []
    points_m: list[tuple[float, float]] = []
    legs = town_map.planner.legs([carla.Location(*point_m) for point_m in outline.keypoints_m])
    try:
        for (start, goal), leg in zip(itertools.pairwise(outline.keypoints_m), legs, strict=True):
            along = [(at.x, at.y) for at in (waypoint.transform.location for waypoint in leg)]
            discs.append(_leg_disc(start, goal, sum(itertools.starmap(math.dist, itertools.pairwise(along)))))
            points_m += along
    except Unreachable:
        raise
    except InputError:
        pass  # More roads would not mend it, and whoever plans the route next reports it.
    return [*(disc for disc in discs if disc.radius_m > REACH_M), *_around(points_m, REACH_M)]


def _leg_disc(start: Vec, goal: Vec, length_m: float) -> Disc:
    """A disc that holds every way of that length from the start to the goal."""
    return Disc((start[0] + goal[0]) / 2, (start[1] + goal[1]) / 2, length_m / 2)


def _around(points_m: Iterable[Sequence[float]], radius_m: float) -> Iterator[Disc]:
    cells = {(round(point_m[0] / GRID_M), round(point_m[1] / GRID_M)) for point_m in points_m}
    return (Disc(column * GRID_M, row * GRID_M, radius_m) for column, row in cells)
