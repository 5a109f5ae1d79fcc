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

from driveagent_ros.agent.templates import template_digests
from driveagent_ros.core.credentials import redact, secrets_in
from driveagent_ros.core.digests import DATA, script_digests
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import sync, write_json
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness import manifest
from driveagent_ros.harness.workers.events import Fault, Job, Ready
from driveagent_ros.policies.dependencies import plugin_digests, weight_digests
from driveagent_ros.runlog.caveats import Caveat, Drive, by_route, caveats
from driveagent_ros.runlog.conditions import conditions
from driveagent_ros.runlog.paths import FAULTS, SO_FAR, route_dir
from driveagent_ros.runlog.reader import RunFolder, read_ending
from driveagent_ros.runlog.schema import Ending, Unscored
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scoring import results
from driveagent_ros.scoring.rules import RULES

Json = dict[str, Any]
LOCK = "run.lock"
# All that a kill can leave before `run.json` is there.
DEBRIS = {LOCK, "run.partial"}
# `results.json` grows with the run, so it is rewritten no more often than this many times its own cost.
REWRITE_PAUSES = 50


class RunStore:
    """A route is finished once its `route.json` is there. The rest can be rebuilt from those."""

    def __init__(self, settings: Settings, routes: Sequence[RouteSpec], team: Json | None = None) -> None:
        """`team` holds what else shapes a run of several egos."""
        self.settings = settings
        drives = itertools.product(routes, range(settings.repetitions))
        self.jobs = [Job(index, *drive) for index, drive in enumerate(drives)]
        self.run = manifest.describe(settings, routes, team)
        self._versions = self.run.versions
        self._secrets = secrets_in(settings.model_dump(mode="json"))
        self.finished: dict[int, Ending] = {}
        self.unscored: dict[int, str] = {}
        """By job, the fault that has left it with no score."""
        self._has_worker = False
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
        """Those that faults have spoilt before come last, so that they cannot hold up the rest."""
        jobs = [job for job in self.jobs if job.index not in self.finished]
        return sorted(jobs, key=lambda job: job.index in self.unscored)

    @property
    def records(self) -> list[Json]:
        return [self.finished[index].record.as_written() for index in sorted(self.finished)]

    @property
    def caveats(self) -> list[Caveat]:
        faults = {self._drive(index): cause for index, cause in sorted(self.unscored.items())}
        return caveats(self.run, self._endings, faults)

    def open(self, ready: Ready) -> None:
        """Called for each start of each worker: all must be alike."""
        if self._is_open:
            manifest.check_worker(self.run, ready, self.folder)
            # A plug-in may itself write a data file that it reads, so those are compared once a command.
            digests = ready.profile.sha256.items()
            now = {name: each for name, each in digests if not (self._has_worker and name.startswith(DATA))}
            manifest.check_files(self.run.driver_sha256, now, self.folder)
        else:
            self.run = manifest.with_worker(self.run, ready)
            self._write()
        self._is_open = self._has_worker = True

    def redact(self, text: str) -> str:
        return redact(text, self._secrets)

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
        self.finished[job.index] = Ending.model_validate(summary)
        self.unscored.pop(job.index, None)
        is_new_version = self._versions not in [self.run.versions, *self.run.later_versions]
        if is_new_version:
            self.run.later_versions.append(self._versions)
        if is_new_version or time.monotonic() >= self._rewrite_at_s:
            self._write()

    def leave_unscored(self, job: Job, cause: str) -> None:
        """Its logs stay until it is driven again."""
        self.unscored[job.index] = self.redact(cause)

    def log_fault(self, worker: int, job: Job | None, fault: Fault) -> None:
        self.faults += 1
        now = datetime.now().astimezone()
        logs = f"logs/fault_{now:%Y-%m-%d_%H-%M-%S}_{self.faults}"
        self._save_logs(self.folder / logs, fault.logs)
        line: Json = {
            "time": now.isoformat(timespec="seconds"),
            "worker": worker,
            "cause": self.redact(fault.cause),
        }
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
        return (
            self._was_empty and not (self.faults or self.unscored) and not any(self.folder.glob("routes/*"))
        )

    def close(self, write: bool = True) -> None:
        """A run that drove nothing leaves nothing, so the command can be mended and given again."""
        try:
            if self._is_blank:
                self._clear()
            elif self._is_open and write:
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

    def _drive(self, index: int) -> Drive:
        return self.jobs[index].route.id, self.jobs[index].repetition

    @property
    def _endings(self) -> dict[Drive, Ending]:
        return {self._drive(index): ending for index, ending in sorted(self.finished.items())}

    def _resume(self) -> None:
        saved = RunFolder(self.folder).run
        manifest.check_same(saved, self.run, self.folder)
        # Workers check again. This is for a run that has no route left, and so starts none.
        driver = plugin_digests(self.settings) | weight_digests(self.settings, saved.policy)
        driver |= template_digests(self.settings.prompt) if self.settings.prompt else {}
        driver |= script_digests(self.settings.agent) if self.settings.agent else {}
        manifest.check_files(saved.driver_sha256, {} if self.settings.ray else driver, self.folder)
        if (self.folder / "results.json").exists() and not (self.folder / "routes").is_dir():
            raise InputError(
                f"{self.folder} has results but no routes folder, and results are never overwritten. "
                "Put it back, or choose a new --out."
            )
        causes = {(each.route, each.repetition): each.cause for each in saved.unscored}
        for job in self.jobs:
            try:
                ending = read_ending(self._dir(job))
            except InputError as error:
                raise InputError(f"{error} Delete its folder to drive that route again.") from error
            if ending and not ending.fault:
                self.finished[job.index] = ending
            elif cause := ending.fault if ending else causes.get(self._drive(job.index)):
                self.unscored[job.index] = cause
        self.run, self._is_open = saved, True

    def _write(self) -> None:
        started_s = time.monotonic()
        unscored = [
            Unscored(route=self.jobs[index].route.id, repetition=self.jobs[index].repetition, cause=cause)
            for index, cause in sorted(self.unscored.items())
        ]
        self.run = self.run.model_copy(update={"departures": self._departures(), "unscored": unscored})
        written = self.run.model_dump(mode="json", exclude=set() if self.run.team else {"team"})
        write_json(self.folder / "run.json", written, durable=True)
        (self.folder / "routes").mkdir(exist_ok=True)
        by_the_rules, rules = not self.run.departures, RULES[self.run.rules]
        whole = results.results_file(self.records, len(self.jobs), self.run.sensors, by_the_rules, rules)
        # So that they travel with a copy of this one file.
        whole |= {"caveats": [caveat.text for caveat in self.caveats], "rules": rules.name}
        whole["conditions"] = conditions(self.run)
        write_json(self.folder / "results.json", whole, durable=True)
        cost_s = time.monotonic() - started_s
        self._rewrite_at_s = started_s + cost_s * REWRITE_PAUSES

    def _departures(self) -> list[str]:
        found = manifest.departures(self.settings, (job.route for job in self.jobs))
        if self.run.later_versions:
            found.append("Some routes were driven with other versions of the software, which run.json lists.")
        endings = self._endings.items()
        return found + by_route((drive, text) for drive, ending in endings for text in ending.off_the_rules)

    def _save_logs(self, folder: Path, logs: dict[str, str]) -> None:
        for name, text in logs.items():
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / Path(name).name).open("a", encoding="utf-8") as log:
                log.write(self.redact(text))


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
