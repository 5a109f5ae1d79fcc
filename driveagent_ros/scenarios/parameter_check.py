"""Checks a scenario's parameters in a route file against those that its type has."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pydantic import ValidationError

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import Record, explain
from driveagent_ros.scenarios.declared_parameters import declared_parameters, parameters_of
from driveagent_ros.scenarios.hosted.fork_type import ForkScenario
from driveagent_ros.scenarios.registry import TYPES
from driveagent_ros.scenarios.route_file import RouteSpec, ScenarioSpec
from driveagent_ros.scenarios.spelling import near_miss_of
from driveagent_ros.scenarios.stage import Scenario

# Bench2Drive's and the Leaderboard's own route files give these, and ScenarioRunner reads none of them.
OFFICIALLY_UNUSED = {
    "ControlLoss": {"direction", "distance", "speed"},
    "CrossingBicycleFlow": {"end_actor_flow"},
    "HighwayCutIn": {"end_location"},
    "InterurbanAdvancedActorFlow": {"direction"},
    "StaticCutIn": {"speed"},
}
# The Leaderboard's training routes have a number here, and ScenarioRunner takes it as this value.
OFFICIAL_SLIPS = {("ParkingCutIn", "direction"): "right"}


class UnusedParameter(NamedTuple):
    text: str
    is_official: bool
    """Whether the official files have it too, so that it is no typo."""


def read_parameters(spec: ScenarioSpec, kind: type[Scenario]) -> Record:
    """Returns the validated parameters. Refuses a bad value, a misspelt name and conflicting repeats."""
    used = kind.parameter_names()
    for name in spec.parameters:
        if meant := near_miss_of(name, used):
            raise InputError(f"{_place(spec, name)} is not a parameter. Did you mean <{meant}>?")
    parameters = _validated(spec, kind, spec.parameters)
    last = {parameter.name: parameter for parameter in spec.written}
    for name, value, line in spec.written:
        is_repeated = name in used and value != last[name].value
        if is_repeated and _validated(spec, kind, {**spec.parameters, name: value}) != parameters:
            raise InputError(f"{_place(spec, name)} is also on line {line}, with another value.")
    return parameters


def unused_parameters(spec: ScenarioSpec, kind: type[Scenario]) -> Iterator[UnusedParameter]:
    """The parameters and values that the type does not read. A misspelt name is refused instead."""
    if kind is ForkScenario:  # It is given all of them, and declares none.
        return
    used = kind.parameter_names()
    for name, value in spec.parameters.items():
        # With no line, the official files' many cases of one kind are listed as one.
        unplaced = f"In {spec.type}, <{name}>"
        if (taken := _as_read(spec, name, value)) != value:
            text = f"{unplaced} is {value}, which is read as {taken}, as it is in ScenarioRunner."
            yield UnusedParameter(text, True)
        if name in used or near_miss_of(name, used):
            continue
        start = f"{_place(spec, name)} is unused"
        if name in OFFICIALLY_UNUSED.get(spec.type, ()):
            yield UnusedParameter(f"{unplaced} is unused, as it is in ScenarioRunner.", True)
        elif name == "trigger_point":
            yield UnusedParameter(f"{start}. Only the first one counts.", False)
        else:
            yield UnusedParameter(
                f"{start}. {spec.type} takes {', '.join(sorted(used)) or 'no parameter'}.", False
            )


def parameter_departures(route: RouteSpec) -> list[str]:
    """A sentence for each parameter that the route gives to an official type, and that only we read."""
    given = {
        (spec.type, name): None for spec in (*route.scenarios, *route.candidates) for name in spec.parameters
    }
    return [
        f"In {kind}, <{name}> departs from the official rules: ScenarioRunner would ignore it."
        for kind, name in given
        if kind in TYPES
        and (declared := declared_parameters(kind).get(name))
        and not declared.read_by_scenario_runner
    ]


def _as_read(spec: ScenarioSpec, name: str, value: object) -> object:
    is_number = isinstance(value, str) and value.replace(".", "", 1).isdecimal()
    return OFFICIAL_SLIPS.get((spec.type, name), value) if is_number else value


def _place(spec: ScenarioSpec, name: str) -> str:
    return f"{spec.source_of(name)}: in {spec.name}, <{name}>"


def _validated(spec: ScenarioSpec, kind: type[Scenario], given: Mapping[str, object]) -> Record:
    fields = kind.Parameters.model_fields
    try:
        known = {name: _as_read(spec, name, value) for name, value in given.items() if name in fields}
        return kind.Parameters.model_validate(known)
    except ValidationError as error:
        name = "".join(map(str, error.errors()[0]["loc"][:1]))
        declared = parameters_of(kind).get(name)
        has_range = declared and declared.kind == "number" and declared.maximum is not None
        hint = f" It takes {declared.allowed}." if declared and has_range else ""
        raise InputError(f"{spec.source_of(name)}: in {spec.name}, {explain(error)}.{hint}") from error
