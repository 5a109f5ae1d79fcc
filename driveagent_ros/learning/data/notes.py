"""Adds a team's notes to a sample of a lone drive, and changes its labels to heed them.

A team's own episodes show few scenes, and hardly ever the same scene with and without a note.
"""

import random
from collections.abc import Iterator, Sequence
from typing import get_args

from driveagent_ros.core.actions import CAUTION, STEPS, Direction, Plan, Speed, make_plan, without_sprint
from driveagent_ros.core.team_context import Context, RetrievedMemory, RightOfWay
from driveagent_ros.learning.data.rule_traces import SENTENCES
from driveagent_ros.learning.data.samples import Answer, Sample
from driveagent_ros.policies.expert.line_of_sight import giving_way_speeds
from driveagent_ros.team.scene import URGENCIES_S

REASONS = ("lesson", "warning", "giving way")
HAZARDS = {
    "crossing pedestrian": 6,
    **dict.fromkeys(("oncoming pedestrian", "leading pedestrian", "hidden pedestrian", "crossing car"), 2),
    **dict.fromkeys((f"crossing {label}" for label in ("van", "truck", "bus", "motorcycle", "bicycle")), 0.5),
}
"""Each with its weight in the draw."""
WARNING_SPEEDS = {"now": Speed.STOP, "very soon": Speed.STOP, "soon": Speed.DECELERATE}
NOTE_WEIGHTS = {"warning": 7, "right of way": 6, "lesson": 5}
SECOND_NOTE_SHARE = 0.25
TROUBLE = "a near miss"


def with_notes(sample: Sample, rng: random.Random) -> Sample:
    """The sample with one or two notes, drawn at random. One that has notes of its own stays as it is."""
    if sample.context:
        return sample
    kinds = rng.choices(
        list(NOTE_WEIGHTS), list(NOTE_WEIGHTS.values()), k=1 + (rng.random() < SECOND_NOTE_SHARE)
    )
    context = Context.model_validate({key: value for kind in kinds for key, value in _note(kind, rng)})
    answers = tuple(heeding(answer, context) for answer in sample.answers)
    return sample.model_copy(update={"context": context, "answers": answers})


def heeding(answer: Answer, context: Context) -> Answer:
    """The answer with the most cautious speeds that the notes call for, unless its own are more so."""
    called_for = max(
        _called_for(context, answer.speed_mps), key=lambda each: CAUTION[each[1][0]], default=None
    )
    if not called_for or CAUTION[called_for[1][0]] < CAUTION[answer.plan[0].speed]:
        return answer
    return _because_of(answer, *called_for)


def in_all_words(answer: Answer) -> list[Answer]:
    """Versions of an answer that hold every word that notes can bring into it."""
    return [_because_of(answer, reason, list(Speed)) for reason in REASONS]


def _because_of(answer: Answer, reason: str, speeds: Sequence[Speed]) -> Answer:
    reasoning, *_, prediction = SENTENCES[reason]
    return answer.model_copy(
        update={
            "plan": make_plan(speeds, [step.direction for step in answer.plan]),
            "trajectory": None,
            "trace": answer.trace.model_copy(update={"reasoning": reasoning, "prediction": prediction}),
            "gist": answer.gist and answer.gist.model_copy(update={"reason": reason, "binds": True}),
        }
    )


def _called_for(context: Context, speed_mps: float) -> Iterator[tuple[str, Sequence[Speed]]]:
    if context.lesson and context.lesson.plan[0].speed != Speed.ACCELERATE:
        yield "lesson", [step.speed for step in context.lesson.plan]
    if context.main_warning and (speed := WARNING_SPEEDS.get(context.main_warning.partition(", ")[2])):
        yield "warning", [speed, *[Speed.STOP] * (STEPS - 1)]
    if speeds := giving_way_speeds(context.right_of_way, speed_mps):
        yield "giving way", speeds


def _note(kind: str, rng: random.Random) -> Iterator[tuple[str, object]]:
    """Yields fields of a `Context`."""
    if kind == "warning":
        [hazard] = rng.choices(list(HAZARDS), list(HAZARDS.values()))
        yield "warnings", (f"{hazard}, {rng.choice(list(URGENCIES_S))}",)
    elif kind == "right of way":
        yield "right_of_way", (outcome := rng.choice(get_args(RightOfWay)))
        yield "waits_for", () if outcome == "go first" else ("another car",)
    else:
        [speed] = rng.choices(list(Speed), [1 + CAUTION[each] for each in Speed])
        plan, failed = _steady(speed), _steady(Speed.ACCELERATE if speed == Speed.KEEP else Speed.KEEP)
        lesson = RetrievedMemory(
            id="", similarity=1, scene="", ego="", plan=plan, failed_plan=failed, trouble=TROUBLE
        )
        yield "memories", (lesson,)


def _steady(speed: Speed) -> Plan:
    return make_plan(without_sprint([speed] * STEPS), [Direction.STRAIGHT] * STEPS)
