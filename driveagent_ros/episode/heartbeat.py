"""The heartbeat by which the watchdog sees a client hang. It is in shared memory, so it needs no thread."""

import mmap
from enum import IntEnum
from pathlib import Path

BEATS, PHASE, STAMP = range(3)
SIZE_BYTES = 3 * 8


class Phase(IntEnum):
    """What the client is waiting for. Each phase has its own time limit."""

    WAITING = 0
    """A download, or the first start of a node of the user's: for any time."""
    LOADING = 1
    STEPPING = 2
    THINKING = 3
    """The policy, a hosted agent, or a driving node of the user's."""


class Heartbeat:
    def __init__(self, path: Path | None = None) -> None:
        """Without a path, no other process can read it."""
        if path is None:
            memory = mmap.mmap(-1, SIZE_BYTES)
        else:
            with path.open("a+b", buffering=0) as file:
                # Written out, since a store into a sparse file is a SIGBUS on a full disk.
                file.write(bytes(SIZE_BYTES - file.tell()))
                memory = mmap.mmap(file.fileno(), SIZE_BYTES)
        self._words = memoryview(memory).cast("q")

    def beat(self, phase: Phase) -> None:
        self._words[PHASE] = phase
        self._words[BEATS] += 1

    def read(self) -> tuple[int, Phase]:
        return self._words[BEATS], Phase(self._words[PHASE])

    @property
    def stamp_ns(self) -> int:
        """The ROS clock. It is kept here so that it goes on rising under a new client."""
        return self._words[STAMP]

    @stamp_ns.setter
    def stamp_ns(self, stamp_ns: int) -> None:
        self._words[STAMP] = stamp_ns
