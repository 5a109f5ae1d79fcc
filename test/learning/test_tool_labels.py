"""Which scenes need which tool, what its picture holds, and what the trace says."""

import math

import numpy as np
import pytest

from driveagent_ros.core import pictures
from driveagent_ros.core.actions import Direction
from driveagent_ros.core.messages import Detection, Navigation
from driveagent_ros.learning.data.causes import causes
from driveagent_ros.learning.data.samples import Manifest, Samples
from driveagent_ros.learning.data.tool_labels import tool_need
from driveagent_ros.runlog.lessons import Advice, Fact, OwnLane
from driveagent_ros.tools.detection import BOX_RGB

from support.dataset_fixtures import GO, HALT, LARGE, LIGHT, SPECK, WALKER, dataset_of, lesson, seen

pytest_plugins = ["support.dataset_fixtures"]
pytestmark = pytest.mark.usefixtures("isolated_learning")

SIGN = Fact(role="signal", id=3, label="stop sign", distance_m=0.2, binds=False)
CAR = Fact(role="leader", id=4, label="car", distance_m=12, binds=True)


def parked(distance_m):
    fact = CAR.model_copy(update={"role": "obstacle", "distance_m": distance_m})
    body = Detection(label="car", centre_ego_m=(distance_m, 0, 0.8), size_m=(4, 2, 1.6), yaw_ego_rad=0)
    return fact, seen(fact, "front", LARGE).model_copy(update={"speed_mps": 0, "body": body})


def in_view(fact, view, box=LARGE, **changes):
    fact = fact.model_copy(update=changes)
    return fact, seen(fact, view, box)


def sample_of(folder, fact, sighting):
    before, now = lesson(0, [], [sighting]), lesson(20, [fact], [sighting], [HALT])
    # Any stored picture will do for depth.
    now = now.model_copy(update={"front_depth": before.views["back"]})
    return Samples([dataset_of(folder, [before, now], small=True)])[1]


@pytest.mark.parametrize(
    ("scene", "need", "tool", "view", "age_s"),
    [
        (in_view(SIGN, "front_right"), "halted", "get_view_with_frame", "front_right", 1),
        (in_view(CAR, "back", role="blocker"), "gap", "get_view_with_frame", "back", 1),
        (in_view(WALKER, "front_left", SPECK), "too small", "get_view_with_frame", "front_left", 0),
        (in_view(LIGHT, "front", SPECK), "too small", "RoI_Inspection", "front", 0),
        (in_view(CAR, "front_left", role="crosser"), "over time", "get_view_with_frame", "front_left", 1),
        (in_view(CAR, "front"), "none", "get_view_with_frame", "front", 1),
        (parked(35), "how far", "depth_estimation", "front", 0),
        (parked(12), "how wide", "detect_3d_objects", "front", 0),
    ],
)
def test_each_need_has_its_call_and_a_picture_whose_marks_lie_in_it(tmp_path, scene, need, tool, view, age_s):
    sample = sample_of(tmp_path, *scene)
    source = sample.source(None)
    assert (sample.need, source.tool, source.camera.id, source.age_s) == (need, tool, view, age_s)
    corner, far_corner = np.reshape(source.region, (2, 2))
    in_view = (
        corner + np.reshape(sample.tool_marks[0].box, (2, 2)) * (far_corner - corner)
        if sample.tool_marks
        else None
    )
    assert need == "halted" or in_view.ravel() == pytest.approx(scene[1].box, abs=1e-3)
    picture = pictures.decode(sample.tool_picture).astype(int)
    has_box = (np.abs(picture - BOX_RGB).sum(2) < 40)[: len(picture) * 3 // 4].any()
    assert has_box == (need == "how wide")


STRAIGHT_LANE = OwnLane(centre_ego_m=[(5.0 * n, 0.0) for n in range(17)], left="same way", right="none")
AHEAD, TURNING, FAR = (
    Navigation(text="", turn=turn, turn_in_m=in_m)
    for turn, in_m in ((Direction.STRAIGHT, 5), (Direction.LEFT, 5), (Direction.LEFT, 60))
)
CHANGING = {"moves_over": Direction.LEFT}


@pytest.mark.parametrize(
    ("label", "pose", "way", "advice", "need"),
    [
        ("car", (15, 25, -90), AHEAD, {}, "over time"),
        ("car", (15, 25, 90), AHEAD, {}, "none"),
        ("car", (15, 25, -90), FAR, {}, "none"),
        ("car", (15, 25, -90), AHEAD, {"facts": [LIGHT.model_copy(update={"distance_m": 3})]}, "none"),
        ("car", (40, 3.5, 180), AHEAD, {}, "none"),
        ("car", (40, 3.5, 180), TURNING, {}, "over time"),
        ("pedestrian", (12, -4, 0), FAR, {}, "over time"),
        ("car", (-20, 3.5, 0), FAR, CHANGING, "gap"),
        ("car", (50, 3.5, 180), FAR, CHANGING, "gap"),
        ("car", (20, 3.5, 0), FAR, CHANGING, "none"),
        ("car", (-20, -3.5, 0), FAR, CHANGING, "none"),
        ("car", (-20, 3.5, 0), FAR, {}, "none"),
    ],
)
def test_a_road_user_is_looked_at_for_its_place_though_it_proves_no_hazard(label, pose, way, advice, need):
    x_m, y_m, yaw_deg = pose
    body = Detection(
        label=label, centre_ego_m=(x_m, y_m, 1), size_m=(4, 2, 2), yaw_ego_rad=math.radians(yaw_deg)
    )
    sighting = seen(CAR, "front_left", LARGE).model_copy(update={"label": label, "body": body})
    moment = lesson(20, sightings=[sighting], **advice)
    tick = moment.tick.model_copy(update={"navigation": way})
    moment = moment.model_copy(update={"tick": tick, "lane": STRAIGHT_LANE})
    found, call = tool_need(moment, causes(moment, moment.advice[0]))
    assert (found, call.params["view_index"]) == (need, "front" if need == "none" else "front_left")


def test_a_call_for_a_view_from_before_the_drive_has_no_picture(tmp_path):
    fact, sighting = in_view(CAR, "front")
    [sample] = Samples([dataset_of(tmp_path, [lesson(0, [fact], [sighting])])])
    assert (sample.call.age_s, sample.tool_picture, sample.tool_marks) == (1, None, None)


def test_having_halted_at_a_sign_is_taught_and_the_other_speeds_that_deny_it_are_not(tmp_path):
    moment = lesson(20, [SIGN], [seen(SIGN, "front", LARGE)], remembered=True)
    unhalted = Advice(speed_mps=2, plan=HALT, facts=[SIGN.model_copy(update={"binds": True})])
    out = dataset_of(tmp_path, [moment.model_copy(update={"advice": (*moment.advice, unhalted)})])
    [sample] = Samples([out])
    assert [answer.plan for answer in sample.answers] == [GO]
    assert not any(shard.dropped for shard in Manifest.read(out).shards.values())


def test_the_trace_gives_the_cause_that_decides_and_not_the_most_striking_one(tmp_path):
    walker, light = in_view(WALKER, "front_right", binds=False), in_view(LIGHT, "front")
    lessons = [lesson(20, *zip(walker, light, strict=True), [HALT])]
    walker, light = in_view(WALKER, "front_right"), in_view(LIGHT, "front", binds=False)
    lessons.append(lesson(40, *zip(walker, light, strict=True), [HALT]))
    by_light, by_walker = (sample.answers[0].trace for sample in Samples([dataset_of(tmp_path, lessons)]))
    said = "Red light at 30 m, a moving pedestrian on the right at 8 m is near my path."
    assert by_light.description == by_walker.description == said
    assert by_light.reasoning == "I must not pass the line."
    assert by_walker.reasoning == "I must leave the pedestrian room."
