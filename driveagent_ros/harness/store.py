"""Writes the run folder as a whole, and knows which jobs are finished and which are still to drive."""

import itertools
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from driveagent_ros.agent.templates import template_digests
from driveagent_ros.core.credentials import redact, secrets_in
from driveagent_ros.core.data_files import OWN_OUTPUT, PREFIX, current_digests
from driveagent_ros.core.digests import script_digests
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import sync, write_json
from driveagent_ros.core.output_dir import OutputDir
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.vehicle import LINCOLN
from driveagent_ros.episode.job import Job, JobResult
from driveagent_ros.harness import manifest
from driveagent_ros.harness.transport import Workload
from driveagent_ros.harness.workers.events import Fault, Ready
from driveagent_ros.policies.digests import plugin_digests, weight_digests
from driveagent_ros.runlog.caveats import Caveat, Drive, by_route, caveats
from driveagent_ros.runlog.conditions import conditions
from driveagent_ros.runlog.paths import FAULTS, RESULTS, ROUTE, RUN, SO_FAR, route_dir
from driveagent_ros.runlog.reader import RunFolder, read_summary
from driveagent_ros.runlog.schema import FaultLine, RouteSummary, RunManifest, Unscored
from driveagent_ros.runlog.writer import append, write
from driveagent_ros.scoring import results
from driveagent_ros.scoring.rules import rules_named

Json = dict[str, Any]
# `results.json` grows with the run, so it is rewritten no more often than this many times its own cost.
REWRITE_PAUSES = 50


class RunStore:
    """The state of a run folder.

    A drive is finished once its `route.json` is there, and the rest is rebuilt from those.
    """

    def __init__(self, settings: Settings, jobs: Sequence[Job], team: Json | None = None) -> None:
        """`team` holds what else shapes a run of several egos."""
        self.settings, self.jobs = settings, jobs
        self.drives: dict[int, Drive] = {
            e.index: (e.route.id, job.repetition) for job in jobs for e in job.egos
        }
        self._routes = list({ego.route.id: ego.route for job in jobs for ego in job.egos}.values())
        self.run = self._describe(team)
        self._versions = self.run.versions
        self._secrets = secrets_in(settings.model_dump(mode="json"))
        self.finished: dict[int, RouteSummary] = {}
        self.unscored: dict[int, str] = {}
        """By a drive's index, the fault that has left it with no score."""
        self.faults = 0
        self._is_open = False
        self._rewrite_at_s = 0.0
        self._output = (
            OutputDir(settings.out, RUN, "run", ("logs", FAULTS)) if settings.out else _new_output()
        )
        self.folder = self._output.path
        try:
            if self._output.manifest.exists():
                self._resume()
        except BaseException:
            self._output.close()
            raise

    @property
    def workload(self) -> Workload:
        return Workload(self.settings, tuple(sorted({job.town for job in self.pending})))

    @property
    def pending(self) -> list[Job]:
        """The jobs still to drive. Those that had a fault come last, so that they cannot hold up the rest."""
        jobs = [job for job in self.jobs if not self.is_finished(job)]
        return sorted(jobs, key=lambda job: job.egos[0].index in self.unscored)

    @property
    def records(self) -> list[Json]:
        return [self.finished[index].record.as_written() for index in sorted(self.finished)]

    @property
    def caveats(self) -> list[Caveat]:
        faults = {self.drives[index]: cause for index, cause in sorted(self.unscored.items())}
        return caveats(self.run, self._summaries, faults)

    @property
    def has_begun(self) -> bool:
        return self._is_open and not self._is_blank

    def is_finished(self, job: Job) -> bool:
        return all(ego.index in self.finished for ego in job.egos)

    def open(self, ready: Ready) -> None:
        """Records a worker that has started, and refuses one that differs from the first."""
        if self._is_open:
            manifest.check_worker(self.run, ready, self.folder)
            data = {name: digest for name, digest in ready.profile.sha256.items() if name.startswith(PREFIX)}
            code = {name: digest for name, digest in ready.profile.sha256.items() if name not in data}
            manifest.check_files(self.run.driver_sha256, code, self.folder)
            self._note_data_files(data)
        else:
            self.run = manifest.with_worker(self.run, ready)
            self._write()
        self._is_open = True

    def redact(self, text: str) -> str:
        return redact(text, self._secrets)

    def prepare(self, job: Job) -> Job:
        """Empties the job's folders for an attempt, and returns the job to send."""
        self.discard(job)
        for ego in job.egos:
            self._dir(ego.index).mkdir(parents=True)
        return job

    def discard(self, job: Job) -> None:
        for ego in job.egos:
            self.finished.pop(ego.index, None)
            with suppress(FileNotFoundError):
                shutil.rmtree(self._dir(ego.index))

    def commit(self, job: Job, result: JobResult) -> None:
        self._note_driver(result)
        has_news = self._note_data_files(result.data_files)
        for index, summary in result.summaries.items():
            folder = self._dir(index)
            (folder / SO_FAR).unlink(missing_ok=True)
            for path in [*folder.rglob("*"), folder.parent]:
                sync(path)
            write(folder / ROUTE, summary, durable=True)
            self.finished[index] = summary
            self.unscored.pop(index, None)
        if self._versions not in [self.run.versions, *self.run.later_versions]:
            self.run.later_versions.append(self._versions)
            has_news = True
        if has_news or time.monotonic() >= self._rewrite_at_s:
            self._write()

    def leave_unscored(self, job: Job, cause: str) -> None:
        """Records that a fault left the job with no score. Its logs stay until it is driven again."""
        self.unscored |= {ego.index: self.redact(cause) for ego in job.egos}

    def log_fault(self, worker: int, job: Job | None, fault: Fault) -> None:
        self.faults += 1
        now = datetime.now().astimezone()
        logs = f"logs/fault_{now:%Y-%m-%d_%H-%M-%S}_{self.faults}"
        self._save_logs(self.folder / logs, fault.logs)
        spoilt: Json = {}
        if job:
            spoilt = {"route": job.egos[0].route.id, "repetition": job.repetition, "attempt": job.attempt}
        line = FaultLine(
            time=now.isoformat(timespec="seconds"),
            worker=worker,
            cause=self.redact(fault.cause),
            logs=logs if fault.logs else None,
            **spoilt,
        )
        append(self.folder / FAULTS, line)

    def save_logs(self, worker: int, logs: dict[str, str]) -> None:
        if self._is_open:
            self._save_logs(self.folder / "logs" / (f"worker_{worker}" if worker else ""), logs)

    def conclude(self) -> None:
        """Called once no job is left to try."""

    def close(self, save: bool = True) -> None:
        """Saves and unlocks the folder.

        If nothing was driven it is removed, so the command can be given again.
        """
        with self._output:
            if self._is_blank:
                for name in ("routes", "logs"):
                    shutil.rmtree(self.folder / name, ignore_errors=True)
                for path in (self.folder / RESULTS, self.folder / RUN, *self.folder.glob("*.partial")):
                    path.unlink(missing_ok=True)
                self._output.remove_if_empty()
            elif self._is_open and save:
                self._write()

    @property
    def _is_blank(self) -> bool:
        has_logs = self.faults or self.unscored or any(self.folder.glob("routes/*"))
        return self._output.was_empty and not has_logs

    @property
    def _summaries(self) -> dict[Drive, RouteSummary]:
        return {self.drives[index]: summary for index, summary in sorted(self.finished.items())}

    def _describe(self, team: Json | None) -> RunManifest:
        return manifest.describe(self.settings, self._routes, team)

    def _dir(self, index: int) -> Path:
        return route_dir(self.folder, *self.drives[index])

    def _note_driver(self, result: JobResult) -> None:
        """Records what only a drive shows of its driver at once, so that no score is stored without it."""
        stored = self.run.sensors, self.run.privileged, self.run.replaced_nodes
        shown = (
            list(self.run.sensors if result.sensors is None else result.sensors),
            list(dict.fromkeys([*self.run.privileged, *result.privileged_sensors])),
            sorted({*self.run.replaced_nodes, *result.replaced_nodes}),
        )
        if shown != stored:
            self.run.sensors[:], self.run.privileged[:], self.run.replaced_nodes[:] = shown
            self._write()

    def _note_data_files(self, digests: Mapping[str, str]) -> bool:
        """Records data files' digests, and returns whether any is new.

        Only a plug-in's own output may change.
        """
        known, changed = self.run.driver_sha256, self.run.changed_files
        new = {
            name: digest for name, digest in digests.items() if known.get(name) not in (digest, OWN_OUTPUT)
        }
        for name, digest in new.items():
            if digest == OWN_OUTPUT:
                changed[:] = [other for other in changed if other != name]
            elif name in known and name not in changed:
                changed.append(name)
        known.update(new)
        return bool(new)

    def _resume(self) -> None:
        saved = RunFolder(self.folder).run
        manifest.check_same(saved, self.run, self.folder)
        # Workers check again. This is for a run that has no route left, and so starts none.
        driver = plugin_digests(self.settings) | weight_digests(self.settings, saved.policy)
        driver |= template_digests(self.settings.prompt) if self.settings.prompt else {}
        driver |= script_digests(self.settings.agent) if self.settings.agent else {}
        driver |= current_digests(saved.driver_sha256)
        manifest.check_files(saved.driver_sha256, {} if self.settings.ray else driver, self.folder)
        if (self.folder / RESULTS).exists() and not (self.folder / "routes").is_dir():
            raise InputError(
                f"{self.folder} has results but no routes folder, and results are never overwritten. "
                "Put it back, or choose a new --out."
            )
        causes = {(each.route, each.repetition): each.cause for each in saved.unscored}
        for index, drive in self.drives.items():
            try:
                summary = read_summary(self._dir(index))
            except InputError as error:
                raise InputError(f"{error} Delete its folder to drive that route again.") from error
            if summary and not summary.fault:
                self.finished[index] = summary
            elif cause := summary.fault if summary else causes.get(drive):
                self.unscored[index] = cause
        self.run, self._is_open = saved, True

    def _write(self) -> None:
        started_s = time.monotonic()
        unscored = [
            Unscored(route=self.drives[index][0], repetition=self.drives[index][1], cause=cause)
            for index, cause in sorted(self.unscored.items())
        ]
        overridden = manifest.overridden(self.settings, self._routes)
        self.run = self.run.model_copy(
            update={"departures": self._departures(), "unscored": unscored, "overridden": overridden}
        )
        absent = {name for name in ("team", "search", "overridden") if not getattr(self.run, name)}
        written = self.run.model_dump(mode="json", exclude=absent)
        write_json(self.folder / RUN, written, durable=True)
        (self.folder / "routes").mkdir(exist_ok=True)
        by_the_rules, rules = not self.run.departures, rules_named(self.run.rules)
        whole = results.results_file(self.records, len(self.drives), self.run.sensors, by_the_rules, rules)
        # So that they travel with a copy of this one file.
        whole |= {"caveats": [caveat.text for caveat in self.caveats], "rules": rules.name}
        whole["conditions"] = conditions(self.run)
        write_json(self.folder / RESULTS, whole, durable=True)
        cost_s = time.monotonic() - started_s
        self._rewrite_at_s = started_s + cost_s * REWRITE_PAUSES

    def _departures(self) -> list[str]:
        found = manifest.departures(self.settings, self._routes, bool(self.run.search))
        if self.run.rig.vehicle != LINCOLN:
            found.append(f"The ego is {self.run.rig.vehicle}, and not the benchmarks' {LINCOLN}.")
        if self.run.later_versions:
            found.append("Some routes were driven with other versions of the software, which run.json lists.")
        found += [f"The {name} changed during the run." for name in self.run.changed_files]
        summaries = self._summaries.items()
        return found + by_route(
            (drive, text) for drive, summary in summaries for text in summary.all_departures
        )

    def _save_logs(self, folder: Path, logs: dict[str, str]) -> None:
        for name, text in logs.items():
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / Path(name).name).open("a", encoding="utf-8") as log:
                log.write(self.redact(text))


def _new_output() -> OutputDir:
    """A folder under `runs/`, named for the time, with a number if another command has taken that second."""
    stem = f"runs/{datetime.now():%Y-%m-%d_%H-%M-%S}"
    for number in itertools.count(1):
        if not (folder := Path(f"{stem}_{number}" if number > 1 else stem)).exists():
            try:
                return OutputDir(folder, RUN, "run")
            except InputError:
                if not folder.is_dir():
                    raise
    raise AssertionError
