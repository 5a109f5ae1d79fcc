"""Reads a run folder, finished or not."""

import itertools
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import explain
from driveagent_ros.runlog.paths import FORMAT_VERSION, SO_FAR, route_dir
from driveagent_ros.runlog.schema import (
    Decision,
    Ending,
    Incident,
    Map,
    Result,
    Results,
    Run,
    SoFar,
    Stored,
    Tick,
    drive_name,
)

MAX_REASON_CHARACTERS = 200


@dataclass(frozen=True)
class Route:
    id: str
    folder: Path
    ending: Ending | None
    map: Map | None
    ticks: list[Tick]
    decisions: list[Decision]
    incidents: list[Incident]
    fault: str | None = None
    """Why it has no score, where that is known."""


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
        """None for a drive that has no score."""
        ending = read_ending(route_dir(self.path, route_id, repetition))
        if ending is None or ending.fault:
            return None
        # A kill can come between route.json and results.json.
        if record := self._results.get((ending.record.route_id, ending.record.index)):
            return ending.model_copy(update={"record": record})
        return ending

    @cached_property
    def endings(self) -> dict[tuple[str, int], Ending]:
        """Of the drives that have a score."""
        return {drive: ending for drive in self.drives if (ending := self.ending(*drive))}

    @cached_property
    def faults(self) -> dict[tuple[str, int], str]:
        """For each drive that a fault left with no score, the cause."""
        listed = {(each.route, each.repetition): each.cause for each in self.run.unscored}
        absent = [drive for drive in self.drives if drive not in self.endings]
        spoilt = {drive: read_ending(route_dir(self.path, *drive)) for drive in absent}
        causes = {drive: listed.get(drive) or (ending and ending.fault) for drive, ending in spoilt.items()}
        return {drive: cause for drive, cause in causes.items() if cause}

    def route(self, route_id: str, repetition: int = 0) -> Route:
        """A route that never began has nothing but its name."""
        drive = route_id, repetition
        folder, ending = route_dir(self.path, *drive), self.endings.get(drive)
        ticks = read_log(Tick, folder / "ticks.jsonl", whole=bool(ending))
        decisions = read_log(Decision, folder / "decisions.jsonl", whole=bool(ending))
        so_far = ending or read_ending(folder) or read(SoFar, folder / SO_FAR)
        incidents, roads = so_far.incidents if so_far else [], read(Map, folder / "map.json")
        fault = self.faults.get(drive)
        return Route(drive_name(*drive), folder, ending, roads, ticks, decisions, incidents, fault)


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
