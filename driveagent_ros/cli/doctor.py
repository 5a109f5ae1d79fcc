"""`driveagent doctor`: tries each thing that a run with these settings would need."""

import gc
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
from driveagent_ros.core.credentials import redact
from driveagent_ros.core.devices import choose_device
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import town_files
from driveagent_ros.harness.workers.processes import ProcessGroup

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
    needs_the_rest: bool = False


def run_checks(settings: Settings) -> bool:
    """Prints a line for each check. True if a run could start."""
    console, healthy = Console(highlight=False, soft_wrap=True), True
    for check in _checks(settings):
        if check.needs_the_rest and not healthy:
            continue
        try:
            mark, found = Text("ok     ", "green"), check.attempt()
        except ImportError as error:
            mark, healthy = Text("PROBLEM", "red"), False
            found = f"{error}. Run `make setup`, or install the package again with pip."
        except (InputError, RunError) as error:
            mark = Text("PROBLEM", "red") if check.stops_a_run else Text("warning", "yellow")
            found, healthy = f"{error} {check.fix}".strip(), healthy and not check.stops_a_run
        console.print(mark, plain(redact(f"{check.name}: {found}")))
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
    yield Check("ROS 2", _ros, stops_a_run=settings.transport == "ros" and not settings.agent)
    yield Check("Device", partial(_device, settings), "Choose one with --device.")
    if settings.agent or settings.policy != "vlm":
        yield Check("Policy", partial(_policy, settings))
    elif settings.driver == "agent":
        yield from _model_checks(settings)
    yield Check("Trial drive", partial(_trial, settings), needs_the_rest=True)


def _model_checks(settings: Settings) -> Iterator[Check]:
    is_served = "://" in settings.model
    fix = "" if is_served else HUB_FIX.format(flag="--model")
    yield Check("Model", partial(_model, settings), fix)
    for node, flag in TOOL_FLAGS.items() if settings.uses_tools else ():
        name, attempt = node.replace("_", " ").capitalize(), partial(_tool, node, settings)
        if node == "detection_tool" and "://" in settings.detector:
            yield Check(name, attempt, "Start the server, or correct --detector.")
        else:
            yield Check(name, attempt, f"A run goes without this tool. {HUB_FIX.format(flag=flag)}", False)


def _python() -> str:
    if not (3, 10) <= sys.version_info[:2] <= (3, 12):
        raise InputError(f"CARLA has no client for {platform.python_version()}. Use Python 3.10 to 3.12.")
    return platform.python_version()


def _client() -> str:
    import carla  # noqa: F401

    return version("carla")


def _simulator(settings: Settings) -> str:
    from driveagent_ros.harness.checks import checked
    from driveagent_ros.world.connection import CarlaConnection

    settings, jobs = checked(settings)
    routes = list({job.egos[0].route.id: job.egos[0].route for job in jobs}.values())
    found = f"{len(routes)} route(s), under the rules {settings.rules}"
    if settings.carla_command or settings.ray:
        return f"{found}; the trial drive reaches the simulator"
    with tempfile.TemporaryDirectory() as logs_dir, closing(ProcessGroup(Path(logs_dir))) as processes:
        for address in settings.servers or [processes.start_simulator(settings.maps)]:
            server = CarlaConnection(address, settings.maps)
            for route in routes:
                server.require_town(route.town)
        return f"{server.name}, server version {server.version}; it has the towns of {found}"


def _ports() -> str:
    for port in CARLA_PORTS:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            raise InputError(f"Port {port} is in use.") from error
    return f"{' and '.join(map(str, CARLA_PORTS))} are free for `driveagent sim`"


def _ros() -> str:
    from driveagent_ros.nodes.doctor import check_ros

    return check_ros()


def _device(settings: Settings) -> str:
    import torch

    return f"{choose_device(torch, settings.device)}, with torch {torch.__version__}"


def _policy(settings: Settings) -> str:
    from driveagent_ros.leaderboard.agent_host import with_agent_settings
    from driveagent_ros.policies.runner import policy_class

    policy_class(with_agent_settings(settings).policy)
    return str(settings.agent or settings.policy)


def _model(settings: Settings) -> str:
    """Checks the model and the prompt, with one real request if it is on a server."""
    from driveagent_ros.agent.agent import Agent
    from driveagent_ros.tools.client import LocalToolClient

    settings = settings.model_copy(update={"mode": "text"})
    details = Agent(settings, LocalToolClient(settings)).profile().details
    return ", ".join(f"{name} {value}" for name, value in details.items())


def _trial(settings: Settings) -> str:
    """Makes a trial run as far as its first decision, in a temporary folder."""
    from driveagent_ros.harness.checks import checked
    from driveagent_ros.harness.run import supervise
    from driveagent_ros.harness.store import RunStore
    from driveagent_ros.leaderboard.agent_host import with_agent_settings

    settings, jobs = checked(with_agent_settings(settings))
    first = jobs[0].egos[0].route.id
    if settings.out:
        RunStore(settings, jobs).close(save=False)  # It refuses a folder that the run could not use.
    if not settings.starts_all_nodes:
        return "left out, since it would wait for nodes of yours"
    _free_models()
    with tempfile.TemporaryDirectory(prefix="driveagent-") as folder:
        short = {
            "routes": first,
            "max_decisions": 1,
            "repetitions": 1,
            "tries": 1,
            "out": Path(folder),
        }
        store = supervise(settings.model_copy(update=short))
    if store.unscored:
        raise RunError(f"route {first} would have no score. {store.unscored[0].rstrip('.')}.")
    summary = store.finished[0]
    if summary.record.status.endswith("crashed"):
        raise InputError(summary.other_caveats[0])
    unread = "".join(f", but its answer gave no plan: {cause}" for cause in summary.unread)
    return " ".join(
        [f"the driver made the first decision of route {first}{unread}.", *store.run.policy_caveats]
    )


def _free_models() -> None:
    """Frees the models, which the trial run loads again in processes of its own."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def _tool(node: str, settings: Settings) -> str:
    from driveagent_ros.tools.server import NODE_TOOLS, ToolServer

    offer = ToolServer(NODE_TOOLS[node], settings).offer
    if offer.problem:
        raise InputError(offer.problem)
    return offer.provider
