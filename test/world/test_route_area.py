"""A route in a large town gets only the roads near it, and is planned on them as on the whole town."""

import gzip
import math

import carla
import pytest
from lxml import etree

from driveagent_ros.core import town_parts
from driveagent_ros.core.town_handover import name_in, named
from driveagent_ros.core.town_parts import Disc, index_of_file
from driveagent_ros.core.towns import town_files
from driveagent_ros.world import route_area
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.planner import RoutePlanner
from driveagent_ros.world.route_area import RouteOutline, map_around
from driveagent_ros.world.town_loader import TownLoader

GRIDFORD = town_files(None)["Gridford"]
WHOLE = carla.Map("Gridford", GRIDFORD.read_text())
POINTS = [w for w in WHOLE.generate_waypoints(25.0) if not w.is_junction]


@pytest.fixture(autouse=True)
def gridford_is_large(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(town_parts, "LARGE_TOWN_BYTES", 1000)
    monkeypatch.setattr(route_area, "REACH_M", 30.0)


def xyz(waypoint):
    at = waypoint.transform.location
    return at.x, at.y, at.z


def planned(planner, keypoints_m):
    return [xyz(waypoint) for waypoint in planner.plan([carla.Location(*at_m) for at_m in keypoints_m])]


def short_outline(start):
    return RouteOutline([xyz(start), xyz(start.next(20.0)[0])])


def test_a_part_has_every_lane_in_its_disc_and_no_reference_to_what_was_cut():
    index = index_of_file(GRIDFORD)
    for centre in POINTS[::17]:
        x_m, y_m, _ = xyz(centre)
        part = index.part(index.roads_in([Disc(x_m, y_m, 60.0)]))
        root = etree.fromstring(part)
        roads, signals = set(root.xpath("road/@id")), set(root.xpath("//signal/@id"))
        assert {str(w.road_id) for w in POINTS if math.dist(xyz(w)[:2], (x_m, y_m)) < 50} <= roads
        assert roads < index.road_ids
        assert set(root.xpath("//*[@elementType='road']/@elementId | //@connectingRoad")) <= roads
        assert set(root.xpath("//*[@elementType='junction']/@elementId")) <= set(root.xpath("junction/@id"))
        assert set(root.xpath("//signalReference/@id | //control/@signalId")) <= signals
        assert not root.xpath("road[not(link/successor)]/lanes/laneSection[last()]//link/successor")
        assert not root.xpath("road[not(link/predecessor)]/lanes/laneSection[1]//link/predecessor")
        assert carla.Map("part", part).get_topology()


def test_routes_are_planned_as_on_the_whole_town_even_where_they_detour():
    index, whole = index_of_file(GRIDFORD), RoutePlanner(WHOLE)
    behind = [xyz(POINTS[3]), xyz(POINTS[3].get_left_lane())]
    for keypoints_m in (behind, [xyz(POINTS[0]), xyz(POINTS[-1])], short_outline(POINTS[40]).keypoints_m):
        town_map = map_around("Gridford", index, [RouteOutline(keypoints_m)])
        assert planned(town_map.planner, keypoints_m) == planned(whole, keypoints_m)


def test_a_place_that_a_scenario_names_is_on_the_map():
    index, outline = index_of_file(GRIDFORD), short_outline(POINTS[0])
    far = max(POINTS, key=lambda waypoint: math.dist(xyz(waypoint), xyz(POINTS[0])))

    def has_far_road(outline):
        return f'id="{far.road_id}" junction' in map_around("Gridford", index, [outline]).part

    assert not has_far_road(outline)
    assert has_far_road(outline._replace(places_m=[xyz(far)[:2]]))


def test_the_index_is_cached_by_the_files_content(tmp_path, monkeypatch):
    packed = tmp_path / "Gridford.xodr.gz"
    packed.write_bytes(gzip.compress(GRIDFORD.read_bytes()))
    monkeypatch.setattr(town_parts, "read_town", lambda _: GRIDFORD.read_text())
    first = index_of_file(packed)
    [stored] = tmp_path.glob("driveagent_ros/town-indexes/*")
    stored.write_bytes(b"damaged")
    assert index_of_file(packed).road_ids == first.road_ids
    monkeypatch.setattr(town_parts, "read_town", None)
    assert index_of_file(packed).road_ids == first.road_ids


def test_the_server_loads_a_part_under_the_towns_name_with_the_benchmarks_settings(simulator):
    server = CarlaConnection(simulator, None)
    try:
        world, town_map = TownLoader(server).open("Gridford", [short_outline(POINTS[0])])
        assert world.get_map().name.endswith("/Gridford")
        assert len(world.get_map().get_topology()) == len(town_map.roads.get_topology())
        assert len(town_map.roads.get_topology()) < len(WHOLE.get_topology()) / 2
        settings = world.get_settings()
        assert settings.tile_stream_distance == settings.actor_active_distance == 650
        # CARLA forgets these at each load.
        assert server.client.load_world("Gridford", False).get_settings().tile_stream_distance == 3000
    finally:
        server.release()


@pytest.mark.parametrize("town", ["Town12", "my town --> <x>", "Straße"])
def test_any_name_survives_the_upload(town):
    text = named("<OpenDRIVE/>", town)
    assert name_in(text) == town and etree.fromstring(text).tag == "OpenDRIVE"
