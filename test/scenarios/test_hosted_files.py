"""All of OpenSCENARIO and ScenarioRunner's XML that needs no checkout."""

import json
import shutil
import sys

import carla
import pytest
import typer
from typer.testing import CliRunner

from driveagent_ros.cli.check import check
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED, read_town
from driveagent_ros.harness.checks import DEFAULT_ROUTES, checked
from driveagent_ros.harness.manifest import check_same, describe
from driveagent_ros.scenarios.default_rules import rules_for
from driveagent_ros.scenarios.hosted import checkout
from driveagent_ros.scenarios.hosted.ego_route import ego_route
from driveagent_ros.scenarios.hosted.town_files import maps_for
from driveagent_ros.scenarios.hosted.writer import hosted_xml
from driveagent_ros.scenarios.parameter_values import with_parameters
from driveagent_ros.scenarios.registry import scenario_class
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.scenarios.variations import varied
from driveagent_ros.testing.search_space import worth_searching
from driveagent_ros.world.lane_paths import turn_deg
from driveagent_ros.world.planner import RoutePlanner

from support.openscenario import XML_SCENARIOS, openscenario, vehicle

GRIDFORD = BUNDLED / "towns" / "Gridford.xodr"
LOCATIONS = (
    "<CatalogLocations/>",
    '<CatalogLocations><VehicleCatalog><Directory path="parts"/></VehicleCatalog></CatalogLocations>',
)
FROM_CATALOGUE = vehicle("Ego", "car") + (
    '<ScenarioObject name="parked"><CatalogReference catalogName="Cars" entryName="van"/></ScenarioObject>'
)


@pytest.fixture(autouse=True)
def no_checkout(monkeypatch):
    monkeypatch.setitem(sys.modules, "srunner", None)


@pytest.fixture
def file(tmp_path):
    return openscenario(tmp_path / "parked.xosc")


def catalogue(folder, entry):
    (folder / "parts").mkdir(exist_ok=True)
    text = f'<OpenSCENARIO><Catalog name="Cars"><Vehicle name="{entry}"/></Catalog></OpenSCENARIO>'
    (folder / "parts" / "VehicleCatalog.xosc").write_text(text)


def problems(path):
    return " ".join(read_routes(path)[0].hosted.problems)


def checked_rows(path, *flags):
    (app := typer.Typer()).command()(check)
    done = CliRunner().invoke(app, [str(path), "--json", *flags], catch_exceptions=False)
    return done.exit_code, json.loads(done.stdout)["routes"]


def test_a_file_is_one_drive_under_the_rules_of_its_own_criteria(file):
    [route] = read_routes(file)
    assert (route.id, route.town, route.scenario_types) == ("parked", "Gridford", ["OpenSCENARIO"])
    assert not route.hosted.problems and rules_for(file) == "scenario-runner"
    assert read_routes(file, town="Ringway")[0].hosted.town == "Ringway"


def test_each_scenario_of_an_xml_file_is_a_drive(tmp_path):
    (path := tmp_path / "some.xml").write_text(XML_SCENARIOS)
    assert [route.scenario_types for route in read_routes(path)] == [
        ["FreeRide"],
        ["StationaryObjectCrossing"],
    ]
    [route] = read_routes(path, "Free_1")
    assert with_parameters(route, {"distance": "12"}).hosted.values == {"distance": "12"}
    path.write_text(XML_SCENARIOS.replace("Object_1", "Free_1"))
    with pytest.raises(InputError, match="line 6: the name 'Free_1' is also on line 2"):
        read_routes(path)


def test_a_folder_stands_for_its_scenarios_and_not_its_catalogues(file):
    catalogue(file.parent, "van")
    assert [route.id for route in read_routes(file.parent)] == ["parked"]
    with pytest.raises(InputError, match="only OpenSCENARIO catalogues"):
        read_routes(file.parent / "parts")
    (file.parent / "some.xml").write_text(XML_SCENARIOS)
    assert [route.id for route in read_routes(file.parent)] == ["parked", "Free_1", "Object_1"]
    shutil.copy(DEFAULT_ROUTES, file.parent / "parts")
    assert [route.id for route in read_routes(file.parent / "parts")] == ["demo"]
    with pytest.raises(InputError, match=r"parked.xosc gets a verdict, and .*demo.xml a driving score"):
        read_routes(file.parent)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('revMinor="0"', 'revMinor="2"', "is OpenSCENARIO 1.2, and ScenarioRunner reads only 1.0"),
        ("$parked_y", "$parked_yy", "the parameter $parked_yy is not declared. Did you mean $parked_y?"),
        ('"-140"', '"2,5"', "line 5: parked_y is '2,5', which is not a number"),
        ('"Ego"', '"first"', "has no vehicle for the driver"),
        ('<EntityRef entityRef="parked"', '<EntityRef entityRef="parker"', "there is no entity 'parker'"),
        ('<Action name="action">', '<Action><CustomCommandAction type="ls"/>', "CustomCommandAction"),
    ],
)
def test_what_cannot_run_is_named(tmp_path, old, new, named):
    assert named in problems(openscenario(tmp_path / "a.xosc", (old, new)))


def test_a_missing_catalogue_or_entry_is_named_and_a_changed_one_is_another_run(tmp_path):
    path = openscenario(tmp_path / "a.xosc", LOCATIONS, entities=FROM_CATALOGUE)
    assert f"'Cars' is not found. There is no {tmp_path}/parts/VehicleCatalog.xosc" in problems(path)
    catalogue(tmp_path, "bus")
    assert "'Cars' has no entry 'van'" in problems(path)
    before = describe(Settings(route_file=path), read_routes(path), None).sha256
    catalogue(tmp_path, "van")
    assert not problems(path)
    assert describe(Settings(route_file=path), read_routes(path), None).sha256 != before


def test_a_road_network_beside_the_file_is_its_town(tmp_path):
    path = openscenario(tmp_path / "a.xosc", ("Gridford", "roads/Mine.xodr"))
    assert "roads/Mine.xodr, which is not found" in " ".join(checked_rows(path)[1][0]["problems"])
    (tmp_path / "roads").mkdir()
    shutil.copy(GRIDFORD, tmp_path / "roads" / "Mine.xodr")
    routes = read_routes(path)
    assert (routes[0].town, maps_for(routes, None)) == ("Mine", tmp_path / "roads")
    with pytest.raises(InputError, match="does not hold"):
        maps_for(routes, tmp_path)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"parked_z": "1"}, "Did you mean parked_y"),
        ({"parked_y": "near"}, "its type is double"),
        ({"parked_y": "nan"}, "its type is double"),
        ({"spare": "2"}, "never uses it"),
    ],
)
def test_a_value_that_the_file_cannot_take_is_refused(file, values, named):
    with pytest.raises(InputError, match=named):
        with_parameters(read_routes(file)[0], values)


def test_a_copy_with_other_values_can_lie_elsewhere(tmp_path):
    catalogue(tmp_path, "van")
    (xml := tmp_path / "some.xml").write_text(XML_SCENARIOS)
    (tmp_path / "other").mkdir()
    xosc = openscenario(tmp_path / "a.xosc", LOCATIONS, entities=FROM_CATALOGUE)
    for path, name in ((xosc, "parked_y"), (xml, "distance")):
        changed = with_parameters(read_routes(path)[0], {name: "7"})
        copy = tmp_path / "other" / path.name
        copy.write_text(hosted_xml(changed, copy.parent))
        [route] = read_routes(copy)
        assert route.hosted.declared[name].value == "7" and not route.hosted.problems


def test_a_copy_moves_with_its_project(tmp_path):
    (folder := tmp_path / "before" / "runs" / "failures").mkdir(parents=True)
    catalogue(project := tmp_path / "before", "van")
    shutil.copy(GRIDFORD, project / "Mine.xodr")
    path = openscenario(project / "a.xosc", LOCATIONS, ("Gridford", "Mine.xodr"), entities=FROM_CATALOGUE)
    (folder / "1.xosc").write_text(hosted_xml(read_routes(path)[0], folder))
    [route] = read_routes(project.rename(tmp_path / "after") / "runs" / "failures")
    assert not route.hosted.problems and route.hosted.town_file.is_file()


def test_a_copy_holds_the_settings_and_the_weather_that_were_varied(file):
    (xml := file.parent / "some.xml").write_text(XML_SCENARIOS)
    values = {"perturb.speed_noise": "0.5", "run.latency": "0.3", "weather.fog_density": "60"}
    for path in (file, xml):
        for each in (values, {"run.latency": "1"}):
            path.write_text(hosted_xml(varied(read_routes(path)[0], each, 1), path.parent))
        [route] = read_routes(path)
        assert route.overrides == {"perturb.speed_noise": "0.5", "run.latency": "1"}
        assert route.weathers == ((0.0, {"fog_density": 60.0}),)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("blur=1", "takes attributes"),
        ('blur="1"', "and has blur"),
        ('weather.wetness="200"', "from 0 to 100"),
    ],
)
def test_a_bad_setting_in_a_file_is_refused(tmp_path, text, named):
    with pytest.raises(InputError, match=f"a.xosc.*{named}"):
        read_routes(openscenario(tmp_path / "a.xosc", ("<Entities>", f"<?driveagent {text}?><Entities>")))


def test_an_encoding_that_scenario_runner_cannot_read_is_named(file):
    text = file.read_text()
    file.write_text(text.replace('"1.0"?>', '"1.0" encoding="UTF-16"?>'), "utf-16")
    assert not problems(file)
    file.write_text(text.replace('"1.0"?>', '"1.0" encoding="UTF-8"?>'), "utf-16")
    assert "Save it as UTF-8" in problems(file)


def test_the_ranges_to_try_lie_around_the_parameters_that_are_used(file):
    assert worth_searching(read_routes(file)[0]) == {"scenario.parked_y": "-210..-70"}


def test_the_refusal_to_resume_names_the_edited_file(file):
    before = describe(Settings(route_file=file), read_routes(file), None)
    openscenario(file, ('"-140"', '"-130"'))
    with pytest.raises(InputError, match=r"another route file than \S*parked.xosc"):
        check_same(before, describe(Settings(route_file=file), read_routes(file), None), file.parent)


def test_a_run_without_the_checkout_says_how_to_get_it(file):
    with pytest.raises(
        InputError, match=r"parked.xosc needs the module.* srunner.*scenario_runner to PYTHONPATH"
    ):
        checked(Settings(route_file=file))
    with pytest.raises(InputError, match="ScenarioRunner fork, add it to PYTHONPATH"):
        scenario_class("MyOwnType")


def test_routes_cannot_be_run_for_a_verdict():
    with pytest.raises(InputError, match="cannot go with --rules scenario-runner"):
        checked(Settings(rules="scenario-runner"))


def test_check_recognises_both_formats_and_names_what_stubs_lack(tmp_path):
    (stub := tmp_path / "tiny.xosc").write_text(
        '<OpenSCENARIO><FileHeader revMajor="1" revMinor="0"/><RoadNetwork><LogicFile filepath="Gridford"/>'
        "</RoadNetwork><Entities/><Storyboard/></OpenSCENARIO>"
    )
    status, [row] = checked_rows(stub, "--strict")
    assert (status, row["format"]) == (1, "OpenSCENARIO")
    assert "lacks <CatalogLocations>, <Entities>/<ScenarioObject>, <Storyboard>/<Init>" in row["problems"][0]
    (xml := tmp_path / "tiny.xml").write_text(XML_SCENARIOS)
    _, [row, _] = checked_rows(xml)
    assert (row["format"], row["parameters"]) == ("ScenarioRunner XML", {"distance": "30"})
    assert "srunner" in row["problems"][0]


def test_a_checkouts_types_are_found_without_running_it(tmp_path, monkeypatch):
    (tmp_path / "srunner" / "scenarios").mkdir(parents=True)
    (tmp_path / "srunner" / "scenarios" / "mine.py").write_text(
        "1 / 0\nclass Deer(BasicScenario):\n    pass\n"
    )
    (tmp_path / "srunner" / "__init__.py").touch()
    monkeypatch.delitem(sys.modules, "srunner")
    monkeypatch.syspath_prepend(tmp_path)
    assert checkout.module_of("Deer") == "srunner.scenarios.mine"
    with pytest.raises(InputError, match="Did you mean Deer"):
        checkout.module_of("Dear")


def test_the_egos_route_turns_as_told_or_towards_an_actor_or_to_its_goal():
    roads = carla.Map("Gridford", read_town(GRIDFORD))
    entries = (entry.previous(10)[0] for entry, _ in roads.get_topology() if entry.is_junction)
    start = min((lane for lane in entries if len(lane.next(15)) == 3), key=str).transform

    def planned(**hints):
        return ego_route(roads, RoutePlanner(roads), start, 70, **hints)

    def turn(route):
        return round(turn_deg(route[0], route[-1]) / 90)

    assert [turn(planned(turn=side)) for side in (-1, 0, 1)] == [-1, 0, 1]
    assert len(planned()) == 70
    on_the_left = planned(turn=-1)[-10].transform.location
    assert turn(planned(others=[on_the_left])) == turn(planned(goals=[on_the_left])) == -1
