"""The command at each point of a route, as CARLA's own planner gives it."""

import itertools
import math
from collections.abc import Sequence
from enum import IntEnum

import carla

STRAIGHT_WITHIN_DEG = 35.0


class RoadOption(IntEnum):
    LEFT = 1
    RIGHT = 2
    STRAIGHT = 3
    LANEFOLLOW = 4
    CHANGELANELEFT = 5
    CHANGELANERIGHT = 6


def commands(waypoints: Sequence[carla.Waypoint]) -> list[RoadOption]:
    options = [RoadOption.LANEFOLLOW] * len(waypoints)
    # A lane's points run on to the first of the next lane, so a point belongs to the lane of the one before.
    for in_junction, run in itertools.groupby(
        range(1, len(waypoints)), lambda i: waypoints[i - 1].is_junction
    ):
        if in_junction:
            indices = list(run)
            entry, leaving = waypoints[indices[0] - 1], waypoints[indices[-1]]
            options[indices[0] : indices[-1] + 1] = [_turn(entry, leaving)] * len(indices)
    for index, (here, there) in enumerate(itertools.pairwise(waypoints)):
        if change := _lane_change(here, there):
            options[index : index + 2] = change, change
    return options


def _turn(entry: carla.Waypoint, leaving: carla.Waypoint) -> RoadOption:
    right_deg = math.remainder(leaving.transform.rotation.yaw - entry.transform.rotation.yaw, 360)
    if abs(right_deg) < STRAIGHT_WITHIN_DEG:
        return RoadOption.STRAIGHT
    return RoadOption.RIGHT if right_deg > 0 else RoadOption.LEFT


def _lane_change(here: carla.Waypoint, there: carla.Waypoint) -> RoadOption | None:
    if here.is_junction or here.road_id != there.road_id or here.lane_id == there.lane_id:
        return None
    right_m = here.transform.get_right_vector().dot(there.transform.location - here.transform.location)
    # Lanes are also numbered anew where a section begins.
    if here.section_id != there.section_id and abs(right_m) < here.lane_width / 2:
        return None
    return RoadOption.CHANGELANERIGHT if right_m > 0 else RoadOption.CHANGELANELEFT
