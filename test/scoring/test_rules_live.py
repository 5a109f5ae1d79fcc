"""Where the rule sets judge one drive differently."""

import math
from types import SimpleNamespace

import carla
import pytest
from pytest import approx

from driveagent_ros.core.towns import read_town, town_files
from driveagent_ros.scoring.criteria.evaluator import RouteEvaluator
from driveagent_ros.scoring.criteria.exemptions import Exemptions
from driveagent_ros.scoring.criteria.infractions import EgoSample
from driveagent_ros.scoring.rules import RULES
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.ego import CollisionEvent
from driveagent_ros.world.planner import RoutePlanner
from driveagent_ros.world.signals import Signal, Signals

from support.closed_loop import bundled

ONE, TWO, B2D = "leaderboard-1.0", "leaderboard-2.0", "bench2drive"
ONCOMING_M = 3.5


@pytest.fixture(scope="module")
def road():
    """119 m of straight two-way road."""
    route = bundled("straight")
    roads = carla.Map(route.town, read_town(town_files(None)[route.town]))
    return roads, DenseRoute(
        RoutePlanner(roads).plan([carla.Location(*point) for point in route.keypoints_m])
    )


@pytest.fixture
def judge(road):
    """Shows an evaluator one state a tick, until the drive ends. `state` gives the arguments of `sample`."""
    roads, dense_route = road
    start = dense_route.waypoints[0].transform

    def sample(frame, along_m, left_m=0.0, up_m=0.0, speed_mps=10.0, traffic_mps=None, limit_mps=None):
        spot = carla.Location(start.transform(carla.Location(along_m, -left_m, up_m)))
        velocity = start.get_forward_vector() * speed_mps
        return EgoSample(
            frame, frame, carla.Transform(spot, start.rotation), velocity, traffic_mps, limit_mps
        )

    def judge(rules, state, collision_events=(), signs=(), **options):
        evaluator = RouteEvaluator(roads, dense_route, Signals([], list(signs)), rules=rules, **options)
        for frame in range(20_000):
            evaluator.update(sample(frame, **state(frame)))
            if evaluator.ending:
                return evaluator.route_result([CollisionEvent(*event) for event in collision_events])
        raise AssertionError("The drive never ended.")

    return judge


def cruise(first=0, last=1000, **between):
    """Half a metre a tick."""
    return lambda frame: {"along_m": frame / 2 + 0.05, **(between if first <= frame < last else {})}


def kinds(route_result):
    return [entry.kind for entry in route_result.infractions if not route_result.rules.is_log(entry.kind)]


def test_only_2_x_calls_a_clean_drive_perfect(judge):
    results = [judge(rules, cruise()) for rules in RULES]
    assert [v.status for v in results] == ["Completed", "Perfect", "Perfect", "Completed", "Completed"]
    assert {route_result.score for route_result in results} == {100}


def test_1_0_measures_a_route_between_its_keypoints(judge):
    keypoints_m = [(0, 0, 0), (30, 40, 0), (30, 40, 5)]
    lengths_m = [judge(rules, cruise(), keypoints_m=keypoints_m).length_m for rules in (ONE, TWO)]
    assert lengths_m == approx([55, 119.1], abs=0.1)


class TestTime:
    @pytest.mark.parametrize(
        ("rules", "status", "seconds"),
        [
            (ONE, "Agent timed out", 100),
            (TWO, "Agent got blocked", 180),
            (B2D, "Agent got blocked", 60),
        ],
    )
    def test_standing_still(self, judge, rules, status, seconds):
        route_result = judge(rules, lambda _: {"along_m": 0, "speed_mps": 0})
        assert (route_result.status, route_result.ticks / 20) == (f"Failed - {status}", seconds)

    def test_2_x_adds_the_time_for_each_metre_at_a_tenth_of_the_limit(self, judge):
        route_result = judge(TWO, lambda frame: {"along_m": min(frame, 20.5), "limit_mps": 25})
        assert (route_result.status, kinds(route_result)) == ("Failed - Agent timed out", ["route_timeout"])
        assert route_result.ticks / 20 == approx(
            300 + route_result.completion_percent / 100 * 119.1 / 2.5, abs=0.06
        )
        assert route_result.score == route_result.completion_percent == approx(17, abs=0.5)

    def test_a_timed_scenario_holds_the_blocked_clock_and_its_timeout_is_charged_once(self, judge):
        exemptions = Exemptions(blocking_allowed=True)

        def state(frame):
            if frame == 1500:
                exemptions.blocking_allowed = False
                exemptions.events.append(("scenario_timeouts", "Agent timed out a scenario"))
            return {"along_m": 0, "speed_mps": 0}

        route_result = judge(B2D, state, exemptions=exemptions)
        found = [(entry.kind, entry.frame) for entry in route_result.infractions]
        assert (found, route_result.penalty) == (
            [("scenario_timeouts", 1500), ("vehicle_blocked", 2699)],
            0.7,
        )


class TestLanes:
    @pytest.mark.parametrize(("beyond_m", "charged"), [(0.6, [TWO]), (1.2, [TWO]), (1.4, [ONE, TWO])])
    def test_the_margin_is_wider_in_1_0(self, judge, beyond_m, charged):
        assert [r for r in (ONE, TWO) if kinds(judge(r, cruise(40, 80, left_m=-1.75 - beyond_m)))] == charged

    @pytest.mark.parametrize(
        ("rules", "left_m", "penalty"), [(TWO, ONCOMING_M, 1), (TWO, -3.5, 0.83), (ONE, ONCOMING_M, 0.83)]
    )
    def test_a_two_way_obstacle_frees_the_oncoming_lane_alone(self, judge, rules, left_m, penalty):
        route_result = judge(
            rules, cruise(40, 80, left_m=left_m), exemptions=Exemptions(wrong_way_allowed=True)
        )
        assert route_result.penalty == approx(penalty, abs=0.01)


@pytest.mark.parametrize(
    ("collision_events", "state", "older", "newer"),
    [
        ([(20, 7, "vehicle.a"), (25, 8, "vehicle.b")], cruise(), 1, 1),
        ([(20, 7, "vehicle.a"), (28, 8, "vehicle.b")], cruise(), 2, 1),
        ([(20, 7, "vehicle.a"), (60, 7, "vehicle.a")], cruise(), 1, 1),
        ([(20, 0, "static.sidewalk"), (22, 8, "vehicle.b")], cruise(), 1, 0),
        ([(20, 7, "vehicle.a")], cruise(10, 30, speed_mps=0), 1, 0),
    ],
    ids=["2.5 m apart", "4 m apart", "one actor", "after the kerb", "standing"],
)
def test_1_0_counts_collisions_that_2_x_lets_go(judge, collision_events, state, older, newer):
    assert [len(kinds(judge(rules, state, collision_events))) for rules in (ONE, TWO)] == [older, newer]


@pytest.mark.parametrize(
    ("rules", "entries", "penalty"),
    [(ONE, 0, 1), (TWO, 5, 0.85**5), ("leaderboard-2.1", 5, 1 / 2.0), (B2D, 21, 1)],
)
def test_half_the_traffics_speed(judge, rules, entries, penalty):
    """The last part is entered twice, as by the official evaluator."""
    route_result = judge(rules, cruise(traffic_mps=20))
    assert (len(route_result.infractions), route_result.penalty) == (entries, approx(penalty))


class TestSignals:
    @pytest.mark.parametrize(
        ("stop_m", "sign_left_m", "charged"),
        [(None, 0, [ONE, TWO]), (59, 0, []), (45, 0, [TWO]), (30, 0, [ONE, TWO]), (None, -3, [TWO])],
        ids=["no stop", "at the line", "15 m early", "30 m early", "a sign at the roadside"],
    )
    def test_1_0_takes_an_early_stop_and_sees_only_a_sign_on_the_lane(
        self, road, judge, stop_m, sign_left_m, charged
    ):
        start = road[1].waypoints[0].transform
        post, trigger = (carla.Location(start.transform(carla.Location(60, -m))) for m in (sign_left_m, 0))
        signs = [Signal(SimpleNamespace(id=7), post, trigger, carla.Vector3D(1.75, 1.75, 1), [])]
        state = cruise(2 * stop_m, 2 * stop_m + 1, speed_mps=0) if stop_m else cruise()
        assert [
            r for r in (ONE, TWO) if kinds(judge(r, state, signs=signs)) == ["stop_infraction"]
        ] == charged


class TestSimulatorFaults:
    @pytest.mark.parametrize("rules", [ONE, B2D])
    @pytest.mark.parametrize(
        ("state", "cause"),
        [
            ({"up_m": -3.5}, "fell through the road"),
            ({"up_m": -30, "left_m": -12}, "30 m below"),
            ({"up_m": 30}, "30 m above"),
            ({"up_m": math.nan}, "not a number"),
            ({"speed_mps": math.inf}, "not a number"),
            ({"speed_mps": 400}, "thrown at 400 m/s"),
        ],
    )
    def test_an_impossible_state_is_never_completed(self, judge, rules, state, cause):
        route_result = judge(rules, cruise(120, **state))
        assert (route_result.status, kinds(route_result)) == ("Failed - Simulation crashed", [])
        assert route_result.score == approx(50, abs=1)
        assert cause in route_result.fault

    def test_also_on_the_first_tick(self, judge):
        route_result = judge(B2D, cruise(up_m=math.nan))
        assert (route_result.status, route_result.score) == ("Failed - Simulation crashed", 0)

    def test_going_down_a_bank_and_in_under_the_road_is_the_drivers_doing(self, judge):
        def state(frame):
            return cruise(20, 40, left_m=-8, up_m=-5)(frame) | cruise(40, 60, up_m=-5)(frame)

        route_result = judge(B2D, state)
        assert (route_result.status, kinds(route_result)) == ("Completed", ["outside_route_lanes"])


@pytest.mark.parametrize("rules", [ONE, TWO])
@pytest.mark.parametrize("late_ticks", [0, 3, 50])
def test_results_on_the_way_and_late_events_do_not_change_the_count(road, rules, late_ticks):
    roads, dense_route = road
    start = dense_route.waypoints[0].transform
    # The second is too near the first to count, and the fourth too soon after the third, on the same car.
    hits = [
        CollisionEvent(frame, other, "vehicle.audi.tt")
        for frame, other in ((19, 7), (22, 8), (60, 9), (99, 9))
    ]
    evaluator, heard = RouteEvaluator(roads, dense_route, Signals([], []), rules=rules), []
    for frame in range(170):
        pose = carla.Transform(start.transform(carla.Location(frame / 2)), start.rotation)
        evaluator.update(EgoSample(frame, frame, pose, start.get_forward_vector() * 10, None))
        heard += [hit for hit in hits if hit.world_frame + late_ticks == frame]
        route_result = evaluator.route_result(heard, final=False)
        expected = [hit.world_frame for hit in heard if hit.world_frame in (19, 60)]
        assert [entry.frame for entry in route_result.infractions] == expected
