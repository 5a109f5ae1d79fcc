"""`run.json`: what a run is, and whether another command is the same run."""

import contextlib
import hashlib
import platform
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from driveagent_ros import __version__
from driveagent_ros.core import plugins, rig
from driveagent_ros.core.credentials import redact_values
from driveagent_ros.core.digests import file_digest, package_digest
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.text import listed
from driveagent_ros.core.towns import town_digest, town_files
from driveagent_ros.harness.workers.events import Ready
from driveagent_ros.runlog.conditions import FILE_SETTINGS, flag, free_settings, show, team_conditions
from driveagent_ros.runlog.paths import FORMAT_VERSION
from driveagent_ros.runlog.schema import RunManifest, StoredTool
from driveagent_ros.scenarios.hosted import checkout
from driveagent_ros.scenarios.manager import uses_checkout
from driveagent_ros.scenarios.parameter_check import parameter_departures
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.route_paths import routes_digest
from driveagent_ros.scenarios.variations import settings_for

Json = dict[str, Any]
# As in the official results.json.
OFFICIAL_NAMES = {
    **dict.fromkeys((rig.LIDAR, rig.SEMANTIC_LIDAR), "carla_lidar"),
    **{rig.RADAR: "carla_radar", rig.GNSS: "carla_gnss", rig.IMU: "carla_imu"},
}
ADVICE = "Results are never overwritten or mixed: go on with the same {}, or choose a new --out."


def describe(settings: Settings, routes: Sequence[RouteSpec], team: Json | None) -> RunManifest:
    """The run's manifest, without what only a worker knows. `with_worker` adds that."""
    paths = {name: _absolute(path) for name in (*FILE_SETTINGS, "maps") if (path := getattr(settings, name))}
    sha256 = digests(settings, {route.town for route in routes})
    for kind in {spec.type for route in routes for spec in route.scenarios}:
        sha256 |= plugins.digests("scenarios", kind)
    if any(map(uses_checkout, routes)):
        sha256 |= checkout.digests()
    sha256 |= dict(map(_route_digest, routes))
    return RunManifest(
        format_version=FORMAT_VERSION,
        started=datetime.now().astimezone().isoformat(timespec="seconds"),
        simulator="",
        rules=settings.rules_name,
        seed=settings.seed,
        latency=settings.latency,
        privileged=[],
        departures=[],
        policy={},
        tools=[],
        routes=[route.id for route in routes],
        repetitions=settings.repetitions,
        settings=settings.model_copy(update=paths | {"rules": settings.rules_name}).model_dump(mode="json"),
        sha256=sha256,
        versions=_versions(),
        team=team,
    )


def with_worker(run: RunManifest, ready: Ready) -> RunManifest:
    profile = ready.profile
    kinds = [profile.rig.everything[name].type for name in profile.sensor_ids]
    return run.model_copy(
        update={
            "simulator": ready.simulator,
            "privileged": list(profile.privileged),
            "policy": redact_values({"name": profile.policy, **profile.details}),
            "policy_caveats": list(profile.caveats),
            "tools": [StoredTool(**offer.model_dump(exclude={"version"})) for offer in profile.tools],
            "sensors": [*(OFFICIAL_NAMES.get(kind, "carla_camera") for kind in kinds), "carla_speedometer"],
            "rig": profile.rig,
            "driver_sha256": profile.sha256,
        }
    )


def overridden(settings: Settings, routes: Sequence[RouteSpec]) -> dict[str, list[Any]]:
    """For each name that some route overrides, the values that the routes are driven with."""
    own = [{name.replace("-", "_"): text for name, text in route.overrides.items()} for route in routes]
    found = {}
    for name in sorted(set().union(*own)):
        group, _, key = name.partition(".")
        texts = dict.fromkeys(each.get(name) for each in own)
        used = (settings if text is None else settings_for(settings, {name: text}) for text in texts)
        values = (getattr(s, key) if group == "run" else s.perturbation_levels.get(key, 0.0) for s in used)
        found[name] = list(dict.fromkeys(values))
    return found


def departures(settings: Settings, routes: Sequence[RouteSpec], is_search: bool = False) -> list[str]:
    own = sorted({name for route in routes for name in route.overrides} - settings.grid.keys())
    is_hosted = any(route.hosted for route in routes)
    values = overridden(settings, routes)
    has_traffic = any(values.get("run.traffic", [settings.traffic]))
    levels = {f"perturb.{name}": [level] for name, level in settings.perturbation_levels.items()} | values
    has_faults = any(any(each) for name, each in levels.items() if name.startswith("perturb."))
    found = {
        "ScenarioRunner's criteria judged it, and no benchmark's.": is_hosted,
        "There is no background traffic.": not (has_traffic or is_hosted),
        f"It is a {'search' if is_search else 'sweep'} over {', '.join(settings.grid)}.": bool(settings.vary),
        f"Some routes have their own {', '.join(own)}, which their notes give.": bool(own),
        "The official rules have no sensor faults.": has_faults,
        "These Leaderboard 1.0 routes have no scenarios, since --scenarios was not given.": (
            not settings.scenarios and any(route.is_1_0 and not route.scenarios for route in routes)
        ),
        "Some scenarios set parameters that ScenarioRunner ignores.": any(map(parameter_departures, routes)),
    }
    return [text for text, holds in found.items() if holds]


def digests(settings: Settings, towns: Iterable[str]) -> dict[str, str]:
    files = {name: path for name in FILE_SETTINGS if (path := getattr(settings, name))}
    known = town_files(settings.maps)
    found = {
        name: (routes_digest if name == "route_file" else file_digest)(path) for name, path in files.items()
    }
    return found | {f"town {town}": town_digest(known[town]) for town in sorted(towns) if town in known}


def check_same(saved: RunManifest, wanted: RunManifest, folder: Path) -> None:
    _check_team(saved.team, wanted.team, folder)
    if bool(saved.search) != bool(wanted.search):
        raise InputError(f"{folder} holds {'a' if saved.search else 'no'} search. {ADVICE.format('command')}")
    earlier = Settings().model_dump(mode="json") | saved.settings
    for name, value in wanted.settings.items():
        if earlier[name] != value and name not in {*free_settings(earlier), *FILE_SETTINGS, "maps", "routes"}:
            raise InputError(
                f"{folder} holds a run with {flag(name)} {show(earlier[name])}, not {show(value)}. "
                + ADVICE.format("settings")
            )
    if saved.routes != wanted.routes:
        raise InputError(f"{folder} holds a run of other routes. {ADVICE.format('routes')}")
    # A file that only one of the two names is a difference too.
    absent = dict.fromkeys(FILE_SETTINGS if saved.sha256 else (), "")
    before, now = absent | saved.sha256, absent | wanted.sha256
    for name in FILE_SETTINGS:
        if before.get(name) and now[name] and before[name] != now[name]:
            paths = wanted.settings[name]
            raise InputError(
                f"{folder} holds a run with another {name.removesuffix('_file')} file than "
                f"{paths if isinstance(paths, str) else listed(paths)}, or with an earlier text of it. "
                + ADVICE.format("code and files")
            )
    check_files(before, now, folder)


def check_files(before: Mapping[str, str], now: Mapping[str, str], folder: Path) -> None:
    if changed := changed_file(before, now):
        raise InputError(f"{folder} holds a run with another {changed}. {ADVICE.format('code and files')}")


def changed_file(before: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    for name in [name for name in now if name in before]:
        if before[name] != now[name]:
            is_input = name in FILE_SETTINGS or name.startswith("town ")
            return f"{name.removesuffix('_file')} file" if is_input else f"version of the {name}"
    return None


def check_worker(saved: RunManifest, ready: Ready, folder: Path) -> None:
    # Release 0.1.0 recorded no digest that would tell its bundled driver from this one.
    if saved.policy.get("adapter") == "bundled" and not saved.driver_sha256:
        raise InputError(
            f"{folder} was begun with the bundled driver of release 0.1.0, and this release has another. "
            "Finish it with that release, or choose a new --out."
        )
    now = with_worker(saved, ready)
    if saved.rig != now.rig:
        raise InputError(f"{folder} holds a run with another rig. {ADVICE.format('rig')}")
    # A later release may record more of a policy.
    policy = {name: value for name, value in now.policy.items() if name in saved.policy}
    # A hosted agent, or a user's node, may read sensors that a new worker does not know of yet.
    settings = saved.settings
    is_ours = settings.get("driver", "agent") == "agent" and not (
        settings.get("agent") or saved.replaced_nodes
    )
    for name, before, after in (
        ("simulator", saved.simulator, now.simulator),
        ("policy", saved.policy, policy),
        ("privilege", saved.privileged, now.privileged if is_ours else saved.privileged),
        ("set of tools", _tools(saved), _tools(now)),
    ):
        if before != after:
            raise InputError(
                f"{folder} holds a run whose {name} is {show(before)}, and here it is {show(after)}. "
                + ADVICE.format(name)
            )


def _absolute(paths: Path | tuple[Path, ...]) -> Path | tuple[Path, ...]:
    return paths.absolute() if isinstance(paths, Path) else tuple(path.absolute() for path in paths)


def _route_digest(route: RouteSpec) -> tuple[str, str]:
    """The digest of a route's scenarios and weather, under a name that tells it from another with its id."""
    overrides = sorted(route.overrides.items())
    if hosted := route.hosted:
        text = repr((hosted.digest, hosted.town, sorted(hosted.values.items()), route.weathers, *overrides))
        return f"scenario {route.id}, with its catalogues", hashlib.sha256(text.encode()).hexdigest()
    scenarios = [(spec.type, spec.trigger_m, sorted(spec.parameters.items())) for spec in route.scenarios]
    place, conditions = (
        hashlib.sha256(repr(part).encode()).hexdigest()
        for part in ((route.town, route.keypoints_m), (scenarios, route.weathers, *overrides))
    )
    return f"scenarios and weather of route {route.id} at {place[:6]}", conditions


def _check_team(before: Json | None, now: Json | None, folder: Path) -> None:
    if before == now:
        return
    if not (before and now):
        command = "team" if before else "run"
        raise InputError(f"{folder} was written by `driveagent {command}`. {ADVICE.format('command')}")
    saved, wanted = team_conditions(before), team_conditions(now)
    name = next((name for name in wanted if saved.get(name) != wanted[name]), None)
    if name and name.startswith("--"):
        other = f"{name} {show(saved.get(name))}, not {wanted[name]}"
    else:
        other = "another suite" + (f": see {name}" if name else "")
    raise InputError(f"{folder} holds a run with {other}. {ADVICE.format('settings')}")


def _tools(run: RunManifest) -> list[str]:
    """The tools to compare between workers. The wording of why one is not offered may vary."""
    return sorted(f"{tool.name} ({tool.provider})" for tool in run.tools if not tool.problem)


def _versions() -> dict[str, str]:
    found = {
        "driveagent_ros": __version__,
        "source": package_digest()[:12],
        "python": platform.python_version(),
    }
    for package in ("carla", "torch", "transformers"):
        with contextlib.suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
