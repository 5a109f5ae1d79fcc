"""The simulator and the bridge alone, for a stack of your own. It still scores the drive."""

from launch_ros.actions import Node

from driveagent_ros.core.record import Record
from driveagent_ros.core.rig_file import read_rig
from driveagent_ros.core.settings import PolicySettings, Settings
from driveagent_ros.nodes.launching import Stack, arguments_of, launch_description
from launch import LaunchDescription


def nodes(stack: Stack) -> list[Node]:
    settings = stack.settings(Settings, driver="control")
    controller = [stack.node("controller", settings, Record)] if settings.driver == "plan" else []
    viewer = stack.viewer(rig=read_rig(settings.rig), shows_privileged=False)
    return [stack.node("bridge", settings, Settings, sim_time=False), *controller, *viewer]


def generate_launch_description() -> LaunchDescription:
    agents_own = PolicySettings.model_fields.keys() - {"seed", "rig", "output"}
    return launch_description(nodes, arguments_of(Settings(driver="control"), without=agents_own))
