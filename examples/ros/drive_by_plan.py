"""Drives by publishing plans, which the controller carries out.

ros2 launch driveagent_ros bridge.launch.py driver:=plan      # or: driveagent run --driver plan
python examples/ros/drive_by_plan.py
"""

import json
from contextlib import suppress

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from std_msgs.msg import String

CRUISE_MPS = 6.0


class Planner(Node):
    def __init__(self) -> None:
        super().__init__("planner")
        self._plans = self.create_publisher(String, "driveagent/hero/plan", 10)
        self.create_subscription(String, "driveagent/hero/tick", self._on_tick, 10)

    def _on_tick(self, message: String) -> None:
        tick = json.loads(message.data)
        if not tick["decision_due"]:
            return
        east_mps, north_mps, _ = tick["ego"]["velocity_mps"]
        speed = "Accelerate" if east_mps**2 + north_mps**2 < CRUISE_MPS**2 else "Keep Speed"
        # A turn in a later step chooses the exit of the next junction. In the first it would change lane.
        turn = tick["navigation"]["turn"] or "Straight"
        plan = [[speed, "Straight"], *[["Keep Speed", turn]] * 3]
        answer = {"episode": tick["episode"], "frame": tick["frame"], "plan": plan}
        self._plans.publish(String(data=json.dumps(answer)))


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Planner())
