"""The nodes' executables, for `ros2 run`, launch files and `driveagent run`."""

import os
import shlex
import signal
import sys
import threading
from functools import partial
from pkgutil import resolve_name
from typing import Any, NoReturn

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from driveagent_ros.core.credentials import redact
from driveagent_ros.core.environment import environment
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.lifetime import end_with_parent, print_stacks_on_request
from driveagent_ros.core.record import Record
from driveagent_ros.core.settings import TEAM_FLAGS, Settings
from driveagent_ros.nodes import dds
from driveagent_ros.nodes.base import Finished, RecordNode
from driveagent_ros.nodes.domain import RANGE, limit_discovery
from driveagent_ros.nodes.parameters import SuiteSettings

POLL_S = 0.2


def spin(node_class: str, *arguments: Any) -> NoReturn:
    """Runs a node until it ends. The class goes by name, so that each executable imports only its own."""
    end_with_parent()
    print_stacks_on_request()
    _on_signals(_interrupt)
    try:
        _start_ros()
        node = resolve_name(f"{__package__}.{node_class}")(*arguments)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while node.failure is None:
            executor.spin_once(POLL_S)
        raise node.failure
    except (KeyboardInterrupt, Finished):
        _exit()
    except (InputError, ServerError) as error:
        _exit(error)


def bridge() -> NoReturn:
    """Reads its parameters and replaces itself with `driveagent run`, so that the two cannot differ."""
    values = _given_parameters("bridge", Settings)
    route_file = values.pop("route_file", None)
    _exec_command("run", values, [route_file] if route_file else [])


def team() -> NoReturn:
    """Reads its parameters and replaces itself with `driveagent team`."""
    values = _given_parameters("team", Settings, SuiteSettings)
    suite = values.pop("suite", SuiteSettings().suite)
    taken = {name: values[name] for name in (*TEAM_FLAGS, *SuiteSettings.model_fields) if name in values}
    _exec_command("team", taken | {"transport": "ros"}, [suite])


def _given_parameters(name: str, *kinds: type[Record]) -> dict[str, Any]:
    """Returns the parameters that are not at their defaults."""
    try:
        # This node needs no peers, and Fast DDS can crash when one is destroyed while others discover it.
        with environment({RANGE: "OFF"}):
            _start_ros()
            node = RecordNode(name, start_parameter_services=False)
        found = [node.declare_settings(kind).model_dump(mode="json", exclude_defaults=True) for kind in kinds]
    except KeyboardInterrupt:
        _exit()
    except InputError as error:
        _exit(error)
    node.destroy_node()
    rclpy.shutdown()
    return {name: value for values in found for name, value in values.items()}


def _exec_command(command: str, values: dict[str, Any], operands: list[str]) -> NoReturn:
    flags = ["--no-start-nodes", f"--ros-args={shlex.join(sys.argv[1:])}"]
    for name, value in values.items():
        flag = name.replace("_", "-")
        flags.append(f"--{'' if value else 'no-'}{flag}" if isinstance(value, bool) else f"--{flag}={value}")
    os.execv(sys.executable, [sys.executable, "-u", "-m", "driveagent_ros", command, *flags, "--", *operands])


def _start_ros() -> None:
    limit_discovery()
    try:
        with dds.init_environment():
            rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS cannot start: {error}") from error


def _on_signals(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def _interrupt(*_signal: Any) -> NoReturn:
    """Raises for the first signal only: under `ros2 launch`, both terminal and launcher can send Ctrl-C."""
    _on_signals(signal.SIG_IGN)
    raise KeyboardInterrupt


def _exit(error: InputError | ServerError | None = None) -> NoReturn:
    _on_signals(signal.SIG_IGN)
    for node in list(RecordNode.instances):
        # This tells the others that it has gone, and frees its shared memory.
        threading.excepthook = lambda _: None  # Its worker may still be using it.
        node.destroy_node()
    rclpy.try_shutdown()
    if error:
        print(redact(f"Error: {error}"), file=sys.stderr, flush=True)
    # A model that is generating cannot be interrupted, and aborts the process on a normal exit.
    os._exit(ServerError.STATUS if isinstance(error, ServerError) else 2 if error else 0)


agent = partial(spin, "agent:AgentNode")
camera_agent = partial(spin, "camera_agent:CameraAgentNode")
controller = partial(spin, "controller:ControllerNode")
replay = partial(spin, "bag_player:ReplayNode")
roi_tool = partial(spin, "tool:ToolNode", "roi_tool")
depth_tool = partial(spin, "tool:ToolNode", "depth_tool")
detection_tool = partial(spin, "tool:ToolNode", "detection_tool")

if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
