"""The shared memory as a store."""

import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import TeamSettings
from driveagent_ros.team.experience import Experience, Origin, trial_of
from driveagent_ros.team.memory import Memory

from support.dataset_fixtures import GO, HALT, printed

FORMAT_1 = Path(__file__).parents[1] / "data" / "memory-format-1"
TRUCK = "I am fast. A truck is close ahead on the right, standing."
WALKER = "I am slow. A pedestrian is near ahead on the left, crossing, on a collision course."
# It writes two records at a time, for ever. Only writing is under test, so it spares loading the embedder.
WRITER = """
import itertools, pathlib, sys
from driveagent_ros.team.experience import Experience
from driveagent_ros.team.memory import Memory
memory, record = Memory(pathlib.Path(sys.argv[1])), Experience.model_validate_json(sys.argv[2])
memory.embed = lambda scene: [1.0] * 384
for number in itertools.count():
    memory.add(record.model_copy(update={"scene": f"{number} {half}"}) for half in "ab")
    print(number, flush=True)
"""


def record(scene, kind="good", planning="So I thought.", ego="a"):
    origin = Origin(trial="t", run="r", route="seed0.a", seed=0, ego=ego, time_s=1, policy="vlm")
    corrected = {"plan": HALT, "failed_plan": GO, "trouble": "a near miss"}
    fields = {"plan": GO} if kind == "good" else corrected
    return Experience(
        scene=scene, kind=kind, planning=planning, safety=9, efficiency=8, origin=origin, **fields
    )


def open_or_create(folder, *records):
    memory = Memory.open_or_create(folder, TeamSettings().embedder)
    memory.add(records)
    memory.read_version()
    return memory


def test_the_nearest_scenes_are_recalled_and_only_the_same_one_is_alike(tmp_path):
    memory = open_or_create(
        tmp_path, record(TRUCK, "safety"), record(WALKER), record("I am fast. The road is clear.")
    )
    same, near = memory.nearest(TRUCK)[0], memory.nearest(TRUCK.replace("right", "left"))[0]
    assert (same.scene, same.plan, same.failed_plan, same.is_alike) == (TRUCK, HALT, GO, True)
    assert (near.scene, near.is_alike) == (TRUCK, False)
    assert memory.nearest("Whisk the eggs, and fold in the flour.") == ()


def test_a_correction_for_safety_carries_over_to_a_scene_that_has_more_in_it(tmp_path):
    stored = TRUCK.replace("fast", "at a moderate speed")
    memory = open_or_create(tmp_path, record(stored, "safety"), record(WALKER, "efficiency"))

    def lessons(scene):
        return [each.scene for each in memory.nearest(scene) if each.is_alike]

    car = " A car is far ahead on the left, standing."
    assert lessons(TRUCK.replace("fast.", f"fast, in a junction.{car}")) == lessons(stored) == [stored]
    assert lessons(TRUCK.replace("fast", "slow")) == lessons(f"I am fast.{car}") == []
    assert (lessons(WALKER), lessons(WALKER + car)) == ([WALKER], [])


@pytest.mark.parametrize("at_once", [False, True])
def test_a_scene_keeps_its_highest_ranking_record(tmp_path, at_once):
    records = [record(TRUCK, kind) for kind in ("good", "safety", "efficiency", "good")]
    records += [record(WALKER, ego="first"), record(WALKER, ego="second")]
    for batch in [records] if at_once else zip(records):
        memory = open_or_create(tmp_path, *batch)
    assert memory.records() == [records[1], records[4]]


def test_a_reader_keeps_to_its_version_and_the_hash_is_of_the_contents(tmp_path):
    reader = open_or_create(tmp_path / "a", record(TRUCK))
    before = reader.sha256()
    later = open_or_create(tmp_path / "a", record(WALKER))
    assert (reader.sha256(), reader.nearest(WALKER)) == (before, ())
    assert before != later.sha256() == open_or_create(tmp_path / "b", record(WALKER), record(TRUCK)).sha256()


def test_writers_that_begin_and_write_at_once_lose_and_repeat_nothing(tmp_path):
    def write(number):
        for turn in range(3):
            open_or_create(tmp_path / "new", record(f"own {number} {turn}"), record(f"shared {turn}"))

    open_or_create(tmp_path / "first")  # Loading the embedder is not for threads.
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    scenes = [each.scene for each in Memory(tmp_path / "new").records()]
    assert len(scenes) == len(set(scenes)) == 4 * 3 + 3


def test_a_writer_that_is_killed_leaves_whole_batches_and_no_lock(tmp_path):
    open_or_create(tmp_path)
    command = [sys.executable, "-c", WRITER, tmp_path, record(TRUCK).model_dump_json()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        for _ in range(3):
            writer.stdout.readline()
        writer.kill()
    assert writer.returncode == -signal.SIGKILL
    *written, last = (each.scene for each in open_or_create(tmp_path, record(TRUCK)).records())
    assert last == TRUCK and len(written) >= 6
    assert set(written) == {f"{number} {half}" for number in range(len(written) // 2) for half in "ab"}


def test_a_memory_of_format_1_opens_whole_and_takes_more(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "memory")
    assert Memory(folder).records() == [record(TRUCK, "safety"), record(WALKER)]
    assert Memory(folder).nearest(TRUCK)[0].is_alike
    assert len(open_or_create(folder, record("I am standing.")).records()) == 3


def test_the_command_lists_and_exports_and_a_models_words_stay_text(tmp_path):
    folder, table = tmp_path / "memory", tmp_path / "records.xlsx"
    memory = open_or_create(folder, record(TRUCK, "safety", "=1+1"), record(WALKER + "\x1b[2J"))
    listed = printed("memory", folder)
    assert "Stop, Straight, not Accelerate, Straight (a near miss)" in listed and "\x1b" not in listed
    assert (
        f"2 record(s): 1 good, 1 corrected for safety, 0 for efficiency. SHA-256 {memory.sha256()}" in listed
    )
    [exported] = json.loads(printed("memory", folder, "--corrections", "--json", "--table", table))["records"]
    assert exported == {"id": record(TRUCK).id, **memory.records()[0].model_dump(mode="json")}
    cells = dict(zip(*openpyxl.load_workbook(table).active.iter_rows(), strict=True))
    [planning] = [cell for head, cell in cells.items() if head.value == "planning"]
    assert planning.data_type == "s" and planning.value.endswith("=1+1")


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (None, "holds other files, and no memory"),
        ("[]", "it has no format_version"),
        ('{"format_version": 2}', "is of format 2, and this program reads 1"),
        ('{"format_version": 1}', "names no embedder"),
        ('{"format_version": 1, "embedder": "e"}', "Cannot use the memory"),
    ],
)
def test_a_folder_that_is_no_memory_is_refused_and_left_alone(tmp_path, manifest, words):
    (tmp_path / "thesis.txt").write_text("mine")
    if manifest:
        (tmp_path / "memory.json").write_text(manifest)
    with pytest.raises(InputError, match=words):
        open_or_create(tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "mine" and not (tmp_path / "experience.lance").exists()


def test_a_drive_is_known_by_its_town_way_and_seed():
    way_m = [(1.0, 2.0, 0.0), (50.0, 2.0, 0.0)]
    known = trial_of("Gridford", way_m, 3)
    assert trial_of("Gridford", [(1.2, 2.0, 0.5), (50.0, 1.9, 0.5)], 3) == known
    others = (
        trial_of("Town01", way_m, 3),
        trial_of("Gridford", way_m[::-1], 3),
        trial_of("Gridford", way_m, 4),
    )
    assert known not in others
