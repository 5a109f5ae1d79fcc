"""Whether a scene needs a tool, the call that meets that need, and the picture that the call returns."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from driveagent_ros.core import pictures
from driveagent_ros.core.messages import Detection
from driveagent_ros.core.rig import DEFAULT_CAMERAS, RgbImage
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.learning.data import hazard_candidates
from driveagent_ros.learning.data.causes import Cause, marks
from driveagent_ros.learning.data.samples import FRONT_PX, VIEW_PX, Need, ToolCallLabel
from driveagent_ros.policies.expert.prediction import MOVING_MPS
from driveagent_ros.policies.expert.speed_choice import STANDING_MPS
from driveagent_ros.runlog.lessons import Lesson, Sighting
from driveagent_ros.tools import detection
from driveagent_ros.tools.depth import DepthTool
from driveagent_ros.tools.history import Retrieval
from driveagent_ros.tools.roi import RoI
from driveagent_ros.tools.tool import Job

SMALL_PX = 12
# A green light decides nothing, but it has to be read to know that.
READ_WITHIN_M = 45.0
WIDTH_MATTERS_M = 25.0
ZOOM_PX, ZOOM_STEP_PX = (192, 96), (80, 40)
# About the errors of the default detector, so that a model learns to trust its boxes no more than they merit.
MISSED_SHARE, RANGE_ERROR = 0.2, 0.08
REASONS: dict[Need, str] = {
    "halted": "An earlier view will tell.",
    "gap": "I must judge the gap.",
    "too small": "Something is too small to judge.",
    "how wide": "Let me see how much room it takes.",
    "how far": "Let me measure how far it is.",
    "over time": "I need to see how they move.",
    "none": "I will look down the road.",
}
"""What is said before the call, most pressing first."""


def tool_need(lesson: Lesson, shown: Sequence[Cause]) -> tuple[Need, ToolCallLabel]:
    """Returns the scene's most pressing need, and its call. With none, the call is for forced tool mode."""
    options = [option for cause in shown for option in _needs(lesson, cause)]
    heeded = {cause.fact.id for cause in shown if cause.fact.role in ("blocker", "crosser")}
    watches: dict[Need, list[Sighting]] = {
        "gap": hazard_candidates.may_close_gap(lesson),
        "over time": hazard_candidates.may_cross(lesson),
    }
    for name, watched in watches.items():
        if first := min(watched, key=lambda each: each.id not in heeded, default=None):
            options.append((name, *_retrieval(first.view, "1s_ago")))
    need, tool, params = min(
        [*options, ("none", *_retrieval("front", "1s_ago"))],
        key=lambda option: list(REASONS).index(option[0]),
    )
    return need, ToolCallLabel(reason=REASONS[need], name=tool, params=params)


def _needs(lesson: Lesson, cause: Cause) -> Iterator[tuple[Need, str, dict[str, Any]]]:
    fact, sighting = cause
    left, top, right, bottom = sighting.box
    is_in_front = sighting.view == "front"
    is_near_light = fact.label.endswith(" light") and fact.distance_m < READ_WITHIN_M
    # A car that stands has no need to ask whether it has halted.
    if cause.is_at_stop_sign and lesson.advice[0].speed_mps > STANDING_MPS:
        yield "halted", *_retrieval(sighting.view, "1s_ago")
    if (bottom - top) * VIEW_PX[1] < SMALL_PX and (fact.binds or is_near_light):
        closer = _zoom((left + right) / 2, (top + bottom) / 2) if is_in_front else _retrieval(sighting.view)
        yield "too small", *closer
    # The lessons of release 0.1.0 hold no places, from which to judge who is worth a look.
    if not sighting.body and fact.role in ("blocker", "crosser"):
        yield "gap" if fact.role == "blocker" else "over time", *_retrieval(sighting.view, "1s_ago")
    is_obstacle = fact.role == "obstacle" or (fact.role != "signal" and cause.noun == "obstacle")
    if is_obstacle and is_in_front and sighting.speed_mps <= MOVING_MPS and sighting.body:
        if fact.distance_m < WIDTH_MATTERS_M:
            yield (
                "how wide",
                detection.DetectionTool.name,
                {"view_index": "front", "object_text": "cone . sign"},
            )
        elif lesson.front_depth:
            yield "how far", DepthTool.name, {"view_index": "front"}


def _zoom(*middle: float) -> tuple[str, dict[str, Any]]:
    """Makes an RoI call whose box lies on a coarse grid, since a small model cannot name a pixel."""
    left, top = (
        min(max(round((share * whole - side / 2) / step) * step, 0), whole - side)
        for share, whole, side, step in zip(middle, FRONT_PX, ZOOM_PX, ZOOM_STEP_PX, strict=True)
    )
    return RoI.name, {"view_index": "front", "bbox": [left, top, left + ZOOM_PX[0], top + ZOOM_PX[1]]}


def _retrieval(view: str, when: str = "current") -> tuple[str, dict[str, Any]]:
    return Retrieval.name, {"view_index": view, "frame_index": when}


def result_of(
    call: ToolCallLabel, lesson: Lesson, earlier: Lesson | None, read: Callable[[str], RgbImage], seed: int
) -> tuple[RgbImage, list[Sighting]] | None:
    """Returns the call's picture and what it shows, or None if it asks for a view that was not stored."""
    view = call.params["view_index"]
    moment = earlier if call.age_s else lesson
    if not moment:
        return None
    shown = [_in_region(mark, call.region) for mark in marks(moment) if mark.view == view]
    shown = [mark for mark in shown if mark.box[0] < mark.box[2] and mark.box[1] < mark.box[3]]
    if call.name == DepthTool.name:
        assert lesson.front_depth
        return read(lesson.front_depth), [mark for mark in shown if mark.line_m is None]
    image = read(moment.views[view])
    if call.name == Retrieval.name:
        return image, shown
    if call.name == RoI.name:
        result = RoI(ToolSettings()).run(Job(image, RoI.Params(**call.params), FRONT_PX, view))
    else:
        job = Job(
            image, detection.DetectionTool.Params(**call.params), VIEW_PX, view, camera=DEFAULT_CAMERAS[view]
        )
        result = detection.result(job, _as_detected(lesson, view, random.Random(seed)))
    assert result.picture_png
    return pictures.decode(result.picture_png), shown


def _in_region(mark: Sighting, region: Sequence[float]) -> Sighting:
    corner, size = np.array(region[:2]), np.subtract(region[2:], region[:2])
    box = ((np.reshape(mark.box, (2, 2)) - corner) / size).clip(0, 1).round(4)
    return mark.model_copy(update={"box": tuple(box.ravel().tolist())})


def _as_detected(lesson: Lesson, view: str, rng: random.Random) -> list[Detection]:
    """The true boxes, with misses and errors. The real detector would take a second for each sample."""
    found = []
    for sighting in lesson.sightings:
        body, is_signal = sighting.body, sighting.label.endswith((" light", " sign"))
        if body and sighting.view == view and not is_signal and rng.random() > MISSED_SHARE:
            scale, (x_m, y_m, z_m) = rng.gauss(1, RANGE_ERROR), body.centre_ego_m
            label = (
                body.label
                if body.label in detection.ROAD_USERS
                else "cone"
                if "cone" in body.label
                else "sign"
            )
            found.append(
                body.model_copy(update={"label": label, "centre_ego_m": (x_m * scale, y_m * scale, z_m)})
            )
    return found
