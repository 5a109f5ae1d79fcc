"""The stop signs that CARLA's towns have and their OpenDRIVE files do not list as signals."""

import math
import re
from collections.abc import Iterator

from lxml import etree

from driveagent_ros.sim.pose import Pose

# In these towns the signs were placed by hand, with a trigger on each painted STOP. In the later ones CARLA
# spawns them from the file, and passes over the paint.
HAND_BUILT_TOWN = re.compile(r"Town(0\d|10)")
# Signs with no paint, each known from a stop infraction in a published Longest6 result.
UNPAINTED_STOPS = {"Town06": [Pose(527.1, 60.5, yaw_deg=-43.3)]}


def unlisted_stops(town: str, opendrive: etree._Element) -> Iterator[tuple[str, Pose]]:
    """Each stop's id, and its place on one lane with the heading of the traffic."""
    if not (name := HAND_BUILT_TOWN.match(town)):
        return
    for paint in opendrive.xpath("road/objects/object[starts-with(@name, 'Stencil_STOP')]"):
        yield f"object{paint.get('id')}", _place(paint)
    for number, place in enumerate(UNPAINTED_STOPS.get(name[0], ())):
        yield f"unlisted{number}", place


def _place(paint: etree._Element) -> Pose:
    """An object's place in CARLA's frame. The roads of these towns are made of lines and arcs."""
    s_m, t_m = float(paint.get("s")), float(paint.get("t"))
    pieces = paint.getparent().getparent().findall("planView/geometry")
    piece = next((piece for piece in reversed(pieces) if float(piece.get("s")) <= s_m), pieces[0])
    x_m, y_m, heading_rad, start_m = (float(piece.get(name)) for name in ("x", "y", "hdg", "s"))
    half_turn_rad = float(piece[0].get("curvature", 0)) * (s_m - start_m) / 2
    chord_m = (s_m - start_m) * (math.sin(half_turn_rad) / half_turn_rad if half_turn_rad else 1.0)
    half_turn_deg = -math.degrees(half_turn_rad)
    start = Pose(x_m, -y_m, yaw_deg=half_turn_deg - math.degrees(heading_rad))
    beside = start.compose(Pose(chord_m, yaw_deg=half_turn_deg))
    return beside.compose(Pose(y_m=-t_m, yaw_deg=-math.degrees(float(paint.get("hdg", 0)))))
