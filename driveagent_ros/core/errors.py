"""The failures that reach the user as one message."""

import errno
import sysconfig
import traceback
from pathlib import Path

from pydantic import ValidationError

from driveagent_ros.core.credentials import redact
from driveagent_ros.core.record import explain

MAX_MESSAGE_CHARACTERS = 500


class InputError(Exception):
    """Something that the user gave is wrong. The command exits 2."""


class RouteError(InputError):
    """One route cannot be driven. The others can."""


class NoServer(InputError):
    """Nothing answers where a CARLA server should."""


class RunError(Exception):
    """The simulator or a node failed during a run. The command exits 1."""


class ServerError(RunError):
    """A model or a tool failed, or its server did. It is a fault, so this try of the route gets no score."""

    STATUS = 3
    """With which a node exits that meets one while it loads."""


def is_fault(error: BaseException) -> bool:
    """Whether an exception from a driver's code tells of the machine or a server, and not of the driver."""
    # By name, since torch is not imported here.
    out_of_memory = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return out_of_memory or isinstance(error, ServerError) or is_disk_full(error)


def describe(error: BaseException) -> str:
    """Its type, its message on one line, and the last place outside the libraries that it passed."""
    places = traceback.extract_tb(error.__traceback__)
    own = [place for place in places if not is_library(Path(place.filename))] or list(places)
    where = (
        f" ({own[-1].filename}, line {own[-1].lineno})" if own and not isinstance(error, SyntaxError) else ""
    )
    words = explain(error) if isinstance(error, ValidationError) else " ".join(str(error).split())
    return redact(f"{type(error).__name__}: {words[:MAX_MESSAGE_CHARACTERS]}".removesuffix(": ") + where)


def is_library(path: Path) -> bool:
    """Whether a file is part of Python, or of an installed package."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_installed or path.is_relative_to(sysconfig.get_path("stdlib"))


def is_disk_full(error: BaseException | None) -> bool:
    """Whether that is this error, or what caused it."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return True
    return error is not None and is_disk_full(error.__cause__)
