"""A whole run: check the input, drive each job that has no result yet, and write the report."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from driveagent_ros.core.errors import InputError, RunError, is_disk_full
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.callback import EpisodeCallback
from driveagent_ros.harness.checks import checked
from driveagent_ros.harness.dispatcher import Dispatcher, RunListener, unplannable_error
from driveagent_ros.harness.live import watched, workload_of
from driveagent_ros.harness.store import RunStore
from driveagent_ros.harness.transport import Transport, direct, started
from driveagent_ros.harness.workers.local_worker import LocalWorker
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.report import write_report
from driveagent_ros.world.connection import CarlaConnection

Store = TypeVar("Store", bound=RunStore)


def supervise(settings: Settings, listener: RunListener | None = None) -> RunStore:
    """Drives the settings' routes on supervised workers, as `driveagent run` does."""
    return drive_supervised(RunStore(*checked(settings)), listener or RunListener())


def run(
    settings: Settings, transport: Transport = direct, callback: EpisodeCallback | None = None
) -> RunStore:
    """Drives the settings' routes in this process, where a debugger can follow them. A fault ends it."""
    return drive_in_process(RunStore(*checked(settings)), transport, callback)


def drive_supervised(store: Store, listener: RunListener) -> Store:
    """Drives the store's pending jobs in worker processes, which are replaced after a fault."""
    with watched(store, listener) as listener, closing_with_report(store), ExitStack() as exits:
        listener.on_plan(store)
        if workers := min(store.settings.worker_count, len(store.pending)):
            dispatcher = exits.enter_context(dispatcher_for(store, listener, workers))
            dispatcher.run(workers)
            if dispatcher.unplannable:
                raise unplannable_error(dispatcher.unplannable)
        store.conclude()
    return store


@contextmanager
def dispatcher_for(store: RunStore, listener: RunListener, workers: int) -> Iterator[Dispatcher]:
    """A dispatcher whose worker is on this machine, or whose workers are on Ray."""
    if workers > 1 or store.settings.ray:
        from driveagent_ros.harness.workers.ray_worker import on_ray

        with on_ray(workload_of(store), workers) as make_worker:
            yield Dispatcher(store, make_worker, listener)
    else:
        yield Dispatcher(store, partial(LocalWorker, workload_of(store)), listener)


def drive_in_process(
    store: Store, transport: Transport = direct, callback: EpisodeCallback | None = None
) -> Store:
    with watched(store, RunListener()) as listener, closing_with_report(store), ExitStack() as exits:
        if jobs := store.pending:
            processes, server = exits.enter_context(connected(store.settings))
            callbacks = [callback] if callback else []
            job_runner, ready = exits.enter_context(
                started(workload_of(store), server, transport, processes, callbacks)
            )
            store.open(ready)
            for job in jobs:
                listener.on_start(0, job)
                result = job_runner.run(store.prepare(job), store.folder)
                if cause := result.fault or result.unstaged:
                    store.leave_unscored(job, cause)
                else:
                    store.commit(job, result)
        store.conclude()
    return store


@contextmanager
def connected(settings: Settings) -> Iterator[tuple[ProcessGroup, CarlaConnection]]:
    """Connects to the server that the settings name, or else to an embedded one that ends with this."""
    with (
        tempfile.TemporaryDirectory(prefix="driveagent-") as logs_dir,
        closing(ProcessGroup(Path(logs_dir))) as processes,
    ):
        address = settings.servers[0] if settings.servers else processes.start_simulator(settings.maps)
        yield processes, CarlaConnection(address, settings.maps)


@contextmanager
def closing_with_report(store: RunStore) -> Iterator[None]:
    try:
        try:
            yield
        except (OSError, InputError) as error:
            # A refused attempt is no result. On a full disk, its room may be enough for the results.
            for job in store.pending if isinstance(error, InputError) or is_disk_full(error) else ():
                store.discard(job)
            raise
        finally:
            store.close()
            if store.has_begun:
                write_report(store.folder)
    except (OSError, InputError) as error:
        if not is_disk_full(error):
            raise
        with suppress(OSError):
            for partial_file in store.folder.glob("*.partial"):
                partial_file.unlink()
        raise RunError(
            f"The disk is full. {len(store.finished)} finished route(s) are kept. "
            f"Make room, and give the same command with --out {store.folder} to go on."
        ) from error
