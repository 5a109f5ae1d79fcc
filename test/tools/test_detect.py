"""Detection from images and from truth, on one staged street."""

import math
from types import SimpleNamespace

import carla
import numpy as np
import pytest
import torch
from hypothesis import example, given

from driveagent_ros.core import pictures
from driveagent_ros.core.messages import ToolRequest
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.tools import detector_input, lifted_boxes, networks
from driveagent_ros.tools.depth import DepthTool
from driveagent_ros.tools.detection import BOX_RGB, DetectionTool
from driveagent_ros.tools.owl import Owl
from driveagent_ros.tools.server import ToolServer
from driveagent_ros.world.actor_pool import ActorPool, lifted
from driveagent_ros.world.cameras import Cameras
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.ego import Ego
from driveagent_ros.world.sensor_group import warm_up
from driveagent_ros.world.signals import find_signals
from driveagent_ros.world.truth import TruthReader

from support import samples, tool_calls

# Ahead of the ego and to its left, in metres.
CAST = {
    "vehicle.carlamotors.carlacola": (13, 0),
    "vehicle.nissan.micra": (20, 0),  # Hidden by the truck.
    "vehicle.tesla.model3": (16, 4.5),
    "walker.pedestrian.0001": (10, -2.6),
    "static.prop.trafficcone01": (8, -3.8),
    "vehicle.lincoln.mkz_2017": (-11, 0),
}
TRUCK, HIDDEN, CAR, WALKER, CONE, FOLLOWER = CAST.values()


@pytest.fixture(scope="module")
def street(simulator):
    server = CarlaConnection(simulator, None)
    world = server.open_town("Gridford")
    world.set_weather(carla.WeatherParameters.ClearNoon)
    actor_pool, start = ActorPool(server.client, world), world.get_map().get_spawn_points()[0]
    ego = Ego(actor_pool, start)
    ground = world.get_map().get_waypoint(start.location).transform
    for type_id, (ahead_m, left_m) in CAST.items():
        spot = carla.Transform(ground.transform(carla.Location(ahead_m, -left_m)), ground.rotation)
        assert actor_pool.spawn(type_id, lifted(spot, {"v": 0.1, "w": 1.1, "s": 0.0}[type_id[0]]))
    colour, depth = Cameras(actor_pool, ego.actor, "rgb"), Cameras(actor_pool, ego.actor, "depth")
    warm_up(world.tick, colour, depth, ticks=20)
    colour.request(), depth.request()
    frame = world.tick()
    tick = samples.tick().model_copy(update={"ego": ego.state()})
    truth = TruthReader(world, ego.actor, find_signals(world, world.get_map())).read(tick)
    scene = SimpleNamespace(views=colour.pictures(frame), depths=depth.depths(frame), truth=truth)
    colour.close(), depth.close()
    ego.close()
    actor_pool.clear()
    server.release()
    return scene


@pytest.fixture(scope="module")
def owl(tmp_path_factory):
    tool_server = ToolServer(
        DetectionTool, ToolSettings(depth_model=str(tmp_path_factory.mktemp("no_depth_model")))
    )
    assert (tool_server.offer.problem, tool_server.offer.provider) == (None, "google/owlvit-base-patch32")
    return tool_server


def true(kind=DetectionTool):
    return ToolServer(kind, ToolSettings(tools="simulator"))


def ask(tool_server, street, view="front", age_s=0, image=None, **params):
    request = ToolRequest(
        episode="test",
        frame=0,
        call=0,
        stamp_ns=0,
        view=view,
        age_s=age_s,
        picture_png=pictures.encode(street.views[view or "front"] if image is None else image),
        seen_size_px=(672, 364),
        params={"view_index": view or "tool_image_0", **params},
    )
    return tool_server.serve(request, street.truth, street.depths)


def labels_at(result, spot_m, within_m):
    return [box.label for box in result.detections if math.dist(box.centre_ego_m[:2], spot_m) < within_m]


def test_truth_reports_what_the_camera_shows_and_not_the_hidden_car(street):
    result = ask(true(), street)
    assert result.text == "pedestrian at 10 m; truck at 13 m; car at 17 m."
    assert [labels_at(result, spot, 0.1) for spot in (TRUCK, HIDDEN, CAR)] == [["truck"], [], ["car"]]
    assert len(street.truth.actors) == len(CAST)


def test_truth_reports_a_prop_only_when_asked_for_it(street):
    assert labels_at(ask(true(), street, object_text="traffic cones"), CONE, 0.1) == ["trafficcone01"]
    assert labels_at(ask(true(), street, object_text="traffic light"), CONE, 0.1) == []


def test_a_true_box_is_drawn_round_its_car(street):
    drawn = (pictures.decode(ask(true(), street, "back").picture_png) == BOX_RGB).all(axis=2)
    depth_m = street.depths["back"][:270, 300:500]  # Above the road at the car's distance.
    columns = 2 * (300 + np.nonzero((depth_m > 6) & (depth_m < 8))[1])
    drawn_rows, drawn_columns = np.nonzero(drawn)
    assert 0 < columns.min() - drawn_columns.min() < 20 and 0 < drawn_columns.max() - columns.max() < 20
    assert drawn_rows.max() == pytest.approx(450 + 560 * 1.6 / (11 - 2 - 2.45), abs=8)


def test_true_depth_shows_the_truck_nearer_than_the_sky(street):
    result = ask(true(DepthTool), street)
    image = pictures.decode(result.picture_png).astype(int)
    assert "10 m in the middle" in result.text
    assert image[-1, 400, 0] > 150 and image[225, 400, 1] > 100 and image[0, 400, 1] < 20


@pytest.mark.parametrize("kind", [DepthTool, DetectionTool])
def test_truth_has_no_past(street, kind):
    assert "current views only" in ask(true(kind), street, age_s=1).text


def test_the_detector_places_what_it_sees_and_repeats_itself(owl, street):
    result = ask(owl, street)
    assert labels_at(result, TRUCK, 2.0) in (["truck"], ["van"], ["bus"])
    assert labels_at(result, CAR, 2.0) == ["car"]
    assert labels_at(result, WALKER, 1.0) == ["pedestrian"]
    assert labels_at(result, HIDDEN, 2.0) == labels_at(result, CONE, 1.5) == []
    assert not owl.offer.privileged and ask(owl, street) == result


def test_the_detector_knows_the_wider_lens_of_the_back_camera(owl, street):
    assert len(labels_at(ask(owl, street, "back", age_s=2), FOLLOWER, 1.5)) == 1


def test_phrases_add_to_the_standard_classes(owl, street):
    result = ask(owl, street, object_text="Cones . giraffe")
    assert labels_at(result, CONE, 2.0) == ["traffic cone"] and labels_at(result, CAR, 2.0) == ["car"]
    assert "giraffe" not in result.text


def test_no_text_breaks_the_detector(owl, street, monkeypatch):
    # The image is the same each time, so its slow half of the network runs once.
    network = owl._tool._owl
    with torch.inference_mode():
        patches = network._patches(detector_input.compose(street.views["front"], 768))
    monkeypatch.setattr(network, "_patches", lambda _: patches)

    @tool_calls.seeded(8)
    @given(tool_calls.TEXT)
    @example(f"s . a s . <|endoftext|> . \0! . {'very ' * 500} . 交通锥 🚧 . \ud800 . {'a.' * 999}")
    def check(text):
        result = ask(owl, street, object_text=text)
        assert not result.failed and labels_at(result, CAR, 2.0)

    check()


def test_a_blank_image_holds_nothing_whatever_the_truth_is(owl, street):
    assert ask(owl, street, image=samples.plain((0, 0, 0))).text == "Nothing was found."


def test_an_image_with_no_calibration_is_refused(owl, street):
    assert "camera's whole view" in ask(owl, street, view=None).text


def test_a_metric_depth_model_is_used_and_named(street, monkeypatch):
    farther = SimpleNamespace(estimate=lambda _: 1.3 * street.depths["front"])
    monkeypatch.setattr(lifted_boxes, "_metric_model", lambda _: farther)
    tool_server = ToolServer(DetectionTool, ToolSettings(depth_model="metres"))
    assert tool_server.offer.provider == "google/owlvit-base-patch32 with metres"
    (walker,) = [box for box in ask(tool_server, street).detections if box.label == "pedestrian"]
    assert 10.5 < walker.centre_ego_m[0] < 13


@pytest.mark.skipif(networks.fast_dtype(torch.device("cpu")) != torch.bfloat16, reason="It needs bfloat16")
def test_packed_weights_find_what_float32_finds(street, monkeypatch):
    def likeliest():
        boxes, scores = Owl(ToolSettings().detector, "cpu").detect(street.views["front"], ["truck", "car"])
        return boxes[scores.argmax(axis=0)], scores.max(axis=0)

    packed_boxes, packed_scores = likeliest()
    monkeypatch.setattr(networks, "fast_dtype", lambda _: torch.float32)
    boxes, scores = likeliest()
    assert scores.min() > 0.1 and packed_scores == pytest.approx(scores, abs=0.02)
    assert packed_boxes == pytest.approx(boxes, abs=0.002)
