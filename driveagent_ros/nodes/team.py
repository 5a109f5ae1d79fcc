"""`driveagent team --transport ros`: a bridge for each ego in this process, and its other nodes in theirs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import Record
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.drivers import DriverSpec, TeamDrivers
from driveagent_ros.episode.interfaces import EpisodeCallback
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.nodes.graph import driving_nodes, joined
from driveagent_ros.team.channel import Channel, Reach

# An ego's name is its TF frame too.
TAKEN_FRAMES = ("map", "odom", "base_link", "team")


class EgoNode(NamedTuple):
    """One to start for an ego."""

    name: str
    executable: str
    settings: Settings
    kind: type[Record]
    ros_arguments: list[str]


def ego_nodes(posts: Sequence[DriverSpec], reach: Reach) -> Iterator[EgoNode]:
    _check(posts)
    for post in posts:
        for executable, kind in driving_nodes(post.settings, post.talks).items():
            name = f"{post.name}_{executable}"
            # In quotes, or ROS would read a name such as y or on as a truth value.
            arguments = ["-r", f"__node:={name}", "-p", f'ego:="{post.name}"']
            if executable == "agent":
                arguments += ["-p", f"radio_bytes:={reach.max_bytes * post.talks}"]
            yield EgoNode(name, executable, post.settings, kind, arguments)


def _check(posts: Sequence[DriverSpec]) -> None:
    for name, count in Counter(post.name for post in posts).items():
        if name in TAKEN_FRAMES:
            raise InputError(f"On ROS no ego can be named {name}, which is a TF frame.")
        if count > 1:
            raise InputError(
                f"On ROS an ego keeps its nodes, and the layouts differ in the policy, model or silence of "
                f"{name}. Give it another name in one of them."
            )


class RosFleet(TeamDrivers):
    transport = "ros"
    shows_cameras = True

    def start(self, posts: Sequence[DriverSpec], channel: Channel, processes: ProcessGroup) -> None:
        nodes, settings = list(ego_nodes(posts, channel.reach)), posts[0].settings
        graph = self._exits.enter_context(joined(settings, processes))
        # Only now is it known that there is an rclpy.
        from driveagent_ros.nodes.bridge import Bridge
        from driveagent_ros.nodes.rviz.team_viewer import TeamViewer
        from driveagent_ros.nodes.sensors import SimClock

        for each in nodes if settings.start_nodes else ():
            graph.start(each.name, each.executable, each.settings, each.kind, each.ros_arguments)
        shared = graph.node("team")
        clock, self._viewer = SimClock(shared), TeamViewer(shared, [post.name for post in posts])
        self._bridges: dict[DriverSpec, Bridge] = {}
        for post in posts:
            node = graph.node(f"{post.name}_bridge", post.name)
            node.declare_settings(Settings, post.settings)
            bridge = Bridge(node, post.settings, processes.check, clock, channel if post.talks else None)
            self.drivers[post] = self._bridges[post] = bridge
        for bridge in self._bridges.values():
            bridge.connect()
        graph.announce(shared)

    def callbacks(self, post: DriverSpec) -> list[EpisodeCallback]:
        bridge = self._bridges[post]
        return [bridge, self._viewer.callback(post.name, bridge.viewer)]


FLEETS = {kind.transport: kind for kind in (TeamDrivers, RosFleet)}
