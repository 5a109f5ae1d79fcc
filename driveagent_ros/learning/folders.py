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


def begin_or_match(path: Path, wanted: dict[str, Any], may_grow: bool = False) -> None:
    """Saves what the work is, or checks that it is the one that was begun.

    With `may_grow`, a field that the saving release did not record is no difference.
    """
    if not path.exists():
        write_json(path, wanted, durable=True)
        return
    saved = parse_json(read_limited(path, "file"), path)
    if name := _first_difference(saved if isinstance(saved, dict) else {}, wanted, may_grow):
        raise InputError(
            f"{path.parent} was begun with another {name}. Go on with the same, or choose a new --out."
        )


def _first_difference(saved: dict[str, Any], wanted: dict[str, Any], may_grow: bool) -> str | None:
    for name, value in wanted.items():
        before = saved.get(name, value if may_grow else None)
        if isinstance(value, dict) and isinstance(before, dict):
            if inner := _first_difference(before, value, may_grow):
                return f"{name}.{inner}"
            if before != value and not may_grow:
                return name
        elif before != value and not (isinstance(before, str) and redact(before) == value):
            return name
    return None


def whole_lines(path: Path) -> list[str]:
    """Of a log that is added to. Half a line, left by a kill, is cut off the file."""
    if not path.exists():
        return []
    whole, _, _ = path.read_bytes().rpartition(b"\n")
    os.truncate(path, len(whole) + bool(whole))
    return whole.decode().split("\n") if whole else []
