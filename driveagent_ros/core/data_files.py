"""Notes the data files that a user's plug-in reads, so that a resumed run can tell a change."""

import functools
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from driveagent_ros.core.digests import PACKAGE, SYSTEM_FOLDERS, file_digest
from driveagent_ros.core.errors import InputError, is_library

PREFIX = "data file "
OWN_OUTPUT = ""
"""In place of the digest of a file that the plug-in writes, which is then not compared."""
CODE_SUFFIXES = (".py", ".pyc", ".so")
_thread = threading.local()


class DataFileTracker:
    def __init__(self) -> None:
        self._stamps: dict[Path, tuple[int, int] | None] = {}
        self._changes: dict[str, str] = {}

    @contextmanager
    def tracking(self) -> Iterator[None]:
        """Sees the files that Python opens on this thread meanwhile."""
        _install_hook()
        _thread.opened = opened = dict[str, bool]()
        try:
            yield
        finally:
            _thread.opened = None
            for name, is_written in opened.items():
                with suppress(OSError, InputError):
                    self._note(Path(name).absolute(), is_written)

    def take_changes(self) -> dict[str, str]:
        """The digests that are new since the last call, by a name that holds the file's path."""
        changes, self._changes = self._changes, {}
        return changes

    def _note(self, path: Path, is_written: bool) -> None:
        was_read = path in self._stamps
        if (was_read and self._stamps[path] is None) or not _is_users_data(path):
            return
        if is_written:
            self._stamps[path] = None
            if was_read:
                self._changes[f"{PREFIX}{path}"] = OWN_OUTPUT
            return
        stat = path.stat()
        if self._stamps.get(path) != (stamp := (stat.st_mtime_ns, stat.st_size)):
            self._stamps[path], self._changes[f"{PREFIX}{path}"] = stamp, file_digest(path)


def current_digests(recorded: Mapping[str, str]) -> dict[str, str]:
    """The present digests of the recorded data files that still exist."""
    paths = {name: Path(name.removeprefix(PREFIX)) for name in recorded if name.startswith(PREFIX)}
    return {name: file_digest(path) for name, path in paths.items() if recorded[name] and path.is_file()}


def _is_users_data(path: Path) -> bool:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    if is_library(path) or any(map(path.is_relative_to, (*SYSTEM_FOLDERS, cache, PACKAGE))):
        return False
    is_metadata = path.parent.suffix in (".dist-info", ".egg-info")
    return not is_metadata and path.suffix not in CODE_SUFFIXES and path.is_file()


@functools.cache
def _install_hook() -> None:
    """Installs the audit hook. It is done once, since a hook cannot be removed."""

    def note_open(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := getattr(_thread, "opened", None)) is not None:
            path, _, flags = arguments
            if not isinstance(path, int):
                name = os.fsdecode(path)
                opened[name] = opened.get(name, False) or flags & os.O_ACCMODE != os.O_RDONLY

    sys.addaudithook(note_open)
