"""Hands routes to workers, and drives again what a fault has spoilt."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

from driveagent_ros.core.errors import InputError, RouteError, RunError
from driveagent_ros.episode.runner import why_void
from driveagent_ros.harness.store import RunStore
from driveagent_ros.harness.workers.events import Fault, Finished, Job, Ready, Staged, Waiting, WorkerEvent
from driveagent_ros.scenarios.route_file import RouteSpec

N = TypeVar("N", Ready, Finished, Staged)
WAIT_S = 0.2
# After each failure in a row of a model or tool server, which may be starting again.
PAUSES_S = (5.0, 15.0, 45.0, 120.0)
# A server or a policy that costs this many routes in a row would cost the rest too.
MAX_LOST_IN_A_ROW = 2


class Worker(Protocol):
    """A `Crew`, here or on another host."""

    def start(self) -> Iterator[WorkerEvent]: ...

    def drive(self, job: Job, folder: Path) -> Iterator[WorkerEvent]: ...

    def check_staging(self, routes: Sequence[RouteSpec]) -> Iterator[WorkerEvent]: ...

    def stop(self) -> dict[str, str]: ...

    def close(self) -> dict[str, str]: ...


class RunListener:
    """Whoever started the run. Calls come one at a time, from the workers' threads."""

    def planned(self, store: RunStore) -> None:
        pass

    def began(self, worker: int, job: Job) -> None:
        pass

    def hear(self, worker: int, event: WorkerEvent) -> None:
        pass

    def ended(self, worker: int, job: Job) -> None:
        """Its result is in the store."""

    def on_retry(self, worker: int, text: str) -> None:
        pass


class _Over(Exception):
    """There is nothing more for a worker to do."""


class Dispatcher:
    def __init__(self, store: RunStore, make_worker: Callable[[int], Worker], listener: RunListener) -> None:
        self.set_aside: list[RouteError] = []
        self._store = store
        self._make_worker = make_worker
        self._listener = listener
        self._tries = store.settings.tries
        self._queue = deque(store.pending)
        self._left = len(self._queue)
        self._unchecked = deque(_by_town(store.pending))
        self._last_fault: Fault | None = None
        self._lost_in_a_row = 0
        self._turn = threading.Condition()
        self._stop = threading.Event()

    def run(self, workers: int) -> None:
        with ThreadPoolExecutor(workers) as pool:
            try:
                shifts = [pool.submit(self._run_worker, number) for number in range(workers)]
                for shift in shifts:
                    shift.result()
            finally:
                self._stop.set()
        if not (self._left and self._last_fault):
            return
        store, cause = self._store, self._last_fault.cause
        if not store.has_begun:
            raise RunError(
                f"No worker could start, in {self._tries} tries. {cause}. The logs are in {store.folder}."
            )
        raise RunError(
            f"{cause}. The run has stopped, with a score for {len(store.finished)} of {len(store.jobs)} "
            f"route(s). Mend that, and give the same command with --out {store.folder} to go on."
        )

    def _run_worker(self, number: int) -> None:
        worker = None
        try:
            worker = self._make_worker(number)
            with suppress(_Over):
                fault = None
                while self._start(number, worker, fault):
                    fault = self._check_staging(number, worker) or self._drive_while_fit(number, worker)
        except BaseException:
            self._stop.set()
            raise
        finally:
            logs = worker.close() if worker else {}
            with self._turn, suppress(OSError):
                self._store.save_logs(number, logs)

    def _start(self, number: int, worker: Worker, last: Fault | None) -> bool:
        """Before it takes a route, so that a worker with no place to run holds none up."""
        for attempt in range(1, self._tries + 1):
            self._check_wanted()
            if last and last.kind == "server":
                pause_s = PAUSES_S[min(attempt, len(PAUSES_S)) - 1]
                with self._turn:
                    self._listener.hear(number, Waiting(f"the server, for {pause_s:g} s"))
                self._stop.wait(pause_s)
                self._check_wanted()
            try:
                ready = self._follow(number, worker.start(), Ready)
            except Fault as fault:
                with self._turn:
                    self._last_fault = last = fault
                    self._store.log_fault(number, None, fault)
                    is_last = attempt == self._tries or fault.kind == "policy"
                    sequel = "This worker is given up" if is_last else "Starting again"
                    self._listener.on_retry(number, f"{fault.cause}. {sequel}.")
                if is_last:
                    break
            else:
                with self._turn:
                    self._store.open(ready)
                return True
        return False

    def _check_staging(self, number: int, worker: Worker) -> Fault | None:
        """Spares the drives that would be no test. A town that cannot be checked now is, by its drives."""
        while True:
            with self._turn:
                if not self._unchecked:
                    return None
                routes = self._unchecked.popleft()
                self._listener.hear(number, Waiting(f"the check of {routes[0].town}'s scenarios"))
            try:
                staged = self._follow(number, worker.check_staging(routes), Staged)
            except RouteError:
                continue
            except Fault as fault:
                with self._turn:
                    self._store.log_fault(number, None, fault)
                    self._listener.on_retry(number, f"{fault.cause}. Starting again.")
                return fault
            with self._turn:
                for job in [job for job in self._queue if job.route.id in staged.by_route]:
                    staging = staged.by_route[job.route.id]
                    if cause := why_void(staging):
                        self._queue.remove(job)
                        self._store.discard(job)
                        self._leave_unscored(number, job, cause)
                    elif staging.unstaged and not job.repetition:
                        self._listener.on_retry(number, f"Route {job.name}: {' '.join(staging.unstaged)}")

    def _drive_while_fit(self, number: int, worker: Worker) -> Fault | None:
        """Until the worker must start again. Returns the fault that makes it, if one does."""
        while True:
            job, folder = self._take(number)
            try:
                finished = self._follow(number, worker.drive(job, folder), Finished)
                if finished.fault:
                    raise Fault(finished.fault, worker.stop())
            except RouteError as error:
                with self._turn:
                    self._store.discard(job)
                    self.set_aside.append(error)
                    self._left -= 1
                    if self._left:
                        self._listener.on_retry(number, f"{error} The other routes go on.")
                continue
            except Fault as fault:
                with self._turn:
                    self._after_fault(number, job, fault)
                return fault
            with self._turn:
                self._lost_in_a_row = 0
                if finished.unstaged:
                    self._leave_unscored(number, job, finished.unstaged)
                else:
                    self._store.commit(job, finished.summary)
                    self._left -= 1
                    self._listener.ended(number, job)
            if finished.needs_restart:
                logs = worker.stop()
                with self._turn:
                    self._store.save_logs(number, logs)
                return None

    def _take(self, number: int) -> tuple[Job, Path]:
        with self._turn:
            self._check_wanted()
            # Another worker's route may yet come back.
            while not self._queue:
                self._turn.wait(WAIT_S)
                self._check_wanted()
            job = self._queue.popleft()
            self._listener.began(number, job)
            return job, self._store.prepare(job)

    def _after_fault(self, number: int, job: Job, fault: Fault) -> None:
        self._last_fault = fault
        self._store.log_fault(number, job, fault)
        # A hang has already taken its long time-out.
        if job.attempt < self._tries and fault.kind != "policy":
            self._store.leave_unscored(job, fault.cause)
            self._queue.appendleft(replace(job, attempt=job.attempt + 1))
            sequel = f"Route {job.name} starts again, for try {job.attempt + 1} of {self._tries}."
            self._listener.on_retry(number, f"{fault.cause}. {sequel}")
            return
        self._leave_unscored(number, job, fault.cause)
        self._lost_in_a_row += fault.kind != "simulator"
        if self._lost_in_a_row >= MAX_LOST_IN_A_ROW:
            self._stop.set()

    def _leave_unscored(self, number: int, job: Job, cause: str) -> None:
        self._store.leave_unscored(job, cause)
        self._left -= 1
        self._listener.on_retry(number, f"Route {job.name} has no score. {cause.rstrip('.')}.")

    def _follow(self, number: int, reports: Iterator[WorkerEvent], last: type[N]) -> N:
        for event in reports:
            if event is not None:
                with self._turn:
                    self._listener.hear(number, event)
            if isinstance(event, last):
                return event
            self._check_wanted()
        raise AssertionError

    def _check_wanted(self) -> None:
        if self._stop.is_set() or not self._left:
            raise _Over


def _by_town(jobs: Sequence[Job]) -> list[list[RouteSpec]]:
    """The routes that have scenarios."""
    towns: dict[str, dict[str, RouteSpec]] = defaultdict(dict)
    for route in (job.route for job in jobs if job.route.scenarios or job.route.candidates):
        towns[route.town][route.id] = route
    return [list(routes.values()) for routes in towns.values()]


def refusal(set_aside: list[RouteError]) -> InputError:
    more = f" {len(set_aside) - 1} more could not be driven either." if len(set_aside) > 1 else ""
    return InputError(f"{set_aside[0]}{more}")
