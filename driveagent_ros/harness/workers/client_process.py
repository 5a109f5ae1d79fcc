"""The process that holds the CARLA client. That client can hang or segfault, so it must be replaceable."""

import signal
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from driveagent_ros.core.errors import InputError, NoServer, RouteError, RunError, is_disk_full
from driveagent_ros.core.lifetime import collect_garbage_less_often, end_with_parent, print_stacks_on_request
from driveagent_ros.core.messages import EpisodeInfo
from driveagent_ros.episode.callback import EpisodeCallback, StepRecord
from driveagent_ros.episode.heartbeat import Heartbeat, Phase
from driveagent_ros.episode.hosted_agent import LoggedDecision
from driveagent_ros.harness.transport import Transport, Workload, started
from driveagent_ros.harness.workers.events import Progress, Staged, Waiting, WorkerEvent
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.policies.digests import plugin_digests
from driveagent_ros.world.connection import CarlaConnection

PROGRESS_EVERY_S = 0.2
RETRY_S = 0.5
# CARLA's Traffic Manager never frees the map that it builds for each route. Only a new process does.
GROWTH_BYTES, GROWTH_FACTOR = 300e6, 1.2


@dataclass(frozen=True)
class ClientConfig:
    """The first message to a client.

    Each later one is a job with its run folder, a list of routes to check, or None to end the client.
    """

    workload: Workload
    address: str
    logs_dir: Path
    heartbeat_file: Path
    server_timeout_s: float
    server_settings: dict[str, Any] | None


class ProgressReporter(EpisodeCallback):
    """Sends a drive's progress, decisions and infractions to the supervisor, for its display."""

    def __init__(self, send: Callable[[WorkerEvent], None], sends_decisions: bool = False) -> None:
        self._send = send
        self.sends_decisions = sends_decisions

    def begin(self, briefing: EpisodeInfo) -> None:
        self._sent_incidents = 0
        self._due_s = 0.0
        self._has_sent_problem = False

    def observe(self, record: StepRecord) -> None:
        tick, decision = record.frame.tick, record.decision
        if time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + PROGRESS_EVERY_S
            self._send(Progress(record.completion_percent, tick.time_s, tick.ego.speed_mps))
        is_news = decision and not (decision.has_plan or decision.failure or self._has_sent_problem)
        if decision and (self.sends_decisions or (is_news and not isinstance(decision, LoggedDecision))):
            self._has_sent_problem |= not decision.has_plan
            calls = tuple(call.model_copy(update={"picture_png": None}) for call in decision.tool_calls)
            self._send(decision.model_copy(update={"tool_calls": calls}))
        for incident in record.incidents[self._sent_incidents :]:
            self._send(incident)
        self._sent_incidents = len(record.incidents)


def serve(descriptor: int, transport_for: Callable[[Workload], Transport]) -> None:
    end_with_parent()
    print_stacks_on_request()
    collect_garbage_less_often()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    connection = Connection(descriptor)
    with suppress(KeyboardInterrupt, EOFError):
        config: ClientConfig = connection.recv()
        with closing(ProcessGroup(config.logs_dir, in_our_group=True)) as processes:
            try:
                _work(connection, config, transport_for(config.workload), processes)
            except (InputError, RunError) as error:
                connection.send(error)
            except OSError as error:
                if not is_disk_full(error):
                    raise
                connection.send(OSError(error.errno, error.strerror))


def _work(
    connection: Connection, config: ClientConfig, transport: Transport, processes: ProcessGroup
) -> None:
    settings, heartbeat, reporter = (
        config.workload.settings,
        Heartbeat(config.heartbeat_file),
        ProgressReporter(connection.send),
    )
    heartbeat.beat(Phase.LOADING)
    server = _connect(config, heartbeat)
    connection.send(Waiting(f"the {settings.policy} policy" if settings.driver == "agent" else "your node"))
    heartbeat.beat(_start_phase(config))
    with started(config.workload, server, transport, processes, [reporter], heartbeat) as (job_runner, ready):
        reporter.sends_decisions = ready.profile.needs_views
        connection.send(ready)
        limit_bytes = 0.0
        while assignment := connection.recv():
            try:
                if isinstance(assignment, list):
                    connection.send(Staged(job_runner.check_staging(assignment)))
                    continue
                result = job_runner.run(*assignment)
                resident_bytes = psutil.Process().memory_info().rss
                limit_bytes = limit_bytes or max(
                    resident_bytes + GROWTH_BYTES, resident_bytes * GROWTH_FACTOR
                )
                connection.send(
                    replace(result, needs_restart=result.needs_restart or resident_bytes > limit_bytes)
                )
            except RouteError as error:
                connection.send(error)


def _start_phase(config: ClientConfig) -> Phase:
    """The heartbeat's phase at the start.

    Only a first start without plug-ins has no time limit, since it may download a model or wait for a user's
    node.
    """
    settings, is_first = config.workload.settings, config.server_settings is None
    if not settings.starts_all_nodes:
        return Phase.WAITING if is_first else Phase.LOADING
    return Phase.WAITING if is_first and not (settings.agent or plugin_digests(settings)) else Phase.THINKING


def _connect(config: ClientConfig, heartbeat: Heartbeat) -> CarlaConnection:
    settings, deadline_s = config.workload.settings, time.monotonic() + config.server_timeout_s
    while True:
        try:
            return CarlaConnection(
                config.address, settings.maps, config.server_settings, settings.start_timeout_s
            )
        except NoServer:
            if time.monotonic() > deadline_s:
                raise
            time.sleep(RETRY_S)
            heartbeat.beat(Phase.LOADING)
