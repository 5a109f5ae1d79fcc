"""Play a run's bag, with neither the simulator nor the model."""

from launch_ros.actions import Node

from driveagent_ros.core.settings import ReplaySettings
from driveagent_ros.nodes import topics
from driveagent_ros.nodes.launching import Stack, arguments_of, launch_description
from launch import LaunchDescription


def nodes(stack: Stack) -> list[Node]:
    for_rviz = {"wait_for": topics.MARKERS, "stay": True} if stack.rviz else {}
    settings = stack.settings(ReplaySettings, **for_rviz)
    return [stack.node("replay", settings, ReplaySettings, sim_time=False), *stack.viewer()]


def generate_launch_description() -> LaunchDescription:
    return launch_description(nodes, arguments_of(ReplaySettings()))
