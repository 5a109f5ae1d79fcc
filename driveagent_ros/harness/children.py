"""The processes that a run starts. None outlives it."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.lifetime import PIPE_VARIABLE

GRACE_S = 3.0
POLL_S = 0.02
BAD_INPUT = 2


class Child:
    def __init__(self, name: str, process: subprocess.Popen[bytes], log: Path) -> None:
        self.name = name
        self.process = process
        self.log = log

    def check(self) -> None:
        """Raise, with the child's own last words, if it has ended."""
        status = self.process.poll()
        if status is None:
            return
        last = (self.lines() or ["it said nothing"])[-1]
        if status == BAD_INPUT and last.startswith("Error: "):
            raise InputError(last.removeprefix("Error: "))
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}: {last}"
        raise RunError(f"The {self.name} {how}")

    def lines(self) -> list[str]:
        return self.log.read_text(encoding="utf-8", errors="replace").splitlines()

    def wait_for(self, prefix: str) -> str:
        """The rest of the first line of output that starts so."""
        while True:
            self.check()
            if line := next((line for line in self.lines() if line.startswith(prefix)), None):
                return line.removeprefix(prefix)
            time.sleep(POLL_S)


class Children:
    def __init__(self, logs_dir: Path) -> None:
        self._logs_dir = logs_dir
        self._children: list[Child] = []
        self._their_end, self._our_end = os.pipe()

    def start(self, name: str, module: str, arguments: Sequence[str], env: Mapping[str, str] = {}) -> Child:
        log = self._logs_dir / f"{name.replace(' ', '_')}.log"
        with log.open("ab") as output:
            process = subprocess.Popen(
                [sys.executable, "-u", "-m", module, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, **env, PIPE_VARIABLE: str(self._their_end)},
                pass_fds=[self._their_end],
                # Ctrl-C is for the run alone, which then stops the rest in order.
                start_new_session=True,
            )
        self._children.append(Child(name, process, log))
        return self._children[-1]

    def start_simulator(self, maps_dir: Path | None) -> str:
        """Returns its address."""
        arguments = ["--port", "0", *(["--maps", str(maps_dir)] if maps_dir else [])]
        return self.start("simulator", "driveagent_ros.sim", arguments).wait_for("Listening on ")

    def check(self) -> None:
        for child in self._children:
            child.check()

    def close(self) -> None:
        for child in self._children:
            child.process.terminate()
        for child in self._children:
            try:
                child.process.wait(GRACE_S)
            except subprocess.TimeoutExpired:
                child.process.kill()
                child.process.wait()
        os.close(self._their_end)
        os.close(self._our_end)
