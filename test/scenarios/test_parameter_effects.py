"""Each parameter that ScenarioRunner lacks has its effect.

Most are checked by what the staged scenario asks of its behaviours, and the rest by short drives.
"""

from itertools import islice

import carla
import pytest

from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.scenarios import (
    crossing,
    crossroads,
    cut_ins,
    flows,
    junctions,
    light_changes,
    obstacles,
    road,
    staging_check,
)
from driveagent_ros.scenarios.behaviours import forever
from driveagent_ros.scenarios.declared_parameters import declared_parameters
from driveagent_ros.scenarios.drivers import Driver
from driveagent_ros.scenarios.parameter_values import with_parameters
from driveagent_ros.scenarios.registry import EXTRA_TYPES, TYPES
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.scenarios.stage import Scenario
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.town_loader import TownLoader

from support.closed_loop import Pilot, near
from support.scenario_fixtures import ROUTES, typed

pytest_plugins = ["support.closed_loop", "support.scenario_fixtures"]

HIDDEN = next(
    route
    for route in read_routes(BUNDLED / "suites" / "routes.xml")
    if [spec.type for spec in route.scenarios] == ["HiddenPedestrian"]
)
# No bundled junction has both lights and a cycle lane, so these cyclists ride in the ego's lane.
START = dict(zip("xyz", map(str, ROUTES["PriorityAtJunction"].scenarios[0].trigger_m), strict=True))
BICYCLES = typed("PriorityAtJunction", type="CrossingBicycleFlow", parameters={"start_actor_flow": START})
PLACES = ROUTES | {"HiddenPedestrian": HIDDEN, "CrossingBicycleFlow": BICYCLES}
TIMING, NEARS = {"trigger_distance": 17, "reaction_time": 1.3}, ("nears", 17, 1.3)
WALKER, WALKS = TIMING | {"walker_speed": 3.3}, [NEARS, ("cross", 3.3)]
PAUSE, PAUSES = {"trigger_distance": 44, "wait_duration": 7}, [("nears", 44, 0), ("wait", 7)]
RED = {"green_light_delay": 7}, [("wait", 7)]
CUT_IN = TIMING | {"adversary_speed": 36, "vehicle_spacing": 8}
# The types, the values that they are given, and the calls that must follow.
CASES = [
    ("DynamicObjectCrossing ParkingCrossingPedestrian", WALKER, WALKS),
    (
        "HiddenPedestrian",
        WALKER | {"vehicle_spacing": 8, "distance": 62},
        [*WALKS, ("lane_ahead", 62), ("lane_ahead", -3.6 - 3 * 8)],
    ),
    ("PedestrianCrossing", WALKER | {"longest_pause": 0}, [*WALKS, ("wait", 0)]),
    (
        "VehicleTurningRoute",
        TIMING | {"cyclist_speed": 4, "exit_distance": 8},
        [NEARS, ("cross", 4), ("lane_ahead", 8)],
    ),
    ("VehicleTurningRoutePedestrian", WALKER | {"exit_distance": 4}, [*WALKS, ("lane_ahead", 4)]),
    ("Scenario3", {"walker_speed": 1.1, "trigger_distance": 200}, [("cross", 1.1)]),
    # By default the ego is too far away for it to start. Scenario3 has the same code for that.
    ("Scenario4", {"cyclist_speed": 4, "trigger_distance": 200}, [("drive", 4)]),
    (
        "ParkingCutIn",
        CUT_IN | {"cut_in_distance": 40},
        [NEARS, ("drive", 10), ("lane_ahead", 40), ("lane_ahead", 32)],
    ),
    ("StaticCutIn", CUT_IN | {"distance": 40}, [NEARS, ("drive", 10), ("lane_ahead", 40 + 5 * 8)]),
    ("Accident ParkedObstacle ConstructionObstacle", PAUSE, PAUSES),
    (
        "AccidentTwoWays ParkedObstacleTwoWays ConstructionObstacleTwoWays",
        PAUSE | {"oncoming_speed": 72, "frequency": 50},
        [*PAUSES, ("flow", 20, 50, 50)],
    ),
    (
        "VehicleOpensDoorTwoWays",
        TIMING | {"wait_duration": 7, "oncoming_speed": 72, "frequency": 50},
        [NEARS, ("wait", 7), ("flow", 20, 50, 50)],
    ),
    # The cyclists are beyond the default `trigger_distance`, so that there would be no wait.
    (
        "HazardAtSideLane HazardAtSideLaneTwoWays",
        {"distance": 56, "trigger_distance": 90, "wait_duration": 7, "vehicle_spacing": 12},
        [("wait", 7), ("trace", 12)],
    ),
    ("InvadingTurn", {"oncoming_speed": 72, "vehicle_spacing": 25}, [("flow", 20, 25, 25)]),
    ("SignalizedJunctionLeftTurn SignalizedJunctionLeftTurnEnterFlow SignalizedJunctionRightTurn", *RED),
    ("VanillaSignalizedTurnEncounterRedLight CrossingBicycleFlow", *RED),
    (
        "VanillaSignalizedTurnEncounterGreenLight",
        {"green_duration": 3, "green_light_delay": 7},
        [("wait", 3), ("wait", 7)],
    ),
    (
        "OppositeVehicleTakingPriority OppositeVehicleRunningRedLight",
        TIMING | {"adversary_speed": 36},
        [NEARS, ("drive", 10)],
    ),
    (
        "BlockedIntersection",
        {"exit_distance": 8, "trigger_distance": 17, "stop_duration": 7},
        [("lane_ahead", 8), ("nears", 17, 0), ("wait", 7)],
    ),
    (
        "Scenario7 Scenario8 Scenario9",
        {"trigger_distance": 17, "yellow_duration": 3, "green_light_delay": 30},
        [("nears", 17, 0), ("wait", 3), ("wait", near(31, 1))],
    ),
    ("ControlLoss Scenario1", {"debris_distance": 20}, [("trace", 20), ("trace", 80)]),
    ("HardBreakRoute", {"stop_duration": 7}, [("wait", 7)]),
    # The vehicle starts beyond the default `trigger_distance`, so that there would be no wait.
    (
        "YieldToEmergencyVehicle",
        {"distance": 60, "trigger_distance": 90, "yield_time": 7, "speed_increment": 12},
        [("wait", 7), ("drive", near(12, 0.1))],
    ),
]
STAGED = {kind: (values, calls) for kinds, values, calls in CASES for kind in kinds.split()}
DRIVEN = {
    "ControlLoss": {"steer_noise"},
    "HighwayCutIn": {"cut_in_gap", "lane_change_duration"},
    "Scenario3": {"reaction_time"},
    "Scenario4": {"reaction_time"},
}


def varied(kind, **values):
    return with_parameters(PLACES[kind], {name: str(value) for name, value in values.items()})


@pytest.fixture
def calls(monkeypatch):
    """The calls of scenarios to their behaviours, which end at once if they only wait."""
    found = []

    def noted(*call, then=()):
        found.append(call)
        return iter(then)

    def trace(lane, distance_m, real=obstacles.trace, **options):
        noted("trace", distance_m)
        return real(lane, distance_m, **options)

    def lane_ahead(scenario, distance_m, start=None, real=Scenario.lane_ahead):
        noted("lane_ahead", distance_m)
        return real(scenario, distance_m, start)

    def play_three_ticks(_, scenario):
        list(islice(scenario.play(), 3))
        return iter(())

    spies = {
        "nears": lambda actor, spot, within_m, within_s=0: noted("nears", within_m, within_s),
        "wait": lambda duration_s: noted("wait", duration_s),
        "cross": lambda stage, actor, speed_mps, distance_m: noted("cross", speed_mps),
        "flow": lambda _, path, speed_mps, gaps_m, *others, **options: noted(
            "flow", speed_mps, gaps_m.low, gaps_m.high
        ),
        "trace": trace,
    }
    for module in (crossing, crossroads, cut_ins, flows, junctions, light_changes, obstacles, road):
        for name in spies.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, spies[name])
    monkeypatch.setattr(Scenario, "lane_ahead", lane_ahead)
    monkeypatch.setattr(Scenario, "lane_at", lambda self, at, *_: self.stage.roads.get_waypoint(at))
    monkeypatch.setattr(
        Driver, "drive", lambda _, mps: noted("drive", mps() if callable(mps) else mps, then=forever())
    )
    monkeypatch.setattr(staging_check._StagingManager, "_play", play_three_ticks)
    return found


def test_every_parameter_that_scenario_runner_lacks_is_tested_here():
    for kind in TYPES | EXTRA_TYPES:
        ours = {name for name, each in declared_parameters(kind).items() if not each.read_by_scenario_runner}
        assert ours <= {*STAGED.get(kind, [()])[0], *DRIVEN.get(kind, ())}, kind


@pytest.mark.parametrize("town", sorted({PLACES[kind].town for kind in STAGED}))
def test_a_staged_scenario_passes_its_values_on(simulator, calls, town):
    server, missing = CarlaConnection(simulator, None), {}
    try:
        world, town_map = TownLoader(server).open(town, [])
        for kind, (values, expected) in STAGED.items():
            if (route := varied(kind, **values)).town == town:
                calls.clear()
                plan = town_map.planner.plan([carla.Location(*at_m) for at_m in route.keypoints_m])
                staging = staging_check.check_staging(
                    server.client, world, town_map, route, DenseRoute(plan), 0
                )
                missing[kind] = [*staging.unstaged, *(call for call in expected if call not in calls)]
    finally:
        server.release()
    assert {kind: lacks for kind, lacks in missing.items() if lacks} == {}


def lead_s(track):
    """How long before the ego would arrive the actor sets off."""
    return (track.start.along_m - track.start.ego_m) / track.start.ego_mps


def test_a_pedestrian_sets_off_at_the_reaction_time_and_walks_at_the_speed(play):
    route = varied("DynamicObjectCrossing", distance=30, reaction_time=1.2, walker_speed=3.5)
    [walker] = play(route, Pilot(10), 5).tracks("walker.*")
    assert lead_s(walker) == near(1.2, 0.3)
    assert max(seen.speed_mps for seen in walker if seen.along_m - seen.ego_m > 3) == near(3.5, 0.1)


@pytest.mark.parametrize(("kind", "time_s", "seconds"), [("Scenario3", 0.7, 7.5), ("Scenario4", 6, 4)])
def test_a_reaction_time_replaces_leaderboard_1s_distance(play, kind, time_s, seconds):
    tracks = play(varied(kind, reaction_time=time_s), Pilot(10), seconds).tracks()
    [actor] = [track for track in tracks if not track.type_id.startswith("static")]
    assert lead_s(actor) == pytest.approx(time_s, rel=0.3)


def test_the_debris_tugs_as_hard_as_it_is_told(play):
    steers = []
    route = varied("ControlLoss", debris_distance=3, steer_noise=0.4)
    play(route, Pilot(8), 2.5, each_tick=lambda log, row: steers.append(abs(log.ego.get_control().steer)))
    assert max(steers) == near(0.4, 0.15)


def test_the_car_from_the_ramp_keeps_its_gap_and_takes_its_time(play):
    [car] = play(varied("HighwayCutIn", cut_in_gap=25, lane_change_duration=4), Pilot(20), 11.5).tracks()
    first, *_, last = (seen for seen in car if -3.3 < seen.left_m < -0.2)
    assert (first.along_m - first.ego_m, last.time_s - first.time_s) == (near(25, 2), near(3.6, 0.4))
