"""Finds and measures the roads, signals and land of one patch of a town."""

import functools
import math
from collections import defaultdict
from dataclasses import dataclass

import carla
import numpy as np
import shapely
from scipy.spatial import KDTree

from driveagent_ros.sim.patches import CONTEXT_M, WHOLE_TOWN, Patch
from driveagent_ros.sim.render import roads
from driveagent_ros.sim.render.lane_geometry import Section, footprints, measure, read_sections, surface_quads
from driveagent_ros.sim.render.mesh import Floats, Mesh
from driveagent_ros.sim.render.terrain import Terrain
from driveagent_ros.sim.signals import MapSignal
from driveagent_ros.sim.town import Town

# A large town's roads are located by points this far apart, and cut into pieces of about this length.
OUTLINE_STEP_M = 24.0
PIECE_M = 48.0
# The land follows this many points of road, and those nearer than `LEVEL_REACH_M` about equally.
LEVEL_POINTS = 48
LEVEL_REACH_M = 40.0
CACHED_SECTIONS = 4096
CACHED_SITES = 32


@dataclass(frozen=True)
class Site:
    """What lies in a patch and around it. A thing that crosses the edge belongs to one patch."""

    town: Town
    patch: Patch
    sections: list[Section]
    own_sections: list[Section]
    aprons: Mesh
    own_aprons: Mesh
    terrain: Terrain
    signals: list[MapSignal]
    crossings_m: list[Floats]
    """The outlines of its own crosswalks."""


class Survey:
    """An index of a town's roads, which measures them as they are needed."""

    def __init__(self, town: Town, is_small: bool) -> None:
        self._town, self._is_small = town, is_small
        self._records = list(read_sections(town.xodr))
        self._junctions = defaultdict(list)
        for index, record in enumerate(self._records):
            self._junctions[record.junction_id].append(index)
        self._pieces = functools.lru_cache(None if is_small else CACHED_SECTIONS)(self._measure)
        self._apron = functools.lru_cache(CACHED_SECTIONS)(self._pave)
        self.site = functools.lru_cache(CACHED_SITES)(self._site)

    def _site(self, patch: Patch) -> Site:
        sections = self._sections_in(patch.bounds_m(CONTEXT_M))
        aprons, own_aprons = Mesh(), Mesh()
        for junction_id in dict.fromkeys(each.junction_id for each in sections if each.in_junction):
            apron, middle_m = self._apron(junction_id)
            aprons.add(apron)
            if patch.holds(middle_m):
                own_aprons.add(apron)
        signals = self._town.signals
        near = np.unique(self._signal_points[1][patch.holds(self._signal_points[0], CONTEXT_M)])
        return Site(
            self._town,
            patch,
            sections,
            [section for section in sections if patch.holds(section.middle_m)],
            aprons,
            own_aprons,
            Terrain.of_town(sections) if self._is_small else Terrain.of_patch(sections, patch, self._level_m),
            [signals[index] for index in near],
            [outline_m for outline_m in self._crossings_m if patch.holds(outline_m[0])],
        )

    def _sections_in(self, bounds_m: tuple[float, ...]) -> list[Section]:
        """The pieces of road that may reach into a rectangle, in the file's order."""
        if self._is_small:
            return [piece for index in range(len(self._records)) for piece in self._pieces(index)]
        low_m, high_m = np.array(bounds_m[:2]), np.array(bounds_m[2:])
        points_m, reaches_m, indices = self._outlines
        near = ((points_m[:, :2] + reaches_m >= low_m) & (points_m[:, :2] - reaches_m <= high_m)).all(axis=1)
        return [
            piece
            for index in np.unique(indices[near]).tolist()
            for piece in self._pieces(index)
            if (piece.edges_m.max(axis=(0, 1))[:2] >= low_m).all()
            and (piece.edges_m.min(axis=(0, 1))[:2] <= high_m).all()
        ]

    def _measure(self, index: int) -> list[Section]:
        if (section := measure(self._town.roads, self._records[index])) is None:
            return []
        return [section] if self._is_small else section.pieces(PIECE_M)

    def _pave(self, junction_id: int) -> tuple[Mesh, Floats]:
        """A junction's apron, and its middle."""
        members = [piece for index in self._junctions[junction_id] for piece in self._pieces(index)]
        points_m = surface_quads(members).reshape(-1, 3)[:, :2]
        low_m, high_m = points_m.min(axis=0), points_m.max(axis=0)
        streets = self._all_streets if self._is_small else self._streets_in((*low_m, *high_m))
        return roads.apron(members, streets), (low_m + high_m) / 2

    def _streets_in(self, bounds_m: tuple[float, ...]) -> shapely.STRtree:
        streets = [each for each in self._sections_in(bounds_m) if not each.in_junction]
        return shapely.STRtree(footprints(surface_quads(streets)))

    @functools.cached_property
    def _all_streets(self) -> shapely.STRtree:
        return self._streets_in(WHOLE_TOWN.bounds_m())

    @functools.cached_property
    def _outlines(self) -> tuple[Floats, Floats, np.ndarray]:
        """Points along both outer lanes of every section, how far it may reach from each, and its index."""
        rows = []
        for index, record in enumerate(self._records):
            for s_m in record.stations_m(OUTLINE_STEP_M).tolist():
                for lane_id in {record.lane_ids[0], record.lane_ids[-1]}:
                    if waypoint := self._town.roads.get_waypoint_xodr(record.road_id, lane_id, s_m):
                        at = waypoint.transform.location
                        rows.append((at.x, at.y, at.z, OUTLINE_STEP_M + waypoint.lane_width, index))
        table = np.array(rows).reshape(-1, 5)
        return table[:, :3], table[:, 3:4], table[:, 4].astype(int)

    @functools.cached_property
    def _lowest_roads(self) -> tuple[KDTree, Floats]:
        """The lowest point of road in each square, so that a junction or a flyover has no more say."""
        points_m = self._outlines[0] if len(self._outlines[0]) else np.zeros((1, 3))
        points_m = points_m[np.lexsort(points_m.T)]
        _, lowest = np.unique((points_m[:, :2] // OUTLINE_STEP_M) @ (1, 1j), return_index=True)
        return KDTree(points_m[lowest, :2]), points_m[lowest, 2]

    def _level_m(self, at_m: Floats) -> Floats:
        """The general height of the roads around points (..., 2)."""
        tree, heights_m = self._lowest_roads
        distances_m, nearest = tree.query(at_m, range(1, min(LEVEL_POINTS, len(heights_m)) + 1))
        weights = (distances_m**2 + LEVEL_REACH_M**2) ** -2
        return np.asarray(np.average(heights_m[nearest], axis=-1, weights=weights))

    @functools.cached_property
    def _signal_points(self) -> tuple[Floats, np.ndarray]:
        """Where each signal's post and lines are, and the signal's index."""
        rows = [
            (*pose[:2], index)
            for index, signal in enumerate(self._town.signals)
            for pose in (signal.post, *(line.pose for line in signal.lines))
        ]
        table = np.array(rows).reshape(-1, 3)
        return table[:, :2], table[:, 2].astype(int)

    @functools.cached_property
    def _crossings_m(self) -> list[Floats]:
        return _crossings(self._town.roads)


def _crossings(town_map: carla.Map) -> list[Floats]:
    """The outlines of the crosswalks. LibCarla lists them all in a row, each closed by its first point."""
    outlines, outline = [], []
    for at in town_map.get_crosswalks():
        outline.append((at.x, at.y, at.z))
        if len(outline) > 3 and math.dist(outline[0], outline[-1]) < 1e-3:
            outlines.append(np.array(outline[:-1]))
            outline = []
    return outlines
