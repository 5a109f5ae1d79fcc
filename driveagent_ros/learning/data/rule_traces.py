"""Rule-based reasoning traces: which causes of a plan the cameras show, whether a tool would help, and the
sentences that say so.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from driveagent_ros.core.actions import Direction
from driveagent_ros.core.messages import Context
from driveagent_ros.learning.data.samples import FRONT_PX, SIDE_PX, Need, ReasoningTrace, ToolCallLabel
from driveagent_ros.policies.expert.prediction import MOVING_MPS, ROAD_USERS
from driveagent_ros.runlog.lessons import Advice, Fact, Lesson, Sighting
from driveagent_ros.tools.history import Retrieval
from driveagent_ros.tools.roi import RoI

# Beyond these a thing is mentioned only if it decides the plan.
TOLD_WITHIN_M = {"signal": 55.0, "leader": 45.0, "crosser": 25.0, "obstacle": 80.0, "blocker": 100.0}
ROUND_M = (0, 2, 4, 6, 8, 10, 15, 20, 25, 30, 40, 50, 60)
SMALL_PX = 13
AT_LINE_M = 7.0
ZOOM_PX, ZOOM_STEP_PX = (192, 96), (80, 40)
NOUNS = {"bicycle": "cyclist", "pedestrian": "pedestrian"} | dict.fromkeys(ROAD_USERS, "vehicle")
# By the kind of scene, most pressing first: the reasoning, and the prediction.
SENTENCES = {
    "lesson": ("It went wrong here before.", "I will do better."),
    "warning": ("Something is on a collision course.", "It will come into my way."),
    "lane change": ("There is room to move {side}.", "I will change lane."),
    "at the line": ("I must wait at this line.", "It will turn green."),
    "no gap": ("The next lane is not free.", "A gap will come."),
    "person": ("I must leave them room.", "They may move into my way."),
    "crossing traffic": ("I must give way if we would meet.", "It will pass."),
    "stop sign": ("I must halt at the line.", "Then I may go on."),
    "yellow light": ("I must stop if I can.", "It will turn red."),
    "red light": ("I must not pass the line.", "It will turn green."),
    "obstacle": ("I must keep clear of it.", "I will have to get by."),
    "green light": ("I may pass the line.", "It may change."),
    "following": ("I must keep my distance.", "It may brake."),
    "clear": ("Nothing holds me back.", "It should stay so."),
}
SUBJECTS = (
    *("red light", "yellow light", "green light", "stop sign", "emergency vehicle behind"),
    *(
        f"{noun} {role}"
        for noun in ("vehicle", "cyclist", "pedestrian", "obstacle")
        for role in ("ahead", "crossing", "to pass")
    ),
)
CLAUSE = re.compile(rf"({'|'.join(SUBJECTS)})(?: at (\d{{1,3}}) m)?")


class Cause(NamedTuple):
    """A fact behind the expert's plan that a camera shows."""

    fact: Fact
    sighting: Sighting
    """Its largest box in the first views."""

    @property
    def noun(self) -> str:
        return NOUNS.get(self.fact.label, "obstacle")


def height_px(sighting: Sighting) -> float:
    return (sighting.box[3] - sighting.box[1]) * (FRONT_PX if sighting.view == "front" else SIDE_PX)[1]


def causes(lesson: Lesson, advice: Advice) -> list[Cause]:
    """Returns the facts that are worth mentioning, and that a camera shows."""
    found = []
    for fact in advice.facts:
        seen = [sighting for sighting in lesson.sightings if _shows(sighting, fact)]
        if seen and (fact.binds or fact.distance_m < TOLD_WITHIN_M[fact.role]):
            found.append(Cause(fact, max(seen, key=height_px)))
    return found


def why_unfit(lesson: Lesson, advice: Advice) -> str | None:
    """Returns why a label must be dropped, or None.

    A model that learnt such a label would brake, or go, for no reason that it can see.
    """
    if advice.remembered:
        return "rests on the expert's memory"
    is_caused = any(fact.binds for fact in advice.facts)
    if is_caused and not any(cause.fact.binds for cause in causes(lesson, advice)):
        return "no camera shows the cause"
    return None


def kind_of(shown: Sequence[Cause], moves_over: Direction | None, context: Context | None = None) -> str:
    if context and (context.lesson or context.warnings):
        return "lesson" if context.lesson else "warning"
    kinds = {"lane change" if moves_over else "clear", *map(_kind, shown)}
    return next(kind for kind in SENTENCES if kind in kinds)


def most_urgent(kinds: Sequence[str]) -> str:
    return min(kinds, key=list(SENTENCES).index)


def trace(
    shown: Sequence[Cause], moves_over: Direction | None, context: Context | None = None
) -> ReasoningTrace:
    """Writes a reasoning trace.

    It describes the scene and names no speed, so that the plan is where the speed is chosen.
    """
    clauses = ", ".join(dict.fromkeys(filter(None, map(_clause, shown[:4]))))
    while len(clauses.split()) > 19:
        clauses = clauses.rpartition(", ")[0]
    reasoning, prediction = SENTENCES[kind_of(shown, moves_over, context)]
    return ReasoningTrace(
        description=f"{clauses.capitalize() or 'The road is clear'}.",
        reasoning=reasoning.format(side=moves_over and moves_over.side),
        prediction=prediction,
    )


def told(description: str) -> dict[str, int | None]:
    """The subjects that a description names, each with its distance in metres."""
    return {subject: int(far) if far else None for subject, far in CLAUSE.findall(description.lower())}


def tool_need(shown: Sequence[Cause], has_earlier: bool) -> tuple[Need, ToolCallLabel]:
    """Returns why the sample needs a tool, and the call that would meet that need.

    Where there is none, the call zooms in on the road ahead.
    """
    # A green light decides nothing, but it has to be read to know that.
    weighty = [c for c in shown if c.fact.binds or (c.fact.role == "signal" and c.fact.distance_m < 45)]
    for cause in weighty:
        if height_px(cause.sighting) < SMALL_PX:
            left, top, right, bottom = cause.sighting.box
            reason = "Something is too small to judge."
            if cause.sighting.view == "front":
                return "too small", _zoom(reason, (left + right) / 2, (top + bottom) / 2)
            return "too small", _retrieve(reason, cause.sighting.view, "current")
    for cause in weighty:
        if has_earlier and cause.fact.role == "crosser" and cause.noun != "vehicle":
            return "over time", _retrieve("I need to see how they move.", cause.sighting.view, "1s_ago")
    return "none", _zoom("I will look down the road.", 0.5, 0.5)


def marks(lesson: Lesson) -> list[Sighting]:
    """Returns the detection labels: each object by its class, and again by its role.

    Of signals, only the ego's own are labelled.
    """
    found = [
        sighting.model_copy(update={"label": NOUNS.get(sighting.label, "obstacle")})
        for sighting in lesson.sightings
        if not sighting.label.endswith((" light", " sign"))
    ]
    for fact in lesson.advice[0].facts:
        label = fact.label if fact.role == "signal" else fact.role.replace("obstacle", "to pass")
        found += [each.model_copy(update={"label": label}) for each in lesson.sightings if _shows(each, fact)]
    return found


def _shows(sighting: Sighting, fact: Fact) -> bool:
    # The rear cameras see a signal from behind.
    return sighting.id == fact.id and (fact.role != "signal" or sighting.view.startswith("front"))


def _kind(cause: Cause) -> str:
    role = cause.fact.role
    if role == "signal":
        # A kind of its own, to be drawn often: from here the far head looks as the near one did from afar.
        if cause.fact.label == "red light" and cause.fact.distance_m < AT_LINE_M:
            return "at the line"
        return cause.fact.label if cause.fact.label in SENTENCES else "clear"
    if role in ("blocker", "obstacle"):
        return "no gap" if role == "blocker" else "obstacle"
    if cause.noun in ("pedestrian", "cyclist"):
        return "person"
    if cause.noun == "obstacle":
        return "obstacle"
    return "crossing traffic" if role == "crosser" else "following"


def _clause(cause: Cause) -> str | None:
    fact, sighting = cause
    distance = f"at {min(ROUND_M, key=lambda round_m: abs(round_m - fact.distance_m))} m"
    if fact.role == "signal":
        return f"{fact.label} {distance}"
    if fact.role == "leader":
        return f"{cause.noun} ahead {distance}"
    if fact.role == "crosser":
        return f"{cause.noun} crossing {distance}"
    if fact.role == "obstacle":
        is_emergency = cause.noun == "vehicle" and sighting.speed_mps > MOVING_MPS
        return "emergency vehicle behind" if is_emergency else f"{cause.noun} to pass"
    return None


def _zoom(reason: str, *middle: float) -> ToolCallLabel:
    """Makes an RoI call whose box lies on a coarse grid, since a small model cannot name a pixel."""
    left, top = (
        min(max(round((share * whole - side / 2) / step) * step, 0), whole - side)
        for share, whole, side, step in zip(middle, FRONT_PX, ZOOM_PX, ZOOM_STEP_PX, strict=True)
    )
    params: dict[str, Any] = {"view_index": "front", "bbox": [left, top, left + ZOOM_PX[0], top + ZOOM_PX[1]]}
    return ToolCallLabel(reason=reason, name=RoI.name, params=params)


def _retrieve(reason: str, view: str, when: str) -> ToolCallLabel:
    return ToolCallLabel(reason=reason, name=Retrieval.name, params={"view_index": view, "frame_index": when})
