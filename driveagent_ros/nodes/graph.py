"""`--transport ros`: the bridge in this process, and each other node in a process of its own."""

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import Record
from driveagent_ros.core.rig import DEFAULT_RIG, Rig
from driveagent_ros.core.settings import PolicySettings, Settings, ToolSettings
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.episode.driver import DriverSet
from driveagent_ros.episode.job import DriverSpec, TeamSetup
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.nodes.domain import claim_domain, limit_discovery
from driveagent_ros.team.channel import Channel
from driveagent_ros.tools.server import NODE_TOOLS

if TYPE_CHECKING:
    from driveagent_ros.nodes.base import RecordNode
    from driveagent_ros.nodes.bridge import Bridge
    from driveagent_ros.nodes.sensors import SimClock


def tool_nodes(settings: PolicySettings, has_radio: bool = False) -> dict[str, type[Record]]:
    """In any mode, the model's messages report what the detection tool finds."""
    wanted = settings.uses_tools or (has_radio and settings.policy == "vlm")
    return dict.fromkeys(NODE_TOOLS if wanted else (), ToolSettings)


def driving_nodes(settings: Settings, has_radio: bool = False) -> dict[str, type[Record]]:
    """The executables that a drive needs beside the bridge, each with the kind of its parameters."""
    nodes: dict[str, type[Record]] = {} if settings.driver == "control" else {"controller": Record}
    if settings.driver != "agent":
        return nodes
    return {"agent": PolicySettings, **nodes, **tool_nodes(settings, has_radio)}


@dataclass(frozen=True)
class Graph:
    """A run's ROS context, in which it starts its nodes."""

    context: Any
    domain: int
    shared_arguments: list[str]
    processes: ProcessGroup
    exits: ExitStack

    def start(
        self, name: str, executable: str, settings: Settings, kind: type[Record], more: Sequence[str] = ()
    ) -> None:
        """A node in a process of its own."""
        arguments = [executable, *ros_arguments(settings, kind), *more, *self.shared_arguments]
        self.processes.start(
            f"{name} node", "driveagent_ros.nodes.main", arguments, {"ROS_DOMAIN_ID": str(self.domain)}
        )

    def node(self, name: str, ego: str = HERO) -> "RecordNode":
        """A node in this process."""
        from driveagent_ros.nodes.base import RecordNode

        node = RecordNode(name, sends_cameras=True, ego=ego, context=self.context)
        self.exits.callback(node.destroy_node)
        return node

    def bridge(
        self,
        name: str,
        ego: str,
        settings: Settings,
        clock: "SimClock | None" = None,
        channel: Channel | None = None,
    ) -> "Bridge":
        from driveagent_ros.nodes.bridge import Bridge

        node = self.node(name, ego)
        node.declare_settings(Settings, settings)
        bridge = Bridge(node, settings, self.processes.check, clock, channel)
        self.exits.callback(bridge.close)
        return bridge

    def announce(self, node: "RecordNode", rig: Rig) -> None:
        if rig != DEFAULT_RIG:
            names = ", ".join(sensor.ros_name for sensor in rig.everything.values())
            node.get_logger().info(f"The rig's sensors are under carla/{rig.ros_name}/, as {names}.")
        if rig.left_out:
            node.get_logger().info(f"These entries of the rig have no topics: {', '.join(rig.left_out)}.")
        if self.domain:
            node.get_logger().info(f"On ROS domain {self.domain}.")


@contextmanager
def joined(settings: Settings, processes: ProcessGroup) -> Iterator[Graph]:
    """Starts ROS on a domain that no other run holds."""
    if find_spec("rclpy") is None:
        raise InputError("There is no rclpy here. Source ROS 2, run `make setup`, or use --transport direct.")
    import rclpy

    from driveagent_ros.nodes import dds

    limit_discovery()
    shared = _shared_arguments(settings)
    namespace = next((word.partition("__ns:=")[2] for word in shared if "__ns:=" in word), "")
    with ExitStack() as exits:
        # Nodes that someone else starts would not follow us to another domain.
        domain = exits.enter_context(claim_domain(namespace, may_move=settings.starts_all_nodes))
        # A context of our own leaves Ctrl-C to Python.
        context = rclpy.Context()
        try:
            with dds.init_environment():
                context.init(shared, domain_id=domain)
        except RuntimeError as error:
            raise InputError(f"--ros-args {settings.ros_args!r} is not understood: {error}") from error
        exits.callback(context.try_shutdown)
        yield Graph(context, domain, shared, processes, exits)


@contextmanager
def over_ros(settings: Settings, _team: TeamSetup | None, processes: ProcessGroup) -> Iterator[DriverSet]:
    """The ROS transport for a single ego."""
    with joined(settings, processes) as graph:
        for name, kind in driving_nodes(settings).items() if settings.start_nodes else ():
            graph.start(name, name, settings, kind)
        bridge = graph.bridge("bridge", HERO, settings)
        bridge.connect()
        graph.announce(bridge.node, bridge.profile.rig)
        yield DriverSet({DriverSpec(): bridge}, callbacks={DriverSpec(): [bridge]})


def ros_arguments(settings: Settings, kind: type[Record]) -> list[str]:
    values = settings.model_dump(mode="json", include=set(kind.model_fields), exclude_none=True)
    pairs = (("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}") for name, value in values.items())
    return ["--ros-args", "-p", "use_sim_time:=true", *(word for pair in pairs for word in pair)]


def _shared_arguments(settings: Settings) -> list[str]:
    try:
        return ["--ros-args", *shlex.split(settings.ros_args or "")]
    except ValueError as error:
        raise InputError(f"--ros-args {settings.ros_args!r} cannot be split into words: {error}.") from error
