"""RoI inspection. The model sees a 1600 x 900 view at 400 x 225, and a tool's image at up to 800 x 450."""

import numpy as np
import pytest

from driveagent_ros.core import pictures
from driveagent_ros.core.messages import Frame
from driveagent_ros.tools.history import History

from support import samples
from support.tool_calls import RETRIEVE, ROI, call, colour, session

AMBER = [255, 170, 0]


@pytest.fixture
def decision():
    front, history = samples.plain((0, 0, 90)), History()
    front[200:360, 1000:1320] = AMBER
    history.add(0, "front", front)
    return session(Frame(samples.tick(20), {"front": front}), history)


def inspect(decision, bbox, view_index="front"):
    answer, image = call(decision, ROI, view_index=view_index, bbox=bbox)
    return answer if image is None else image


def test_the_box_is_in_the_pixels_that_the_model_saw(decision):
    crop = inspect(decision, [250, 50, 330, 90])
    assert (crop == AMBER).all() and pictures.size_px(crop) == (512, 256)
    assert decision.calls[0].text == "320 x 160 pixels of front."
    assert decision.calls[0].region == pytest.approx((1000 / 1600, 200 / 900, 1320 / 1600, 360 / 900))


def test_each_axis_has_its_own_scale(decision):
    decision.seen_px["front"] = (200, 450)
    assert (inspect(decision, [125, 100, 165, 180]) == AMBER).all()
    assert decision.calls[0].text.startswith("320 x 160 ")


def test_the_crop_has_every_pixel_of_the_full_frame():
    noise = np.random.default_rng(0).integers(0, 256, (900, 1600, 3), np.uint8)
    crop = inspect(session(Frame(samples.tick(), {"front": noise})), [7, 29, 157, 114])
    np.testing.assert_array_equal(crop, noise[116:456, 28:628])


@pytest.mark.parametrize(
    ("when", "view_index"),
    [("current", "tool_image_0"), ("1s_ago", "tool_image_0"), ("1s_ago", "1s_ago_front")],
)
def test_a_retrieved_view_is_measured_at_the_size_that_it_was_shown(decision, when, view_index):
    decision.seen_px["front"] = (400, 225)
    call(decision, RETRIEVE, view_index="front", frame_index=when)
    assert colour(inspect(decision, [500, 100, 660, 180], view_index)) == AMBER
    assert decision.calls[1].text.startswith("320 x 160 ")
    assert (inspect(decision, [250, 50, 330, 90]) == AMBER).all()


def test_a_crop_can_be_cropped(decision):
    inspect(decision, [170, 50, 330, 90])
    assert (inspect(decision, [320, 0, 640, 160], "tool_image_0") == AMBER).all()


def test_the_whole_image_is_a_box(decision):
    inspect(decision, [0, 0, 400, 225])
    assert decision.calls[0].text.startswith("1600 x 900 ")


@pytest.mark.parametrize(
    ("bbox", "words"),
    [
        ([1000, 200, 1320, 360], "inside the 400 x 225 picture"),
        ([0, 0, 400, 226], "inside the 400 x 225 picture"),
        ([90, 10, 20, 80], "inside the 400 x 225 picture"),
        ([0.2, 0.2, 0.8, 0.8], "too small"),
        ([10, 10, 17, 100], "too small"),
        ([-1, 0, 90, 90], "bbox.0 cannot be -1"),
        ([0, 0, 90], "at least 4 items"),
    ],
)
def test_a_bad_box_is_refused_and_not_clamped(decision, bbox, words):
    assert words in inspect(decision, bbox) and decision.calls[0].failed
