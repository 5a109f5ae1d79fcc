"""Where static objects stand, checked against LibCarla's own idea of where the lanes are."""

import math
from collections import Counter

import carla
import numpy as np
import pytest
import shapely

from carla_scenarios.generate import BUNDLED_DIR
from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.patches import WHOLE_TOWN
from driveagent_ros.sim.render.lane_geometry import footprints
from driveagent_ros.sim.render.mesh import rectangle
from driveagent_ros.sim.render.survey import Survey
from driveagent_ros.sim.roadside_objects import place_static_objects
from driveagent_ros.sim.town import Town

BUNDLED = ["Gridford", "Hillcrest"]
PUBLIC = ["Town01", "Town02", "Town03", "Town04", "Town05", "Town06", "Town10HD"]
WALKER_RADIUS_M = 0.5


@pytest.fixture(scope="module", params=BUNDLED + PUBLIC)
def town(request):
    name = request.param
    folder = BUNDLED_DIR / "towns" if name in BUNDLED else request.getfixturevalue("public_data") / "maps"
    return Town(name, (folder / f"{name}.xodr").read_text())


@pytest.fixture(scope="module")
def site(town):
    return Survey(town, is_small=True).site(WHOLE_TOWN)


@pytest.fixture(scope="module")
def static_objects(site):
    return place_static_objects(site)


@pytest.fixture(scope="module")
def outlines(static_objects):
    corners_m = [
        rectangle(-f.half_extent_m[0], *f.half_extent_m[:2], 0) @ f.pose.rotation().T + f.pose.xyz_m
        for f in static_objects
    ]
    return shapely.STRtree(shapely.polygons(np.array(corners_m)[..., :2]))


def lane_points(town, *lane_types):
    """Lane centres a metre apart, and the lanes' widths there."""
    rows = []
    for road in town.opendrive.iterfind("road"):
        for lane_id in {int(lane.get("id")) for lane in road.iter("lane")} - {0}:
            for s_m in np.arange(0.1, float(road.get("length"))).tolist():
                waypoint = town.roads.get_waypoint_xodr(int(road.get("id")), lane_id, s_m)
                if waypoint and waypoint.lane_type in lane_types:
                    at = waypoint.transform.location
                    rows.append((at.x, at.y, waypoint.lane_width))
    table = np.array(rows).reshape(-1, 3)
    return shapely.points(table[:, :2]), table[:, 2]


def test_nothing_stands_on_a_driving_or_parking_lane(town, static_objects, outlines):
    centres, widths_m = lane_points(town, carla.LaneType.Driving, carla.LaneType.Parking)
    assert len(centres) > 1000
    assert [static_objects[index] for index in set(outlines.query(centres, "dwithin", widths_m / 2)[1])] == []


def test_the_middle_of_each_pavement_is_free(town, static_objects, outlines):
    centres, _ = lane_points(town, carla.LaneType.Sidewalk)
    assert [
        static_objects[index] for index in set(outlines.query(centres, "dwithin", WALKER_RADIUS_M)[1])
    ] == []


def test_in_a_junction_things_stand_only_on_pavements(town, site, static_objects):
    asphalt = shapely.STRtree(footprints(site.aprons.arrays()[0]))
    feet = shapely.points([static_object.pose[:2] for static_object in static_objects])
    for index in set(asphalt.query(feet, "intersects")[0]):
        foot = carla.Location(*static_objects[index].pose.xyz_m)
        pavement = town.roads.get_waypoint(foot, lane_type=carla.LaneType.Sidewalk)
        assert pavement, static_objects[index]
        assert foot.distance_2d(pavement.transform.location) < pavement.lane_width / 2 + 0.3, static_objects[
            index
        ]


def test_streets_are_lined_and_buildings_stand_clear(static_objects, outlines):
    counts = Counter(static_object.tag for static_object in static_objects)
    assert min(counts[Tag.BUILDING], counts[Tag.POLE], counts[Tag.VEGETATION]) >= 10
    pairs = outlines.query(outlines.geometries, "intersects").T
    assert [static_objects[a] for a, b in pairs if a != b and static_objects[a].tag == Tag.BUILDING] == []


def test_each_lane_with_a_light_has_a_head_over_its_line_and_one_beyond(town, static_objects):
    for signal in town.signals:
        heads = [
            head
            for static_object in static_objects
            if static_object.signal is signal
            for head in static_object.heads
        ]
        for line in signal.lines if signal.kind == "light" else ():
            offsets_m = [line.pose.to_local(head.xyz_m) for head in heads]
            ahead_m = [x_m for x_m, y_m, _ in offsets_m if abs(y_m) < 0.1]
            assert min(ahead_m) < 1 < 14 < max(ahead_m), signal.signal_id


def test_each_sign_has_a_post_that_faces_its_traffic(town, static_objects):
    for signal in town.signals:
        if signal.kind != "light":
            assert any(
                static_object.signal
                and (static_object.signal.kind, static_object.signal.limit_kmh)
                == (signal.kind, signal.limit_kmh)
                and math.dist(static_object.pose.xyz_m, signal.post.xyz_m) < 20
                and static_object.pose.rotation()[:, 0] @ signal.post.rotation()[:, 0] > 0.5
                for static_object in static_objects
            ), signal.signal_id
