"""The OpenDRIVE elements that streets and junction roads share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from carla_scenarios.generator.geometry import Cubic, Curve, Profile
from carla_scenarios.generator.markup import Element, add
from carla_scenarios.generator.network import LANE_M

# From the outer edge of the driving lanes, which puts a post on the pavement.
POST_OFFSET_M = 0.9
SIGN_SETBACK_M = 6.0
# A car has this limit until it passes a sign, so a faster road repeats its sign this far from either end.
UNSIGNED_KMH = 30
REPEATER_SETBACK_M = 45.0


class RoadMark(NamedTuple):
    """The line on a lane's outer edge."""

    pattern: str
    colour: str = "white"
    lane_change: str = "none"


@dataclass(frozen=True)
class LaneLayout:
    kind: str
    width: Profile
    mark: RoadMark


class SignalType(NamedTuple):
    name: str
    code: str


LIGHT = SignalType("Signal_3Light_Post01", "1000001")
STOP = SignalType("Sign_Stop", "206")
SPEED_LIMIT = SignalType("Sign_Speed", "274")
UNMARKED = RoadMark("none")
ROADSIDE = (
    LaneLayout("shoulder", [Cubic(0.0, 0.3)], RoadMark("curb")),
    LaneLayout("sidewalk", [Cubic(0.0, 3.0)], UNMARKED),
)


def add_road(
    root: Element,
    name: str,
    road_id: int,
    junction_id: int,
    reference: Curve,
    elevation: Profile,
    limit_kmh: int,
) -> Element:
    """Adds a road with empty `link`, `lanes`, `objects` and `signals`, since the schema fixes their order."""
    road = add(root, "road", name=name, length=reference.length_m, id=road_id, junction=junction_id)
    add(road, "link")
    add(add(road, "type", s=0, type="town"), "speed", max=limit_kmh, unit="km/h")
    plan_view = add(road, "planView")
    for segment in reference.segments:
        x_m, y_m, heading_rad = segment.start
        geometry = add(
            plan_view, "geometry", s=segment.s_m, x=x_m, y=y_m, hdg=heading_rad, length=segment.length_m
        )
        if segment.curvature_per_m:
            add(geometry, "arc", curvature=segment.curvature_per_m)
        else:
            add(geometry, "line")
    _add_profile(add(road, "elevationProfile"), "elevation", "s", elevation)
    _add_profile(add(road, "lanes"), "laneOffset", "s", [Cubic(0.0, 0.0)])
    add(road, "objects")
    add(road, "signals")
    return road


def add_section(
    road: Element, s_m: float, centre_mark: RoadMark, left: Sequence[LaneLayout], right: Sequence[LaneLayout]
) -> dict[int, Element]:
    """Adds a lane section, given lanes from the centre outwards. Returns each one's empty `link` by id."""
    section = add(road.find("lanes"), "laneSection", s=s_m)
    sides = {
        "left": list(enumerate(left, start=1))[::-1],
        "center": [(0, LaneLayout("none", [], centre_mark))],
        "right": [(-number, lane) for number, lane in enumerate(right, start=1)],
    }
    links = {}
    for tag, lanes in sides.items():
        if not lanes:
            continue
        side = add(section, tag)
        for lane_id, lane in lanes:
            element = add(side, "lane", id=lane_id, type=lane.kind, level="false")
            links[lane_id] = add(element, "link")
            _add_profile(element, "width", "sOffset", lane.width)
            _add_mark(element, lane.mark)
    return links


def add_signal(road: Element, signal_type: SignalType, signal_id: int, s_m: float, t_m: float) -> Element:
    """A post that faces the traffic on its own side of the road."""
    return add(
        road.find("signals"),
        "signal",
        name=signal_type.name,
        id=signal_id,
        s=s_m,
        t=t_m,
        zOffset=0,
        hOffset=0 if t_m < 0 else math.pi,
        orientation="+" if t_m < 0 else "-",
        dynamic="yes" if signal_type == LIGHT else "no",
        country="OpenDRIVE",
        type=signal_type.code,
        subtype=-1,
        value=-1,
    )


def add_speed_sign(road: Element, s_m: float, lanes: int, side: int = -1, verge_m: float = 0.0) -> None:
    """A sign of the road's limit for the lanes on one side, -1 or 1. CARLA reads limits from signs alone."""
    signal_id = 10_000 + 100 * int(road.get("id")) + len(road.find("signals"))
    signal = add_signal(road, SPEED_LIMIT, signal_id, s_m, side * (lanes * LANE_M + verge_m + POST_OFFSET_M))
    limit_kmh = road.find("type/speed").get("max")
    # CARLA picks the sign's image by its subtype.
    signal.attrib.update({"subtype": limit_kmh, "value": limit_kmh, "unit": "km/h"})
    first, last = sorted((side, side * lanes))
    add(signal, "validity", fromLane=first, toLane=last)


def _add_profile(parent: Element, tag: str, s_name: str, profile: Profile) -> None:
    for s_m, a, b, c, d in profile:
        add(parent, tag, **{s_name: s_m}, a=a, b=b, c=c, d=d)


def _add_mark(lane: Element, mark: RoadMark) -> None:
    add(
        lane,
        "roadMark",
        sOffset=0,
        type=mark.pattern,
        material="standard",
        color=mark.colour,
        width=0 if mark == UNMARKED else 0.15,
        laneChange=mark.lane_change,
    )
