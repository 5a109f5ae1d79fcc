"""`driveagent dataset`: turns the lessons in run folders into samples, a drive at a time."""

import functools
import hashlib
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import datasets
from pydantic import ValidationError

from driveagent_ros.core import pictures
from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import read_limited, write_json, write_text
from driveagent_ros.core.output_dir import OutputDir
from driveagent_ros.core.record import explain
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.core.team_context import Context
from driveagent_ros.learning.data import causes, rule_traces, tool_labels
from driveagent_ros.learning.data.samples import (
    FEATURES,
    MANIFEST,
    PICTURE_PX,
    VIEW_PX,
    Answer,
    Manifest,
    Sample,
    Shard,
    shard_path,
)
from driveagent_ros.learning.data.splits import is_among
from driveagent_ros.runlog.lessons import LESSONS, Advice, Lesson
from driveagent_ros.runlog.paths import route_dir
from driveagent_ros.runlog.reader import RunFolder, read
from driveagent_ros.runlog.team_schema import EpisodeSummary

QUALITY = 90
IMITATED = "the driver in shards marked imitated, and in others by the expert policy, from simulator truth"
CARD = """---
configs:
- config_name: default
  data_files: data/*.parquet
---
Driving samples made by `driveagent dataset`. `dataset.json` says what made the labels, and from which drives.
"""


@dataclass(frozen=True)
class DatasetOptions:
    small: bool = False
    every: int = 1
    teacher: str | None = None
    teacher_model: str | None = None
    held_out: tuple[str, ...] = ()


class RecordedDrive(NamedTuple):
    """One finished drive that has lessons, which are the expert's labels."""

    name: str
    folder: Path
    route: str
    town: str
    simulator: str
    driver: str
    imitated: bool = False
    knows_sprints: bool = True
    is_held_out: bool = False


def find_drives(run_dirs: Sequence[Path], held_out: Sequence[str], any_town: bool) -> list[RecordedDrive]:
    """Returns the finished drives of these runs.

    Of a team's run, it returns only those of successful episodes.
    """
    drives = {}
    for run_dir in run_dirs:
        folder = RunFolder(run_dir)
        run = folder.run
        if not run.settings.get("lessons"):
            raise InputError(f"{run_dir} has no lessons. Drive it with --lessons.")
        given = run.settings.get("route_file") or []
        names = [Path(path).name.lower() for path in (given if isinstance(given, list) else [given])]
        is_benchmark = any("bench2drive" in name for name in names)
        good = _good_routes(run_dir) if run.team else None
        for route_id, repetition in folder.drives:
            if good is not None and route_id not in good:
                continue
            if not (summary := folder.summary(route_id, repetition)):
                continue
            is_held_out = is_benchmark or is_among(summary.town, held_out)
            if is_held_out and not any_town:
                what = "Bench2Drive's routes" if is_benchmark else summary.town
                raise InputError(
                    f"{run_dir} was driven on {what}, held out for testing. --any-town takes it."
                )
            path = route_dir(run_dir, route_id, repetition)
            if (path / LESSONS).is_file():
                # By content, so that a run may move, or be named twice.
                name = hashlib.sha256(read_limited(path / LESSONS, "lessons")).hexdigest()[:16]
                drives[name] = RecordedDrive(
                    name,
                    path,
                    route_id,
                    summary.town,
                    run.simulator,
                    run.policy["name"],
                    imitated=bool(run.team),
                    knows_sprints=not summary.is_from_first_release,
                    is_held_out=is_held_out,
                )
    return list(drives.values())


def _good_routes(run_dir: Path) -> set[str]:
    episodes = (read(EpisodeSummary, path) for path in run_dir.glob("episodes/*/episode.json"))
    return {ego.route for episode in episodes if episode and episode.success for ego in episode.egos.values()}


class DatasetBuilder:
    """Writes a dataset folder with one Parquet shard for each drive, or adds to one."""

    def __init__(self, out: Path, options: DatasetOptions) -> None:
        self._out, self._options = out, options
        self._trace_writer = None
        if options.teacher:
            from driveagent_ros.learning.data.model_traces import (
                ModelTraceWriter,
            )  # Its client is slow to load.

            self._trace_writer = ModelTraceWriter(options.teacher, options.teacher_model)
        traces_by = self._trace_writer.name if self._trace_writer else "rules, from scene facts"
        self.manifest = Manifest(traces_by=traces_by, small=options.small, every=options.every)

    def build(self, drives: Sequence[RecordedDrive]) -> Iterator[RecordedDrive]:
        """Yields each drive once it is in the dataset. Those that are already are left as they are."""
        datasets.disable_progress_bars()
        with OutputDir(self._out, MANIFEST, "dataset") as folder:
            if folder.manifest.exists():
                self._resume(Manifest.read(self._out))
            self._save()
            (self._out / "data").mkdir(exist_ok=True)
            write_text(self._out / "README.md", CARD)
            for drive in drives:
                if drive.name not in self.manifest.shards:
                    self._add(drive)
                yield drive

    def _resume(self, saved: Manifest) -> None:
        for name in ("traces_by", "small", "every"):
            if (before := getattr(saved, name)) != (now := getattr(self.manifest, name)):
                raise InputError(
                    f"{self._out} holds a dataset with {name.replace('_', ' ')} {before}, not {now}. "
                    "Go on with the same options, or choose a new --out."
                )
        # Or leaving the flag out once would let a held-out town in.
        if lost := [town for town in saved.held_out or () if not is_among(town, self._options.held_out)]:
            raise InputError(
                f"{self._out} was begun with {', '.join(lost)} held out. "
                f"Go on with --held-out {','.join(saved.held_out or ())}, or choose a new --out."
            )
        self.manifest = saved

    def _save(self) -> None:
        # A town that --any-town let in is held out no longer.
        held_out = tuple(town for town in self._options.held_out if not is_among(town, self.manifest.towns))
        self.manifest = self.manifest.model_copy(update={"held_out": held_out})
        write_json(self._out / MANIFEST, self.manifest.model_dump(), durable=True)

    def _add(self, drive: RecordedDrive) -> None:
        lessons = {lesson.tick.frame: lesson for lesson in _read_lessons(drive.folder / LESSONS)}
        samples, dropped = [], Counter[str]()
        for frame in list(lessons)[:: self._options.every]:
            made = self._sample(drive, lessons[frame], lessons.get(frame - TICKS_PER_S))
            if isinstance(made, str):
                dropped[made] += 1
            else:
                samples.append(made)
        if samples:
            path = shard_path(self._out, drive.name)
            rows = datasets.Dataset.from_list([sample.row() for sample in samples], FEATURES)
            rows.to_parquet(path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)
        self.manifest.shards[drive.name] = Shard(
            route=drive.route,
            town=drive.town,
            simulator=drive.simulator,
            driver=drive.driver,
            kinds=Counter(sample.kind for sample in samples),
            needs=Counter(sample.need for sample in samples),
            dropped=dropped,
            imitated=drive.imitated,
            knows_sprints=drive.knows_sprints,
            is_held_out=drive.is_held_out,
        )
        if drive.imitated:
            self.manifest = self.manifest.model_copy(update={"plans_by": IMITATED})
        self._save()

    def _sample(self, drive: RecordedDrive, lesson: Lesson, earlier: Lesson | None) -> Sample | str:
        """Returns a lesson's sample, or the reason why it is dropped."""
        if not drive.imitated:
            if fault := causes.why_unfit(lesson, lesson.advice[0]):
                return fault
            labels = [each for each in lesson.advice if not causes.why_unfit(lesson, each)]
        elif lesson.driven:
            labels = [lesson.advice[0].model_copy(update={"plan": lesson.driven, "trajectory": None})]
        else:
            return "the driver had no plan"
        # The expert's plans, at other speeds too, owe nothing to what the driver was told.
        context = lesson.context if drive.imitated else None
        answers = [_answer(lesson, advice, context) for advice in labels]
        kind = rule_traces.most_urgent([answer.gist.reason for answer in answers if answer.gist])
        sample_id = f"{drive.name}/{lesson.tick.frame}"
        seed = zlib.crc32(sample_id.encode()) >> 1

        @functools.cache
        def image(file: str) -> RgbImage:
            return _decode(_jpeg(drive.folder, file), drive.folder / file)

        views = {view: image(file) for view, file in lesson.views.items()}
        if self._trace_writer:
            if not (told := self._trace_writer.rewrite(lesson.tick, views, answers[0], seed)):
                return "the teacher's words broke a rule"
            answers = [answers[0].model_copy(update={"trace": told})]
        shown = [cause for advice in labels for cause in causes.causes(lesson, advice)]
        need, call = tool_labels.tool_need(lesson, shown)
        result = tool_labels.result_of(call, lesson, earlier, image, seed)
        is_small = self._options.small
        return Sample(
            id=sample_id,
            route=drive.route,
            town=drive.town,
            kind=kind,
            need=need,
            tick=lesson.tick,
            answers=tuple(answers),
            call=call,
            marks=tuple(causes.marks(lesson)),
            views={view: _shrunk(views[view], VIEW_PX) for view in views}
            if is_small
            else _jpegs(drive, lesson),
            earlier=_jpegs(drive, earlier) if earlier and not is_small else {},
            tool_picture=result and _shrunk(result[0], PICTURE_PX),
            tool_marks=result and tuple(result[1]),
            lane=lesson.lane,
            context=context,
        )


def _answer(lesson: Lesson, advice: Advice, context: Context | None) -> Answer:
    gist = rule_traces.gist_of(lesson.tick, advice, causes.causes(lesson, advice), context)
    return Answer(
        speed_mps=advice.speed_mps,
        plan=advice.plan,
        trajectory=advice.trajectory,
        trace=rule_traces.trace(gist, advice.speed_mps, advice.moves_over),
        gist=gist,
        binding_ids=tuple(fact.id for fact in advice.facts if fact.binds),
    )


def _jpegs(drive: RecordedDrive, lesson: Lesson) -> dict[str, bytes]:
    return {view: _jpeg(drive.folder, file) for view, file in lesson.views.items()}


def _shrunk(image: RgbImage, size_px: tuple[int, int]) -> bytes:
    return pictures.encode(pictures.resize(image, size_px), ".jpg", QUALITY)


def _jpeg(folder: Path, file: str) -> bytes:
    """Reads a lesson's image.

    Its name is text from a file, and must not put one of the user's own files into a dataset.
    """
    return read_limited(folder / "lessons" / Path(file).name, "picture")


def _decode(jpeg: bytes, path: Path) -> RgbImage:
    try:
        return pictures.decode(jpeg)
    except cv2.error as error:
        raise InputError(f"{path} is not a picture.") from error


def _read_lessons(path: Path) -> Iterator[Lesson]:
    for number, line in enumerate(read_limited(path, "lessons").splitlines(), start=1):
        try:
            yield Lesson.model_validate_json(line)
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {explain(error)}.") from error
