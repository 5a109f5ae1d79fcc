"""`driveagent check`, and Leaderboard 1.0's scenario file."""

import json

import cv2
import pytest
from typer.testing import CliRunner

from driveagent_ros.cli.main import app
from driveagent_ros.core.errors import InputError
from driveagent_ros.harness.checks import DEFAULT_ROUTES
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.report import route_image
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.embedded_models import EMBEDDED_CHOICES

from support.command import TOUR

DEMO = DEFAULT_ROUTES.read_text()
OLD = """<routes><route id="0" map="Gridford">
<waypoint x="58.5" y="-207.75" z="0"/><waypoint x="1.75" y="-244.5" z="0"/></route></routes>"""


@pytest.fixture(autouse=True)
def shared_server(simulator, monkeypatch):
    """Starting one for each check would take most of these tests' time."""
    monkeypatch.setattr(ProcessGroup, "start_simulator", lambda *_: simulator)


def invoke(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


def check(*arguments):
    return json.loads(invoke(*arguments, "--json").stdout)["routes"]


def saved(tmp_path, text):
    (tmp_path / "r.xml").write_text(text)
    return tmp_path / "r.xml"


def scenario_file(tmp_path, *events):
    entries = [
        {
            "scenario_type": kind,
            "available_event_configurations": [{"transform": {"x": x, "y": "-207.75", "z": "1", "yaw": yaw}}],
        }
        for kind, x, yaw in events
    ]
    (tmp_path / "s.json").write_text(json.dumps({"available_scenarios": [{"Gridford": entries}]}), "utf-16")
    return tmp_path / "s.json"


def test_the_bundled_routes_are_sound():
    [demo] = check(DEFAULT_ROUTES)
    assert 80 < demo.pop("length_m") < 95
    assert demo == {
        "id": "demo",
        "town": "Gridford",
        "keypoints": 7,
        "scenarios": ["T_Junction"],
        "problems": [],
    }
    assert invoke(TOUR, "--strict").exit_code == 0


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('x="44.17" y="-207.75"', 'x="44.17" y="-225"', "line 6: the waypoint (44.17, -225) is off-lane"),
        ('x="44.17" y="-207.75" z="0"', 'x="44.17" y="-207.75" z="30"', "30.0 m above"),
        (
            'x="44.17" y="-207.75"',
            'x="44.17" y="-204.25"',
            "line 6: the waypoint (44.17, -204.25) takes a detour",
        ),
        ('x="29.83"', 'x="54"', "line 7: the waypoint (54, -207.75)"),
        ('yaw="180"', 'yaw="0"', "line 14: the trigger of T_Junction_1 cannot fire"),
        ("<waypoints>", "<waypoints><note/>", "unknown tag <note>"),
        ("cloudiness", "cloudyness", "unknown weather field cloudyness"),
        ('type="T_Junction"', 'type="Meteor"', "Meteor"),
    ],
)
def test_each_kind_of_problem_is_found(tmp_path, old, new, problem):
    path = saved(tmp_path, DEMO.replace(old, new))
    assert any(problem in text for text in check(path)[0]["problems"])
    assert invoke(path, "--strict").exit_code == 1


def test_without_the_map_the_length_is_null_and_town_supplies_one(tmp_path):
    path = saved(tmp_path, DEMO.replace("Gridford", "_"))
    assert check(path)[0]["length_m"] is None
    assert "were not checked" in invoke(path).stdout
    assert check(path, "--town", "Gridford") == check(DEFAULT_ROUTES)


def test_the_picture_shows_the_route_and_rings_a_problem(tmp_path):
    path = saved(tmp_path, DEMO.replace('yaw="180"', 'yaw="0"').replace('"demo"', '"../x"'))
    invoke(path, "--draw", tmp_path / "drawn")
    [file] = (tmp_path / "drawn").iterdir()
    picture = cv2.imread(str(file))[..., ::-1]
    for colour in (route_image.ROAD, route_image.ROUTE, route_image.TRIGGER, route_image.PROBLEM):
        assert (picture == colour).all(axis=2).sum() > 50


def test_of_a_towns_triggers_those_on_the_route_take_place_and_the_highest_number_wins(tmp_path):
    events = [
        ("Scenario1", 50, 180),
        ("Scenario3", 50.5, -179),
        ("Scenario1", 40, 180),
        ("Scenario4", 30, 180),
    ]
    events += [("Scenario3", 20, 0), ("Scenario3", 90, 180)]
    [route] = check(saved(tmp_path, OLD), "--scenarios", scenario_file(tmp_path, *events))
    assert route["scenarios"] == ["Scenario3", "Scenario1", "Scenario4"]
    no_turn = saved(tmp_path, OLD.replace('x="1.75" y="-244.5"', 'x="18" y="-207.75"'))
    assert check(no_turn, "--scenarios", tmp_path / "s.json")[0]["scenarios"] == ["Scenario3", "Scenario1"]


def test_a_faulty_scenario_file_is_refused_with_its_cause(tmp_path):
    with pytest.raises(InputError, match=r"transform\.x cannot be 'NaN'"):
        check(saved(tmp_path, OLD), "--scenarios", scenario_file(tmp_path, ("Scenario1", "NaN", 0)))
    with pytest.raises(InputError, match=r"--scenarios is for 1\.0 routes"):
        check(DEFAULT_ROUTES, "--scenarios", scenario_file(tmp_path))


@pytest.mark.parametrize(
    ("name", "routes", "keypoints", "scenarios"),
    [
        ("routes/bench2drive220.xml", 220, 9112, 220),
        ("routes/lb1_routes_devtest.xml", 4, 98, 0),
        ("routes/lb1_routes_testing.xml", 26, 1008, 0),
        ("routes/lb1_routes_training.xml", 50, 1673, 0),
        ("routes/lb2_routes_devtest.xml", 2, 62, 119),
        ("routes/longest6_v1.xml", 36, 1466, 0),
        ("routes/longest6_v2.xml", 36, 1466, 429),
        ("routes/srunner_routes_town10.xml", 1, 6, 9),
        ("wild/garage_weathis_juncer.xml", 1, 2, 1),
        ("wild/lmdrive_langauto_long.xml", 32, 81, 0),
        ("wild/paf_curve_right.xml", 1, 3, 0),
        ("wild/pcla_sample_route.xml", 1, 88, 0),
        ("wild/plant2_lb1_split_town01.xml", 1, 2, 1),
        ("wild/safebench_comment.xml", 1, 3, 0),
    ],
)
def test_public_files_are_read_whole(public_data, name, routes, keypoints, scenarios):
    found = check(public_data / name)
    assert (len(found), sum(route["keypoints"] for route in found)) == (routes, keypoints)
    assert sum(len(route["scenarios"]) for route in found) == scenarios
    unknown = [text for route in found for text in route["problems"] if "unknown tag" in text]
    assert len(unknown) == ("weathis" in name)


def test_a_public_file_with_a_typo_is_refused_at_its_line(public_data):
    with pytest.raises(InputError, match="line 46: not well-formed"):
        check(public_data / "wild" / "paf_open_door_MALFORMED.xml")


def test_a_scenario_that_cannot_be_staged_is_a_problem_and_a_stand_in_is_a_note(tmp_path, monkeypatch):
    monkeypatch.undo()  # This one starts its own server.
    monkeypatch.setattr(ActorPool, "models", EMBEDDED_CHOICES)
    scenarios = """<scenario name="hidden" type="DynamicObjectCrossing">
        <trigger_point x="50" y="-207.75" z="0" yaw="180"/><blocker_model value="static.prop.atm"/></scenario>
        <scenario name="sign" type="VanillaNonSignalizedTurnEncounterStopsign">
        <trigger_point x="50" y="-207.75" z="0" yaw="180"/></scenario></scenarios>"""
    done = invoke(saved(tmp_path, DEMO.replace("</scenarios>", scenarios)), "--strict", "--json", "--seed", 3)
    report = json.loads(done.stdout)
    [problem], [note] = report["routes"][0]["problems"], report["notes"]["demo"]
    assert problem.endswith("line 19: sign cannot be staged: its junction has no stop sign.")
    assert note == "hidden: the simulator has no static.prop.atm, so static.prop.vendingmachine stands in."
    assert done.exit_code == 1


def test_a_route_whose_town_lacks_its_light_fails_a_strict_check(public_data):
    path = public_data / "routes" / "bench2drive220.xml"
    # 26944's junction has no light on CARLA either. This copy of 26950's town has lost all of its own.
    done = invoke(path, "--routes", "26944,26950", "--maps", public_data / "maps", "--strict")
    assert done.exit_code == 1 and "1 of 2 route(s)" in done.stdout and "plays without them" in done.stdout
    assert "has no traffic lights" in done.stdout and "gives it no score" in done.stdout


def test_a_slip_and_an_unused_parameter_are_both_problems(tmp_path):
    text = DEMO.replace('type="T_Junction">', 'type="Accident"><directon value="left"/><walker value="a"/>')
    slip, unused = check(saved(tmp_path, text))[0]["problems"]
    assert "Did you mean <direction>?" in slip and "<walker> is unused" in unused


def test_a_parameter_that_official_files_also_leave_unused_is_only_a_note(tmp_path):
    text = DEMO.replace('type="T_Junction">', 'type="ControlLoss"><speed value="9"/>')
    report = json.loads(invoke(saved(tmp_path, text.replace("Gridford", "_")), "--json").stdout)
    assert report["routes"][0]["problems"] == []
    assert "<speed> is unused, as it is in ScenarioRunner" in report["notes"]["demo"][0]


def test_a_strict_check_fails_a_route_that_it_could_not_check(tmp_path):
    done = invoke(saved(tmp_path, DEMO.replace("Gridford", "Elsewhere")), "--strict")
    assert done.exit_code == 1 and "route demo was not checked" in done.stdout


def test_it_says_which_rules_a_run_would_take(tmp_path):
    old = saved(tmp_path, OLD.replace("Gridford", "_"))
    assert "`run` takes the leaderboard-1.0 rules" in invoke(old).stdout
    long = saved(tmp_path, DEMO.replace("Gridford", "_").replace('x="29.83"', 'x="900"'))
    report = json.loads(invoke(long, "--json").stdout)
    assert report["rules"] is None and "Give --rules" in report["rules_question"]


def test_a_scenario_file_with_nothing_for_the_towns_is_refused(tmp_path):
    scenarios = scenario_file(tmp_path, ("Scenario1", 50, 180))
    with pytest.raises(InputError, match=r"no scenario for Ringway\. It has scenarios for Gridford"):
        check(saved(tmp_path, OLD.replace("Gridford", "Ringway")), "--scenarios", scenarios)
    other = OLD.replace('"0" map="Gridford"', '"1" map="Elsewhere"').removeprefix("<routes>")
    first, second = check(saved(tmp_path, OLD.replace("</routes>", other)), "--scenarios", scenarios)
    assert first["problems"] == [] and "no scenario for Elsewhere" in second["problems"][0]


def test_a_type_that_run_refuses_is_a_problem_even_off_the_route(tmp_path):
    [route] = check(saved(tmp_path, OLD), "--scenarios", scenario_file(tmp_path, ("Meteor", 900, 0)))
    assert "'Meteor' is not a scenario type" in route["problems"][0]
