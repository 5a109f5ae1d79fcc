"""The OpenDRIVE road for a street: its lanes, parking bays and speed signs."""

from itertools import pairwise

from carla_scenarios.generator.elements import (
    REPEATER_SETBACK_M,
    ROADSIDE,
    SIGN_SETBACK_M,
    UNSIGNED_KMH,
    LaneLayout,
    RoadMark,
    add_road,
    add_section,
    add_speed_sign,
)
from carla_scenarios.generator.geometry import Cubic, eased
from carla_scenarios.generator.markup import Element, add
from carla_scenarios.generator.network import LANE_M, RoadLayout, TownLayout

PARKING_M = 2.5
BAY_SETBACK_M = 10.0
BAY_TAPER_M = 8.0

DIVIDER = RoadMark("broken", lane_change="both")
EDGE = RoadMark("solid")
# As in CARLA's towns, neither allows a lane change: route planners would cross to the oncoming lane.
STREET_CENTRE = RoadMark("broken", "yellow")
AVENUE_CENTRE = RoadMark("solid solid", "yellow")


def add_street(root: Element, town: TownLayout, road: RoadLayout) -> None:
    street = road.street
    element = add_road(root, street.name, road.road_id, -1, road.centre, road.elevation, street.limit_kmh)
    for tag, junction in ("predecessor", street.start), ("successor", street.end):
        add(element.find("link"), tag, elementType="junction", elementId=town.junction_id(junction))
    _add_lanes(element, road)
    _add_speed_signs(element, town, road)


def _add_lanes(element: Element, road: RoadLayout) -> None:
    street = road.street
    marks = [*[DIVIDER] * (street.lanes - 1), EDGE]
    driving = [LaneLayout("driving", [Cubic(0.0, LANE_M)], mark) for mark in marks]
    plain = [*driving, *ROADSIDE]
    sections = [(0.0, plain)]
    if street.parking:
        # A bay stops short of the junctions, so their corners need not know of it.
        bay_m = road.centre.length_m - 2 * BAY_SETBACK_M
        width = eased([(0.0, 0.0), (BAY_TAPER_M, PARKING_M), (bay_m - BAY_TAPER_M, PARKING_M), (bay_m, 0.0)])
        with_bay = [*driving, LaneLayout("parking", width, RoadMark("none")), *ROADSIDE]
        sections += [(BAY_SETBACK_M, with_bay), (BAY_SETBACK_M + bay_m, plain)]
    centre_mark = AVENUE_CENTRE if street.lanes > 1 else STREET_CENTRE
    written = [(lanes, add_section(element, s_m, centre_mark, lanes, lanes)) for s_m, lanes in sections]
    for (before, links_before), (after, links_after) in pairwise(written):
        for lane in plain:
            for sign in -1, 1:
                id_before, id_after = sign * (before.index(lane) + 1), sign * (after.index(lane) + 1)
                add(links_before[id_before], "successor", id=id_after)
                add(links_after[id_after], "predecessor", id=id_before)


def _add_speed_signs(element: Element, town: TownLayout, road: RoadLayout) -> None:
    """One just after each junction from which a driver may arrive under another limit, and repeaters."""
    street, length_m = road.street, road.centre.length_m
    for junction, side in (street.start, -1), (street.end, 1):
        places_m = []
        if any(arm.road.street.limit_kmh != street.limit_kmh for arm in town.arms[junction].values()):
            places_m.append(SIGN_SETBACK_M)
        if street.limit_kmh > UNSIGNED_KMH:
            places_m.append(REPEATER_SETBACK_M)
            if length_m > 3 * REPEATER_SETBACK_M:
                places_m.append(length_m - REPEATER_SETBACK_M)
        for along_m in places_m:
            add_speed_sign(element, along_m if side < 0 else length_m - along_m, street.lanes, side)
