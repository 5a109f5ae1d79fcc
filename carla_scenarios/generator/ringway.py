"""Ringway, a one-way ring road with a slip road that leaves it and joins it again.

    ╭───────────── Ring ──────────────╮
    ╰──→ Exit ──── Bypass ── Entry ──→╯
             ╰─── Slip Road ───╯

A cycle lane runs round the outside, so the slip road crosses it at both ends.
"""

from collections.abc import Sequence
from random import Random

from carla_scenarios.generator.elements import (
    REPEATER_SETBACK_M,
    SIGN_SETBACK_M,
    UNMARKED,
    LaneLayout,
    RoadMark,
    add_road,
    add_section,
    add_speed_sign,
)
from carla_scenarios.generator.geometry import Corner, Cubic, Curve
from carla_scenarios.generator.markup import Element, add
from carla_scenarios.generator.network import (
    LANE_M,
    Junction,
    JunctionControl,
    RoadLayout,
    Street,
    TownLayout,
)
from carla_scenarios.generator.opendrive import blank_map
from carla_scenarios.generator.streets import DIVIDER, EDGE

LANES = 3
CYCLE_LANE_M = 2.0
JUNCTION_M = 40.0
FAR_REPEATER_M = 125.0
LIMITS_KMH = {"Ring": 70, "Bypass": 70, "Slip Road": 50}
LEVEL = [Cubic(0.0, 0.0)]
# The left edges of the outer lane and of the slip road, south of the ring's inner edge.
OUTER_M = -(LANES - 1) * LANE_M
SLIP_M = -(LANES * LANE_M + CYCLE_LANE_M + 1.0)
JUNCTION_IDS = {"Exit": 100, "Entry": 200}


def build(rng: Random) -> TownLayout:
    east_m, north_m = round(rng.uniform(250, 280)), round(rng.uniform(190, 220))
    leave = Junction("Exit", 0, 0, JunctionControl.NONE)
    join = Junction("Entry", east_m, 0, JunctionControl.NONE)
    ring = [(east_m + JUNCTION_M, 0, 0), (east_m + 280, 0, 90), (east_m + 280, north_m, 90)]
    ring += [(-380, north_m, 90), (-380, 0, 90), (0, 0, 0)]
    slip = [(JUNCTION_M, SLIP_M, 0), (70, SLIP_M, 80), (110, SLIP_M - 20, 80)]
    slip += [(east_m - 70, SLIP_M - 20, 80), (east_m - 30, SLIP_M, 80), (east_m, SLIP_M, 0)]
    streets: dict[Street, Sequence[tuple[float, float, float]]] = {
        Street("Ring", join, leave, lanes=LANES): ring,
        Street("Bypass", leave, join, lanes=LANES): [(JUNCTION_M, 0, 0), (east_m, 0, 0)],
        Street("Slip Road", leave, join): slip,
    }
    # `TownLayout` lays out two-way streets between square junctions, and these are neither.
    town = TownLayout("Ringway", [])
    for road_id, (street, corners) in enumerate(streets.items(), start=1):
        town.roads[street.name] = RoadLayout(road_id, street, Curve([Corner(*at) for at in corners]), LEVEL)
    return town


def opendrive(town: TownLayout) -> Element:
    root = blank_map(town)
    for road in town.roads.values():
        street = road.street
        element = add_road(root, street.name, road.road_id, -1, road.centre, LEVEL, LIMITS_KMH[street.name])
        for tag, junction in ("predecessor", street.start), ("successor", street.end):
            add(element.find("link"), tag, elementType="junction", elementId=JUNCTION_IDS[junction.name])
        add_section(element, 0.0, EDGE, [], _lanes(street.lanes, marked=True))
        _add_speed_signs(element, road)
    ring, bypass, slip = town.roads.values()
    records = []
    for junction, links in (
        (ring.street.end, [(ring, bypass), (ring, slip)]),
        (ring.street.start, [(bypass, ring), (slip, ring)]),
    ):
        records.append(add(root, "junction", id=JUNCTION_IDS[junction.name], name=junction.name))
        for before, after in links:
            _connect(root, records[-1], junction, before, after)
    root.extend(records)  # The schema puts junctions after every road.
    return root


def _add_speed_signs(element: Element, road: RoadLayout) -> None:
    length_m, lanes = road.centre.length_m, road.street.lanes
    places_m = [SIGN_SETBACK_M, REPEATER_SETBACK_M, length_m - FAR_REPEATER_M, length_m - REPEATER_SETBACK_M]
    for s_m in places_m:
        add_speed_sign(element, s_m, lanes, verge_m=CYCLE_LANE_M if lanes == LANES else 0.0)


def _lanes(count: int, marked: bool) -> list[LaneLayout]:
    marks = [*[DIVIDER] * (count - 1), EDGE if marked else RoadMark("broken")]
    driving = [LaneLayout("driving", [Cubic(0.0, LANE_M)], mark) for mark in marks]
    if count == 1:
        return driving if marked else [LaneLayout("driving", driving[0].width, UNMARKED)]
    return [*driving, LaneLayout("biking", [Cubic(0.0, CYCLE_LANE_M)], marks[-1])]


def _connect(
    root: Element, record: Element, junction: Junction, before: RoadLayout, after: RoadLayout
) -> None:
    junction_id, number = int(record.get("id")), len(record)
    count = min(before.street.lanes, after.street.lanes)
    from_m, to_m = (
        0.0 if count == LANES else OUTER_M if road.street.lanes == LANES else SLIP_M
        for road in (before, after)
    )
    x_m = junction.x_m
    bends = [Corner(x_m + 8, from_m, 55), Corner(x_m + JUNCTION_M - 8, to_m, 55)] if from_m != to_m else []
    curve = Curve([Corner(x_m, from_m), *bends, Corner(x_m + JUNCTION_M, to_m)])
    limit_kmh = min(LIMITS_KMH[road.street.name] for road in (before, after))
    road_id = junction_id + 1 + number
    element = add_road(root, junction.name, road_id, junction_id, curve, LEVEL, limit_kmh)
    for tag, road, contact in ("predecessor", before, "end"), ("successor", after, "start"):
        add(element.find("link"), tag, elementType="road", elementId=road.road_id, contactPoint=contact)
    connection = add(
        record,
        "connection",
        id=number,
        incomingRoad=before.road_id,
        connectingRoad=road_id,
        contactPoint="start",
    )
    links = add_section(element, 0.0, EDGE if count == LANES else UNMARKED, [], _lanes(count, marked=False))
    for lane_id in (lane_id for lane_id in links if lane_id):
        from_id, to_id = (lane_id - (road.street.lanes - count) for road in (before, after))
        add(links[lane_id], "predecessor", id=from_id)
        add(links[lane_id], "successor", id=to_id)
        add(connection, "laneLink", **{"from": from_id, "to": lane_id})
