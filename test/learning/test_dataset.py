"""From practice routes, through a drive's lessons, to a dataset."""

import json
import re
import shutil

import datasets
import numpy as np
import pytest

from driveagent_ros.core import pictures
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.output_dir import OutputDir
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.harness.run import run
from driveagent_ros.learning.data import rule_traces
from driveagent_ros.learning.data.builder import DatasetBuilder, DatasetOptions
from driveagent_ros.learning.data.causes import causes
from driveagent_ros.learning.data.model_traces import clean
from driveagent_ros.learning.data.samples import Manifest, ReasoningTrace, Samples
from driveagent_ros.learning.eval.judge import Judge
from driveagent_ros.tools.depth import NEAR_TO_FAR_RGB

from support.chat_server import fails, says
from support.command import read_json, read_log
from support.dataset_fixtures import (
    HALT,
    LARGE,
    LIGHT,
    STORED,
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

HELD_OUT = ("Farfield", "Town05", "Town06", "Town07", "Town10HD", "Town13", "Town15")
ROUTE = "PedestrianCrossing"
DRIVE = {"route_file": BUNDLED / "routes" / "scenario_types.xml", "routes": ROUTE, "max_decisions": 12}
TOLD = (
    "<description>{}</description><reasoning>I must wait.</reasoning><prediction>It will change.</prediction>"
)


@pytest.fixture(scope="module")
def driven(simulator, tmp_path_factory):
    """The same drive, with lessons and without."""
    folder = tmp_path_factory.mktemp("driven")
    for name, on in (("lessons", True), ("plain", False)):
        options = {"lessons": on, "small_views": on, "carla": simulator, "out": folder / name}
        run(Settings(**DRIVE, **options, policy="expert", transport="direct"))
    return folder / "lessons", folder / "plain"


def test_lessons_do_not_change_the_drive(driven):
    assert read_log(driven[0], "ticks") == read_log(driven[1], "ticks")


def test_the_teachers_first_advice_is_the_experts_own_plan(driven):
    plans = {line["frame"]: line["plan"] for line in read_log(driven[1], "decisions")}
    lessons = read_log(driven[0], "lessons")
    assert 5 < len(lessons) < len(plans)  # A car that has hardly moved stores none.
    for each in lessons:
        assert each["advice"][0]["plan"] == each["driven"] == plans[each["tick"]["frame"]]
        assert each["advice"][1]["speed_mps"] == 0
    assert any(advice["plan"] != each["driven"] for each in lessons for advice in each["advice"])
    [walker] = [fact for fact in lessons[-1]["advice"][0]["facts"] if fact["binds"]]
    assert (walker["role"], walker["label"]) == ("crosser", "pedestrian")
    assert walker["id"] in {sighting["id"] for sighting in lessons[-1]["sightings"]}


def test_a_stop_sign_is_seen_where_it_is_drawn(simulator, tmp_path):
    drive = DRIVE | {"routes": "VanillaNonSignalizedTurnEncounterStopsign", "max_decisions": 8}
    options = {"lessons": True, "small_views": True, "carla": simulator, "out": tmp_path}
    run(Settings(**drive, **options, policy="expert", transport="direct"))
    last = read_log(tmp_path, "lessons")[-1]
    [sign] = [fact["id"] for fact in last["advice"][0]["facts"] if fact["label"] == "stop sign"]
    seen = next(each for each in last["sightings"] if each["id"] == sign)
    [file] = tmp_path.glob(f"routes/*/{last['views'][seen['view']]}")
    image = pictures.decode(file.read_bytes()).astype(int)
    left, top, right, bottom = np.multiply(seen["box"], pictures.size_px(image) * 2).astype(int)
    plate = image[top:bottom, left:right]
    assert (plate[..., 0] > plate[..., 1] + 60).mean() > 0.15


def test_hugging_face_loads_the_dataset_and_a_drive_joins_it_once(driven, tmp_path):
    out, lessons = tmp_path / "dataset", read_log(driven[0], "lessons")[::3]
    said = printed("dataset", driven[0], "--out", out, "--every", 3)
    assert f"{len(lessons)} samples from 1 drives" in said
    assert "Plans by the expert policy, from simulator truth. Traces by rules" in said
    rows = datasets.load_dataset(str(out))["train"]
    assert list(rows["plan"]) == [[", ".join(step) for step in each["driven"]] for each in lessons]
    assert rows[0]["front"].width > rows[0]["back"].width == 640
    moved = shutil.copytree(driven[0], tmp_path / "moved")
    shutil.rmtree(moved / "routes" / ROUTE / "lessons")  # So it cannot be made again.
    assert printed("dataset", moved, "--out", out, "--every", 3) == said
    with pytest.raises(InputError, match="holds a dataset with every 3, not 1"):
        printed("dataset", moved, "--out", out)
    with pytest.raises(InputError, match="has no lessons"):
        printed("dataset", driven[1], "--out", out)


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        (f"routes/{ROUTE}/route.json", "Gridford", "Town10HD_Opt", "Town10HD_Opt"),
        ("run.json", "scenario_types.xml", "bench2drive220.xml", "Bench2Drive's routes"),
    ],
)
def test_what_is_held_out_is_refused_unless_asked_for(driven, tmp_path, file, old, new, named):
    folder = shutil.copytree(driven[0], tmp_path / "run")
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=f"was driven on {named}, held out for testing"):
        printed("dataset", folder, "--out", tmp_path / "out")
    assert "1 samples" in printed("dataset", folder, "--out", tmp_path / "out", "--any-town", "--every", 99)
    with pytest.raises(InputError, match="held out for testing, of route"):
        printed("train", tmp_path / "out", "--out", tmp_path / "trained")
    still_held_out = tuple(town for town in HELD_OUT if town not in named)
    assert Manifest.read(tmp_path / "out").held_out == still_held_out
    assert "from 1 drives" in printed("dataset", driven[0], "--out", tmp_path / "out", "--every", 99)


def test_the_held_out_towns_are_a_setting_that_the_dataset_keeps(driven, tmp_path):
    command = "dataset", driven[0], "--out", tmp_path, "--every", 99
    with pytest.raises(InputError, match="was driven on Gridford, held out for testing"):
        printed(*command, "--held-out", "Ringway, gridford")
    printed(*command, "--held-out", "Ringway,Town03_Opt,")
    assert read_json(tmp_path / "dataset.json")["held_out"] == ["Ringway", "Town03"]
    with pytest.raises(InputError, match="Go on with --held-out Ringway,Town03,"):
        printed(*command)
    said = printed(*command, "--held-out", "Town03,Town04,Ringway,Gridford", "--any-town")
    assert said.endswith("Not held out, since the dataset has drives there: Gridford.\n")
    assert Manifest.read(tmp_path).held_out == ("Ringway", "Town03", "Town04")


def test_a_dataset_of_format_1_takes_more_drives(driven, tmp_path):
    out = shutil.copytree(STORED, tmp_path / "dataset")
    assert Manifest.read(out).held_out is None
    assert "from 2 drives" in printed("dataset", driven[0], "--out", out, "--small")
    assert Manifest.read(out).held_out == HELD_OUT
    assert len(Samples([out])) > len(Samples([STORED]))


def test_a_dataset_knows_of_sprints_unless_it_has_a_drive_of_the_first_release(driven, tmp_path):
    old_run = shutil.copytree(driven[0], tmp_path / "old_run")
    [summary] = old_run.glob("routes/*/route.json")
    summary.write_text(
        json.dumps({key: value for key, value in read_json(summary).items() if key != "caveats"})
    )
    for name, run_dir in (("new", driven[0]), ("old", old_run)):
        printed("dataset", run_dir, "--out", tmp_path / name, "--small", "--every", 4)
    assert Samples([tmp_path / "new"]).knows_sprints
    assert not Samples([tmp_path / "old"]).knows_sprints
    assert not Samples([tmp_path / "new", STORED]).knows_sprints


def test_a_label_whose_cause_no_camera_shows_is_dropped(tmp_path):
    lessons = [
        lesson(0, [LIGHT], [], [HALT]),
        lesson(10, [LIGHT], [seen(LIGHT, "back", LARGE)], [HALT]),
        lesson(20, plans=[HALT], remembered=True),
        lesson(30, [LIGHT.model_copy(update={"binds": False})]),
    ]
    out = dataset_of(tmp_path, lessons)
    [shard], [kept] = Manifest.read(out).shards.values(), Samples([out])
    assert shard.dropped == {"no camera shows the cause": 2, "rests on the expert's memory": 1}
    assert (kept.tick.frame, kept.kind) == (30, "sprint")


@pytest.mark.parametrize("small", [False, True])
def test_a_sample_that_needs_a_tool_has_a_call_and_its_real_result(tmp_path, small):
    near, far, walker = Samples([dataset_of(tmp_path, three_needs(), small=small)])
    assert [sample.need for sample in (near, far, walker)] == ["none", "too small", "over time"]
    left, top, right, bottom = far.call.params["bbox"]
    assert left < 0.7 * 512 < right and top < 0.3 * 256 < bottom
    middle = [255 * (left + right) / 2 / 512, 255 * (top + bottom) / 2 / 256]
    assert pictures.decode(far.tool_picture).mean((0, 1))[:2] == pytest.approx(middle, abs=3)
    assert walker.call.params == {"view_index": "back_right", "frame_index": "1s_ago"}
    then = ("back_right", far.tick.stamp_ns)
    assert walker.history().get(*then).mean() == pytest.approx(far.frame().views["back_right"].mean(), abs=2)
    assert not walker.blank().history().get(*then).any()


def test_a_teacher_words_the_traces_and_after_its_failure_the_dataset_goes_on(tmp_path):
    drives = [drive_of(tmp_path / str(n), [each]) for n, each in enumerate(three_needs())]
    good = says(TOLD.format("A red light is near."))
    with serving(good, fails(401)) as server:
        options = DatasetOptions(teacher=server.url)
        with pytest.raises(RunError, match=r"The teacher failed: .* HTTP 401"):
            list(DatasetBuilder(tmp_path / "out", options).build(drives))
        server.answers, server.asked = [says("No."), good], []
        list(DatasetBuilder(tmp_path / "out", options).build(drives))
        assert len(server.asked) == 2
        assert json.dumps(server.asked[0]).count("data:image") == 6
        server.listing = 200, {"data": [{"id": "a"}, {"id": "b"}]}
        with pytest.raises(InputError, match="needs --teacher-model"):
            DatasetBuilder(tmp_path / "out", options)
    manifest = Manifest.read(tmp_path / "out")
    assert manifest.traces_by == "the model only"
    assert manifest.shards["1"].dropped == {"the teacher's words broke a rule": 1}
    assert Samples([tmp_path / "out"]).column("description") == ["A red light is near."] * 2


def test_a_content_filter_costs_a_teacher_or_a_judge_one_sample(tmp_path):
    filtered = says(None, "content_filter")
    with serving(filtered, says(TOLD.format("A red light is near.")), filtered) as server:
        [sample] = Samples([dataset_of(tmp_path, three_needs(), teacher=server.url)])
        assert Judge(server.url, None).grade(sample, "Stop.") is None
    assert sample.tick.frame == 40


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("**The light**\n is red, so I\u2019m slow.", "The light is red, so I'm slow."),
        ("The expert would stop. It is wet. Wet.", "It is wet."),
        ("It is wet. " * 5, "It is wet. It is wet. It is wet."),
        ("The light is green.", None),
        ("As the notes say, it is red.", None),
    ],
)
def test_a_teachers_words_are_cleaned(said, kept):
    trace = clean(
        TOLD.format(said), ReasoningTrace(description="Red light at 30 m.", reasoning="", prediction="")
    )
    assert (trace and trace.description) == kept


def test_a_folder_that_is_in_use_or_holds_other_files_is_left_alone(tmp_path):
    with (
        OutputDir(tmp_path, "dataset.json", "dataset"),
        pytest.raises(InputError, match="Another command is using"),
    ):
        list(DatasetBuilder(tmp_path, DatasetOptions()).build([]))
    (tmp_path / "README.md").write_text("Mine.")
    with pytest.raises(InputError, match="holds files, and is not a dataset's folder"):
        list(DatasetBuilder(tmp_path, DatasetOptions()).build([]))
    assert (tmp_path / "README.md").read_text() == "Mine."


def test_a_dataset_of_format_1_opens_and_a_damaged_or_later_one_is_refused(tmp_path):
    first, last = Samples([STORED])
    assert (first.town, first.need, last.need) == ("Gridford", "none", "over time")
    assert str(last.answers[0].plan[0]) == "Decelerate, Right Turn"
    assert pictures.size_px(last.frame().views["front"]) == (512, 256)
    assert datasets.load_dataset(str(STORED))["train"].num_rows == 2
    copy = shutil.copytree(STORED, tmp_path / "copy")
    next(copy.glob("data/*")).write_bytes(b"Cut short.")
    with pytest.raises(InputError, match="Cannot read the dataset"):
        Samples([copy])
    (copy / "dataset.json").write_text(json.dumps(read_json(copy / "dataset.json") | {"format_version": 2}))
    with pytest.raises(InputError, match="format_version cannot be 2"):
        Samples([copy])


def test_practice_routes_follow_their_seed_and_pass_the_check(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        printed("practice", "Gridford", "--routes", 6, "--seed", seed, "--out", tmp_path / name)
    a, b, c = ((tmp_path / name / "routes.xml").read_text() for name in "abc")
    assert a == b != c.replace("Gridford_1_", "Gridford_0_")
    checked = printed("check", tmp_path / "a" / "routes.xml", "--maps", tmp_path / "a" / "towns", "--json")
    assert len(json.loads(checked)["routes"]) == 6
    with pytest.raises(InputError, match="is there already"):
        printed("practice", "Gridford", "--out", tmp_path / "a")


def test_practice_routes_can_be_held_to_some_types(tmp_path):
    printed("practice", "Gridford", "--routes", 5, "--types", "stopsign, HardBreak", "--out", tmp_path)
    types = set(re.findall(r'type="(\w+)"', (tmp_path / "routes.xml").read_text()))
    assert types == {"VanillaNonSignalizedTurnEncounterStopsign", "HardBreakRoute"}
    for wrong in "Stopsign,Elk", "":
        with pytest.raises(InputError, match="No scenario type has"):
            printed("practice", "Gridford", "--types", wrong, "--out", tmp_path / "more")


def test_practice_flows_can_be_staged_where_they_are_placed(tmp_path):
    for town, types in ("Gridford", "Interurban"), ("Ringway", "HighwayExit,TrafficV2"):
        folder = tmp_path / town
        printed("practice", town, "--routes", 4, "--types", types, "--out", folder)
        assert len(set(re.findall(r'type="(\w+)"', (folder / "routes.xml").read_text()))) == 2
        assert "cannot" not in printed("check", folder / "routes.xml", "--maps", folder / "towns", "--strict")


@pytest.mark.parametrize("distance_m, kind", [(30, "red light"), (2, "at the line")])
def test_waiting_at_the_line_is_a_kind_of_its_own(distance_m, kind):
    light = LIGHT.model_copy(update={"distance_m": distance_m})
    moment = lesson(0, [light], [seen(light, "front", LARGE)], [HALT])
    assert rule_traces.gist_of(moment.tick, moment.advice[0], causes(moment, moment.advice[0])).reason == kind


@pytest.mark.parametrize("town", [*HELD_OUT, "Town06_Opt"])
def test_a_town_that_is_held_out_has_no_practice_routes(town, tmp_path):
    with pytest.raises(InputError, match=f"{town} is held out for testing"):
        printed("practice", "Gridford", town, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_practice_holds_out_the_towns_that_it_is_given_and_no_others(tmp_path):
    (tmp_path / "Town05.xodr").write_bytes((BUNDLED / "towns" / "Gridford.xodr").read_bytes())
    flags = "--routes", 1, "--maps", tmp_path, "--out", tmp_path / "out", "--held-out", "Gridford"
    with pytest.raises(InputError, match="Gridford is held out for testing"):
        printed("practice", "Gridford", *flags)
    printed("practice", "Town05", *flags)
    assert 'town="Town05"' in (tmp_path / "out" / "routes.xml").read_text()


def test_lessons_place_what_they_show_and_hold_the_lane_and_the_depth_picture(driven, tmp_path):
    printed("dataset", driven[0], "--out", tmp_path, "--small")
    samples = Samples([tmp_path])
    last = samples[len(samples) - 1]
    (start_x_m, start_y_m), (next_x_m, _) = last.lane.centre_ego_m[:2]
    assert (start_x_m, start_y_m, next_x_m) == pytest.approx((0, 0, 5), abs=0.3)
    [walker_id] = last.answers[0].binding_ids
    walker = next(mark for mark in last.marks if (mark.id, mark.label) == (walker_id, "pedestrian"))
    x_m, y_m, _ = walker.body.centre_ego_m
    assert np.hypot(x_m, y_m) == pytest.approx(walker.distance_m, abs=0.1)
    assert walker.left_of_lane_m == pytest.approx(y_m, abs=0.5)
    [file] = driven[0].glob(f"routes/*/{read_log(driven[0], 'lessons')[-1]['front_depth']}")
    depth = pictures.decode(file.read_bytes())
    middle = depth[[-1, 0], depth.shape[1] // 2, None].astype(int)
    road, sky = np.abs(middle - NEAR_TO_FAR_RGB).sum(2).argmin(1)
    assert road < 60 and sky > 240
