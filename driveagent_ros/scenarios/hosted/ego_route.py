"""A route for the driver of a scenario that gives none, or only the first part of one."""

import math
from collections.abc import Sequence

import carla

from driveagent_ros.world.lane_paths import trace, turn_deg
from driveagent_ros.world.planner import RoutePlanner

STEP_M = 1.0
BRANCH_M = 80.0
# An actor this close to a branch stands on it, or beside it.
BESIDE_M = 12.0
# A branch must come this much nearer to an actor than the others do, to be taken for its sake.
NEARER_M = 5.0
TURN_WITHIN_M, TURN_DEG = 30.0, 45.0


def ego_route(
    roads: carla.Map,
    planner: RoutePlanner,
    start: carla.Transform,
    length_m: float,
    goals: Sequence[carla.Location] = (),
    others: Sequence[carla.Location] = (),
    turn: int = 0,
) -> list[carla.Waypoint]:
    """The lanes from the start through the goals, and then on, for at least that length or to a dead end.

    At a fork it makes the `turn` that is still to be made, which is 1 for right and -1 for left. Otherwise it
    takes a branch that leads past one of the `others`, and otherwise the straightest.
    """
    route = [roads.get_waypoint(start.location)]
    if goals := [goal for n, goal in enumerate(goals) if n or goal.distance(start.location) > NEARER_M]:
        route = planner.plan([start.location, *goals])
    unmet = list(others)
    while len(route) * STEP_M < length_m and (options := route[-1].next(STEP_M)):
        here = route[-1]
        if len(options) == 1:
            route.append(options[0])
        elif turning := [each for each in options if turn * _turn_deg(here, each) > TURN_DEG]:
            route.append(turning[0])
            turn = 0
        else:
            route.append(_towards(options, unmet) or trace(here, STEP_M, step_m=STEP_M)[-1])
        unmet = [other for other in unmet if other.distance_2d(route[-1].transform.location) > NEARER_M]
    return route


def _turn_deg(before: carla.Waypoint, branch: carla.Waypoint) -> float:
    ahead = trace(branch, TURN_WITHIN_M)
    return turn_deg(before, next((each for each in ahead if not each.is_junction), ahead[-1]))


def _towards(options: Sequence[carla.Waypoint], others: list[carla.Location]) -> carla.Waypoint | None:
    """The branch that alone leads past one of the others, which is then taken off the list."""
    branches = [[each.transform.location for each in trace(option, BRANCH_M)] for option in options if others]
    for other in others:
        gaps_m = [min(map(other.distance_2d, branch), default=math.inf) for branch in branches]
        nearest_m, second_m, *_ = sorted(gaps_m)
        if nearest_m < BESIDE_M and nearest_m + NEARER_M < second_m:
            others.remove(other)
            return options[gaps_m.index(nearest_m)]
    return None
