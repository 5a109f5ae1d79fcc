"""Cuts a town's pavements, crossings and streets into the convex polygons of a navigation mesh."""

import math

import numpy as np
import shapely
from scipy.spatial import KDTree

from driveagent_ros.sim.ground import KERB_HEIGHT_M
from driveagent_ros.sim.navigation.detour import MAX_CORNERS, Area, Polygon, edges_of
from driveagent_ros.sim.render.lane_geometry import Section, footprints, surface_quads
from driveagent_ros.sim.render.mesh import Floats, band
from driveagent_ros.sim.render.survey import Site

# Walkers keep this far from a pavement's edges, where the street lamps stand.
MARGIN_M = 0.5
# Gaps up to twice this are closed, as roads do not meet exactly.
SEAM_M = 0.15
TOLERANCE_M = 0.1
GRID_M = 1 / 128
LONGEST_EDGE_M = 16.0
SMALLEST_PAVEMENT_M2 = 10.0
# A painted crossing ends at the gutter, and is drawn on by this much to reach the pavement.
CROSSING_REACH_M = 3.5
UNPAINTED_CROSSING_M = 3.0
HEIGHT_STEP_M = 2.0
HEADROOM_M = 2.0


def walkway_mesh(site: Site) -> tuple[Floats, list[Polygon]]:
    """The vertices (n, 3) and the polygons. Raises ValueError if there is nowhere to walk."""
    if not (streets := [section for section in site.sections if "sidewalk" in section.lane_types]):
        raise ValueError("it has no pavement")
    streets = _without_bridges(streets)
    quads = [
        band(street.edges_m[left], street.edges_m[right])
        for street in streets
        for is_pavement, left, right in street.runs()
        if is_pavement
    ]
    parts = shapely.get_parts(_inside(footprints(np.concatenate(quads))))
    pavement = shapely.MultiPolygon([part for part in parts if part.area > SMALLEST_PAVEMENT_M2])
    if pavement.is_empty:
        raise ValueError("its pavements are too narrow")
    junctions = [section for section in site.sections if section.in_junction]
    surfaces_m = np.concatenate([surface_quads(streets + junctions), site.aprons.arrays()[0]])
    # Its own margin is smaller, so that its outline keeps clear of the pavement's.
    grounds = shapely.get_parts(_inside(footprints(surfaces_m), MARGIN_M / 2))
    ground = shapely.multipolygons(grounds[shapely.intersects(grounds, pavement)])
    outlines = [_lengthened(outline_m) for outline_m in site.crossings_m] or _unpainted_crossings(
        streets, junctions
    )
    crossings = shapely.union_all(outlines).intersection(ground).difference(pavement)
    # What is left on the far side of a pavement leads nowhere.
    road = ground.difference(pavement.buffer(MARGIN_M, join_style="mitre"))
    road = road.buffer(MARGIN_M + 2 * TOLERANCE_M, join_style="mitre").intersection(ground)
    points_m, polygons = _polygons({Area.SIDEWALK: pavement, Area.CROSSWALK: crossings, Area.ROAD: road})
    return np.column_stack([points_m, _heights_m(streets, points_m)]), polygons


def _without_bridges(streets: list[Section]) -> list[Section]:
    """The mesh has one level, so where one street passes over another, the upper is left out."""
    quads_m = surface_quads(streets)
    owners = np.repeat(np.arange(len(streets)), [len(street.s_m) - 1 for street in streets])
    shapes, heights_m = footprints(quads_m), quads_m[..., 2]
    one, other = shapely.STRtree(shapes).query(shapes, "intersects")
    bridges = set(
        owners[one[heights_m[one].min(axis=1) - heights_m[other].max(axis=1) > HEADROOM_M]].tolist()
    )
    return [street for number, street in enumerate(streets) if number not in bridges]


def _inside(shapes: np.ndarray, margin_m: float = MARGIN_M) -> shapely.Geometry:
    whole = shapely.union_all(shapes).buffer(SEAM_M, join_style="mitre")
    return whole.buffer(-SEAM_M - margin_m, join_style="mitre").simplify(TOLERANCE_M)


def _lengthened(outline_m: Floats) -> shapely.Geometry:
    corners_m = shapely.get_coordinates(shapely.oriented_envelope(shapely.multipoints(outline_m[:, :2])))
    along_m = max(np.diff(corners_m, axis=0), key=np.linalg.norm, default=np.zeros(2))
    reach_m = along_m * CROSSING_REACH_M / max(math.hypot(*along_m), GRID_M)
    return shapely.convex_hull(shapely.multipoints([*(corners_m - reach_m), *(corners_m + reach_m)]))


def _unpainted_crossings(streets: list[Section], junctions: list[Section]) -> list[shapely.Geometry]:
    """For a town whose file has no crosswalk, one across each street where it meets a junction."""
    tree = shapely.STRtree(footprints(surface_quads(junctions)))
    ends = [
        shapely.LineString(street.edges_m[[0, -1], end, :2])
        for street in streets
        if not street.in_junction and street.lane_types.count("sidewalk") > 1
        for end in (0, -1)
    ]
    mouths = [end for end in ends if len(tree.query(end.centroid, "dwithin", 1.0))]
    return [mouth.buffer(UNPAINTED_CROSSING_M / 2, cap_style="flat") for mouth in mouths]


def _polygons(areas: dict[Area, shapely.Geometry]) -> tuple[Floats, list[Polygon]]:
    """Polygons that meet only along whole edges. Where areas overlap, the first counts."""
    outlines, covered = [], shapely.Polygon()
    for shape in areas.values():
        own = shapely.get_parts(shape.difference(covered, grid_size=GRID_M))
        outlines += shapely.get_rings(own[shapely.area(own) > 0]).tolist()
        covered = shapely.union_all([covered, *own[shapely.area(own) > 0]], grid_size=GRID_M)
    lines = shapely.union_all(outlines, grid_size=GRID_M).segmentize(LONGEST_EDGE_M)
    numbers: dict[tuple[float, float], int] = {}
    triangles = []
    for face in shapely.get_parts(shapely.polygonize(shapely.get_parts(lines))):
        inner = face.point_on_surface()
        if area := next((area for area, shape in areas.items() if shape.contains(inner)), None):
            pieces = shapely.orient_polygons(shapely.constrained_delaunay_triangles(face), exterior_cw=True)
            for ring_m in shapely.get_coordinates(pieces).reshape(-1, 4, 2).tolist():
                corners = tuple(numbers.setdefault((x_m, y_m), len(numbers)) for x_m, y_m in ring_m[:3])
                triangles.append(Polygon(corners, area))
    return np.array(list(numbers)), _merged(triangles, list(numbers))


def _merged(triangles: list[Polygon], points_m: list[tuple[float, float]]) -> list[Polygon]:
    """Joins neighbours while they stay convex, longest edge first. The client's paths take 256 polygons."""
    owners = {edge: triangle for triangle in triangles for edge in edges_of(triangle.corners)}
    for start, end in sorted(owners, key=lambda edge: -math.dist(points_m[edge[0]], points_m[edge[1]])):
        one, other = owners.get((start, end)), owners.get((end, start))
        if one and other and one.area == other.area:
            corners = _from(one.corners, end)[:-1] + _from(other.corners, start)[:-1]
            if len(corners) <= MAX_CORNERS and _is_convex([points_m[corner] for corner in corners]):
                del owners[start, end], owners[end, start]
                owners |= dict.fromkeys(edges_of(corners), Polygon(corners, one.area))
    return list(dict.fromkeys(owners.values()))


def _from(corners: tuple[int, ...], first: int) -> tuple[int, ...]:
    return corners[corners.index(first) :] + corners[: corners.index(first)]


def _is_convex(outline_m: list[tuple[float, float]]) -> bool:
    turns = ([outline_m[index - back] for back in (2, 1, 0)] for index in range(len(outline_m)))
    return all((bx - ax) * (cy - ay) - (by - ay) * (cx - ax) < 1e-6 for (ax, ay), (bx, by), (cx, cy) in turns)


def _heights_m(streets: list[Section], points_m: Floats) -> Floats:
    """The height of the kerb or other lane edge that is nearest to each point."""
    edges_m = np.concatenate(
        [
            street.along(edge_m, np.arange(street.s_m[0], street.s_m[-1] + HEIGHT_STEP_M, HEIGHT_STEP_M))
            for street in streets
            for edge_m in street.edges_m
        ]
    )
    return np.asarray(edges_m[KDTree(edges_m[:, :2]).query(points_m)[1], 2] + KERB_HEIGHT_M)
