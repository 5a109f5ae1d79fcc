"""Keeps what is worked out from a town in the user's cache, by the digests of the town and of the code."""

import functools
import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.core.cache import cache_folder
from driveagent_ros.core.digests import PACKAGE, path_digest

Arrays = dict[str, NDArray[Any]]

MAX_BYTES = 1 << 30


class ArrayCache:
    """Named sets of arrays that depend on one town alone. They are made anew if they cannot be kept."""

    def __init__(self, folder_name: str, sources: tuple[str, ...], *inputs: str) -> None:
        """The arrays are made from `inputs`, by the code at `sources`, which are paths in this package."""
        self._sources, self._inputs = sources, inputs
        self._folder = cache_folder(folder_name)
        self._is_pruned = False

    def get(self, name: str, make: Callable[[], Arrays]) -> Arrays:
        if self._folder is None:
            return make()
        path = self._folder / f"{self._digest}-{name}.npz"
        # A file that is missing or damaged is made again.
        with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error):
            with path.open("rb") as file:
                arrays = dict(np.load(file))
            path.touch()
            return arrays
        arrays = make()
        with suppress(OSError):
            self._store(path, arrays)
        return arrays

    @functools.cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256(_code_digest(self._sources).encode())
        for text in self._inputs:
            digest.update(text.encode())
        return digest.hexdigest()[:20]

    def _store(self, path: Path, arrays: dict[str, Any]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not self._is_pruned:
            self._is_pruned = True
            _prune(path.parent)
        # Other workers may be writing the same file.
        partial = path.with_suffix(f".{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                np.savez_compressed(file, **arrays)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@functools.cache
def _code_digest(sources: tuple[str, ...]) -> str:
    return version("carla") + "".join(path_digest(PACKAGE / source) for source in sources)


def _prune(folder: Path) -> None:
    """Removes the files used longest ago, down to `MAX_BYTES`."""
    files = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    kept_bytes = 0
    for _, size_bytes, path in sorted(files, reverse=True):
        kept_bytes += size_bytes
        if kept_bytes > MAX_BYTES:
            path.unlink(missing_ok=True)
