"""What a search has found: `search.json`, and a route file for each kind of failure."""

import json
import shlex
from dataclasses import replace
from urllib.parse import urlencode

from pydantic import BaseModel

from driveagent_ros.core.files import write_text
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.store import RunStore
from driveagent_ros.runlog.caveats import without_lower_bounds
from driveagent_ros.runlog.conditions import flag, free_settings, show
from driveagent_ros.scenarios.hosted.writer import hosted_xml, written_settings
from driveagent_ros.scenarios.parameter_check import parameter_departures
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.route_writer import route_xml
from driveagent_ros.scenarios.variations import Values, settings_for, values_of
from driveagent_ros.testing.search import RouteSearch, Search
from driveagent_ros.testing.shrinking import Failure
from driveagent_ros.testing.sweep import typed

SEARCH, FAILURES_DIR, EXPERT_DIR = "search.json", "failures", "expert"
# The failure's file has taken the place of these.
NOT_REPEATED = {"route_file", "routes", "town", "vary"}
JsonValues = dict[str, float | str]


class FirstFound(BaseModel):
    """A failure as the sampler came upon it."""

    drive: str
    number: int
    values: JsonValues
    length_m: float | None
    scenarios: int


class FoundFailure(BaseModel):
    """A group of alike failures, and its shrunk case."""

    route: str
    kind: str
    other: str | None
    values: JsonValues
    changed: list[str]
    """The names whose values differ from the route's own."""
    route_file: str
    command: str
    infractions: dict[str, int]
    score: float
    length_m: float | None
    """None for a hosted scenario, whose route is only a line for the ego to follow."""
    scenarios: int
    traffic: bool
    is_shrunk: bool
    drive: str
    report: str
    expert_report: str
    first: FirstFound
    alike: list[str]
    caveats: list[str]
    """On taking the file to ScenarioRunner."""


class NearMiss(BaseModel):
    """The drive of a route that came nearest to failing, and did not."""

    route: str
    drive: str
    values: JsonValues
    min_ttc_s: float | None
    min_gap_m: float | None


class SearchResult(BaseModel):
    drives: int
    """Those of the driver under test, which the budget counts."""
    budget: int
    shrinking_drives: int
    expert_drives: int
    failures: list[FoundFailure]
    left_out: list[str]
    """The sampler's drives in which the expert failed too."""
    unstaged: list[str]
    near_misses: list[NearMiss]
    untested: list[str]
    """The routes of which no drive has a score."""
    fault: str | None
    """What has stopped the search short."""
    caveats: list[str]
    report: str


def write_result(search: Search, store: RunStore, budget: int, fault: str | None = None) -> SearchResult:
    explored = [driven for route in search.routes for driven in route.explored]
    numbers = {driven.route.id: number for number, driven in enumerate(search.drives, start=1)}
    groups = [(route, failure) for route in search.routes for failure in route.failures.values()]
    groups.sort(key=lambda group: numbers[group[1].first.route.id])
    result = SearchResult(
        drives=len(search.drives),
        budget=budget,
        shrinking_drives=len(search.drives) - sum(route.sampled_drives for route in search.routes),
        expert_drives=search.expert_drives,
        failures=[
            _write_failure(route, failure, store, place, numbers[failure.first.route.id])
            for place, (route, failure) in enumerate(groups, start=1)
        ],
        left_out=[driven.route.id for driven in explored if driven.is_excused],
        unstaged=[driven.route.id for driven in explored if not driven.outcome],
        near_misses=[miss for route in search.routes if not route.failures and (miss := _near_miss(route))],
        untested=[r.space.route.id for r in search.routes if not any(each.outcome for each in r.explored)],
        fault=fault,
        caveats=without_lower_bounds(store.caveats),
        report=str(store.folder / "report.html"),
    )
    write_text(store.folder / SEARCH, result.model_dump_json(indent=2) + "\n")
    return result


def _write_failure(
    route: RouteSearch, failure: Failure, store: RunStore, place: int, number: int
) -> FoundFailure:
    first, smallest = failure.first, failure.smallest
    assert first.outcome and smallest.outcome and smallest.failure
    hosted, flags = smallest.route.hosted, run_flags(store.settings)
    path = store.folder / FAILURES_DIR / f"{place}.{'xosc' if hosted and hosted.is_openscenario else 'xml'}"
    path.parent.mkdir(exist_ok=True)
    kept = _with_settings(smallest.route, store.settings)
    write_text(path, hosted_xml(kept, path.parent) if hosted else route_xml(kept))
    fragment = urlencode({"route": smallest.route.id})
    caveats = parameter_departures(smallest.route)
    if names := ", ".join(written_settings(kept) if hosted else kept.overrides):
        caveats.append(f"The file sets {names} for `driveagent run`. ScenarioRunner would ignore that.")
    return FoundFailure(
        route=route.space.route.id,
        kind=smallest.failure.infraction,
        other=smallest.failure.other,
        values=_as_json(smallest.case.values),
        changed=list(route.space.changes(smallest.case.values, smallest.case.route)),
        route_file=str(path),
        command=store.redact(shlex.join(["driveagent", "run", str(path), *flags])),
        infractions=smallest.outcome.infractions,
        score=smallest.outcome.score,
        length_m=None if hosted else round(smallest.outcome.line.length_m, 1),
        scenarios=len(smallest.route.scenario_types),
        traffic=settings_for(store.settings, smallest.route.overrides).traffic,
        is_shrunk=failure.is_shrunk,
        drive=smallest.route.id,
        report=f"{store.folder / 'report.html'}#{fragment}",
        expert_report=f"{store.folder / EXPERT_DIR / 'report.html'}#{fragment}",
        first=FirstFound(
            drive=first.route.id,
            number=number,
            values=_as_json(first.case.values),
            length_m=None if hosted else round(first.outcome.line.length_m, 1),
            scenarios=len(first.route.scenario_types),
        ),
        alike=[each.route.id for each in failure.alike],
        caveats=caveats,
    )


def _with_settings(route: RouteSpec, settings: Settings) -> RouteSpec:
    """The route with what the search's flags set, without which it might pass a gate that it should fail."""
    own = {name.replace("-", "_") for name in route.variation}
    given = {name: text for name, text in values_of(settings).items() if name not in own}
    return replace(route, variation={**route.variation, **given})


def run_flags(settings: Settings) -> list[str]:
    """The flags with which `driveagent run` drives a failure's file as the search did."""
    given, defaults = settings.model_dump(mode="json"), Settings().model_dump(mode="json")
    left_out = NOT_REPEATED | free_settings(given) - {"carla", "carla_command"}
    flags = []
    for name, value in given.items():
        if name in left_out or value == defaults[name]:
            continue
        if name in ("policy_arg", "perturb"):
            flags += [f"{flag(name)}={key}={each}" for key, each in json.loads(value).items()]
        elif isinstance(value, bool):
            flags.append(flag(name if value else f"no_{name}"))
        else:
            flags.append(f"{flag(name)}={show(value)}")
    return flags


def _near_miss(route: RouteSearch) -> NearMiss | None:
    passed = [(each, each.outcome) for each in route.explored if each.outcome and not each.outcome.kind]
    if not passed:
        return None
    driven, outcome = min(passed, key=lambda pair: pair[1].margin)
    return NearMiss(
        route=route.space.route.id,
        drive=driven.route.id,
        values=_as_json(driven.case.values),
        min_ttc_s=outcome.min_ttc_s,
        min_gap_m=outcome.min_gap_m,
    )


def _as_json(values: Values) -> JsonValues:
    return {name: typed(value) for name, value in values.items()}
