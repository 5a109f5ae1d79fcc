"""Paths along lanes, in CARLA's frame, for everything that is placed or driven but the ego."""

import bisect
import math
from collections import deque
from collections.abc import Sequence
from functools import cached_property

import carla
import numpy as np
from numpy.typing import ArrayLike

from driveagent_ros.core.polyline import Polyline
from driveagent_ros.world.dense_route import DenseRoute

STEP_M = 2.0
FORK_LOOKAHEAD_M = 12.0
ON_PATH_M = 1.75
EDGE_STEP_M = 0.2
LONGEST_CROSSING_M = 300


class LanePath:
    """A polyline along lanes, on which a place is a distance along it and an offset to its right.

    Beyond either end it carries straight on.
    """

    def __init__(self, points_m: ArrayLike) -> None:
        self._points_m = np.asarray(points_m, dtype=float)
        steps_m = self._points_m[1:] - self._points_m[:-1]
        self._along_m = np.concatenate(([0.0], np.hypot(steps_m[:, 0], steps_m[:, 1]).cumsum()))
        # CARLA's frame is mirrored, so a polyline's left is the right here.
        self.line = Polyline(self._points_m)
        self.length_m = self.line.length_m
        self._low_m = (self._points_m.min(axis=0) - ON_PATH_M).tolist()
        self._high_m = (self._points_m.max(axis=0) + ON_PATH_M).tolist()

    @classmethod
    def of(cls, waypoints: Sequence[carla.Waypoint]) -> "LanePath":
        spots = [waypoint.transform.location for waypoint in waypoints]
        return cls.onwards(spots, waypoints[-1].transform, 0.1)

    @classmethod
    def onwards(cls, spots: Sequence[carla.Location], last: carla.Transform, distance_m: float) -> "LanePath":
        """The path through `spots` to a point straight ahead of `last`."""
        end = last.location + last.get_forward_vector() * distance_m
        return cls([(spot.x, spot.y, spot.z) for spot in [*spots, end]])

    def shifted(self, along_m: Sequence[float], right_m: Sequence[float]) -> "LanePath":
        """The path moved sideways by these offsets at these distances, and linearly between them."""
        stations_m = np.arange(0.0, self.length_m + 1.0)
        xy_m = self.line.at(stations_m, np.interp(stations_m, along_m, right_m))
        return LanePath(np.c_[xy_m, np.interp(stations_m, self._along_m, self._points_m[:, 2])])

    def pose(self, along_m: float, right_m: float = 0.0) -> carla.Transform:
        x_m, y_m = self.line.at(along_m, right_m).tolist()
        behind_m, z_m, ahead_m = np.interp(
            [along_m - 1, along_m, along_m + 1], self._along_m, self._points_m[:, 2]
        ).tolist()
        pitch_deg = math.degrees(math.atan2(ahead_m - behind_m, 2))
        yaw_deg = math.degrees(float(self.line.yaw_rad(along_m)))
        return carla.Transform(carla.Location(x_m, y_m, z_m), carla.Rotation(pitch=pitch_deg, yaw=yaw_deg))

    def place_of(self, location: carla.Location) -> tuple[float, float]:
        return self.line.project(location.x, location.y)

    def follow(self, x_m: float, y_m: float, from_m: float) -> tuple[float, float]:
        """A quick `place_of`, for a point that is near the path at or beyond `from_m`."""
        segments, last = self._segments, len(self._segments) - 1
        index = bisect.bisect(self._joints_m, from_m)
        while True:
            start_m, start_x_m, start_y_m, cos, sin = segments[index]
            along_m = start_m + (x_m - start_x_m) * cos + (y_m - start_y_m) * sin
            if index == last or along_m <= self._joints_m[index]:
                return along_m, (y_m - start_y_m) * cos - (x_m - start_x_m) * sin
            index += 1

    def point(self, along_m: float) -> tuple[float, float]:
        """The x and y of the place that far along."""
        start_m, x_m, y_m, cos, sin = self._segments[bisect.bisect(self._joints_m, along_m)]
        return x_m + (along_m - start_m) * cos, y_m + (along_m - start_m) * sin

    # Numpy is slower than plain numbers for one point at a time.

    @cached_property
    def _segments(self) -> list[list[float]]:
        """Each segment's distance along the path, its first point's x and y, and its direction."""
        points_m, along_m = self.line.points_m, self.line.along_m
        directions = np.diff(points_m, axis=0) / np.diff(along_m)[:, None]
        return list(np.c_[along_m[:-1], points_m[:-1], directions].tolist())

    @cached_property
    def _joints_m(self) -> list[float]:
        return list(self.line.along_m[1:-1].tolist())

    def locate(self, pose: carla.Transform) -> float | None:
        """How far along the path a car is, or None unless it is on the path and heading the same way."""
        at = pose.location
        if not (self._low_m[0] < at.x < self._high_m[0] and self._low_m[1] < at.y < self._high_m[1]):
            return None
        along_m, right_m = self.place_of(at)
        if abs(right_m) > ON_PATH_M or not 0 <= along_m <= self.length_m:
            return None
        aligned = math.cos(float(self.line.yaw_rad(along_m)) - math.radians(pose.rotation.yaw)) > 0.7
        level = abs(np.interp(along_m, self._along_m, self._points_m[:, 2]) - at.z) < 3
        return along_m if aligned and level else None


def trace(
    start: carla.Waypoint, distance_m: float, to_junction: bool = False, step_m: float = STEP_M
) -> list[carla.Waypoint]:
    """The waypoints from `start` for that distance, going straightest at forks, as far as the lane goes.

    A negative distance goes backwards.
    """

    def onward(lane: carla.Waypoint, by_m: float) -> list[carla.Waypoint]:
        return list(lane.next(by_m) if distance_m > 0 else lane.previous(by_m))

    def straightness(option: carla.Waypoint) -> float:
        heading = found[-1].transform.get_forward_vector()
        later = onward(option, FORK_LOOKAHEAD_M) or [option]
        return max(float(lane.transform.get_forward_vector().dot(heading)) for lane in later)

    found, left_m = [start], abs(distance_m)
    while left_m > 1e-3 and (options := onward(found[-1], min(step_m, left_m))):
        lane = options[0] if len(options) == 1 else max(options, key=straightness)
        if to_junction and lane.is_junction:
            break
        found.append(lane)
        left_m -= step_m
    return found


def reach(start: carla.Waypoint, distance_m: float) -> carla.Waypoint | None:
    """The waypoint that `trace` comes to after that distance, or None if the lane ends first."""
    found = trace(start, distance_m)
    return found[-1] if (len(found) - 1) * STEP_M >= abs(distance_m) - 1e-3 else None


def lane_around(lane: carla.Waypoint, behind_m: float, ahead_m: float) -> LanePath:
    return LanePath.of([*reversed(trace(lane, -behind_m)), *trace(lane, ahead_m)[1:]])


def towards(start: carla.Waypoint, goal: carla.Location) -> list[carla.Waypoint]:
    """The shortest path with no lane change to `goal`, or to as near it as such a path comes."""
    most_steps = (2 * start.transform.location.distance(goal) + 100) / STEP_M
    steps: list[tuple[carla.Waypoint, int]] = [(start, -1)]
    unseen, seen = deque([(0, 0)]), set()
    nearest_m, best = math.inf, 0
    while unseen and nearest_m > STEP_M * 0.6:
        index, count = unseen.popleft()
        lane = steps[index][0]
        if (distance_m := lane.transform.location.distance(goal)) < nearest_m:
            nearest_m, best = distance_m, index
        for ahead in lane.next(STEP_M) if count < most_steps else ():
            if (key := (ahead.road_id, ahead.section_id, ahead.lane_id, round(ahead.s))) not in seen:
                seen.add(key)
                steps.append((ahead, index))
                unseen.append((len(steps) - 1, count + 1))
    path = []
    while best >= 0:
        lane, best = steps[best]
        path.append(lane)
    return path[::-1]


def lanes_across(waypoint: carla.Waypoint, oncoming: bool = False) -> list[carla.Waypoint]:
    """The driving lanes of this road at this point that run the waypoint's way, or the other way.

    They are in order from the middle of the road. A shoulder or the like ends those that run its way.
    """
    sign, driving = waypoint.lane_id, carla.LaneType.Driving
    inner, lane = list[carla.Waypoint](), waypoint.get_left_lane()
    while lane and lane.lane_id * sign > 0 and (oncoming or lane.lane_type == driving):
        inner.insert(0, lane)
        lane = lane.get_left_lane()
    found, lane = ([], lane) if oncoming else (inner, waypoint)
    while lane and ((is_driving := lane.lane_type == driving) or oncoming or lane is waypoint):
        if is_driving:
            found.append(lane)
        lane = lane.get_right_lane()
    return found


def next_junction(dense_route: DenseRoute, index: int, within_m: float = math.inf) -> tuple[int, int] | None:
    """The route's first point in the junction that it is in or next comes to, and its first beyond that."""
    waypoints, last = dense_route.waypoints, len(dense_route.waypoints) - 1
    entry = index
    while not waypoints[entry].is_junction:
        entry += 1
        if entry > last or dense_route.along_m[entry] - dense_route.along_m[index] > within_m:
            return None
    beyond = next((later for later in range(entry, last) if not waypoints[later].is_junction), last)
    while entry and waypoints[entry - 1].is_junction:
        entry -= 1
    return entry, beyond


def junction_crossings(inside: carla.Waypoint) -> list[tuple[carla.Waypoint, carla.Waypoint]]:
    """For each driving lane of this point's junction, the last point before it and the first beyond it."""
    found = []
    for entry, beyond in inside.get_junction().get_waypoints(carla.LaneType.Driving):
        entry, beyond = _out_of_junction(entry, -EDGE_STEP_M), _out_of_junction(beyond, EDGE_STEP_M)
        if entry and beyond:
            found.append((entry, beyond))
    return found


def junction_entries(inside: carla.Waypoint) -> list[carla.Waypoint]:
    """The last point of each driving lane that leads into this point's junction."""
    found = {(entry.road_id, entry.lane_id): entry for entry, _ in reversed(junction_crossings(inside))}
    return [found[key] for key in sorted(found)]


def _out_of_junction(lane: carla.Waypoint, step_m: float) -> carla.Waypoint | None:
    for _ in range(round(LONGEST_CROSSING_M / EDGE_STEP_M)):
        if not lane.is_junction:
            return lane
        if not (onward := lane.next(step_m) if step_m > 0 else lane.previous(-step_m)):
            break
        lane = onward[0]
    return None


def turn_deg(before: carla.Waypoint, after: carla.Waypoint) -> float:
    """The change of heading between two waypoints, positive to the right."""
    return math.remainder(after.transform.rotation.yaw - before.transform.rotation.yaw, 360)
