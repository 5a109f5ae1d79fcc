"""`--transport ros`: the bridge in this process, and each other node in a process of its own."""

import json
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import Record
from driveagent_ros.core.settings import PolicySettings, Settings, ToolSettings
from driveagent_ros.harness.children import Children
from driveagent_ros.harness.roles import Driver
from driveagent_ros.nodes.domain import claim_domain, stay_local
from driveagent_ros.tools.workshop import NODE_TOOLS


def tool_nodes(settings: PolicySettings) -> dict[str, type[Record]]:
    return dict.fromkeys(NODE_TOOLS if settings.uses_tools else (), ToolSettings)


def driving_nodes(settings: Settings) -> dict[str, type[Record]]:
    """The executables that a drive needs beside the bridge, each with the kind of its parameters."""
    nodes: dict[str, type[Record]] = {} if settings.driver == "control" else {"controller": Record}
    return {"agent": PolicySettings, **nodes, **tool_nodes(settings)} if settings.driver == "agent" else nodes


@contextmanager
def over_ros(settings: Settings, children: Children) -> Iterator[Driver]:
    if find_spec("rclpy") is None:
        raise InputError("There is no rclpy here. Source ROS 2, run `make setup`, or use --transport direct.")
    import rclpy

    from driveagent_ros.nodes import dds
    from driveagent_ros.nodes.base import RecordNode
    from driveagent_ros.nodes.bridge import Bridge

    stay_local()
    shared = _shared_arguments(settings)
    namespace = next((word.partition("__ns:=")[2] for word in shared if "__ns:=" in word), "")
    with ExitStack() as exits:
        # Nodes that someone else starts would not follow us to another domain.
        domain = exits.enter_context(claim_domain(namespace, may_move=settings.owns_driver))
        # A context of our own leaves Ctrl-C to Python.
        context = rclpy.Context()
        try:
            with dds.confined():
                context.init(shared, domain_id=domain)
        except RuntimeError as error:
            raise InputError(f"--ros-args {settings.ros_args!r} is not understood: {error}") from error
        exits.callback(context.try_shutdown)
        for name, kind in driving_nodes(settings).items() if settings.start_nodes else ():
            arguments = [name, *ros_arguments(settings, kind), *shared]
            children.start(
                f"{name} node", "driveagent_ros.nodes.main", arguments, {"ROS_DOMAIN_ID": str(domain)}
            )
        node = RecordNode("bridge", sends_cameras=True, context=context)
        exits.callback(node.destroy_node)
        node.declare_settings(Settings, settings)
        bridge = Bridge(node, settings, children.check)
        exits.callback(bridge.close)
        bridge.connect()
        if domain:
            node.get_logger().info(f"On ROS domain {domain}.")
        yield bridge


def ros_arguments(settings: Settings, kind: type[Record]) -> list[str]:
    values = settings.model_dump(mode="json", include=set(kind.model_fields), exclude_none=True)
    pairs = (("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}") for name, value in values.items())
    return ["--ros-args", "-p", "use_sim_time:=true", *(word for pair in pairs for word in pair)]


def _shared_arguments(settings: Settings) -> list[str]:
    try:
        return ["--ros-args", *shlex.split(settings.ros_args or "")]
    except ValueError as error:
        raise InputError(f"--ros-args {settings.ros_args!r} cannot be split into words: {error}.") from error
