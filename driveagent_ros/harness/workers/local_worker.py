"""A worker on this machine: a simulator, a client and its nodes. Any fault stops them all.

Its generators yield several times a second, so that whoever runs them can stop, or show that it lives.
"""

import queue
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from driveagent_ros.agent.backend import MAX_PAUSE_S
from driveagent_ros.agent.backends import is_url
from driveagent_ros.core.errors import InputError, RouteError, RunError, ServerError
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.heartbeat import Heartbeat, Phase
from driveagent_ros.episode.job import Job, JobResult
from driveagent_ros.harness.transport import Workload
from driveagent_ros.harness.workers.client_process import ClientConfig
from driveagent_ros.harness.workers.events import (
    Fault,
    FaultKind,
    LogLine,
    Ready,
    Staged,
    Waiting,
    WorkerEvent,
)
from driveagent_ros.harness.workers.processes import ChildProcess, ProcessGroup
from driveagent_ros.harness.workers.reaper import POLL_S, Reaper
from driveagent_ros.harness.workers.server_launcher import ServerLauncher
from driveagent_ros.harness.workers.watchdog import PolicyHung, Watchdog, segments_of
from driveagent_ros.scenarios.route_file import RouteSpec

CLIENT_MODULE = "driveagent_ros.cli.worker_entry"
WAIT_S = 0.1
# Time for a client to close its bag and video, and to clear the world.
SHUTDOWN_S = 15.0
LOG_TAIL_BYTES = 1 << 18
MAX_DOUBLINGS = 2
NOTICE_AFTER_S = 60.0


class LocalWorker:
    def __init__(self, workload: Workload, number: int = 0, first: Ready | None = None) -> None:
        """`first` is from this worker's first start, if it has had one in a process that is lost."""
        self.workload = workload
        self._launcher = ServerLauncher(workload.settings, number, has_started=first is not None)
        self._reaper = Reaper()
        self.scratch = Path(tempfile.mkdtemp(prefix="driveagent-"))
        self._logs_dir = self.scratch / "logs"
        self._heartbeat = Heartbeat(self.scratch / "heartbeat")
        self._processes: ProcessGroup | None = None
        self._client: ChildProcess | None = None
        self._segments: set[Path] = set()
        self._first = first
        self._is_idle = self._has_given_notice = False
        self._register_with_reaper()

    @property
    def settings(self) -> Settings:
        return self.workload.settings

    def start(self) -> Iterator[WorkerEvent]:
        """Starts the processes, and yields events up to `Ready`.

        After one good start, a failure is a fault, not bad input.
        """
        with self._faults(InputError if self._first else ()):
            yield Waiting("the simulator")
            self._logs_dir.mkdir()
            self._processes = processes = ProcessGroup(self._logs_dir)
            self._launcher.start_server(processes, self.settings.maps)
            self._register_with_reaper()
            self._start_client(processes)
            self._heartbeat.beat(Phase.LOADING)
            watchdog = self._watchdog()
            while not (address := self._launcher.address):
                watchdog.check()
                time.sleep(POLL_S)
                yield None
            may_be_starting = self._first or self.settings.carla_command
            self._send(
                ClientConfig(
                    self.workload,
                    address,
                    self._logs_dir,
                    self.scratch / "heartbeat",
                    self.settings.start_timeout_s if may_be_starting else 0.0,
                    self._first.server_settings if self._first else None,
                )
            )
            for event in self._follow(watchdog, until=Ready):
                self._note_segments()
                if isinstance(event, Ready):
                    self._first = self._first or event
                yield event

    def drive(self, job: Job, run_dir: Path) -> Iterator[WorkerEvent]:
        """Drives a job, and yields events up to its `JobResult`."""
        with self._faults():
            self._heartbeat.beat(Phase.LOADING)
            self._send((job, run_dir))
            # A machine that is only slow gets through in the end.
            yield from self._follow(self._watchdog(2 ** min(job.attempt - 1, MAX_DOUBLINGS)), until=JobResult)

    def check_staging(self, routes: Sequence[RouteSpec]) -> Iterator[WorkerEvent]:
        """Tries routes' scenarios, and yields events up to `Staged`."""
        with self._faults():
            self._heartbeat.beat(Phase.LOADING)
            self._send(list(routes))
            yield from self._follow(self._watchdog(), until=Staged)

    def stop(self) -> dict[str, str]:
        """End the processes, in good order if idle, else at once. Returns the end of each log."""
        if not (processes := self._processes):
            return {}
        if self._client:
            self._note_segments()
            if self._is_idle:
                self._send(None)
                self._wait_for_exit(self._client)
            processes.signal(self._client, signal.SIGKILL)
        processes.close()
        if self._client:
            self._output.close()
        self._processes = self._client = None
        logs = {path.name: _tail(path) for path in self._logs_dir.iterdir()}
        shutil.rmtree(self._logs_dir)
        while self._segments:
            self._segments.pop().unlink(missing_ok=True)
        self._register_with_reaper()
        return logs

    def close(self) -> dict[str, str]:
        if self._client and not self._is_idle:
            self._client.process.terminate()
            self._wait_for_exit(self._client)
        logs = self.stop()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self._reaper.close()
        return logs

    @staticmethod
    def _wait_for_exit(client: ChildProcess) -> None:
        with suppress(subprocess.TimeoutExpired):
            client.process.wait(SHUTDOWN_S)

    def _start_client(self, processes: ProcessGroup) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            descriptor = theirs.fileno()
            self._client = processes.start(
                "client", CLIENT_MODULE, [str(descriptor)], self._launcher.env, [descriptor]
            )
        self._register_with_reaper()
        self._output = self._client.log.open(encoding="utf-8", errors="replace")
        self._connection = Connection(ours.detach())
        self._received: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._is_idle = False
        # On threads, since a client that freezes in mid-message would hold up its own watchdog.
        threading.Thread(target=_receive, args=(self._connection, self._received), daemon=True).start()

    def _send(self, message: Any) -> None:
        def send(connection: Connection) -> None:
            with suppress(OSError):
                connection.send(message)

        self._is_idle = False
        threading.Thread(target=send, args=(self._connection,), daemon=True).start()

    def _watchdog(self, factor: float = 1.0) -> Watchdog:
        assert self._processes
        timeouts_s = {
            Phase.LOADING: self.settings.start_timeout_s,
            Phase.STEPPING: self.settings.hang_timeout_s * factor,
            Phase.THINKING: _decision_limit_s(self.settings),
        }
        return Watchdog(self._heartbeat, self._processes.all, timeouts_s)

    def _follow(self, watchdog: Watchdog, until: type) -> Iterator[WorkerEvent]:
        message = None
        while not isinstance(message, until):
            try:
                message = self._received.get(timeout=WAIT_S)
            except queue.Empty:
                message = None
            yield from (LogLine(line.rstrip()) for line in self._output.readlines())
            if isinstance(message, Exception):
                self._is_idle = isinstance(message, RouteError)
                # A server that has died is the cause of whatever its client then says.
                for server in filter(lambda child: child is not self._client, watchdog.processes):
                    server.check()
                raise message
            if self._received.empty():
                watchdog.check()
            if watchdog.thinking_s > NOTICE_AFTER_S and not self._has_given_notice:
                self._has_given_notice = True
                yield LogLine(
                    f"The policy has not answered for {NOTICE_AFTER_S:g} s. It is ended after "
                    f"{_decision_limit_s(self.settings):g} s (--policy-timeout-s)."
                )
            self._is_idle = isinstance(message, until)
            yield message

    @contextmanager
    def _faults(self, also: type[Exception] | tuple[()] = ()) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, ServerError) and not self._first:
                raise InputError(str(error)) from error
            if isinstance(error, (RunError, also)):
                self._is_idle = False
                kinds: dict[FaultKind, type] = {
                    "server": ServerError,
                    "policy": PolicyHung,
                    "simulator": Exception,
                }
                kind = next(name for name, cause in kinds.items() if isinstance(error, cause))
                raise Fault(str(error), self.stop(), kind) from error
            raise

    def _note_segments(self) -> None:
        if self._client and not (found := segments_of(self._client)) <= self._segments:
            self._segments |= found
            self._register_with_reaper()

    def _register_with_reaper(self) -> None:
        groups = [child.process.pid for child in self._processes.all] if self._processes else []
        self._reaper.register(groups, [self.scratch, *self._segments])


def _decision_limit_s(settings: Settings) -> float:
    """The time after which a policy counts as hung. A model server's own deadlines are added."""
    if settings.policy != "vlm" or not is_url(settings.model):
        return settings.policy_timeout_s
    requests = (settings.max_tool_calls + 1) * (settings.model_retries + 1)
    return settings.policy_timeout_s + requests * (settings.model_timeout_s + MAX_PAUSE_S)


def _receive(connection: Connection, received: queue.SimpleQueue[Any]) -> None:
    with suppress(EOFError, OSError):
        while True:
            received.put(connection.recv())


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - LOG_TAIL_BYTES, 0))
        return file.read().decode(errors="replace")
