"""The dense route against real CARLA runs, and the route in words. No server is needed."""

import json
import math
from functools import cache
from itertools import groupby

import carla
import pytest
from lxml import etree

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.frames import vector_to_carla
from driveagent_ros.core.lanes import Track
from driveagent_ros.core.messages import EgoState
from driveagent_ros.core.towns import BUNDLED, read_town, town_files
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.scenarios.route_outline import outline_of
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.lanes import lane_id
from driveagent_ros.world.navigation import Navigator
from driveagent_ros.world.planner import RoutePlanner, Unreachable
from driveagent_ros.world.town_file import TownFile
from driveagent_ros.world.town_map import TownMap

from support.closed_loop import LANE_M, bundled, near

GRIDFORD = BUNDLED / "towns" / "Gridford.xodr"


def dense_route_of(planner, route):
    return DenseRoute(planner.plan([carla.Location(*point_m) for point_m in route.keypoints_m]))


@cache
def gridford():
    return TownMap("Gridford", carla.Map("Gridford", GRIDFORD.read_text()))


def test_route_lengths_match_those_of_real_carla_runs(public_data):
    """On every route of the small towns, and on those of Town15, which is cut as any large town is."""
    results = json.loads((public_data / "results" / "b2d_pdm_lite_merged.json").read_text())
    real_m = {
        record["route_id"].split("_")[1]: record["meta"]["route_length"]
        for record in results["_checkpoint"]["records"]
        if record["town_name"] not in ("Town11", "Town12", "Town13")
    }
    routes = read_routes(public_data / "routes" / "bench2drive220.xml", ",".join(real_m))
    files = town_files(public_data / "towns")
    towns = {town: TownFile(files[town]) for town in {route.town for route in routes}}
    maps = {route.id: towns[route.town].map_for(outline_of(route)) for route in routes}
    assert (len(routes), sum(town_map.part is not None for town_map in maps.values())) == (62, 7)
    lengths_m = {route.id: dense_route_of(maps[route.id].planner, route).length_m for route in routes}
    assert lengths_m == pytest.approx(real_m, abs=0.001)


@pytest.mark.parametrize(("route_id", "leg", "points"), [("14", 2, 62), ("17", 32, 225), ("19", 8, 91)])
def test_lane_changes_out_of_slivers_are_those_of_carlas_planner(public_data, route_id, leg, points):
    [route] = read_routes(public_data / "routes" / "lb1_routes_training.xml", route_id)
    ends = [carla.Location(*point_m) for point_m in route.keypoints_m[leg : leg + 2]]
    assert len(town03(public_data).plan(ends)) == points


@cache
def town03(public_data):
    return RoutePlanner(carla.Map("Town03", read_town(public_data / "towns" / "Town03.xodr.gz")))


def street(length_m, lane_change="both"):
    """A straight road that leads nowhere, with two lanes each way."""
    left, right = (
        "".join(
            f'<lane id="{number}" type="driving"><width sOffset="0" a="4" b="0" c="0" d="0"/>'
            f'<roadMark sOffset="0" type="broken" laneChange="{lane_change}"/></lane>'
            for number in numbers
        )
        for numbers in ((2, 1), (-1, -2))
    )
    xodr = f"""<OpenDRIVE><header><geoReference>+lat_0=0 +lon_0=0</geoReference></header>
        <road id="1" length="{length_m}" junction="-1">
        <planView><geometry s="0" x="0" y="0" hdg="0" length="{length_m}"><line/></geometry></planView>
        <lanes><laneSection s="0"><left>{left}</left><center><lane id="0" type="none"/></center>
        <right>{right}</right></laneSection></lanes></road></OpenDRIVE>"""
    return RoutePlanner(carla.Map("Street", xodr))


def lanes_between(planner, *points_m):
    waypoints = planner.plan([carla.Location(*point_m) for point_m in points_m])
    assert waypoints[-1].transform.location.distance(carla.Location(*points_m[-1])) < 2
    return [lane for lane, _ in groupby(map(lane_id, waypoints))]


# CARLA's topology has such a lane only if its length, as a float32, rounds down.
@pytest.mark.parametrize("length_m", [400, 400.3, 400.7])
def test_lanes_that_lead_nowhere_are_followed_and_changed_between(length_m):
    planner = street(length_m)
    assert lanes_between(planner, (40, 2), (100, 2)) == ["1/0/-1"]
    assert lanes_between(planner, (40, 2), (100, 6), (399, 2)) == ["1/0/-1", "1/0/-2", "1/0/-1"]
    assert lanes_between(planner, (100, -6), (40, -2)) == ["1/0/2", "1/0/1"]


@pytest.mark.parametrize(
    ("lane_change", "goal_m"),
    [("none", (100, 6)), ("both", (100, -2)), ("both", (10, 2))],
    ids=["over a solid line", "in the oncoming lane", "behind"],
)
def test_a_way_that_the_road_forbids_is_not_planned(lane_change, goal_m):
    with pytest.raises(Unreachable):
        lanes_between(street(400, lane_change), (40, 2), goal_m)


def test_a_goal_behind_the_start_is_reached_round_the_block():
    goal_m, *_, start_m = bundled("straight").keypoints_m
    lanes = lanes_between(gridford().planner, start_m, goal_m)
    assert lanes[0] == lanes[-1] and len(lanes) > 4


def test_a_keypoint_where_lanes_cross_is_taken_on_the_one_that_leads_on():
    route = dense_route_of(gridford().planner, bundled("signal-straight")).waypoints
    inside = [waypoint for waypoint in route if waypoint.is_junction]
    town = etree.parse(GRIDFORD).getroot()
    for junction in town.xpath(f"junction[@id != '{inside[0].junction_id}']"):
        junction[:] = []  # With no block to drive round, a wrong lane is a dead end.
    roads = carla.Map("One junction", etree.tostring(town, encoding="unicode"))
    planner, crossings = RoutePlanner(roads), 0
    for waypoint in inside:
        at = waypoint.transform.location + waypoint.transform.get_right_vector() * 0.6
        nearest = roads.get_waypoint(at).transform
        if abs(nearest.get_forward_vector().dot(waypoint.transform.get_forward_vector())) < 0.1:
            crossings += 1
            ends = [end.transform.location for end in (route[0], route[-1])]
            planned = planner.plan([ends[0], carla.Location(at), ends[1]])
            assert set(map(lane_id, planned)) == set(map(lane_id, route))
    assert crossings


def test_two_far_keypoints_are_joined_through_junctions_at_about_a_metre_a_point():
    ends_m = [bundled("straight").keypoints_m[0], bundled("t-junction").keypoints_m[-1]]
    dense_route = DenseRoute(gridford().planner.plan([carla.Location(*point_m) for point_m in ends_m]))
    assert dense_route.transforms[-1].location.distance(carla.Location(*ends_m[1])) < 2
    assert len({waypoint.junction_id for waypoint in dense_route.waypoints if waypoint.is_junction}) >= 3
    assert dense_route.length_m / len(dense_route.waypoints) == near(1, 0.05)


def test_keypoints_that_no_lanes_join_are_refused():
    town = etree.parse(GRIDFORD).getroot()
    for road in town.xpath("road[@junction != '-1']"):
        town.remove(road)
    etree.strip_elements(town, "junction", "link", "controller", "signals")
    roads = carla.Map("no junctions", etree.tostring(town, encoding="unicode"))
    keypoints = [carla.Location(*bundled(name).keypoints_m[0]) for name in ("straight", "parking")]
    with pytest.raises(InputError, match="no lanes lead from waypoint 1 to waypoint 2"):
        RoutePlanner(roads).plan(keypoints)


def ego_beside(point, left_m):
    (x_m, y_m, z_m), yaw_rad = point.position_m, point.yaw_rad
    return EgoState(
        position_m=(x_m - left_m * math.sin(yaw_rad), y_m + left_m * math.cos(yaw_rad), z_m),
        roll_pitch_yaw_rad=(0, 0, yaw_rad),
        velocity_mps=(0, 0, 0),
        angular_velocity_rps=(0, 0, 0),
        speed_limit_mps=8,
    )


WORDS = [
    ("straight", 0, 0, "follow the road for 119 m"),
    ("straight", 100, 0, "follow the road for 19 m"),
    ("signal-left", 30, 0, "turn left in 30 m"),
    ("signal-left", 75, 0, "turn left through this junction"),
    ("signal-right", 50, 0, "turn right in 10 m"),
    ("signal-straight", 30, 0, "go straight in 30 m"),
    ("signal-straight", 75, 0, "go straight through this junction"),
    ("lane-change", 10, 0, "follow the road for 125 m"),
    ("lane-change", 25, 0, "move one lane to the left, then follow the road for 110 m"),
    ("lane-change", 56, 0, "turn left in 80 m"),
    ("signal-left", 30, 1, "move one lane to the right, then turn left in 30 m"),
    ("avenue", 19, 2, "move 2 lanes to the right, then follow the road for 100 m"),
    ("parking", 19, -1, "move one lane to the left, then follow the road for 80 m"),
]


@pytest.mark.parametrize(("route_id", "along_m", "lanes_left", "words"), WORDS)
def test_navigation_in_words(route_id, along_m, lanes_left, words):
    dense_route = dense_route_of(gridford().planner, bundled(route_id))
    points = dense_route.in_map_frame()
    navigator = Navigator(gridford().lane_map, points)
    for point, at_m in zip(points, dense_route.along_m, strict=True):
        navigation = navigator.update(ego_beside(point, lanes_left * LANE_M))
        if at_m >= along_m:
            break
    assert navigation.text == words


def test_lane_changes_in_a_row_are_asked_for_15_m_apart_and_add_no_distance():
    own_lane = dense_route_of(gridford().planner, bundled("avenue")).in_map_frame()
    route = list(own_lane[:60])
    for lane, lanes_left, points in (("4/0/-1", 1, own_lane[59:60]), ("4/0/1", 2, own_lane[59:])):
        route += [
            point.model_copy(
                update={"lane_id": lane, "position_m": ego_beside(point, lanes_left * LANE_M).position_m}
            )
            for point in points
        ]
    navigator = Navigator(gridford().lane_map, route)
    # This car ignores them all.
    said = [navigator.update(ego_beside(point, 0)) for point in own_lane]
    assert [said[metre].lanes_left_of_route for metre in (27, 31, 42, 46, 70)] == [0, -1, -1, -2, -2]
    assert said[0].text == "follow the road for 119 m"
    assert said[65].text == "move 2 lanes to the left, then follow the road for 54 m"


def test_the_sliver_sections_of_town05_cut_neither_lanes_nor_junctions(public_data):
    town_map = TownMap("Town05", carla.Map("Town05", (public_data / "maps" / "Town05.xodr").read_text()))
    driving = {lane_id(first) for first, _ in town_map.roads.get_topology()}
    assert [lane.id for lane in town_map.lanes if lane.id in driving and not lane.successors] == []

    entry = town_map.lane_map.lanes["40/0/-1"]
    for passage in town_map.lane_map.passages(Track(entry.id)):
        ends_m = entry.centre_m[-10], town_map.lane_map.lanes[passage.tracks[-1].lane_id].centre_m[10]
        route = DenseRoute(
            town_map.planner.plan([carla.Location(*vector_to_carla(end_m)) for end_m in ends_m])
        )
        navigator = Navigator(town_map.lane_map, route.in_map_frame())
        said = [navigator.update(ego_beside(point, 0)) for point in route.in_map_frame()]
        assert said[0].turn == passage.direction
        assert [inside for inside, _ in groupby(word.in_junction for word in said)] == [False, True, False]
    assert len(town_map.lane_map.passages(Track(entry.id))) == 2
