"""`driveagent evaluate`, with the model and the judge behind URLs."""

import base64
import json

import pytest

from driveagent_ros.core import pictures
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.learning.data.builder import DatasetBuilder, DatasetOptions
from driveagent_ros.learning.eval.judge import read_grades

from support.chat_server import fails, says
from support.command import read_json
from support.dataset_fixtures import (
    GO,
    HALT,
    LIGHT,
    SPECK,
    dataset_of,
    drive_of,
    lesson,
    printed,
    seen,
    serving,
    three_needs,
)

pytest_plugins = ["support.dataset_fixtures"]
pytestmark = pytest.mark.usefixtures("isolated_learning")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """One sample, whose label is to stop."""
    return dataset_of(tmp_path_factory.mktemp("data"), three_needs()[1:2], small=True)


def answer(mode, plan):
    return says(f"<think_{mode}></think_{mode}><meta actions>{list(map(str, plan))}</meta actions>")


def image_in(request):
    url = next(part for part in request["messages"][-1]["content"] if "image_url" in part)["image_url"]["url"]
    return pictures.decode(base64.b64decode(url.partition(",")[2]))


def brightness(request):
    return image_in(request).max()


def blue(request):
    """It tells the frame that a picture is of."""
    return image_in(request)[..., 2].mean()


def test_each_mode_is_scored_and_judged_with_images_and_without(data, tmp_path):
    sighted = [answer("tool", HALT), answer("text", HALT[:1] + GO[1:]), answer("tool", HALT)]
    blind = [answer("tool", GO), says("I cannot see."), answer("tool", GO)]
    grades = says("No idea."), says("Safety: 10, comfort: 4, accuracy: 7")
    with serving(*sighted, *blind) as model, serving(*grades) as judge:
        said = printed("evaluate", data, "--out", tmp_path, "--model", model.url, "--judge", judge.url)
    rows = read_json(tmp_path / "metrics.json")["rows"]

    def means(name):
        return [row.get(name, {}).get("mean") for row in rows]

    assert [row["mode"] for row in rows] == ["adaptive", "text", "tool"] * 2
    assert means("first_frame") == [1, 1, 1, 0, 0, 0]
    assert means("sequence") == [1, 1 / 4, 1, 0, 0, 0]
    assert means("valid_plans") == [1, 1, 1, 1, 0, 1]
    assert means("mode_selection")[::3] == [1, 0]
    assert means("tool_share_needed")[::3] == [1, 1]
    assert means("h_score") == [None] + [((10 + 4 + 7) / 3 - 1) / 9] * 5
    assert [brightness(request) > 0 for request in model.asked] == [True] * 3 + [False] * 3
    assert all(map(brightness, judge.asked))
    assert "With black images" in said
    assert "H-Score leaves out 1 of 6 answers" in said


def test_a_failed_server_scores_nothing_and_the_same_command_goes_on(data, tmp_path):
    log = tmp_path / "answers.jsonl"
    with serving(*[answer("text", HALT)] * 4, fails(401)) as model:
        command = ["evaluate", data, "--out", tmp_path, "--model", model.url]
        with pytest.raises(RunError, match=r"HTTP 401.* The same command goes on from here"):
            printed(*command)
        log.write_text(log.read_text() + '{"sample": "half a li')
        model.answers, model.asked = [answer("text", GO)], []
        assert "black" not in printed(*command, "--no-blank")
        printed(*command)
        assert len(model.asked) == 2
        with pytest.raises(InputError, match=r"was begun with another settings\.temperature"):
            printed(*command, "--temperature", 1)
    firsts = [json.loads(line)["plan"][0][0] for line in log.read_text().splitlines()]
    assert firsts == ["Stop"] * 4 + ["Accelerate"] * 2


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("safety: 1, comfort: 1, accuracy: 1", 0),
        ("For safety, 2 cars matter.\n**Safety**: 10/10\n**Comfort**: 10/10\n**Accuracy**: 10/10", 1),
        ('{"safety": 5.5, "comfort": 5.5, "accuracy": 5.5}', 0.5),
        ("safety: 80, comfort: 9, accuracy: 9", None),
        ("safety: -3, comfort: 9, accuracy: 9", None),
        ("safety: 8, comfort: 9", None),
    ],
)
def test_grades_are_read_from_a_judges_words_or_not_at_all(reply, score):
    assert read_grades(reply) == score


def test_trajectories_are_scored_by_their_displacement(data, tmp_path):
    label = tuple((step / 2, 2.0 * step, 0.0) for step in range(1, 9))
    labelled = dataset_of(tmp_path, [lesson(20, trajectory=label)], small=True)
    exact, faster = (
        f"<trajectory>{[(pace * x_m, 0) for _, x_m, _ in label]}</trajectory>" for pace in (1, 1.5)
    )
    with serving(says(exact), says(faster), says("I cannot see.")) as model:
        flags = "--out", tmp_path / "scores", "--model", model.url, "--no-blank", "--output", "trajectory"
        with pytest.raises(InputError, match="samples with no trajectory"):
            printed("evaluate", data, *flags)
        said = printed("evaluate", labelled, *flags)
    rows = read_json(tmp_path / "scores" / "metrics.json")["rows"]
    found = [[row[name]["mean"] for name in ("ade_m", "fde_m", "valid_plans")] for row in rows]
    assert found == [[0, 0, 1], [4.5, 8, 1], [9, 16, 0]] and "4.50" in said


def test_ablations_swap_or_withhold_the_tools_picture_and_are_paired_with_a_baseline(tmp_path):
    far = [lesson(frame, [LIGHT], [seen(LIGHT, "front", SPECK)], [HALT]) for frame in (20, 100)]
    drives = [drive_of(tmp_path / str(number), [each]) for number, each in enumerate(far)]
    list(DatasetBuilder(tmp_path / "data", DatasetOptions()).build(drives))
    params = json.dumps({"view_index": "front", "bbox": [0, 0, 200, 100]})
    call = says(f"<call_tool><tool_name>RoI_Inspection</tool_name><params>{params}</params></call_tool>")
    half = HALT[:2] + GO[2:]
    # Adaptive, text and tool mode, and then the two ablations.
    script = [answer("text", GO), answer("text", GO), call, answer("tool", HALT)]
    script += [call, answer("tool", GO), call, answer("tool", half)]
    with serving(answer("text", half)) as model:
        command = "evaluate", tmp_path / "data", "--model", model.url, "--no-blank"
        printed(*command, "--out", tmp_path / "before")
        model.answers, model.asked = script * 2, []
        with pytest.raises(InputError, match="is not a finished evaluation"):
            printed(*command, "--out", tmp_path / "after", "--baseline", tmp_path)
        said = printed(*command, "--out", tmp_path / "after", "--ablate", "--baseline", tmp_path / "before")
    own, swapped, withheld = (model.asked[number] for number in (3, 5, 7))
    assert abs(blue(own) - blue(swapped)) == pytest.approx(160, abs=3)
    assert "RoI_Inspection is not available" in json.dumps(withheld["messages"][-1])
    found = read_json(tmp_path / "after" / "metrics.json")["differences"]
    assert [(row["name"], row["metric"], row["mean"], row["samples"]) for row in found] == [
        ("Tool mode, less text mode", "sequence", 1, 2),
        ("Adaptive mode, less text mode", "sequence", 0, 2),
        ("Another scene's picture, less text mode", "sequence", 0, 2),
        ("RoI_Inspection withheld, less tool mode", "sequence", -0.5, 2),
        ("Adaptive mode, less the baseline's", "sequence", -0.5, 2),
        ("Adaptive mode, less the baseline's", "mode_selection", -1, 2),
    ]
    assert "-50.0" in said


def test_an_ablation_needs_a_second_drive(data, tmp_path):
    with pytest.raises(InputError, match="has only one"):
        printed("evaluate", data, "--out", tmp_path, "--ablate")
