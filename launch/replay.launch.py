"""Play a run's bag, with neither the simulator nor the model."""

from pathlib import Path

from launch_ros.actions import Node

from driveagent_ros.core.rig import DEFAULT_RIG, Rig
from driveagent_ros.core.rig_file import read_rig
from driveagent_ros.core.settings import ReplaySettings
from driveagent_ros.nodes import topics
from driveagent_ros.nodes.launching import Stack, arguments_of, launch_description
from driveagent_ros.runlog.reader import RunFolder
from launch import LaunchDescription


def recorded_rig(recording: Path | None) -> Rig:
    """That of the run which the recording is, or is in."""
    for folder in (recording, *recording.resolve().parents) if recording else ():
        if (folder / "run.json").is_file():
            return RunFolder(folder).run.rig
    return DEFAULT_RIG


def nodes(stack: Stack) -> list[Node]:
    for_rviz = {"wait_for": topics.MARKERS, "stay": True} if stack.rviz else {}
    settings = stack.settings(ReplaySettings, **for_rviz)
    replay = stack.node("replay", settings, ReplaySettings, sim_time=False)
    if not stack.rviz:
        return [replay]
    rig_file = stack.given.get("rig")
    rig = read_rig(Path(rig_file).expanduser()) if rig_file else recorded_rig(settings.recording)
    return [replay, *stack.viewer(rig=rig)]


def generate_launch_description() -> LaunchDescription:
    rig = {"rig": ("", "The rig whose sensors RViz shows, for a bag that is not in its run folder")}
    return launch_description(nodes, arguments_of(ReplaySettings()) | rig)
