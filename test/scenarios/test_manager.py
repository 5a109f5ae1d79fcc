"""When scenarios are built and end, what is said when they cannot be, and users' own types."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.scenarios import behaviours, obstacles
from driveagent_ros.scenarios.manager import check_scenarios
from driveagent_ros.scenarios.registry import scenario_class

from support.closed_loop import Pilot, near
from support.command import drive as drive_command
from support.command import install, read_json
from support.scenario_fixtures import ROUTES, typed

pytest_plugins = ["support.closed_loop", "support.scenario_fixtures"]


@pytest.mark.parametrize(
    ("combine", "ticks"),
    [(behaviours.in_turn, 11), (behaviours.first_of, 2), (behaviours.all_of, 5), (behaviours.during, 4)],
)
def test_behaviours_combine(combine, ticks):
    assert len(list(combine(*map(behaviours.wait, (0.2, 0.1, 0.25))))) == ticks


def test_an_unknown_type_is_refused_with_the_nearest_name():
    with pytest.raises(InputError, match=r"xml, line \d+: in route Accident, 'Acident' .* mean Accident\?"):
        check_scenarios([typed("Accident", type="Acident")])


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        ("DynamicObjectCrossing", {"distance": "far"}, "distance cannot be 'far'"),
        ("DynamicObjectCrossing", {"distance": "nan"}, "distance cannot be 'nan'"),
        ("DynamicObjectCrossing", {"direction": "up"}, "direction cannot be 'up'"),
        ("DynamicObjectCrossing", {"crossing_angle": "91"}, "crossing_angle cannot be '91'"),
        ("AccidentTwoWays", {"frequency": {"from": "9", "to": "8"}}, "from is more than to"),
        ("AccidentTwoWays", {"frequency": {"from": "9"}}, "frequency.to is missing"),
        ("HighwayExit", {"flow_speed": "0"}, "flow_speed cannot be '0'"),
        ("HighwayExit", {"end_actor_flow": {"x": "1", "y": "inf", "z": "0"}}, "end_actor_flow.y cannot be"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(kind, parameters, message):
    with pytest.raises(InputError, match=f"in {kind}_1, .*{message}"):
        check_scenarios([typed(kind, parameters=parameters)])


@pytest.mark.parametrize(
    ("route", "changes", "reason"),
    [
        (
            "Accident",
            {"trigger_m": (900.0, 900.0, 0.0)},
            "its trigger is over 2 m or 10 degrees off the route",
        ),
        ("Accident", {"trigger_yaw_deg": 0.0}, "its trigger is over 2 m or 10 degrees off the route"),
        ("Accident", {}, "the drive ended before the trigger"),
        ("Accident", {"type": "BlockedIntersection"}, "the route comes to no junction"),
        ("StaticCutIn", {"type": "AccidentTwoWays"}, "the road has no oncoming lane"),
        ("DynamicObjectCrossing", {"parameters": {"blocker_model": "ark"}}, "a model 'ark'"),
        ("BlockedIntersection", {"type": "PriorityAtJunction"}, "has no traffic lights"),
        ("BlockedIntersection", {"type": "NonSignalizedJunctionLeftTurn"}, "from the far side"),
        ("BlockedIntersection", {"type": "VanillaNonSignalizedTurnEncounterStopsign"}, "has no stop sign"),
        ("EnterActorFlow", {"type": "CrossingBicycleFlow"}, "no biking lane within 10 m"),
        ("Scenario3", {"type": "ParkingExit"}, "not at the start of the route"),
    ],
)
def test_a_scenario_that_does_not_take_place_is_named_and_leaves_nothing_behind(play, route, changes, reason):
    log = play(typed(route, **changes), Pilot(0), 0.5)
    [problem] = log.outcome.problems
    verdict = "cannot be staged" if changes else "did not take place"
    assert problem.startswith(f"{route}_1 {verdict}") and reason in problem
    assert bool(log.tracks()) == (not changes)


def test_scenarios_are_built_200_m_ahead_and_cleared_behind(play):
    route = ROUTES["StaticCutIn"]
    [spec] = route.scenarios
    x_m, y_m, z_m = spec.trigger_m
    debris = [replace(spec, type="ControlLoss", trigger_m=(x_m + by_m, y_m, z_m)) for by_m in (0, 260)]
    long = replace(route, keypoints_m=(route.keypoints_m[0], (x_m + 280, y_m, z_m)), scenarios=debris)
    first, _, _, later, _, _ = play(long, Pilot(25), 8).tracks()
    assert (first[0].ego_m, later[0].ego_m) == (near(0, 0.1), near(265 - 200, 5))
    assert first[-1].ego_m == near(5 + 110, 6)


def test_a_scenario_that_runs_out_of_time_is_an_infraction_and_is_cleared(play, monkeypatch):
    monkeypatch.setattr(obstacles.ParkedObstacle, "time_limit_s", 2.0)
    log = play("ParkedObstacle", Pilot(10), 7)
    assert log.stage.exemptions.events == [("scenario_timeouts", "Agent timed out a scenario")]
    assert sum(log.column("blocking")) == near(40, 1)
    assert log.rows[-1]["along_m"] > 50 and "collisions_vehicle" not in log.kinds


def test_overlapping_scenarios_leave_a_light_its_own_timing_and_so_does_a_drive_cut_short(play):
    route = ROUTES["PriorityAtJunction"]
    [spec] = route.scenarios
    x_m, y_m, z_m = spec.trigger_m
    later = replace(spec, name="later", trigger_m=(x_m + 10, y_m, z_m))
    log = play(replace(route, scenarios=(spec, later)), Pilot(15), 7)
    assert (log.outcome.problems, log.light.get_green_time()) == ((), 10)
    log = play(route, Pilot(8), 2)
    log.scenario_manager.close()
    log.world.tick()
    assert log.light.get_green_time() == 10


def test_the_seed_alone_decides_a_flow_and_its_traffic(play):
    def tracks(seed):
        log = play("NonSignalizedJunctionRightTurn", Pilot(5), 4, seed=seed, traffic=True)
        return [(t.type_id, list(t)) for role in ("scenario", "background") for t in log.tracks(role=role)]

    assert tracks(0) == tracks(0) != tracks(1)


class TestOwnType:
    PAGE = (Path(__file__).parents[2] / "docs/reference/scenarios.md").read_text()

    def test_the_example_in_the_docs_runs(self, tmp_path):
        code, toml = (
            re.search(f"```{kind}\n(.*?)```", self.PAGE, re.DOTALL)[1] for kind in ("python", "toml")
        )
        (tmp_path / "my_scenarios.py").write_text(code)
        groups = toml.split("\n\n", 1)[1].replace("project.entry-points.", "").replace('"', "")
        routes = (BUNDLED / "routes" / "scenario_types.xml").read_text()
        (tmp_path / "routes.xml").write_text(routes.replace('type="ControlLoss"', 'type="FallenLoad"'))
        options = [
            "--routes",
            "ControlLoss",
            "--policy",
            "blind",
            "--transport",
            "direct",
            "--max-decisions",
            16,
        ]
        (tmp_path / "quiet.yaml").write_text("traffic: false\n")
        options += ["--config", tmp_path / "quiet.yaml"]
        drive_command(tmp_path / "run", tmp_path / "routes.xml", *options, env=install(tmp_path, groups))
        [record] = read_json(tmp_path / "run" / "results.json")["_checkpoint"]["records"]
        assert "haybalelb" in record["infractions"]["collisions_layout"][0]

    def test_a_plug_in_that_is_no_scenario_is_refused(self, tmp_path, monkeypatch):
        install(tmp_path, "[driveagent_ros.scenarios]\nOdd = pathlib:Path\n")
        monkeypatch.syspath_prepend(tmp_path)
        with pytest.raises(InputError, match="'Odd' is not a class derived from Scenario"):
            scenario_class("Odd")
