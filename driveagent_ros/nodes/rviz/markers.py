"""Builds the markers that RViz draws. Those that move with the car are made in its frame."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from geometry_msgs.msg import Point
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from driveagent_ros.core import frames, vehicle
from driveagent_ros.core.actions import STEP_S, Plan, Speed
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.messages import (
    Decision,
    Detection,
    EgoState,
    EpisodeInfo,
    Incident,
    RoutePoint,
    ToolCall,
)
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.rig import Camera
from driveagent_ros.core.team_context import Context, HeardMessage, RetrievedMemory
from driveagent_ros.nodes import convert

Colour = tuple[float, float, float, float]
ORIGIN = (0.0, 0.0, 0.0)
WHITE, GREY, BLUE = (1.0, 1.0, 1.0, 1.0), (0.55, 0.57, 0.6, 1.0), (0.25, 0.55, 1.0, 1.0)
RED, CYAN, MAGENTA = (1.0, 0.25, 0.2, 1.0), (0.2, 0.9, 0.9, 1.0), (1.0, 0.4, 1.0, 1.0)
VIOLET = (0.8, 0.68, 1.0, 1.0)
TOKEN_COLOURS = {
    Speed.ACCELERATE: (0.2, 0.85, 0.3, 1.0),
    Speed.KEEP: (0.6, 0.85, 1.0, 1.0),
    Speed.DECELERATE: (1.0, 0.7, 0.1, 1.0),
    Speed.STOP: RED,
}
MAP_REACH_M = 100.0
ROI_DISTANCE_M = 6.0
LETTER_M = 0.55
COLUMNS, MAX_LINES, MAX_MEMORIES = 52, 10, 5
# Text stands beside the car, clear of the road ahead: the reasoning to its left, the plan to its right.
REASONING_LEFT_M, STEPS_LEFT_M, TEXT_FOOT_M = 9.5, -8.0, 0.5
LINE_M = 1.3 * LETTER_M
# Tool calls and the plan are shown in their own right.
NOT_PROSE = re.compile(r"(?s)<call_tool>.*?(</call_tool>|$)|<(meta actions|trajectory)>.*|</?[\w ]{1,30}>")


def shape(
    ns: str, kind: int, colour: Colour, scale_m: Vec, at_m: Vec = ORIGIN, yaw_rad: float = 0.0, **more: Any
) -> Marker:
    return Marker(
        ns=ns,
        type=kind,
        color=_rgba(colour),
        scale=convert.vector(scale_m),
        pose=convert.pose(at_m, (0.0, 0.0, yaw_rad)),
        **more,
    )


def label(ns: str, text: str, at_m: Vec, colour: Colour = WHITE, letter_m: float = LETTER_M) -> Marker:
    # RViz 2 takes the width of a space from x, and otherwise makes it a metre or so.
    return shape(ns, Marker.TEXT_VIEW_FACING, colour, (0.3 * letter_m, 0.0, letter_m), at_m, text=text)


def lines(ns: str, kind: int, colour: Colour, width_m: float, points_m: ArrayLike, **more: Any) -> Marker:
    points = [Point(x=x, y=y, z=z) for x, y, z in np.reshape(points_m, (-1, 3)).astype(float).tolist()]
    return shape(ns, kind, colour, (width_m, 0.0, 0.0), points=points, **more)


def printable(text: str) -> str:
    """Returns the text on one line, in the characters that every build of RViz has."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub(r"[^ -~]", "?", " ".join(letters.split()))


def town(
    episode_info: EpisodeInfo, routes: Sequence[tuple[Sequence[RoutePoint], Colour]] = ()
) -> list[Marker]:
    """Draws the episode's route, or else the given ones, and the lanes near them."""
    routes_m = [
        ([point.position_m for point in route], colour)
        for route, colour in routes or [(episode_info.route, BLUE)]
    ]
    near = KDTree(np.concatenate([route_m for route_m, _ in routes_m]))
    edges_m: dict[bool, list[np.ndarray]] = {False: [], True: []}
    stops_m = []
    for lane in episode_info.lanes:
        centre_m = np.array(lane.centre_m)
        in_reach = near.query(centre_m, distance_upper_bound=MAP_REACH_M)[0] < MAP_REACH_M
        if not in_reach.any():
            continue
        line = Polyline(centre_m)
        along_m = np.r_[0.0, np.cumsum(np.hypot(*np.diff(centre_m[:, :2], axis=0).T))]
        for left_m in (lane.width_m / 2, -lane.width_m / 2):
            edge_m = np.c_[line.at(along_m, left_m), centre_m[:, 2]]
            edges_m[lane.junction_id is not None].append(np.stack([edge_m[:-1], edge_m[1:]], 1)[in_reach[1:]])
        for stop in (stop for stop in episode_info.stop_lines if stop.lane_id == lane.id):
            z_m = np.interp(stop.along_m, along_m, centre_m[:, 2])
            stops_m += [(*line.at(stop.along_m, side * lane.width_m / 2), z_m) for side in (1, -1)]
    drawn = [
        lines("lanes", Marker.LINE_LIST, (*GREY[:3], 0.35 if inside else 1.0), 0.12, np.concatenate(parts))
        for inside, parts in edges_m.items()
        if parts
    ]
    drawn.append(lines("stop_lines", Marker.LINE_LIST, WHITE, 0.3, stops_m))
    drawn += [lines("route", Marker.LINE_STRIP, colour, 0.2, route_m) for route_m, colour in routes_m]
    return [marker for marker in drawn if marker.points]


def car(roof: Colour = BLUE) -> list[Marker]:
    length_m, width_m, half_m = 2 * vehicle.HALF_LENGTH_M, 2 * vehicle.HALF_WIDTH_M, vehicle.HALF_HEIGHT_M
    return [
        shape("ego", Marker.CUBE, (0.9, 0.9, 0.95, 1.0), (length_m, width_m, half_m), (0.0, 0.0, half_m / 2)),
        shape("ego", Marker.CUBE, roof, (length_m / 2, width_m * 0.85, half_m), (-0.4, 0.0, half_m * 1.5)),
    ]


def plan_path(points: Sequence[tuple[Vec, Speed]]) -> list[Marker]:
    """Draws the planned path, with dots as well as a line: a plan to stand still has no length."""
    if not points:
        return []
    raised_m = np.add([at_m for at_m, _ in points], (0.0, 0.0, 0.3))
    colours = [_rgba(TOKEN_COLOURS[token]) for _, token in points]
    dots = lines("plan", Marker.SPHERE_LIST, WHITE, 0.8, raised_m, colors=colours)
    dots.scale = convert.vector((0.8, 0.8, 0.8))
    return [lines("plan", Marker.LINE_STRIP, WHITE, 0.45, raised_m, colors=colours), dots]


def trajectory(waypoints_ego_m: ArrayLike, ego: EgoState) -> Marker:
    """Draws a decision's own waypoints, above the path that the controller makes of them."""
    raised_m = _to_map(waypoints_ego_m, ego) + np.array([0.0, 0.0, 0.8])
    dots = lines("trajectory", Marker.SPHERE_LIST, WHITE, 0.4, raised_m)
    dots.scale = convert.vector((0.4, 0.4, 0.4))
    return dots


def decision_text(decision: Decision) -> Iterator[Marker]:
    steps = [
        (f"{index * STEP_S:g}-{(index + 1) * STEP_S:g} s: {step}", TOKEN_COLOURS[step.speed])
        for index, step in enumerate(decision.plan or ())
    ]
    if decision.trajectory:
        steps = [(decision.plan_in_words, WHITE)]
    elif not steps:
        steps = [
            (textwrap.shorten(f"No plan: {printable(decision.problem or 'none was given')}", COLUMNS), RED)
        ]
    for row, (text, colour) in enumerate(reversed(steps)):
        yield label("steps", text, (0.0, STEPS_LEFT_M, TEXT_FOOT_M + row * LINE_M), colour)
    prose = printable(NOT_PROSE.sub(" ", decision.text))
    rows = [
        f"{decision.mode.upper()} MODE at {decision.time_s:.1f} s, thought for {decision.latency_s:.1f} s"
    ]
    rows += textwrap.wrap(prose, COLUMNS, max_lines=MAX_LINES)
    for call in decision.tool_calls:
        rows += textwrap.wrap(f"> {caption(call)}", COLUMNS, max_lines=2)
    yield label("reasoning", "\n".join(rows), (0.0, REASONING_LEFT_M, TEXT_FOOT_M + len(rows) / 2 * LINE_M))
    yield from _context(decision.context or Context())


def _context(context: Context) -> Iterator[Marker]:
    """Draws the messages and the memories, above the plan's steps."""
    heard = [
        row
        for message in context.heard
        if message.text
        for row in message_rows(f"{message.sender} said", message)
    ]
    blocks = [
        ("said", message_rows("says", context.said) if context.said else [], WHITE),
        ("heard", heard[-MAX_LINES:], CYAN),
        ("memories", memory_rows(context.memories), VIOLET),
    ]
    return stacked(blocks, (0.0, -REASONING_LEFT_M, TEXT_FOOT_M + 5 * LINE_M))


def stacked(
    blocks: Iterable[tuple[str, Sequence[str], Colour]],
    foot_m: Vec,
    letter_m: float = LETTER_M,
    line_m: float = LINE_M,
) -> Iterator[Marker]:
    """Draws blocks of text, each with its namespace and colour, from the bottom up."""
    x_m, y_m, z_m = foot_m
    for ns, rows, colour in blocks:
        if rows:
            yield label(ns, "\n".join(rows), (x_m, y_m, z_m + len(rows) / 2 * line_m), colour, letter_m)
            z_m += len(rows) * line_m


def message_rows(lead: str, message: HeardMessage) -> list[str]:
    """Words a message. One with no text gives the sender's state and plan, and maybe what it sees."""
    seen = f", and sees: {', '.join(dict.fromkeys(message.hazards))}" if message.hazards else ""
    text = f'{lead} "{message.text}"' if message.text else f"tells its plan{seen}"
    return textwrap.wrap(printable(text), COLUMNS, max_lines=5)


def memory_rows(memories: Sequence[RetrievedMemory]) -> list[str]:
    rows = []
    for memory in memories[:MAX_MEMORIES]:
        instead = f", not {_short_plan(memory.failed_plan)}" if memory.failed_plan else ""
        text = f"recalls {memory.similarity:.3f} ({memory.ego}): {_short_plan(memory.plan)}{instead}"
        rows += textwrap.wrap(printable(text), COLUMNS, max_lines=3, subsequent_indent="  ")
    return rows + [f"and {len(memories) - MAX_MEMORIES} more"] * (len(memories) > MAX_MEMORIES)


def _short_plan(plan: Plan) -> str:
    return " > ".join(str(step).removesuffix(", Straight") for step, _ in groupby(plan))


def link(from_m: np.ndarray, to_m: np.ndarray, colour: Colour) -> Marker:
    """Draws an arrow for a received message. It goes half way, so that an answer does not hide it."""
    arrow = lines("heard", Marker.ARROW, (*colour[:3], 0.8), 0.15, np.linspace(from_m, to_m, 3)[:2])
    arrow.scale = convert.vector((0.15, 0.8, 1.5))
    return arrow


def caption(call: ToolCall) -> str:
    return printable(
        f"{call.name}({call.params.get('view_index', '')}){' failed' * call.failed}: {call.text}"
    )


def notice(text: str, colour: Colour = RED) -> Marker:
    return label("notice", printable(text), (0.0, 0.0, 2.5), colour)


def region(camera: Camera, box: tuple[float, float, float, float], ego: EgoState) -> list[Marker]:
    """Draws the rays from the camera through the corners of a region of interest."""
    left, top, right, bottom = box
    corners = np.array([(left, top, 1), (right, top, 1), (right, bottom, 1), (left, bottom, 1)])
    rays = (corners * (*camera.size_px, 1)) @ np.linalg.inv(camera.intrinsics()).T
    apex_m, *rim_m = _to_map(camera.to_ego(np.vstack([ORIGIN, rays * ROI_DISTANCE_M])), ego)
    edges_m = [*((apex_m, corner_m) for corner_m in rim_m), *pairwise([*rim_m, rim_m[0]])]
    return [lines("roi", Marker.LINE_LIST, MAGENTA, 0.06, edges_m)]


def box(detection: Detection, ego: EgoState) -> list[Marker]:
    x_m, y_m, z_m = _to_map(detection.centre_ego_m, ego)
    length_m, width_m, height_m = np.maximum(detection.size_m, 0.05)
    yaw_rad = ego.yaw_rad + detection.yaw_ego_rad
    text = f"{printable(detection.label)[:COLUMNS]} {np.hypot(*detection.centre_ego_m[:2]):.0f} m"
    return [
        shape(
            "detections",
            Marker.CUBE,
            (*CYAN[:3], 0.5),
            (length_m, width_m, height_m),
            (x_m, y_m, z_m),
            yaw_rad,
        ),
        label("detections", text, (x_m, y_m, z_m + height_m / 2 + 0.8), CYAN, 0.9),
    ]


def infraction(incident: Incident) -> list[Marker]:
    x_m, y_m, z_m = incident.position_m
    text = printable(f"{incident.kind.replace('_', ' ')} at {incident.time_s:.1f} s")
    return [
        shape("infractions", Marker.CYLINDER, (*RED[:3], 0.7), (0.7, 0.7, 3.0), (x_m, y_m, z_m + 1.5)),
        label("infractions", text, (x_m, y_m, z_m + 4.0), RED, 0.6),
    ]


def _to_map(points_ego_m: ArrayLike, ego: EgoState) -> np.ndarray:
    return frames.from_body(points_ego_m, ego.position_m, ego.roll_pitch_yaw_rad)


def _rgba(colour: Colour) -> ColorRGBA:
    return ColorRGBA(r=colour[0], g=colour[1], b=colour[2], a=colour[3])
