"""`--transport ros`: the bridge in this process, and each other node in a process of its own."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import Record
from driveagent_ros.core.settings import PolicySettings, Settings, ToolSettings
from driveagent_ros.harness.children import Children
from driveagent_ros.harness.roles import Driver
from driveagent_ros.nodes.domain import claim_domain, stay_local
from driveagent_ros.tools.workshop import NODE_TOOLS


@contextmanager
def over_ros(settings: Settings, children: Children) -> Iterator[Driver]:
    if find_spec("rclpy") is None:
        raise InputError(
            "There is no rclpy here. Source a ROS 2 installation, run `make setup`, or use --transport direct."
        )
    import rclpy

    from driveagent_ros.nodes.base import RecordNode
    from driveagent_ros.nodes.bridge import Bridge

    stay_local()
    with claim_domain() as domain:
        nodes: dict[str, type[Record]] = {"agent": PolicySettings, "controller": Record}
        nodes |= dict.fromkeys(NODE_TOOLS if settings.uses_tools else (), ToolSettings)
        for name, kind in nodes.items():
            arguments = [name, *ros_arguments(settings, kind)]
            children.start(
                f"{name} node", "driveagent_ros.nodes.main", arguments, {"ROS_DOMAIN_ID": str(domain)}
            )
        # A context of our own leaves Ctrl-C to Python.
        context = rclpy.Context()
        context.init([], domain_id=domain)
        node = RecordNode("bridge", context=context)
        try:
            bridge = Bridge(node, settings, children.check)
            bridge.connect()
            yield bridge
        finally:
            node.destroy_node()
            context.try_shutdown()


def ros_arguments(settings: Settings, kind: type[Record]) -> list[str]:
    values = settings.model_dump(mode="json", include=set(kind.model_fields), exclude_none=True)
    pairs = (("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}") for name, value in values.items())
    return ["--ros-args", "-p", "use_sim_time:=true", *(word for pair in pairs for word in pair)]
