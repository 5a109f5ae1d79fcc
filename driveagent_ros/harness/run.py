"""A whole run: check the input, drive each route that has no result yet, and write the report."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from driveagent_ros.core.errors import InputError, RunError, is_disk_full
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED, town_files, unknown_town
from driveagent_ros.episode.interfaces import EpisodeCallback
from driveagent_ros.episode.runner import Transport, direct, stint
from driveagent_ros.harness.dispatcher import Dispatcher, RunListener, Worker, refusal
from driveagent_ros.harness.store import Json, RunStore
from driveagent_ros.harness.workers.local_worker import LocalWorker
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.report import write_report
from driveagent_ros.scenarios.manager import check_scenarios, with_parameter_notes
from driveagent_ros.scenarios.route_file import RouteSpec, read_routes
from driveagent_ros.scenarios.route_rules import rules_for
from driveagent_ros.scenarios.triggers_json import with_candidates
from driveagent_ros.team.experience import trial_of
from driveagent_ros.team.memory import Memory
from driveagent_ros.world.connection import CarlaConnection, parse_address

DEFAULT_ROUTES = BUNDLED / "routes" / "demo.xml"


def supervise(settings: Settings, listener: RunListener | None = None) -> RunStore:
    """What `driveagent run` does: every drive is made in processes that can be replaced."""
    listener = listener or RunListener()
    with _stored(settings) as store, ExitStack() as exits:
        settings = store.settings
        listener.planned(store)
        if workers := min(settings.worker_count, len(store.pending)):
            towns = _towns(store)
            make_worker: Callable[[int], Worker] = partial(LocalWorker, settings, towns)
            if workers > 1 or settings.ray:
                from driveagent_ros.harness.workers.ray_worker import on_ray

                make_worker = exits.enter_context(on_ray(settings, towns, workers))
            dispatcher = Dispatcher(store, make_worker, listener)
            dispatcher.run(workers)
            if dispatcher.set_aside:
                raise refusal(dispatcher.set_aside)
    return store


def run(
    settings: Settings, transport: Transport = direct, audience: EpisodeCallback | None = None
) -> RunStore:
    """The same drives in this process, where a debugger or a callback can follow them. A fault ends it."""
    with _stored(settings) as store, connected(settings) as (processes, server), ExitStack() as exits:
        settings = store.settings
        driving = transport(settings, processes)
        ours = exits.enter_context(
            stint(settings, server, _towns(store), driving, [audience or EpisodeCallback()])
        )
        store.open(ours.ready)
        for job in store.pending:
            finished = ours.drive(job, store.prepare(job))
            if cause := finished.fault or finished.unstaged:
                store.leave_unscored(job, cause)
            else:
                store.commit(job, finished.summary)
    return store


def checked_routes(settings: Settings) -> list[RouteSpec]:
    routes = read_routes(settings.route_file or DEFAULT_ROUTES, settings.routes, settings.town)
    if settings.scenarios:
        routes = with_candidates(routes, settings.scenarios)
    check_routes(routes, settings)
    return with_parameter_notes(routes)


def check_routes(routes: Sequence[RouteSpec], settings: Settings) -> None:
    check_scenarios(routes)
    towns = town_files(settings.maps)
    for route in routes:
        if not (settings.carla or settings.carla_command) and route.town not in towns:
            raise InputError(f"{route.source}: {unknown_town(route.town, list(towns))}")


@contextmanager
def connected(settings: Settings) -> Iterator[tuple[ProcessGroup, CarlaConnection]]:
    """To the server that the settings name, or else to an embedded one that ends with this."""
    with (
        tempfile.TemporaryDirectory(prefix="driveagent-") as logs_dir,
        closing(ProcessGroup(Path(logs_dir))) as processes,
    ):
        address = settings.servers[0] if settings.servers else processes.start_simulator(settings.maps)
        yield processes, CarlaConnection(address, settings.maps)


def checked(settings: Settings) -> tuple[Settings, list[RouteSpec]]:
    """The settings with their rules filled in, and their routes."""
    check_settings(settings)
    routes = checked_routes(settings)
    if settings.memory:
        seeds = range(settings.seed, settings.seed + settings.repetitions)
        Memory(settings.memory).refuse_leaks(trials(itertools.product(routes, seeds)))
    rules = settings.rules or rules_for(settings.route_file or DEFAULT_ROUTES)
    return settings.model_copy(update={"rules": rules}), routes


def _stored(settings: Settings) -> AbstractContextManager[RunStore]:
    return stored(*checked(settings))


def trials(drives: Iterable[tuple[RouteSpec, int]]) -> dict[str, str]:
    """Of routes with their seeds, as a memory's records name them."""
    return {trial_of(r.town, r.keypoints_m, seed): f"route {r.id} with seed {seed}" for r, seed in drives}


@contextmanager
def stored(settings: Settings, routes: Sequence[RouteSpec], team: Json | None = None) -> Iterator[RunStore]:
    store = RunStore(settings, routes, team)
    try:
        try:
            yield store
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


def _towns(store: RunStore) -> list[str]:
    return sorted({job.route.town for job in store.pending})


def check_settings(settings: Settings) -> None:
    for name in ("bag", "driver", "start_nodes", "ros_args") if settings.transport == "direct" else ():
        if getattr(settings, name) != Settings.model_fields[name].default:
            flag = "no-start-nodes" if name == "start_nodes" else name.replace("_", "-")
            raise InputError(f"--{flag} needs --transport ros.")
    if settings.video and settings.latency == "realtime":
        raise InputError(
            "--video would slow the world down, and so change a drive with --latency realtime. "
            "Use --latency measured."
        )
    servers, workers = settings.servers, settings.worker_count
    if len(set(map(parse_address, servers))) < len(servers):
        raise InputError("--carla names a server twice. Each worker needs one of its own.")
    if servers and len(servers) < workers:
        raise InputError(f"--workers {workers} needs as many servers, and --carla names {len(servers)}.")
    if settings.carla_command and "{port}" not in settings.carla_command and not servers:
        raise InputError("--carla-command needs {port} in it, or --carla to say where its server listens.")
    if (workers > 1 or settings.ray) and not settings.owns_driver:
        raise InputError("Workers on Ray start their own nodes, so a node of yours cannot drive them.")
