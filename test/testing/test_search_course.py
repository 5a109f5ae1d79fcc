"""The search's choices, on a driver that is a formula, and the routes that it writes."""

from dataclasses import replace

import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.scenarios.route_file import RouteSpec, ScenarioSpec, read_routes
from driveagent_ros.scenarios.route_writer import as_2_x, route_xml
from driveagent_ros.testing.outcome import FailureKind, Outcome
from driveagent_ros.testing.route_cuts import cut
from driveagent_ros.testing.search import RouteSearch, Search
from driveagent_ros.testing.search_space import SearchSpace

HIT, RED = FailureKind("collisions_pedestrian", "pedestrian"), FailureKind("red_light")
ROUTE = RouteSpec(
    "long",
    "Gridford",
    keypoints_m=((0.0, 5.0, 0.0), (1000.0, 5.0, 10.0)),
    scenarios=tuple(
        ScenarioSpec(f"{kind}_{x_m}", kind, (x_m, 5.0, x_m / 100), 0.0)
        for kind, x_m in (("ControlLoss", 100.0), ("DynamicObjectCrossing", 500.0), ("ParkingCutIn", 800.0))
    ),
    weathers=((0.0, {"fog_density": 0.0}), (100.0, {"fog_density": 100.0})),
)
RANGES = {"scenario.walker_speed": "1..5", "perturb.noise": "0..1", "scenario.direction": "left,right"}


def line_of(route):
    (start_m, _, _), (end_m, _, _) = route.keypoints_m[0], route.keypoints_m[-1]
    return Polyline([(start_m + step * (end_m - start_m) / 500, -5.0) for step in range(501)])


def outcome(route, kind, ttc_s=3.0, at_m=520.0):
    failed_at_m, places_m = at_m - route.keypoints_m[0][0], [(at_m, -5.0, 0.0)] * bool(kind)
    return Outcome(50 if kind else 100, {}, kind, False, places_m, ttc_s, None, line_of(route), failed_at_m)


def driver(route):
    """It hits a fast pedestrian if it has had 30 m to speed up, and runs a light in heavy noise."""
    if float(route.variation.get("perturb.noise", 0)) > 0.9:
        return outcome(route, RED, at_m=300.0) if route.keypoints_m[0][0] < 290 else outcome(route, None)
    crossing = [spec for spec in route.scenarios if spec.type == "DynamicObjectCrossing"]
    speed_mps = float(crossing[0].parameters.get("walker_speed", 2)) if crossing else 0
    is_hit = speed_mps > 4 and route.keypoints_m[0][0] < 470
    return outcome(route, HIT if is_hit else None, max(4 - speed_mps, 0) * 0.7)


def searched(budget, expert=lambda route: outcome(route, None), batch=1, routes=(ROUTE,)):
    searches = [RouteSearch(SearchSpace(route, Settings(vary=RANGES)), 0, batch, []) for route in routes]
    search = Search(searches, lambda all: list(map(driver, all)), lambda all: list(map(expert, all)))
    list(search.rounds(budget))
    return search


@pytest.fixture(scope="module")
def whole():
    return searched(40)


def test_alike_failures_are_grouped_and_each_kind_is_shrunk(whole):
    failures = whole.routes[0].failures
    assert set(failures) == {HIT, RED} and any(each.alike for each in failures.values())
    hit, red = failures[HIT].smallest.route, failures[RED].smallest.route
    [scenario] = hit.scenarios
    assert scenario.parameters.keys() == {"walker_speed"}, "a value that is the default is left out"
    assert 4 < float(scenario.parameters["walker_speed"]) < 4.4
    assert hit.overrides == {"run.traffic": "false"}
    assert hit.keypoints_m == ((460.0, 5.0, 4.6), (535.0, 5.0, 5.35))
    assert [fields["fog_density"] for _, fields in hit.weathers] == pytest.approx([46, 53.5], abs=0.01)
    assert red.scenarios == () and red.overrides.keys() == {"run.traffic", "perturb.noise"}


def test_no_case_is_driven_twice_and_a_smaller_budget_gives_the_first_drives(whole):
    files = [route_xml(replace(each.route, id="any")) for each in whole.drives]
    assert len(set(files)) == len(files) == 40
    assert [each.route for each in searched(7).drives] == [each.route for each in whole.drives[:7]]


def test_the_sampler_does_not_drive_again_what_the_shrinking_drove():
    choices = {"perturb.noise": "0,1", "perturb.blur": "0,1"}
    proposals = [{"perturb.noise": noise, "perturb.blur": blur} for noise, blur in ("11", "01", "10", "00")]
    route = replace(ROUTE, scenarios=(), keypoints_m=((280.0, 5.0, 0.0), (310.0, 5.0, 0.0)))
    own = RouteSearch(SearchSpace(route, Settings(vary=choices, traffic=False)), 0, 1, proposals)
    search = Search([own], lambda all: list(map(driver, all)), lambda all: [outcome(r, None) for r in all])
    list(search.rounds(10))
    assert (len(search.drives), len(own.explored), own.sampled_drives) == (4, 4, 2)


def test_a_bad_value_is_blamed_on_the_flag():
    with pytest.raises(InputError, match=r"^--vary scenario.walker_speed=5\.\.2: "):
        SearchSpace(ROUTE, Settings(vary={"scenario.walker_speed": "1,5..2,5"}))


def test_the_expert_excuses_only_what_it_fails_at_the_same_place():
    assert searched(6, expert=driver).routes[0].failures == {}
    assert searched(6, expert=lambda route: outcome(route, RED, at_m=50.0)).routes[0].failures


def test_batches_of_several_routes_keep_to_the_budget():
    search = searched(9, batch=3, routes=(ROUTE, replace(ROUTE, id="other")))
    assert [each.route.id.partition("~")[2] for each in search.drives] == list(map(str, range(1, 10)))
    assert all(len(route.explored) >= 4 for route in search.routes)


@pytest.mark.parametrize(
    ("name", "text", "first", "last"),
    [
        ("scenario.walker_speed", "0.555..5.001", ["0.555", "0.56", "0.57"], ["5", "5.001"]),
        ("weather.sun_altitude_angle", "-20..-2", ["-20", "-19.9", "-19.8"], ["-2.1", "-2"]),
        ("run.decide_every", "0.1..2", ["0.1", "0.15", "0.2"], ["1.95", "2"]),
        ("run.seed", "3..2000000000", ["3", "4", "5"], ["1999999999", "2000000000"]),
    ],
)
def test_a_range_has_round_values_that_a_drive_can_take(name, text, first, last):
    [each] = SearchSpace(ROUTE, Settings(vary={name: text})).dimensions
    numbers = [0, 1, 2, each.last - 1, each.last]
    assert [each.value(number) for number in numbers] == [*first, *last]
    assert [each.nearest(value) for value in (*first, *last)] == numbers


def test_a_cut_of_a_loop_keeps_the_keypoints_of_its_own_lap():
    corners = [(0.0, 0.0, 0.0), (100.0, 0.0, 0.0), (100.0, 100.0, 0.0), (50.0, 100.0, 0.0), (50.0, 0.0, 0.0)]
    route = RouteSpec("loop", "Gridford", (corners[0], corners[4], *corners[1:], (50.0, -50.0, 0.0)))
    legs = Polyline([(x_m, -y_m) for x_m, y_m, _ in route.keypoints_m])
    line = Polyline(legs.at(range(401)))
    assert cut(route, line, 20.0, 120.0).keypoints_m == ((20, 0, 0), corners[4], corners[1], (100, 20, 0))
    assert cut(route, line, 320.0, 380.0).keypoints_m == ((50, 30, 0), corners[4], (50, -30, 0))


def test_a_written_route_reads_back_the_same(tmp_path):
    def content(route):
        scenarios = [(s.name, s.type, s.trigger_m, s.trigger_yaw_deg, s.parameters) for s in route.scenarios]
        return route.id, route.town, route.keypoints_m, scenarios, route.weathers, route.variation

    awkward = replace(ROUTE, id='a "<&', keypoints_m=((0.1 + 0.2, -1e-7, 0), (1, 2, 3)))
    overridden = replace(ROUTE, variation={"run.latency": "0.5"})
    for route in (*read_routes(BUNDLED / "routes" / "scenario_types.xml"), awkward, overridden):
        (tmp_path / "route.xml").write_text(route_xml(route))
        [read] = read_routes(tmp_path / "route.xml")
        assert content(read) == content(as_2_x(route)) and not read.file_warnings
