"""`driveagent run --agent`: a user's Leaderboard agent as the harness's driver."""

import importlib.util
import logging
import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import carla

from driveagent_ros.core.checkouts import explaining_imports
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.digests import path_digest, script_digests
from driveagent_ros.core.errors import InputError, ServerError, describe, is_fault
from driveagent_ros.core.messages import Control, Decision, EpisodeInfo, Frame, PolicyInfo
from driveagent_ros.core.rig import PRIVILEGED_TYPES
from driveagent_ros.core.rig_file import read_rig
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.driver import DriverSet
from driveagent_ros.episode.hosted_agent import AgentContext, AgentCrashed, FullControl, HostedAgent
from driveagent_ros.episode.job import DriverSpec, TeamSetup
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.leaderboard.agent_calls import AgentCalls
from driveagent_ros.leaderboard.agent_log import AgentLog
from driveagent_ros.leaderboard.agent_sensors import NAMES_IN_RESULTS, AgentSensors, read_specs
from driveagent_ros.leaderboard.provider import ScenarioRunnerGlobals
from driveagent_ros.scoring.criteria.evaluator import RouteResult
from driveagent_ros.scoring.results import route_record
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
    """Calls a Leaderboard agent as its evaluator does."""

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
            rig=read_rig(settings.rig),
        )

    def setup(self, agent_context: AgentContext) -> None:
        """Makes a new agent for each route."""
        settings, stage = self._settings, agent_context.stage
        self._context, self._world = agent_context, stage.actor_pool.world
        self._record: dict[str, Any] | None = None
        seed, with_world = agent_context.seed, settings.agent_world
        # Background traffic has started it. To start it for the agent would reset the town's lights.
        manager = stage.actor_pool.traffic_manager.get(seed) if with_world and settings.traffic else None
        self._globals = ScenarioRunnerGlobals(agent_context, with_world, manager)
        self._exits.callback(self._globals.close)
        with _setting_up(self._path):
            self._calls = AgentCalls(
                self._agent_class, settings.agent_config or "", agent_context, with_world
            )
            self._calls.set_up(manager)
            self._exits.callback(self._destroy_agent)
            entries = self._calls.agent.sensors()
        self._specs = read_specs(entries)
        self._sensors = AgentSensors(
            agent_context, self._specs, seed, self._calls.is_1_0, agent_context.perturbations
        )
        self._exits.callback(self._sensors.close)
        with _setting_up(self._path):
            self._calls.connect(self._sensors)
        self._log = AgentLog()
        self.sensors = tuple(NAMES_IN_RESULTS[spec.type] for spec in self._specs)
        truths = dict.fromkeys(spec.type for spec in self._specs if spec.type in PRIVILEGED_TYPES)
        self.privileged_sensors = tuple(f"{self._path.name} (given {kind})" for kind in truths)

    def begin(self, episode_info: EpisodeInfo) -> None:
        """Does nothing: `setup` gave the agent its route, in the Leaderboard's form."""

    def step(self, frame: Frame) -> tuple[Control, Decision | None]:
        tick, timestamp = frame.tick, self._world.get_snapshot().timestamp
        key: dict[str, Any] = {"episode": tick.episode, "frame": tick.frame}
        self._globals.advance(timestamp)
        input_data = self._sensors.read(timestamp.frame, tick.frame)
        started_s = time.perf_counter()
        try:
            # The evaluator's clock has advanced once by the first step.
            answer = self._calls.step(input_data, (tick.frame + 1) * TICK_S)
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
        return self._log.read(self._calls.agent, tick, control, time.perf_counter() - started_s)

    def caveats(self) -> list[str]:
        return [
            f"The agent's lidar {spec.id!r} has its own {' and '.join(spec.own_sweep())}, "
            "which the official evaluator would not give it."
            for spec in self._specs
            if spec.own_sweep()
        ]

    def end(self, route_result: RouteResult, wall_s: float) -> None:
        context, route = self._context, self._context.route
        self._record = route_record(
            context.index,
            route.id,
            route.town,
            route.scenario_name,
            route_result,
            context.started,
            wall_s,
            context.repetition,
        )

    def destroy(self) -> None:
        self._exits.close()

    def _destroy_agent(self) -> None:
        try:
            self._calls.destroy(self._record)
        except Exception as error:
            log.warning("The agent's destroy() failed: %s", describe(error))
        # Its model is freed before the next route's agent loads one.
        del self._calls.agent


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
