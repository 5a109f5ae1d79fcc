"""Drive routes and score them: the simulator, the bridge, the agent, its tools and the controller."""

from launch_ros.actions import Node

from driveagent_ros.core.settings import Settings
from driveagent_ros.nodes.graph import driving_nodes
from driveagent_ros.nodes.launching import Stack, arguments_of, launch_description
from launch import LaunchDescription


def nodes(stack: Stack) -> list[Node]:
    settings = stack.settings(Settings)
    return [
        # It starts the embedded simulator, unless `carla` names a server.
        stack.node("bridge", settings, Settings, sim_time=False),
        *(stack.node(name, settings, kind) for name, kind in driving_nodes(settings).items()),
        *stack.viewer(),
    ]


def generate_launch_description() -> LaunchDescription:
    return launch_description(nodes, arguments_of(Settings()))
