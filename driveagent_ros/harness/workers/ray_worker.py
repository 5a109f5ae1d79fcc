"""Workers on Ray. They get their input and give back their files as messages, so hosts share no disk."""

import logging
import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from driveagent_ros.agent.templates import template_files
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import town_files
from driveagent_ros.episode.job import Job, JobResult
from driveagent_ros.harness.transport import Workload
from driveagent_ros.harness.workers.events import Fault, LogLine, Ready, Waiting, WorkerEvent
from driveagent_ros.harness.workers.local_ray import private_ray
from driveagent_ros.harness.workers.local_worker import SHUTDOWN_S, LocalWorker
from driveagent_ros.harness.workers.reaper import Reaper
from driveagent_ros.harness.workers.server_launcher import answers
from driveagent_ros.harness.workers.watchdog import CHECK_EVERY_S, AwakeTimer
from driveagent_ros.scenarios.route_file import RouteSpec

CHUNK_BYTES = 8 << 20
NO_ROOM_AFTER_S = 30.0
# Taking a frozen worker down is the longest that a healthy actor is busy.
BUSY_S = 5.0


@dataclass(frozen=True)
class WorkerInputs:
    """The settings and input files that are sent to every worker."""

    workload: Workload
    town_files: dict[str, bytes]
    prompt_files: dict[str, bytes]
    """The template first, and then what it includes."""
    rig_file: bytes
    directory: Path


@dataclass(frozen=True)
class FileChunk:
    """The next part of a file in the run folder."""

    name: str
    data: bytes


class WorkerActor:
    """The Ray actor: a local worker that is asked for one event at a time."""

    def __init__(self, inputs: WorkerInputs, worker: int, threads: str | None, first: Ready | None) -> None:
        # Ray would hold a model to one thread, and so make it slower than it is in a run of one worker.
        os.environ.pop("OMP_NUM_THREADS", None)
        os.environ.update({"OMP_NUM_THREADS": threads} if threads else {})
        # A domain is claimed on one host only, so on a cluster no worker may hear beyond its own.
        if inputs.workload.settings.ray:
            for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
                os.environ.pop(name, None)
            os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        with suppress(OSError):
            os.chdir(inputs.directory)
        self._worker = LocalWorker(inputs.workload, worker, first)
        maps, prompt = self._worker.scratch / "maps", self._worker.scratch / "prompt"
        maps.mkdir()
        for town, data in inputs.town_files.items():
            (maps / f"{town}.xodr").write_bytes(data)
        for name, data in inputs.prompt_files.items():
            (prompt / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            (prompt / name.lstrip("/")).write_bytes(data)
        here = {"maps": maps, "prompt": next((prompt / name for name in inputs.prompt_files), None)}
        if rig := inputs.workload.settings.rig:
            here["rig"] = path = self._worker.scratch / f"rig{rig.suffix}"
            path.write_bytes(inputs.rig_file)
        settings = inputs.workload.settings.model_copy(update=here)
        self._worker.workload = replace(inputs.workload, settings=settings)

    def start(self) -> None:
        self._events: Iterator[WorkerEvent | FileChunk] = self._worker.start()

    def drive(self, job: Job) -> None:
        self._events = self._drive(job)

    def check_staging(self, routes: Sequence[RouteSpec]) -> None:
        self._events = self._worker.check_staging(routes)

    def next_event(self) -> WorkerEvent | FileChunk | Exception:
        try:
            return next(self._events)
        except (Fault, InputError, OSError) as error:
            return error

    def stop(self) -> dict[str, str]:
        return self._worker.stop()

    def close(self) -> dict[str, str]:
        return self._worker.close()

    def _drive(self, job: Job) -> Iterator[WorkerEvent | FileChunk]:
        folder = self._worker.scratch / "run"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for event in self._worker.drive(job, folder):
            if isinstance(event, JobResult):
                for path in filter(Path.is_file, sorted(folder.rglob("*"))):
                    with path.open("rb") as file:
                        for _ in range(path.stat().st_size // CHUNK_BYTES + 1):
                            yield FileChunk(str(path.relative_to(folder)), file.read(CHUNK_BYTES))
            yield event


class RayWorker:
    def __init__(self, ray: Any, settings: Settings, inputs: Any, worker: int) -> None:
        self._ray = ray
        self._settings = settings
        self._arguments = inputs, worker, os.environ.get("OMP_NUM_THREADS")
        self._actor: Any = None
        self._is_placed = False
        self._first: Ready | None = None

    def start(self) -> Iterator[WorkerEvent]:
        if self._actor is None:
            resources = {"num_cpus": self._settings.worker_cpus, "num_gpus": self._settings.worker_gpus}
            kind = self._ray.remote(scheduling_strategy="SPREAD", **resources)(WorkerActor)
            self._actor = kind.remote(*self._arguments, self._first)
        yield Waiting("Ray")
        started, timer, has_said = self._actor.start.remote(), AwakeTimer(), False
        # For as long as it takes: a cluster that has no room now may grow.
        while not self._ray.wait([started], timeout=CHECK_EVERY_S)[0]:
            if timer.update() > NO_ROOM_AFTER_S and not has_said:
                has_said = True
                yield LogLine(f"Worker {self._arguments[1]} waits for room on the Ray cluster.")
            yield None
        self._wait_for(started)
        for event in self._events(None):
            if isinstance(event, Ready):
                self._first = self._first or event
            yield event

    def drive(self, job: Job, folder: Path) -> Iterator[WorkerEvent]:
        self._wait_for(self._actor.drive.remote(job))
        yield from self._events(folder)

    def check_staging(self, routes: Sequence[RouteSpec]) -> Iterator[WorkerEvent]:
        self._wait_for(self._actor.check_staging.remote(routes))
        yield from self._events(None)

    def stop(self) -> dict[str, str]:
        try:
            return dict(self._wait_for(self._actor.stop.remote(), SHUTDOWN_S))
        except Fault:
            return {}

    def close(self) -> dict[str, str]:
        logs = {}
        if self._actor and self._is_placed:
            with suppress(Fault, RunError):
                logs = self._wait_for(self._actor.close.remote(), SHUTDOWN_S)
        self._kill_actor()
        return dict(logs)

    def _events(self, folder: Path | None) -> Iterator[WorkerEvent]:
        while True:
            event = self._wait_for(self._actor.next_event.remote())
            if isinstance(event, Exception):
                raise event
            if isinstance(event, FileChunk):
                assert folder
                (folder / event.name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / event.name).open("ab") as file:
                    file.write(event.data)
            else:
                yield event

    def _wait_for(self, future: Any, extra_s: float = 0.0) -> Any:
        timer, timeout_s = AwakeTimer(), self._settings.hang_timeout_s + BUSY_S + extra_s
        while timer.update() < timeout_s:
            try:
                answer = self._ray.get(future, timeout=CHECK_EVERY_S)
                self._is_placed = True
                return answer
            except self._ray.exceptions.GetTimeoutError:
                continue
            except self._ray.exceptions.RayError as error:
                self._kill_actor()
                reason = str(error).strip().splitlines()[-1].partition(". ")[0]
                raise Fault(f"The worker was lost: {reason}", {"ray.log": str(error)}) from error
        self._kill_actor()
        raise Fault(f"The worker was silent for {timeout_s:g} s")

    def _kill_actor(self) -> None:
        if self._actor:
            self._ray.kill(self._actor)
        self._actor, self._is_placed = None, False


@contextmanager
def on_ray(workload: Workload, workers: int) -> Iterator[Callable[[int], RayWorker]]:
    settings = workload.settings
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if settings.ray and settings.ray != "auto":
        # Ray itself would keep trying for many minutes.
        host, _, port = settings.ray.rpartition(":")
        if not (port.isdecimal() and int(port) < 2**16 and answers(host.strip("[]"), int(port))):
            raise InputError(f"No Ray cluster answers at {settings.ray}. --ray takes its HOST:PORT, or auto.")
    with ExitStack() as exits:
        reaper = exits.enter_context(closing(Reaper()))
        scratch = [] if settings.ray else exits.enter_context(private_ray())
        reaper.register(paths=scratch)
        import ray

        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if not settings.ray:
            options |= {"num_cpus": workers * settings.worker_cpus, "include_dashboard": False}
        on_sigterm = signal.getsignal(signal.SIGTERM)
        others = set(psutil.Process().children(recursive=True))
        try:
            ray.init(settings.ray or "local", **options)
        except (ConnectionError, ValueError, RuntimeError) as error:
            if not settings.ray:
                raise RunError(f"Ray cannot start: {error}") from error
            raise InputError(
                f"Cannot join a Ray cluster at {settings.ray}: {error}\n"
                "If it has a token, set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN as on its head."
            ) from error
        exits.callback(ray.shutdown)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler aborts the process.
        # After `kill -9`, the agents of a local Ray would stay for a minute.
        started = set(psutil.Process().children(recursive=True)) - others
        reaper.register(paths=scratch, pids=(process.pid for process in started))
        gpus = ray.cluster_resources().get("GPU", 0)
        if not settings.ray and gpus < workers * settings.worker_gpus:
            raise InputError(
                f"{workers} worker(s) with --worker-gpus {settings.worker_gpus:g} need more than "
                f"the {gpus:g} GPU(s) of this machine."
            )
        inputs = ray.put(_pack(workload))
        yield lambda worker: RayWorker(ray, settings, inputs, worker)


def _pack(workload: Workload) -> WorkerInputs:
    settings, towns = workload.settings, workload.towns
    known = town_files(settings.maps)
    files = {town: known[town].read_bytes() for town in towns if town in known}
    templates = template_files(settings.prompt) if settings.prompt else {}
    prompt = {name: path.read_bytes() for name, path in templates.items()}
    return WorkerInputs(
        workload, files, prompt, settings.rig.read_bytes() if settings.rig else b"", Path.cwd()
    )
