"""Learning between episodes: blame, correction, replay, and what another ego makes of it."""

import json
import shutil

import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Decision, Incident, Thought
from driveagent_ros.core.settings import Settings, TeamSettings
from driveagent_ros.core.team_context import Context
from driveagent_ros.policies.expert.line_of_sight import LineOfSight
from driveagent_ros.team import reflection
from driveagent_ros.team.memory import Memory
from driveagent_ros.team.reflection import ScoredDecision, Trouble
from driveagent_ros.team.suite import SUITES, read_suite

from support.command import read_json, read_log
from support.dataset_fixtures import GO, HALT
from support.teams import run_team

# On this seed the pedestrian steps out too late to be braked for.
SURPRISE = {"policy": "line-of-sight", "seed": 1, "max_decisions": 22}


def drive(simulator, out, memory, suite="hidden-pedestrian", frozen=False, **changes):
    settings = Settings(**{"carla": simulator, "out": out, "memory": memory, **SURPRISE, **changes})
    return run_team(read_suite(str(suite)), settings, TeamSettings(seeds=1, frozen=frozen))


def reflected(out):
    return read_json(out / "episodes/seed1/reflection.json")["egos"]["passing"]


@pytest.fixture(scope="module")
def learnt(simulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnt")
    assert drive(simulator, folder / "run", folder / "memory")["collisions"] == 1
    return folder


def test_a_bad_decision_is_blamed_corrected_and_stored(learnt):
    log = reflected(learnt / "run")
    trouble, [*failed, passed] = log["trouble"], log["corrections"]
    assert trouble["words"] == "a collision: pedestrian" and passed["time_s"] < trouble["time_s"]
    assert passed["passed"] and not any(each["passed"] for each in failed)
    decisions = read_log(learnt / "run", "decisions", "seed1.passing")
    assert [step[0] for step in log["steps"]] == [decision["time_s"] for decision in decisions]
    [blamed] = [decision for decision in decisions if decision["time_s"] == passed["time_s"]]
    [kept] = [
        r.model_dump(mode="json") for r in Memory(learnt / "memory").records() if r.origin.ego == "passing"
    ]
    assert (kept["kind"], kept["scene"]) == ("safety", blamed["context"]["scene"])
    assert kept["failed_plan"] == blamed["plan"] != kept["plan"] == passed["plan"]


def test_another_ego_retrieves_the_correction_and_does_not_collide(simulator, learnt, tmp_path):
    # A head start is drawn by the ego's name.
    text = (SUITES / "hidden-pedestrian.yaml").read_text().replace("name: passing", "name: stranger")
    text = text.replace("[0, 10]", "[3.6, 3.6]", 1)
    (suite := tmp_path / "renamed.yaml").write_text(text.replace("routes.xml", str(SUITES / "routes.xml")))
    assert drive(simulator, tmp_path / "before", None, suite)["collisions"] == 1
    memory = shutil.copytree(learnt / "memory", tmp_path / "memory")
    assert drive(simulator, tmp_path / "after", memory, suite)["collisions"] == 0
    decisions = read_log(tmp_path / "after", "decisions", "seed1.stranger")
    heeded = next(decision for decision in decisions if "in this scene there was" in decision["text"])
    recalled = heeded["context"]["memories"][0]
    assert (recalled["ego"], recalled["plan"][0]) == ("passing", heeded["plan"][0])


def test_a_correction_that_fails_its_replay_is_not_stored(simulator, tmp_path, monkeypatch):
    def reckless(self, frame, context):
        return Thought(plan=(*GO[:3], HALT[3]), text="Faster.")

    monkeypatch.setattr(LineOfSight, "correct", reckless)
    monkeypatch.setattr(reflection, "MAX_BLAMED", 1)
    [episode] = drive(simulator, tmp_path / "run", tmp_path / "memory")["by_seed"]
    assert [tried["passed"] for tried in reflected(tmp_path / "run")["corrections"]] == [False]
    assert (episode["learnt"]["corrected"], episode["learnt"]["failed_corrections"]) == (0, 1)
    assert "passing" not in {record.origin.ego for record in Memory(tmp_path / "memory").records()}


def test_an_evaluation_freezes_the_memory_records_its_hash_and_refuses_a_leak(simulator, learnt, tmp_path):
    memory, out = learnt / "memory", tmp_path / "run"
    with pytest.raises(InputError, match=r"from drives that are now under test, such as .*seed1\."):
        drive(simulator, out, memory, frozen=True)
    assert not out.exists()
    before = Memory(memory)
    result = drive(simulator, out, memory, frozen=True, seed=2, max_decisions=3)
    assert result["memory"] == {"frozen": True, "records": len(before.records()), "sha256": before.sha256()}
    assert before.sha256() in json.dumps(read_json(out / "run.json")["policy"])
    assert Memory(memory).version == before.version and not list(out.glob("episodes/*/reflection.json"))


def steps(safety=(), efficiency=(), stops=()):
    """Twice a second for ten seconds. The scores are 0 at the times given, and else 10."""
    return [
        ScoredDecision(
            Decision(episode="e", frame=10 * n, time_s=n / 2, plan=HALT if n / 2 in stops else GO),
            10 * (n / 2 not in safety),
            10 * (n / 2 not in efficiency),
        )
        for n in range(21)
    ]


def incident(kind, time_s):
    return Incident.model_construct(kind=kind, time_s=time_s)


def test_an_infraction_outweighs_a_near_miss_and_that_a_long_spell_of_slowness():
    spell = [n / 2 for n in range(2, 11)]
    hit = [incident("min_speed_infractions", 1), incident("collisions_vehicle", 9)]
    assert reflection.find_trouble(steps([7], spell), hit) == ("safety", 9, "a collision: vehicle")
    assert reflection.find_trouble(steps([7], spell), hit[:1]) == ("safety", 7, "a near miss")
    assert reflection.find_trouble(steps([], spell), []) == ("efficiency", 1, "needless slowness")
    assert reflection.find_trouble(steps([], spell[:-1]), []) is None


def test_blame_goes_back_a_second_at_a_time_from_the_alarm_and_spares_a_decision_to_stop():
    blamed = reflection.suspects(steps(safety=[8, 8.5, 9], stops=[6.5]), Trouble("safety", 9, ""))
    assert [decision.time_s for decision in blamed] == [7.5, 6, 5, 4]


@pytest.mark.parametrize(
    ("scene", "is_blamed"),
    [
        ("I am crawling. A truck is close ahead on the right, standing.", False),
        ("I am standing, in a junction. The road is clear.", False),
        ("I am slow. A truck is close ahead on the right, standing.", True),
        ("I am crawling. A truck is close ahead, standing, on a collision course.", True),
        ("I am crawling. A pedestrian is near ahead, crossing. A truck is close ahead, standing.", True),
    ],
)
def test_no_halt_is_learnt_for_a_scene_that_waiting_would_not_change(scene, is_blamed):
    told = {"context": Context(scene=scene)}
    drive = [step._replace(decision=step.decision.model_copy(update=told)) for step in steps(safety=[9])]
    assert bool(reflection.suspects(drive, Trouble("safety", 9, ""))) == is_blamed


def test_a_correction_passes_only_if_it_is_safe_and_where_slowness_was_the_trouble_faster():
    unsafe, slow = Trouble("safety", 9, ""), Trouble("efficiency", 1, "")
    dawdling = steps(efficiency=[1, 2, 3])
    assert reflection.judge(unsafe, steps([9]), dawdling, []) == (10, 8.6)
    assert reflection.judge(unsafe, steps([9]), steps([10]), []) is None
    assert reflection.judge(unsafe, steps([9]), steps(), [incident("red_light", 3)]) is None
    assert reflection.judge(slow, dawdling, steps(), []) == (10, 10)
    assert reflection.judge(slow, dawdling, dawdling, []) is None
