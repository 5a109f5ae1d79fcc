"""What the live page is told of a run that is still going. All of it is read from the run folder."""

import copy
import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic

from driveagent_ros.report.overview import Overview, RouteRow
from driveagent_ros.report.review import review_of
from driveagent_ros.report.route_data import DecisionIndex, Json, logged_since, route_data
from driveagent_ros.report.team import TeamReport, poses
from driveagent_ros.report.writer import render
from driveagent_ros.runlog.caveats import Drive
from driveagent_ros.runlog.paths import DECISIONS, MAP, SO_FAR, TICKS, route_dir
from driveagent_ros.runlog.reader import Model, RouteLog, RunFolder, read
from driveagent_ros.runlog.schema import DecisionLine, RouteMap, SoFar, TickLine, drive_name

DRIVING = "Driving"
Egos = Mapping[str, Drive]
"""An episode's drives, by each ego's name."""


@dataclass(frozen=True)
class Cursor:
    """How much of a route a page has. Its `version` changes when the route ends or starts again."""

    route: str = ""
    version: str = ""
    ticks: int = 0
    decisions: int = 0


@dataclass(frozen=True)
class _Progress:
    by_worker: Mapping[int, Egos]
    last_scored: Drive | None = None
    has_ended: bool = False
    revision: int = 0

    @property
    def episodes(self) -> dict[Drive, Egos]:
        return {drive: egos for egos in self.by_worker.values() for drive in egos.values()}


class _LogTail(Generic[Model]):
    """A log that is being written. Each line is read once, when it is whole."""

    def __init__(self, model: type[Model], path: Path) -> None:
        self.lines: list[Model] = []
        self._model, self._path, self._offset = model, path, 0

    def update(self) -> None:
        with self._path.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):
                    return
                self.lines.append(self._model.model_validate(json.loads(line)))
                self._offset += len(line)


class _Attempt:
    """The logs so far of one attempt at a route."""

    def __init__(self, name: str, folder: Path, version: str) -> None:
        self.version, self.index = version, DecisionIndex()
        self._ticks = _LogTail(TickLine, folder / TICKS)
        self._decisions = _LogTail(DecisionLine, folder / DECISIONS)
        roads = read(RouteMap, folder / MAP)
        self.log = RouteLog(name, folder, None, roads, self._ticks.lines, self._decisions.lines, [])

    def update(self) -> None:
        # A decision is logged before the ticks that name it, so in this order none is missed.
        self._ticks.update()
        self._decisions.update()
        self.index.update(self.log)
        if so_far := read(SoFar, self.log.folder / SO_FAR):
            self.log = replace(self.log, incidents=so_far.incidents)


class LiveFeed:
    """The run says which routes are under way, and never waits for a page that is reading."""

    def __init__(self, run_dir: Path) -> None:
        self.run_dir = run_dir
        self._progress = _Progress({})
        self._stopped_at: dict[Drive, int] = {}
        """The revision at which each drive last ceased to be under way."""
        self._reading = threading.Lock()
        self._attempts: dict[Drive, _Attempt] = {}
        self._overview, self._scored = Overview(), dict[Drive, RouteRow]()
        self._drives: dict[str, Drive] = {}

    def start(self, worker: int, egos: Egos) -> None:
        self.stop(worker)
        self._advance(replace(self._progress, by_worker={**self._progress.by_worker, worker: egos}))

    def stop(self, worker: int, is_scored: bool = False) -> None:
        by_worker = dict(self._progress.by_worker)
        if drives := list(by_worker.pop(worker, {}).values()):
            self._stopped_at |= dict.fromkeys(drives, self._progress.revision)
            last = drives[0] if is_scored else self._progress.last_scored
            self._advance(replace(self._progress, by_worker=by_worker, last_scored=last))

    def end(self) -> None:
        for worker in self._progress.by_worker:
            self.stop(worker)
        self._advance(replace(self._progress, has_ended=True))

    def page(self) -> str:
        """The report as it stands. A scored route's logs are read for it only once."""
        with self._reading:
            progress, folder = self._progress, RunFolder(self.run_dir)
            team, under_way = TeamReport(folder) if folder.run.team else None, progress.episodes
            self._overview.untimed = team.early_finishers() if team else ()
            for drive in folder.summaries:
                is_settled = drive not in under_way and (not team or team.has_episode(drive[0]))
                if is_settled and drive not in self._scored:
                    self._scored[drive] = self._overview.add(
                        route := folder.route(*drive), review_of(folder, route)
                    )
            overview = copy.copy(self._overview)
            overview.rows = [
                self._scored.get(drive) or self._unscored_row(folder, drive, drive in under_way)
                for drive in folder.drives
            ]
            sources = [(row.id, "") for row in overview.rows if row.began]
            return render(folder, overview, team, sources, live=self._state(progress))

    def news(self, cursor: Cursor) -> Json:
        """The state of the run, and what the page lacks of the route that it has open."""
        with self._reading:
            progress = self._progress
            under_way = progress.episodes
            self._attempts = {drive: each for drive, each in self._attempts.items() if drive in under_way}
            route = None
            if drive := cursor.route and self._drive(cursor.route):
                egos = under_way.get(drive)
                route = self._growth(drive, egos, cursor) if egos else self._settled(drive, cursor)
            return self._state(progress) | {"route": route}

    def _advance(self, progress: _Progress) -> None:
        self._progress = replace(progress, revision=progress.revision + 1)

    def _state(self, progress: _Progress) -> Json:
        under_way = progress.episodes
        return {
            "revision": progress.revision,
            "under_way": [drive_name(*drive) for drive in under_way],
            "logging": [drive_name(*drive) for drive in under_way if self._version(drive)],
            "last_scored": progress.last_scored and drive_name(*progress.last_scored),
            "ended": progress.has_ended,
            "report": str((self.run_dir / "report.html").absolute()),
        }

    def _drive(self, name: str) -> Drive | None:
        if name not in self._drives:  # A search adds drives as it goes.
            self._drives = {drive_name(*each): each for each in RunFolder(self.run_dir).drives}
        return self._drives.get(name)

    def _version(self, drive: Drive) -> str | None:
        """Names the attempt whose logs are in the drive's folder, once it has a tick."""
        folder = route_dir(self.run_dir, *drive)
        try:
            return f"begun {(folder / MAP).stat().st_mtime_ns}" if (folder / TICKS).stat().st_size else None
        except FileNotFoundError:
            return None

    def _attempt(self, drive: Drive) -> _Attempt | None:
        if not (version := self._version(drive)):
            return None
        if drive not in self._attempts or self._attempts[drive].version != version:
            self._attempts[drive] = _Attempt(drive_name(*drive), route_dir(self.run_dir, *drive), version)
        self._attempts[drive].update()
        return self._attempts[drive]

    def _no_logs(self, drive: Drive, fault: str | None = None) -> RouteLog:
        return RouteLog(drive_name(*drive), route_dir(self.run_dir, *drive), None, None, [], [], [], fault)

    def _unscored_row(self, folder: RunFolder, drive: Drive, is_under_way: bool) -> RouteRow:
        if is_under_way:
            return RouteRow(drive_name(*drive), "", DRIVING, began=True)
        return Overview().add(self._no_logs(drive, folder.faults.get(drive)))

    def _settled(self, drive: Drive, cursor: Cursor) -> Json | None:
        if cursor.version == (version := f"stopped {self._stopped_at.get(drive)}"):
            return None
        folder = RunFolder(self.run_dir)
        log = folder.route(*drive)
        team = TeamReport(folder).around(log.id) if folder.run.team else None
        return route_data(log, Overview().add(log), review_of(folder, log)) | {
            "version": version,
            "team": team,
            "video": None,
        }

    def _growth(self, drive: Drive, egos: Egos, cursor: Cursor) -> Json | None:
        attempt = self._attempt(drive)
        version = attempt.version if attempt and attempt.log.ticks else "waiting"
        if version != cursor.version:
            log = attempt.log if attempt else self._no_logs(drive)
            row = RouteRow(log.id, log.map.town if log.map else "", DRIVING, began=True)
            others = self._others(drive, egos, 0)
            team = {"others": others, "dialogue": [], "review": None} if others else None
            extra: Json = {"version": version, "team": team, "video": None, "notes": [], "under_way": True}
            return route_data(log, row) | extra
        if not (attempt and attempt.log.ticks):
            return None
        log = attempt.log
        # Another ego's log may have been a tick behind at the last reading.
        others = self._others(drive, egos, max(cursor.ticks - 1, 0))
        growth = logged_since(
            log, attempt.index, lambda name: (log.folder / name).is_file(), cursor.ticks, cursor.decisions
        )
        return growth | {"others": others}

    def _others(self, own: Drive, egos: Egos, first_tick: int) -> list[Json]:
        found = []
        for name, drive in egos.items():
            if drive != own:
                ticks = attempt.log.ticks[first_tick:] if (attempt := self._attempt(drive)) else []
                found.append(
                    {"name": name, "route": drive[0], "first_tick": first_tick, "poses": poses(ticks)}
                )
        return found
