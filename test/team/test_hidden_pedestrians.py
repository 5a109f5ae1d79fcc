"""Warnings of the pedestrians that only another ego has detected."""

import pytest

from driveagent_ros.core.messages import EpisodeInfo
from driveagent_ros.team.channel import Channel, ChannelConfig
from driveagent_ros.team.communicator import Communicator
from driveagent_ros.team.context_builder import ContextBuilder

from support.team_messages import at, body, turn

BRIEFING = EpisodeInfo(
    episode="e", route_id="r", town="t", lanes=(), stop_lines=(), route=(), decide_every_s=0.5
)


def told_of(y_m=-4, label="pedestrian", error_m=2.0):
    """An ego at the origin, to which a peer has reported a body that stands at x = 50 m."""
    channel = Channel(ChannelConfig())
    builder, peer = ContextBuilder(BRIEFING, channel.radio("ego"), None), channel.radio("peer")
    builder.after(at(0), builder.before(at(0), [])[1], None, "")
    seen_ego = body(-20, y_m - 3.5, label).model_copy(update={"error_m": error_m})
    turn(Communicator(peer, 0.5), at(0, 70, 3.5), [seen_ego])
    assert builder.before(at(0.5), [])[1].told
    return builder


def context(builder, time_s, x_m, speed_mps=9, seen_ego=()):
    return builder.before(at(time_s, x_m).at_speed(speed_mps), seen_ego)[1]


def test_the_warning_grows_more_urgent_and_outlasts_the_report():
    builder = told_of()
    contexts = [context(builder, time_s, 9 * time_s) for time_s in (1, 3, 4, 7)]
    assert [each.main_warning for each in contexts] == [
        *(f"hidden pedestrian, {urgency}" for urgency in ("soon", "very soon", "now")),
        None,
    ]
    assert not contexts[2].told


def test_it_holds_no_slow_ego_and_ends_in_time():
    builder = told_of()
    assert not context(builder, 1, 45, speed_mps=4).warnings
    assert context(builder, 9, 45).warnings == ("hidden pedestrian, now",)
    assert not context(builder, 11, 45).warnings


def test_it_ends_once_the_ego_sees_the_pedestrian_itself():
    assert not context(told_of(), 1, 30, seen_ego=[body(20, -4)]).warnings


def test_it_takes_its_place_among_the_other_warnings():
    near, far = body(5, label="car"), body(52, label="truck")
    warnings = context(told_of(), 1, 9, seen_ego=[near, far]).warnings
    assert warnings == ("standing car, now", "hidden pedestrian, soon", "standing truck, later")


@pytest.mark.parametrize("report", [{"y_m": -9}, {"label": "bicycle"}, {"error_m": 0.0}])
def test_only_a_detected_pedestrian_beside_the_path_counts(report):
    assert not context(told_of(**report), 1, 30).warnings
