"""Paint on the road: lane lines, stop lines and crossings."""

import math

import carla
import numpy as np
import shapely

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.render.lane_geometry import Marking, Section
from driveagent_ros.sim.render.mesh import Floats, Mesh, band, rectangle
from driveagent_ros.sim.render.survey import Site
from driveagent_ros.sim.signals import SignalLine
from driveagent_ros.sim.town import Town

WHITE_RGB = (236, 236, 232)
PAINTS_RGB = {"yellow": (238, 190, 48), "blue": (60, 100, 210), "green": (50, 160, 90), "red": (200, 55, 45)}
LINE_WIDTH_M = 0.15
DOUBLE_PITCH_M = 0.28
DASH_M = 3.0
DASH_PERIOD_M = 7.0
STOP_LINE_M = 0.5
STRIPE_PERIOD_M = 1.0


def markings(site: Site) -> Mesh:
    mesh = Mesh(Tag.ROAD_LINE)
    for section in site.own_sections:
        for marking in section.markings:
            _lane_line(mesh, section, marking)
    for signal in site.signals:
        if signal.kind != "speed_limit":
            for line in signal.lines:
                if site.patch.holds(line.pose):
                    _stop_line(mesh, site.town, line, broken=signal.kind == "yield")
    for outline_m in site.crossings_m:
        _zebra(mesh, site.town, outline_m)
    return mesh


def _lane_line(mesh: Mesh, section: Section, marking: Marking) -> None:
    start_m, end_m = marking.start_s_m, marking.end_s_m
    for index, stroke in enumerate(marking.strokes):
        spans_m = [(start_m, end_m)]
        if stroke == "broken":
            # Counted from the road's start, so that dashes keep step across sections.
            firsts_m = np.arange(start_m // DASH_PERIOD_M * DASH_PERIOD_M, end_m, DASH_PERIOD_M).tolist()
            spans_m = [(max(first_m, start_m), min(first_m + DASH_M, end_m)) for first_m in firsts_m]
        offset_m = (index - (len(marking.strokes) - 1) / 2) * DOUBLE_PITCH_M
        sides_m = [
            section.edges_m[marking.edge] + section.rights * (offset_m + side * LINE_WIDTH_M / 2)
            for side in (-1, 1)
        ]
        quads_m = []
        for from_m, to_m in spans_m:
            if from_m < to_m:
                s_m = np.array([from_m, *section.s_m[(from_m < section.s_m) & (section.s_m < to_m)], to_m])
                quads_m.append(band(section.along(sides_m[0], s_m), section.along(sides_m[1], s_m)))
        if quads_m:
            mesh.quads(np.concatenate(quads_m), PAINTS_RGB.get(marking.colour, WHITE_RGB))


def _stop_line(mesh: Mesh, town: Town, line: SignalLine, broken: bool) -> None:
    if broken:
        middles_m = np.arange(0.45, line.width_m - 0.2, 0.85) - line.width_m / 2
        bars_m = np.array([rectangle(-STOP_LINE_M, 0, 0.27, 0, y_m) for y_m in middles_m]).reshape(-1, 4, 3)
    else:
        bars_m = rectangle(-STOP_LINE_M, 0, line.width_m / 2, 0)[None]
    mesh.quads(_draped(town, bars_m @ line.pose.rotation().T + line.pose.xyz_m), WHITE_RGB)


def _zebra(mesh: Mesh, town: Town, outline_m: Floats) -> None:
    hull = shapely.multipoints(outline_m[:, :2]).minimum_rotated_rectangle
    if hull.area < 1:
        return
    corners_m = np.insert(shapely.get_coordinates(hull)[:4], 2, outline_m[:, 2].mean(), axis=1)
    if math.dist(corners_m[0], corners_m[1]) < math.dist(corners_m[1], corners_m[2]):
        corners_m = np.roll(corners_m, 1, axis=0)
    stripes = max(round(math.dist(corners_m[0], corners_m[1]) / STRIPE_PERIOD_M), 1)
    near_m, far_m = (np.linspace(corners_m[a], corners_m[b], 2 * stripes + 2) for a, b in ((0, 1), (3, 2)))
    mesh.quads(_draped(town, band(near_m, far_m)[1::2]), WHITE_RGB)


def _draped(town: Town, corners_m: Floats) -> Floats:
    """The corners moved to the height of the road, which may slope."""
    draped_m = corners_m.reshape(-1, 3).copy()
    for corner_m in draped_m:
        if waypoint := town.roads.get_waypoint(carla.Location(*corner_m.tolist())):
            corner_m[2] = waypoint.transform.location.z
    return draped_m
