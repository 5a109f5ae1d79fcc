"""The town's lanes and their markings, measured as lines in space."""

import math
import weakref
from dataclasses import dataclass

import carla
import numpy as np
import shapely
from lxml import etree
from numpy.typing import NDArray

from driveagent_ros.sim.render.mesh import Floats, band
from driveagent_ros.sim.town import Town

STEP_M = 2.0
TIGHT_STEP_M = 0.8
TOLERANCE_M = 0.02
LONGEST_CHORD_M = 16.0
# LibCarla has no waypoint at the very end of a lane section.
END_MARGIN_M = 1e-3


@dataclass(frozen=True)
class Marking:
    edge: int
    start_s_m: float
    end_s_m: float
    strokes: tuple[str, ...]
    """Each "solid" or "broken", from left to right."""
    colour: str


@dataclass(frozen=True)
class Section:
    """One OpenDRIVE lane section. Lanes and edges run from left to right, looking along s."""

    junction_id: int
    road_length_m: float
    lane_types: tuple[str, ...]
    s_m: Floats
    edges_m: Floats
    """(lanes + 1, samples, 3)."""
    rights: Floats
    """(samples, 3): level unit vectors across the road."""
    markings: tuple[Marking, ...]

    @property
    def in_junction(self) -> bool:
        return self.junction_id != -1

    def runs(self) -> list[tuple[bool, int, int]]:
        """Neighbouring lanes of one surface, as (is pavement, left edge, right edge)."""
        runs: list[tuple[bool, int, int]] = []
        for lane, lane_type in enumerate(self.lane_types):
            pavement = lane_type == "sidewalk"
            left = runs.pop()[1] if runs and runs[-1][0] == pavement else lane
            runs.append((pavement, left, lane + 1))
        return runs

    def along(self, line: Floats, s_m: Floats) -> Floats:
        """Interpolates a line that has a point for each sample at other values of s."""
        return np.column_stack([np.interp(s_m, self.s_m, column) for column in line.T])


_SECTIONS_BY_TOWN: "weakref.WeakKeyDictionary[Town, list[Section]]" = weakref.WeakKeyDictionary()


def lane_sections(town: Town) -> list[Section]:
    """The town's lane sections, cached because both its scenery and its renderer need them."""
    if town not in _SECTIONS_BY_TOWN:
        _SECTIONS_BY_TOWN[town] = _measure_all(town)
    return _SECTIONS_BY_TOWN[town]


def _measure_all(town: Town) -> list[Section]:
    sections = []
    for road in town.opendrive.iterfind("road"):
        elements = road.findall("lanes/laneSection")
        starts_m = [float(element.get("s", 0)) for element in elements]
        ends_m = [*starts_m[1:], float(road.get("length"))]
        for element, start_m, end_m in zip(elements, starts_m, ends_m, strict=False):
            if section := _measure(town.roads, road, element, start_m, end_m):
                sections.append(section)
    return sections


def footprints(corners_m: Floats) -> NDArray[np.object_]:
    """Shapely's view from above of each quad. A hull stays valid where a tight bend twists the quad."""
    return shapely.convex_hull(shapely.linestrings(corners_m[..., :2]))


def surface_quads(sections: list[Section]) -> Floats:
    quads = [band(section.edges_m[0], section.edges_m[-1]) for section in sections]
    return np.concatenate([np.empty((0, 4, 3)), *quads])


def _measure(
    roads: carla.Map, road: etree._Element, element: etree._Element, start_m: float, end_m: float
) -> Section | None:
    lanes = {int(lane.get("id")): lane for lane in element.iter("lane")}
    lane_ids = sorted((lane_id for lane_id in lanes if lane_id), reverse=True)
    if not lane_ids or end_m - start_m < 4 * END_MARGIN_M:
        return None
    road_id, junction_id = int(road.get("id")), int(road.get("junction", -1))
    step_m = TIGHT_STEP_M if float(road.get("length")) < 40 else STEP_M
    s_m = np.linspace(start_m + END_MARGIN_M, end_m - END_MARGIN_M, math.ceil((end_m - start_m) / step_m) + 1)
    rows = []
    for lane_id in lane_ids:
        for at_m in s_m.tolist():
            waypoint = roads.get_waypoint_xodr(road_id, lane_id, at_m)
            if waypoint is None:
                return None
            transform = waypoint.transform
            at = transform.location
            rows.append((at.x, at.y, at.z, waypoint.lane_width, transform.rotation.yaw))
    table = np.array(rows).reshape(len(lane_ids), len(s_m), 5)
    centres_m, widths_m = table[..., :3], table[..., 3:4]
    rights = _rights(centres_m, np.radians(table[0, :, 4]))
    edges_m = np.concatenate([centres_m - rights * widths_m / 2, (centres_m + rights * widths_m / 2)[-1:]])
    kept = _corners(s_m, edges_m)
    return Section(
        junction_id,
        float(road.get("length")),
        tuple(lanes[lane_id].get("type", "none").lower() for lane_id in lane_ids),
        s_m[kept],
        edges_m[:, kept],
        rights[kept],
        tuple(_markings(lanes, lane_ids, start_m, end_m)),
    )


def _rights(centres_m: Floats, yaws: Floats) -> Floats:
    """Unit vectors across the road. They follow the lane centres, as a widening lane's heading is skewed."""
    across_m = centres_m[-1] - centres_m[0]
    span_m = np.linalg.norm(across_m, axis=1, keepdims=True)
    rights = np.column_stack([-np.sin(yaws), np.cos(yaws), np.zeros_like(yaws)])
    if np.cross(np.gradient(centres_m[0], axis=0), rights)[:, 2].sum() < 0:
        rights = -rights
    return np.where(span_m > 0.2, across_m / np.maximum(span_m, 0.2), rights)


def _corners(s_m: Floats, edges_m: Floats) -> list[int]:
    """The samples that are worth a vertex: Douglas-Peucker over all edges at once, so they stay joined."""
    kept, spans = [0], [(0, len(s_m) - 1)]
    while spans:
        first, last = spans.pop()
        if last - first > 1:
            shares = np.linspace(0, 1, last - first + 1)[:, None]
            chords_m = edges_m[:, first, None] * (1 - shares) + edges_m[:, last, None] * shares
            error_m = np.abs(chords_m - edges_m[:, first : last + 1]).max()
            if error_m > TOLERANCE_M or s_m[last] - s_m[first] > LONGEST_CHORD_M:
                spans += [((first + last) // 2, last), (first, (first + last) // 2)]
                continue
        kept.append(last)
    return kept


def _markings(
    lanes: dict[int, etree._Element], lane_ids: list[int], start_m: float, end_m: float
) -> list[Marking]:
    markings = []
    for lane_id, lane in lanes.items():
        # A lane's marking is on its outer edge, and its strokes are named from the inside out.
        edge = sum(other > lane_id for other in lane_ids) + (lane_id < 0)
        records = lane.findall("roadMark")
        starts_m = [start_m + float(record.get("sOffset", 0)) for record in records]
        for record, from_m, to_m in zip(records, starts_m, [*starts_m[1:], end_m], strict=False):
            strokes = tuple(word for word in record.get("type", "").split() if word in ("solid", "broken"))
            if strokes and from_m < min(to_m, end_m):
                strokes = strokes[::-1] if lane_id > 0 else strokes
                markings.append(Marking(edge, from_m, min(to_m, end_m), strokes, record.get("color", "")))
    return markings
