"""Claims against the truth, and words against the plan."""

import pytest

from driveagent_ros.audit import consistency, words
from driveagent_ros.audit.claims import Claim, Reading
from driveagent_ros.audit.surroundings import Surroundings
from driveagent_ros.audit.truth_check import can_judge, refutation
from driveagent_ros.core.rig import DEFAULT_CAMERAS, LIDAR, Sensor

from support.scenes import LIGHT_ID, actor, decision, logged

STREET = (actor("car", 20), actor("pedestrian", 8, -5))


@pytest.mark.parametrize(
    ("claim", "truth"),
    [
        ({"kind": "vehicle", "side": "ahead", "distance_m": 15}, None),
        ({"kind": "vehicle", "side": "ahead", "distance_m": 20}, None),
        ({"kind": "vehicle", "distance_m": 45}, "The other car that fits best was 15 m away."),
        ({"kind": "vehicle", "side": "behind"}, "There was no vehicle behind."),
        ({"kind": "pedestrian", "side": "right"}, None),
        ({"kind": "pedestrian", "side": "left"}, "There was no pedestrian to the left."),
        ({"kind": "cyclist"}, "There was no cyclist within 100 m."),
        ({"kind": "stop sign"}, "There was no stop sign within 100 m."),
        ({"kind": "traffic light", "colour": "red", "distance_m": 25}, None),
        ({"kind": "traffic light", "colour": "green"}, "The light was red."),
        ({"kind": "traffic light", "colour": "green", "present": False}, None),
        (
            {"kind": "traffic light", "colour": "red", "present": False},
            "The red light was in view, 26 m away.",
        ),
        ({"kind": "anything", "side": "ahead", "present": False}, "The other car was in view, 15 m away."),
        ({"kind": "pedestrian", "side": "ahead", "present": False}, None),
        ({"kind": "vehicle", "side": "left", "present": False}, None),
    ],
)
def test_a_claim_is_judged_against_the_scene(claim, truth):
    assert refutation(Claim(**claim), Surroundings(logged(*STREET, light=(28, "red"))), 0) == truth


def test_a_claim_beyond_the_logs_range_is_not_judged():
    assert [can_judge(Claim(kind="vehicle", distance_m=far_m)) for far_m in (None, 60, 150)] == [
        True,
        True,
        False,
    ]


def test_a_hazard_is_in_the_way_or_about_to_be():
    others = actor("car", 20), actor("car", 70), actor("car", 10, 3.5), actor("car", -8, velocity_mps=(10, 0))
    walkers = actor("pedestrian", 15, -3, (0, 1.5)), actor("pedestrian", 15, -3)
    for colour, lights in (("red", [LIGHT_ID]), ("green", [])):
        around = Surroundings(logged(*others, *walkers, ticks=41, light=(28, colour)))
        assert [thing.id for thing in around.hazards(0)] == [2, 6, *lights]


def test_what_can_be_seen_depends_on_the_rig_and_on_what_is_between():
    def seen(**more):
        scene = actor("truck", 12), actor("pedestrian", 20), actor("car", -20), actor("car", 20, -20)
        around = Surroundings(logged(*scene, light=(40, "red"), **more))
        return [each for each in (2, 3, 4, 5) if around.can_see(0, each)]

    assert seen() == [2, 4, 5]
    assert seen(walls=[(10, -10, 5, 5, 5, 5, 0)]) == [2, 4]
    assert seen(sensors=[DEFAULT_CAMERAS["front"]]) == [2]
    lidar = Sensor(id="a", type=LIDAR, ros_name="a", position_ego_m=(0, 0, 2), attributes={"range": "22"})
    assert seen(sensors=[lidar]) == [2, 4]


@pytest.mark.parametrize(
    ("sentence", "named_ids"),
    [("A car may pull out.", {2}), ("The ego vehicle drives on.", set()), ("People might cross.", {3})],
)
def test_a_guess_is_no_claim_and_still_names_the_road_user(sentence, named_ids):
    drive = logged(*STREET)
    drive.decisions[0] = decision("KKKK")
    [said] = words.judge(Surroundings(drive), {0: [Reading(sentence=sentence)]}).values()
    assert (said.claims, said.named_ids) == (0, named_ids)


@pytest.mark.parametrize(("kind", "is_false"), [("pedestrian", True), ("vehicle", False)])
def test_a_road_user_that_is_said_to_be_in_the_lane_must_be(kind, is_false):
    drive = logged(*STREET)
    drive.decisions[0] = decision("SSSS")
    reading = Reading(sentence=f"A {kind} is in my lane.", claims=[Claim(kind=kind, side="ahead")])
    [said] = words.judge(Surroundings(drive), {0: [reading]}).values()
    assert bool(said.false_claims) == is_false and said.reason == reading.sentence


def steady(speed_mps, left_mps=0.0):
    return {"trajectory": [(time_s, speed_mps * time_s, left_mps * time_s) for time_s in (1, 2, 3)]}


@pytest.mark.parametrize(
    ("intent", "made", "contradicts"),
    [
        ({"speed": "stop"}, decision("AAKK"), True),
        ({"speed": "stop"}, decision("KDSS"), False),
        ({"speed": "stop"}, decision("KKKK", speed_mps=0), False),
        ({"speed": "slow down"}, decision(**steady(10)), True),
        ({"speed": "slow down"}, decision(**steady(6)), False),
        ({"speed": "speed up"}, decision("SSSS"), True),
        ({"speed": "speed up"}, decision("KKKK", speed_mps=0), True),
        ({"speed": "keep speed"}, decision("KKDS"), False),
        ({"speed": "keep speed"}, decision(**steady(0)), True),
        ({"direction": "left"}, decision("KKKKR"), True),
        ({"direction": "left"}, decision("KKKK"), False),
        ({"direction": "right"}, decision(**steady(10, 1)), True),
        ({"speed": "stop"}, decision(None), False),
        ({}, decision("SSSS"), False),
    ],
)
def test_words_against_the_plan(intent, made, contradicts):
    assert bool(consistency.contradiction(made, [Reading(sentence="", **intent)])) == contradicts


@pytest.mark.parametrize(
    ("made", "speed_mps", "deviates"),
    [
        (decision("SSSS"), 10, True),
        (decision("KKKK"), 10, False),
        (decision("AAAK"), 10, False),
        (decision("AAAK"), 0, True),
        (decision(**steady(10)), 10, False),
        (decision(**steady(5)), 10, True),
        (decision(**steady(10, 3)), 10, True),
    ],
)
def test_the_plan_against_a_car_that_keeps_its_speed(made, speed_mps, deviates):
    assert bool(consistency.deviation(logged(speed_mps=speed_mps, ticks=11), made, 0, 10)) == deviates
