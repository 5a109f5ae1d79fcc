"""Lessons and datasets made by hand, for tests of learning that need no simulator.

Nothing here asserts, so as a plug-in it needs no rewriting: PYTEST_DONT_REWRITE.
"""

import threading
from contextlib import contextmanager
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from driveagent_ros.cli.main import app
from driveagent_ros.core import pictures
from driveagent_ros.core.actions import Direction, Speed, make_plan
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.learning.data.builder import DatasetBuilder, DatasetOptions, RecordedDrive
from driveagent_ros.runlog.lessons import LESSONS, Advice, Fact, Lesson, Sighting
from driveagent_ros.tools import server as tool_server

from support import samples
from support.chat_server import Scripted

STORED = Path(__file__).parents[1] / "data" / "dataset-format-1"
GO, HALT = (make_plan([speed] * 4, [Direction.STRAIGHT] * 4) for speed in (Speed.ACCELERATE, Speed.STOP))
LIGHT = Fact(role="signal", id=1, label="red light", distance_m=30, binds=True)
WALKER = Fact(role="crosser", id=2, label="pedestrian", distance_m=8, binds=True)
SPECK, LARGE = (0.70, 0.30, 0.71, 0.32), (0.4, 0.2, 0.6, 0.8)


def seen(fact, view, box):
    return Sighting(id=fact.id, label=fact.label, view=view, box=box, distance_m=fact.distance_m, speed_mps=1)


def lesson(frame, facts=(), sightings=(), plans=(GO,), **advice):
    """A plan after the first is for the same speed, so nothing tells a model which of them is wanted."""
    return Lesson(
        tick=samples.tick(frame, speed_mps=5.0),
        views={view: f"lessons/{frame}_{view}.jpg" for view in VIEWS},
        sightings=sightings,
        advice=[Advice(speed_mps=5.0, plan=plan, facts=facts, **advice) for plan in plans],
        driven=None,
    )


def three_needs(plans=(HALT,)):
    """A second apart: a near light, a far one, and someone who steps out at the side."""
    return [
        lesson(20, [LIGHT], [seen(LIGHT, "front", LARGE)], plans),
        lesson(40, [LIGHT], [seen(LIGHT, "front", SPECK)], plans),
        lesson(60, [WALKER], [seen(WALKER, "back_right", LARGE)], plans),
    ]


def view_of(frame, view):
    """Red rises to the right and green downwards, so a crop tells its place. Blue tells view and time."""
    across, down = np.meshgrid(np.linspace(0, 255, 512), np.linspace(0, 255, 288))
    return np.dstack([across, down, np.full_like(down, 2 * frame + 15 * VIEWS.index(view))]).astype(np.uint8)


def drive_of(folder, lessons):
    (folder / "lessons").mkdir(parents=True)
    for each in lessons:
        for view, file in each.views.items():
            (folder / file).write_bytes(pictures.encode(view_of(each.tick.frame, view), ".jpg"))
    (folder / LESSONS).write_text("".join(each.model_dump_json() + "\n" for each in lessons))
    return RecordedDrive(folder.name, folder, "by-hand", "Gridford", "none", "expert")


def dataset_of(folder, lessons, **options):
    list(
        DatasetBuilder(folder / "dataset", DatasetOptions(**options)).build(
            [drive_of(folder / "drive", lessons)]
        )
    )
    return folder / "dataset"


def printed(*arguments):
    """The command, in this process. A refusal is raised."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    if done.exit_code:
        pytest.fail(done.output)
    return done.stdout


@contextmanager
def serving(*answers):
    with Scripted() as server:
        server.answers = list(answers)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def isolated_learning_in(cache):
    """Keeps datasets out of the user's cache, and spares loading the depth model and the detector."""
    provider_of, modelless = tool_server.provider_of, ToolSettings(tools="simulator")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", cache)
        patch.setattr(tool_server, "provider_of", lambda kind, _: provider_of(kind, modelless))
        patch.delenv("OPENAI_API_KEY", raising=False)
        yield patch


@pytest.fixture(scope="module")
def isolated_learning(tmp_path_factory):
    with isolated_learning_in(tmp_path_factory.mktemp("cache")):
        yield


@pytest.fixture(scope="module")
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
