"""The expert and the blind policy, and the traffic that they drive in."""

from contextlib import closing
from dataclasses import replace

import pytest

from driveagent_ros.core.vehicle import HALF_LENGTH_M
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.traffic import Traffic

from support.closed_loop import CAR, LANE_M, Pilot, bundled, near

pytest_plugins = ["support.closed_loop"]

# It starts in the avenue's outer lane, moves one lane left after 36 m, and turns left after 136 m.
LANE_CHANGE = "lane-change"


def green(log):
    log.set_lights("Green")


def change_began(log):
    return next(row for row in log.rows if row["manoeuvre"] == "changing lane left")


def shadowed(ahead_m, extra_mps):
    """A car in the next lane that speeds up with the ego, `extra_mps` faster, and never slows down."""

    def each_tick(log, row):
        if not cars:
            cars.append(log.spawn(CAR, ahead_m, LANE_M, fixed=False))
            return
        speed_mps = max(log.column("speed_mps")) + extra_mps
        cars[0].set_target_velocity(cars[0].get_transform().get_forward_vector() * speed_mps)

    cars = []
    return each_tick


class TestLaneChange:
    def test_on_an_empty_road_the_expert_changes_lane_as_soon_as_asked(self, drive):
        log = drive(LANE_CHANGE, "expert", prepare=green)
        assert change_began(log)["navigation"].startswith("move one lane to the left")
        assert change_began(log)["along_m"] < 27
        assert log.changes("manoeuvre") == ["none", "changing lane left", "none", "turning left", "none"]
        assert log.route_result.score == 100

    def test_blind_moves_over_into_a_car_alongside(self, drive):
        log = drive(LANE_CHANGE, "blind", seconds=8, each_tick=shadowed(2, 0))
        assert log.kinds == ["collisions_vehicle"]

    @pytest.mark.parametrize(("ahead_m", "extra_mps"), [(2, 0), (-32, 5)], ids=["alongside", "closing in"])
    def test_the_expert_lets_a_car_in_that_lane_go_by(self, drive, ahead_m, extra_mps):
        log = drive(LANE_CHANGE, "expert", seconds=12, each_tick=shadowed(ahead_m, extra_mps))
        assert any("no room in the next lane" in thought for thought in log.column("thought"))
        assert log.rows[-1]["left_m"] == near(0, 0.3)
        assert log.rows[-1]["along_m"] > change_began(log)["along_m"] + 15
        assert log.kinds == []

    def test_the_expert_waits_beside_a_queue_and_does_not_miss_its_exit(self, drive):
        def line_up(log):
            green(log)
            queue.extend(log.spawn(CAR, along_m, LANE_M) for along_m in (-5, 1))
            queue.extend(log.spawn(CAR, along_m) for along_m in (11, 18, 25))

        def clear_at_16_s(_, row):
            while row["time_s"] == 16 and queue:
                queue.pop().destroy()

        route = bundled(LANE_CHANGE)
        x_m, y_m, z_m = route.keypoints_m[0]
        late = [(x_m, y_m - 105, z_m), (x_m, y_m - 108, z_m), *route.keypoints_m[8:]]
        queue = []
        log = drive(replace(route, keypoints_m=late), "expert", prepare=line_up, each_tick=clear_at_16_s)
        assert log.at(16)["speed_mps"] == 0
        assert change_began(log)["time_s"] >= 16
        assert log.route_result.score == 100

    def test_the_expert_changes_lane_unharmed_in_traffic(self, drive):
        log = drive(LANE_CHANGE, "expert", seconds=13, traffic=True)
        assert any("no room in the next lane" in thought for thought in log.column("thought"))
        assert (log.rows[-1]["left_m"], log.kinds) == (near(0, 0.3), [])


class TestExpert:
    def test_it_halts_for_a_car_that_takes_its_place_at_the_line(self, drive):
        def cut_in(log, row):
            if row["time_s"] == 0.75:
                log.spawn(CAR, row["along_m"] + 7.5)

        x_m, y_m, z_m = (route := bundled("signal-straight", first=3)).keypoints_m[0]
        route = replace(route, keypoints_m=[(x_m + 4, y_m, z_m), *route.keypoints_m[1:]])
        log = drive(route, "expert", seconds=6, prepare=lambda log: log.set_lights("Red"), each_tick=cut_in)
        assert log.line_m() - HALF_LENGTH_M < 10
        assert log.kinds == [] and log.rows[-1]["speed_mps"] == 0

    def test_stops_at_a_stop_sign_that_blind_runs(self, drive):
        route = bundled("stop-sign", first=2, last=6)
        assert drive(route, "blind").kinds == ["stop_infraction"]
        assert drive(route, "expert").route_result.score == 100

    @pytest.mark.parametrize("decide_every", [0.5, 2.0])
    def test_stops_behind_a_standing_car(self, drive, decide_every):
        log = drive("avenue", "expert", 12, lambda log: log.spawn(CAR, 40), decide_every=decide_every)
        assert 1 < 40 - 2 * HALF_LENGTH_M - log.rows[-1]["along_m"] < 8
        assert (log.rows[-1]["speed_mps"], log.kinds) == (0, [])


def test_all_traffic_moves_and_the_seed_alone_decides_how(drive):
    def cars(seed):
        def each_tick(log, row):
            if row["time_s"] == 1.45:
                others = [car for car in log.actors("vehicle.*") if car.id != log.ego.id]
                seen.extend(sorted((*log.place_of(c), c.get_velocity().length(), c.type_id) for c in others))

        seen = []
        drive("avenue", Pilot(5), seconds=1.5, traffic=True, seed=seed, each_tick=each_tick)
        return seen

    first = cars(seed=1)
    assert {round(left_m / LANE_M) for _, left_m, *_ in first} == {0, 1, 2, 3}
    assert min(speed_mps for *_, speed_mps, _ in first) > 0.5
    assert first == cars(seed=1) != cars(seed=2)


def test_traffic_goes_on_without_a_car_that_its_manager_has_destroyed(drive):
    def prepare(log):
        lane = log.world.get_map().get_waypoint(log.ego.get_location())
        with closing(
            Traffic(ActorPool(log.client, log.world), None, log.ego, seed=0, ambient=False)
        ) as traffic:
            stuck, other = (traffic.add(lane.next(ahead_m)[0]) for ahead_m in (20, 40))
            assert traffic.cars == [stuck, other]
            log.world.tick()
            # The manager does this, through the same handle, to a car that has stood for 90 s.
            stuck.destroy()
            log.world.tick()
            assert traffic.cars == [other]
            assert traffic.mean_speed_mps() == near(other.get_velocity().length(), 1.5)

    drive("avenue", Pilot(0), seconds=0.5, prepare=prepare)
