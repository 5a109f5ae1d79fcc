"""Background traffic keeps around the ego, and makes room for scenarios."""

from dataclasses import replace

from driveagent_ros.world import autopilot

from support.closed_loop import Pilot, near, stopping_at
from support.scenario_fixtures import ROUTES

pytest_plugins = ["support.closed_loop", "support.scenario_fixtures"]


def cars_at(log, time_s, left_m):
    """Those in the lane that far to the left, from the last to the first."""
    seen = [s for track in log.tracks(role="background") for s in track if abs(s.time_s - time_s) < 0.01]
    return sorted((s for s in seen if abs(s.left_m - left_m) < 1), key=lambda s: s.along_m)


def test_cars_wait_ahead_queue_behind_stream_past_and_come_the_other_way(play):
    log = play(replace(ROUTES["Accident"], scenarios=()), Pilot(0), 14, traffic=True)
    for left_m in (0, 3.5):
        assert [car.along_m for car in cars_at(log, 0, left_m)] == near([-30, -15, 15, 30], 2.5)
    *behind, second, first = cars_at(log, 13, 0)
    assert (first.along_m, first.speed_mps) == (near(45, 5), near(0, 0.5))
    assert second.along_m > 15 and len(behind) == 2 and behind[-1].along_m < -5
    tracks = log.tracks(role="background")
    assert sum(track[0].along_m < 0 < track[-1].along_m for track in tracks) >= 3
    oncoming = [track for track in tracks if abs(track[0].heading_deg) > 170]
    assert {round(track[0].left_m / 3.5) for track in oncoming} == {2, 3}
    assert [track[0].along_m for track in oncoming] == near([80] * len(oncoming), 1)
    assert log.kinds == []


def test_cars_ahead_are_moved_past_an_obstacle(play):
    log = play("Accident", Pilot(stopping_at(8)), 4, traffic=True)
    assert min(car.along_m for car in cars_at(log, 3.5, 0) if car.along_m > 8) == near(3.5 + 40 + 16 + 20, 2)


def test_a_flow_has_its_lane_and_the_junction_to_itself(play):
    log = play("NonSignalizedJunctionRightTurn", Pilot(stopping_at(30)), 9, traffic=True)
    assert [track.top_mps for track in log.tracks()] == near([9] * len(log.tracks()), 0.2)
    others = [seen for track in log.tracks(role="background") for seen in track if seen.time_s > 2]
    # The flow comes from a side road, and goes on along the route.
    assert [car for car in others if abs(car.left_m) > 5] == []
    ahead_m = [car.along_m for car in others if abs(car.left_m) < 1 and car.along_m > 30]
    assert min(ahead_m) > max(track[-1].along_m for track in log.tracks()) + 20


def test_cars_behind_come_from_30_m_back(play):
    log = play(replace(ROUTES["Accident"], scenarios=()), Pilot(0), 9, traffic=True)
    later = [t[0] for t in log.tracks(role="background") if t[0].time_s > 1 and abs(t[0].heading_deg) < 45]
    assert later and [car.along_m for car in later] == near([-30] * len(later), 0.5)


def test_once_the_ego_is_through_a_junction_only_the_cars_ahead_on_its_road_remain(play):
    log = play("VanillaNonSignalizedTurn", Pilot(7), 10, traffic=True)
    tracks, end_s = log.tracks(role="background"), log.rows[-1]["time_s"] - 0.15
    left = [track[-1] for track in tracks if track[-1].time_s > end_s]
    assert len(tracks) > len(left) + 3
    assert left and all(abs(car.left_m) < 5 and car.along_m > 50 for car in left)


def test_the_cars_ahead_brake_for_10_s_and_no_other_is_brought(play):
    log = play("HardBreakRoute", Pilot(stopping_at(6)), 14, traffic=True)
    second = next(t for t in log.tracks(role="background") if t[0].along_m == near(15, 2) and t[0].left_m < 1)
    standing_s = [seen.time_s for seen in second if seen.speed_mps < 0.1 and seen.time_s > 1]
    assert standing_s[-1] - standing_s[0] == near(9.5, 0.8) and second[-1].speed_mps > 1
    assert (log.tracks(), log.outcome.problems) == ([], ())


def test_cars_that_the_server_refuses_make_a_caveat(play, monkeypatch):
    route = replace(ROUTES["Accident"], scenarios=())
    seen = []

    def note(log, _):
        seen.append(log.stage.traffic.caveat)

    play(route, Pilot(0), 0.5, note, traffic=True)
    assert seen[-1] is None
    spawn = autopilot.ActorPool.spawn

    def spawn_on_the_ego(pool, type_id, spot, *others, **attributes):
        if attributes.get("role_name") == "background":
            spot = pool.pose(next(iter(pool.actors.values())))
        return spawn(pool, type_id, spot, *others, **attributes)

    monkeypatch.setattr(autopilot.ActorPool, "spawn", spawn_on_the_ego)
    play(route, Pilot(0), 0.5, note, traffic=True)
    assert "refused a background car at" in seen[-1] and "spawned 0" in seen[-1]
