"""Audits a whole run: it reads each drive's text, judges it, and saves the findings beside the logs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from driveagent_ros.audit import words
from driveagent_ros.audit.drive_audit import audit_drive, texts_of
from driveagent_ros.audit.logged_drive import logged_drive
from driveagent_ros.audit.reader import Reader, load_reader
from driveagent_ros.audit.safety import Safety, safety_of
from driveagent_ros.audit.surroundings import Surroundings
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.runlog.audit_schema import DriveAudit
from driveagent_ros.runlog.paths import ACTORS, AUDIT, route_dir
from driveagent_ros.runlog.reader import RouteLog, RunFolder, read
from driveagent_ros.runlog.writer import write


@dataclass(frozen=True)
class AuditOptions:
    judge: str | None = None
    judge_model: str | None = None
    counterfactuals: int = 0
    """The most that are tried in each drive."""
    without_tools: bool = False
    carla: str | None = None


@dataclass(frozen=True)
class AuditedDrive:
    log: RouteLog
    safety: Safety
    audit: DriveAudit


def drives_to_audit(folder: RunFolder) -> list[tuple[str, int]]:
    """Those that have a score, and a scene in their logs."""
    drives = [drive for drive in folder.summaries if (route_dir(folder.path, *drive) / ACTORS).exists()]
    if not drives:
        why = "were logged without their scenes, as by release 0.1.0. Drive them again into a new folder"
        raise InputError(
            f"The drives in {folder.path} {why}."
            if folder.summaries
            else f"{folder.path} has no scored drive."
        )
    return drives


def audit_run(folder: RunFolder, options: AuditOptions) -> Iterator[AuditedDrive]:
    drives = drives_to_audit(folder)
    # A driver with no text needs no reader.
    reader: Callable[[], Reader] = cache(lambda: load_reader(options.judge, options.judge_model))
    with ExitStack() as exits:
        asker = None
        if options.counterfactuals or options.without_tools:
            from driveagent_ros.harness.counterfactuals import questioner  # It brings carla and every policy.

            asker = exits.enter_context(questioner(folder, options.carla))
        for name in drives:
            if not (drive := logged_drive(folder, folder.route(*name))):
                continue
            around, safety, texts = Surroundings(drive), safety_of(drive), texts_of(drive)
            readings = reader().read(list(texts.values())) if texts else []
            if options.judge and readings and not any(each.is_read for text in readings for each in text):
                raise RunError(
                    f"The judge read no sentence of route {drive.log.id}: no answer was the JSON asked for."
                )
            said = words.judge(around, dict(zip(texts, readings, strict=True)))
            audit = audit_drive(around, safety, said, reader().name if texts else "")
            # Asking again is slow, so an audit that does not ask keeps the last answers.
            last = _last_audit(drive.log.folder / AUDIT)
            if asker and options.counterfactuals:
                audit = audit.with_more(*asker.without_causes(around, said, options.counterfactuals))
            elif last:
                audit = audit.with_more(*last.asked_again("counterfactual"))
            if asker and options.without_tools:
                audit = audit.with_more(*asker.without_tools(around))
            elif last:
                audit = audit.with_more(*last.asked_again("tool call"))
            _save(drive.log.folder / AUDIT, audit)
            yield AuditedDrive(drive.log, safety, audit)


def _last_audit(path: Path) -> DriveAudit | None:
    """None if there is none, or if it is damaged, which a new audit mends."""
    with suppress(InputError):
        return read(DriveAudit, path)
    return None


def _save(path: Path, audit: DriveAudit) -> None:
    try:
        write(path, audit)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
