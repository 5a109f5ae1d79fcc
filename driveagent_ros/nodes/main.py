"""The nodes' executables, for `ros2 run`, launch files and `driveagent run`."""

import os
import signal
import sys
from collections.abc import Callable
from functools import partial

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.lifetime import end_with_parent
from driveagent_ros.nodes.agent import AgentNode
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.controller import ControllerNode
from driveagent_ros.nodes.domain import stay_local
from driveagent_ros.nodes.tool import ToolNode

POLL_S = 0.2


def spin(make: Callable[[], RecordNode]) -> None:
    end_with_parent()
    stay_local()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    status, last_words = 0, ""
    try:
        node = make()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while node.failure is None:
            executor.spin_once(POLL_S)
        raise node.failure
    except KeyboardInterrupt:
        pass
    except InputError as error:
        status, last_words = 2, f"Error: {error}\n"
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    rclpy.try_shutdown()
    print(last_words, end="", file=sys.stderr, flush=True)
    # A model in mid-thought cannot be interrupted, and aborts the process if the interpreter ends under it.
    os._exit(status)


agent = partial(spin, AgentNode)
controller = partial(spin, ControllerNode)
roi_tool = partial(spin, partial(ToolNode, "roi_tool"))
depth_tool = partial(spin, partial(ToolNode, "depth_tool"))
detection_tool = partial(spin, partial(ToolNode, "detection_tool"))

if __name__ == "__main__":
    globals()[sys.argv[1]]()
