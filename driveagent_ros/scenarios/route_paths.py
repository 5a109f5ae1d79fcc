"""The files that some paths stand for. A folder stands for its `.xml` and `.xosc` files, at any depth."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from driveagent_ros.core.digests import file_digest
from driveagent_ros.core.errors import InputError

RoutePaths = Path | Sequence[Path]


def listed(paths: RoutePaths) -> list[Path]:
    return [paths] if isinstance(paths, Path) else list(paths)


def route_files(paths: RoutePaths) -> list[Path]:
    """Each file once: in the order given, and within a folder by name, with r2 before r10."""
    found: dict[str, Path] = {}
    for path in listed(paths):
        files = [path]
        if path.is_dir():
            files = sorted(_files(path), key=_natural_order)
        if not files:
            raise InputError(f"The folder {path} holds no .xml file, and no .xosc file.")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def routes_digest(paths: RoutePaths) -> str:
    """The SHA-256 of a single file, or else one of all the files' digests in their order."""
    digests = list(map(file_digest, route_files(paths)))
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def file_labels(files: Sequence[Path]) -> dict[Path, str]:
    """A name for each file that survives a move: its path below their common folder, as `Accident.1044_0`."""
    whole = {file: os.path.abspath(file) for file in files}  # noqa: PTH100, which would keep any `..`
    common = os.path.commonpath([Path(path).parent for path in whole.values()])
    parts = {file: Path(path).relative_to(common).with_suffix("").parts for file, path in whole.items()}
    return {file: re.sub(r"[^\w.-]", "_", ".".join(parts[file])) for file in files}


def _files(folder: Path) -> Iterator[Path]:
    """Links are followed. Hidden names are passed over, since editors and macOS leave copies under them."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.") from error

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        shown = (name for name in names if not name.startswith("."))
        yield from (Path(parent, name) for name in shown if name.lower().endswith((".xml", ".xosc")))


def _natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), str(path)), path
