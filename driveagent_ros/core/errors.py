"""The failures that reach the user as one message."""


class InputError(Exception):
    """Something that the user gave is wrong. The command exits 2."""


class RunError(Exception):
    """The simulator or a node failed during a run. The command exits 1."""
