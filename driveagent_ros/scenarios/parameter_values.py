"""Copies of a route with other values for its scenarios' parameters."""

import difflib
from collections.abc import Mapping
from dataclasses import replace

from driveagent_ros.core.errors import InputError
from driveagent_ros.scenarios.declared_parameters import DeclaredParameter, declared_parameters
from driveagent_ros.scenarios.hosted.fork_type import ForkScenario
from driveagent_ros.scenarios.parameter_check import parameter_departures, read_parameters
from driveagent_ros.scenarios.registry import scenario_class
from driveagent_ros.scenarios.route_file import RouteSpec, ScenarioSpec


def with_parameters(route: RouteSpec, values: Mapping[str, str]) -> RouteSpec:
    """The route with these values on each scenario whose type has them, and a warning for each departure.

    A range takes `LOW..HIGH`, or one number for both ends. Raises `InputError` for a name that none of the
    route's scenarios has, and for a value that one of them cannot take.
    """
    if route.hosted:
        return replace(route, hosted=route.hosted.with_values(values))
    types = {spec.type for spec in (*route.scenarios, *route.candidates)}
    known = sorted(
        {name for kind in types for name in declared_parameters(kind)}.union(
            *map(_forks_own, route.scenarios)
        )
    )
    for name in values:
        if name not in known:
            alike = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
            hint = f"Did you mean {alike[0]}?" if alike else f"They take {', '.join(known) or 'none'}."
            raise InputError(f"No scenario of route {route.id} has a parameter {name!r}. {hint}")
    varied = replace(
        route,
        scenarios=tuple(_with_values(spec, values) for spec in route.scenarios),
        candidates=tuple(_with_values(spec, values) for spec in route.candidates),
    )
    warnings = *route.file_warnings, *parameter_departures(varied)
    return replace(varied, file_warnings=tuple(dict.fromkeys(warnings)))


def _forks_own(spec: ScenarioSpec) -> set[str]:
    """A fork's type declares no parameters, so those to which the route file gives a value can be varied."""
    is_forks = scenario_class(spec.type) is ForkScenario
    return {name for name, value in spec.parameters.items() if is_forks and isinstance(value, str)}


def _with_values(spec: ScenarioSpec, values: Mapping[str, str]) -> ScenarioSpec:
    declared = declared_parameters(spec.type)
    own = {name: _as_written(declared[name], text) for name, text in values.items() if name in declared}
    own |= {name: values[name].strip() for name in _forks_own(spec) & values.keys()}
    if not own:
        return spec
    # The file's own lines for these names would count as repeats with another value.
    written = tuple(parameter for parameter in spec.written if parameter.name not in own)
    varied = replace(spec, parameters=spec.parameters | own, written=written)
    given = " ".join(f"--vary scenario.{name}={values[name]}" for name in own)
    read_parameters(replace(varied, source=given, written=()), scenario_class(spec.type))
    return varied


def _as_written(parameter: DeclaredParameter, text: str) -> str | dict[str, str]:
    """The value as the reader of route files would give it."""
    if parameter.kind == "point":
        raise InputError(f"{parameter.name} is a point, which only a route file can give.")
    if parameter.kind != "range":
        return text.strip()
    low, dots, high = text.partition("..")
    return {"from": low.strip(), "to": (high if dots else low).strip()}
