"""The towns of the team suites. They have no lights or stop signs, and no seed changes them."""

import math
from itertools import pairwise

from carla_scenarios.generator.elements import SIGN_SETBACK_M, LaneLayout, add_section, add_speed_sign
from carla_scenarios.generator.geometry import Arc, Corner, Curve, Pose2D, eased
from carla_scenarios.generator.links import CustomTown, End, JunctionLink, driving
from carla_scenarios.generator.markup import add
from carla_scenarios.generator.network import (
    AVENUE_KMH,
    LANE_M,
    Junction,
    JunctionControl,
    Street,
    TownLayout,
)
from carla_scenarios.generator.streets import DIVIDER, EDGE, STREET_CENTRE

ARMS = ("East", "North", "West", "South")
# Of the lanes' left edges.
RING_M, KERB_M = 20.0, 14.0
ARM_M = 100.0
FAST_KMH = 60
MERGE_M, TAPER_M, GORE_M = 120.0, 12.0, 10.0


def meetham() -> TownLayout:
    """An avenue and a street that cross twice."""
    west, east = (
        Junction("West Cross", 0, 0, JunctionControl.NONE),
        Junction("East Cross", 130, 0, JunctionControl.NONE),
    )

    def bends(*places_m: tuple[float, float]) -> list[Corner]:
        return [Corner(x_m, y_m, 25) for x_m, y_m in places_m]

    streets = [
        Street("Middle", west, east, lanes=2),
        Street("Outer", west, east, bends((-130, 0), (-130, 150), (200, 150), (200, 0)), lanes=2),
        Street("North", west, east, bends((0, 100), (130, 100))),
        Street("South", west, east, bends((0, -100), (130, -100))),
    ]
    return TownLayout("Meetham", streets)


class _FastStreet(Street):
    """A street of one lane each way with a high limit. Where cars park, the limit is an avenue's."""

    @property
    def limit_kmh(self) -> int:
        return AVENUE_KMH if self.parking else FAST_KMH


def farfield() -> TownLayout:
    """Two narrow streets that cross, inside a ring of three lanes each way. It is held out for tests."""
    middle = Junction("Blind Cross", 0, 0, JunctionControl.NONE)
    places_m = (230, 0), (0, 175), (-175, 0), (0, -175)
    gates = [
        Junction(f"{arm} Gate", *at_m, JunctionControl.NONE) for arm, at_m in zip(ARMS, places_m, strict=True)
    ]
    streets: list[Street] = []
    for arm, gate, following in zip(ARMS, gates, [*gates[1:], gates[0]], strict=True):
        corner = Corner(gate.x_m + following.x_m, gate.y_m + following.y_m, 25)
        streets.append(_FastStreet(f"{arm} Lane", gate, middle, parking=arm == "East"))
        streets.append(Street(f"{arm} Ring", gate, following, [corner], lanes=3))
    return TownLayout("Farfield", streets)


def roundwell() -> CustomTown:
    """A roundabout of one lane, with four arms."""
    layout = CustomTown("Roundwell", 30)
    # An entry is an arc that touches both its arm's centre line and the ring.
    spread_rad = math.asin(KERB_M / (RING_M + KERB_M))
    mouth_m, bend_rad = (RING_M + KERB_M) * math.cos(spread_rad), spread_rad - math.pi / 2

    def on_ring(angle_rad: float) -> Pose2D:
        return Pose2D(0, 0, angle_rad).moved(RING_M, turn_rad=math.pi / 2)

    for number, arm in enumerate(ARMS):
        angle_rad = number * math.pi / 2
        ends = [Corner(*Pose2D(0, 0, angle_rad).moved(out_m)[:2]) for out_m in (mouth_m, mouth_m + ARM_M)]
        street = layout.road(arm, Curve(ends))
        add_section(street, 0.0, STREET_CENTRE, driving(1), driving(1))
        add_speed_sign(street, ARM_M - SIGN_SETBACK_M, 1, side=1)
        piece = Arc(on_ring(angle_rad + spread_rad), RING_M, math.pi / 2 - 2 * spread_rad)
        add_section(layout.road(f"{arm} Ring", piece), 0.0, EDGE, [], driving(1))
    for number, arm in enumerate(ARMS):
        angle_rad = number * math.pi / 2
        before, after = End(f"{ARMS[number - 1]} Ring", "end"), End(f"{arm} Ring", "start")
        fork, mouth = (
            on_ring(angle_rad - spread_rad),
            Pose2D(0, 0, angle_rad).moved(mouth_m, turn_rad=math.pi),
        )
        links = [
            JunctionLink(before, after, Arc(fork, RING_M, 2 * spread_rad)),
            JunctionLink(before, End(arm, "start"), Arc(fork, KERB_M, bend_rad)),
            JunctionLink(End(arm, "start", 1), after, Arc(mouth, KERB_M, bend_rad)),
        ]
        layout.junction(f"{arm} Gate", links)
    return layout


def slipgate() -> CustomTown:
    """Three one-way roads, of one, two and three lanes. A ramp joins each, as an outer lane that ends."""
    layout = CustomTown("Slipgate", 70)
    edges_m = {lanes: (-80.0 * lanes, -80.0 * lanes - lanes * LANE_M) for lanes in (1, 2, 3)}
    for lanes, (y_m, ramp_y_m) in edges_m.items():
        approach = layout.road(f"Approach {lanes}", _eastwards(-170, -GORE_M, y_m))
        add_section(approach, 0.0, EDGE, [], driving(lanes))
        ramp = [Corner(-168, ramp_y_m - 25), Corner(-45, ramp_y_m, 200), Corner(-GORE_M, ramp_y_m)]
        slip_road = layout.road(f"Ramp {lanes}", Curve(ramp))
        add_section(slip_road, 0.0, EDGE, [], driving(1))
        for road, count, repeater_m in (approach, lanes, 105.0), (slip_road, 1, 85.0):
            for s_m in SIGN_SETBACK_M, float(road.get("length")) - repeater_m:
                add_speed_sign(road, s_m, count)
        merge = layout.road(f"Merge {lanes}", _eastwards(0, 260, y_m))
        add_speed_sign(merge, SIGN_SETBACK_M, lanes + 1)
        taper = LaneLayout("driving", eased([(0.0, LANE_M), (TAPER_M, 0.0)]), EDGE)
        sections = [
            add_section(merge, 0.0, EDGE, [], driving(lanes + 1)),
            add_section(merge, MERGE_M - TAPER_M, EDGE, [], [*driving(lanes, DIVIDER), taper]),
            add_section(merge, MERGE_M, EDGE, [], driving(lanes)),
        ]
        for before, after in pairwise(sections):
            for lane_id in filter(None, after):
                add(before[lane_id], "successor", id=lane_id)
                add(after[lane_id], "predecessor", id=lane_id)
    for lanes, (y_m, ramp_y_m) in edges_m.items():
        inner, outer = (End(f"Merge {lanes}", "start", lane_id) for lane_id in (-1, -1 - lanes))
        links = [
            JunctionLink(End(f"Approach {lanes}", "end"), inner, _eastwards(-GORE_M, 0, y_m), lanes),
            JunctionLink(End(f"Ramp {lanes}", "end"), outer, _eastwards(-GORE_M, 0, ramp_y_m)),
        ]
        layout.junction(f"Gore {lanes}", links)
    return layout


def _eastwards(from_m: float, to_m: float, y_m: float) -> Curve:
    return Curve([Corner(from_m, y_m), Corner(to_m, y_m)])
