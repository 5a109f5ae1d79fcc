"""The processes that a run starts. None outlives it."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from driveagent_ros.core.errors import InputError, RunError, ServerError
from driveagent_ros.core.lifetime import PIPE_VARIABLE
from driveagent_ros.harness.workers.reaper import GRACE_S, POLL_S, signal_group

ERRORS: dict[int, type[Exception]] = {2: InputError, ServerError.STATUS: ServerError}
# LibCarla makes and frees thousands of small objects in a tick, and glibc keeps only seven of a size at hand.
MALLOC_TUNABLES = "glibc.malloc.tcache_count=1000:glibc.malloc.mxfast=0"
LISTENING = "Listening on "


class ChildProcess:
    def __init__(self, name: str, process: subprocess.Popen[bytes], log: Path) -> None:
        self.name = name
        self.process = process
        self.log = log

    def check(self) -> None:
        """Raises, with the end of the child's log, if it has ended."""
        status = self.process.poll()
        if status is None:
            return
        last = (self.lines() or ["it said nothing"])[-1]
        if status in ERRORS and last.startswith("Error: "):
            raise ERRORS[status](last.removeprefix("Error: "))
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}: {last}"
        raise RunError(f"The {self.name} {how}")

    def lines(self) -> list[str]:
        return self.log.read_text(encoding="utf-8", errors="replace").splitlines()

    def line_after(self, prefix: str) -> str | None:
        """The rest of the first line of its output that has this prefix."""
        return next((line.removeprefix(prefix) for line in self.lines() if line.startswith(prefix)), None)

    def wait_for(self, prefix: str) -> str:
        while True:
            self.check()
            if rest := self.line_after(prefix):
                return rest
            time.sleep(POLL_S)


class ProcessGroup:
    def __init__(self, logs_dir: Path, in_our_group: bool = False) -> None:
        """By default each leads a process group, so that Ctrl-C reaches only us and we end them in order."""
        self.all: list[ChildProcess] = []
        self._logs_dir = logs_dir
        self._in_our_group = in_our_group
        self._their_end, self._our_end = os.pipe()

    def start(
        self,
        name: str,
        module: str,
        arguments: Sequence[str],
        env: Mapping[str, str] = {},
        descriptors: Sequence[int] = (),
    ) -> ChildProcess:
        command = [sys.executable, "-u", "-m", module, *arguments]
        tunables = os.environ.get("GLIBC_TUNABLES", MALLOC_TUNABLES)
        env = {"GLIBC_TUNABLES": tunables, **env, PIPE_VARIABLE: str(self._their_end)}
        return self.start_command(name, command, env, [self._their_end, *descriptors])

    def start_command(
        self, name: str, command: Sequence[str], env: Mapping[str, str] = {}, descriptors: Sequence[int] = ()
    ) -> ChildProcess:
        log = self._logs_dir / f"{name.replace(' ', '_')}.log"
        with log.open("ab") as output:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, **env},
                pass_fds=descriptors,
                start_new_session=not self._in_our_group,
            )
        self.all.append(ChildProcess(name, process, log))
        return self.all[-1]

    def launch_simulator(self, maps_dir: Path | None) -> ChildProcess:
        arguments = ["--port", "0", *(["--maps", str(maps_dir)] if maps_dir else [])]
        return self.start("simulator", "driveagent_ros.sim", arguments)

    def start_simulator(self, maps_dir: Path | None) -> str:
        """Starts the embedded simulator, and returns its address."""
        return self.launch_simulator(maps_dir).wait_for(LISTENING)

    def check(self) -> None:
        for child in self.all:
            child.check()

    def signal(self, child: ChildProcess, number: int) -> None:
        """Sends a signal to the child, and to whatever it has started."""
        if self._in_our_group:
            child.process.send_signal(number)
        else:
            signal_group(child.process.pid, number)

    def close(self) -> None:
        for child in self.all:
            self.signal(child, signal.SIGTERM)
            self.signal(child, signal.SIGCONT)
        for child in self.all:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(GRACE_S)
            self.signal(child, signal.SIGKILL)
            child.process.wait()
        os.close(self._their_end)
        os.close(self._our_end)
