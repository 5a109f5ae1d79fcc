"""Drives by waypoints: driveagent run --policy waypoint_policy:Waypoints --policy-arg speed_mps=6"""

import numpy as np

from driveagent_ros.core import frames
from driveagent_ros.core.messages import Thought
from driveagent_ros.core.policy import Policy


class Waypoints(Policy):
    needs_views = True

    def __init__(self, settings, speed_mps: float = 5.0):
        super().__init__(settings)
        self.speed_mps = speed_mps  # Load your model here.

    def begin(self, briefing):
        route_m = np.array([point.position_m for point in briefing.route])
        # The route goes on past its end, so that the car does not stop short of it.
        self.route_m = np.pad(route_m, ((0, 20), (0, 0)), "reflect", reflect_type="odd")

    def decide(self, frame):
        ego, times_s = frame.tick.ego, np.arange(1, 9) * 0.25
        route_m = frames.to_body(self.route_m, ego.position_m, ego.roll_pitch_yaw_rad)
        # Your model takes frame.views["front"] and the route. This one only follows the route.
        ahead = np.linalg.norm(route_m, axis=1).argmin() + self.speed_mps * times_s
        x_m, y_m = (np.interp(ahead, np.arange(len(route_m)), route_m[:, axis]) for axis in (0, 1))
        return Thought(trajectory=np.c_[times_s, x_m, y_m], text="Following the route.")
