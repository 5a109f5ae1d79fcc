"""Places in a town's static world."""

import re

from carla_scenarios.generate import BUNDLED_DIR
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.town import Town


def far_away(name):
    """A bundled town moved far from the origin, where it counts as large."""
    xodr = (BUNDLED_DIR / f"towns/{name}.xodr").read_text()
    return Town(name, re.sub(r'(?<= x=")[^"]+', lambda x_m: str(float(x_m[0]) + 5000), xodr))


def lane_poses(town, spacing_m):
    return [Pose.of(waypoint.transform) for waypoint in town.roads.generate_waypoints(spacing_m)]
