"""Leaderboard 1.0's scenario file, which lists triggers by town, and the choice among them for a route."""

import dataclasses
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, FailFast, Field, ValidationError

from driveagent_ros.core.actions import Direction
from driveagent_ros.core.documents import parse_json
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import read_limited
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.record import explain
from driveagent_ros.core.towns import town_name
from driveagent_ros.scenarios.route_file import MAX_MAGNITUDE, RouteSpec, ScenarioSpec
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.lane_paths import next_junction, turn_deg

SAME_PLACE_M = 2.0
SAME_WAY_DEG = 10.0
# The official evaluator's, whatever the run's seed.
SEED = 0
MAX_TRIGGERS = 20_000
MAX_OTHER_ACTORS = 100
# These types count only where the route goes one of these ways at its next junction.
TURNS_BY_TYPE: dict[str, set[Direction | None]] = {
    "Scenario4": {Direction.LEFT, Direction.RIGHT},
    "Scenario7": {Direction.LEFT, Direction.STRAIGHT, Direction.RIGHT},
    "Scenario8": {Direction.LEFT},
    "Scenario9": {Direction.RIGHT},
}
Number = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]


class _Place(BaseModel):
    x: Number
    y: Number
    z: Number
    yaw: Number

    @property
    def position_m(self) -> Vec:
        return self.x, self.y, self.z


class _Event(BaseModel):
    transform: _Place
    other_actors: dict[str, Annotated[list[_Place], FailFast()]] | None = None

    @property
    def other_actors_m(self) -> tuple[Vec, ...]:
        return tuple(place.position_m for side in (self.other_actors or {}).values() for place in side)


class _Entry(BaseModel):
    scenario_type: str
    available_event_configurations: Annotated[list[_Event], FailFast()]


class _ScenarioFile(BaseModel):
    available_scenarios: Annotated[list[dict[str, Annotated[list[_Entry], FailFast()]]], FailFast()]


def with_candidates(routes: Sequence[RouteSpec], path: Path) -> list[RouteSpec]:
    """The routes, each with the scenarios that the file lists for its town."""
    by_town = _read(path)
    for route in routes:
        if not route.is_1_0:
            raise InputError(f"{route.source}: --scenarios is for 1.0 routes, and a 2.x route has its own.")
    towns = sorted({route.town for route in routes})
    if towns and not any(by_town.get(town) for town in towns):
        listed = ", ".join(sorted(town for town, specs in by_town.items() if specs)) or "no town"
        raise InputError(
            f"{path} has no scenario for {' or '.join(towns)}. It has scenarios for {listed}. "
            "Give another file, or leave out --scenarios to drive without any."
        )
    return [_with_those_of_its_town(route, by_town.get(route.town, ()), path) for route in routes]


def _with_those_of_its_town(route: RouteSpec, specs: tuple[ScenarioSpec, ...], path: Path) -> RouteSpec:
    notes = () if specs else (f"{path} has no scenario for {route.town}, so route {route.id} has none.",)
    return dataclasses.replace(route, candidates=specs, file_warnings=(*route.file_warnings, *notes))


def choose_scenarios(route: RouteSpec, dense_route: DenseRoute) -> RouteSpec:
    """Picks one scenario at each trigger: the highest-numbered, or a random one if its room is taken."""
    groups: list[list[ScenarioSpec]] = []
    for spec in _on_route(route.candidates, dense_route):
        if group := next((group for group in groups if _same_trigger(group[0], spec)), None):
            group.append(spec)
        else:
            groups.append([spec])
    rng, chosen = np.random.RandomState(SEED), list[ScenarioSpec]()
    for group in groups:
        spec = max(reversed(group), key=lambda spec: int(re.sub(r"\D", "", spec.type)[:9] or -1))
        group.remove(spec)
        while group and _overlaps(spec, chosen):
            spec = group.pop(rng.choice(len(group)))
        if not _overlaps(spec, chosen):
            chosen.append(spec)
    return dataclasses.replace(route, scenarios=(*route.scenarios, *chosen), candidates=())


def _read(path: Path) -> dict[str, tuple[ScenarioSpec, ...]]:
    try:
        document = _ScenarioFile.model_validate(parse_json(read_limited(path, "scenario file"), path))
    except ValidationError as error:
        raise InputError(f"{path} is not a Leaderboard 1.0 scenario file: {explain(error)[:300]}.") from error
    by_town: dict[str, tuple[ScenarioSpec, ...]] = {}
    for town, entries in itertools.chain.from_iterable(part.items() for part in document.available_scenarios):
        if town_name(town) in by_town:
            raise InputError(f"{path} lists {town_name(town)} twice. Join the two lists.")
        events = [event for entry in entries for event in entry.available_event_configurations]
        if len(events) > MAX_TRIGGERS:
            raise InputError(f"{path}, {town}: more triggers than the limit of {MAX_TRIGGERS:,}.")
        if any(len(event.other_actors_m) > MAX_OTHER_ACTORS for event in events):
            raise InputError(
                f"{path}, {town}: a trigger has more actors than the limit of {MAX_OTHER_ACTORS}."
            )
        by_town[town_name(town)] = tuple(
            ScenarioSpec(
                name=f"{entry.scenario_type}_{number}",
                type=entry.scenario_type,
                trigger_m=event.transform.position_m,
                trigger_yaw_deg=event.transform.yaw,
                source=f"{path}, {town}",
                other_actors_m=event.other_actors_m,
            )
            for entry in entries
            for number, event in enumerate(entry.available_event_configurations, start=1)
        )
    return by_town


def _on_route(candidates: Sequence[ScenarioSpec], dense_route: DenseRoute) -> list[ScenarioSpec]:
    points_m = np.array([(p.location.x, p.location.y, p.location.z) for p in dense_route.transforms])
    found = []
    for spec in candidates:
        near = np.flatnonzero(np.linalg.norm(points_m - spec.trigger_m, axis=1) < SAME_PLACE_M)
        index = next((i for i in near if _same_way(dense_route.transforms[i].rotation.yaw, spec)), None)
        turns = TURNS_BY_TYPE.get(spec.type)
        if index is not None and (turns is None or next_turn(dense_route, int(index)) in turns):
            found.append(spec)
    return found


def next_turn(dense_route: DenseRoute, index: int) -> Direction | None:
    """The way that the route goes at the first junction from that point on."""
    if not (span := next_junction(dense_route, index)):
        return None
    first, beyond = (dense_route.waypoints[at] for at in span)
    return Direction.of_turn(-math.radians(turn_deg(first, beyond)))


def _same_way(yaw_deg: float, spec: ScenarioSpec) -> bool:
    return abs(math.remainder(yaw_deg - spec.trigger_yaw_deg, 360)) < SAME_WAY_DEG


def _same_trigger(one: ScenarioSpec, other: ScenarioSpec) -> bool:
    near = math.dist(one.trigger_m[:2], other.trigger_m[:2]) < SAME_PLACE_M
    return near and _same_way(one.trigger_yaw_deg, other)


def _overlaps(spec: ScenarioSpec, chosen: Sequence[ScenarioSpec]) -> bool:
    taken_m = [place_m for other in chosen for place_m in (other.trigger_m, *other.other_actors_m)]
    pairs = itertools.product((spec.trigger_m, *spec.other_actors_m), taken_m)
    return any(math.dist(*pair) < SAME_PLACE_M for pair in pairs)
