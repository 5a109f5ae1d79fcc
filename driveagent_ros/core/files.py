"""Reading what users bring."""

from pathlib import Path

from driveagent_ros.core.errors import InputError

MAX_FILE_MB = 64


def read_limited(path: Path, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_MB * 2**20 + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    if len(data) > MAX_FILE_MB * 2**20:
        raise InputError(f"The {what} {path} is larger than the limit of {MAX_FILE_MB} MB.")
    return data
