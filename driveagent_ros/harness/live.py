"""`--live`: serves the report during a run, and tells it which routes are under way."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from driveagent_ros.episode.job import Job
from driveagent_ros.harness.dispatcher import RunListener
from driveagent_ros.harness.store import RunStore
from driveagent_ros.harness.transport import Workload
from driveagent_ros.harness.workers.events import WorkerEvent
from driveagent_ros.report.live_feed import LiveFeed
from driveagent_ros.report.live_server import serving


@contextmanager
def watched(store: RunStore, listener: RunListener) -> Iterator[RunListener]:
    """Gives the listener that the run must call. Without `--live` that is the same one."""
    if not (store.settings.live and (store.pending or store.run.search)):
        yield listener
        return
    feed = LiveFeed(store.folder)
    with serving(feed) as address:
        # Standard output is left to `--json`.
        print(f"Watch it live at {address}", file=sys.stderr, flush=True)
        yield _LiveListener(feed, listener)


def workload_of(store: RunStore) -> Workload:
    """With `--live` the workers save the views, though `run.json` keeps `pictures` as it was given.

    Rendering them would slow a world that runs in real time, and so change its drive.
    """
    workload = store.workload
    settings = workload.settings
    if not settings.live or "pictures" in settings.model_fields_set or settings.latency == "realtime":
        return workload
    return replace(workload, settings=settings.model_copy(update={"pictures": True}))


class _LiveListener(RunListener):
    def __init__(self, feed: LiveFeed, listener: RunListener) -> None:
        self._feed, self._listener = feed, listener

    def on_plan(self, store: RunStore) -> None:
        self._listener.on_plan(store)

    def on_start(self, worker: int, job: Job) -> None:
        if not job.is_reference:
            self._feed.start(worker, {ego.role: (ego.route.id, job.repetition) for ego in job.egos})
        self._listener.on_start(worker, job)

    def on_event(self, worker: int, event: WorkerEvent) -> None:
        self._listener.on_event(worker, event)

    def on_result(self, worker: int, job: Job) -> None:
        self._feed.stop(worker, is_scored=True)
        self._listener.on_result(worker, job)

    def on_retry(self, worker: int, text: str) -> None:
        self._feed.stop(worker)
        self._listener.on_retry(worker, text)
