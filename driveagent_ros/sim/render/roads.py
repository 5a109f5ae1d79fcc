"""Carriageways, pavements and bridges."""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import Delaunay, KDTree

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.ground import KERB_HEIGHT_M
from driveagent_ros.sim.render.lane_geometry import Section, footprints, surface_quads
from driveagent_ros.sim.render.mesh import UP, Floats, Mesh, band
from driveagent_ros.sim.render.terrain import Terrain

ASPHALT_RGB = (88, 89, 93)
PAVEMENT_RGB = (168, 163, 155)
KERB_RGB = (196, 194, 188)
CONCRETE_RGB = (158, 155, 148)
KERB_WIDTH_M = 0.22
DECK_DEPTH_M = 0.9
PARAPET_HEIGHT_M = 0.8
# A road this far above the land is a bridge; a lower one stands on a wall.
BRIDGE_GAP_M = 2.0
PIER_SPACING_M = 14.0
# Gaps between the lanes of a junction that are narrower than twice this are paved.
APRON_RADIUS_M = 3.0


def surfaces(sections: list[Section]) -> Mesh:
    mesh = Mesh()
    for section in sections:
        for pavement, left, right in section.runs():
            if pavement:
                _pavement(mesh, section.edges_m[left], section.edges_m[right], section.rights)
            else:
                mesh.tag = Tag.ROAD
                mesh.quads(band(section.edges_m[left], section.edges_m[right]), ASPHALT_RGB)
    return mesh


def apron(members: list[Section], streets: shapely.STRtree) -> Mesh:
    """Asphalt under a whole junction, as OpenDRIVE describes only the paths across it."""
    mesh = Mesh(Tag.ROAD)
    quads_m = surface_quads(members)
    paths = shapely.union_all(shapely.buffer(footprints(quads_m), 0.02, quad_segs=1))
    # The mouths of the streets close the notches between paths that leave side by side.
    mouths = shapely.intersection(streets.geometries[streets.query(paths, "intersects")], paths.buffer(2))
    paved = shapely.union_all([paths, *mouths])
    closed = paved.buffer(APRON_RADIUS_M, quad_segs=3).buffer(-APRON_RADIUS_M - 0.1, quad_segs=3)
    known_m = quads_m.reshape(-1, 3)
    nearest = KDTree(known_m[:, :2])
    for part in shapely.get_parts(closed):
        if part.area < 1:
            continue
        outline = shapely.Polygon(part.exterior).simplify(0.08)
        points_m = shapely.get_coordinates(outline.segmentize(3.0))
        triangles_m = points_m[Delaunay(points_m).simplices]
        triangles_m = triangles_m[shapely.contains_xy(outline, *triangles_m.mean(axis=1).T)]
        # Where the junction slopes, a flat triangle could rise through the lanes that it spans.
        if np.ptp(known_m[:, 2]) > 0.02:
            spanned = shapely.area(shapely.intersection(shapely.polygons(triangles_m), paved))
            triangles_m = triangles_m[spanned < 0.9 * shapely.area(shapely.polygons(triangles_m))]
        heights_m = known_m[nearest.query(triangles_m, k=3)[1], 2].min(axis=2)
        sunk_m = min(np.ptp(known_m[:, 2]), 0.1)
        mesh.quads(np.dstack([triangles_m, heights_m - sunk_m])[:, [0, 1, 2, 2]], ASPHALT_RGB)
    return mesh


def supports(sections: list[Section], nearby: list[Section], terrain: Terrain) -> Mesh:
    """Walls, decks, parapets and piers, wherever a road is above the land. They keep off the roads nearby."""
    mesh = Mesh(Tag.BRIDGE)
    quads_m = surface_quads(nearby)
    tree, heights_m = shapely.STRtree(footprints(quads_m)), quads_m[..., 2].mean(axis=1)

    def meets_road(at_m: Floats, lowest_m: float, highest_m: float) -> NDArray[np.bool_]:
        points, quads = tree.query(shapely.points(at_m[:, :2]), "dwithin", 0.7)
        rise_m = heights_m[quads] - at_m[points, 2]
        return np.isin(np.arange(len(at_m)), points[(lowest_m < rise_m) & (rise_m < highest_m)])

    for section in sections:
        s_m = np.linspace(section.s_m[0], section.s_m[-1], int(np.ptp(section.s_m) / 4) + 2)
        s_m = np.union1d(s_m, section.s_m)
        sides_m = [section.along(section.edges_m[edge], s_m) for edge in (0, -1)]
        gaps_m = [side_m[:, 2] - terrain.height_m(side_m) for side_m in sides_m]
        if np.max(gaps_m) < 0.12:
            continue
        rights = section.along(section.rights, s_m)
        for side_m, gap_m, outwards in zip(sides_m, gaps_m, (-rights, rights), strict=True):
            open_side = ~meets_road((side_m[1:] + side_m[:-1]) / 2 + outwards[1:] * 1.2, -1.5, 1.5)
            drop_m = np.where(gap_m > BRIDGE_GAP_M, DECK_DEPTH_M, gap_m + 0.3)
            mesh.tag = Tag.BRIDGE
            wall_m = band(side_m, side_m - drop_m[:, None] * UP)
            mesh.quads(wall_m[open_side], CONCRETE_RGB, outwards[1:][open_side])
            high = open_side & (np.maximum(gap_m[1:], gap_m[:-1]) > BRIDGE_GAP_M / 2)
            _parapet(mesh, side_m, outwards, high)
        mesh.tag = Tag.BRIDGE
        spanning = np.max(gaps_m, axis=0) > BRIDGE_GAP_M
        underside_m = band(*sides_m) - DECK_DEPTH_M * np.array(UP)
        mesh.quads(underside_m[spanning[1:] | spanning[:-1]], CONCRETE_RGB, (0, 0, -1))
        if spanning.any():
            s_m = np.arange(s_m[0] + 1, s_m[-1], PIER_SPACING_M)
            tops_m = section.along(section.edges_m[[0, -1]].mean(axis=0), s_m)
            for top_m in tops_m[~meets_road(tops_m, -np.inf, -BRIDGE_GAP_M)]:
                foot_m = (*top_m[:2], terrain.height_m(top_m[None])[0] - 0.5)
                if top_m[2] - foot_m[2] > BRIDGE_GAP_M + 0.5:
                    mesh.tube(foot_m, top_m - DECK_DEPTH_M * np.array(UP), 0.6, CONCRETE_RGB, sides=8)
    return mesh


def _pavement(mesh: Mesh, left_m: Floats, right_m: Floats, rights: Floats) -> None:
    mesh.tag = Tag.SIDEWALK
    lift_m = KERB_HEIGHT_M * np.array(UP)
    kerb_m = rights * np.minimum(np.linalg.norm(right_m - left_m, axis=1) / 2, KERB_WIDTH_M)[:, None]
    mesh.quads(band(left_m + kerb_m, right_m - kerb_m) + lift_m, PAVEMENT_RGB)
    for edge_m, side in ((left_m, -1), (right_m, 1)):
        mesh.quads(band(edge_m, edge_m - side * kerb_m) + lift_m, KERB_RGB)
        mesh.quads(band(edge_m, edge_m + lift_m), CONCRETE_RGB, side * rights[1:])
    for end, inside in ((0, 1), (-1, -2)):
        across_m = np.array([left_m[end], right_m[end]])
        # Below the top, so that it cannot show as a seam where the pavement goes on.
        mesh.quads(band(across_m, across_m + 0.8 * lift_m), PAVEMENT_RGB, left_m[end] - left_m[inside])


def _parapet(mesh: Mesh, edge_m: Floats, outwards: Floats, wanted: NDArray[np.bool_]) -> None:
    mesh.tag = Tag.GUARD_RAIL
    outer_m, lift_m = edge_m + outwards * 0.25, PARAPET_HEIGHT_M * np.array(UP)
    mesh.quads(band(edge_m, edge_m + lift_m)[wanted], KERB_RGB, -outwards[1:][wanted])
    mesh.quads(band(outer_m - lift_m / 4, outer_m + lift_m)[wanted], KERB_RGB, outwards[1:][wanted])
    mesh.quads(band(edge_m, outer_m)[wanted] + lift_m, KERB_RGB)
