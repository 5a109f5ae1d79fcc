"""The notes that training adds to a lone drive's samples, and the labels that heed them."""

import random

import pytest

from driveagent_ros.agent.prompt import BUNDLED, Prompt, as_text
from driveagent_ros.core.actions import CAUTION, Direction, Speed, make_plan
from driveagent_ros.core.team_context import Context, RetrievedMemory
from driveagent_ros.learning.data import notes
from driveagent_ros.learning.data.samples import Answer, ReasoningTrace, Samples

from support import dataset_fixtures, samples

pytest_plugins = ["support.dataset_fixtures"]
pytestmark = pytest.mark.usefixtures("isolated_learning")
SPEEDS = {speed.value[0]: speed for speed in Speed}
TRACE = ReasoningTrace(description="The road is clear.", reasoning="My own.", prediction="It should stay so.")
WARNED, AGREED = "Something is on a collision course.", "We have agreed that I am second."
LEARNT = "It went wrong here before."


def plan(letters):
    return make_plan([SPEEDS[letter] for letter in letters], [Direction.LEFT] * 4)


def lesson(letters, similarity=1):
    plans = {"plan": plan(letters), "failed_plan": plan("AAAK")}
    return {"memories": [RetrievedMemory(id="a", similarity=similarity, scene="", ego="", **plans)]}


@pytest.mark.parametrize(
    ("fields", "own", "taught", "reasoning"),
    [
        ({"warnings": ["crossing pedestrian, very soon"]}, "AKKK", "SSSS", WARNED),
        ({"warnings": ["standing truck, now", "oncoming pedestrian, soon"]}, "AKKK", "DSSS", WARNED),
        ({"warnings": ["crossing car, soon"]}, "SSAA", "SSAA", "My own."),
        ({"warnings": ["crossing car, later"]}, "AKKK", "AKKK", "My own."),
        ({"warnings": ["standing pedestrian, now", "leading car, now"]}, "AKKK", "AKKK", "My own."),
        ({"right_of_way": "give way now"}, "KKKK", "SSSS", AGREED),
        ({"right_of_way": "give way soon"}, "KKKK", "DSSS", AGREED),
        ({"right_of_way": "give way later"}, "KKKK", "KKKK", "My own."),
        ({"right_of_way": "go first"}, "SSAA", "SSAA", "My own."),
        (lesson("DDDD"), "AKKK", "DDDD", LEARNT),
        (lesson("DDDD", similarity=0.9), "AKKK", "AKKK", "My own."),
        (lesson("AAAK"), "DSSS", "DSSS", "My own."),
        (lesson("DDDD") | {"right_of_way": "give way now"}, "AKKK", "SSSS", AGREED),
    ],
)
def test_a_label_takes_the_most_cautious_speeds_and_keeps_its_way(fields, own, taught, reasoning):
    answer = notes.heeding(Answer(speed_mps=7, plan=plan(own), trace=TRACE), Context(**fields))
    assert (answer.plan, answer.trace.reasoning) == (plan(taught), reasoning)
    assert answer.trace.description == TRACE.description


def test_the_prompt_shows_whatever_changes_a_label_and_no_note_makes_one_bolder(tmp_path):
    lessons = dataset_fixtures.three_needs([dataset_fixtures.GO, dataset_fixtures.HALT])
    sample = Samples([dataset_fixtures.dataset_of(tmp_path, lessons)])[0]
    prompt = Prompt(BUNDLED / "surround.jinja", {"modes": ["text"]})
    plans_by_prompt = {}
    for seed in range(400):
        noted = notes.with_notes(sample, random.Random(seed))
        turns = prompt.opening(sample.tick, lambda *_: samples.plain(0)[:1, :1], noted.context)
        plans = [answer.plan for answer in noted.answers]
        assert plans_by_prompt.setdefault(as_text(turns), plans) == plans
        for own, taught in zip(sample.answers, plans, strict=True):
            assert CAUTION[taught[0].speed] >= CAUTION[own.plan[0].speed]
        assert notes.with_notes(noted, random.Random(seed)) is noted
    assert {plans[0][0].speed for plans in plans_by_prompt.values()} >= {Speed.DECELERATE, Speed.STOP}
