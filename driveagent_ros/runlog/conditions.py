"""The conditions of a run: all that must be alike before two runs' scores are of one experiment."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from driveagent_ros.core.rig import DEFAULT_RIG
from driveagent_ros.core.settings import Settings
from driveagent_ros.runlog.schema import RunManifest

# These say where and how patiently a run is made, and change no drive.
FREE_SETTINGS = {
    *("out", "live", "carla", "carla_command", "workers", "ray", "worker_cpus", "worker_gpus"),
    *("tries", "hang_timeout_s", "start_timeout_s", "policy_timeout_s"),
    *("model_timeout_s", "model_retries", "tool_timeout_s"),
}
# These are compared by what they hold, so the files may move.
FILE_SETTINGS = ("route_file", "scenarios", "prompt", "agent", "rig")
# These choose the routes, or what is recorded of them.
_NOT_CONDITIONS = {
    *("version", "route_file", "routes", "town", "maps", "repetitions", "rules"),
    *("transport", "start_nodes", "ros_args", "viewer_every", "pictures", "lessons", "video", "bag"),
}
SERVER = "model server"
# Shards and repetitions of one experiment may differ in these.
MAY_VARY = {"--seed", "--device", SERVER}
MAX_SHOWN_CHARACTERS, MAX_NAMED = 80, 20


def free_settings(settings: Mapping[str, Any]) -> set[str]:
    """The settings that may differ between two runs of one experiment."""
    return FREE_SETTINGS | ({"command_timeout_s"} if settings["driver"] == "agent" else set())


def conditions(run: RunManifest) -> dict[str, str]:
    settings = Settings().model_dump(mode="json") | run.settings
    settings |= {name: "given" for name in FILE_SETTINGS if settings[name]}
    details = dict(run.policy)
    # What a setting came to, such as the model that `auto` chose, says more than the setting.
    settings |= {name: details.pop(name) for name in [*details] if name in settings}
    found = {"simulator": run.simulator, "policy": details.pop("name", "")}
    if settings["served_model"] and "://" in settings["model"]:
        found[SERVER], settings["model"] = settings["model"], "served"
    ignored = _NOT_CONDITIONS | free_settings(settings)
    found |= {flag(name): show(value) for name, value in settings.items() if name not in ignored}
    del found["--policy"]
    rig_digest = hashlib.sha256(run.rig.model_dump_json(exclude={"left_out"}).encode()).hexdigest()[:12]
    # A policy may declare the rig, and two files may hold the same one.
    del found["--rig"]
    found["the rig"] = (
        "default" if run.rig == DEFAULT_RIG else f"{rig_digest}, with {', '.join(run.rig.everything)}"
    )
    if run.replaced_nodes:
        found["replaced nodes"] = ", ".join(run.replaced_nodes)
    found["tools offered"] = ", ".join(tool.name for tool in run.tools if not tool.problem) or "none"
    digests = {name: digest[:12] for name, digest in (run.sha256 | run.driver_sha256).items() if digest}
    digests = {name: digest for name, digest in digests.items() if name not in ("route_file", "rig")}
    team = team_conditions(run.team or {})
    team.pop("--seeds", None)
    return found | details | team | {f"contents of {name}": digest for name, digest in digests.items()}


def team_conditions(team: Mapping[str, Any]) -> dict[str, str]:
    """A team's flags and the parts of its suite. The layouts are long, so a digest stands for them."""
    suite = dict(team.get("suite", {}))
    if "layouts" in suite:
        suite["layouts"] = hashlib.sha256(show(suite["layouts"]).encode()).hexdigest()[:12]
    flags = {flag(name): show(value) for name, value in team.items() if name != "suite"}
    return {f"the suite's {name}": show(value) for name, value in suite.items()} | flags


def differences(a: Mapping[str, str], b: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """The conditions in which two runs differ. One that only a single run records is no difference."""
    return {name: (a[name], b[name]) for name in a if name in b and a[name] != b[name]}


def in_words(found: Mapping[str, tuple[str, str]]) -> str:
    named = [f"{name} ({_short(a)} and {_short(b)})" for name, (a, b) in found.items()]
    more = [f"{len(named) - MAX_NAMED} more"] if len(named) > MAX_NAMED else []
    return "; ".join([*named[:MAX_NAMED], *more])


def flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def show(value: Any) -> str:
    return value if isinstance(value, str) else "unset" if value is None else json.dumps(value)


def _short(text: str) -> str:
    return text if len(text) <= MAX_SHOWN_CHARACTERS else f"{text[:MAX_SHOWN_CHARACTERS]}..."
