"""Drive a suite's egos in one world: the simulator, and each ego's bridge, agent, tools and controller."""

from launch_ros.actions import Node

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import TEAM_FLAGS, Settings
from driveagent_ros.harness.team import Team
from driveagent_ros.nodes.launching import Stack, arguments_of, launch_description, rig_of
from driveagent_ros.nodes.parameters import SuiteSettings
from driveagent_ros.nodes.team import ego_nodes
from driveagent_ros.team.memory import Memory
from driveagent_ros.team.suite import read_suite
from launch import LaunchDescription


def nodes(stack: Stack) -> list[Node]:
    team = stack.settings(SuiteSettings)
    team = team.model_copy(update={"messages": team.messages or team.loss > 0 or "loss" in stack.given})
    settings = Settings(**stack.settings(Settings).model_dump(include=set(TEAM_FLAGS)))
    suite = read_suite(team.suite)
    specs = Team(suite, team).driver_specs(settings)
    names = list(dict.fromkeys(member.name for member in suite.members))
    if (watched := stack.given.get("rviz_ego") or names[0]) not in names:
        raise InputError(f"The argument rviz_ego must be one of {', '.join(names)}, not {watched!r}.")
    if settings.memory and not team.frozen:  # The agents open it as they start.
        Memory.begun(settings.memory, team.embedder)
    return [
        stack.node("team", settings, Settings, sim_time=False, also=team),
        *(
            stack.node(each.executable, each.settings, each.kind, ros_arguments=each.ros_arguments)
            for each in ego_nodes(settings, specs, suite.file.channel)
        ),
        *(
            stack.viewer(layout="team", rig=rig_of(specs[0].settings(settings)), ego=watched)
            if stack.rviz
            else ()
        ),
    ]


def generate_launch_description() -> LaunchDescription:
    flags = arguments_of(Settings(), without=Settings.model_fields.keys() - TEAM_FLAGS)
    shown = {"rviz_ego": ("", "The ego whose front camera RViz shows; the suite's first if left out")}
    return launch_description(nodes, arguments_of(SuiteSettings()) | flags | shown)
