"""Every scenario type, on its own route: its event happens, and `blind` meets its hazard.

Routes trigger 5 m from their start. Expected values are ScenarioRunner's.
"""

import itertools
import re
import xml.etree.ElementTree as ET
from pathlib import Path

import carla
import pytest

from driveagent_ros.scenarios.manager import check_scenarios
from driveagent_ros.scenarios.registry import TYPES
from driveagent_ros.scenarios.route_file import read_routes

from support.closed_loop import Pilot, near, stopping_at
from support.scenario_fixtures import ROUTES, typed

pytest_plugins = ["support.closed_loop", "support.scenario_fixtures"]

LAMPS = carla.VehicleLightState
TESTED = set()


def each(*cases):
    """Runs a test for these types, or (type, arguments...), and counts them as tested."""
    cases = [case if isinstance(case, tuple) else (case,) for case in cases]
    TESTED.update(case[0] for case in cases)
    return pytest.mark.parametrize("case", cases, ids=[case[0] for case in cases])


def hit(log):
    """The model of the first thing that the ego ran into, which must be one of the scenario's."""
    assert log.outcome.problems == ()
    message = next(fault.message for fault in log.faults if fault.kind.startswith("collisions"))
    type_id = re.search(r"type=(\S+)", message)[1]
    assert log.tracks(type_id)
    return type_id


def places(tracks):
    return [value for track in tracks for value in (track[0].along_m, track[0].left_m)]


def gaps_m(flow):
    """Between vehicles that come from the source one after the other at one speed."""
    times_s = sorted({track[0].time_s for track in flow})[1:]
    return [(later - earlier) * flow[0].top_mps for earlier, later in itertools.pairwise(times_s)]


def first_s(log, column, value=True):
    return next(row["time_s"] for row in log.rows if row[column] == value)


class TestObstacles:
    @each("Accident", "AccidentTwoWays")
    def test_a_police_car_stands_behind_two_crashed_cars(self, play, case):
        log = play(case[0], "blind", 7.5)
        cars = log.tracks("vehicle.*")[:3]
        assert places(cars) == near([45, -1.05, 55, -1.05, 61, -1.05], 0.3)
        assert cars[0].lamps & LAMPS.Special1
        assert "police" in hit(log)

    @each("ParkedObstacle", "ParkedObstacleTwoWays")
    def test_a_car_stands_with_its_hazard_lamps_on(self, play, case):
        log = play(case[0], "blind", 7.5)
        car = log.tracks("vehicle.*")[0]
        assert places([car]) == near([45, -1.2], 0.3)
        assert car.lamps & LAMPS.LeftBlinker and car.lamps & LAMPS.RightBlinker
        assert hit(log) == car.type_id

    @each("ConstructionObstacle", "ConstructionObstacleTwoWays")
    def test_road_works_close_the_lane(self, play, case):
        log = play(case[0], "blind", 7)
        cones = log.tracks("*cone")
        assert (len(cones), places([cones[0], cones[-1]])) == (7, near([47, 1.5, 53, -1.5], 0.3))
        assert hit(log) == "static.prop.trafficwarning"

    @each("VehicleOpensDoorTwoWays")
    def test_the_door_opens_3_s_before_the_ego_arrives(self, play, case):
        log = play(case[0], "blind", 8)
        [[opened, *_]] = log.tracks("*door")
        assert opened.along_m - opened.ego_m == near(3 * opened.ego_mps, 2)
        assert hit(log) == "static.prop.cardoor" and log.kinds[0] == "collisions_vehicle"

    @each("HazardAtSideLane", "HazardAtSideLaneTwoWays")
    def test_two_cyclists_ride_along_the_edge_of_the_lane(self, play, case):
        log = play(case[0], "blind", 8)
        cyclists = log.tracks()
        assert places(cyclists) == near([35, -0.96, 44, -0.96], 0.3)
        assert [(c[50].speed_mps, c[50].left_m) for c in cyclists] == [
            (near(8 / 3.6, 0.1), near(-0.96, 0.1))
        ] * 2
        assert hit(log) == cyclists[0].type_id
        assert log.rows[-1]["wrong_way"] == case[0].endswith("TwoWays")

    def test_oncoming_cars_come_5_s_after_the_ego_is_near_and_their_lane_may_be_used_until_it_is_past(
        self, play
    ):
        def speed(time_s, along_m):
            return 12 if along_m > 33 or time_s > 19 else stopping_at(28, 12)(time_s, along_m)

        route = typed("ParkedObstacleTwoWays", parameters={"frequency": {"from": "70", "to": "70"}})
        log = play(route, Pilot(speed, [(0, 0), (29, 0), (38, 3), (50, 3), (58, 0), (120, 0)]), 27)
        first, second, *_ = log.tracks("vehicle.*")[1:]
        assert (
            first[0].time_s
            == near(first_s(log, "wrong_way"), 0.15)
            == near(first_s(log, "blocking") + 5, 0.15)
        )
        assert (first[-1].left_m, abs(first[-1].heading_deg)) == (near(3.5, 0.1), near(180, 1))
        assert first.top_mps == near(30 / 3.6, 0.1)
        assert next(s.along_m for s in first if s.time_s == second[0].time_s) == near(
            second[0].along_m - 70, 2
        )
        assert log.changes("wrong_way") == log.changes("blocking") == [False, True, False]
        assert log.stage.actor_pool.actors.keys().isdisjoint(a.id for a in log.actors("static.*"))

    def test_behind_an_open_door_the_flow_comes_in_the_egos_own_lane(self, play):
        log = play("VehicleOpensDoorTwoWays", Pilot(stopping_at(37, 12)), 10)
        [car, *_] = log.tracks("vehicle.*")[1:]
        assert (car[-1].left_m, car[-1].heading_deg) == (near(0, 0.2), near(0, 2))

    @each("InvadingTurn")
    def test_cones_push_oncoming_cars_over_the_centre_line(self, play, case):
        log = play(case[0], "blind", 10)
        assert [cone[0].left_m for cone in log.tracks("*cone")] == near([4.9] * 6, 0.2)
        car = log.tracks("vehicle.*")[0]
        assert car[65].left_m == near(3.5 - (1.75 - 0.7 + 0.5), 0.3)
        assert hit(log) == car.type_id


class TestCrossings:
    @each(
        ("DynamicObjectCrossing", 8, 45, 2.1, 2.0, -1),
        ("ParkingCrossingPedestrian", 8, 48, 2.15, 2.0, -1),
        ("VehicleTurningRoute", 13, None, None, 1.8, -1),
        ("VehicleTurningRoutePedestrian", 13, None, None, 1.8, -1),
        ("Scenario3", 8.5, 62, None, 3.8, -1),
        ("Scenario4", 10, None, None, None, -1),
    )
    def test_someone_crosses_from_the_kerb_as_the_ego_comes(self, play, case):
        kind, seconds, at_m, warning_s, speed_mps, side = case
        log = play(kind, "blind", seconds)
        crosser = log.tracks()[-1] if kind != "Scenario3" else log.tracks("walker.*")[0]
        start = crosser.start
        assert side * start.left_m > 3
        assert 5 < start.along_m - start.ego_m < 22
        if at_m:
            assert start.along_m == near(at_m, 1.5)
        if warning_s:
            assert (start.along_m - start.ego_m) / start.ego_mps == near(warning_s, 0.25)
        if speed_mps:
            assert crosser[crosser.index(start) + 5].speed_mps == near(speed_mps, 0.1)
        assert hit(log) == crosser.type_id
        assert crosser.type_id.startswith(
            "vehicle" if kind in ("VehicleTurningRoute", "Scenario4") else "walker"
        )

    @each("PedestrianCrossing")
    def test_three_pedestrians_cross_at_the_junction_each_at_their_own_pace(self, play, case):
        seen = set()

        def note_invincibility(log, _):
            seen.update(walker.attributes["is_invincible"] for walker in log.actors("walker.*"))

        log = play(case[0], "blind", 8, note_invincibility)
        walkers = log.tracks("walker.*")
        assert seen == {"false"}
        assert [walker[0].along_m for walker in walkers] == near([45.4, 46, 46.6], 1.2)
        paces_mps = {walker[walker.index(walker.start) + 3].speed_mps for walker in walkers}
        assert len(paces_mps) == 3 and all(1.3 <= pace <= 2 for pace in paces_mps)
        assert hit(log).startswith("walker")


class TestCutIns:
    @each(("ParkingCutIn", 9, 1, 40, 2.35), ("StaticCutIn", 11.5, 2, 107, 2.7))
    def test_one_of_the_standing_cars_pulls_into_the_lane(self, play, case):
        kind, seconds, which, at_m, warning_s = case
        log = play(kind, "blind", seconds)
        cars = log.tracks()
        car = cars.pop(which)
        assert (car[0].along_m, len(cars)) == (near(at_m, 0.5), {1: 1, 2: 5}[which])
        assert (at_m - car.start.ego_m) / car.start.ego_mps == near(warning_s, 0.25)
        assert car[0].left_m < -3 and abs(car[-1].left_m) < 0.6
        assert max(other.top_mps for other in cars) < 0.1
        assert hit(log) == car.type_id

    @each("HighwayCutIn")
    def test_a_car_from_the_ramp_moves_over_just_ahead_and_keeps_its_speed(self, play, case):
        log = play(case[0], "blind", 12)
        [car] = log.tracks()
        crossing = next(seen for seen in car if seen.left_m > -2.5)
        assert car[0].left_m < -4
        assert 3 < crossing.along_m - crossing.ego_m < 12
        assert crossing.speed_mps == near(car[car.index(crossing) - 5].speed_mps, 0.1)
        assert crossing.speed_mps < crossing.ego_mps
        assert hit(log) == car.type_id

    @each("ParkingExit")
    def test_the_ego_starts_parked_between_two_cars(self, play, case):
        log = play(case[0], "blind", 2.5)
        front, behind, passer = log.tracks()
        assert places([front, behind, passer]) == near([9, -3.4, -9, -3.4, 0, 0], 0.2)
        assert log.rows[0]["left_m"] == near(-3.4, 0.1)
        assert passer[-1].along_m > 5
        assert hit(log) in (front.type_id, passer.type_id)

    def test_there_is_room_to_pull_out_cleanly(self, play):
        patient = Pilot(lambda time_s, _: 4 * (time_s > 2.5), [(0, -3.4), (3, 0), (90, 0)])
        log = play("ParkingExit", patient, 10)
        assert (log.kinds, log.rows[-1]["left_m"], log.changes("blocking")[-2:]) == (
            [],
            near(0, 0.2),
            [True, False],
        )


class TestFlows:
    # The type, the seconds to drive, and each flow's heading at its source and at its sink.
    @each(
        ("CrossingBicycleFlow", 9, [(0, 0)]),
        ("EnterActorFlow", 12, [(-90, -90)]),
        ("EnterActorFlowV2", 12, [(-90, -90)]),
        ("HighwayExit", 10, [(0, 0)]),
        ("InterurbanActorFlow", 11, [(180, 180)]),
        ("InterurbanAdvancedActorFlow", 10.5, [(-90, -90), (90, 90)]),
        ("MergerIntoSlowTraffic", 9.5, [(0, 0)]),
        ("MergerIntoSlowTrafficV2", 10, [(0, 0)]),
        ("NonSignalizedJunctionLeftTurn", 10.5, [(180, 180)]),
        ("NonSignalizedJunctionLeftTurnEnterFlow", 14, [(180, 90)]),
        ("NonSignalizedJunctionRightTurn", 10.5, [(-90, -90)]),
        ("SignalizedJunctionLeftTurn", 11, [(180, 180)]),
        ("SignalizedJunctionLeftTurnEnterFlow", 13.5, [(180, 90)]),
        ("SignalizedJunctionRightTurn", 13, [(-90, -90)]),
    )
    def test_vehicles_keep_coming_at_the_speed_and_gaps_of_the_file(self, play, case):
        kind, seconds, headings_deg = case
        # The gaps are random, so on some seeds the ego slips through one.
        logs = (play(kind, "blind", seconds, seed=seed) for seed in range(8))
        log = next(log for log in logs if "collisions_vehicle" in log.kinds)
        speed_mps = float(ROUTES[kind].scenarios[0].parameters["flow_speed"])
        crash_s = next(fault.frame for fault in log.faults if fault.kind == "collisions_vehicle") / 20
        calm = [type(track)(s for s in track if s.time_s < crash_s - 0.2) for track in log.tracks()]
        calm = [track for track in calm if len(track) > 5]
        assert [track[4].speed_mps for track in calm] == near([speed_mps] * len(calm), 0.2)
        for from_deg, to_deg in headings_deg:
            flow = [track for track in calm if abs((track[0].heading_deg - from_deg + 180) % 360 - 180) < 45]
            assert len(flow) >= 3
            assert all(17 < gap_m < 31.5 for gap_m in gaps_m(flow))
            assert abs((max(flow, key=len)[-1].heading_deg - to_deg + 180) % 360 - 180) < 45
        assert hit(log).startswith("vehicle")
        if kind.startswith("Signalized"):
            assert log.changes("light")[-2:] == ["Red", "Green"]
            assert first_s(log, "light", "Green") == near(first_s(log, "blocking") + 5, 0.15)

    def test_a_flow_starts_braking_once_it_has_hit_the_ego(self, play):
        log = play("InterurbanActorFlow", Pilot(stopping_at(68, 10)), 16)
        assert log.kinds[0] == "collisions_vehicle"
        assert min(track[-1].speed_mps for track in log.tracks()) == 0
        assert log.rows[-1]["speed_mps"] < 0.1


class TestJunctions:
    @each(("OppositeVehicleRunningRedLight", 90), ("OppositeVehicleTakingPriority", -90))
    def test_an_emergency_vehicle_shoots_across_at_60_km_h(self, play, case):
        kind, heading_deg = case
        log = play(kind, "blind", 9.5)
        [car] = log.tracks()
        assert (car.start.speed_mps, car.start.heading_deg) == (near(60 / 3.6, 0.2), near(heading_deg, 1))
        assert car.lamps & LAMPS.Special1
        assert hit(log) == car.type_id
        assert log.at(4)["light"] == ("Green" if "Light" in kind else None)

    @each("BlockedIntersection")
    def test_a_car_blocks_the_exit_for_10_s_after_the_ego_comes_up(self, play, case):
        log = play(case[0], "blind", 20)
        [car] = log.tracks()
        met_s = next(seen.time_s for seen in car if seen.along_m - seen.ego_m < 14)
        assert car[-1].time_s == near(met_s + 10, 0.6)
        assert hit(log) == car.type_id

    @each(
        ("PriorityAtJunction", ["Green"] * 4),
        ("VanillaSignalizedTurnEncounterGreenLight", ["Green", "Green", "Red", "Red"]),
        ("VanillaSignalizedTurnEncounterRedLight", ["Red", "Red", "Green", "Green"]),
    )
    def test_the_light_is_set_from_the_trigger(self, play, case):
        kind, colours = case

        def only_the_ego_has_green(log, row):
            if row["time_s"] in (3, 8):
                group = log.light.get_group_traffic_lights()
                assert {str(light.state) for light in group if light.id != log.light.id} == {"Red"}

        log = play(kind, Pilot(stopping_at(12)), 11.5, only_the_ego_has_green)
        trigger_s = next(row["time_s"] for row in log.rows if row["along_m"] > 3.6)
        assert [log.at(trigger_s + after_s)["light"] for after_s in (0.3, 4.7, 5.3, 9.7)] == colours

    def test_the_light_that_went_red_is_green_again_after_5_s(self, play):
        log = play("VanillaSignalizedTurnEncounterGreenLight", Pilot(stopping_at(12)), 12.5)
        assert log.changes("light")[-3:] == ["Green", "Red", "Green"]

    # The heading, to the left of the ego's, of the traffic that gets green.
    @each(("Scenario7", 90), ("Scenario8", 180), ("Scenario9", -90))
    def test_the_light_turns_red_as_the_ego_arrives_then_green_with_a_conflicting_one(self, play, case):
        kind, heading_deg = case

        def note_the_others(log, row):
            own_deg = log.light.get_stop_waypoints()[0].transform.rotation.yaw
            green = [x for x in log.light.get_group_traffic_lights() if str(x.state) == "Green"]
            turns_deg = {own_deg - x.get_stop_waypoints()[0].transform.rotation.yaw for x in green}
            row["green"] = {round(turn_deg / 90) * 90 % 360 for turn_deg in turns_deg}

        stop_m = {"Scenario7": 34, "Scenario8": 54, "Scenario9": 24}[kind]
        log = play(kind, Pilot(stopping_at(stop_m, 14)), 11.5, note_the_others)
        assert log.changes("light")[-4:] == ["Green", "Yellow", "Red", "Green"]
        assert log.changes("green")[-4:] == [{0}, set(), {heading_deg % 360}, {0, heading_deg % 360}]
        yellow_s = first_s(log, "light", "Yellow")
        assert log.line_m() - log.at(yellow_s)["along_m"] == near(10, 1.5)
        red = [row for row in log.rows if row["light"] == "Red" and row["time_s"] > yellow_s]
        assert red[0]["time_s"] - yellow_s == near(2, 0.1) and 1.8 < len(red) / 20 < 3

    def test_the_lights_go_back_to_their_cycle(self, play):
        log = play("PriorityAtJunction", Pilot(15), 7)
        assert (log.kinds, log.light.get_green_time(), log.light.get_red_time()) == ([], 10, 2)

    @each(
        ("VanillaSignalizedTurnEncounterRedLight", ["red_light"]),
        ("VanillaNonSignalizedTurnEncounterStopsign", ["stop_infraction"]),
        ("T_Junction", ["red_light"]),
    )
    def test_blind_runs_the_signal(self, play, case):
        log = play(case[0], "blind", 7.5)
        assert (log.kinds, log.outcome.problems) == (case[1], ())

    @each("VanillaNonSignalizedTurn", "Scenario10")
    def test_the_ego_turns_among_traffic_from_the_other_arms(self, play, case):
        log = play(case[0], Pilot(7), 10, traffic=True)
        assert (log.rows[-1]["turned_deg"], log.outcome.problems) == (near(-90, 5), ())
        assert any(
            abs(car[0].heading_deg) == near(90, 5) and car.top_mps > 3
            for car in log.tracks(role="background")
        )


class TestOpenRoad:
    @each(("ControlLoss", [19, 53, 79]), ("Scenario1", [17, 51, 77]))
    def test_debris_lies_in_the_lane_and_tugs_at_the_car_except_in_1_0(self, play, case):
        kind, patches_m = case
        log = play(kind, Pilot(20), 7)
        assert [patch[0].along_m for patch in log.tracks("*debris*")] == near(patches_m, 0.5)
        assert (max(map(abs, log.column("left_m"))) > 0.02) == (kind == "ControlLoss")

    @each("HardBreakRoute")
    def test_on_an_empty_road_it_brings_its_own_car(self, play, case):
        log = play(case[0], "blind", 6)
        assert hit(log) == log.tracks()[0].type_id

    @each("YieldToEmergencyVehicle")
    def test_an_emergency_vehicle_follows_until_it_is_let_by(self, play, case):
        blind = play(case[0], "blind", 13)
        [car] = blind.tracks()
        assert car[0].along_m == near(5 - 30, 3.5) and car.lamps & LAMPS.Special1
        assert 10 < car[-1].ego_m - car[-1].along_m < 10 + car[-1].ego_mps
        assert car[-1].speed_mps == near(car[-1].ego_mps, 0.5)
        assert [kind for kind, _ in blind.stage.exemptions.events] == ["yield_emergency_vehicle_infractions"]
        polite = play(case[0], Pilot(8, [(0, 0), (15, 0), (30, 3.5), (120, 3.5)]), 8)
        [car] = polite.tracks()
        assert car[-1].along_m > car[-1].ego_m + 30
        # As in ScenarioRunner, its last 50 m count from a car's length ahead, not from alongside.
        clear = next(seen for seen in car if seen.along_m > seen.ego_m + 5)
        assert car[-1].along_m - clear.along_m == near(50, 2.5)
        assert (polite.stage.exemptions.events, polite.kinds) == ([], [])

    @each("SequentialLaneChange")
    def test_the_route_crosses_two_lanes_against_the_clock(self, play, case):
        log = play(case[0], "blind", 14)
        assert len({point.lane_id for point in log.briefing.route}) == 3
        assert (log.route_result.completion_percent, log.rows[-1]["blocking"]) == (100, True)


def test_every_type_has_a_route_a_test_and_a_line_in_the_docs():
    assert set(TYPES) == set(ROUTES) == TESTED
    assert len(TYPES) == 53
    page = (Path(__file__).parents[2] / "docs/reference/scenarios.md").read_text()
    assert [name for name in TYPES if f"`{name}`" not in page] == []


def test_every_type_and_parameter_of_bench2drive_is_accepted(public_data):
    path = public_data / "routes" / "bench2drive220.xml"
    assert len({scenario.get("type") for scenario in ET.parse(path).iter("scenario")} & set(TYPES)) == 44
    for file in (path, public_data / "routes" / "lb2_routes_devtest.xml"):
        check_scenarios(read_routes(file))
