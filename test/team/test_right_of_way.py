"""Egos that arrive together settle who goes first. These cars have no sight, and obey the agreement alone."""

import cmath
import itertools
import math

import numpy as np
import pytest

from driveagent_ros.control.longitudinal import SpeedState, next_speed_state
from driveagent_ros.core.actions import Speed
from driveagent_ros.core.messages import EpisodeInfo, RoutePoint
from driveagent_ros.team.channel import Channel, ChannelConfig
from driveagent_ros.team.context_builder import ContextBuilder
from driveagent_ros.team.message import Claim, PeerMessage
from driveagent_ros.team.path_conflict import ALONG_M, find_conflict

from support.team_messages import GO, at, body, message

TOKENS = {"give way soon": Speed.DECELERATE, "give way now": Speed.STOP}
HEADINGS_RAD = {"east": 0, "north": math.pi / 2, "west": math.pi, "south": -math.pi / 2}


class Car:
    """Drives straight over a crossroads at the origin, in the right-hand lane."""

    def __init__(self, name, channel, to_go_m=55.0, speed_mps=8.0, held_until_s=0):
        self.yaw_rad, self.along_m, self.state = HEADINGS_RAD[name], -to_go_m, SpeedState(speed_mps)
        self.held_until_s, self.contexts, self.crossed_s = held_until_s, [], math.inf
        ends = [self.place_m(along_m) for along_m in (-100, 400)]
        route = [RoutePoint(position_m=(m.real, m.imag, 0), yaw_rad=self.yaw_rad, lane_id="") for m in ends]
        briefing = EpisodeInfo(
            episode="e", route_id="r", town="t", lanes=(), stop_lines=(), route=route, decide_every_s=0.5
        )
        self.builder = ContextBuilder(briefing, channel.radio(name), None)

    def place_m(self, along_m):
        return complex(along_m, -1.75) * cmath.rect(1, self.yaw_rad)

    def decide(self, time_s):
        place_m = self.place_m(self.along_m)
        tick = at(time_s, place_m.real, place_m.imag, self.yaw_rad).at_speed(self.state.speed_mps)
        self.contexts.append(self.builder.after(tick, self.builder.before(tick, [])[1], GO, ""))

    def move(self, time_s):
        token = TOKENS.get(self.contexts[-1].right_of_way, Speed.ACCELERATE)
        token = Speed.STOP if time_s < self.held_until_s else token
        self.state = next_speed_state(self.state, token, 10, math.inf, math.inf, 0.1)
        self.along_m += 0.1 * self.state.speed_mps
        if self.along_m > 0:
            self.crossed_s = min(self.crossed_s, time_s)


def drive(cars, seconds=40):
    """Returns whether any two touched."""
    for step in range(10 * seconds):
        for car in cars * (step % 5 == 0):
            car.decide(step / 10)
        for car in cars:
            car.move(step / 10)
        for one, other in itertools.combinations(cars, 2):
            apart_m = one.place_m(one.along_m) - other.place_m(other.along_m)
            if (
                abs(math.sin(one.yaw_rad - other.yaw_rad)) > 0.5
                and max(abs(apart_m.real), abs(apart_m.imag)) < 3.4
            ):
                return True
        if all(car.along_m > 10 for car in cars):
            break
    return False


def channel(loss=0.0, seed=0, **reach):
    made = Channel(ChannelConfig(**reach), loss)
    made.begin(seed)
    return made


def test_the_earlier_car_goes_first_and_both_say_so():
    radio = channel()
    late, early = Car("east", radio), Car("north", radio, to_go_m=54)
    assert not drive([late, early]) and early.crossed_s < late.crossed_s < 12
    assert [each.said.text for each in late.contexts if each.said and each.said.text] == [
        "I ask north who goes first.",
        "I give way to north.",
    ]
    assert any(each.said and each.said.text == "I go before east." for each in early.contexts)
    assert {each.waits_for for each in late.contexts if each.right_of_way} == {("north",)}
    assert any(each.warnings for each in late.contexts)
    assert not any(each.warnings for each in early.contexts if each.right_of_way == "go first")


def test_with_every_message_lost_these_cars_collide():
    radio = channel(loss=1)
    assert drive([Car(name, radio) for name in HEADINGS_RAD])


@pytest.mark.parametrize(("loss", "delay_s"), [(0, 0.1), (0, 2), (0.5, 0.1), (0.3, 1)])
@pytest.mark.parametrize("seed", range(2))
def test_four_cars_that_tie_all_get_through_however_messages_fare(loss, delay_s, seed):
    radio = channel(loss, seed, delay_s=delay_s)
    cars = [Car(name, radio, to_go_m=80 + seed * number) for number, name in enumerate(HEADINGS_RAD)]
    assert not drive(cars) and max(car.crossed_s for car in cars) < 35


def test_a_car_that_is_held_up_gives_up_its_turn():
    radio = channel()
    held, other = Car("east", radio, to_go_m=10, speed_mps=0, held_until_s=25), Car("north", radio)
    assert not drive([held, other]) and other.crossed_s < 15 < held.crossed_s < 35


def test_a_car_that_cannot_stop_goes_first_whatever_the_claims():
    radio = channel()
    slow, fast = Car("east", radio, to_go_m=7, speed_mps=0, held_until_s=1), Car("north", radio, 17, 10)
    assert not drive([slow, fast]) and fast.crossed_s < slow.crossed_s < 10


@pytest.mark.parametrize(
    ("start_m", "heading", "conflict"),
    [
        (30 - 20j, 1j, (25.55, 34.45, 15.55)),
        (30 + 7j, 1j, None),  # It has gone by.
        (15, 1, None),  # It leads.
        (-15, 1, None),  # It follows.
        (50 + 3.5j, -1, None),  # It is oncoming.
    ],
)
def test_only_a_path_that_is_yet_to_cross_conflicts(start_m, heading, conflict):
    way_m = [(point_m.real, point_m.imag) for point_m in start_m + complex(heading) * np.arange(0, 70, 10)]
    peer = PeerMessage(version=1, state=body(*way_m[0], label="car"), plan=GO, way_m=way_m[1:])
    found = find_conflict(np.c_[ALONG_M, 0 * ALONG_M], 0, peer, 0.5, None)
    assert found == (conflict and pytest.approx(conflict))


def test_a_message_without_a_claim_is_as_it_was_and_one_with_many_claims_is_cut_to_fit():
    assert b"claim" not in message().encode() and b"error" not in message().encode()
    claims = tuple(Claim(peer=letter * 32, arrival_s=3) for letter in "abcdefg")
    long = message(way_m=[(-1000.5, -1000.5)] * 6, claims=claims)
    cut = long.within(512)
    assert len(cut.encode()) <= 512 < len(long.encode()) and cut.claims == claims[:2]
    with pytest.raises(ValueError, match="pattern"):
        Claim(peer="</notes>", arrival_s=3)
