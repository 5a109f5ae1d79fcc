"""The road users that are worth a second look, judged from their places and headings alone.

A model that was taught to look only at true hazards would take its own call as proof of one, and no picture
could change its mind.
"""

import cmath
import math

from driveagent_ros.core.actions import Direction
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.runlog.lessons import Lesson, Sighting
from driveagent_ros.tools.detection import ROAD_USERS

NEAR_JUNCTION_M, HELD_BY_LIGHT_M, REACH_M = 12.0, 20.0, 50.0
ASKEW_RAD, ONCOMING_RAD = math.radians(30), math.radians(150)
# Traffic is taken to aim at the ego's way if it will pass this near to that point of the lane.
MEETING_POINT, MEETING_WITHIN_M = 3, 10.0
WALKER_AHEAD_M, WALKER_ASIDE_M = 25.0, 6.0
NEXT_LANE_M = (1.8, 5.5)


def may_cross(lesson: Lesson) -> list[Sighting]:
    """People near the way, and traffic that faces it at a junction. A red light makes them of no concern."""
    way = lesson.tick.navigation
    if any(
        each.label == "red light" and each.distance_m < HELD_BY_LIGHT_M for each in lesson.advice[0].facts
    ):
        return []
    is_at_junction = way.in_junction or (way.turn_in_m is not None and way.turn_in_m < NEAR_JUNCTION_M)
    widest_rad = math.pi if way.turn == Direction.LEFT else ONCOMING_RAD
    meeting_m = complex(*lesson.lane.centre_ego_m[MEETING_POINT]) if lesson.lane else 0j

    def matters(sighting: Sighting) -> bool:
        assert sighting.body
        place_m, yaw_rad = complex(*sighting.body.centre_ego_m[:2]), sighting.body.yaw_ego_rad
        if sighting.label == "pedestrian":
            return 0 < place_m.real < WALKER_AHEAD_M and abs(place_m.imag) < WALKER_ASIDE_M
        to_go_m = (meeting_m - place_m) * cmath.exp(-1j * yaw_rad)
        is_askew = ASKEW_RAD < abs(math.remainder(yaw_rad, math.tau)) <= widest_rad
        return (
            is_at_junction
            and is_askew
            and 0 < to_go_m.real < REACH_M
            and abs(to_go_m.imag) < MEETING_WITHIN_M
        )

    return list(filter(matters, _road_users(lesson)))


def may_close_gap(lesson: Lesson) -> list[Sighting]:
    """Traffic that has yet to pass, in the lane that the ego wants at any of its speeds."""
    if not lesson.lane:
        return []
    lane = Polyline(lesson.lane.centre_ego_m)
    blockers = {fact.id for advice in lesson.advice for fact in advice.facts if fact.role == "blocker"}
    sides = {
        1 if advice.moves_over == Direction.LEFT else -1 for advice in lesson.advice if advice.moves_over
    }

    def is_coming(sighting: Sighting) -> bool:
        assert sighting.body
        x_m, y_m, _ = sighting.body.centre_ego_m
        is_behind, is_oncoming = x_m < 0, math.cos(sighting.body.yaw_ego_rad) < 0
        return is_behind != is_oncoming and any(
            NEXT_LANE_M[0] < side * lane.project(x_m, y_m)[1] < NEXT_LANE_M[1] for side in sides
        )

    return [each for each in _road_users(lesson) if each.id in blockers or is_coming(each)]


def _road_users(lesson: Lesson) -> list[Sighting]:
    """Each in the view that shows it largest, nearest first."""
    seen = [each for each in lesson.sightings if each.body and each.label in ROAD_USERS]
    largest = {each.id: each for each in sorted(seen, key=lambda each: each.area)}
    return sorted(largest.values(), key=lambda each: each.distance_m)
