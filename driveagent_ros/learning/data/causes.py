"""Which of the facts behind the expert's plan the cameras show."""

from collections.abc import Sequence
from typing import NamedTuple

from driveagent_ros.core.polyline import Polyline
from driveagent_ros.policies.expert.prediction import ROAD_USERS
from driveagent_ros.policies.expert.speed_choice import AT_LINE_M
from driveagent_ros.runlog.lessons import Advice, Fact, Lesson, Sighting

# Beyond these a thing is mentioned only if it decides the plan.
TOLD_WITHIN_M = {"signal": 55.0, "leader": 45.0, "crosser": 25.0, "obstacle": 80.0, "blocker": 100.0}
NOUNS = {"bicycle": "cyclist", "pedestrian": "pedestrian"} | dict.fromkeys(ROAD_USERS, "vehicle")
# A car that has halted at a sign is nearer than this to the line, and one that has not is seldom so near.
HALTED_M = 0.6


class Cause(NamedTuple):
    """A fact behind the expert's plan that a camera shows."""

    fact: Fact
    sighting: Sighting
    """Its largest box in the first views."""

    @property
    def noun(self) -> str:
        return NOUNS.get(self.fact.label, "obstacle")

    @property
    def is_at_stop_sign(self) -> bool:
        return _is_at_stop_sign(self.fact, AT_LINE_M)


def causes(lesson: Lesson, advice: Advice) -> list[Cause]:
    """Returns the facts that are worth mentioning, and that a camera shows."""
    found = []
    for fact in advice.facts:
        seen = [sighting for sighting in lesson.sightings if _shows(sighting, fact)]
        if seen and (fact.binds or fact.distance_m < TOLD_WITHIN_M[fact.role]):
            found.append(Cause(fact, max(seen, key=lambda sighting: sighting.area)))
    return found


def why_unfit(lesson: Lesson, advice: Advice) -> str | None:
    """Returns why a label must be dropped, or None.

    A model that learnt such a label would brake, or go, for no reason that it can see.
    """
    # That the car has halted at a sign is no mere memory: an earlier view shows it.
    if advice.remembered and not (advice.speed_mps > 0.1 and _any_at_stop_sign(advice.facts, AT_LINE_M)):
        return "rests on the expert's memory"
    is_other_speed = advice is not lesson.advice[0] and advice.speed_mps > 0
    if is_other_speed and _any_at_stop_sign(advice.facts, HALTED_M):
        return "goes against the earlier views"
    is_caused = any(fact.binds for fact in advice.facts)
    if is_caused and not any(cause.fact.binds for cause in causes(lesson, advice)):
        return "no camera shows the cause"
    return None


def marks(lesson: Lesson) -> list[Sighting]:
    """Returns the detection labels: each object by its class, and again by its role.

    Of signals, only the ego's own are labelled.
    """
    lane = lesson.lane and Polyline(lesson.lane.centre_ego_m)
    found = []
    for sighting in lesson.sightings:
        if not sighting.label.endswith((" light", " sign")):
            left_m = (
                round(lane.project(*sighting.body.centre_ego_m[:2])[1], 2) if lane and sighting.body else None
            )
            noun = NOUNS.get(sighting.label, "obstacle")
            found.append(sighting.model_copy(update={"label": noun, "left_of_lane_m": left_m}))
    for fact in lesson.advice[0].facts:
        changes = (
            {"label": fact.label, "line_m": fact.distance_m}
            if fact.role == "signal"
            else {"label": fact.role.replace("obstacle", "to pass"), "body": None}
        )
        found += [each.model_copy(update=changes) for each in lesson.sightings if _shows(each, fact)]
    return found


def _is_at_stop_sign(fact: Fact, within_m: float) -> bool:
    return fact.label == "stop sign" and fact.distance_m < within_m


def _any_at_stop_sign(facts: Sequence[Fact], within_m: float) -> bool:
    return any(_is_at_stop_sign(fact, within_m) for fact in facts)


def _shows(sighting: Sighting, fact: Fact) -> bool:
    # The rear cameras see a signal from behind.
    return sighting.id == fact.id and (fact.role != "signal" or sighting.view.startswith("front"))
