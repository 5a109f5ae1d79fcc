"""The town tour's scenarios, with the expert as well as blind."""

from dataclasses import replace

import pytest

from support.closed_loop import Pilot, bundled, near

pytest_plugins = ["support.closed_loop"]


def altered(route_id, **changes):
    route = bundled(route_id)
    return replace(route, scenarios=(replace(route.scenarios[0], **changes),))


def watch(pattern):
    """Adds to each row the place and speed of every such actor but the ego."""

    def each_tick(log, row):
        others = [actor for actor in log.actors(pattern) if actor.id != log.ego.id]
        row["seen"] = [(*log.place_of(actor), actor.get_velocity().length()) for actor in others]

    return each_tick


class TestDynamicObjectCrossing:
    def test_the_expert_brakes_for_the_pedestrian_and_finishes(self, drive):
        log = drive("crossing", "expert")
        assert (log.route_result.score, log.outcome.problems) == (100, ())
        assert any("pedestrian" in thought for thought in log.column("thought"))
        assert min(row["speed_mps"] for row in log.rows if 30 < row["along_m"] < 52) < 4

    @pytest.mark.parametrize(("direction", "side"), [("right", -1), ("left", 1)])
    def test_the_pedestrian_sets_off_from_that_side_2_1_s_before_the_car_arrives(
        self, drive, direction, side
    ):
        route = altered("crossing", parameters={"distance": "25", "direction": direction})
        log = drive(route, Pilot(8), seconds=4.5, each_tick=watch("walker.*"))
        walking = [row for row in log.rows if row["seen"] and row["seen"][0][2] > 0]
        (along_m, left_m, _), (_, later_left_m, speed_mps) = walking[0]["seen"][0], walking[20]["seen"][0]
        assert walking[0]["along_m"] == near(12 + 25 - 2.1 * 8, 1.5)
        assert along_m == near(12 + 25 + 1, 1)
        assert side * left_m > 3
        assert (speed_mps, side * (left_m - later_left_m)) == (near(2, 0.01), near(2, 0.4))


class TestHardBreakRoute:
    def test_the_traffic_ahead_stands_for_10_s_and_the_expert_waits(self, drive):
        log = drive("hard-brake", "expert", seconds=16, traffic=True, each_tick=watch("vehicle.*"))
        trigger_s = next(row["time_s"] for row in log.rows if row["along_m"] > 10)

        def leader_mps(time_s):
            row = log.at(time_s)
            return min(car for car in row["seen"] if car[0] > row["along_m"] and abs(car[1]) < 1)[2]

        assert leader_mps(trigger_s) > 5
        assert (
            leader_mps(trigger_s + 2)
            == leader_mps(trigger_s + 9.9)
            == log.at(trigger_s + 9.9)["speed_mps"]
            == 0
        )
        assert leader_mps(trigger_s + 12) > 1
        assert log.kinds == []


def test_control_loss_tugs_the_car_at_three_patches_of_debris_as_the_seed_says(drive):
    def disturbed_track(seed):
        log = drive("control-loss", Pilot(20), seconds=7, seed=seed, each_tick=watch("static.prop.dirt*"))
        assert sorted(along_m for along_m, *_ in log.rows[0]["seen"]) == near([26, 60, 86], 0.5)
        return [(row["along_m"], row["left_m"]) for row in log.rows]

    track = disturbed_track(seed=0)
    for patch_m in (26, 60, 86):
        assert max(abs(left_m) for along_m, left_m in track if patch_m - 8 < along_m < patch_m - 3) < 0.005
        assert max(abs(left_m) for along_m, left_m in track if patch_m < along_m < patch_m + 8) > 0.02
    assert track == disturbed_track(seed=0) != disturbed_track(seed=1)


class TestTJunction:
    def test_blind_runs_the_red_light_and_the_expert_waits_for_green(self, drive):
        def hold_red(log, row):
            if row["time_s"] in (0, 12):
                log.set_lights("Green" if row["time_s"] else "Red")

        blind = drive("t-junction", "blind", seconds=11.5, each_tick=hold_red)
        assert blind.kinds == ["red_light"]
        expert = drive("t-junction", "expert", each_tick=hold_red)
        assert expert.at(12)["along_m"] < expert.line_m()
        assert (expert.route_result.score, expert.outcome.problems) == (100, ())
