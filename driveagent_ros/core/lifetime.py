"""What each of a run's child processes does for its supervisor."""

import faulthandler
import gc
import os
import signal
import threading

PIPE_VARIABLE = "DRIVEAGENT_PARENT_PIPE"
STACKS_SIGNAL = signal.SIGUSR1
OBJECTS_PER_COLLECTION = 10_000


def end_with_parent() -> None:
    """Exit when the pipe that the parent holds open closes, which it does even on `kill -9`."""
    pipe = os.environ.pop(PIPE_VARIABLE, None)

    def wait(descriptor: int) -> None:
        os.read(descriptor, 1)
        os._exit(1)

    if pipe:
        threading.Thread(target=wait, args=(int(pipe),), daemon=True).start()


def collect_garbage_less_often() -> None:
    """At Python's default of 700 objects, collections take a twentieth of a run's CPU time."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)


def print_stacks_on_request() -> None:
    """So that the log shows where a process has hung."""
    faulthandler.register(STACKS_SIGNAL)
