"""The OpenDRIVE road for a street: its lanes, parking bays and speed signs."""

from itertools import pairwise

from carla_scenarios.generator.elements import (
    POST_OFFSET_M,
    ROADSIDE,
    SPEED_LIMIT,
    LaneLayout,
    RoadMark,
    add_road,
    add_section,
    add_signal,
)
from carla_scenarios.generator.geometry import Cubic, eased
from carla_scenarios.generator.markup import Element, add
from carla_scenarios.generator.network import LANE_M, RoadLayout, TownLayout

PARKING_M = 2.5
BAY_SETBACK_M = 10.0
BAY_TAPER_M = 8.0
SIGN_SETBACK_M = 6.0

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
    """One just after each junction from which a driver may arrive under another limit."""
    street = road.street
    for junction, sign, s_m in (
        (street.start, -1, SIGN_SETBACK_M),
        (street.end, 1, road.centre.length_m - SIGN_SETBACK_M),
    ):
        if all(arm.road.street.limit_kmh == street.limit_kmh for arm in town.arms[junction].values()):
            continue
        signal_id = town.junction_id(junction) + 70 + street.compass(junction)
        signal = add_signal(
            element, SPEED_LIMIT, signal_id, s_m, sign * (street.half_width_m + POST_OFFSET_M)
        )
        # CARLA picks the sign's image by its subtype.
        signal.attrib.update(
            {"subtype": str(street.limit_kmh), "value": str(street.limit_kmh), "unit": "km/h"}
        )
        first, last = sorted((sign, sign * street.lanes))
        add(signal, "validity", fromLane=first, toLane=last)
