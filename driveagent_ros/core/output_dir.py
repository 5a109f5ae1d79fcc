"""An output folder that one command at a time writes in, and that a later command can resume."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from driveagent_ros.core.credentials import redact
from driveagent_ros.core.documents import parse_json
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import read_limited, write_json


class OutputDir:
    """Makes and locks the folder. The system frees the lock however the command ends.

    `manifest` is the file that marks the folder as holding a `what`, such as a run or a dataset. Without it
    the folder must be empty, but for `leftovers` of a command that failed before it wrote its manifest.
    """

    def __init__(self, path: Path, manifest: str, what: str, leftovers: Collection[str] = ()) -> None:
        self.path, self.manifest = path, path / manifest
        self._made = [folder for folder in (path, *path.parents) if not folder.exists()]
        self._lock_file = self.manifest.with_suffix(".lock")
        try:
            path.mkdir(parents=True, exist_ok=True)
            names = {each.name for each in path.iterdir() if each.suffix != ".partial"}
            self.was_empty = names <= {self._lock_file.name}
            ours = {self._lock_file.name, *leftovers} if self._lock_file.name in names else set()
            if manifest not in names and names - ours:
                raise InputError(
                    f"{path} holds files, and is not a{'n' * (what[0] in 'aeiou')} {what}'s folder. "
                    "They are never overwritten. Choose a new --out."
                )
            self._lock = FileLock(self._lock_file, blocking=False, thread_local=False)
            self._lock.acquire()
        except Timeout as error:
            raise InputError(
                f"Another command is using {path}. Wait for it, or choose a new --out."
            ) from error
        except OSError as error:
            raise InputError(f"Cannot write in the folder {path}: {error.strerror}.") from error

    def __enter__(self) -> "OutputDir":
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        self._lock.release()

    def remove_if_empty(self) -> None:
        """Removes the folder if it is empty, with the parents that were made for it."""
        with suppress(OSError):
            if set(self.path.iterdir()) <= {self._lock_file}:
                self._lock_file.unlink(missing_ok=True)
            for folder in self._made:
                folder.rmdir()

    def begin_or_match(self, wanted: dict[str, Any], may_grow: bool = False) -> None:
        """Saves the manifest, or checks that it describes the work that was begun.

        With `may_grow`, a field that the saving release did not record is no difference.
        """
        if not self.manifest.exists():
            write_json(self.manifest, wanted, durable=True)
            return
        saved = parse_json(read_limited(self.manifest, "file"), self.manifest)
        if name := _first_difference(saved if isinstance(saved, dict) else {}, wanted, may_grow):
            raise InputError(
                f"{self.path} was begun with another {name}. Go on with the same, or choose a new --out."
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
    """The complete lines of a log. Half a line, left by a kill, is cut off the file."""
    if not path.exists():
        return []
    whole, _, _ = path.read_bytes().rpartition(b"\n")
    os.truncate(path, len(whole) + bool(whole))
    return whole.decode().split("\n") if whole else []
