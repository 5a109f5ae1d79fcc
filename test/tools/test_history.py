"""The history pool, and view retrieval from it."""

import numpy as np
import pytest

from driveagent_ros.core import pictures
from driveagent_ros.core.clock import NS_PER_S, TICK_NS
from driveagent_ros.core.messages import Frame
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.tools.history import History
from driveagent_ros.tools.tool import ToolError

from support import samples
from support.tool_calls import RETRIEVE, ROI, call, colour, session


def rgb(view, number):
    """Red tells the view, and green the tick."""
    return [40 * VIEWS.index(view), 10 * (number % 23), 100]


def small(view, number):
    return np.full((90, 160, 3), rgb(view, number), np.uint8)


def filled(numbers, views=VIEWS):
    history = History()
    for number in numbers:
        for view in views:
            history.add(number * TICK_NS, view, small(view, number))
    return history


def frame(number, **changes):
    tick = samples.tick(number).model_copy(update=changes)
    return Frame(tick, {view: small(view, number) for view in VIEWS})


def test_every_view_is_found_at_every_age():
    history = filled(range(151))
    for view in VIEWS:
        for age_s, when in enumerate(["current", "1s_ago", "2s_ago", "3s_ago", "4s_ago", "5s_ago"]):
            key, image = call(session(frame(150), history), RETRIEVE, view_index=view, frame_index=when)
            assert (key, colour(image)) == ("tool_image_0", rgb(view, 150 - 20 * age_s))


def test_an_old_view_keeps_its_resolution_and_is_shown_at_high_resolution():
    history, stripes = History(), samples.plain((0, 0, 0))
    stripes[:, ::2] = 255
    history.add(0, "back", stripes)
    decision = session(samples.frame(20), history)
    _, shown = call(decision, RETRIEVE, view_index="back", frame_index="1s_ago")
    assert pictures.size_px(shown) == (800, 450)
    assert np.abs(pictures.decode(decision.calls[0].picture_png) - stripes.astype(int)).max() < 10


def test_other_tools_can_name_an_old_view():
    decision = session(frame(60), filled(range(61)))
    _, crop = call(decision, ROI, view_index="2s_ago_back_left", bbox=[0, 0, 80, 80])
    assert colour(crop) == rgb("back_left", 20)


def test_nothing_older_than_five_seconds_is_kept_or_served():
    history = filled(range(151))
    with pytest.raises(ToolError, match="no front picture"):
        history.get("front", 30 * TICK_NS)
    answer, _ = call(session(frame(150), history), RETRIEVE, view_index="front", frame_index="6s_ago")
    assert answer.startswith("Error: frame_index cannot be '6s_ago'")


@pytest.mark.parametrize("period_ns", [TICK_NS, TICK_NS // 10, 0])
def test_memory_is_bounded_however_fast_or_long_a_camera_runs(period_ns):
    history, image = History(), small("front", 0)
    for number in range(2000):
        history.add(number * period_ns, "front", image)
    assert 0 < history.size_bytes <= 106 * len(pictures.encode(image, ".jpg"))


def test_the_nearest_image_serves_but_not_across_a_gap():
    history = filled([0, 3, 40], ["front"])
    assert colour(history.get("front", 2 * TICK_NS)) == rgb("front", 3)
    for view, stamp_ns in (("front", NS_PER_S), ("back", 0)):
        with pytest.raises(ToolError, match=f"no {view} picture"):
            history.get(view, stamp_ns)


def test_a_new_episode_sees_nothing_of_the_last():
    history = filled([*range(100), 120])  # The new one began at tick 100, and its first images were lost.
    decision = session(frame(120, frame=20, time_s=1.0), history)
    assert "began less than 2 s ago" in call(decision, RETRIEVE, view_index="front", frame_index="2s_ago")[0]
    assert "no front picture" in call(decision, RETRIEVE, view_index="front", frame_index="1s_ago")[0]


def test_a_new_episode_sees_its_own_first_image():
    decision = session(frame(120, frame=20, time_s=1.0), filled(range(121)))
    assert colour(call(decision, RETRIEVE, view_index="front", frame_index="1s_ago")[1]) == rgb("front", 100)


def test_a_clock_that_restarts_empties_the_pool():
    history = filled([*range(60), 0], ["front"])
    assert history.size_bytes == filled([0], ["front"]).size_bytes


def test_a_frozen_pool_outlasts_the_images_that_follow():
    history = filled(range(101), ["front"])
    frozen = history.frozen()
    history.add(300 * TICK_NS, "front", small("front", 300))
    assert colour(frozen.get("front", 0)) == rgb("front", 0)
