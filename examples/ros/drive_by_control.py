"""Drives by publishing throttle, steer and brake: it steers for a point on the route just ahead.

ros2 launch driveagent_ros bridge.launch.py      # or: driveagent run --driver control
python examples/ros/drive_by_control.py
"""

import json
import math
from contextlib import suppress

import rclpy
from nav_msgs.msg import Path
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

CRUISE_MPS = 6.0
REACH_M = 4.0
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Follower(Node):
    def __init__(self) -> None:
        super().__init__("follower")
        self._route: list[tuple[float, float]] = []
        self._route_ns = 0
        self._controls = self.create_publisher(String, "driveagent/hero/control", 10)
        self.create_subscription(Path, "carla/hero/waypoints", self._on_route, LATCHED)
        self.create_subscription(String, "driveagent/hero/tick", self._on_tick, 10)

    def _on_route(self, path: Path) -> None:
        self._route = [(pose.pose.position.x, pose.pose.position.y) for pose in path.poses]
        self._route_ns = path.header.stamp.sec * 10**9 + path.header.stamp.nanosec

    def _on_tick(self, message: String) -> None:
        tick = json.loads(message.data)
        # A route has the stamp of its first tick. Until it has come, the bridge repeats that tick.
        if not self._route or (tick["frame"] == 0 and tick["stamp_ns"] != self._route_ns):
            return
        ego = tick["ego"]
        x_m, y_m, _ = ego["position_m"]
        while len(self._route) > 1 and math.dist(self._route[0], (x_m, y_m)) < REACH_M:
            del self._route[0]
        bearing_rad = math.atan2(self._route[0][1] - y_m, self._route[0][0] - x_m)
        left_rad = math.remainder(bearing_rad - ego["roll_pitch_yaw_rad"][2], math.tau)
        answer = {
            "episode": tick["episode"],
            "frame": tick["frame"],
            "throttle": 0.7 if math.hypot(*ego["velocity_mps"]) < CRUISE_MPS else 0.0,
            "steer": max(-1.0, min(1.0, -1.5 * left_rad)),  # As in CARLA, positive is to the right.
            "brake": 0.0,
        }
        self._controls.publish(String(data=json.dumps(answer)))


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Follower())
