"""Hands jobs to workers, and retries those that a fault has spoilt."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

from driveagent_ros.core.errors import RouteError, RunError
from driveagent_ros.episode.job import Job, JobResult
from driveagent_ros.episode.job_runner import unstaged_reason
from driveagent_ros.harness.store import RunStore
from driveagent_ros.harness.workers.events import Fault, Ready, Staged, Waiting, WorkerEvent
from driveagent_ros.scenarios.route_file import RouteSpec

N = TypeVar("N", Ready, JobResult, Staged)
WAIT_S = 0.2
# After each failure in a row of a model or tool server, which may be starting again.
PAUSES_S = (5.0, 15.0, 45.0, 120.0)
# A server or a policy that costs this many routes in a row would cost the rest too.
MAX_LOST_IN_A_ROW = 2


class Worker(Protocol):
    """The interface of `LocalWorker` and `RayWorker`."""

    def start(self) -> Iterator[WorkerEvent]: ...

    def drive(self, job: Job, run_dir: Path) -> Iterator[WorkerEvent]: ...

    def check_staging(self, routes: Sequence[RouteSpec]) -> Iterator[WorkerEvent]: ...

    def stop(self) -> dict[str, str]: ...

    def close(self) -> dict[str, str]: ...


class RunListener:
    """Receives a run's progress, for a display. Calls come one at a time, from the workers' threads."""

    def on_plan(self, store: RunStore) -> None:
        pass

    def on_start(self, worker: int, job: Job) -> None:
        pass

    def on_event(self, worker: int, event: WorkerEvent) -> None:
        pass

    def on_result(self, worker: int, job: Job) -> None:
        """Called once the job's result is in the store."""

    def on_retry(self, worker: int, text: str) -> None:
        pass


class _NoMoreWork(Exception):
    """There is nothing more for a worker to do."""


class Dispatcher:
    """Runs a thread for each worker, and feeds them all from one queue of jobs."""

    def __init__(self, store: RunStore, make_worker: Callable[[int], Worker], listener: RunListener) -> None:
        self.unplannable: list[tuple[Job, RouteError]] = []
        self._store = store
        self._job_store = store
        """Where the queue's jobs are kept."""
        self._make_worker = make_worker
        self._listener = listener
        self._tries = store.settings.tries
        self._queue: deque[Job] = deque()
        self._jobs_left = 0
        self._expects_more = False
        self._unchecked: deque[list[RouteSpec]] = deque()
        self._threads: list[Future[None]] = []
        self._last_fault: Fault | None = None
        self._lost_in_a_row = 0
        self._lock = threading.Condition()
        self._stop = threading.Event()

    def run(self, workers: int) -> None:
        """Drives the store's pending jobs. A worker ends once none is left."""
        self._enqueue(self._store, self._store.pending)
        self._unchecked.extend(_by_town(self._store.pending))
        with self._running(workers):
            self._wait_for_workers()

    @contextmanager
    def serving(self, workers: int) -> Iterator[None]:
        """Keeps workers, with their policies loaded, for any number of calls of `drive`."""
        self._expects_more = True
        with self._running(workers):
            yield
            self._expects_more = False
            self._wait_for_workers()

    def drive(self, store: RunStore, jobs: Sequence[Job]) -> None:
        """Drives jobs into that store, and returns when each has a result or has been given up."""
        with self._lock:
            self._enqueue(store, jobs)
            while self._jobs_left and not all(thread.done() for thread in self._threads):
                self._lock.wait(WAIT_S)
        if self._jobs_left or self._stop.is_set():
            self._wait_for_workers()

    @contextmanager
    def _running(self, workers: int) -> Iterator[None]:
        with ThreadPoolExecutor(workers) as pool:
            try:
                self._threads = [pool.submit(self._run_worker, number) for number in range(workers)]
                yield
            finally:
                self._stop.set()

    def _enqueue(self, store: RunStore, jobs: Sequence[Job]) -> None:
        with self._lock:
            self._job_store, self._queue, self._jobs_left = store, deque(_town_by_town(jobs)), len(jobs)
            self._lock.notify_all()

    def _count_off(self) -> None:
        self._jobs_left -= 1
        self._lock.notify_all()

    def _wait_for_workers(self) -> None:
        """Raises what has ended them, if they have left a job undone."""
        for thread in self._threads:
            thread.result()
        if not (self._jobs_left and self._last_fault):
            return
        store, cause = self._store, self._last_fault.cause
        if not store.has_begun:
            raise RunError(
                f"No worker could start, in {self._tries} tries. {cause}. The logs are in {store.folder}."
            )
        raise RunError(
            f"{cause}. The run has stopped, with a score for {len(store.finished)} of {len(store.drives)} "
            f"route(s). Mend that, and give the same command with --out {store.folder} to go on."
        )

    def _run_worker(self, number: int) -> None:
        worker = None
        try:
            worker = self._make_worker(number)
            with suppress(_NoMoreWork):
                fault = None
                while self._start(number, worker, fault):
                    fault = self._check_staging(number, worker) or self._drive_until_restart(number, worker)
        except BaseException:
            self._stop.set()
            raise
        finally:
            logs = worker.close() if worker else {}
            with self._lock, suppress(OSError):
                self._store.save_logs(number, logs)

    def _start(self, number: int, worker: Worker, last: Fault | None) -> bool:
        """Starts a worker before it takes a job, so that one that cannot start holds no job up."""
        for attempt in range(1, self._tries + 1):
            self._check_wanted()
            if last and last.kind == "server":
                pause_s = PAUSES_S[min(attempt, len(PAUSES_S)) - 1]
                with self._lock:
                    self._listener.on_event(number, Waiting(f"the server, for {pause_s:g} s"))
                self._stop.wait(pause_s)
                self._check_wanted()
            try:
                ready = self._follow(number, worker.start(), Ready)
            except Fault as fault:
                with self._lock:
                    self._last_fault = last = fault
                    self._store.log_fault(number, None, fault)
                    is_last = attempt == self._tries or fault.kind == "policy"
                    sequel = "This worker is given up" if is_last else "Starting again"
                    self._listener.on_retry(number, f"{fault.cause}. {sequel}.")
                if is_last:
                    break
            else:
                with self._lock:
                    self._store.open(ready)
                return True
        return False

    def _check_staging(self, number: int, worker: Worker) -> Fault | None:
        """Leaves unscored, with no drive, the routes whose scenarios cannot be staged.

        If this check fails, the drives find them.
        """
        while True:
            with self._lock:
                if not self._unchecked:
                    return None
                routes = self._unchecked.popleft()
                self._listener.on_event(number, Waiting(f"the check of {routes[0].town}'s scenarios"))
            try:
                staged = self._follow(number, worker.check_staging(routes), Staged)
            except RouteError:
                continue
            except Fault as fault:
                with self._lock:
                    self._store.log_fault(number, None, fault)
                    self._listener.on_retry(number, f"{fault.cause}. Starting again.")
                return fault
            with self._lock:
                for job in [job for job in self._queue if job.egos[0].route.id in staged.by_route]:
                    staging = staged.by_route[job.egos[0].route.id]
                    if cause := unstaged_reason(staging, job.egos[0].route):
                        self._queue.remove(job)
                        self._store.discard(job)
                        self._leave_unscored(number, job, cause)
                    elif staging.unstaged and not job.repetition:
                        self._listener.on_retry(number, f"{job.title}: {' '.join(staging.unstaged)}")

    def _drive_until_restart(self, number: int, worker: Worker) -> Fault | None:
        """Drives jobs until the worker must restart. Returns the fault that caused it, if any."""
        while True:
            job = self._take(number)
            try:
                result = self._follow(number, worker.drive(job, self._job_store.folder), JobResult)
                if result.fault:
                    raise Fault(result.fault, worker.stop())
            except RouteError as error:
                with self._lock:
                    self._job_store.discard(job)
                    self.unplannable.append((job, error))
                    self._count_off()
                    if self._jobs_left and not self._expects_more:
                        self._listener.on_retry(number, f"{error} The other routes go on.")
                    elif len(self.unplannable) > 1:  # The run's last message names only the first.
                        self._listener.on_retry(number, str(error))
                continue
            except Fault as fault:
                with self._lock:
                    self._after_fault(number, job, fault)
                return fault
            with self._lock:
                self._lost_in_a_row = 0
                if result.unstaged:
                    self._leave_unscored(number, job, result.unstaged)
                else:
                    self._job_store.commit(job, result)
                    self._count_off()
                    self._listener.on_result(number, job)
            if result.needs_restart:
                logs = worker.stop()
                with self._lock:
                    self._store.save_logs(number, logs)
                return None

    def _take(self, number: int) -> Job:
        with self._lock:
            self._check_wanted()
            # Another worker's route may yet come back.
            while not self._queue:
                self._lock.wait(WAIT_S)
                self._check_wanted()
            job = self._queue.popleft()
            self._listener.on_start(number, job)
            return self._job_store.prepare(job)

    def _after_fault(self, number: int, job: Job, fault: Fault) -> None:
        self._last_fault = fault
        self._store.log_fault(number, job, fault)
        # A hang has already taken its long time-out.
        if job.attempt < self._tries and fault.kind != "policy":
            self._job_store.leave_unscored(job, fault.cause)
            self._queue.appendleft(replace(job, attempt=job.attempt + 1))
            sequel = f"{job.title} starts again, for try {job.attempt + 1} of {self._tries}."
            self._listener.on_retry(number, f"{fault.cause}. {sequel}")
            return
        self._leave_unscored(number, job, fault.cause)
        self._lost_in_a_row += fault.kind != "simulator"
        if self._lost_in_a_row >= MAX_LOST_IN_A_ROW:
            self._stop.set()

    def _leave_unscored(self, number: int, job: Job, cause: str) -> None:
        self._job_store.leave_unscored(job, cause)
        self._count_off()
        self._listener.on_retry(number, f"{job.title} has no score. {cause.rstrip('.')}.")

    def _follow(self, number: int, events: Iterator[WorkerEvent], last: type[N]) -> N:
        for event in events:
            if event is not None:
                with self._lock:
                    self._listener.on_event(number, event)
            if isinstance(event, last):
                return event
            self._check_wanted()
        raise AssertionError

    def _check_wanted(self) -> None:
        if self._stop.is_set() or not (self._jobs_left or self._expects_more):
            raise _NoMoreWork


def _town_by_town(jobs: Sequence[Job]) -> list[Job]:
    """The jobs in their order, but with each town's together, so that a worker surveys a town once."""
    towns = list(dict.fromkeys(job.egos[0].route.town for job in jobs))
    return sorted(jobs, key=lambda job: towns.index(job.egos[0].route.town))


def _by_town(jobs: Sequence[Job]) -> list[list[RouteSpec]]:
    """The routes that have scenarios, by town. A team's are not checked, as they depend on its other egos."""
    towns: dict[str, dict[str, RouteSpec]] = defaultdict(dict)
    for route in (job.egos[0].route for job in jobs if not job.layout):
        if route.scenarios or route.candidates:
            towns[route.town][route.id] = route
    return [list(routes.values()) for routes in towns.values()]


def unplannable_error(unplannable: Sequence[tuple[Job, RouteError]]) -> RouteError:
    more = f" {len(unplannable) - 1} more could not be driven either." if len(unplannable) > 1 else ""
    return RouteError(f"{unplannable[0][1]}{more}")
