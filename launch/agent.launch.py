"""The agent and its tools alone, on your own cameras or on a bag. Nothing is driven or scored."""

from launch_ros.actions import Node

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.rig import DEFAULT_RIG, Rig
from driveagent_ros.core.settings import CameraSettings, ReplaySettings
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.nodes import topics
from driveagent_ros.nodes.graph import tool_nodes
from driveagent_ros.nodes.launching import Stack, arguments_of, launch_description, rig_of
from launch import LaunchDescription


def inputs(rig: Rig) -> dict[str, str]:
    """The topic that each argument replaces."""
    found = {name: topics.sensor(sensor) for name, sensor in rig.everything.items()}
    found |= {"speed": topics.SPEED, "odometry": topics.ODOMETRY, "navigation": topics.NAVIGATION}
    return {f"{name}_topic": topics.of(HERO, topic, rig.ros_name) for name, topic in found.items()}


def nodes(stack: Stack) -> list[Node]:
    rig = rig_of(stack.settings(CameraSettings))
    known, given = inputs(rig), [name for name in stack.given if name.endswith("_topic")]
    if unknown := sorted(set(given).difference(known)):
        raise InputError(f"{unknown[0]!r} is not known. This rig has {', '.join(known)}.")
    named = [view for view in rig.cameras if f"{view}_topic" in given]
    settings = stack.settings(CameraSettings, views=",".join(named) or None)
    remappings = [(known[name], stack.given[name]) for name in given]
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
        *stack.viewer("-f", settings.frame, sim_time=sim_time, remappings=remappings, rig=rig),
    ]


def generate_launch_description() -> LaunchDescription:
    given = {name: (topic, f"Your topic in place of {topic}") for name, topic in inputs(DEFAULT_RIG).items()}
    replay = arguments_of(ReplaySettings(), without={"sensors_only", "wait_for", "stay"})
    return launch_description(
        nodes, arguments_of(CameraSettings()) | given | replay, open_suffixes=("_topic",)
    )
