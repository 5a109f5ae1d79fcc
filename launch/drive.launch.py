"""Drive routes and score them: the simulator, the bridge, the agent, its tools and the controller."""

from launch_ros.actions import Node

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.rig_file import read_rig
from driveagent_ros.core.settings import Settings
from driveagent_ros.nodes.graph import driving_nodes
from driveagent_ros.nodes.launching import Stack, arguments_of, launch_description, rig_of
from launch import LaunchDescription


def nodes(stack: Stack) -> list[Node]:
    settings = stack.settings(Settings)
    ours = driving_nodes(settings)
    own = set(filter(None, stack.given.get("own_nodes", "").replace(" ", "").split(",")))
    if unknown := own - (ours.keys() & {"agent", "controller"}):
        raise InputError(
            f"The argument own_nodes cannot be {min(unknown)!r}: there is no such node to replace."
        )
    if "agent" in own:
        ours = {"controller": ours["controller"]}  # The tools serve our agent alone.
    rig = rig_of(settings) if stack.rviz and "agent" in ours else read_rig(settings.rig)
    return [
        # It starts the embedded simulator, unless `carla` names a server.
        stack.node("bridge", settings, Settings, sim_time=False),
        *(stack.node(name, settings, kind) for name, kind in ours.items() if name not in own),
        *stack.viewer(rig=rig, shows_privileged=settings.driver == "agent" and not own),
    ]


def generate_launch_description() -> LaunchDescription:
    own = {
        "own_nodes": ("", "Nodes that you start in place of ours: agent, controller, or both with a comma")
    }
    return launch_description(nodes, arguments_of(Settings()) | own)
