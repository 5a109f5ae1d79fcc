"""Kills a dead worker's child processes, and removes their shared memory.

The reaper's process reads a list of what to clear, and acts on the last one when its input closes.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

GRACE_S = 3.0
POLL_S = 0.02


class Reaper:
    def __init__(self) -> None:
        theirs, ours = os.pipe()
        self._pipe = os.fdopen(ours, "wb", buffering=0)
        subprocess.run(
            [sys.executable, "-m", __name__],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            check=True,
        )
        os.close(theirs)

    def register(
        self, groups: Iterable[int] = (), paths: Iterable[Path] = (), pids: Iterable[int] = ()
    ) -> None:
        """Names what to clear up.

        Groups and files replace those given before, and single processes are added.
        """
        line = json.dumps([list(groups), list(map(str, paths)), list(pids)])
        with suppress(BrokenPipeError):
            self._pipe.write(f"{line}\n".encode())

    def close(self) -> None:
        self._pipe.close()


def signal_group(group: int, number: int) -> bool:
    """Sends a signal to a process group. Returns whether the group has a process."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _reap() -> None:
    groups: list[int] = []
    paths: list[str] = []
    loners: list[psutil.Process] = []
    for line in sys.stdin:
        if line.endswith("\n"):
            groups, paths, pids = json.loads(line)
            for pid in pids:
                with suppress(psutil.Error):
                    loners.append(psutil.Process(pid))
    for loner in loners:
        with suppress(psutil.Error):  # It also refuses an id that has since gone to another process.
            loner.kill()
    for number in (signal.SIGTERM, signal.SIGCONT):
        groups = [group for group in groups if signal_group(group, number)]
    deadline_s = time.monotonic() + GRACE_S
    while groups and time.monotonic() < deadline_s:
        time.sleep(POLL_S)
        groups = [group for group in groups if signal_group(group, 0)]
    for group in groups:
        signal_group(group, signal.SIGKILL)
    for path in map(Path, paths):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


# As an orphan, since Ray kills the children of a worker that it ends.
if __name__ == "__main__" and not os.fork():
    _reap()
