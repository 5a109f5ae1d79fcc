"""Ties a child process's life to its parent's."""

import os
import threading

PIPE_VARIABLE = "DRIVEAGENT_PARENT_PIPE"


def end_with_parent() -> None:
    """Exit when the pipe that the parent holds open closes, which it does even on `kill -9`."""
    pipe = os.environ.pop(PIPE_VARIABLE, None)

    def wait(descriptor: int) -> None:
        os.read(descriptor, 1)
        os._exit(1)

    if pipe:
        threading.Thread(target=wait, args=(int(pipe),), daemon=True).start()
