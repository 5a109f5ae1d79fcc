"""Starts a run in the background, and inspects its processes and results. The tests use this too."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

T = TypeVar("T")
MARK = "DRIVEAGENT_WATCHED_RUN"
TIMEOUT_S = 600.0
EXIT_TIMEOUT_S = 30.0


def wait_until(condition: Callable[[], T], patience_s: float = TIMEOUT_S) -> T:
    deadline_s = time.monotonic() + patience_s
    while not (result := condition()):
        if time.monotonic() > deadline_s:
            raise TimeoutError("It never happened.")
        time.sleep(0.02)
    return result


def records(out: Path) -> list[dict[str, Any]]:
    return list(json.loads((out / "results.json").read_bytes())["_checkpoint"]["records"])


def drives(out: Path) -> tuple[dict[str, str], list[tuple[Any, ...]]]:
    """Returns every tick, and each record without its wall-clock times."""
    return (
        {path.parent.name: path.read_text() for path in out.glob("routes/*/ticks.jsonl")},
        [(r["index"], r["route_id"], r["status"], r["scores"], r["infractions"]) for r in records(out)],
    )


def faults(out: Path) -> list[dict[str, Any]]:
    path = out / "faults.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def marked(mark: str, word: str = "") -> list[psutil.Process]:
    """Returns the living processes that inherited this mark, orphans too, with a word in their command."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark and word in " ".join(process.cmdline()):
                found.append(process)
    return found


def marking(mark: str) -> dict[str, str]:
    # Ray's workers would write their titles over their environment.
    return {MARK: mark, "SPT_NOENV": "1"}


class Run:
    def __init__(self, out: Path, command: str, arguments: Sequence[object], env: Mapping[str, str]) -> None:
        self.out, self._log = out, out.with_name(f"{out.name}.log")
        out.parent.mkdir(parents=True, exist_ok=True)
        with self._log.open("w") as log:
            self.popen = subprocess.Popen(
                [sys.executable, "-m", "driveagent_ros", command, *map(str, arguments), "--out", out],
                stdout=log,
                stderr=log,
                env={**os.environ, **env, **marking(str(out))},
            )

    @property
    def said(self) -> str:
        return self._log.read_text()

    @property
    def is_running(self) -> bool:
        return self.popen.poll() is None

    def processes(self, word: str = "") -> list[psutil.Process]:
        return marked(str(self.out), word)

    def wait_until(self, condition: Callable[[], T]) -> T:
        def checked() -> T:
            if not self.is_running:
                raise RuntimeError(f"The run has ended:\n{self.said}")
            return condition()

        return wait_until(checked)

    def is_driving(self, route: str = "*") -> bool:
        with suppress(FileNotFoundError):
            logs = self.out.glob(f"routes/{route}/ticks.jsonl")
            return any(log.stat().st_size and not log.with_name("route.json").exists() for log in logs)
        return False

    def finish(self, status: int = 0, patience_s: float | None = TIMEOUT_S) -> str:
        """Waits for the run, and raises unless it ends with that status and leaves no process."""
        if self.popen.wait(patience_s) != status or "Traceback" in self.said:
            raise RuntimeError(f"The run ended with status {self.popen.returncode}:\n{self.said}")
        try:
            wait_until(lambda: not self.processes(), EXIT_TIMEOUT_S)
        except TimeoutError:
            raise RuntimeError(f"The run left {self.processes()}") from None
        return self.said


@contextmanager
def running(
    out: Path, *arguments: object, env: Mapping[str, str] = {}, command: str = "run"
) -> Iterator[Run]:
    run = Run(out, command, arguments, env)
    try:
        yield run
    finally:
        run.popen.kill()
        run.popen.wait()


def run_to_end(out: Path, *arguments: object, env: Mapping[str, str] = {}) -> Path:
    """Runs to the end. A folder that already holds the run, or a part of it, is resumed."""
    with running(out, *arguments, env=env) as run:
        run.finish(patience_s=None)
    return out
