"""What cannot be staged, what stands in for a missing model, and that the check and a drive agree."""

import bisect
import pickle
from dataclasses import replace

import carla
import pytest

from driveagent_ros.core.towns import read_town, town_files
from driveagent_ros.scenarios.drivers import flow
from driveagent_ros.scenarios.parameters import Point, between
from driveagent_ros.scenarios.registry import EXTRA_TYPES
from driveagent_ros.scenarios.stage import Scenario
from driveagent_ros.scenarios.staging_check import Staging, check_staging
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.embedded_models import EMBEDDED_CHOICES
from driveagent_ros.world.lane_paths import LanePath, lanes_across, towards, trace
from driveagent_ros.world.planner import RoutePlanner
from driveagent_ros.world.stand_ins import stand_in_for
from driveagent_ros.world.town_loader import TownLoader

from support.closed_loop import Pilot, bundled, near, stopping_at
from support.scenario_fixtures import ROUTES, typed

pytest_plugins = ["support.closed_loop", "support.scenario_fixtures"]


@pytest.fixture(scope="module")
def tried(simulator):
    """The staging of each of these routes, which share a town. It is loaded once, and must stay as it was."""
    server = CarlaConnection(simulator, None)
    towns = TownLoader(server)

    def tried(*routes):
        (world, town_map), found = towns.open(routes[0].town, []), []
        before = contents(world)
        for route in routes:
            dense_route = DenseRoute(
                town_map.planner.plan([carla.Location(*at_m) for at_m in route.keypoints_m])
            )
            found.append(check_staging(server.client, world, town_map, route, dense_route, 0))
            assert contents(world) == before
        return found

    yield tried
    server.release()


def contents(world):
    actors = world.get_actors()
    lights = actors.filter("traffic.traffic_light")
    return {actor.id for actor in actors}, {(x.id, x.get_green_time(), x.get_red_time()) for x in lights}


def blocked_by(model):
    return typed("DynamicObjectCrossing", parameters={"blocker_model": model})


def with_second(route, **changes):
    [spec] = route.scenarios
    return replace(route, scenarios=(spec, replace(spec, name="second", **changes)))


@pytest.mark.parametrize("town", sorted({route.town for route in ROUTES.values()}))
def test_every_type_is_staged_on_its_own_route(tried, town):
    found = tried(*(route for route in ROUTES.values() if route.town == town))
    assert {(staging.planned, staging.unstaged) for staging in found} == {(1, ())}


@pytest.mark.parametrize(
    ("route", "reason", "all_fail"),
    [
        (typed("Accident", trigger_yaw_deg=0.0), "off the route", True),
        (typed("BlockedIntersection", type="PriorityAtJunction"), "no traffic lights", True),
        (blocked_by("static.prop.contaner"), "did you mean static.prop.container?", True),
        (blocked_by("sensor.camera.rgb"), "neither the simulator nor CARLA", True),
        (with_second(ROUTES["ParkedObstacle"]), "second cannot be staged: there is no room", False),
        # Only `play` finds that the ego is where this one would put its vehicle.
        (typed("YieldToEmergencyVehicle", parameters={"distance": "0"}), "no room", True),
    ],
)
def test_the_check_and_a_drive_agree_on_what_cannot_be_staged(tried, play, route, reason, all_fail):
    [staging] = tried(route)
    [sentence] = staging.unstaged
    assert reason in sentence and staging.none_can_be_staged == all_fail
    assert pickle.loads(pickle.dumps(staging)) == staging == play(route, Pilot(8), 2).scenario_manager.staging


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"trigger_yaw_deg": 12.0}, "off the route"),
        ({"type": "NonSignalizedJunctionLeftTurn"}, "from the far side"),
        ({"type": "PriorityAtJunction"}, "no traffic lights"),
    ],
)
def test_a_scenario_that_an_official_run_skips_is_only_a_caveat_if_another_remains(tried, changes, reason):
    [staging] = tried(with_second(ROUTES["BlockedIntersection"], **changes))
    [sentence] = staging.stand_ins
    assert not staging.unstaged and sentence.startswith("second is left out, as in an official run")
    assert reason in sentence


def test_a_trigger_that_the_driver_never_reaches_is_no_staging_failure(play):
    found = play("Accident", Pilot(0), 0.5).scenario_manager
    assert (found.staging, found.staging.none_can_be_staged) == (Staging(planned=1), False)
    assert found.unreached == "Accident_1 did not take place: the drive ended before the trigger."


def test_a_route_without_scenarios_is_not_void(tried):
    [staging] = tried(replace(ROUTES["Accident"], scenarios=()))
    assert (staging.planned, staging.none_can_be_staged) == (0, False)


def test_a_scenario_beyond_200_m_is_tried_too(tried):
    route = ROUTES["StaticCutIn"]
    x_m, y_m, z_m = route.scenarios[0].trigger_m
    route = with_second(
        route, type="AccidentTwoWays", trigger_m=(x_m + 260, y_m, z_m), parameters={"distance": "10"}
    )
    [staging] = tried(replace(route, keypoints_m=(route.keypoints_m[0], (x_m + 280, y_m, z_m))))
    assert staging.unstaged == ("second cannot be staged: the road has no oncoming lane.",)


def test_a_scenario_that_background_cars_can_play_is_not_failed_for_want_of_its_own(tried, play):
    route = with_second(ROUTES["HardBreakRoute"], type="ParkedObstacle", parameters={"distance": "25"})
    assert len(play(route, Pilot(8), 2).scenario_manager.staging.unstaged) == 1
    assert tried(route) == [Staging(planned=2)]


def test_a_flow_that_the_town_has_no_room_for_cannot_be_staged(tried, monkeypatch):
    class WalledIn(Scenario):
        def play(self):
            path = LanePath.of(trace(self.lane_ahead(30), 30))
            # By an actor pool of its own, so that to the flow it is part of the town.
            town = ActorPool(self.stage.actor_pool.client, self.stage.actor_pool.world)
            self.undo.callback(town.remove, town.spawn("static.prop.container", path.pose(0)))
            return flow(self, path, 10, between(20, 30))

    monkeypatch.setitem(EXTRA_TYPES, "WalledIn", WalledIn)
    [staging] = tried(typed("Accident", type="WalledIn"))
    assert staging.none_can_be_staged and "no room for a vehicle where its flow starts" in staging.unstaged[0]


def test_a_flow_may_end_in_a_junction_where_the_oncoming_lane_is_another_road(tried):
    route = ROUTES["InterurbanAdvancedActorFlow"]
    roads = carla.Map(route.town, read_town(town_files(None)[route.town]))
    start, end = (
        Point(**route.scenarios[0].parameters[f"{x}_actor_flow"]).location for x in ("start", "end")
    )
    inside = [lane for lane in towards(roads.get_waypoint(start), end) if lane.is_junction]
    at = inside[-2].transform.location
    assert not lanes_across(roads.get_waypoint(at), oncoming=True)
    short = typed(route.id, parameters={"end_actor_flow": {"x": at.x, "y": at.y, "z": at.z}})
    assert tried(short) == [Staging(planned=1)]


class TestHazardBeyondTheEnd:
    REASON = "would be beyond the end of the route"

    @staticmethod
    def crossing(distance):
        route = bundled("crossing")
        return replace(route, scenarios=(replace(route.scenarios[0], parameters={"distance": distance}),))

    @staticmethod
    def cut_short(route, roads, length_m):
        """The route, ending that far along."""
        keypoints = [carla.Location(*at_m) for at_m in route.keypoints_m]
        dense_route = DenseRoute(RoutePlanner(roads).plan(keypoints))
        end = dense_route.locations[bisect.bisect(dense_route.along_m, length_m)]
        return replace(route, keypoints_m=(route.keypoints_m[0], (end.x, end.y, end.z)))

    def test_the_check_and_a_drive_both_find_it(self, tried, play):
        last, *beyond = tried(*map(self.crossing, ("96", "102", "120", "400")))
        assert last == Staging(planned=1)
        assert all(staging.none_can_be_staged and self.REASON in staging.unstaged[0] for staging in beyond)
        log = play(self.crossing("120"), Pilot(8), 0.5)
        assert (log.scenario_manager.staging, log.tracks()) == (beyond[1], [])

    @pytest.mark.parametrize(
        ("town", "lengths_m"),
        [
            (
                "Gridford",
                {
                    "Accident": 30,
                    "AccidentTwoWays": 30,
                    "BlockedIntersection": 50,
                    "ConstructionObstacle": 30,
                    "ControlLoss": 12,
                    "HazardAtSideLane": 20,
                    "InvadingTurn": 30,
                    "ParkedObstacle": 30,
                    "ParkingCrossingPedestrian": 30,
                    "ParkingCutIn": 30,
                    "Scenario3": 56,
                    "Scenario4": 60,
                    "VehicleOpensDoorTwoWays": 30,
                    "VehicleTurningRoute": 55,
                    "VehicleTurningRoutePedestrian": 62,
                },
            ),
            ("Ringway", {"HighwayCutIn": 80, "StaticCutIn": 90}),
        ],
    )
    def test_every_kind_of_hazard_is_found(self, tried, town, lengths_m):
        roads = carla.Map(town, read_town(town_files(None)[town]))
        found = tried(*(self.cut_short(ROUTES[kind], roads, at_m) for kind, at_m in lengths_m.items()))
        reasons = {kind: " ".join(each.unstaged) for kind, each in zip(lengths_m, found, strict=True)}
        assert {kind: reason for kind, reason in reasons.items() if self.REASON not in reason} == {}

    def test_secondary_props_may_lie_beyond_it(self, tried):
        roads = carla.Map("Gridford", read_town(town_files(None)["Gridford"]))
        routes = [
            self.cut_short(ROUTES[kind], roads, 50) for kind in ("Accident", "ControlLoss", "Scenario1")
        ]
        assert [staging.unstaged for staging in tried(*routes)] == [()] * 3


class TestStandIns:
    def test_one_flow_stands_in_for_two_on_a_one_way_road(self, play):
        log = play(
            typed("MergerIntoSlowTraffic", type="InterurbanAdvancedActorFlow"), Pilot(stopping_at(8)), 4
        )
        sentence = "MergerIntoSlowTraffic_1: the road is one-way, so it has one flow and not two."
        assert log.scenario_manager.staging == Staging(1, (), (sentence,))
        assert log.tracks() and all(abs(track[-1].heading_deg) < 45 for track in log.tracks())
        assert log.tracks()[0].top_mps == near(9, 0.2)

    @pytest.mark.parametrize(
        ("route", "kind"),
        [
            ("VanillaNonSignalizedTurnEncounterStopsign", "OppositeVehicleRunningRedLight"),
            ("NonSignalizedJunctionRightTurn", "SignalizedJunctionRightTurn"),
        ],
    )
    def test_two_types_play_without_their_lights(self, play, route, kind):
        log = play(typed(route, type=kind), Pilot(8), 2)
        assert "so it plays without them" in log.scenario_manager.staging.stand_ins[0]
        assert log.tracks("vehicle.*")

    def test_a_door_opens_on_a_road_with_no_oncoming_lane(self, play):
        log = play(typed("StaticCutIn", type="VehicleOpensDoorTwoWays"), Pilot(12), 6)
        assert log.scenario_manager.staging.unstaged == ()
        assert len(log.tracks("static.prop.cardoor")) == 1

    def test_a_model_that_the_server_lacks_is_replaced_and_named(self, tried, play, monkeypatch):
        monkeypatch.setattr(ActorPool, "models", EMBEDDED_CHOICES)
        route = blocked_by("vehicle.nissan.patrol_2021")
        sentence = (
            "DynamicObjectCrossing_1: the simulator has no vehicle.nissan.patrol_2021, "
            "so vehicle.nissan.patrol stands in."
        )
        assert tried(route) == [Staging(1, (), (sentence,))]
        log = play(route, Pilot(8), 2)
        assert log.scenario_manager.staging == Staging(1, (), (sentence,))
        assert (len(log.tracks("vehicle.nissan.patrol")), len(log.tracks("walker.*"))) == (1, 1)

    @pytest.mark.parametrize(
        ("wanted", "used"),
        [
            ("vehicle.mitsubishi.fusorosa", "vehicle.carlamotors.carlacola"),
            ("vehicle.carlamotors.firetruck", "vehicle.ford.ambulance"),
            ("vehicle.dodge.charger_police", "vehicle.dodge.charger_police_2020"),
            ("vehicle.mini.cooper_s", "vehicle.nissan.micra"),
            ("vehicle.vespa.zx125", "vehicle.kawasaki.ninja"),
            ("static.prop.atm", "static.prop.vendingmachine"),
            ("static.prop.haybale", "static.prop.haybalelb"),
            ("static.prop.dirtdebris03", "static.prop.dirtdebris01"),
            ("static.prop.ark", None),
        ],
    )
    def test_it_is_of_the_same_kind_and_nearest_in_size(self, wanted, used):
        assert stand_in_for(wanted, EMBEDDED_CHOICES) == used

    def test_the_embedded_server_has_the_model_that_a_route_names(self, play):
        log = play(blocked_by("vehicle.nissan.patrol_2021"), Pilot(8), 2)
        assert log.scenario_manager.staging == Staging(1)
        assert len(log.tracks("vehicle.nissan.patrol_2021")) == 1

    def test_a_prop_never_stands_in_for_a_vehicle(self):
        assert stand_in_for("vehicle.audi.a2", ["static.prop.container"]) is None
