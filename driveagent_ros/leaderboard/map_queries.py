"""Derives what the harness reads from the simulator, from the map and the downsampled route alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import carla

from driveagent_ros.core import frames
from driveagent_ros.core.lanes import StopLine, Track
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.lanes import lane_id
from driveagent_ros.world.planner import ARRIVED_M
from driveagent_ros.world.town_map import TownMap

LIGHT, STOP, SPEED_LIMIT = "1000001", "206", "274"
DEFAULT_LIMIT_MPS = 30 / 3.6
OFFSETS_M = (0.0, 0.5, -0.5, -1.5)
STEP_M = 0.2
JUNCTION_REACH_M = 15.0
SIGN_REACH_M = 1.5


def replan_dense_route(town_map: TownMap, downsampled: Sequence[carla.Transform]) -> DenseRoute:
    """Plans the dense route again from the evaluator's downsampled one.

    Downsampling keeps the edges of junctions, where lanes overlap, so those points move off the junction.
    """
    keypoints = []
    for number, point in enumerate(downsampled):
        forward = point.get_forward_vector()
        # The planner stops short of its goal.
        offsets_m = (ARRIVED_M, *OFFSETS_M) if number == len(downsampled) - 1 else OFFSETS_M
        shifted = (point.location + carla.Location(forward.x * by_m, forward.y * by_m) for by_m in offsets_m)
        clear = next((at for at in shifted if not town_map.roads.get_waypoint(at).is_junction), None)
        if clear is not None or number in (0, len(downsampled) - 1):
            keypoints.append(point.location if clear is None else clear)
    return DenseRoute(town_map.planner.plan(keypoints))


def stop_lines(town_map: TownMap) -> tuple[StopLine, ...]:
    found: dict[tuple[str, bool], StopLine] = {}
    for number, landmark in enumerate(town_map.roads.get_all_landmarks()):
        for waypoint in (
            _affected_waypoints(town_map.roads, landmark) if landmark.type in (LIGHT, STOP) else ()
        ):
            line, is_light = _before_junction(waypoint), landmark.type == LIGHT
            if (lane := lane_id(line)) in town_map.lane_map.lanes:
                x_m, y_m, _ = frames.vector_from_carla(line.transform.location)
                along_m, _ = town_map.lane_map.line(Track(lane)).project(x_m, y_m)
                found[lane, is_light] = StopLine(
                    lane_id=lane, along_m=along_m, signal_id=number, is_light=is_light
                )
    return tuple(found.values())


def speed_limits_mps(roads: carla.Map, dense_route: DenseRoute) -> list[float]:
    """Returns the limit at each point of the route: that of the last sign, in km/h whatever its unit."""
    signs = defaultdict(list)
    for sign in roads.get_all_landmarks_of_type(SPEED_LIMIT):
        for waypoint in _affected_waypoints(roads, sign):
            signs[waypoint.road_id, waypoint.lane_id].append((waypoint.s, sign.value / 3.6))
    limits_mps, limit_mps = [], DEFAULT_LIMIT_MPS
    for at in dense_route.waypoints:
        beside = (mps for s_m, mps in signs[at.road_id, at.lane_id] if abs(s_m - at.s) < SIGN_REACH_M)
        limit_mps = next(beside, limit_mps)
        limits_mps.append(limit_mps)
    return limits_mps


def _affected_waypoints(roads: carla.Map, landmark: carla.Landmark) -> Iterator[carla.Waypoint]:
    # LibCarla has no waypoint at the very end of a road.
    s_m = max(landmark.s - 0.01, 0.0)
    for bounds in landmark.get_lane_validities():
        for number in set(range(min(bounds), max(bounds) + 1)) - {0}:
            waypoint = roads.get_waypoint_xodr(landmark.road_id, number, s_m)
            if waypoint and waypoint.lane_type == carla.LaneType.Driving:
                yield waypoint


def _before_junction(waypoint: carla.Waypoint) -> carla.Waypoint:
    """The lane's last point before the junction that `waypoint` is in or near, else itself."""
    here = waypoint
    while here.is_junction and (behind := here.previous(STEP_M)):
        here = behind[0]
    for _ in range(int(JUNCTION_REACH_M / STEP_M)):
        if not (ahead := here.next(STEP_M)):
            break
        if ahead[0].is_junction:
            return here
        here = ahead[0]
    return waypoint
