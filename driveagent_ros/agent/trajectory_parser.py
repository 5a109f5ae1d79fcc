"""Finds the waypoints in a model's answer."""

import re

from driveagent_ros.agent.plan_parser import NoPlan
from driveagent_ros.core.trajectory import ANSWER_STEPS, ANSWER_TIMES_S, Trajectory

_BLOCK = re.compile(r"<trajectory>([^<]*)</trajectory>", re.IGNORECASE)
_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:m\s*)?"
_POINT = re.compile(rf"[(\[]{_NUMBER},{_NUMBER}[)\]]")


def find_trajectory(said: str) -> Trajectory:
    """The answer's one trajectory. A block with no number in it only quotes the prompt's skeleton."""
    blocks = [block.replace("\u2212", "-") for block in _BLOCK.findall(said) if re.search(r"\d", block)]
    found = {tuple((float(x), float(y)) for x, y in _POINT.findall(block)) for block in blocks}
    if not found:
        raise NoPlan("the answer has no <trajectory>")
    if len(found) > 1:
        raise NoPlan("the answer has two different trajectories")
    [points_m] = found
    if len(points_m) == ANSWER_STEPS + 1 and points_m[0] == (0, 0):
        points_m = points_m[1:]  # It begins with where the car is.
    if len(points_m) != ANSWER_STEPS:
        raise NoPlan(f"the trajectory is not {ANSWER_STEPS} points of the form (x, y)")
    return tuple((time_s, *point_m) for time_s, point_m in zip(ANSWER_TIMES_S, points_m, strict=True))
