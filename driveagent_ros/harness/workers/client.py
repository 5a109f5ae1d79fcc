"""The client's process. The CARLA client can hang or segfault, so it lives where it can be replaced."""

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
from driveagent_ros.core.lifetime import end_with_parent, print_stacks_on_request
from driveagent_ros.core.messages import EpisodeInfo
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.heartbeat import Heartbeat, Phase
from driveagent_ros.episode.interfaces import EpisodeCallback, StepRecord
from driveagent_ros.episode.runner import Transport, stint
from driveagent_ros.harness.workers.events import Progress, Waiting, WorkerEvent
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.policies.dependencies import plugin_digests
from driveagent_ros.world.connection import CarlaConnection

PROGRESS_EVERY_S = 0.2
RETRY_S = 0.5
# CARLA's Traffic Manager never frees the map that it builds for each route. Only a new process does.
GROWTH_BYTES, GROWTH_FACTOR = 100e6, 1.2


@dataclass(frozen=True)
class ClientConfig:
    """The first message to a client. Then come a job with its folder, or routes to check, and None to end."""

    settings: Settings
    address: str
    towns: tuple[str, ...]
    logs_dir: Path
    heartbeat_file: Path
    server_patience_s: float
    server_settings: dict[str, Any] | None


class Reporter(EpisodeCallback):
    def __init__(self, tell: Callable[[WorkerEvent], None], with_thoughts: bool = False) -> None:
        self._tell = tell
        self.with_thoughts = with_thoughts

    def begin(self, briefing: EpisodeInfo) -> None:
        self._told = 0
        self._due_s = 0.0

    def observe(self, record: StepRecord) -> None:
        tick, decision = record.frame.tick, record.decision
        if time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + PROGRESS_EVERY_S
            self._tell(Progress(record.completion_percent, tick.time_s, tick.ego.speed_mps))
        if decision and self.with_thoughts:
            calls = tuple(call.model_copy(update={"picture_png": None}) for call in decision.tool_calls)
            self._tell(decision.model_copy(update={"tool_calls": calls}))
        for incident in record.incidents[self._told :]:
            self._tell(incident)
        self._told = len(record.incidents)


def serve(descriptor: int, transport_for: Callable[[Settings], Transport]) -> None:
    end_with_parent()
    print_stacks_on_request()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    link = Connection(descriptor)
    with suppress(KeyboardInterrupt, EOFError):
        orders: ClientConfig = link.recv()
        with closing(ProcessGroup(orders.logs_dir, in_our_group=True)) as processes:
            try:
                _work(link, orders, transport_for(orders.settings), processes)
            except (InputError, RunError) as error:
                link.send(error)
            except OSError as error:
                if not is_disk_full(error):
                    raise
                link.send(OSError(error.errno, error.strerror))


def _work(link: Connection, orders: ClientConfig, transport: Transport, processes: ProcessGroup) -> None:
    settings, heartbeat, reporter = orders.settings, Heartbeat(orders.heartbeat_file), Reporter(link.send)
    heartbeat.beat(Phase.LOADING)
    server = _connect(orders, heartbeat)
    link.send(Waiting(f"the {settings.policy} policy" if settings.driver == "agent" else "your node"))
    heartbeat.beat(_start_phase(orders))
    with stint(settings, server, orders.towns, transport(settings, processes), [reporter], heartbeat) as ours:
        reporter.with_thoughts = ours.ready.profile.needs_views
        link.send(ours.ready)
        most_bytes = 0.0
        while assignment := link.recv():
            try:
                if isinstance(assignment, list):
                    link.send(ours.check_staging(assignment))
                    continue
                finished = ours.drive(*assignment)
                resident_bytes = psutil.Process().memory_info().rss
                most_bytes = most_bytes or max(resident_bytes + GROWTH_BYTES, resident_bytes * GROWTH_FACTOR)
                link.send(
                    replace(finished, needs_restart=finished.needs_restart or resident_bytes > most_bytes)
                )
            except RouteError as error:
                link.send(error)


def _start_phase(orders: ClientConfig) -> Phase:
    """Only a first start may take any time, for a download or a node of the user's, and no plug-in's."""
    settings, is_first = orders.settings, orders.server_settings is None
    if not settings.owns_driver:
        return Phase.WAITING if is_first else Phase.LOADING
    return Phase.WAITING if is_first and not (settings.agent or plugin_digests(settings)) else Phase.THINKING


def _connect(orders: ClientConfig, heartbeat: Heartbeat) -> CarlaConnection:
    deadline_s = time.monotonic() + orders.server_patience_s
    while True:
        try:
            return CarlaConnection(orders.address, orders.settings.maps, orders.server_settings)
        except NoServer:
            if time.monotonic() > deadline_s:
                raise
            time.sleep(RETRY_S)
            heartbeat.beat(Phase.LOADING)
