"""`run.json`: what a run is, and whether another command is the same run."""

import contextlib
import hashlib
import json
import platform
from collections.abc import Iterable, Sequence
from datetime import datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from driveagent_ros import __version__
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.core.run_folder import FORMAT_VERSION
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import town_files
from driveagent_ros.harness.news import Ready
from driveagent_ros.scenarios.route_file import RouteSpec

Json = dict[str, Any]
# These say where and how patiently a run is made, and change no drive.
FREE = {
    *("out", "carla", "carla_command", "workers", "ray", "worker_cpus", "worker_gpus"),
    *("tries", "hang_timeout_s", "start_timeout_s"),
}
# These are compared by what they hold, so the files may move.
FILES = ("route_file", "scenarios", "prompt", "agent")
ADVICE = "Results are never overwritten or mixed: go on with the same {}, or choose a new --out."


def describe(settings: Settings, routes: Sequence[RouteSpec]) -> Json:
    paths = {name: path.absolute() for name in (*FILES, "maps") if (path := getattr(settings, name))}
    return {
        "format_version": FORMAT_VERSION,
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "rules": settings.rules_name,
        "seed": settings.seed,
        "latency": settings.latency,
        "routes": [route.id for route in routes],
        "repetitions": settings.repetitions,
        "settings": settings.model_copy(update=paths).model_dump(mode="json"),
        "sha256": digests(settings, {route.town for route in routes}),
        "versions": _versions(),
    }


def crew(ready: Ready) -> Json:
    """What is known only once a worker is up."""
    profile = ready.profile
    return {
        "simulator": ready.simulator,
        "privileged": list(profile.privileged),
        "policy": {"name": profile.policy, **profile.details},
        "tools": [offer.model_dump(exclude={"version"}) for offer in profile.tools],
        "sensors": ["carla_camera"] * len(VIEWS) * profile.needs_views + ["carla_speedometer"],
    }


def departures(settings: Settings) -> list[str]:
    return [] if settings.traffic else ["There is no background traffic."]


def digests(settings: Settings, towns: Iterable[str]) -> dict[str, str]:
    files = {name: path for name in FILES if (path := getattr(settings, name))}
    known = town_files(settings.maps)
    files |= {f"town {town}": known[town] for town in sorted(towns) if town in known}
    return {name: _digest(path) for name, path in files.items()}


def check_same(saved: Json, wanted: Json, folder: Path) -> None:
    _check_team(saved.get("team"), wanted.get("team"), folder)
    defaults = Settings.model_validate({}).model_dump(mode="json")
    for name, value in wanted["settings"].items():
        before = saved["settings"].get(name, defaults[name])
        if before != value and name not in {*FREE, *FILES, "maps", "routes"}:
            raise InputError(
                f"{folder} holds a run with --{name.replace('_', '-')} {_show(before)}, not {_show(value)}. "
                + ADVICE.format("settings")
            )
    if saved["routes"] != wanted["routes"]:
        raise InputError(f"{folder} holds a run of other routes. {ADVICE.format('routes')}")
    if changed := changed_file(saved, wanted["sha256"]):
        raise InputError(f"{folder} holds a run with another {changed}. {ADVICE.format('files')}")


def _check_team(before: Json | None, now: Json | None, folder: Path) -> None:
    if before == now:
        return
    if not (isinstance(before, dict) and now):
        command = "team" if before else "run"
        raise InputError(f"{folder} was written by `driveagent {command}`. {ADVICE.format('command')}")
    name = next((name for name in now if before.get(name) != now[name]), "suite")
    other = (
        "another suite" if name == "suite" else f"--{name} {_show(before.get(name))}, not {_show(now[name])}"
    )
    raise InputError(f"{folder} holds a run with {other}. {ADVICE.format('settings')}")


def changed_file(saved: Json, now: dict[str, str]) -> str | None:
    before = saved.get("sha256", {})
    names = (name for name in sorted({*before, *now}) if before.get(name) != now.get(name))
    return next((f"{name.removesuffix('_file')} file" for name in names), None)


def check_crew(run: Json, ready: Ready, folder: Path) -> None:
    for name, value in crew(ready).items():
        if _essence(run[name]) != _essence(value):
            raise InputError(
                f"{folder} holds a run whose {name} is {_show(run[name])}, and here it is {_show(value)}. "
                + ADVICE.format(name)
            )


def _essence(value: Any) -> Any:
    """A tool that is not offered is not offered, whatever words the hub had for it this time."""
    if isinstance(value, list) and all(isinstance(offer, dict) for offer in value):
        return sorted((offer["name"], offer["provider"], bool(offer["problem"])) for offer in value)
    return value


def _show(value: Any) -> str:
    return value if isinstance(value, str) else "unset" if value is None else json.dumps(value)


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return digest.hexdigest()


def _versions() -> dict[str, str]:
    found = {"driveagent_ros": __version__, "python": platform.python_version()}
    for package in ("carla", "torch", "transformers"):
        with contextlib.suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
