"""Samples LibCarla's road model into the plain lane map."""

import itertools
import math
from collections.abc import Iterator

import carla
import numpy as np
from lxml import etree
from pydantic import TypeAdapter

from driveagent_ros.core import frames
from driveagent_ros.core.array_cache import ArrayCache
from driveagent_ros.core.lanes import Lane, Track

SPACING_M = 1.0
EDGE_M = 0.002
SHORTEST_SECTION_M = 0.05
MAX_STEPS_OVER = 20
# Kerbs and painted strips this narrow do not keep two lanes apart.
CROSSABLE_M = 1.0
USABLE = (carla.LaneType.Driving, carla.LaneType.Parking, carla.LaneType.Bidirectional)
SOURCES = "world/lanes.py", "core/lanes.py", "core/frames.py"

Samples = list[carla.Waypoint]


def lane_id(waypoint: carla.Waypoint) -> str:
    return f"{waypoint.road_id}/{waypoint.section_id}/{waypoint.lane_id}"


def cached_lanes(roads: carla.Map) -> tuple[Lane, ...]:
    """`read_lanes`, through the user's cache."""
    as_json = TypeAdapter(tuple[Lane, ...])
    arrays = ArrayCache("lanes", SOURCES, roads.to_opendrive()).get(
        "lanes", lambda: {"json": np.frombuffer(as_json.dump_json(read_lanes(roads)), np.uint8)}
    )
    return as_json.validate_json(arrays["json"].tobytes())


def read_lanes(roads: carla.Map) -> tuple[Lane, ...]:
    sections = list(_sections(roads))
    known = {lane_id(samples[0]) for section in sections for samples in section}
    lanes = []
    for section in sections:
        sides: dict[tuple[str, str], Track] = {}
        for one, other in itertools.pairwise(section):
            sides |= _sides(one, other) | _sides(other, one)
        for samples in section:
            first = samples[0]
            if first.lane_type not in USABLE:
                continue
            centre_m = np.round([frames.vector_from_carla(w.transform.location) for w in samples], 3)
            lanes.append(
                Lane(
                    id=lane_id(first),
                    parking=first.lane_type == carla.LaneType.Parking,
                    junction_id=first.junction_id if first.is_junction else None,
                    centre_m=centre_m.tolist(),
                    width_m=round(max(w.lane_width for w in samples), 3),
                    successors=_successors(samples[-1], known),
                    left=sides.get((lane_id(first), "left")),
                    right=sides.get((lane_id(first), "right")),
                )
            )
    return tuple(lanes)


def _sections(roads: carla.Map) -> Iterator[list[Samples]]:
    """Each lane section's lanes, from one side of the road to the other."""
    opendrive = etree.fromstring(roads.to_opendrive().encode(), etree.XMLParser(encoding="utf-8"))
    for road in opendrive.iterfind("road"):
        sections = road.findall("lanes/laneSection")
        bounds_m = [*(float(section.get("s")) for section in sections), float(road.get("length"))]
        for section, (start_m, end_m) in zip(sections, itertools.pairwise(bounds_m), strict=True):
            if end_m - start_m < SHORTEST_SECTION_M:
                continue
            stations_m = np.linspace(
                start_m + EDGE_M, end_m - EDGE_M, math.ceil((end_m - start_m) / SPACING_M) + 1
            )
            lanes = []
            for number in sorted({int(lane.get("id")) for lane in section.iter("lane")} - {0}):
                samples = [
                    w for s in stations_m if (w := roads.get_waypoint_xodr(int(road.get("id")), number, s))
                ]
                if len(samples) < 2:
                    continue
                if samples[0].lane_type in USABLE or max(w.lane_width for w in samples) > CROSSABLE_M:
                    a, b = samples[0].transform, samples[1].transform
                    runs_with_s = a.get_forward_vector().dot_2d(b.location - a.location) > 0
                    lanes.append(samples if runs_with_s else samples[::-1])
            yield lanes


def _sides(lane: Samples, other: Samples) -> dict[tuple[str, str], Track]:
    if other[0].lane_type not in USABLE:
        return {}
    here = lane[len(lane) // 2]
    there = min(other, key=lambda waypoint: abs(waypoint.s - here.s)).transform
    on_right = here.transform.get_right_vector().dot(there.location - here.transform.location) > 0
    opposed = here.transform.get_forward_vector().dot(there.get_forward_vector()) < 0
    return {(lane_id(here), "right" if on_right else "left"): Track(lane_id(other[0]), opposed)}


def _successors(last: carla.Waypoint, known: set[str]) -> tuple[str, ...]:
    """The ids of the lanes that follow.

    It skips sections too short to sample; Town05 has several in a row.
    """
    found = set()
    ahead = last.next(0.01)
    for _ in range(MAX_STEPS_OVER):
        found |= {lane_id(w) for w in ahead if lane_id(w) in known and w.lane_type in USABLE}
        ahead = [onward for w in ahead if lane_id(w) not in known for onward in w.next(SHORTEST_SECTION_M)]
    return tuple(sorted(found))
