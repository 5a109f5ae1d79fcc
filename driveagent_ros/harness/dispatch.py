"""Hands routes to workers, and drives again what a fault has spoilt."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

from driveagent_ros.core.errors import InputError, RouteError, RunError
from driveagent_ros.harness.news import Fault, Finished, Job, News, Ready
from driveagent_ros.harness.store import Store

N = TypeVar("N", Ready, Finished)
WAIT_S = 0.2


class Worker(Protocol):
    """A `Crew`, here or on another host."""

    def start(self) -> Iterator[News]: ...

    def drive(self, job: Job, folder: Path) -> Iterator[News]: ...

    def stand_down(self) -> dict[str, str]: ...

    def close(self) -> dict[str, str]: ...


class Spectator:
    """Whoever started the run. Calls come one at a time, from the workers' threads."""

    def planned(self, store: Store) -> None:
        pass

    def began(self, worker: int, job: Job) -> None:
        pass

    def hear(self, worker: int, news: News) -> None:
        pass

    def ended(self, worker: int, job: Job) -> None:
        """Its result is in the store."""

    def setback(self, worker: int, text: str) -> None:
        pass


class _Over(Exception):
    """There is nothing more for a worker to do."""


class Dispatcher:
    def __init__(self, store: Store, hire: Callable[[int], Worker], spectator: Spectator) -> None:
        self.set_aside: list[RouteError] = []
        self._store = store
        self._hire = hire
        self._spectator = spectator
        self._tries = store.settings.tries
        self._queue = deque(store.pending)
        self._left = len(self._queue)
        self._last_fault: Fault | None = None
        self._turn = threading.Condition()
        self._stop = threading.Event()

    def run(self, workers: int) -> None:
        with ThreadPoolExecutor(workers) as pool:
            try:
                shifts = [pool.submit(self._employ, number) for number in range(workers)]
                for shift in shifts:
                    shift.result()
            finally:
                self._stop.set()
        if self._left and self._last_fault:
            raise RunError(
                f"No worker could start, in {self._tries} tries. {self._last_fault.cause}. "
                f"The logs are in {self._store.folder}."
            )

    def _employ(self, number: int) -> None:
        worker = None
        try:
            worker = self._hire(number)
            with suppress(_Over):
                while self._start(number, worker):
                    self._drive_while_fit(number, worker)
        except BaseException:
            self._stop.set()
            raise
        finally:
            logs = worker.close() if worker else {}
            with self._turn, suppress(OSError):
                self._store.save_logs(number, logs)

    def _start(self, number: int, worker: Worker) -> bool:
        """Before it takes a route, so that a worker with no place to run holds none up."""
        for attempt in range(1, self._tries + 1):
            self._check_wanted()
            try:
                ready = self._follow(number, worker.start(), Ready)
            except Fault as fault:
                with self._turn:
                    self._last_fault = fault
                    self._store.log_fault(number, None, fault)
                    sequel = "Starting again" if attempt < self._tries else "This worker is given up"
                    self._spectator.setback(number, f"{fault.cause}. {sequel}.")
            else:
                with self._turn:
                    self._store.open(ready)
                return True
        return False

    def _drive_while_fit(self, number: int, worker: Worker) -> None:
        while True:
            job, folder = self._take(number)
            try:
                finished = self._follow(number, worker.drive(job, folder), Finished)
            except RouteError as error:
                with self._turn:
                    self._store.discard(job)
                    self.set_aside.append(error)
                    self._left -= 1
                    if self._left:
                        self._spectator.setback(number, f"{error} The other routes go on.")
                continue
            except Fault as fault:
                return self._settle(number, job, None, fault)
            if finished.fault:
                return self._settle(number, job, finished, Fault(finished.fault, worker.stand_down()))
            self._settle(number, job, finished, None)
            if finished.is_bloated:
                logs = worker.stand_down()
                with self._turn:
                    return self._store.save_logs(number, logs)

    def _take(self, number: int) -> tuple[Job, Path]:
        with self._turn:
            self._check_wanted()
            # Another worker's route may yet come back.
            while not self._queue:
                self._turn.wait(WAIT_S)
                self._check_wanted()
            job = self._queue.popleft()
            self._spectator.began(number, job)
            return job, self._store.prepare(job)

    def _settle(self, number: int, job: Job, finished: Finished | None, fault: Fault | None) -> None:
        with self._turn:
            if fault:
                self._store.log_fault(number, job, fault)
                if job.attempt < self._tries:
                    self._store.discard(job)
                    self._queue.appendleft(replace(job, attempt=job.attempt + 1))
                    sequel = f"Route {job.name} starts again, for try {job.attempt + 1} of {self._tries}."
                    self._spectator.setback(number, f"{fault.cause}. {sequel}")
                    return
                self._spectator.setback(number, f"{fault.cause}. That was the last try of route {job.name}.")
            if finished:
                self._store.commit(job, finished.summary)
            elif fault:
                self._store.give_up(job, fault)
            self._left -= 1
            self._spectator.ended(number, job)
            self._turn.notify_all()

    def _follow(self, number: int, reports: Iterator[News], last: type[N]) -> N:
        for news in reports:
            if news is not None:
                with self._turn:
                    self._spectator.hear(number, news)
            if isinstance(news, last):
                return news
            self._check_wanted()
        raise AssertionError

    def _check_wanted(self) -> None:
        if self._stop.is_set() or not self._left:
            raise _Over


def refusal(set_aside: list[RouteError]) -> InputError:
    more = f" {len(set_aside) - 1} more could not be driven either." if len(set_aside) > 1 else ""
    return InputError(f"{set_aside[0]}{more}")
