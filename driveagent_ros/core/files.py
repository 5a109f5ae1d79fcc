"""Reading what users bring, up to a size. docs/limits.md lists the limits."""

import os
from pathlib import Path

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
