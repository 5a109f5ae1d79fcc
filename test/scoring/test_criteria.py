"""Each of Bench2Drive's criteria, committed and just avoided, in closed loop."""

import re

import carla
import pytest

from driveagent_ros.core.vehicle import HALF_LENGTH_M, HALF_WIDTH_M

from support.closed_loop import CAR, LANE_M, Pilot, bundled, near, stopping_at

pytest_plugins = ["support.closed_loop"]

PLACE = r"\(x=-?\d+\.\d+, y=-?\d+\.\d+, z=-?\d+\.\d+\)"
CONE = "static.prop.constructioncone"
SHORT = bundled("straight", last=4)
TO_THE_LIGHTS = bundled("signal-straight", first=2, last=6)
TO_THE_SIGN = bundled("stop-sign", first=2, last=6)


def assert_clean(log):
    assert (log.route_result.status, log.kinds, log.route_result.score) == ("Completed", [], 100)


def assert_charged(log, kind, message, factor):
    assert (log.route_result.status, log.kinds) == ("Completed", [kind])
    assert re.fullmatch(message, log.faults[0].message)
    assert log.route_result.penalty == pytest.approx(factor)
    assert log.route_result.score == pytest.approx(100 * factor)


def assert_ended(log, status, kinds):
    """An early ending costs the distance that is left, and nothing more."""
    assert (log.route_result.status, log.kinds, log.route_result.penalty) == (f"Failed - {status}", kinds, 1)
    assert log.route_result.score == log.route_result.completion_percent < 100


def through_walls(log):
    log.ego.set_collisions(False)


class TestCompletion:
    def test_stopping_at_the_last_point_but_two_is_not_enough(self, drive):
        log = drive("straight", Pilot(stopping_at(117.5, 20)), seconds=12)
        assert log.rows[-1]["speed_mps"] == 0
        assert_ended(log, "Decision budget spent", [])
        assert log.route_result.completion_percent == near(100 * 117.1 / 119.1, 0.02)

    def test_over_99_percent_counts_as_all_of_it(self, drive):
        log = drive("straight", Pilot(stopping_at(118.5, 20)), seconds=12)
        assert_clean(log)
        assert log.rows[-1]["along_m"] < log.line.length_m - 0.5

    @pytest.mark.parametrize(("aside_m", "ends"), [(9.5, True), (10.5, False)])
    def test_the_drive_ends_only_within_10_m_of_the_last_point(self, drive, aside_m, ends):
        pilot = Pilot(path=[(0, 0), (10, 0), (30, aside_m), (200, aside_m)])
        log = drive(SHORT, pilot, prepare=through_walls)
        assert (log.route_result.status, log.route_result.completion_percent) == ("Completed", 100)
        assert (log.rows[-1]["along_m"] < log.line.length_m + 1) == ends
        assert ("route_dev" not in log.kinds) == ends


@pytest.mark.parametrize(
    ("type_id", "kind", "factor"),
    [
        (CAR, "collisions_vehicle", 0.6),
        ("walker.pedestrian.0001", "collisions_pedestrian", 0.5),
        ("static.prop.vendingmachine", "collisions_layout", 0.65),
    ],
)
class TestCollision:
    @staticmethod
    def pass_by(drive, type_id, gap_m):
        placed = []

        def prepare(log):
            probe = log.spawn(type_id, -20)
            placed.append(log.spawn(type_id, 20, -(HALF_WIDTH_M + probe.bounding_box.extent.y + gap_m)))

        return drive(SHORT, Pilot(), seconds=15, prepare=prepare), placed[0].id

    def test_grazing_it_by_5_cm_is_charged_once(self, drive, type_id, kind, factor):
        log, actor_id = self.pass_by(drive, type_id, -0.05)
        message = f"Agent collided against object with type={type_id} and id={actor_id} at {PLACE}"
        assert_charged(log, kind, message, factor)

    def test_missing_it_by_5_cm_is_free(self, drive, type_id, kind, factor):
        assert_clean(self.pass_by(drive, type_id, 0.05)[0])


class TestRepeatedCollisions:
    def test_a_building_is_layout_with_id_0_and_leaning_on_it_counts_once(self, drive):
        log = drive(SHORT, Pilot(5, path=[(0, 0), (10, 0), (14, 4), (14, 60)]), seconds=14)
        [hit] = [entry for entry in log.faults if entry.kind == "collisions_layout"]
        assert re.fullmatch(rf"Agent collided .* type=static\.\w+ and id=0 at {PLACE}", hit.message)
        assert hit.frame < log.route_result.ticks - 6 * 20

    @pytest.mark.parametrize(("apart_m", "count"), [(4.0, 1), (6.5, 2)])
    def test_a_second_counts_only_over_5_m_from_the_first(self, drive, apart_m, count):
        def prepare(log):
            edge_m = HALF_WIDTH_M + log.spawn(CONE, -20).bounding_box.extent.y
            # The first nudges the car over, and leaves nothing to touch.
            cones.extend([log.spawn(CONE, 20, 0.02 - edge_m), log.spawn(CONE, 20 + apart_m, edge_m - 0.05)])

        def clear_away(log, row):
            for cone in [cone for cone in cones if row["time_s"] > 1]:
                if log.place_of(cone)[0] < row["along_m"] + HALF_LENGTH_M - 0.3:
                    cones.remove(cone)
                    cone.destroy()

        cones = []
        log = drive(SHORT, Pilot(), seconds=15, prepare=prepare, each_tick=clear_away)
        assert log.kinds == ["collisions_layout"] * count
        assert log.route_result.penalty == pytest.approx(0.65**count)

    @pytest.mark.parametrize(("pushed_s", "count"), [(4.0, 1), (6.0, 2)])
    def test_the_same_actor_counts_again_only_after_5_s(self, drive, pushed_s, count):
        def prepare(log):
            log.spawn("vehicle.bh.crossbike", HALF_LENGTH_M + 1, fixed=False)

        log = drive(SHORT, Pilot(3), seconds=pushed_s, prepare=prepare)
        assert log.rows[-1]["along_m"] > 8
        assert log.kinds == ["collisions_vehicle"] * count

    def test_being_hit_while_standing_is_free(self, drive):
        def prepare(log):
            cars.append(log.spawn(CAR, -8, fixed=False))
            cars[0].apply_control(carla.VehicleControl(throttle=0.8))

        def take_away_after_the_blow(log, row):
            if row["speed_mps"] > 0.1 and cars:
                cars.pop().destroy()

        cars = []
        log = drive(SHORT, Pilot(0), seconds=2, prepare=prepare, each_tick=take_away_after_the_blow)
        assert max(log.column("speed_mps")) > 1
        assert log.kinds == []


class TestRedLight:
    @staticmethod
    def turning_red(drive, past_line_m):
        """The light is yellow until the car's centre is this far past the line."""

        def each_tick(log, row):
            if row["along_m"] > log.line_m() + past_line_m and not switched:
                switched.append(log.set_lights("Red"))

        switched = []
        return drive(
            TO_THE_LIGHTS, Pilot(), prepare=lambda log: log.set_lights("Yellow"), each_tick=each_tick
        )

    def test_red_before_the_tail_is_across_is_charged(self, drive):
        log = self.turning_red(drive, HALF_LENGTH_M)
        assert_charged(log, "red_light", rf"Agent ran a red light \d+ at {PLACE}", 0.7)

    def test_yellow_until_the_tail_is_across_is_free(self, drive):
        assert_clean(self.turning_red(drive, HALF_LENGTH_M + 1.1))

    @pytest.mark.parametrize(("past_line_m", "kinds"), [(1.7, []), (2.2, ["red_light"])])
    def test_on_red_the_nose_may_cross_the_line_but_not_the_tail(self, drive, past_line_m, kinds):
        def prepare(log):
            log.set_lights("Red")
            speeds.append(stopping_at(log.line_m() + past_line_m))

        speeds = []
        log = drive(TO_THE_LIGHTS, Pilot(lambda *now: speeds[0](*now)), seconds=8, prepare=prepare)
        assert log.rows[-1]["along_m"] - log.line_m() == near(past_line_m, 0.1)
        assert log.kinds == kinds


class TestStopSign:
    MESSAGE = rf"Agent ran a stop with id=\d+ at {PLACE}"

    @staticmethod
    def slowing(drive, before_line_m, least_mps):
        """Down to `least_mps` for a second, with the car's centre this far before the line."""

        def speed(time_s, along_m):
            approach_mps = stopping_at(lines_m[0] - before_line_m)(time_s, along_m)
            if approach_mps < 0.5 and not slowed_s:
                slowed_s.append(time_s)
            return approach_mps if not slowed_s else least_mps if time_s < slowed_s[0] + 1 else 8.0

        lines_m, slowed_s = [], []
        return drive(TO_THE_SIGN, Pilot(speed), prepare=lambda log: lines_m.append(log.line_m()))

    def test_rolling_through_at_0_15_mps_is_charged(self, drive):
        assert_charged(self.slowing(drive, HALF_LENGTH_M, 0.15), "stop_infraction", self.MESSAGE, 0.8)

    def test_slowing_to_0_05_mps_is_a_stop(self, drive):
        assert_clean(self.slowing(drive, HALF_LENGTH_M, 0.05))

    def test_a_stop_over_4_m_before_the_trigger_does_not_count(self, drive):
        assert_charged(self.slowing(drive, 6.5, 0), "stop_infraction", self.MESSAGE, 0.8)

    def test_a_stop_within_4_m_of_the_trigger_counts(self, drive):
        assert_clean(self.slowing(drive, 5.0, 0))


class TestOutsideLanes:
    MESSAGE = (
        r"Agent went outside its route lanes for about ([\d.]+) meters \(([\d.]+)% of the completed route\)"
    )

    @staticmethod
    def swerve(drive, route, left_m):
        path = [(0, 0), (5, 0), (20, left_m), (40, left_m), (55, 0), (200, 0)]
        return drive(bundled(route, last=6), Pilot(path=path), prepare=through_walls)

    @pytest.mark.parametrize(
        "left_m", [-LANE_M / 2 - 0.65, LANE_M / 2 + 0.15], ids=["off the road", "in the oncoming lane"]
    )
    def test_costs_the_share_of_the_route_driven(self, drive, left_m):
        log = self.swerve(drive, "straight", left_m)
        metres, percent = map(float, re.fullmatch(self.MESSAGE, log.faults[0].message).groups())
        beyond_m = [row["along_m"] for row in log.rows if abs(row["left_m"]) > abs(left_m) - 0.15]
        assert metres == near(beyond_m[-1] - beyond_m[0], 1.5)
        assert percent == near(100 * metres / log.route_result.length_m, 0.01)
        assert_charged(log, "outside_route_lanes", self.MESSAGE, 1 - metres / log.route_result.length_m)

    @pytest.mark.parametrize(
        ("route", "left_m"),
        [
            ("straight", -LANE_M / 2 - 0.35),
            ("straight", LANE_M / 2 - 0.15),
            ("parking", -3),
            ("avenue", LANE_M),
        ],
        ids=[
            "within 0.5 m of the edge",
            "just short of the centre line",
            "in a parking lane",
            "one lane over",
        ],
    )
    def test_is_free(self, drive, route, left_m):
        log = self.swerve(drive, route, left_m)
        assert max(log.column("left_m"), key=abs) == near(left_m, 0.1)
        assert_clean(log)


class TestDeviation:
    @staticmethod
    def turn_off(drive, aside_m):
        pilot = Pilot(stopping_at(20 + aside_m), path=[(0, 0), (20, 0), (20, 100)])
        return drive("straight", pilot, seconds=10, prepare=through_walls)

    @staticmethod
    def run_parallel(drive, aside_m, length_m):
        """Straight out and straight back, so that no distance is gained on the way."""
        path = [(0, 0), (10, 0), (10, aside_m), (10 + length_m, aside_m), (10 + length_m, 0), (200, 0)]
        return drive(bundled("straight", last=6), Pilot(7, path=path), prepare=through_walls)

    def test_30_m_from_the_route_ends_the_drive(self, drive):
        log = self.turn_off(drive, 30.5)
        assert (log.route_result.status, log.kinds[-1]) == (
            "Failed - Agent deviated from the route",
            "route_dev",
        )
        assert re.fullmatch(f"Agent deviated from the route at {PLACE}", log.faults[-1].message)
        assert log.rows[-1]["left_m"] == near(30, 0.15)
        assert log.route_result.completion_percent == near(100 * 20 / 119, 2)
        assert log.route_result.penalty == 1 - log.faults[0].off_lane_share

    def test_29_5_m_does_not(self, drive):
        log = self.turn_off(drive, 29.5)
        assert log.rows[-1]["left_m"] == near(29.5, 0.15)
        assert "route_dev" not in log.kinds

    @pytest.mark.parametrize(
        ("aside_m", "share", "status"),
        [
            (16, 0.37, "Failed - Agent deviated from the route"),
            (16, 0.27, "Completed"),
            (14, 0.37, "Completed"),
        ],
    )
    def test_so_does_30_percent_of_the_route_at_15_m(self, drive, aside_m, share, status):
        assert self.run_parallel(drive, aside_m, share * 75).route_result.status == status


class TestTime:
    def test_60_s_under_0_1_mps_is_blocked(self, drive):
        log = drive(SHORT, Pilot(lambda time_s, _: 5 if time_s < 2 else 0.08))
        assert_ended(log, "Agent got blocked", ["vehicle_blocked"])
        assert re.fullmatch(f"Agent got blocked at {PLACE}", log.faults[0].message)
        last_moving = max(
            frame for frame, speed_mps in enumerate(log.column("speed_mps")) if speed_mps >= 0.1
        )
        assert log.route_result.ticks - last_moving == 60 * 20

    @staticmethod
    def dawdle(drive, until_s):
        """It stands for 59.5 s, crawls at 0.12 m/s, and then needs 4 s for the rest."""
        return drive(SHORT, Pilot(lambda t_s, _: 0 if t_s < 59.5 else 0.12 if t_s < until_s else 8))

    def test_59_5_s_standing_is_not_blocked_and_199_s_beats_the_cap(self, drive):
        log = self.dawdle(drive, 195)
        assert_clean(log)
        assert 198.5 * 20 < log.route_result.ticks < 200 * 20

    def test_the_drive_ends_after_4000_ticks_and_keeps_its_score(self, drive):
        log = self.dawdle(drive, 196.5)
        assert_ended(log, "TickRuntime", [])
        assert log.route_result.ticks == 4000
        assert log.route_result.score > 85


class TestMinimumSpeed:
    @staticmethod
    def percents(log):
        entries = [
            entry.message for entry in log.route_result.infractions if entry.kind == "min_speed_infractions"
        ]
        return [
            float(re.fullmatch(r"Average speed is (.*)% of the surrounding traffic's one", e)[1])
            for e in entries
        ]

    def test_driving_slower_than_the_traffic_is_logged_and_costs_nothing(self, drive):
        def each_tick(log, row):
            cars = [car for car in log.actors("vehicle.*") if car.id != log.ego.id]
            row["traffic_mps"] = sum(car.get_velocity().length() for car in cars) / len(cars)

        log = drive(SHORT, Pilot(4), traffic=True, each_tick=each_tick)
        assert_clean(log)
        ends = [entry.frame for entry in log.route_result.infractions]
        part = log.rows[ends[4] : ends[5]]
        expected = 100 * sum(row["speed_mps"] for row in part) / sum(row["traffic_mps"] for row in part)
        assert self.percents(log)[5] == near(expected, 0.02)
        assert expected < 95

    def test_with_no_traffic_each_part_logs_100(self, drive):
        """The last of the 20 comes twice, as from the official evaluator."""
        assert self.percents(drive("straight", Pilot(20))) == [100] * 21
