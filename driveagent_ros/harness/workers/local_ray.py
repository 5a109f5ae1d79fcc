"""The environment of a Ray that a run starts for itself: on loopback, with a token, and leaving no files."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from driveagent_ros.core.environment import environment

# A Unix socket's path holds 107 bytes. Our folder and Ray's names for its session and sockets take 88.
MAX_PARENT_BYTES = 19


@contextmanager
def private_ray() -> Iterator[list[Path]]:
    """Import and start Ray inside this. It yields the folders that it will remove."""
    # Despite its name, this is what keeps Ray to loopback on Linux too. It is read on import.
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    if "RAY_AUTH_TOKEN_PATH" not in os.environ:
        # Ray would make one, and leave it in ~/.ray.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    if "RAY_TMPDIR" in os.environ:  # The user wants Ray's logs.
        yield []
        return
    parent = None if len(tempfile.gettempdirb()) <= MAX_PARENT_BYTES else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="driveagent-", dir=parent, ignore_cleanup_errors=True) as folder,
        environment({"RAY_TMPDIR": folder}),
    ):
        yield [Path(folder)]
