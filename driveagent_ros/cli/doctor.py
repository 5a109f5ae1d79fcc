"""`driveagent doctor`: tries each thing that a run with these settings would need."""

import platform
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from driveagent_ros.cli.text import plain
from driveagent_ros.core.devices import choose_device
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import town_files
from driveagent_ros.harness.children import Children

CARLA_PORTS = 2000, 2001
HUB_FIX = "Check the name and the network, or give {flag} a folder that holds a copy."
TOOL_FLAGS = {"depth_tool": "--depth-model", "detection_tool": "--detector"}


class Check(NamedTuple):
    name: str
    attempt: Callable[[], str]
    """Says what it found, or raises."""
    fix: str = ""
    """For where the error does not give one."""
    stops_a_run: bool = True


def examine(settings: Settings) -> bool:
    """Prints a line for each check. True if a run could start."""
    console, healthy = Console(highlight=False, soft_wrap=True), True
    for check in _checks(settings):
        try:
            mark, found = Text("ok     ", "green"), check.attempt()
        except ImportError as error:
            mark, healthy = Text("PROBLEM", "red"), False
            found = f"{error}. Run `make setup`, or install the package again with pip."
        except (InputError, RunError) as error:
            mark = Text("PROBLEM", "red") if check.stops_a_run else Text("warning", "yellow")
            found, healthy = f"{error} {check.fix}".strip(), healthy and not check.stops_a_run
        console.print(mark, plain(f"{check.name}: {found}"))
    console.print("A run with these settings can start." if healthy else "Fix the problems above first.")
    return healthy


def _checks(settings: Settings) -> Iterator[Check]:
    yield Check("Python", _python)
    yield Check("CARLA client", _client)
    yield Check("Maps", lambda: ", ".join(sorted(town_files(settings.maps))))
    yield Check("Simulator and routes", partial(_simulator, settings))
    if not settings.carla:
        fix = "Give `driveagent sim` another --port; `driveagent run` finds free ports by itself."
        yield Check("Ports", _ports, fix, stops_a_run=False)
    yield Check("ROS 2", _ros, stops_a_run=settings.transport == "ros")
    yield Check("Device", partial(_device, settings), "Choose one with --device.")
    if settings.policy != "vlm":
        yield Check("Policy", partial(_policy, settings))
        return
    is_served = "://" in settings.model
    fix = "Start the server, or correct --model." if is_served else HUB_FIX.format(flag="--model")
    yield Check("Model", partial(_model, settings), fix)
    for node, flag in TOOL_FLAGS.items() if settings.uses_tools else ():
        fix = f"A run goes without this tool. {HUB_FIX.format(flag=flag)}"
        yield Check(node.replace("_", " ").capitalize(), partial(_tool, node, settings), fix, False)


def _python() -> str:
    if not (3, 10) <= sys.version_info[:2] <= (3, 12):
        raise InputError(f"CARLA has no client for {platform.python_version()}. Use Python 3.10 to 3.12.")
    return platform.python_version()


def _client() -> str:
    import carla  # noqa: F401

    return version("carla")


def _simulator(settings: Settings) -> str:
    from driveagent_ros.harness.run import checked_routes
    from driveagent_ros.world.connection import Server

    with tempfile.TemporaryDirectory() as logs_dir, closing(Children(Path(logs_dir))) as children:
        server = Server(
            next(iter(settings.servers), None) or children.start_simulator(settings.maps), settings.maps
        )
        routes = checked_routes(settings)
        for route in routes:
            server.require_town(route.town)
        return f"{server.name}, server version {server.version}; it has the towns of {len(routes)} route(s)"


def _ports() -> str:
    for port in CARLA_PORTS:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            raise InputError(f"Port {port} is in use.") from error
    return f"{' and '.join(map(str, CARLA_PORTS))} are free for `driveagent sim`"


def _ros() -> str:
    from driveagent_ros.nodes.checkup import check_ros

    return check_ros()


def _device(settings: Settings) -> str:
    import torch

    return f"{choose_device(torch, settings.device)}, with torch {torch.__version__}"


def _policy(settings: Settings) -> str:
    from driveagent_ros.policies.thinker import policy_class

    policy_class(settings.policy)
    return settings.policy


def _model(settings: Settings) -> str:
    from driveagent_ros.agent.backends import load_backend

    return ", ".join(f"{name} {value}" for name, value in load_backend(settings).details.items())


def _tool(node: str, settings: Settings) -> str:
    from driveagent_ros.tools.workshop import NODE_TOOLS, Bench

    offer = Bench(NODE_TOOLS[node], settings).offer
    if offer.problem:
        raise InputError(offer.problem)
    return offer.provider
