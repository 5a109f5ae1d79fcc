"""The OpenDRIVE for a junction: a one-lane road for each movement, with signals and crosswalks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from carla_scenarios.generator.elements import (
    LIGHT,
    POST_OFFSET_M,
    ROADSIDE,
    STOP,
    UNMARKED,
    LaneLayout,
    SignalType,
    add_road,
    add_section,
    add_signal,
)
from carla_scenarios.generator.geometry import Corner, Cubic, Curve
from carla_scenarios.generator.markup import Element, add
from carla_scenarios.generator.network import APRON_M, LANE_M, Arm, Junction, JunctionControl, TownLayout

# An exit's compass point, less that of the arm that the driver arrives by.
RIGHT, STRAIGHT, LEFT = 1, 2, 3
CROSSWALK_M = 2.5
DRIVING = LaneLayout("driving", [Cubic(0.0, LANE_M)], UNMARKED)


@dataclass(frozen=True)
class Movement:
    """One lane-to-lane path through a junction. Lanes are numbered from 1 at the centre line."""

    turn: int
    entry: Arm
    entry_lane: int
    exit: Arm
    exit_lane: int

    def left_edge(self) -> Curve:
        start = self.entry.mouth.moved(left_m=(self.entry_lane - 1) * LANE_M, turn_rad=math.pi)
        end = self.exit.mouth.moved(left_m=-(self.exit_lane - 1) * LANE_M)
        corners = [Corner(start.x_m, start.y_m), Corner(end.x_m, end.y_m)]
        if self.turn != STRAIGHT:
            dx_m, dy_m = end.x_m - start.x_m, end.y_m - start.y_m
            ahead_m = dx_m * math.cos(start.heading_rad) + dy_m * math.sin(start.heading_rad)
            aside_m = dx_m * math.cos(end.heading_rad) + dy_m * math.sin(end.heading_rad)
            apex = start.moved(ahead_m)
            corners.insert(1, Corner(apex.x_m, apex.y_m, min(ahead_m, aside_m) - APRON_M))
        return Curve(corners)


def add_junction(root: Element, town: TownLayout, junction: Junction) -> None:
    junction_id, arms = town.junction_id(junction), town.arms[junction]
    record = add(root, "junction", id=junction_id, name=junction.name)
    light_ids = []
    for compass in sorted(arms):
        roads = {}
        for number, movement in enumerate(_movements(arms, compass)):
            # The first movement is the one along the kerb.
            roads[movement] = _add_movement(root, record, junction, movement, along_kerb=number == 0)
        # LibCarla misplaces a crosswalk that is off its road's reference line.
        _add_crosswalk(next(road for move, road in roads.items() if move.entry_lane == 1), arms[compass])
        if signal_type := _signal_type(junction, arms, compass):
            signal_id = junction_id + 50 + compass
            _add_control(list(roads.values()), signal_type, signal_id)
            if signal_type == LIGHT:
                light_ids.append(signal_id)
    for sequence, light_id in enumerate(light_ids):
        controller_id = junction_id + 60 + sequence
        controller = add(root, "controller", name=f"ctrl{controller_id}", id=controller_id, sequence=sequence)
        add(controller, "control", signalId=light_id, type="")
        add(record, "controller", id=controller_id, type=0, sequence=sequence)


def _movements(arms: dict[int, Arm], compass: int) -> Iterator[Movement]:
    """The movements from one arm, from the rightmost to the leftmost."""
    entry = arms[compass]
    lanes = entry.road.street.lanes
    if exit_arm := arms.get((compass + RIGHT) % 4):
        yield Movement(RIGHT, entry, lanes, exit_arm, exit_arm.road.street.lanes)
    if exit_arm := arms.get((compass + STRAIGHT) % 4):
        if exit_arm.road.street.lanes != lanes:
            raise ValueError(f"{entry.road.street.name} faces a street with another number of lanes")
        for lane in range(lanes, 0, -1):
            yield Movement(STRAIGHT, entry, lane, exit_arm, lane)
    if exit_arm := arms.get((compass + LEFT) % 4):
        yield Movement(LEFT, entry, 1, exit_arm, 1)


def _add_movement(
    root: Element, record: Element, junction: Junction, movement: Movement, along_kerb: bool
) -> Element:
    entry, exit_arm = movement.entry, movement.exit
    junction_id, number = int(record.get("id")), len(record)
    road_id = junction_id + 1 + number
    limit_kmh = min(entry.road.street.limit_kmh, exit_arm.road.street.limit_kmh)
    level = [Cubic(0.0, junction.z_m)]
    road = add_road(root, junction.name, road_id, junction_id, movement.left_edge(), level, limit_kmh)
    for tag, arm in ("predecessor", entry), ("successor", exit_arm):
        add(road.find("link"), tag, elementType="road", elementId=arm.road.road_id, contactPoint=arm.contact)
    connection = add(
        record,
        "connection",
        id=number,
        incomingRoad=entry.road.road_id,
        connectingRoad=road_id,
        contactPoint="start",
    )
    lanes = [DRIVING, *ROADSIDE] if along_kerb else [DRIVING]
    links = add_section(road, 0.0, UNMARKED, [], lanes)
    for outwards in range(len(lanes)):
        lane_id, from_id = -1 - outwards, -entry.outbound_sign * (movement.entry_lane + outwards)
        add(links[lane_id], "predecessor", id=from_id)
        add(links[lane_id], "successor", id=exit_arm.outbound_sign * (movement.exit_lane + outwards))
        add(connection, "laneLink", **{"from": from_id, "to": lane_id})
    return road


def _signal_type(junction: Junction, arms: dict[int, Arm], compass: int) -> SignalType | None:
    if junction.control is JunctionControl.LIGHTS:
        return LIGHT
    is_stem = (compass + STRAIGHT) % 4 not in arms
    if junction.control is JunctionControl.ALL_STOP or (
        junction.control is JunctionControl.MINOR_STOP and is_stem
    ):
        return STOP
    return None


def _add_control(roads: list[Element], signal_type: SignalType, signal_id: int) -> None:
    """Adds a light or sign. As in CARLA's towns, it is valid for no lane and each movement refers to it."""
    # A light stands beyond the crosswalk, where a car at the stop line still has it in view.
    s_m = APRON_M if signal_type == LIGHT else 0.0
    post = add_signal(roads[0], signal_type, signal_id, s_m, -(LANE_M + POST_OFFSET_M))
    add(post, "validity", fromLane=0, toLane=0)
    for road in roads:
        reference = add(road.find("signals"), "signalReference", id=signal_id, s=0, t=0, orientation="+")
        add(reference, "validity", fromLane=-1, toLane=-1)


def _add_crosswalk(road: Element, arm: Arm) -> None:
    across_m, along_m = arm.road.street.half_width_m, CROSSWALK_M / 2
    crosswalk = add(
        road.find("objects"),
        "object",
        id=road.get("id"),
        name="Crosswalk",
        type="crosswalk",
        s=APRON_M - along_m,
        t=0,
        zOffset=0,
        hdg=math.pi / 2,
        orientation="+",
        width=CROSSWALK_M,
        length=2 * across_m,
    )
    outline = add(crosswalk, "outline")
    # The first corner comes again, which is how `get_crosswalks()` marks the end of an outline.
    for u, v in (1, 1), (1, -1), (-1, -1), (-1, 1), (1, 1):
        add(outline, "cornerLocal", u=u * across_m, v=v * along_m, z=0)
