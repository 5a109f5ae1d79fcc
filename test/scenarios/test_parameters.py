"""Parameters that a route file misspells, repeats, or gives to a type that has no use for them."""

import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.scenarios.manager import check_scenarios, with_parameter_notes
from driveagent_ros.scenarios.parameter_check import read_parameters, unused_parameters
from driveagent_ros.scenarios.registry import TYPES, scenario_class
from driveagent_ros.scenarios.route_file import ScenarioSpec, read_routes

ROUTE = """<route id="0" town="T">
<waypoints><position x="0" y="0" z="0"/><position x="9" y="0" z="0"/></waypoints>
<scenarios><scenario name="it" type="{}"><trigger_point x="1" y="0" z="0" yaw="0"/>
{}</scenario></scenarios></route>"""


def notes(tmp_path, *lines, kind="DynamicObjectCrossing"):
    """The first of the lines is the file's fourth."""
    (path := tmp_path / "r.xml").write_text(ROUTE.format(kind, "\n".join(lines)))
    check_scenarios(routes := read_routes(path))
    return [text.removeprefix(f"{path}, ") for text in with_parameter_notes(routes)[0].file_warnings]


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ("distnace", "distance"),
        ("directon", "direction"),
        ("DISTANCE", "distance"),
        ("blockerModel", "blocker_model"),
        ("crossing-angle", "crossing_angle"),
    ],
)
def test_a_near_miss_is_refused_with_its_line_and_the_right_name(tmp_path, typo, meant):
    with pytest.raises(InputError, match=rf"r\.xml, line 5: in it, <{typo}> .* Did you mean <{meant}>\?"):
        notes(tmp_path, '<distance value="9"/>', f'<{typo} value="40"/>')


def test_no_real_parameter_is_taken_for_a_near_miss_of_another():
    names = {name for kind in TYPES.values() for name in kind.parameter_names()}
    for name, kind in TYPES.items():
        spec = ScenarioSpec(name, name, (0, 0, 0), 0, dict.fromkeys(names, "1"))
        unused = [note for note in unused_parameters(spec, kind) if "is unused" in note.text]
        assert len(unused) == len(names - kind.parameter_names())


def test_a_parameter_may_be_repeated_only_with_the_same_value(tmp_path):
    assert notes(tmp_path, '<distance value="40"/>', '<distance value="40.0"/>') == []
    with pytest.raises(InputError, match="line 5: in it, <distance> is also on line 4, with another value"):
        notes(tmp_path, '<distance value="40"/>', '<distance value="20"/>')


@pytest.mark.parametrize(
    ("kind", "element", "name"),
    [
        ("DynamicObjectCrossing", '<speed value="3"/>', "speed"),
        ("DynamicObjectCrossing", '<walker value="walker.animal.1009"/>', "walker"),
        ("AccidentTwoWays", '<speed value="30"/>', "speed"),
        ("Accident", '<frequency from="20" to="30"/>', "frequency"),
        ("Accident", '<trigger_point x="2" y="0" z="0" yaw="0"/>', "trigger_point"),
    ],
)
def test_an_unused_parameter_is_named(tmp_path, kind, element, name):
    [note] = notes(tmp_path, element, kind=kind)
    assert note.startswith(f"line 4: in it, <{name}> is unused")


def test_a_parameter_that_scenario_runner_ignores_too_is_named_with_no_line(tmp_path):
    [note] = notes(tmp_path, '<speed value="30"/>', kind="StaticCutIn")
    assert note == "In StaticCutIn, <speed> is unused, as it is in ScenarioRunner."


def test_the_official_files_number_for_a_side_is_read_as_scenario_runner_reads_it(tmp_path):
    [note] = notes(tmp_path, '<direction value="40"/>', kind="ParkingCutIn")
    assert note == "In ParkingCutIn, <direction> is 40, which is read as right, as it is in ScenarioRunner."
    [spec] = read_routes(tmp_path / "r.xml")[0].scenarios
    assert read_parameters(spec, TYPES["ParkingCutIn"]).direction == "right"
    with pytest.raises(InputError, match="direction cannot be 'Left'"):
        notes(tmp_path, '<direction value="Left"/>', kind="ParkingCutIn")


def test_a_parameter_written_as_an_attribute_is_named(tmp_path):
    [note] = notes(tmp_path, kind='Accident" distance="40')
    assert note.startswith("line 3: unknown attribute distance")


def test_the_official_files_have_no_unused_parameter_but_scenario_runners(public_data):
    found = [
        unused.is_official
        for name in ("bench2drive220.xml", "lb2_routes_training.xml", "lb2_routes_devtest.xml")
        for route in read_routes(public_data / "routes" / name)
        for spec in route.scenarios
        if spec.type in TYPES
        for unused in unused_parameters(spec, scenario_class(spec.type))
    ]
    assert found == [True] * 30
