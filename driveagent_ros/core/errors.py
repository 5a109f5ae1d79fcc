"""The failures that reach the user as one message."""

import errno


class InputError(Exception):
    """Something that the user gave is wrong. The command exits 2."""


class RouteError(InputError):
    """One route cannot be driven. The others can."""


class NoServer(InputError):
    """Nothing answers where a CARLA server should."""


class RunError(Exception):
    """The simulator or a node failed during a run. The command exits 1."""


class PolicyError(RunError):
    """The policy's own code raised."""

    STATUS = 3
    """With which its node exits."""


class ServerError(RunError):
    """A model or a tool failed, or its server did. It is a fault, so this try of the route gets no score."""

    STATUS = 4
    """With which a node exits that meets one while it loads."""


def is_disk_full(error: BaseException | None) -> bool:
    """Whether that is this error, or what caused it."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return True
    return error is not None and is_disk_full(error.__cause__)
