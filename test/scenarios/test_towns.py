"""The bundled towns and routes, as LibCarla reads them."""

import math
from collections import Counter, defaultdict

import carla
import networkx as nx
import numpy as np
import pytest
from lxml import etree

from carla_scenarios.generate import BUNDLED_DIR, BUNDLED_SEED, generate, main
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.towns import parse_town
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.town import Town
from driveagent_ros.world.planner import RoutePlanner

TURNS_DEG = {"demo": 90, "signal-left": -90, "signal-right": 90, "lane-change": -90, "t-junction": -90}


@pytest.fixture(scope="module", params=[BUNDLED_SEED, 1, 2], ids="seed{}".format)
def folder(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("towns")
    main(["--seed", str(request.param), "--out", str(out)])
    return out


@pytest.fixture(scope="module")
def towns(folder):
    return {path.stem: Town(path.stem, path.read_text()) for path in sorted(folder.glob("towns/*.xodr"))}


@pytest.fixture(params=["Gridford", "Hillcrest"])
def town(request, towns):
    return towns[request.param]


@pytest.fixture(scope="module")
def planned(folder, towns):
    planners = {name: RoutePlanner(town.roads) for name, town in towns.items()}
    routes = [route for path in sorted(folder.glob("routes/*.xml")) for route in read_routes(path)]
    assert len(routes) == 14 + 53
    return [(r, planners[r.town].plan([carla.Location(*at_m) for at_m in r.keypoints_m])) for r in routes]


def lane(waypoint):
    return waypoint.road_id, waypoint.lane_id


def turn_deg(from_deg, to_deg):
    return (to_deg - from_deg + 180) % 360 - 180


def poses(waypoints):
    return np.array([Pose.of(waypoint.transform) for waypoint in waypoints])


def length_m(points_m):
    return np.linalg.norm(np.diff(points_m, axis=0), axis=1).sum()


def test_the_bundled_files_are_the_generators_output():
    files = generate()
    assert len(files) == 13
    assert [name for name, content in files.items() if (BUNDLED_DIR / name).read_bytes() != content] == []


def test_each_seed_gives_other_towns():
    drawn = [generate(seed) for seed in range(20)]
    for name in ("towns/Gridford.xodr", "towns/Hillcrest.xodr"):
        assert len({files[name] for files in drawn}) == len(drawn)
    assert len({files["towns/Ringway.xodr"] for files in drawn}) > 15


def test_a_folder_that_cannot_be_written_is_bad_input(tmp_path, capsys):
    (tmp_path / "towns").touch()
    with pytest.raises(SystemExit, match="2"):
        main(["--out", str(tmp_path)])
    assert "cannot write" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["Gridford", "Hillcrest", "Ringway", "Meetham", "Farfield"])
def test_lanes_join_without_gap_or_kink(towns, name):
    town = towns[name]
    for first, following in town.roads.get_topology():
        start = Pose.of(following.transform)
        (last,) = (w for w in following.previous(0.02) if lane(w) == lane(first))
        end = Pose.of(last.transform)
        assert math.dist(end.xyz_m, start.xyz_m) < 0.05, (lane(first), lane(following))
        assert abs(turn_deg(end.yaw_deg, start.yaw_deg)) < 1, (lane(first), lane(following))


def test_every_lane_leads_to_every_other(town):
    graph = nx.DiGraph((lane(first), lane(following)) for first, following in town.roads.get_topology())
    for waypoint in town.roads.generate_waypoints(5.0):
        graph.add_node(lane(waypoint))
    assert all(graph.in_degree(node) and graph.out_degree(node) for node in graph)
    for road_id, lane_id in list(graph):
        if abs(lane_id) == 2:  # The avenues' broken line.
            nx.add_cycle(graph, [(road_id, lane_id), (road_id, lane_id // 2)])
    assert nx.is_strongly_connected(graph)


def test_ringways_slip_road_leaves_and_joins_the_outer_lane_across_the_cycle_lane(towns):
    roads = towns["Ringway"].roads
    graph = nx.DiGraph((lane(first), lane(following)) for first, following in roads.get_topology())
    assert nx.shortest_path(graph, (1, -3), (3, -1)) == [(1, -3), (102, -1), (3, -1)]
    assert nx.shortest_path(graph, (3, -1), (1, -3)) == [(3, -1), (202, -1), (1, -3)]
    for road_id in (102, 202):
        spots = [roads.get_waypoint_xodr(road_id, -1, s_m).transform.location for s_m in range(1, 40)]
        assert any(roads.get_waypoint(spot, False, carla.LaneType.Biking) for spot in spots)


def test_gridford_is_level_and_hillcrest_climbs_gently(towns):
    grid, hills = (poses(towns[name].roads.generate_waypoints(2.0)) for name in ("Gridford", "Hillcrest"))
    assert np.ptp(grid[:, 2]) == 0
    assert np.ptp(hills[:, 2]) > 7
    assert np.abs(np.tan(np.radians(hills[:, 3]))).max() < 0.07


def test_each_junction_has_the_control_that_was_drawn(town):
    controls = {
        (line.road_id, line.lane_id): signal.kind
        for signal in town.signals
        if signal.kind != "speed_limit"
        for line in signal.lines
    }
    junctions = defaultdict(set)
    for first, following in town.roads.get_topology():
        if following.is_junction:
            junctions[following.junction_id].add(controls.get(lane(first), "free"))
    found = Counter("+".join(sorted(kinds)) for kinds in junctions.values())
    drawn = {
        "Gridford": {"light": 5, "stop": 1, "free+stop": 1, "free": 1},
        "Hillcrest": {"light": 1, "stop": 1},
    }
    assert found == drawn[town.name]


def test_stop_lines_are_at_the_junction_with_the_post_on_their_right(town):
    for signal in town.signals:
        for line in signal.lines:
            assert line.pose.to_local(signal.post.xyz_m)[1] > line.width_m / 2
            if signal.kind != "speed_limit":
                here = town.roads.get_waypoint(carla.Location(*line.pose.xyz_m))
                assert not here.previous(0.5)[0].is_junction
                assert all(ahead.is_junction for ahead in here.next(0.5))


def test_the_arms_of_a_junction_take_turns_at_green(town):
    lights = {signal.signal_id: signal for signal in town.signals if signal.kind == "light"}
    assert len(town.light_groups) == {"Gridford": 5, "Hillcrest": 1}[town.name]
    for phases in town.light_groups:
        arms = [{line.road_id for light in phase for line in lights[light].lines} for phase in phases]
        assert [len(roads) for roads in arms] in ([1] * 3, [1] * 4)
        posts_m = [lights[phase[0]].post.xyz_m for phase in phases]
        assert np.ptp(posts_m, axis=0).max() < 45


def test_speed_signs_agree_with_their_roads(town):
    signs = [signal for signal in town.signals if signal.kind == "speed_limit"]
    assert {sign.limit_kmh for sign in signs} == {30, 50}
    for sign in signs:
        record = town.opendrive.find(f"road[@id='{sign.lines[0].road_id}']/type/speed")
        assert float(record.get("max")) == sign.limit_kmh


def test_every_road_whose_limit_is_not_the_default_has_a_sign(towns):
    for town in towns.values():
        signed = {str(s.lines[0].road_id) for s in town.signals if s.kind == "speed_limit"}
        assert signed >= set(town.opendrive.xpath("road[@junction='-1'][type/speed/@max != 30]/@id"))


def test_routes_plan_without_detours(planned):
    for route, waypoints in planned:
        points_m = poses(waypoints)[:, :3]
        assert length_m(points_m) == pytest.approx(length_m(route.keypoints_m), abs=8), route.id
        for keypoint_m in route.keypoints_m:
            assert np.linalg.norm(points_m - keypoint_m, axis=1).min() < 2.1, route.id


def test_routes_turn_as_their_names_say(planned):
    for route, waypoints in planned:
        if route.town == "Gridford" and not route.id[0].isupper():
            first, last = poses(waypoints)[[0, -1], 4]
            assert turn_deg(first, last) == pytest.approx(TURNS_DEG.get(route.id, 0), abs=1), route.id


def test_triggers_lie_on_their_routes(planned):
    triggers = [(scenario, poses(waypoints)) for route, waypoints in planned for scenario in route.scenarios]
    assert len(triggers) == 5 + 53
    for scenario, path in triggers:
        distances_m = np.linalg.norm(path[:, :3] - scenario.trigger_m, axis=1)
        assert distances_m.min() < 1.1, scenario.name
        assert abs(turn_deg(path[distances_m.argmin(), 4], scenario.trigger_yaw_deg)) < 2, scenario.name


@pytest.mark.parametrize(
    ("path", "name", "text"),
    [
        ("road", "id", "main_street"),
        ("road", "id", "-4"),
        ("road", "id", "4294967296"),
        ("road", "junction", "none"),
        ("road/link/successor", "elementId", "north"),
        ("road//lane", "id", "1.5"),
        ("road//lane/link/successor", "id", "a"),
        ("junction", "id", "J1"),
        ("junction/connection", "connectingRoad", "r7"),
        ("junction/connection/laneLink", "to", "left"),
    ],
)
def test_an_id_that_is_not_a_number_is_refused_at_its_line(path, name, text):
    town = etree.parse(BUNDLED_DIR / "towns" / "Gridford.xodr")
    (element := town.find(path)).set(name, text)
    data = etree.tostring(town, xml_declaration=True)
    with pytest.raises(
        InputError, match=f"line {element.sourceline}: .* {name}='{text}'. CARLA needs numeric"
    ):
        parse_town(data, "it")
