"""Drives by waypoints: driveagent run --policy waypoint_policy:Waypoints --policy-arg speed_mps=6"""

import numpy as np

from driveagent_ros.core import frames
from driveagent_ros.core.messages import Thought
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.polyline import Polyline


class Waypoints(Policy):
    needs_views = True

    def __init__(self, settings, speed_mps: float = 5.0):
        super().__init__(settings)
        self.speed_mps = speed_mps  # Load your model here.

    def begin(self, briefing):
        self.route, self.along_m = Polyline([point.position_m for point in briefing.route]), 0.0

    def decide(self, frame):
        ego, times_s = frame.tick.ego, np.arange(1, 9) * 0.25
        # Your model takes frame.views["front"] and the route. This one only follows the route.
        self.along_m, _ = self.route.project(*ego.position_m[:2], near_m=self.along_m, reach_m=20)
        ahead_m = np.c_[self.route.at(self.along_m + self.speed_mps * times_s), np.zeros(8)]
        x_m, y_m, _ = frames.to_body(ahead_m, ego.position_m, (0, 0, ego.yaw_rad)).T
        return Thought(trajectory=np.c_[times_s, x_m, y_m], text="Following the route.")
