"""Drives by publishing a nav_msgs/Path with timed poses, which the controller tracks.

driveagent run --driver plan --output trajectory
python examples/ros/drive_by_path.py
"""

import json
import math
from contextlib import suppress

import rclpy
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from std_msgs.msg import Header, String

CRUISE_MPS = 5.0
# The route has a pose about every metre.
POSES_AHEAD = 20


class Planner(Node):
    def __init__(self) -> None:
        super().__init__("planner")
        self._route: list[PoseStamped] = []
        self._paths = self.create_publisher(Path, "driveagent/hero/trajectory", 10)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(Path, "carla/hero/waypoints", self._on_route, latched)
        self.create_subscription(String, "driveagent/hero/tick", self._on_tick, 10)

    def _on_route(self, route: Path) -> None:
        self._route = list(route.poses)

    def _on_tick(self, message: String) -> None:
        tick = json.loads(message.data)
        if not (tick["decision_due"] and self._route):
            return

        def header(after_s: float) -> Header:
            return Header(
                frame_id="map", stamp=Time(nanoseconds=tick["stamp_ns"] + round(after_s * 1e9)).to_msg()
            )

        here_m = tick["ego"]["position_m"][:2]
        distances_m = [
            math.dist(here_m, (each.pose.position.x, each.pose.position.y)) for each in self._route
        ]
        nearest = distances_m.index(min(distances_m))
        poses, along_m, last_m = [], 0.0, None
        for each in self._route[nearest : nearest + POSES_AHEAD]:
            at_m = each.pose.position.x, each.pose.position.y
            # Where two roads meet, the route repeats a pose.
            if last_m is None or math.dist(last_m, at_m) > 0.1:
                along_m, last_m = along_m + math.dist(last_m or at_m, at_m), at_m
                poses.append(PoseStamped(header=header(along_m / CRUISE_MPS), pose=each.pose))
        self._paths.publish(Path(header=header(0.0), poses=poses))


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Planner())
