"""A dataset's rows, and reading them. docs/reference/datasets.md describes the format."""

import bisect
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import datasets
from pydantic import ValidationError

from driveagent_ros.control.longitudinal import CRAWL_MPS
from driveagent_ros.core import pictures
from driveagent_ros.core.actions import Plan, Speed
from driveagent_ros.core.clock import NS_PER_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import read_limited
from driveagent_ros.core.image_source import ImageSource
from driveagent_ros.core.messages import Frame, Tick
from driveagent_ros.core.record import Record, explain
from driveagent_ros.core.rig import DEFAULT_CAMERAS, VIEWS
from driveagent_ros.core.team_context import Context
from driveagent_ros.core.text import listed
from driveagent_ros.core.trajectory import Trajectory
from driveagent_ros.runlog.lessons import Box, OwnLane, Sighting
from driveagent_ros.tools.history import History

MANIFEST = "dataset.json"
VIEW_PX, PICTURE_PX = (448, 256), (640, 384)
"""The sizes of a small dataset's views, at which a cause is judged too small, and of every tool's picture."""
FRONT_PX = (512, 256)
"""The size of view in which a stored call's box is given."""
Need = Literal["none", "too small", "over time", "halted", "gap", "how far", "how wide"]

TAKING_A_GAP = ("lane change", "sprint")


class ReasoningTrace(Record):
    """The three sections that come before a plan."""

    description: str
    reasoning: str
    prediction: str


class Gist(Record):
    """What a rule-based trace says, before it is put into words."""

    reason: str
    """The kind of scene."""
    binds: bool
    """Whether what it names decides the plan's first step."""
    signal: str | None = None
    signal_m: int | None = None
    role: str | None = None
    """This and the rest are of the one object that it names, if any."""
    noun: str | None = None
    side: str | None = None
    moves: bool | None = None
    distance_m: int | None = None


class Answer(Record):
    """The expert's plan at one speed, and the reasoning that leads to it."""

    speed_mps: float
    plan: Plan
    trace: ReasoningTrace
    trajectory: Trajectory | None = None
    """The same plan as waypoints. A team's own plans, and the datasets of release 0.1.0, have none."""
    gist: Gist | None = None
    binding_ids: tuple[int, ...] | None = None
    """The marks that decide the first step. The datasets of release 0.1.0 have neither this nor a gist."""

    def weight(self, caution: float, initiative: float = 1.0) -> float:
        """Returns the loss weight: `caution` if it brakes, and `initiative` if it takes a gap."""
        if self.gist and self.gist.reason in TAKING_A_GAP:
            return initiative
        brakes = self.speed_mps > CRAWL_MPS and self.plan[0].speed in (Speed.DECELERATE, Speed.STOP)
        return caution if brakes else 1.0


class ToolCallLabel(Record):
    """The tool call that a sample teaches."""

    reason: str
    """What is said before the call."""
    name: str
    params: dict[str, Any]

    @property
    def age_s(self) -> int:
        return int(self.params.get("frame_index") == "1s_ago")

    @property
    def region(self) -> Box:
        """The part of the view that its picture shows."""
        left, top, right, bottom = self.params.get("bbox", (0, 0, *FRONT_PX))
        return left / FRONT_PX[0], top / FRONT_PX[1], right / FRONT_PX[0], bottom / FRONT_PX[1]


class Sample(Record):
    """One decision's images, ego state and labels."""

    id: str
    route: str
    town: str
    kind: str
    """The scene's category. Training draws rare kinds more often."""
    need: Need
    tick: Tick
    answers: tuple[Answer, ...]
    """The labels at several ego speeds, the true speed first."""
    call: ToolCallLabel | None
    marks: tuple[Sighting, ...]
    """The boxes of what the views show. One that the expert reacted to has its role for a label."""
    views: dict[str, bytes]
    earlier: dict[str, bytes]
    """The views of a second ago."""
    tool_picture: bytes | None
    """None if the call fails, as one for an earlier view does at the start of a drive."""
    tool_marks: tuple[Sighting, ...] | None = None
    lane: OwnLane | None = None
    context: Context | None = None
    """What messages and memory added to the prompt."""

    def frame(self) -> Frame:
        return Frame(self.tick, {view: pictures.decode(jpeg) for view, jpeg in self.views.items()})

    def source(self, view: str | None) -> ImageSource:
        """Of a view, or with None of the tool's picture."""
        if view:
            return ImageSource(DEFAULT_CAMERAS[view])
        assert self.call
        camera = DEFAULT_CAMERAS[self.call.params["view_index"]]
        return ImageSource(camera, self.call.name, self.call.region, self.call.age_s, self.tick.ego)

    def history(self) -> History:
        """Builds the history for view retrieval.

        A small dataset stores no earlier views, but the one that its own call asks for is its result.
        """
        call, picture = self.call, self.tool_picture
        fetched = {call.params["view_index"]: picture} if call and call.age_s and picture else {}
        return History.of(self.tick.stamp_ns - NS_PER_S, fetched | self.earlier)

    def blank(self) -> "Sample":
        def black(jpeg: bytes) -> bytes:
            return pictures.encode(0 * pictures.decode(jpeg), ".jpg")

        return self.model_copy(
            update={
                "views": {view: black(jpeg) for view, jpeg in self.views.items()},
                "earlier": {view: black(jpeg) for view, jpeg in self.earlier.items()},
                "tool_picture": self.tool_picture and black(self.tool_picture),
            }
        )

    def row(self) -> dict[str, Any]:
        jpegs = {**self.views, **{f"earlier_{view}": self.earlier.get(view) for view in VIEWS}}
        jpegs["tool_picture"] = self.tool_picture
        return {
            **self.model_dump(include={"id", "route", "town", "kind", "need"}),
            "navigation": self.tick.navigation.text,
            "speed_mps": self.answers[0].speed_mps,
            "plan": [str(step) for step in self.answers[0].plan],
            **self.answers[0].trace.model_dump(),
            "details": self.model_dump_json(include=_DETAILS),
            **{name: jpeg and {"bytes": jpeg, "path": None} for name, jpeg in jpegs.items()},
        }

    @classmethod
    def of_row(cls, row: dict[str, Any]) -> "Sample":
        jpegs = {name: row[name]["bytes"] for name in IMAGE_COLUMNS if row[name]}
        return cls.model_validate(
            {name: row[name] for name in ("id", "route", "town", "kind", "need")}
            | json.loads(row["details"])
            | {
                "views": {view: jpegs[view] for view in VIEWS},
                "earlier": {view: jpegs[key] for view in VIEWS if (key := f"earlier_{view}") in jpegs},
                "tool_picture": jpegs.get("tool_picture"),
            }
        )


IMAGE_COLUMNS = (*VIEWS, *(f"earlier_{view}" for view in VIEWS), "tool_picture")
_TEXTS = ("id", "route", "town", "kind", "need", "navigation", *ReasoningTrace.model_fields, "details")
_DETAILS = {"tick", "answers", "call", "marks", "tool_marks", "lane", "context"}
FEATURES = datasets.Features(
    {name: datasets.Value("string") for name in _TEXTS}
    | {"speed_mps": datasets.Value("float64"), "plan": datasets.List(datasets.Value("string"))}
    | {name: datasets.Image() for name in IMAGE_COLUMNS}
)


class Shard(Record):
    """The manifest's entry for one drive's samples."""

    route: str
    town: str
    simulator: str
    driver: str
    kinds: dict[str, int]
    needs: dict[str, int]
    dropped: dict[str, int]
    imitated: bool = False
    """Whether its plans are the driver's own, from a team's good episode."""
    knows_sprints: bool = False
    """Whether four Accelerates in its plans mean a sprint. In a drive of release 0.1.0 they do not."""
    is_held_out: bool = False
    """Whether only `--any-town` let it in."""

    @property
    def size(self) -> int:
        return sum(self.kinds.values())


class Manifest(Record):
    """The contents of `dataset.json`."""

    format_version: Literal[1] = 1
    plans_by: str = "the expert policy, from simulator truth"
    traces_by: str
    small: bool
    every: int
    held_out: tuple[str, ...] | None = None
    """The towns of `--held-out` of which it holds no drive. None if it was made before this was recorded."""
    shards: dict[str, Shard] = {}  # noqa: RUF012

    @property
    def towns(self) -> set[str]:
        return {shard.town for shard in self.shards.values()}

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is not a dataset: it has no {MANIFEST}.")
        try:
            return cls.model_validate_json(read_limited(folder / MANIFEST, "dataset").decode("utf-8-sig"))
        except (ValidationError, UnicodeError) as error:
            reason = explain(error) if isinstance(error, ValidationError) else "it is not UTF-8 text"
            raise InputError(f"Cannot read {folder / MANIFEST}: {reason}.") from error


def refuse_held_out(folders: Sequence[Path]) -> None:
    """Keeps a dataset that was made for testing out of training."""
    for folder in folders:
        if routes := [each.route for each in Manifest.read(folder).shards.values() if each.is_held_out]:
            raise InputError(
                f"{folder} has drives that are held out for testing, of route(s) {listed(routes)}. "
                "--any-town trains on them."
            )


def shard_path(folder: Path, name: str) -> Path:
    return folder / "data" / f"{name}.parquet"


class Samples(Sequence[Sample]):
    """The samples of one or more datasets. They stay on disk, mapped into memory."""

    def __init__(self, folders: Sequence[Path]) -> None:
        datasets.disable_progress_bars()
        self.manifests = [Manifest.read(folder) for folder in folders]
        self._tables = [_table(*pair) for pair in zip(folders, self.manifests, strict=True)]
        self._ends = list(itertools.accumulate(map(len, self._tables)))

    def __len__(self) -> int:
        return self._ends[-1]

    def __getitem__(self, index: int) -> Sample:  # type: ignore[override]
        number = bisect.bisect(self._ends, index)
        table = self._tables[number]
        return Sample.of_row(table.slice(index - self._ends[number] + len(table), 1).to_pylist()[0])

    @property
    def knows_sprints(self) -> bool:
        """Whether four Accelerates mean a sprint in all of them."""
        return all(
            shard.knows_sprints for each in self.manifests for shard in each.shards.values() if shard.size
        )

    def column(self, name: str) -> list[Any]:
        return [value for table in self._tables for value in table.column(name).to_pylist()]


def _table(folder: Path, manifest: Manifest) -> Any:
    files = [shard_path(folder, name) for name, shard in sorted(manifest.shards.items()) if shard.size]
    if not files:
        raise InputError(f"The dataset {folder} has no samples.")
    try:
        return datasets.Dataset.from_parquet([str(file) for file in files]).data
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        raise InputError(f"Cannot read the dataset {folder}: {error.__cause__ or error}") from error
