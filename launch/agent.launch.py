"""The agent and its tools alone, on your own cameras or on a bag. Nothing is driven or scored."""

from launch_ros.actions import Node

from driveagent_ros.core.rig import VIEWS
from driveagent_ros.core.settings import CameraSettings, ReplaySettings
from driveagent_ros.nodes import topics
from driveagent_ros.nodes.graph import tool_nodes
from driveagent_ros.nodes.launching import Stack, arguments_of, launch_description
from launch import LaunchDescription

INPUTS = {f"{view}_topic": topics.image(view) for view in VIEWS} | {
    "speed_topic": topics.SPEED,
    "odometry_topic": topics.ODOMETRY,
    "navigation_topic": topics.NAVIGATION,
}


def nodes(stack: Stack) -> list[Node]:
    named = [view for view in VIEWS if f"{view}_topic" in stack.given]
    settings = stack.settings(CameraSettings, views=",".join(named or VIEWS))
    remappings = [(topic, stack.given[name]) for name, topic in INPUTS.items() if name in stack.given]
    # The agent subscribes to navigation once its model has loaded.
    ready = stack.given.get("navigation_topic", topics.NAVIGATION)
    replay = stack.settings(ReplaySettings).model_copy(
        update={"sensors_only": True, "wait_for": ready, "stay": True}
    )
    sim_time = replay.recording is not None
    return [
        stack.node("camera_agent", settings, CameraSettings, sim_time, remappings),
        *(stack.node(name, settings, kind, sim_time) for name, kind in tool_nodes(settings).items()),
        *([stack.node("replay", replay, ReplaySettings, sim_time=False)] if replay.recording else []),
        *stack.viewer("-f", settings.frame, sim_time=sim_time, remappings=remappings),
    ]


def generate_launch_description() -> LaunchDescription:
    inputs = {name: (topic, f"Your topic in place of {topic}") for name, topic in INPUTS.items()}
    replay = arguments_of(ReplaySettings(), without={"sensors_only", "wait_for", "stay"})
    return launch_description(nodes, arguments_of(CameraSettings()) | inputs | replay)
