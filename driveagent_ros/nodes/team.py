"""`driveagent team --transport ros`: a bridge for each ego in this process, and its other nodes in theirs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import Record
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.driver import DriverSet
from driveagent_ros.episode.job import DriverSpec, TeamSetup
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.nodes.graph import driving_nodes, joined
from driveagent_ros.team.channel import Channel, ChannelConfig

# An ego's name is its TF frame too.
TAKEN_FRAMES = ("map", "odom", "base_link", "team")


class EgoNode(NamedTuple):
    """A node to start for an ego."""

    name: str
    executable: str
    settings: Settings
    kind: type[Record]
    ros_arguments: list[str]


def ego_nodes(settings: Settings, specs: Sequence[DriverSpec], reach: ChannelConfig) -> Iterator[EgoNode]:
    _check_roles(specs)
    for spec in specs:
        own = spec.settings(settings)
        for executable, kind in driving_nodes(own, spec.has_radio).items():
            name = f"{spec.role}_{executable}"
            # In quotes, or ROS would read a name such as y or on as a truth value.
            arguments = ["-r", f"__node:={name}", "-p", f'ego:="{spec.role}"']
            if executable == "agent":
                arguments += ["-p", f"radio_bytes:={reach.max_bytes * spec.has_radio}"]
            yield EgoNode(name, executable, own, kind, arguments)


@contextmanager
def team_over_ros(settings: Settings, team: TeamSetup | None, processes: ProcessGroup) -> Iterator[DriverSet]:
    """The ROS transport for a team."""
    assert team
    nodes, channel = list(ego_nodes(settings, team.drivers, team.reach)), Channel(team.reach, team.loss)
    with joined(settings, processes) as graph:
        # Only now is it known that there is an rclpy.
        from driveagent_ros.nodes.rviz.team_viewer import TeamViewer
        from driveagent_ros.nodes.sensors import SimClock

        for each in nodes if settings.start_nodes else ():
            graph.start(each.name, each.executable, each.settings, each.kind, each.ros_arguments)
        shared = graph.node("team")
        clock, viewer = SimClock(shared), TeamViewer(shared, [spec.role for spec in team.drivers])
        bridges = {
            spec: graph.bridge(
                f"{spec.role}_bridge",
                spec.role,
                spec.settings(settings),
                clock,
                channel if spec.has_radio else None,
            )
            for spec in team.drivers
        }
        for bridge in bridges.values():
            bridge.connect()
        graph.announce(shared, bridge.profile.rig)
        callbacks = {
            spec: [bridge, viewer.callback(spec.role, bridge.viewer)] for spec, bridge in bridges.items()
        }
        yield DriverSet(bridges, channel, callbacks, shows_cameras=True)


def _check_roles(specs: Sequence[DriverSpec]) -> None:
    for role, count in Counter(spec.role for spec in specs).items():
        if role in TAKEN_FRAMES:
            raise InputError(f"On ROS no ego can be named {role}, which is a TF frame.")
        if count > 1:
            raise InputError(
                f"On ROS an ego keeps its nodes, and the layouts differ in the policy, model or silence of "
                f"{role}. Give it another name in one of them."
            )
