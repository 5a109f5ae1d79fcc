"""The run folder as a whole: who may write it, what is finished, and what is still to drive."""

import fcntl
import itertools
import json
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.run_folder import FAULTS, SO_FAR, route_dir, sync, write_json
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness import manifest
from driveagent_ros.harness.news import Fault, Job, Ready
from driveagent_ros.harness.recorder import fault_summary
from driveagent_ros.report.folder import RunFolder, read_ending
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scoring import results
from driveagent_ros.scoring.result_file import SIMULATOR_FAULT
from driveagent_ros.scoring.rules import RULES

Json = dict[str, Any]
LOCK = "run.lock"
# All that a kill can leave before `run.json` is there.
DEBRIS = {LOCK, "run.partial"}
# `results.json` grows with the run, so it is rewritten no more often than this many times its own cost.
REWRITE_PAUSES = 50
KEPT = ("id", "record", "notes", "stopped_by", "wall_by_part_s")


class Store:
    """A route is finished once its `route.json` is there. The rest can be rebuilt from those."""

    def __init__(self, settings: Settings, routes: Sequence[RouteSpec], team: Json | None = None) -> None:
        """`team` holds what else shapes a run of several egos."""
        self.settings = settings
        drives = itertools.product(routes, range(settings.repetitions))
        self.jobs = [Job(index, *drive) for index, drive in enumerate(drives)]
        self.run: Json = manifest.describe(settings, routes) | ({"team": team} if team else {})
        self._versions = self.run["versions"]
        self.finished: dict[int, Json] = {}
        self.faults = 0
        self._is_open = False
        self._rewrite_at_s = 0.0
        self.folder, self._made = _make(settings.out)
        self._lock = _lock(self.folder)
        self._was_empty = {path.name for path in self.folder.iterdir()} <= DEBRIS
        try:
            if (self.folder / "run.json").exists():
                self._resume()
        except BaseException:
            os.close(self._lock)
            raise

    @property
    def pending(self) -> list[Job]:
        return [job for job in self.jobs if job.index not in self.finished]

    @property
    def records(self) -> list[Json]:
        return [self.finished[index]["record"] for index in sorted(self.finished)]

    @property
    def lost(self) -> list[Job]:
        endings = sorted(self.finished.items())
        return [self.jobs[n] for n, ending in endings if ending["record"]["status"] == SIMULATOR_FAULT]

    @property
    def notes(self) -> list[str]:
        """What a reader of the scores should know."""
        endings = sorted(self.finished.items())
        return [f"Route {self.jobs[n].name}: {note}" for n, ending in endings for note in ending["notes"]]

    def open(self, ready: Ready) -> None:
        """Called for each start of each worker: all must be alike."""
        if self._is_open:
            manifest.check_crew(self.run, ready, self.folder)
            if self._versions not in [self.run["versions"], *self.run.get("later_versions", [])]:
                self.run.setdefault("later_versions", []).append(self._versions)
        else:
            self.run |= manifest.crew(ready)
            self._write()
            self._is_open = True

    def prepare(self, job: Job) -> Path:
        """An empty folder for an attempt."""
        self.discard(job)
        self._dir(job).mkdir(parents=True)
        return self._dir(job)

    def discard(self, job: Job) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._dir(job))

    def commit(self, job: Job, summary: Json) -> None:
        folder = self._dir(job)
        (folder / SO_FAR).unlink(missing_ok=True)
        for path in [*folder.rglob("*"), folder.parent]:
            sync(path)
        write_json(folder / "route.json", summary, durable=True)
        self.finished[job.index] = {name: summary[name] for name in KEPT}
        if time.monotonic() >= self._rewrite_at_s:
            self._write()

    def give_up(self, job: Job, fault: Fault) -> None:
        folder = self.prepare(job)
        for name in ("decisions.jsonl", "ticks.jsonl"):
            (folder / name).touch()
        self.commit(job, fault_summary(job, RULES[self.settings.rules_name], fault))

    def log_fault(self, worker: int, job: Job | None, fault: Fault) -> None:
        self.faults += 1
        now = datetime.now().astimezone()
        logs = f"logs/fault_{now:%Y-%m-%d_%H-%M-%S}_{self.faults}"
        self._save_logs(self.folder / logs, fault.logs)
        line: Json = {"time": now.isoformat(timespec="seconds"), "worker": worker, "cause": fault.cause}
        line |= {"route": job.route.id, "repetition": job.repetition, "attempt": job.attempt} if job else {}
        with (self.folder / FAULTS).open("a", encoding="utf-8") as log:
            log.write(json.dumps(line | {"logs": logs if fault.logs else None}) + "\n")

    def save_logs(self, worker: int, logs: dict[str, str]) -> None:
        if self._is_open:
            self._save_logs(self.folder / "logs" / (f"worker_{worker}" if worker else ""), logs)

    @property
    def has_begun(self) -> bool:
        return self._is_open and not self._is_blank

    @property
    def _is_blank(self) -> bool:
        return self._was_empty and not self.faults and not any(self.folder.glob("routes/*"))

    def close(self) -> None:
        """A run that drove nothing leaves nothing, so the command can be mended and given again."""
        try:
            if self._is_blank:
                self._clear()
            elif self._is_open:
                self._write()
        finally:
            os.close(self._lock)

    def _clear(self) -> None:
        for name in ("routes", "logs"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        for name in ("results.json", "run.json", *DEBRIS):
            (self.folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            for folder in self._made:
                folder.rmdir()

    def _dir(self, job: Job) -> Path:
        return route_dir(self.folder, job.route.id, job.repetition)

    def _resume(self) -> None:
        RunFolder(self.folder)  # It refuses a run.json that is damaged, or of a later format.
        saved = json.loads((self.folder / "run.json").read_bytes())
        manifest.check_same(saved, self.run, self.folder)
        if (self.folder / "results.json").exists() and not (self.folder / "routes").is_dir():
            raise InputError(
                f"{self.folder} has results but no routes folder, and results are never overwritten. "
                "Put it back, or choose a new --out."
            )
        for job in self.jobs:
            try:
                is_finished = read_ending(self._dir(job))
            except InputError as error:
                raise InputError(f"{error} Delete its folder to drive that route again.") from error
            if is_finished:
                summary = json.loads((self._dir(job) / "route.json").read_bytes())
                self.finished[job.index] = {name: summary.get(name) for name in KEPT}
        self.run, self._is_open = saved, True

    def _write(self) -> None:
        started_s = time.monotonic()
        stops = [
            f"Route {self.jobs[index].name} was ended by {ending['stopped_by']}."
            for index, ending in sorted(self.finished.items())
            if ending["stopped_by"]
        ]
        lost = [f"Route {job.name} was lost to simulator faults." for job in self.lost]
        self.run["departures"] = [*manifest.departures(self.settings), *stops, *lost]
        write_json(self.folder / "run.json", self.run, durable=True)
        (self.folder / "routes").mkdir(exist_ok=True)
        by_the_rules, rules = not self.run["departures"], RULES[self.settings.rules_name]
        whole = results.results_file(self.records, len(self.jobs), self.run["sensors"], by_the_rules, rules)
        write_json(self.folder / "results.json", whole, durable=True)
        cost_s = time.monotonic() - started_s
        self._rewrite_at_s = started_s + cost_s * REWRITE_PAUSES

    @staticmethod
    def _save_logs(folder: Path, logs: dict[str, str]) -> None:
        for name, text in logs.items():
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / Path(name).name).open("a", encoding="utf-8") as log:
                log.write(text)


def _make(out: Path | None) -> tuple[Path, list[Path]]:
    """The run folder, and the folders that were made for it, innermost first."""
    stem = f"runs/{datetime.now():%Y-%m-%d_%H-%M-%S}"
    for folder in [out] if out else (Path(f"{stem}_{n}" if n > 1 else stem) for n in itertools.count(1)):
        made = [path for path in (folder, *folder.parents) if not path.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=bool(out))
        except OSError as error:
            if out or not folder.is_dir():
                raise InputError(f"Cannot make the run folder {folder}: {error.strerror}.") from error
            continue
        names = {path.name for path in folder.iterdir()}
        if "run.json" not in names and names - DEBRIS - ({"logs", FAULTS} if LOCK in names else set()):
            raise InputError(
                f"--out {out} holds files that are not a run's, and they are never overwritten. "
                "Choose a new folder."
            )
        return folder, made
    raise AssertionError


def _lock(folder: Path) -> int:
    """The system frees it when the run ends, however that happens."""
    try:
        descriptor = os.open(folder / LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise InputError(f"Cannot write in the run folder {folder}: {error.strerror}.") from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        os.close(descriptor)
        raise InputError(f"Another run is using {folder}. Wait for it, or choose a new --out.") from error
    return descriptor
