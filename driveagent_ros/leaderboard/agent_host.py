"""`driveagent run --agent`: a user's Leaderboard agent as the harness's driver."""

import importlib.util
import inspect
import logging
import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import carla

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.digests import path_digest, script_digests
from driveagent_ros.core.errors import InputError, ServerError, describe, is_fault
from driveagent_ros.core.messages import Control, EpisodeInfo, Frame, PolicyInfo
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.driver import DriverSet
from driveagent_ros.episode.hosted_agent import AgentContext, AgentCrashed, FullControl, HostedAgent
from driveagent_ros.episode.job import DriverSpec, TeamSetup
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.leaderboard.agent_sensors import AgentSensors, read_specs
from driveagent_ros.leaderboard.checkout import explaining_imports
from driveagent_ros.leaderboard.plan import global_plan
from driveagent_ros.leaderboard.provider import ScenarioRunnerGlobals
from driveagent_ros.world.loopback import confine_traffic_managers

# What these settings must be, or be left out, when an agent of the user's drives.
IMPLIED = {"transport": "direct", "latency": "wait", "driver": "agent", "policy": "vlm"}
log = logging.getLogger(__name__)


def with_agent_settings(settings: Settings) -> Settings:
    """Returns the settings with those that `--agent` implies, and refuses a conflict before any work."""
    if settings.agent is None:
        if settings.agent_config is not None or not settings.agent_world:
            raise InputError("--agent-config and --no-agent-world need --agent FILE.")
        return settings
    for name, value in IMPLIED.items():
        if name in settings.model_fields_set and getattr(settings, name) != value:
            raise InputError(
                f"--agent cannot go with --{name} {getattr(settings, name)}: "
                "a Leaderboard agent drives by itself, beside the client, and the world waits for it."
            )
    if not settings.agent.is_file():
        raise InputError(f"There is no agent file at {settings.agent}.")
    return settings.model_copy(update=IMPLIED)


@contextmanager
def hosted_driver(
    settings: Settings, _team: TeamSetup | None, _processes: ProcessGroup
) -> Iterator[DriverSet]:
    confine_traffic_managers()
    yield DriverSet({DriverSpec(): LeaderboardAgentHost(settings)})


class LeaderboardAgentHost(HostedAgent):
    """Calls a Leaderboard agent as the official evaluator does."""

    def __init__(self, settings: Settings) -> None:
        assert settings.agent
        self._settings = settings
        self._path = settings.agent
        self._agent_class = _load(self._path)
        self._exits = ExitStack()
        self.profile = PolicyInfo(
            policy=self._path.name,
            details={"class": self._agent_class.__name__},
            privileged=(f"{self._path.name} (given the world)",) if settings.agent_world else (),
            sha256=agent_digests(settings),
        )

    def setup(self, agent_context: AgentContext) -> None:
        self._world = agent_context.stage.actor_pool.world
        self._globals = ScenarioRunnerGlobals(agent_context, self._settings.agent_world)
        self._exits.callback(self._globals.close)
        with _setting_up(self._path):
            self._agent = self._start(agent_context)
            entries = self._agent.sensors()
        self._sensors = AgentSensors(
            agent_context, read_specs(entries), self._settings.seed + agent_context.repetition
        )
        self._exits.callback(self._sensors.close)

    def begin(self, episode_info: EpisodeInfo) -> None:
        """Does nothing: `setup` gave the agent its route, in the Leaderboard's form."""

    def step(self, frame: Frame) -> tuple[Control, None]:
        tick, timestamp = frame.tick, self._world.get_snapshot().timestamp
        key: dict[str, Any] = {"episode": tick.episode, "frame": tick.frame}
        self._globals.advance(timestamp)
        input_data = self._sensors.read(timestamp.frame, tick.frame)
        try:
            # The evaluator's clock has advanced once by the first step.
            answer = self._agent.run_step(input_data, (tick.frame + 1) * TICK_S)
        except (Exception, SystemExit) as error:
            if is_fault(error):
                raise ServerError(f"The agent's run_step failed: {describe(error)}.") from error
            raise AgentCrashed(f"The agent crashed: {describe(error)}.") from error
        if not isinstance(answer, carla.VehicleControl):
            raise AgentCrashed(f"The agent's run_step returned {answer!r}, not a carla.VehicleControl.")
        if not all(map(math.isfinite, (answer.throttle, answer.steer, answer.brake))):
            raise AgentCrashed(f"The agent's run_step returned a number that is not finite: {answer}.")
        control = FullControl(
            throttle=min(max(answer.throttle, 0), 1),
            steer=min(max(answer.steer, -1), 1),
            brake=min(max(answer.brake, 0), 1),
            hand_brake=answer.hand_brake,
            reverse=answer.reverse,
            **key,
        )
        return control, None

    def destroy(self) -> None:
        self._exits.close()

    def _start(self, agent_context: AgentContext) -> Any:
        """Makes a new agent for each route, with the order of calls of its own evaluator."""
        config = self._settings.agent_config or ""
        is_1_0 = _is_1_0(self._agent_class)
        host, port = agent_context.server.address if self._settings.agent_world else ("", 0)
        agent = self._agent_class(config) if is_1_0 else self._agent_class(host, port, False)
        if is_1_0:
            self._exits.callback(_destroy, agent)
        agent.set_global_plan(*global_plan(agent_context.dense_route, agent_context.stage.roads))
        if not is_1_0:
            # Bench2Drive's base class has this method, and its agents expect a name for their output.
            agent.setup(
                f"{config}+{_save_name(agent_context)}" if hasattr(agent, "get_metric_info") else config
            )
            self._exits.callback(_destroy, agent)
        return agent


def _load(path: Path) -> type:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if spec is None or spec.loader is None:
        raise InputError(f"--agent takes a Python file, not {path}.")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    sys.path.insert(0, str(path.resolve().parent))
    with _setting_up(path):
        spec.loader.exec_module(module)
        if not hasattr(module, "get_entry_point"):
            raise InputError(f"{path} has no get_entry_point(), which must return the agent's class name.")
        name = module.get_entry_point()
    if not isinstance(agent_class := getattr(module, str(name), None), type):
        raise InputError(f"get_entry_point() in {path} returns {name!r}, which is not a class in that file.")
    if hasattr(agent_class, "spawn_object"):
        raise InputError(f"{name} is a Leaderboard ROS agent, which is not hosted. See --driver control.")
    return agent_class


def _is_1_0(agent_class: type) -> bool:
    """Whether it is a Leaderboard 1.0 agent.

    Such a constructor takes the config's path, where later ones take a host and a port.
    """
    try:
        inspect.signature(agent_class).bind("")
    except TypeError:
        return False
    return not hasattr(agent_class, "get_ros_version")


def _save_name(agent_context: AgentContext) -> str:
    route = agent_context.route
    scenario = route.scenarios[0].name if route.scenarios else "None"
    name = f"RouteScenario_{route.id}_rep{agent_context.repetition}"
    return f"{name}_{route.town}_{scenario}_None_{datetime.now():%m_%d_%H_%M_%S}"


def _destroy(agent: Any) -> None:
    try:
        agent.destroy()
    except Exception as error:
        log.warning("The agent's destroy() failed: %s", describe(error))


@contextmanager
def _setting_up(path: Path) -> Iterator[None]:
    try:
        with explaining_imports(path.name):
            yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{path.name} could not be set up: {describe(error)}.") from error


def agent_digests(settings: Settings) -> dict[str, str]:
    """Hashes the agent's code, and its config where that names files. Bench2Drive joins several with +."""
    assert settings.agent
    names = filter(None, dict.fromkeys([settings.agent_config, *(settings.agent_config or "").split("+")]))
    configs = [Path(name) for name in names if os.path.exists(name)]  # noqa: PTH110  # It may be no path.
    return script_digests(settings.agent) | {f"config {path.name}": path_digest(path) for path in configs}
