"""What the types declare about their parameters, the command that lists it, and setting them on a route."""

import json
import re
from dataclasses import replace
from typing import Annotated

import pytest
import typer
from pydantic import Field
from typer.testing import CliRunner

from driveagent_ros.cli.scenarios import scenarios
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import Record
from driveagent_ros.scenarios.declared_parameters import declared_parameters
from driveagent_ros.scenarios.manager import check_scenarios, with_parameter_notes
from driveagent_ros.scenarios.parameter_check import parameter_departures, read_parameters
from driveagent_ros.scenarios.parameter_values import with_parameters
from driveagent_ros.scenarios.parameters import Unit, between, parameter
from driveagent_ros.scenarios.registry import EXTRA_TYPES, TYPES
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.scenarios.stage import Scenario
from driveagent_ros.scenarios.validation import check_route

from support.scenario_fixtures import ROUTES, typed

CROSSING = ROUTES["DynamicObjectCrossing"]
DEPARTURE = (
    "In DynamicObjectCrossing, <walker_speed> departs from the official rules: "
    "ScenarioRunner would ignore it."
)


class FallenLoad(Scenario):
    class Parameters(Record):
        distance: float = 30.0
        mass: Annotated[float, Field(ge=1, le=500), Unit("kg")] = parameter(20.0, "Its mass.", search=(5, 50))


@pytest.fixture
def own_route(monkeypatch):
    monkeypatch.setitem(EXTRA_TYPES, "FallenLoad", FallenLoad)
    return typed("ControlLoss", type="FallenLoad")


def listed(*arguments):
    (app := typer.Typer()).command()(scenarios)
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def test_every_declaration_is_whole_and_its_default_and_search_range_are_allowed():
    for kind in TYPES | EXTRA_TYPES:
        route = ROUTES.get(kind) or typed("ControlLoss", type=kind)
        for name, each in declared_parameters(kind).items():
            assert each.description.endswith("."), (kind, name)
            if each.kind in ("number", "range"):
                assert each.unit or name == "steer_noise"
                low, high = each.search
                assert each.minimum <= low < high <= each.maximum
                assert not isinstance(each.default, float) or low <= each.default <= high, (kind, name)
                with_parameters(route, {name: str(low)})
                with pytest.raises(InputError, match=f"{name}.* cannot be"):
                    with_parameters(route, {name: str(each.maximum + 1)})


def test_a_name_has_one_unit_in_all_types():
    units = {
        (name, each.unit) for kind in TYPES | EXTRA_TYPES for name, each in declared_parameters(kind).items()
    }
    assert len(units) == len(dict(units))


def test_every_pedestrian_type_has_a_speed_and_a_reaction_time():
    kinds = [kind for kind in TYPES | EXTRA_TYPES if "Pedestrian" in kind]
    for found in map(declared_parameters, [*kinds, "DynamicObjectCrossing", "Scenario3"]):
        assert (found["walker_speed"].unit, found["reaction_time"].unit) == ("m/s", "s")


def test_a_value_out_of_range_is_refused_with_the_range():
    route = typed("DynamicObjectCrossing", parameters={"walker_speed": "11"})
    message = r"walker_speed cannot be '11'.* It takes at least 0\.1 and at most 10 m/s\."
    with pytest.raises(InputError, match=message):
        check_scenarios([route])
    found = check_route(route, None)
    assert found.is_refused and re.search(message, found.problems[0].text)


def test_a_parameter_that_scenario_runner_lacks_is_noted_by_a_run_and_by_check():
    route = typed("DynamicObjectCrossing", parameters={"walker_speed": "3", "distance": "20"})
    assert with_parameter_notes([route])[0].file_warnings == (DEPARTURE,)
    found = check_route(route, None)
    assert (found.notes, found.problems) == ([DEPARTURE], [])


def test_the_public_and_bundled_routes_are_accepted_and_do_not_depart(public_data):
    routes = [route for path in sorted((public_data / "routes").glob("*.xml")) for route in read_routes(path)]
    check_scenarios(routes := [*routes, *ROUTES.values()])
    assert not any(map(parameter_departures, routes))


class TestWithParameters:
    def test_it_sets_each_scenario_that_has_the_name(self):
        specs = [ROUTES[kind].scenarios[0] for kind in ("DynamicObjectCrossing", "Accident", "ControlLoss")]
        varied = with_parameters(
            replace(CROSSING, scenarios=tuple(specs)), {"distance": "33", "walker_speed": "3"}
        )
        assert [spec.parameters for spec in varied.scenarios] == [
            specs[0].parameters | {"distance": "33", "walker_speed": "3"},
            specs[1].parameters | {"distance": "33"},
            specs[2].parameters,
        ]
        check_scenarios([varied])
        assert varied.file_warnings == with_parameter_notes([varied])[0].file_warnings == (DEPARTURE,)

    def test_it_sets_a_leaderboard_1_routes_candidates(self):
        route = replace(CROSSING, scenarios=(), candidates=ROUTES["Scenario3"].scenarios)
        varied = with_parameters(route, {"walker_speed": "3"})
        assert varied.candidates[0].parameters == {"walker_speed": "3"} and parameter_departures(varied)

    @pytest.mark.parametrize(("text", "gaps_m"), [("30", between(30, 30)), ("20.5..40", between(20.5, 40))])
    def test_a_range_takes_one_number_or_two(self, text, gaps_m):
        [spec] = with_parameters(ROUTES["AccidentTwoWays"], {"frequency": text}).scenarios
        assert read_parameters(spec, TYPES[spec.type]).frequency == gaps_m

    @pytest.mark.parametrize(
        ("kind", "name", "text", "message"),
        [
            ("DynamicObjectCrossing", "walker_sped", "2", "Did you mean walker_speed?"),
            ("Accident", "frequency", "30", "They take direction, distance"),
            ("DynamicObjectCrossing", "reaction_time", "nan", "reaction_time cannot be 'nan'"),
            ("DynamicObjectCrossing", "direction", "up", "direction cannot be 'up'"),
            ("AccidentTwoWays", "frequency", "40..20", "from is more than to"),
            ("HighwayCutIn", "other_actor_location", "3", "is a point"),
        ],
    )
    def test_it_refuses_bad_input(self, kind, name, text, message):
        with pytest.raises(InputError, match=re.escape(message)):
            with_parameters(ROUTES[kind], {name: text})


def test_a_plug_in_may_declare_its_parameters_or_leave_them_plain(own_route):
    distance, mass = declared_parameters("FallenLoad").values()
    assert (distance.default, distance.allowed, distance.search) == (30, "any number", None)
    assert (mass.allowed, mass.search) == ("at least 1 and at most 500 kg", (5, 50))
    assert with_parameters(own_route, {"distance": "-1", "mass": "9"}).file_warnings == ()
    with pytest.raises(InputError, match="at most 500 kg"):
        with_parameters(own_route, {"mass": "501"})
    assert "distance = 30  (takes any number)" in listed("FallenLoad")


class TestCommand:
    def test_it_lists_every_type_in_text_and_json(self):
        rows = {row["type"]: row for row in json.loads(listed("--json"))["types"]}
        assert rows.keys() == {*TYPES, *EXTRA_TYPES} == set(re.findall(r"^(\w+): ", listed(), re.MULTILINE))
        found = {each["name"]: each for each in rows["AccidentTwoWays"]["parameters"]}
        assert found["frequency"]["default"] == {"from": 20, "to": 100} and "speed" not in found
        assert [found[name]["read_by_scenario_runner"] for name in ("distance", "wait_duration")] == [
            True,
            False,
        ]

    def test_it_shows_one_type(self):
        text = listed("DynamicObjectCrossing")
        assert "walker_speed = 2 m/s  (takes at least 0.1 and at most 10 m/s; search 0.5..5)" in text
        assert "ScenarioRunner would ignore it." in text and "Accident" not in text

    def test_it_refuses_an_unknown_type(self):
        with pytest.raises(InputError, match="Did you mean Accident"):
            listed("Acident")
