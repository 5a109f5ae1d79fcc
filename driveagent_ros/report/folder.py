"""Reads a run folder, finished or not. Fields that it does not know are ignored, so a format can grow."""

import itertools
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import explain
from driveagent_ros.core.run_folder import FORMAT_VERSION, SO_FAR, route_dir

MAX_REASON_CHARACTERS = 200
Point = tuple[float, float]
PictureName = Annotated[str, Field(pattern=r"^pictures/[\w.-]+$")]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Offer(Stored):
    name: str
    provider: str = ""
    problem: str | None = None


class Run(Stored):
    format_version: int
    started: str
    simulator: str
    rules: str
    seed: int
    latency: str | float
    privileged: list[str]
    departures: list[str]
    policy: dict[str, str]
    tools: list[Offer]
    routes: list[str]
    repetitions: int = 1
    settings: dict[str, Any]
    versions: dict[str, str]
    team: dict[str, Any] | None = None


class Meta(Stored):
    route_length: float
    duration_game: float
    duration_system: float


class Result(Stored):
    """A route's record in `results.json`. The rule set chooses the scores and the kinds of infraction."""

    index: int | None = None
    route_id: str
    status: str
    scores: dict[str, float]
    infractions: dict[str, list[str]]
    meta: Meta


class Checkpoint(Stored):
    records: list[Result]


class Results(Stored):
    checkpoint: Checkpoint = Field(alias="_checkpoint")


class Incident(Stored):
    kind: str
    message: str
    time_s: float
    position_m: tuple[float, float, float]
    penalty: float | None = None


class SoFar(Stored):
    incidents: list[Incident]


class Ending(SoFar):
    """`route.json`, which only a route that was driven to its end has."""

    format_version: int
    town: str
    scenarios: list[str]
    record: Result
    notes: list[str]
    wall_by_part_s: dict[str, float]


class Lane(Stored):
    centre_m: list[Point]
    width_m: float
    parking: bool = False
    junction: bool = False


class StopLine(Stored):
    ends_m: tuple[Point, Point]
    is_light: bool


class Map(Stored):
    town: str = ""
    route_m: list[Point]
    lanes: list[Lane]
    stop_lines: list[StopLine] = []


class Tick(Stored):
    frame: int
    time_s: float
    position_m: tuple[float, float, float]
    yaw_rad: float
    speed_mps: float
    throttle: float
    steer: float
    brake: float
    hand_brake: bool = False
    reverse: bool = False
    fallback: str | None = None
    plan_frame: int | None = None
    path_m: list[tuple[float, float, str]] | None = None


class Call(Stored):
    name: str
    params: dict[str, Any]
    text: str
    failed: bool = False
    picture: PictureName | None = None


class Remark(Stored):
    sender: str
    time_s: float
    text: str = ""
    hazards: list[str] = []


class Recollection(Stored):
    id: str
    similarity: float
    scene: str
    planning: str = ""
    plan: list[tuple[str, str]]
    failed_plan: list[tuple[str, str]] | None = None
    trouble: str | None = None
    ego: str


class Context(Stored):
    scene: str = ""
    warnings: list[str] = []
    told: list[str] = []
    intentions: list[str] = []
    unfinished: list[tuple[str, str]] = []
    kept: bool | None = None
    memories: list[Recollection] = []
    heard: list[Remark] = []
    said: Remark | None = None


class Decision(Stored):
    frame: int
    time_s: float
    mode: str
    text: str
    tool_calls: list[Call]
    plan: list[tuple[str, str]] | None
    latency_s: float
    answered_frame: int | None = None
    problem: str | None = None
    time_by_part_s: dict[str, float] = {}
    navigation: str = ""
    views: PictureName | None = None
    context: Context | None = None


@dataclass(frozen=True)
class Route:
    id: str
    folder: Path
    ending: Ending | None
    map: Map | None
    ticks: list[Tick]
    decisions: list[Decision]
    incidents: list[Incident]


Model = TypeVar("Model", bound=Stored)


class RunFolder:
    def __init__(self, path: Path) -> None:
        if not (path / "run.json").is_file():
            why = (
                "it has no run.json"
                if path.is_dir()
                else "it is a file"
                if path.exists()
                else "it does not exist"
            )
            raise InputError(f"{path} is not a run folder: {why}.")
        self.path = path
        self.run = _parse(Run, _bytes(path / "run.json"), path / "run.json")

    @cached_property
    def _results(self) -> dict[tuple[str, int | None], Result]:
        results = read(Results, self.path / "results.json")
        return {(r.route_id, r.index): r for r in results.checkpoint.records} if results else {}

    @property
    def drives(self) -> list[tuple[str, int]]:
        """Each planned route's id, with each repetition."""
        return list(itertools.product(self.run.routes, range(self.run.repetitions)))

    def ending(self, route_id: str, repetition: int = 0) -> Ending | None:
        ending = read_ending(route_dir(self.path, route_id, repetition))
        # A kill can come between route.json and results.json.
        if ending and (record := self._results.get((ending.record.route_id, ending.record.index))):
            return ending.model_copy(update={"record": record})
        return ending

    def route(self, route_id: str, repetition: int = 0) -> Route:
        """A route that never began has nothing but its name."""
        folder, ending = route_dir(self.path, route_id, repetition), self.ending(route_id, repetition)
        name = f"{route_id}, repetition {repetition}" if repetition else route_id
        ticks = read_log(Tick, folder / "ticks.jsonl", whole=bool(ending))
        decisions = read_log(Decision, folder / "decisions.jsonl", whole=bool(ending))
        so_far = ending or read(SoFar, folder / SO_FAR)
        incidents = so_far.incidents if so_far else []
        return Route(name, folder, ending, read(Map, folder / "map.json"), ticks, decisions, incidents)


def read_ending(route_folder: Path) -> Ending | None:
    return read(Ending, route_folder / "route.json")


def read(model: type[Model], path: Path) -> Model | None:
    return _parse(model, _bytes(path), path) if path.exists() else None


def read_log(model: type[Model], path: Path, whole: bool) -> list[Model]:
    """A kill can tear the last line of a route's log, unless the route had ended."""
    if not whole and not path.exists():
        return []
    *lines, last = _bytes(path).split(b"\n")
    return [
        _parse(model, line, f"{path}, line {number},")
        for number, line in enumerate([*lines, last] if whole else lines, 1)
        if line.strip()
    ]


def _bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _parse(model: type[Model], data: bytes, source: Path | str) -> Model:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is damaged: it is not JSON ({error}).") from error
    if not isinstance(value, dict):
        raise InputError(f"{source} is damaged: it is not a JSON object.")
    if isinstance(version := value.get("format_version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade driveagent_ros."
        )
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise InputError(f"{source} is damaged: {explain(error)[:MAX_REASON_CHARACTERS]}.") from error
