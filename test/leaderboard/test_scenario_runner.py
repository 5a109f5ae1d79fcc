"""Drives that ScenarioRunner plays. They need its checkout: see docs/reference/openscenario.md."""

import json
import os
import shlex
import shutil
from functools import reduce

import pytest

from support.command import driveagent, read_json, read_log
from support.openscenario import (
    CHECKOUTS,
    ENDS_AT_5_S,
    SCENARIO_RUNNER,
    XML_SCENARIOS,
    condition,
    needs_checkout,
    openscenario,
    place,
    speed,
    teleport,
)

pytestmark = [needs_checkout, pytest.mark.slow]
FORK = """
import carla, py_trees
from srunner.scenariomanager.carla_data_provider import CarlaDataProvider
from srunner.scenariomanager.scenarioatomics.atomic_behaviors import Idle, ScenarioTimeout
from srunner.scenariomanager.scenarioatomics.atomic_criteria import ScenarioTimeoutTest
from srunner.scenarios.basic_scenario import BasicScenario
from srunner.tools.background_manager import ChangeRoadBehavior, LeaveSpaceInFront

class Breakdown(BasicScenario):
    def __init__(self, world, ego_vehicles, config, timeout=60):
        super().__init__("Breakdown", ego_vehicles, config, world, criteria_enable=True)

    def _initialize_actors(self, config):
        lane = CarlaDataProvider.get_map().get_waypoint(config.trigger_points[0].location)
        spot = lane.next(float(config.other_parameters["distance"]["value"]))[0].transform
        self.other_actors.append(CarlaDataProvider.request_new_actor("vehicle.audi.*", spot))
        CarlaDataProvider.request_new_actor("vehicle.audi.tt", lane.next(30)[0].transform).destroy()

    def _create_behavior(self):
        last = Idle("never") if "broken" in self.config.other_parameters else ScenarioTimeout(1, "it")
        return py_trees.composites.Sequence(children=[LeaveSpaceInFront(40), ChangeRoadBehavior(1), last])

    def _create_test_criteria(self):
        return [ScenarioTimeoutTest(self.ego_vehicles[0], "it")]
"""
ROUTE = """<route id="{}" town="Gridford">
<waypoints><position x="-1.75" y="-157.5" z="0"/><position x="-1.75" y="-117.5" z="0"/></waypoints>
<scenarios><scenario name="Breakdown_1" type="Breakdown">
<trigger_point x="-1.75" y="-155" z="0" yaw="90"/>{}</scenario></scenarios></route>"""


def command(*arguments, first=()):
    paths = [*first, *CHECKOUTS, os.environ.get("PYTHONPATH")]
    return driveagent(*arguments, env={"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))})


def run(out, *arguments, policy="expert", name="run", first=()):
    return command(name, *arguments, "--policy", policy, "--transport", "direct", "--out", out, first=first)


def nested(inner, *tags):
    return reduce(lambda text, tag: f"<{tag}>{text}</{tag}>", tags, inner)


def summaries(out):
    return {each["id"]: each for each in map(read_json, out.glob("routes/*/route.json"))}


def results(out):
    return {name: each["record"]["verdict"]["result"] for name, each in summaries(out).items()}


def test_the_files_criteria_pass_the_expert_and_fail_a_driver_that_hits(tmp_path):
    file, junit = openscenario(tmp_path / "parked.xosc"), tmp_path / "junit.xml"
    good = command("run", file, "--policy", "expert", "--out", tmp_path / "good", "--fail-under", 100)
    assert good.returncode == 0 and "1 of 1 scenario(s) passed" in good.stdout, good.stderr
    bad = run(tmp_path / "bad", file, "--junit", junit, "--fail-under", 100, policy="blind")
    assert bad.returncode == 3 and "CollisionTest: FAILURE" in bad.stdout
    assert "CollisionTest: FAILURE (actual 1, expected 0)" in junit.read_text()
    stored = read_json(tmp_path / "bad" / "results.json")
    assert not stored["eligible"] and "no benchmark's driving score" in " ".join(stored["caveats"])
    assert json.loads(command("compare", tmp_path / "good", tmp_path / "bad", "--json").stdout)["paired"] == 1
    assert "is the same" in command("replay", tmp_path / "bad").stdout
    assert "already holds 1 of 1" in run(tmp_path / "bad", file, policy="blind").stdout


def test_a_sweep_sets_the_parameter_and_repeats_whatever_ran_before(tmp_path):
    # ScenarioRunner draws the model, and keeps the first file's axes for the next.
    drawn = ("vehicle.tesla.model3", "vehicle.audi.*")
    file = openscenario(tmp_path / "parked.xosc", drawn)
    right_handed = openscenario(
        tmp_path / "standard.xosc", drawn, ("CARLA:", ""), ('"-157.5"', '"157.5"'), ('"1.5708"', '"-1.5708"'),
        ('y="$parked_y"', 'y="140" p="$spare"'), ('"integer" value="1"', '"integer" value="0"'),
    )  # fmt: skip
    done = run(
        tmp_path / "a", file, "--vary", "scenario.parked_y=-90,-140", "--json", policy="blind", name="sweep"
    )
    rows = json.loads(done.stdout)["rows"]
    assert [(row["score"], row["failed_criteria"]) for row in rows] == [(100, []), (0, ["CollisionTest"])]
    run(tmp_path / "b", file, right_handed, policy="blind")
    logs = [
        read_log(tmp_path / out, "ticks", route)
        for out, route in (("a", "*2*"), ("b", "parked*"), ("b", "st*"))
    ]
    assert logs[0] == logs[1] == logs[2]


def test_a_search_finds_a_value_that_fails_again(tmp_path):
    file = openscenario(tmp_path / "parked.xosc", ('"-140"', '"-110"'))
    ranges = "--vary", "scenario.parked_y=-143..-110", "--vary", "weather.fog_density=0..50"
    done = run(tmp_path / "search", file, *ranges, "--budget", 6, "--json", policy="blind", name="search")
    [failure] = json.loads(done.stdout)["failures"]
    assert failure["route_file"].endswith(".xosc") and failure["values"]["scenario.parked_y"] < -125
    assert shlex.split(failure["command"])[1] == "run" and failure["length_m"] is None
    command(*shlex.split(failure["command"])[1:], "--out", tmp_path / "again")
    assert list(results(tmp_path / "again").values()) == ["FAILURE"]
    assert "weather.fog_density" in " ".join(summaries(tmp_path / "again")["1"]["notes"])


def test_a_value_that_cannot_be_staged_stops_neither_a_search_nor_a_sweep(tmp_path):
    on_road = '<Position><RelativeRoadPosition entityRef="Ego" ds="$parked_y" dt="0"/></Position>'
    file = openscenario(tmp_path / "a.xosc", ('"-140"', '"17"'), parked=teleport(on_road))
    search = file, "--vary", "scenario.parked_y=17,5000", "--budget", 3, "--json"
    for _ in range(2):
        done = run(tmp_path / "search", *search, name="search")
        assert (done.returncode, json.loads(done.stdout)["unstaged"]) == (0, ["a~2"]), done.stderr
        assert "scenario.parked_y=5000" in done.stdout and "Traceback" not in done.stderr
    # The fault of `typo` is not one of the values.
    typo = openscenario(tmp_path / "typo.xosc", parked=teleport(on_road.replace("$parked_y", "9000")),
        action=speed("$parked_y"))  # fmt: skip
    done = run(tmp_path / "sweep", file, typo, "--vary", "scenario.parked_y=5000,17", "--json", name="sweep")
    assert [row["score"] for row in json.loads(done.stdout)["rows"]] == [None, 100, None, None]
    assert done.returncode == 2 and "Error: " + str(typo) in done.stderr
    for text in done.stdout, (tmp_path / "sweep" / "sweep.html").read_text():
        assert "3 of 4 route(s) have no score." in text and "count as zero" not in text


def test_each_kind_of_file_ends_with_a_verdict_or_a_reason(tmp_path):
    to_goal = nested(place(-60), "AcquirePositionAction", "RoutingAction", "PrivateAction")
    relative = '<Position><RelativeWorldPosition entityRef="parked" dx="1" dy="1"/></Position>'
    added = f'<EntityAction entityRef="parked">{nested(place(-100), "AddEntityAction")}</EntityAction>'
    openscenario(
        tmp_path / "endless.xosc",
        end="",
        criteria=condition("late", ENDS_AT_5_S),
        ego_actions=to_goal + speed(5),
    )
    openscenario(tmp_path / "model.xosc", ("tesla.model3", "none.such"), action=nested(added, "GlobalAction"))
    openscenario(tmp_path / "raises.xosc", action=speed(-1))
    openscenario(tmp_path / "crowded.xosc", ('"-140"', '"-157"'))
    openscenario(tmp_path / "circle.xosc", parked=teleport(relative))
    openscenario(tmp_path / "schema.xosc", ("<Properties/>", "<Propertys/>"))
    done = run(out := tmp_path / "run", *sorted(tmp_path.glob("*.xosc")), "--scenario-timeout-s", 6)
    said = " ".join((done.stdout + done.stderr).split())
    # The story of `model` is over after a second, too soon for the distance that it asks for.
    assert results(out) == {"endless": "SUCCESS", "model": "FAILURE"}
    notes = {name: " ".join(each["notes"]) for name, each in summaries(out).items()}
    assert "no criteria of its own" in notes["endless"] and "--scenario-timeout-s 6" in notes["endless"]
    assert "no route" not in notes["endless"] and read_log(out, "ticks", "endless*")[0]["speed_mps"] > 4
    assert "ignores the storyboard's stop condition 'late'" in notes["endless"]
    assert "vehicle.none.such not available" in notes["model"]
    causes = {each["route"]: each["cause"] for each in read_json(out / "run.json")["unscored"]}
    assert "NotImplementedError: Negative target speeds" in causes["raises"]
    assert "no room for parked" in causes["crowded"]
    assert "never gets a place" in said and "breaks the schema" in said


def test_an_xml_scenario_is_played_and_checked(tmp_path):
    (file := tmp_path / "some.xml").write_text(XML_SCENARIOS)
    run(tmp_path / "run", file, "--scenario-timeout-s", 8, policy="blind")
    assert results(tmp_path / "run") == {"Free_1": "SUCCESS", "Object_1": "FAILURE"}
    file.write_text(XML_SCENARIOS.replace('x="-1.75" y="-157.5"', 'x="5000" y="0"', 1))
    far, fine = json.loads(command("check", file, "--json").stdout)["routes"]
    assert "from the nearest lane" in far["problems"][0] and not fine["problems"]


def test_a_type_that_only_a_fork_has_takes_place_on_a_route(tmp_path):
    shutil.copytree(SCENARIO_RUNNER / "srunner", tmp_path / "fork" / "srunner")
    (tmp_path / "fork" / "srunner" / "scenarios" / "breakdown.py").write_text(FORK)
    near = '<distance value="15"/>'
    routes = {"hit": near, "unbuilt": "", "broken": f'{near}<broken value="1"/>'}
    (file := tmp_path / "routes.xml").write_text(
        f"<routes>{''.join(ROUTE.format(*r) for r in routes.items())}</routes>"
    )
    done = run(
        out := tmp_path / "run", file, "--max-decisions", 16, policy="blind", first=[tmp_path / "fork"]
    )
    assert done.returncode == 1, done.stderr
    [hit] = summaries(out).values()
    infractions = hit["record"]["infractions"]
    assert "vehicle.audi" in infractions["collisions_vehicle"][0] and infractions["scenario_timeouts"]
    assert "passed over its request ChangeRoadBehavior" in " ".join(hit["caveats"])
    causes = {each["route"]: each["cause"] for each in read_json(out / "run.json")["unscored"]}
    assert "KeyError: 'distance'" in causes["unbuilt"] and "TypeError" in causes["broken"]
