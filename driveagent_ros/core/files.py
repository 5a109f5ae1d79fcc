"""Reading a file up to a size limit, and writing one atomically."""

import json
import os
from pathlib import Path
from typing import Any

from driveagent_ros.core.errors import InputError

KIB, MIB = 2**10, 2**20
MAX_FILE_BYTES = 64 * MIB
# Settings and templates are typed by hand, and their parsers are slow.
MAX_TYPED_BYTES = 64 * KIB


def read_limited(path: Path, what: str, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            size_bytes = os.fstat(file.fileno()).st_size  # Zero for a pipe.
            data = b"" if size_bytes > max_bytes else file.read(size_bytes or max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    if max(size_bytes, len(data)) > max_bytes:
        limit = f"{max_bytes // MIB} MiB" if max_bytes >= MIB else f"{max_bytes // KIB} KiB"
        raise InputError(f"The {what} {path} is larger than the limit of {limit}.")
    return data


def write_text(path: Path, text: str, durable: bool = False) -> None:
    """Writes a file atomically. With `durable`, it also survives a power failure."""
    partial = path.with_suffix(".partial")
    partial.write_text(text, encoding="utf-8", errors="replace")
    if durable:
        sync(partial)
    partial.replace(path)


def write_json(path: Path, value: Any, durable: bool = False) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n", durable)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
