"""Reads a run folder, finished or not."""

import itertools
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import MIB, read_limited
from driveagent_ros.core.record import explain
from driveagent_ros.runlog.paths import (
    DECISIONS,
    FORMAT_VERSION,
    MAP,
    MOSAIC,
    RESULTS,
    ROUTE,
    RUN,
    SO_FAR,
    TICKS,
    route_dir,
)
from driveagent_ros.runlog.schema import (
    DecisionLine,
    MosaicLayout,
    RouteMap,
    RouteSummary,
    RunManifest,
    SoFar,
    Stored,
    StoredIncident,
    StoredRecord,
    StoredResults,
    TickLine,
    drive_name,
)

MAX_REASON_CHARACTERS = 200
MAX_LOG_BYTES = 1024 * MIB


@dataclass(frozen=True)
class RouteLog:
    id: str
    folder: Path
    summary: RouteSummary | None
    map: RouteMap | None
    ticks: list[TickLine]
    decisions: list[DecisionLine]
    incidents: list[StoredIncident]
    fault: str | None = None
    """Why it has no score, where that is known."""

    @property
    def mosaic(self) -> MosaicLayout:
        return read(MosaicLayout, self.folder / MOSAIC) or MosaicLayout()


Model = TypeVar("Model", bound=Stored)


class RunFolder:
    def __init__(self, path: Path) -> None:
        if not (path / RUN).is_file():
            why = (
                "it has no run.json"
                if path.is_dir()
                else "it is a file"
                if path.exists()
                else "it does not exist"
            )
            raise InputError(f"{path} is not a run folder: {why}.")
        self.path = path
        self.run = _parse(RunManifest, _bytes(path / RUN), path / RUN)

    @cached_property
    def _results(self) -> dict[tuple[str, int | None], StoredRecord]:
        results = read(StoredResults, self.path / RESULTS)
        return {(r.route_id, r.index): r for r in results.checkpoint.records} if results else {}

    @property
    def drives(self) -> list[tuple[str, int]]:
        """Each planned route's id, with each repetition."""
        return list(itertools.product(self.run.routes, range(self.run.repetitions)))

    def summary(self, route_id: str, repetition: int = 0) -> RouteSummary | None:
        """A drive's summary, or None if it has no score."""
        summary = read_summary(route_dir(self.path, route_id, repetition))
        if summary is None or summary.fault:
            return None
        # A kill can come between route.json and results.json.
        if record := self._results.get((summary.record.route_id, summary.record.index)):
            return summary.model_copy(update={"record": record})
        return summary

    @cached_property
    def summaries(self) -> dict[tuple[str, int], RouteSummary]:
        """The summaries of the drives that have a score."""
        return {drive: summary for drive in self.drives if (summary := self.summary(*drive))}

    @cached_property
    def faults(self) -> dict[tuple[str, int], str]:
        """For each drive that a fault left with no score, the cause."""
        listed = {(each.route, each.repetition): each.cause for each in self.run.unscored}
        absent = [drive for drive in self.drives if drive not in self.summaries]
        spoilt = {drive: read_summary(route_dir(self.path, *drive)) for drive in absent}
        causes = {
            drive: listed.get(drive) or (summary and summary.fault) for drive, summary in spoilt.items()
        }
        return {drive: cause for drive, cause in causes.items() if cause}

    def route(self, route_id: str, repetition: int = 0) -> RouteLog:
        """A drive's logs. One that never began has nothing but its name."""
        drive = route_id, repetition
        return self._log(drive, self.summaries.get(drive), self.faults.get(drive))

    def finished_route(self, route_id: str) -> RouteLog | None:
        """A drive's logs if it has a score. It reads no other drive."""
        summary = read_summary(route_dir(self.path, route_id))
        return self._log((route_id, 0), summary, None) if summary and not summary.fault else None

    def _log(self, drive: tuple[str, int], summary: RouteSummary | None, fault: str | None) -> RouteLog:
        folder = route_dir(self.path, *drive)
        ticks = read_log(TickLine, folder / TICKS, whole=bool(summary))
        decisions = read_log(DecisionLine, folder / DECISIONS, whole=bool(summary))
        so_far = summary or read_summary(folder) or read(SoFar, folder / SO_FAR)
        incidents, roads = so_far.incidents if so_far else [], read(RouteMap, folder / MAP)
        return RouteLog(drive_name(*drive), folder, summary, roads, ticks, decisions, incidents, fault)


def read_summary(route_folder: Path) -> RouteSummary | None:
    return read(RouteSummary, route_folder / ROUTE)


def read(model: type[Model], path: Path) -> Model | None:
    return _parse(model, _bytes(path), path) if path.exists() else None


def read_log(model: type[Model], path: Path, whole: bool) -> list[Model]:
    """Reads a JSON-lines log. A last line that a kill has cut is dropped, unless the route had ended."""
    if not whole and not path.exists():
        return []
    *lines, last = _bytes(path).split(b"\n")
    return [
        _parse(model, line, f"{path}, line {number},")
        for number, line in enumerate([*lines, last] if whole else lines, 1)
        if line.strip()
    ]


def _bytes(path: Path) -> bytes:
    return read_limited(path, "file", MAX_LOG_BYTES)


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
