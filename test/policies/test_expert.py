"""The expert's skills, each on the route of a scenario type that calls for it."""

import itertools
from dataclasses import replace

import pytest

from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.scenarios.route_file import read_routes

from support.closed_loop import LANE_M, near

pytest_plugins = ["support.closed_loop"]


@pytest.fixture
def expert(drive):
    """Drives a type's route, which has to take place and to end without a fault."""

    def expert(scenario_type, seed=0):
        [route] = read_routes(BUNDLED / "routes" / "scenario_types.xml", scenario_type)
        log = drive(route, "expert", seconds=90, seed=seed)
        assert (log.route_result.score, log.kinds, log.outcome.problems) == (100, [], ())
        return log

    return expert


def said(log, words):
    return [row for row in log.rows if words in row["thought"]]


def lane_changes(log):
    names = (name for name, _ in itertools.groupby(log.column("manoeuvre")))
    return [name.split()[-1] for name in names if name.startswith("changing")]


@pytest.mark.parametrize(
    ("scenario_type", "reason"),
    [
        ("Accident", "moving left to pass a car"),
        ("ConstructionObstacleTwoWays", "by the oncoming lane"),
        ("HazardAtSideLaneTwoWays", "moving left to pass a bicycle by the oncoming lane"),
    ],
)
def test_it_passes_an_obstacle_and_comes_back(expert, scenario_type, reason):
    log = expert(scenario_type)
    assert said(log, reason)
    assert lane_changes(log) == ["left", "right"]
    assert max(log.column("left_m")) == near(LANE_M, 0.5)


def test_it_leaves_a_parking_lane_once_a_car_has_gone_by(expert):
    log = expert("ParkingExit")
    assert said(log, "leaves no room")
    assert log.at(1)["speed_mps"] < 0.1
    assert (log.at(1)["left_m"] < -2.5, log.rows[-1]["left_m"]) == (True, near(0, 0.3))


@pytest.mark.parametrize("seed", range(3))
def test_it_gets_out_of_a_parking_place_as_tight_as_bench2drives(drive, seed):
    [route] = read_routes(BUNDLED / "routes" / "scenario_types.xml", "ParkingExit")
    [spec] = route.scenarios
    tight = replace(spec, parameters=spec.parameters | {"front_vehicle_distance": "8.7"})
    log = drive(replace(route, scenarios=(tight,)), "expert", seconds=10, seed=seed)
    assert (log.kinds, log.rows[-1]["left_m"]) == ([], near(0, 0.5))


def test_it_makes_room_for_oncoming_cars_that_reach_into_its_lane(expert):
    assert said(expert("InvadingTurn"), "to make room for an oncoming")


def test_it_makes_way_for_an_emergency_vehicle(expert):
    log = expert("YieldToEmergencyVehicle")
    assert said(log, "to let an emergency vehicle by")
    assert lane_changes(log)


@pytest.mark.parametrize("scenario_type", ["SignalizedJunctionLeftTurn", "NonSignalizedJunctionRightTurn"])
def test_it_finds_a_gap_in_a_stream(expert, scenario_type):
    assert said(expert(scenario_type, seed=1), "may cross the path")
