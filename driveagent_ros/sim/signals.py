"""Traffic lights and signs, read from OpenDRIVE."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import carla
from lxml import etree

from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.unlisted_stops import unlisted_stops

Kind = Literal["light", "stop", "yield", "speed_limit"]
KINDS: dict[str, Kind] = {"1000001": "light", "206": "stop", "205": "yield", "274": "speed_limit"}
# CARLA has a sign for each of these subtypes and no other. It takes the value as km/h, whatever the unit.
SPEED_SUBTYPES = {str(limit_kmh) for limit_kmh in range(30, 130, 10)}
# CARLA's towns hold their speed signs as named objects, with this misspelling in Town06.
SPEED_OBJECT = re.compile(r"sp[ep]ed_?(?:limit|static)?_?(\d+)", re.IGNORECASE)
STEP_M = 0.2
JUNCTION_REACH_M = 15.0
# A STOP that is painted no deeper than this into a junction belongs to the lane that enters it.
JUNCTION_MOUTH_M = 6.0
LANE_REACH_M = 2.0
POST_OFFSET_M = 0.9


@dataclass(frozen=True)
class SignalLine:
    """Where a signal applies to one lane. The pose is on the lane's centre, facing along it."""

    road_id: int
    lane_id: int
    pose: Pose
    width_m: float


@dataclass(frozen=True)
class MapSignal:
    signal_id: str
    kind: Kind
    post: Pose
    """The foot of the post, with the heading of the traffic that it governs."""
    lines: tuple[SignalLine, ...]
    limit_kmh: float = 0.0


def read_signals(roads: carla.Map, opendrive: etree._Element) -> list[MapSignal]:
    signal_ids = set(opendrive.xpath("road/signals/signal/@id"))
    references = defaultdict(list)
    for landmark in roads.get_all_landmarks():
        # LibCarla also lists some speed objects as signals, with km/h taken for mph.
        if landmark.type in KINDS and landmark.id in signal_ids:
            references[landmark.id].append(landmark)
    signals = [_from_landmarks(roads, references[signal_id]) for signal_id in sorted(references)]
    objects = opendrive.xpath("road/objects/object[starts-with(translate(@name, 'SP', 'sp'), 'sp')]")
    signals += [_from_object(roads, element) for element in objects]
    listed = [signal for signal in signals if signal]
    return listed + _unlisted_stops(roads, opendrive, listed)


def _from_landmarks(roads: carla.Map, landmarks: list[carla.Landmark]) -> MapSignal | None:
    first = landmarks[0]
    kind = KINDS[first.type]
    if kind == "speed_limit" and first.sub_type not in SPEED_SUBTYPES:
        return None
    lines = {}
    for landmark in landmarks:
        for bounds in landmark.get_lane_validities():
            for lane_id in range(min(bounds), max(bounds) + 1):
                waypoint = _driving_waypoint(roads, landmark.road_id, lane_id, landmark.s)
                if waypoint:
                    line = _line(waypoint if kind == "speed_limit" else _junction_entry(waypoint))
                    lines[line.road_id, line.lane_id] = line
    limit_kmh = first.value if kind == "speed_limit" else 0.0
    at = first.transform.location
    return _signal(first.id, kind, at.x, at.y, [lines[key] for key in sorted(lines)], limit_kmh)


def _from_object(roads: carla.Map, element: etree._Element) -> MapSignal | None:
    name = SPEED_OBJECT.match(element.get("name", ""))
    if not name:
        return None
    road = element.getparent().getparent()
    road_id, s_m, t_m = int(road.get("id")), float(element.get("s")), float(element.get("t"))
    lane_ids = sorted({int(lane.get("id")) for lane in road.iter("lane")}, key=abs)
    waypoints = [w for lane_id in lane_ids if (w := _driving_waypoint(roads, road_id, lane_id, s_m))]
    # A sign speaks to its own side of the road; a one-way road has signs on both.
    waypoints = [w for w in waypoints if w.lane_id * t_m > 0] or waypoints
    if not waypoints:
        return None
    lines = [_line(waypoint) for waypoint in waypoints]
    on_right = waypoints[0].lane_id * t_m > 0
    edge = lines[-1] if on_right else lines[0]
    post = edge.pose.compose(Pose(y_m=math.copysign(edge.width_m / 2 + POST_OFFSET_M, 1 if on_right else -1)))
    return _signal(f"object{element.get('id')}", "speed_limit", post.x_m, post.y_m, lines, float(name[1]))


def _unlisted_stops(roads: carla.Map, opendrive: etree._Element, listed: list[MapSignal]) -> list[MapSignal]:
    """A sign for each road with unlisted stops, unless a listed light or sign governs its traffic."""
    governed = [line.pose for signal in listed if signal.kind != "speed_limit" for line in signal.lines]
    found: dict[tuple[int, bool], dict[str, SignalLine]] = defaultdict(dict)
    for stop_id, place in unlisted_stops(roads.name, opendrive):
        lane = roads.get_waypoint(carla.Location(*place.xyz_m))
        if lane is None or math.dist(Pose.of(lane.transform)[:2], place[:2]) > LANE_REACH_M:
            continue
        line = _line(_junction_entry(lane))
        if lane.is_junction and math.dist(line.pose[:2], place[:2]) > JUNCTION_MOUTH_M:
            line = _line(lane)
        if all(math.dist(line.pose[:2], other[:2]) > LANE_REACH_M for other in governed):
            found[line.road_id, line.lane_id > 0][stop_id] = line
    signs = []
    for by_id in found.values():
        lines = sorted(by_id.values(), key=lambda line: abs(line.lane_id))
        post = lines[-1].pose.compose(Pose(y_m=lines[-1].width_m / 2 + POST_OFFSET_M))
        signs.append(MapSignal(min(by_id), "stop", post, tuple(lines)))
    return signs


def _signal(
    signal_id: str, kind: Kind, x_m: float, y_m: float, lines: list[SignalLine], limit_kmh: float
) -> MapSignal | None:
    if not lines:
        return None
    lane = lines[0].pose
    return MapSignal(signal_id, kind, Pose(x_m, y_m, lane.z_m, yaw_deg=lane.yaw_deg), tuple(lines), limit_kmh)


def _driving_waypoint(roads: carla.Map, road_id: int, lane_id: int, s_m: float) -> carla.Waypoint | None:
    if lane_id == 0:
        return None
    # LibCarla has no waypoint at the very end of a road.
    waypoint = roads.get_waypoint_xodr(road_id, lane_id, max(s_m - 0.01, 0.0))
    return waypoint if waypoint and waypoint.lane_type == carla.LaneType.Driving else None


def _junction_entry(waypoint: carla.Waypoint) -> carla.Waypoint:
    """The lane's last point before the junction that `waypoint` is in or near, else itself."""
    here = waypoint
    if here.is_junction:
        for _ in range(1000):
            if not here.is_junction or not (behind := here.previous(STEP_M)):
                break
            here = behind[0]
        return here
    for _ in range(int(JUNCTION_REACH_M / STEP_M)):
        if not (ahead := here.next(STEP_M)):
            break
        if ahead[0].is_junction:
            return here
        here = ahead[0]
    return waypoint


def _line(waypoint: carla.Waypoint) -> SignalLine:
    pose = Pose.of(waypoint.transform)._replace(pitch_deg=0.0, roll_deg=0.0)
    return SignalLine(waypoint.road_id, waypoint.lane_id, pose, waypoint.lane_width)
