"""An output folder that one command at a time writes in, and that a later one goes on with."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from driveagent_ros.core.credentials import redact
from driveagent_ros.core.documents import parse_json
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import read_limited
from driveagent_ros.core.run_folder import write_json


@contextmanager
def claimed(folder: Path, manifest: str, what: str) -> Iterator[bool]:
    """Yields whether the work has been begun. The system frees the folder however the command ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(
                f"Another command is using {folder}. Wait for it, or choose a new --out."
            ) from error
        names = {path.name for path in folder.iterdir() if path.suffix != ".partial"}
        if names and manifest not in names:
            raise InputError(f"{folder} holds files, and is no {what}. Choose a new --out.")
        yield bool(names)
    finally:
        os.close(descriptor)


def begin_or_match(path: Path, wanted: dict[str, Any]) -> None:
    """Saves what the work is, or checks that it is the one that was begun."""
    if not path.exists():
        write_json(path, wanted, durable=True)
        return
    saved = parse_json(read_limited(path, "file"), path)
    if name := _first_difference(saved, wanted):
        raise InputError(
            f"{path.parent} was begun with another {name}. Go on with the same, or choose a new --out."
        )


def _first_difference(saved: Any, wanted: dict[str, Any]) -> str | None:
    """What an earlier release did not record is no difference, and nor is what only it recorded."""
    if not isinstance(saved, dict):
        return next(iter(wanted), None)
    for name, value in wanted.items():
        before = saved.get(name, value)
        if isinstance(value, dict) and isinstance(before, dict):
            if inner := _first_difference(before, value):
                return f"{name}.{inner}"
        elif (redact(before) if isinstance(before, str) else before) != value:
            return name
    return None


def whole_lines(path: Path) -> list[str]:
    """Of a log that is added to. Half a line, left by a kill, is cut off the file."""
    if not path.exists():
        return []
    whole, _, _ = path.read_bytes().rpartition(b"\n")
    os.truncate(path, len(whole) + bool(whole))
    return whole.decode().split("\n") if whole else []
