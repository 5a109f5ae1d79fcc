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


def told_of(y_m=-4, label="pedestrian", error_m=2.0, people=1, seen_ego=()):
    """An ego at the origin, to which a peer has reported bodies that stand at x = 50 m, 51 m and so on."""
    channel = Channel(ChannelConfig())
    builder, peer = ContextBuilder(BRIEFING, channel.radio("ego"), None), channel.radio("peer")
    builder.after(at(0), builder.before(at(0), [])[1], None, "")
    bodies = [body(n - 20, y_m - 3.5, label).model_copy(update={"error_m": error_m}) for n in range(people)]
    turn(Communicator(peer, 0.5), at(0, 70, 3.5), bodies)
    assert builder.before(at(0.5), seen_ego)[1].told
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


def test_a_sighting_ends_it_after_the_working_memory_has_forgotten_the_report():
    builder = told_of()
    assert not context(builder, 5, 30).told
    context(builder, 6, 30, seen_ego=[body(20, 3)])
    assert not context(builder, 9, 45).warnings


def test_it_stays_when_the_ego_sees_someone_far_from_the_report():
    builder = told_of()
    context(builder, 5, 30)
    context(builder, 6, 30, seen_ego=[body(8, -4)])
    assert context(builder, 9, 45).warnings == ("hidden pedestrian, now",)


def test_it_stays_when_someone_whom_the_ego_saw_all_along_walks_up_to_the_report():
    builder = told_of(seen_ego=[body(40, -4)])
    for time_s in range(1, 9):
        context(builder, time_s, 0, seen_ego=[body(40 + time_s, -4)])
    assert context(builder, 9, 45).warnings == ("hidden pedestrian, now",)


@pytest.mark.parametrize("first_seen_s", [1, 6])
@pytest.mark.parametrize(("people_seen", "warnings"), [(1, ("hidden pedestrian, now",)), (2, ())])
def test_two_who_were_reported_together_must_both_be_seen(first_seen_s, people_seen, warnings):
    builder, seen_ego = told_of(people=2), [body(20 + n, -4) for n in range(people_seen)]
    context(builder, first_seen_s - 0.25, 30)
    for time_s in (first_seen_s, first_seen_s + 0.5):
        context(builder, time_s, 30, seen_ego=seen_ego)
    assert context(builder, 9.5, 45).warnings == warnings


def test_it_takes_its_place_among_the_other_warnings():
    near, far = body(5, label="car"), body(52, label="truck")
    warnings = context(told_of(), 1, 9, seen_ego=[near, far]).warnings
    assert warnings == ("standing car, now", "hidden pedestrian, soon", "standing truck, later")


@pytest.mark.parametrize("report", [{"y_m": -9}, {"label": "bicycle"}, {"error_m": 0.0}])
def test_only_a_detected_pedestrian_beside_the_path_counts(report):
    assert not context(told_of(**report), 1, 30).warnings
