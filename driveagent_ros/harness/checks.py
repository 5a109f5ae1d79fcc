"""Checks a run's settings and routes before anything starts, and makes its jobs."""

import itertools
from collections.abc import Iterable, Sequence

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.extras import require_extra
from driveagent_ros.core.perturbations import STATE_FAULTS
from driveagent_ros.core.rig_file import read_rig
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED, town_files, unknown_town
from driveagent_ros.episode.job import EgoSpec, Job
from driveagent_ros.scenarios.default_rules import rules_for
from driveagent_ros.scenarios.hosted.town_files import maps_for
from driveagent_ros.scenarios.manager import check_scenarios, with_parameter_notes
from driveagent_ros.scenarios.route_file import RouteSpec, read_routes
from driveagent_ros.scenarios.triggers_json import with_candidates
from driveagent_ros.scenarios.variations import in_grid, settings_for
from driveagent_ros.scoring.rules import SCENARIO_RUNNER
from driveagent_ros.team.experience import trial_of
from driveagent_ros.team.memory import Memory
from driveagent_ros.world.connection import parse_address

DEFAULT_ROUTES = BUNDLED / "routes" / "demo.xml"


def checked(settings: Settings) -> tuple[Settings, list[Job]]:
    """The settings with their rules filled in, and a job for each repetition of each route."""
    check_settings(settings)
    routes = checked_routes(settings)
    jobs, is_hosted = route_jobs(routes, settings.repetitions), bool(routes[0].hosted)
    if settings.memory:
        Memory(settings.memory).refuse_leaks(trials(jobs, settings.seed))
    rules = settings.rules or rules_for(settings.route_file or DEFAULT_ROUTES)
    if is_hosted != (rules == SCENARIO_RUNNER.name):
        why = "its own criteria judge it" if is_hosted else "those are for OpenSCENARIO and XML scenarios"
        raise InputError(f"{routes[0].source} cannot go with --rules {rules}: {why}.")
    # Such a scenario names all its actors.
    own = {"traffic": False, "maps": maps_for(routes, settings.maps)} if is_hosted else {}
    return settings.model_copy(update={"rules": rules, **own}), jobs


def route_jobs(routes: Sequence[RouteSpec], repetitions: int = 1) -> list[Job]:
    drives = enumerate(itertools.product(routes, range(repetitions)))
    return [Job((EgoSpec(route, index),), number, seed_offset=number) for index, (route, number) in drives]


def trials(jobs: Iterable[Job], first_seed: int) -> dict[str, str]:
    """A description of each drive, by the digest under which a memory's records name it."""
    drives = ((ego.route, first_seed + job.seed_offset) for job in jobs for ego in job.egos)
    return {trial_of(r.town, r.keypoints_m, seed): f"route {r.id} with seed {seed}" for r, seed in drives}


def checked_routes(settings: Settings) -> list[RouteSpec]:
    routes = read_routes(settings.route_file or DEFAULT_ROUTES, settings.routes, settings.town)
    if settings.scenarios and routes[0].hosted:
        raise InputError(f"--scenarios is for Leaderboard 1.0's routes, and {routes[0].hosted.name} is none.")
    if settings.scenarios:
        routes = with_candidates(routes, settings.scenarios)
    check_routes(routes, settings)
    return in_grid(with_parameter_notes(routes), settings)


def check_routes(routes: Sequence[RouteSpec], settings: Settings) -> None:
    check_scenarios(routes)
    towns = town_files(maps_for(routes, settings.maps))
    for route in routes:
        if not (settings.carla or settings.carla_command) and route.town not in towns:
            raise InputError(f"{route.source}: {unknown_town(route.town, list(towns))}")
        try:
            _check_sensor_faults(settings_for(settings, route.overrides))
        except InputError as error:
            raise InputError(f"{route.source}: {error}") from error


def _check_sensor_faults(settings: Settings) -> None:
    faults = {
        *settings.perturbation_levels,
        *(name[8:] for name in settings.grid if name.startswith("perturb.")),
    }
    if faults and settings.lessons:
        raise InputError("--lessons cannot go with sensor faults: its labels would name what no image shows.")
    if settings.driver != "agent" and (noises := faults.intersection(STATE_FAULTS)):
        raise InputError(
            f"{min(noises)} is added inside the agent node, so it cannot go with --driver {settings.driver}."
        )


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
    read_rig(settings.rig)
    _check_sensor_faults(settings)
    servers, workers = settings.servers, settings.worker_count
    if len(set(map(parse_address, servers))) < len(servers):
        raise InputError("--carla names a server twice. Each worker needs one of its own.")
    if servers and len(servers) < workers:
        raise InputError(f"--workers {workers} needs as many servers, and --carla names {len(servers)}.")
    if settings.carla_command and "{port}" not in settings.carla_command and not servers:
        raise InputError("--carla-command needs {port} in it, or --carla to say where its server listens.")
    if (workers > 1 or settings.ray) and not settings.starts_all_nodes:
        raise InputError("Workers on Ray start their own nodes, so a node of yours cannot drive them.")
    if workers > 1 or settings.ray:
        require_extra("ray", "--ray" if settings.ray else "More than one worker")
    if settings.video:
        require_extra("video", "--video")
    if settings.memory:
        require_extra("memory", "--memory")
