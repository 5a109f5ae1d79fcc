"""Flags and the settings file. Both come from the one description in `Settings`."""

import difflib
import inspect
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import typer
from pydantic import ValidationError

from driveagent_ros.core.documents import parse_yaml
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import MAX_TYPED_BYTES, read_limited
from driveagent_ros.core.record import Record, explain
from driveagent_ros.core.settings import Settings, TeamSettings

Command = Callable[..., None]
R = TypeVar("R", bound=Record)
LISTS = ("routes", "extra_tools", "carla")
FIRST = ("routes", "scenarios", "maps", "carla", "policy", "policy_arg", "model", "workers", "out")
PATHS = ("route_file", "scenarios", "maps", "prompt", "rig", "agent", "memory", "out")
REPEATED = {"policy_arg": "KEY=VALUE", "perturb": "NAME=LEVEL", "vary": "NAME=A,B,C"}
ROUTES_HELP = "Route files, OpenSCENARIO files or ScenarioRunner's XML files, or folders of them."
METAVARS = {
    "carla": "HOST:PORT",
    "maps": "DIR",
    "out": "DIR",
    "prompt": "FILE",
    "rig": "FILE",
    "latency": "MODE|SECONDS",
    "carla_command": "COMMAND",
    "ray": "ADDRESS",
    "stop_stuck": "SECONDS",
}


def with_settings(command: Command) -> Command:
    """Give a command `config`, a flag for each setting, and its own flags. One that is left out is None."""
    fields = Settings.model_fields
    own = {p.name: p.annotation for p in inspect.signature(command).parameters.values() if p.default is None}
    routes = typer.Argument(metavar="[ROUTES]...", help=f"{ROUTES_HELP} A bundled route if left out.")
    config = typer.Option(metavar="FILE.yaml", help="Settings by these flags' names. Flags win.")
    kinds = {"route_file": Annotated[list[str] | None, routes], "config": Annotated[Path | None, config]}
    shared = _flags(fields.keys() - {"version", "route_file", "vary", *own})
    return _with_parameters(command, [], kinds | own | shared)


def with_some_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command a flag for each of these settings, after its own parameters."""

    def decorate(command: Command) -> Command:
        own = [
            each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD
        ]
        return _with_parameters(command, own, _flags(names))

    return decorate


def _flags(names: Collection[str]) -> dict[str, Any]:
    fields, kinds = Settings.model_fields, dict[str, Any]()
    for name in dict.fromkeys([*FIRST, *reversed(fields)]):
        if name not in names:
            continue
        field = fields[name]
        text = (
            field.description if field.default is None else f"{field.description}  [default: {field.default}]"
        )
        if name in REPEATED:
            kinds[name] = Annotated[list[str] | None, typer.Option(help=text, metavar=REPEATED[name])]
        elif field.annotation is bool:
            kinds[name] = Annotated[bool | None, typer.Option(help=text)]
        else:
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            metavar = "|".join(choices) or METAVARS.get(name, "VALUE")
            kinds[name] = Annotated[str | None, typer.Option(help=text, metavar=metavar)]
    return kinds


def _with_parameters(command: Command, own: list[inspect.Parameter], kinds: dict[str, Any]) -> Command:
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in kinds.items()]
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
    return command


def resolve(config: Path | None, flags: dict[str, Any]) -> Settings:
    return validated(Settings, read_settings_file(config), flags, config)


def validated(kind: type[R], saved: dict[str, Any], flags: dict[str, Any], config: Path | None) -> R:
    """Settings from flags and a file. Flags win, and one that was left out is None or empty."""
    given = {name: value for name, value in flags.items() if value not in (None, [], ())}
    try:
        return kind.model_validate(saved | given)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        if name in given:
            raise InputError(f"--{name.replace('_', '-')}{explain(error).removeprefix(name)}.") from error
        known = [*Settings.model_fields, *TeamSettings.model_fields]
        alike = [] if name in known else difflib.get_close_matches(name, known, n=1, cutoff=0.8)
        hint = f" Did you mean {alike[0]}?" if alike else ""
        raise InputError(f"In {config}, {explain(error)}.{hint}") from error


def read_settings_file(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    data = read_limited(path.expanduser(), "settings file", MAX_TYPED_BYTES)
    document = parse_yaml(data, path, typed_under=("request_fields", "request-fields", "--request-fields"))
    if not isinstance(document, dict | None):
        raise InputError(f"{path} must hold one setting a line, such as `policy: expert`.")
    settings: dict[str, Any] = {}
    for key, value in (document or {}).items():
        name = key.lstrip("-").replace("-", "_")
        if name in settings:
            raise InputError(f"{path}: {name} is set twice.")
        is_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
        if is_list and name == "route_file":
            settings[name] = [_path_beside(path, name, item) for item in value]
            continue
        if is_list and name in LISTS:
            value = ",".join(value)
        if isinstance(value, list | dict) and name not in ("request_fields", *REPEATED):
            raise InputError(f"{path}: {name} takes a single value.")
        settings[name] = _path_beside(path, name, value) if name in PATHS and value else value
    if settings.get("version") == "1":
        settings["version"] = 1
    return {name: value for name, value in settings.items() if value is not None}


def _path_beside(settings_file: Path, name: str, value: str) -> Path:
    # In double quotes, the backslashes of a Windows path are escapes.
    if re.search(r"[\x00-\x1f\ud800-\udfff]", value):
        raise InputError(f"{settings_file}: {name} cannot be {value!r}, which is no path.")
    try:
        return settings_file.expanduser().parent / Path(value).expanduser()
    except RuntimeError as error:
        raise InputError(f"{settings_file}: {value} begins with no user's home folder.") from error
