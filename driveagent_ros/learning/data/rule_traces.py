"""Rule-based reasoning traces: what is said of a scene, and the sentences that say it."""

import cmath
import math
import re
from collections.abc import Sequence

from driveagent_ros.core.actions import STEPS, Direction, Speed
from driveagent_ros.core.messages import Tick
from driveagent_ros.core.rig import DEFAULT_CAMERAS
from driveagent_ros.core.team_context import Context
from driveagent_ros.learning.data.causes import Cause
from driveagent_ros.learning.data.samples import Answer, Gist, ReasoningTrace
from driveagent_ros.policies.expert.prediction import MOVING_MPS
from driveagent_ros.runlog.lessons import Advice

ROUND_M = (0, 2, 4, 6, 8, 10, 15, 20, 25, 30, 40, 50, 60)
AT_LINE_M, STANDING_MPS = 7.0, 0.5
AHEAD_RAD, BEHIND_RAD = math.radians(25), math.radians(150)
SIGNALS = ("red light", "yellow light", "green light", "stop sign")
ROLES = {
    "blocker": "a {motion} {noun} {side} at {distance} m holds the next lane",
    "crosser": "a {motion} {noun} {side} at {distance} m is near my path",
    "leader": "a {motion} {noun} is {side} at {distance} m",
    "emergency": "an emergency vehicle is {side} at {distance} m",
    "obstacle": "a {motion} {noun} {side} at {distance} m blocks my lane",
}
"""Most pressing first."""
SIDES = {"ahead": "ahead", "left": "on the left", "right": "on the right", "behind": "behind"}
# By the kind of scene, most pressing first: the reasoning of a standing car whose plan it decides, that of a
# moving one, that where it does not decide the plan, and the prediction.
SENTENCES = {
    "lesson": (*["It went wrong here before."] * 3, "I will do better."),
    "warning": (*["Something is on a collision course."] * 3, "It will come into my way."),
    "giving way": (*["We have agreed that I am second."] * 3, "My turn will come."),
    "going first": (*["We have agreed that I am first."] * 3, "The others will let me by."),
    "lane change": (
        *("I can pull out to the {way}.", *["There is room to move {way}."] * 2),
        "I will change lane.",
    ),
    "sprint": (*["This gap will do if I am quick."] * 3, "It will close soon."),
    "keeping aside": (*["I need more room at the side."] * 3, "I will return to the middle."),
    "at the line": (
        *("I must wait at this line.", "The line is close now.", "The line does not hold me yet."),
        "It will turn green.",
    ),
    "no gap": (*["I cannot move over yet."] * 3, "A gap will come."),
    "person": (
        *("I wait for the {noun}.", "I must leave the {noun} room.", "They leave me room for now."),
        "They may move into my way.",
    ),
    "crossing traffic": (
        *("It must pass before me.", "I must give way to it.", "We will not meet."),
        "It will pass.",
    ),
    "halted": (*["That has been seen to."] * 3, "The junction comes next."),
    "stop sign": (
        *("I must halt at the line.", "I must halt at the line.", "The line is still some way off."),
        "Then I may go on.",
    ),
    "yellow light": (
        *("I will not start now.", "I can still stop in time.", "It does not hold me yet."),
        "It will turn red.",
    ),
    "red light": (
        *("I must wait for it.", "I must not pass the line.", "The line is still some way off."),
        "It will turn green.",
    ),
    "obstacle": (
        *("I keep room to pull out.", "I must keep clear of it.", "It is still far enough."),
        "I will have to get by.",
    ),
    "green light": (*["I may pass the line."] * 3, "It may change."),
    "following": (
        *("I must wait behind it.", "I am too close to it.", "The gap to it is large enough."),
        "It may change its speed.",
    ),
    "clear": (*["Nothing holds me back."] * 3, "It should stay so."),
}
# What the small encoder learns to name.
SUBJECTS = (
    *SIGNALS,
    "emergency vehicle behind",
    *(
        f"{noun} {role}"
        for noun in ("vehicle", "cyclist", "pedestrian", "obstacle")
        for role in ("ahead", "crossing", "to pass")
    ),
)
SUBJECT_WORDS = {"leader": "ahead", "crosser": "crossing", "obstacle": "to pass"}
CLAUSE = re.compile(rf"({'|'.join(SUBJECTS)})(?: at (\d{{1,3}}) m)?")


def gist_of(tick: Tick, advice: Advice, shown: Sequence[Cause], context: Context | None = None) -> Gist:
    """Chooses what to say: the ego's signal, the object that matters most, and the reason for the plan."""
    binding = [cause for cause in shown if cause.fact.binds]
    signal = next((cause.fact for cause in shown if cause.fact.label in SIGNALS), None)
    bodies = [cause for cause in shown if cause.fact.role != "signal"]
    body = min(
        bodies, key=lambda cause: (not cause.fact.binds, list(ROLES).index(_role(cause))), default=None
    )
    kinds = [_kind(cause, advice) for cause in binding or shown if cause is body or cause not in bodies]
    gist = Gist(reason=most_urgent([_plan_kind(tick, advice, context), *kinds]), binds=bool(binding))
    if signal:
        gist = gist.model_copy(update={"signal": signal.label, "signal_m": _rounded_m(signal.distance_m)})
    if not body:
        return gist
    return gist.model_copy(
        update={
            "role": _role(body),
            "noun": body.noun,
            "side": "ahead" if body.fact.role == "leader" else _side(body),
            "moves": body.sighting.speed_mps > MOVING_MPS,
            "distance_m": _rounded_m(body.fact.distance_m),
        }
    )


def most_urgent(kinds: Sequence[str]) -> str:
    return min(kinds, key=list(SENTENCES).index)


def trace(gist: Gist, speed_mps: float, moves_over: Direction | None) -> ReasoningTrace:
    clauses = [f"{gist.signal} at {gist.signal_m} m"] if gist.signal else []
    if gist.role and gist.side:
        words = {"motion": "moving" if gist.moves else "standing", "side": SIDES[gist.side]}
        clauses.append(ROLES[gist.role].format(noun=gist.noun, distance=gist.distance_m, **words))
    standing, moving, free, prediction = SENTENCES[gist.reason]
    reasoning = free if not gist.binds else standing if speed_mps < STANDING_MPS else moving
    return ReasoningTrace(
        description=f"{', '.join(clauses).capitalize() or 'The road is clear'}.",
        reasoning=reasoning.format(way=moves_over and moves_over.side, noun=gist.noun),
        prediction=prediction,
    )


def subjects(answer: Answer) -> dict[str, int | None]:
    """The `SUBJECTS` that an answer names, each with its distance in metres."""
    if not (gist := answer.gist):
        said = CLAUSE.findall(answer.trace.description.lower())
        return {subject: int(far) if far else None for subject, far in said}
    found = {gist.signal: gist.signal_m} if gist.signal else {}
    if gist.role == "emergency":
        found["emergency vehicle behind"] = None
    elif gist.role in SUBJECT_WORDS:
        found[f"{gist.noun} {SUBJECT_WORDS[gist.role]}"] = gist.distance_m
    return found


def _plan_kind(tick: Tick, advice: Advice, context: Context | None) -> str:
    if context and (context.lesson or context.main_warning):
        return "lesson" if context.lesson else "warning"
    if context and context.right_of_way:
        return "going first" if context.right_of_way == "go first" else "giving way"
    if advice.moves_over:
        return "lane change"
    if [step.speed for step in advice.plan] == [Speed.ACCELERATE] * STEPS:
        return "sprint"
    way = advice.plan[0].direction
    is_aside = way not in (Direction.STRAIGHT, tick.navigation.turn) and tick.manoeuvre == "none"
    return "keeping aside" if is_aside else "clear"


def _kind(cause: Cause, advice: Advice) -> str:
    role, label = cause.fact.role, cause.fact.label
    if role == "signal":
        # A kind of its own, to be drawn often: from here the far head looks as the near one did from afar.
        if label == "red light" and cause.fact.distance_m < AT_LINE_M:
            return "at the line"
        if cause.is_at_stop_sign and (advice.remembered or not advice.speed_mps):
            return "halted"
        return label if label in SENTENCES else "clear"
    if role in ("blocker", "obstacle"):
        return "no gap" if role == "blocker" else "obstacle"
    if cause.noun in ("pedestrian", "cyclist"):
        return "person"
    if cause.noun == "obstacle":
        return "obstacle"
    return "crossing traffic" if role == "crosser" else "following"


def _role(cause: Cause) -> str:
    is_driving = cause.noun == "vehicle" and cause.sighting.speed_mps > MOVING_MPS
    return "emergency" if cause.fact.role == "obstacle" and is_driving else cause.fact.role


def _side(cause: Cause) -> str:
    body = cause.sighting.body
    bearing_rad = (
        cmath.phase(complex(*body.centre_ego_m[:2]))
        if body
        else DEFAULT_CAMERAS[cause.sighting.view].yaw_ego_rad
    )
    if AHEAD_RAD < abs(bearing_rad) < BEHIND_RAD:
        return "left" if bearing_rad > 0 else "right"
    return "ahead" if abs(bearing_rad) <= AHEAD_RAD else "behind"


def _rounded_m(distance_m: float) -> int:
    return min(ROUND_M, key=lambda round_m: abs(round_m - distance_m))
