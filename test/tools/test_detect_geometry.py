"""From boxes in an image to boxes on the road, with no model."""

import math

import numpy as np
import pytest

from driveagent_ros.core import pictures
from driveagent_ros.core.messages import Detection
from driveagent_ros.core.rig import DEFAULT_CAMERAS, VIEWS
from driveagent_ros.tools import detection, detector_input, object_classes
from driveagent_ros.tools.lifted_boxes import place
from driveagent_ros.tools.lifting import UNKNOWN, Shape, lift
from driveagent_ros.tools.nms import ScoredBox, suppress_duplicates
from driveagent_ros.tools.tool import Job

from support import samples

KINDS = {kind.label: kind for kind in object_classes.wanted([])}
BRICK = Shape((4.5, 1.9, 1.5), 0.1)
FRONT = DEFAULT_CAMERAS["front"]
ASPECT = 16 / 9


def standing(x_m, y_m, size_m=BRICK.size_m, yaw_rad=0.0, base_m=0.0):
    centre_m = x_m, y_m, base_m + size_m[2] / 2
    return Detection(label="car", centre_ego_m=centre_m, size_m=size_m, yaw_ego_rad=yaw_rad)


def outline(box, view="front"):
    corners_px = detection.to_pixels(
        DEFAULT_CAMERAS[view].to_optical(detection.corners_ego_m(box)), DEFAULT_CAMERAS[view], (1600, 900)
    )
    return (np.r_[corners_px.min(axis=0), corners_px.max(axis=0)] / [1600, 900, 1600, 900]).clip(0, 1)


def job(object_text=""):
    params = detection.DetectionTool.Params(view_index="front", object_text=object_text)
    return Job(samples.plain((0, 0, 0)), params, (672, 364), "front", camera=FRONT)


@pytest.mark.parametrize("view", VIEWS)
def test_a_box_is_recovered_from_its_outline_in_every_view(view):
    car = standing(*DEFAULT_CAMERAS[view].to_ego((2.0, 0.0, 18.0))[:2])
    box, _ = lift("car", outline(car, view), BRICK, DEFAULT_CAMERAS[view], ASPECT)
    assert box.centre_ego_m == pytest.approx(car.centre_ego_m, abs=0.1)
    assert box.yaw_ego_rad == pytest.approx(0, abs=0.05)


def test_a_crossing_car_is_turned_across_the_road():
    box, _ = lift("car", outline(standing(20, 1, yaw_rad=math.pi / 2)), BRICK, FRONT, ASPECT)
    assert abs(box.yaw_ego_rad) == pytest.approx(math.pi / 2, abs=0.05)


@pytest.mark.parametrize("spot_m", [(7.0, 3.6), (7.0, -3.6), (6.0, 0.0)])
def test_a_box_that_the_image_cuts_reaches_beyond_it(spot_m):
    seen = outline(standing(*spot_m))
    assert {0.0, 1.0} & set(seen)
    assert lift("car", seen, BRICK, FRONT, ASPECT)[0].centre_ego_m[:2] == pytest.approx(spot_m, abs=0.4)


def test_the_ground_places_a_thing_of_unknown_size():
    box, _ = lift("crate", outline(standing(12, -2, (0.4, 0.4, 0.4))), UNKNOWN, FRONT, ASPECT)
    assert box.centre_ego_m == pytest.approx((12, -2, 0.2), abs=0.5)


def test_size_places_a_car_on_a_hill():
    box, _ = lift("car", outline(standing(40, 0, base_m=2.0)), BRICK, FRONT, ASPECT)
    assert box.centre_ego_m == pytest.approx((40, 0, 2.75), rel=0.15, abs=0.1)


def test_depth_places_what_neither_size_nor_ground_can():
    seen = outline(standing(15, 0, (1, 1, 1), base_m=3.0))
    box, _ = lift("banner", seen, UNKNOWN, FRONT, ASPECT, np.full((90, 160), 13.7, np.float32))
    assert box.centre_ego_m[0] == pytest.approx(15, abs=1.5)


@pytest.mark.parametrize("view", ["front", "back"])
def test_the_egos_own_bodywork_is_no_car(view):
    assert (
        place(
            [ScoredBox(KINDS["car"], np.array([0.0, 0.88, 1.0, 1.0]), 0.9)],
            DEFAULT_CAMERAS[view],
            ASPECT,
            None,
        )
        == []
    )


def test_size_corrects_a_car_that_was_taken_for_a_bus():
    seen = ScoredBox(KINDS["bus"], outline(standing(15, 0)), 0.3, ((KINDS["car"], 0.2),))
    assert [box.label for box in place([seen], FRONT, ASPECT, None)] == ["car"]


def test_any_outline_lifts_to_a_finite_box():
    rng = np.random.default_rng(0)
    for number in range(60):
        corners = np.sort(rng.uniform(-0.3, 1.3, (2, 2)).clip(0, 1), axis=0).ravel()
        shape = rng.choice([UNKNOWN, KINDS["bus"].shape, KINDS["traffic sign"].shape])
        box, residual = lift("x", corners, shape, FRONT, ASPECT, np.zeros((9, 16)) if number % 2 else None)
        assert math.isfinite(residual) and min(box.size_m) > 0


def suppressed(*rows):
    scores = np.array([[score * (label == name) for name in KINDS] for label, score, _ in rows])
    found = suppress_duplicates(np.array([box for *_, box in rows]), scores, list(KINDS.values()))
    return [(seen.kind.label, seen.box.tolist()) for seen in found]


def test_one_object_is_reported_once_and_its_neighbours_are_kept():
    car, walker = [0.4, 0.5, 0.6, 0.7], [0.45, 0.5, 0.5, 0.75]
    assert suppressed(
        ("van", 0.3, [0.41, 0.5, 0.61, 0.7]),
        ("car", 0.5, car),
        ("car", 0.2, [0.42, 0.6, 0.48, 0.7]),
        ("pedestrian", 0.2, walker),
        ("tree", 0.9, [0.1, 0.1, 0.2, 0.6]),
        ("car", 0.05, [0.8, 0.5, 0.9, 0.6]),
    ) == [("car", car), ("pedestrian", walker)]


def test_a_rider_joins_the_bicycle_and_someone_in_front_of_it_does_not():
    bicycle = "bicycle", 0.2, [0.4, 0.55, 0.5, 0.7]
    assert suppressed(bicycle, ("pedestrian", 0.4, [0.43, 0.48, 0.47, 0.66])) == [
        ("bicycle", [0.4, 0.48, 0.5, 0.7])
    ]
    assert len(suppressed(bicycle, ("pedestrian", 0.4, [0.43, 0.48, 0.48, 0.85]))) == 2


def test_both_parts_of_the_detectors_input_lead_back_to_the_same_place():
    image = samples.plain((0, 0, 0))
    image[450:540, 880:1040] = 255
    bright = detector_input.compose(image, 768)[..., 0] > 127
    boxes = []
    for top, pane in ((0, bright[:448]), (448, bright[448:])):
        rows, columns = np.nonzero(pane)
        boxes.append([columns.min(), top + rows.min(), columns.max() + 1, top + rows.max() + 1])
    found, whole = detector_input.to_image(np.array([*boxes, (700, 500, 768, 600)]) / 768)
    np.testing.assert_allclose(found[:2], [(0.55, 0.5, 0.65, 0.6)] * 2, atol=0.003)
    assert whole.tolist() == [True, True, False]


def test_phrases_are_plain_few_and_short():
    assert detection.phrases(job("Red Car . <|endoftext|>, red  car;\0 . ")) == ["red car", "endoftext"]
    many = detection.phrases(job(".".join(f"{number}{'x' * 99}" for number in range(99))))
    assert [len(phrase) for phrase in many] == [40] * 8


def test_a_phrase_takes_the_shape_of_its_noun():
    asked = {
        kind.label: kind for kind in object_classes.wanted(["police cars", "street light", "bus", "cones"])
    }
    assert asked["police cars"].shape == KINDS["car"].shape and asked["street light"].shape is None
    assert asked["traffic cone"].reported and set(asked) - set(KINDS) == {"police cars", "street light"}


def test_a_box_that_passes_the_camera_is_drawn_on_its_own_side_only():
    drawn = pictures.decode(detection.result(job(), [standing(3, 2.2), standing(-9, 0)]).picture_png)
    assert drawn[:, :800].any() and not drawn[:, 800:].any()


@pytest.mark.parametrize("turn_deg", [(0, 15, 0), (6, -5, 30)])
def test_a_camera_that_is_tilted_and_high_puts_a_car_in_its_place(turn_deg):
    camera = FRONT.model_copy(
        update={"roll_pitch_yaw_rad": tuple(np.radians(turn_deg)), "position_ego_m": (-1.5, 0.0, 2.4)}
    )
    corners_m = camera.to_optical(detection.corners_ego_m(standing(16, 4)))
    shares = detection.to_pixels(corners_m, camera, (1600, 900)) / (1600, 900)
    box, _ = lift("car", np.r_[shares.min(axis=0), shares.max(axis=0)], BRICK, camera, ASPECT)
    assert box.centre_ego_m[:2] == pytest.approx((16, 4), abs=0.3)
