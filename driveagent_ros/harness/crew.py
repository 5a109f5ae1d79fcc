"""A worker's processes: a simulator, a client and its nodes. Any fault takes them all down.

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
from driveagent_ros.harness.berth import Berth
from driveagent_ros.harness.children import Child, Children
from driveagent_ros.harness.client import Orders
from driveagent_ros.harness.keeper import POLL_S, Keeper
from driveagent_ros.harness.news import Fault, FaultKind, Finished, Job, News, Ready, Said, Staged, Waiting
from driveagent_ros.harness.pulse import Phase, Pulse
from driveagent_ros.harness.watchdog import PolicyHung, Watchdog, segments_of
from driveagent_ros.scenarios.route_file import RouteSpec

CLIENT_MODULE = "driveagent_ros.cli.client"
WAIT_S = 0.1
# Time for a client to close its bag and video, and to clear the world.
PARTING_S = 15.0
LOG_TAIL_BYTES = 1 << 18
MAX_DOUBLINGS = 2
NOTICE_AFTER_S = 60.0


class Crew:
    def __init__(
        self, settings: Settings, towns: Sequence[str], worker: int = 0, first: Ready | None = None
    ) -> None:
        """`first` is from this worker's first start, if it has had one in a process that is lost."""
        self.settings = settings
        self._towns = tuple(towns)
        self._berth = Berth(settings, worker, has_started=first is not None)
        self._keeper = Keeper()
        self.scratch = Path(tempfile.mkdtemp(prefix="driveagent-"))
        self._logs_dir = self.scratch / "logs"
        self._pulse = Pulse(self.scratch / "pulse")
        self._children: Children | None = None
        self._client: Child | None = None
        self._segments: set[Path] = set()
        self._first = first
        self._is_idle = self._has_given_notice = False
        self._entrust()

    def start(self) -> Iterator[News]:
        """Ends with `Ready`. Input that has worked once is not to blame when a later start fails."""
        with self._faults(InputError if self._first else ()):
            yield Waiting("the simulator")
            self._logs_dir.mkdir()
            self._children = children = Children(self._logs_dir)
            self._berth.start_server(children, self.settings.maps)
            self._entrust()
            self._start_client(children)
            self._pulse.beat(Phase.LOADING)
            watchdog = self._watchdog()
            while not (address := self._berth.address):
                watchdog.check()
                time.sleep(POLL_S)
                yield None
            is_coming = self._first or self.settings.carla_command
            self._send(
                Orders(
                    self.settings,
                    address,
                    self._towns,
                    self._logs_dir,
                    self.scratch / "pulse",
                    self.settings.start_timeout_s if is_coming else 0.0,
                    self._first.server_settings if self._first else None,
                )
            )
            for news in self._follow(watchdog, until=Ready):
                self._note_segments()
                if isinstance(news, Ready):
                    self._first = self._first or news
                yield news

    def drive(self, job: Job, folder: Path) -> Iterator[News]:
        """Ends with `Finished`."""
        with self._faults():
            self._pulse.beat(Phase.LOADING)
            self._send((job, folder))
            # A machine that is only slow gets through in the end.
            yield from self._follow(self._watchdog(2 ** min(job.attempt - 1, MAX_DOUBLINGS)), until=Finished)

    def check_staging(self, routes: Sequence[RouteSpec]) -> Iterator[News]:
        """Ends with `Staged`."""
        with self._faults():
            self._pulse.beat(Phase.LOADING)
            self._send(list(routes))
            yield from self._follow(self._watchdog(), until=Staged)

    def stand_down(self) -> dict[str, str]:
        """End the processes, in good order if idle, else at once. Returns the end of each log."""
        if not (children := self._children):
            return {}
        if self._client:
            self._note_segments()
            if self._is_idle:
                self._send(None)
                self._let_part(self._client)
            children.signal(self._client, signal.SIGKILL)
        children.close()
        if self._client:
            self._output.close()
        self._children = self._client = None
        logs = {path.name: _tail(path) for path in self._logs_dir.iterdir()}
        shutil.rmtree(self._logs_dir)
        while self._segments:
            self._segments.pop().unlink(missing_ok=True)
        self._entrust()
        return logs

    def close(self) -> dict[str, str]:
        if self._client and not self._is_idle:
            self._client.process.terminate()
            self._let_part(self._client)
        logs = self.stand_down()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self._keeper.close()
        return logs

    @staticmethod
    def _let_part(client: Child) -> None:
        with suppress(subprocess.TimeoutExpired):
            client.process.wait(PARTING_S)

    def _start_client(self, children: Children) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            descriptor = theirs.fileno()
            self._client = children.start(
                "client", CLIENT_MODULE, [str(descriptor)], self._berth.env, [descriptor]
            )
        self._entrust()
        self._output = self._client.log.open(encoding="utf-8", errors="replace")
        self._link = Connection(ours.detach())
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._is_idle = False
        # On threads, since a client that freezes in mid-message would hold up its own watchdog.
        threading.Thread(target=_receive, args=(self._link, self._inbox), daemon=True).start()

    def _send(self, message: Any) -> None:
        def send(link: Connection) -> None:
            with suppress(OSError):
                link.send(message)

        self._is_idle = False
        threading.Thread(target=send, args=(self._link,), daemon=True).start()

    def _watchdog(self, leniency: float = 1.0) -> Watchdog:
        assert self._children
        patience_s = {
            Phase.LOADING: self.settings.start_timeout_s,
            Phase.STEPPING: self.settings.hang_timeout_s * leniency,
            Phase.THINKING: _decision_limit_s(self.settings),
        }
        return Watchdog(self._pulse, self._children.all, patience_s)

    def _follow(self, watchdog: Watchdog, until: type) -> Iterator[News]:
        message = None
        while not isinstance(message, until):
            try:
                message = self._inbox.get(timeout=WAIT_S)
            except queue.Empty:
                message = None
            yield from (Said(line.rstrip()) for line in self._output.readlines())
            if isinstance(message, Exception):
                self._is_idle = isinstance(message, RouteError)
                # A server that has died is the cause of whatever its client then says.
                for server in filter(lambda child: child is not self._client, watchdog.children):
                    server.check()
                raise message
            if self._inbox.empty():
                watchdog.check()
            if watchdog.thinking_s > NOTICE_AFTER_S and not self._has_given_notice:
                self._has_given_notice = True
                yield Said(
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
                raise Fault(str(error), self.stand_down(), kind) from error
            raise

    def _note_segments(self) -> None:
        if self._client and not (found := segments_of(self._client)) <= self._segments:
            self._segments |= found
            self._entrust()

    def _entrust(self) -> None:
        groups = [child.process.pid for child in self._children.all] if self._children else []
        self._keeper.entrust(groups, [self.scratch, *self._segments])


def _decision_limit_s(settings: Settings) -> float:
    """Requests to a model server have deadlines of their own, which come on top."""
    if settings.policy != "vlm" or not is_url(settings.model):
        return settings.policy_timeout_s
    requests = (settings.max_tool_calls + 1) * (settings.model_retries + 1)
    return settings.policy_timeout_s + requests * (settings.model_timeout_s + MAX_PAUSE_S)


def _receive(link: Connection, inbox: queue.SimpleQueue[Any]) -> None:
    with suppress(EOFError, OSError):
        while True:
            inbox.put(link.recv())


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - LOG_TAIL_BYTES, 0))
        return file.read().decode(errors="replace")
