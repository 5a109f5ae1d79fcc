"""A whole search: check the input, drive on the usual workers, and write each failure's route file."""

from collections.abc import Sequence
from contextlib import ExitStack

from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.job import REFERENCE, DriverSpec, Job, reference_settings
from driveagent_ros.episode.job_runner import NONE_STAGED
from driveagent_ros.harness.checks import check_settings, checked
from driveagent_ros.harness.dispatcher import Dispatcher, RunListener, unplannable_error
from driveagent_ros.harness.growing_store import GrowingStore
from driveagent_ros.harness.live import watched
from driveagent_ros.harness.run import closing_with_report, dispatcher_for
from driveagent_ros.harness.workers.events import Ready
from driveagent_ros.policies.expert.policy import Expert
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.route_writer import as_2_x
from driveagent_ros.testing.outcome import Outcome, outcome_of
from driveagent_ros.testing.search import RouteSearch, Search
from driveagent_ros.testing.search_result import EXPERT_DIR, SearchResult, write_result
from driveagent_ros.testing.search_space import SearchSpace, worth_searching

MAX_BUDGET, MAX_BATCH = 2000, 64
UNPLANNABLE = "This part of the route cannot be planned."


def run_search(settings: Settings, budget: int, batch: int, listener: RunListener) -> SearchResult:
    """Searches until `budget` drives of the driver are made. A fault ends it early, with what it has."""
    settings, spaces = checked_search(settings, budget, batch)
    store = GrowingStore(settings, [space.route for space in spaces], batch, DriverSpec())
    with watched(store, listener) as listener, closing_with_report(store):
        if (known := len(store.drives)) > budget:
            raise InputError(f"{store.folder} already holds {known} drives, so --budget cannot be {budget}.")
        assert store.run.search
        listener.on_plan(store)
        proposals, exits = store.run.search.proposals, ExitStack()
        workers = _Workers(store, listener, min(settings.worker_count, batch * len(spaces)), exits)
        routes = [RouteSearch(s, settings.seed, batch, proposals.setdefault(s.route.id, [])) for s in spaces]
        search = Search(routes, workers.drive, workers.drive_expert)
        try:
            with exits:
                for drives in search.rounds(budget):
                    if drives > known:
                        write_result(search, store, budget)
        except RunError as fault:
            if not store.has_begun:
                raise
            return write_result(search, store, budget, store.redact(str(fault)))
        return write_result(search, store, budget)


def checked_search(settings: Settings, budget: int, batch: int) -> tuple[Settings, list[SearchSpace]]:
    """The settings with their rules filled in, and each route's ranges."""
    for flag, value, limit in (("--budget", budget, MAX_BUDGET), ("--batch", batch, MAX_BATCH)):
        if not 1 <= value <= limit:
            raise InputError(f"{flag} is {value:,}, and it must be from 1 to the limit of {limit:,}.")
    if settings.repetitions > 1:
        raise InputError("A search drives each case once. For other seeds, give --vary run.seed=0..9.")
    if settings.scenarios:
        raise InputError("A search cannot go with --scenarios, since a route file must hold its scenarios.")
    check_settings(settings)
    plain, jobs = checked(settings.model_copy(update={"vary": None}))
    routes = [route if (route := job.egos[0].route).hosted else as_2_x(route) for job in jobs]
    if not settings.vary:
        ranges = worth_searching(routes[0]) or {"run.latency": "0..2"}
        flags = " ".join(f"--vary {name}={text}" for name, text in ranges.items())
        raise InputError(f"A search needs --vary NAME=LOW..HIGH. For route {routes[0].id}, try: {flags}")
    if budget < len(routes):
        raise InputError(
            f"--budget {budget} is less than one drive for each of the {len(routes):,} routes. "
            "Choose some with --routes."
        )
    settings = plain.model_copy(update={"vary": settings.vary})
    return settings, [SearchSpace(route, settings) for route in routes]


class _Workers:
    """Drives what the run folders lack. Its workers start at the first such drive, and stay."""

    def __init__(self, store: GrowingStore, listener: RunListener, count: int, exits: ExitStack) -> None:
        self._store, self._listener, self._count, self._exits = store, listener, count, exits
        self._expert_store: GrowingStore | None = None
        self._dispatcher: Dispatcher | None = None

    def drive(self, routes: Sequence[RouteSpec]) -> list[Outcome | None]:
        return self._outcomes(self._store, self._store.add(routes))

    def drive_expert(self, routes: Sequence[RouteSpec]) -> list[Outcome | None]:
        if not routes:
            return []
        if store := self._expert_store:
            return self._outcomes(store, store.add(routes))
        main = self._store
        settings = reference_settings(main.settings).model_copy(update={"out": main.folder / EXPERT_DIR})
        store = self._expert_store = GrowingStore(settings, main.sources, 1, REFERENCE)
        self._exits.enter_context(closing_with_report(store))
        jobs, profile = store.add(routes), Expert(settings).profile()
        store.open(Ready(main.run.simulator, profile.model_copy(update={"rig": main.run.rig})))
        return self._outcomes(store, jobs)

    def _outcomes(self, store: GrowingStore, jobs: Sequence[Job]) -> list[Outcome | None]:
        if pending := [job for job in jobs if not (store.is_finished(job) or _is_void(store, job))]:
            self._drive(store, pending)
        for job in jobs:
            if not (store.is_finished(job) or _is_void(store, job)):
                # Were it passed over, the search would take another course than one with no fault.
                cause = store.unscored[job.egos[0].index].rstrip(".")
                raise RunError(
                    f"{job.title} has no score. {cause}. The search has stopped. "
                    f"Mend that, and give the same command with --out {self._store.folder} to go on."
                )
        if not any(map(store.is_finished, jobs)):
            return [None] * len(jobs)
        folder = RunFolder(store.folder)
        logs = [folder.finished_route(job.name) for job in jobs]
        return [outcome_of(folder, log) if log else None for log in logs]

    def _drive(self, store: GrowingStore, jobs: Sequence[Job]) -> None:
        if not self._dispatcher:
            self._dispatcher = self._exits.enter_context(
                dispatcher_for(self._store, self._listener, self._count)
            )
            self._exits.enter_context(self._dispatcher.serving(self._count))
        self._dispatcher.drive(store, jobs)
        whole = {route.keypoints_m for route in store.sources}
        while self._dispatcher.unplannable:
            job, _ = self._dispatcher.unplannable[-1]
            if job.egos[0].route.keypoints_m in whole:
                raise unplannable_error(self._dispatcher.unplannable)
            store.leave_unscored(job, UNPLANNABLE)
            self._dispatcher.unplannable.pop()


def _is_void(store: GrowingStore, job: Job) -> bool:
    """Whether the case itself cannot be driven, so that another try would end alike."""
    return store.unscored.get(job.egos[0].index, "").startswith((NONE_STAGED, UNPLANNABLE))
