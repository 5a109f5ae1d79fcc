"""Routes that differ in a scenario's parameter, the weather, a sensor fault or a setting, as in a sweep."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import ValidationError

from driveagent_ros.core import perturbations
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import explain
from driveagent_ros.core.settings import Settings
from driveagent_ros.scenarios.parameter_values import with_parameters
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.weather_values import weather_value

MAX_DRIVES = 10_000
SEPARATOR = "~"
GROUPS = ("scenario", "weather", "perturb", "run")
# A worker loads its policy once, so only what an episode reads can differ from drive to drive.
RUN_SETTINGS = ("latency", "decide_every", "traffic", "seed")
Values = Mapping[str, str]


def in_grid(routes: Sequence[RouteSpec], settings: Settings) -> list[RouteSpec]:
    """Each route with each combination of the values that the settings vary."""
    if not (grid := settings.grid):
        return list(routes)
    drives = len(routes) * settings.repetitions * math.prod(map(len, grid.values()))
    if drives > MAX_DRIVES:
        raise InputError(f"This sweep has {drives:,} drives, and the limit is {MAX_DRIVES:,}.")
    for name, values in grid.items():
        if len(values) == 1 and ".." in values[0]:
            raise InputError(f"A sweep takes a list of values, as in {name}=1,2,3, and no range.")
        if len(set(values)) < len(values) or not all(values):
            raise InputError(f"--vary {name} has a value that is empty, or is given twice.")
    cells = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    for cell in cells:
        settings_for(settings, cell)
    return [varied(route, cell, number) for route in routes for number, cell in enumerate(cells, start=1)]


def varied(route: RouteSpec, values: Values, number: int) -> RouteSpec:
    """The route with those values, under its id and that number."""
    weather = {name: weather_value(name, value) for name, value in _group(values, "weather").items()}
    if parameters := _group(values, "scenario"):
        route = with_parameters(route, parameters)
    return replace(
        route,
        id=f"{route.id}{SEPARATOR}{number}",
        weathers=tuple((percentage, fields | weather) for percentage, fields in route.weathers),
        variation={**route.variation, **values},
    )


def settings_for(settings: Settings, values: Values) -> Settings:
    """The settings of a drive that has those values."""
    if not values:
        return settings
    changes = _group(values, "run")
    if unknown := changes.keys() - set(RUN_SETTINGS):
        raise InputError(
            f"run.{min(unknown)} cannot be varied. Those that can are {', '.join(RUN_SETTINGS)}."
        )
    if "latency" in changes and ("realtime" in (changes["latency"], settings.latency) or settings.agent):
        raise InputError("run.latency cannot be varied in real time, nor for a hosted agent.")
    try:
        checked = Settings.model_validate(changes).model_dump(include=set(changes))
    except ValidationError as error:
        raise InputError(f"run.{explain(error)}.") from error
    levels = perturbations.as_setting({**settings.perturbation_levels, **_group(values, "perturb")})
    return settings.model_copy(update=checked | {"perturb": levels})


def values_of(settings: Settings) -> dict[str, str]:
    """The settings that are not at their defaults, and that a route can hold as its own."""
    changed = settings.model_dump(mode="json", include=set(RUN_SETTINGS), exclude_defaults=True)
    return {
        **{f"run.{name}": str(value).lower() for name, value in changed.items() if value != "realtime"},
        **{f"perturb.{name}": str(level) for name, level in settings.perturbation_levels.items()},
    }


def _group(values: Values, wanted: str) -> dict[str, str]:
    found = {}
    for name, value in values.items():
        group, dot, rest = name.partition(".")
        if not dot or group not in GROUPS:
            raise InputError(
                f"--vary cannot take {name!r}: a name starts with {'., '.join(GROUPS)}., "
                "as in scenario.walker_speed."
            )
        if group == wanted:
            found[rest.replace("-", "_")] = value
    return found
