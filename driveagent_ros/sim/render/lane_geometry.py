"""The town's lanes and their markings, measured as lines in space."""

import io
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import carla
import numpy as np
import shapely
from lxml import etree
from numpy.typing import NDArray

from driveagent_ros.sim.render.mesh import Floats, band

STEP_M = 2.0
TIGHT_STEP_M = 0.8
TOLERANCE_M = 0.02
LONGEST_CHORD_M = 16.0
# LibCarla has no waypoint at the very end of a lane section.
END_MARGIN_M = 1e-3
# The lines of every turning path would make a junction a tangle; slip roads bend less than this.
JUNCTION_BEND_DEG = 30.0
JUNCTION_THROUGH_M = 40.0


@dataclass(frozen=True)
class Marking:
    edge: int
    start_s_m: float
    end_s_m: float
    strokes: tuple[str, ...]
    """Each "solid" or "broken", from left to right."""
    colour: str


class SectionRecord(NamedTuple):
    """What the OpenDRIVE file says of one lane section. Lanes run from left to right, looking along s."""

    road_id: int
    junction_id: int
    road_length_m: float
    start_s_m: float
    end_s_m: float
    lane_ids: tuple[int, ...]
    lane_types: tuple[str, ...]
    markings: tuple[Marking, ...]

    def stations_m(self, step_m: float) -> Floats:
        """Values of s from end to end, no more than a step apart."""
        count = math.ceil((self.end_s_m - self.start_s_m) / step_m) + 1
        return np.linspace(self.start_s_m + END_MARGIN_M, self.end_s_m - END_MARGIN_M, count)


@dataclass(frozen=True)
class Section:
    """One lane section, or a piece of one. Lanes and edges run from left to right, looking along s."""

    junction_id: int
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

    @property
    def middle_m(self) -> Floats:
        return np.asarray(self.edges_m[[0, -1], len(self.s_m) // 2].mean(axis=0))

    def pieces(self, length_m: float) -> list["Section"]:
        """The section cut at its samples into pieces of about that length, or less."""
        marks_m = np.linspace(self.s_m[0], self.s_m[-1], math.ceil(np.ptp(self.s_m) / length_m) + 1)
        pieces = []
        for first, last in itertools.pairwise(np.unique(self.s_m.searchsorted(marks_m))):
            kept = slice(first, last + 1)
            s_m, edges_m, rights = self.s_m[kept], self.edges_m[:, kept], self.rights[kept]
            markings = tuple(
                replace(each, start_s_m=max(each.start_s_m, s_m[0]), end_s_m=min(each.end_s_m, s_m[-1]))
                for each in self.markings
                if each.start_s_m < s_m[-1] and each.end_s_m > s_m[0]
            )
            pieces.append(Section(self.junction_id, self.lane_types, s_m, edges_m, rights, markings))
        return pieces


def read_sections(xodr: str) -> Iterator[SectionRecord]:
    """Reads a road at a time, as the tree of a large town takes most of a gigabyte."""
    source = io.BytesIO(xodr.encode())
    for _, road in etree.iterparse(source, tag="road", encoding="utf-8", resolve_entities=False):
        elements = road.findall("lanes/laneSection") if road.getparent().getparent() is None else []
        starts_m = [float(element.get("s", 0)) for element in elements]
        for element, start_m, end_m in zip(elements, starts_m, [*starts_m[1:], None], strict=False):
            length_m = float(road.get("length"))
            end_m = length_m if end_m is None else end_m
            lanes = {int(lane.get("id")): lane for lane in element.iter("lane")}
            lane_ids = sorted((lane_id for lane_id in lanes if lane_id), reverse=True)
            if lane_ids and end_m - start_m >= 4 * END_MARGIN_M:
                yield SectionRecord(
                    int(road.get("id")),
                    int(road.get("junction", -1)),
                    length_m,
                    start_m,
                    end_m,
                    tuple(lane_ids),
                    tuple(lanes[lane_id].get("type", "none").lower() for lane_id in lane_ids),
                    tuple(_markings(lanes, lane_ids, start_m, end_m)),
                )
        road.clear()


def footprints(corners_m: Floats) -> NDArray[np.object_]:
    """Shapely's view from above of each quad. A hull stays valid where a tight bend twists the quad."""
    return shapely.convex_hull(shapely.linestrings(corners_m[..., :2]))


def surface_quads(sections: list[Section]) -> Floats:
    quads = [band(section.edges_m[0], section.edges_m[-1]) for section in sections]
    return np.concatenate([np.empty((0, 4, 3)), *quads])


def measure(roads: carla.Map, record: SectionRecord) -> Section | None:
    lane_ids, s_m = record.lane_ids, record.stations_m(TIGHT_STEP_M if record.road_length_m < 40 else STEP_M)
    rows = []
    for lane_id in lane_ids:
        for at_m in s_m.tolist():
            waypoint = roads.get_waypoint_xodr(record.road_id, lane_id, at_m)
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
    straight = rights[0] @ rights[-1] > math.cos(math.radians(JUNCTION_BEND_DEG))
    painted = record.junction_id == -1 or (straight and record.road_length_m > JUNCTION_THROUGH_M)
    markings = record.markings if painted else ()
    return Section(record.junction_id, record.lane_types, s_m[kept], edges_m[:, kept], rights[kept], markings)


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
