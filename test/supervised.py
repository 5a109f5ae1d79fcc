"""A run in the background, and its processes."""

import json
import os
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
from command import DRIVEAGENT, PATIENCE_S, TOUR, read_json

ROUTES = "straight", "hard-brake", "t-junction"
SHORT = TOUR, "--routes", ",".join(ROUTES), "--policy", "expert", "--max-decisions", 10
DIRECT = *SHORT, "--transport", "direct"
MARK = "DRIVEAGENT_TEST_RUN"


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "It never happened."
        time.sleep(0.01)
    return result


def drives(out):
    """Every tick, and each record without its wall-clock times."""
    records = read_json(out / "results.json")["_checkpoint"]["records"]
    return (
        {path.parent.name: path.read_text() for path in out.glob("routes/*/ticks.jsonl")},
        [(r["index"], r["route_id"], r["status"], r["scores"], r["infractions"]) for r in records],
    )


def faults(out):
    path = out / "faults.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


class Run:
    def __init__(self, out, arguments, env):
        self.out, self._log = out, out.with_suffix(".log")
        with self._log.open("w") as log:
            self.popen = subprocess.Popen(
                [DRIVEAGENT, "run", *map(str, arguments), "--out", out],
                stdout=log,
                stderr=log,
                env=os.environ | env | {MARK: str(out)},
            )

    @property
    def said(self):
        return self._log.read_text()

    def processes(self, word=""):
        """All that it has started, orphans too."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(MARK) == str(self.out) and word in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def wait_until(self, condition):
        def checked():
            assert self.popen.poll() is None, self.said
            return condition()

        return wait_until(checked)

    def wait_for_ticks(self, route="*"):
        """Until a route is being driven."""

        def under_way():
            with suppress(FileNotFoundError):
                logs = self.out.glob(f"routes/{route}/ticks.jsonl")
                return any(log.stat().st_size and not log.with_name("route.json").exists() for log in logs)

        self.wait_until(under_way)

    def strike(self, word, number):
        """Signal a process in mid-route, and wait until the attempt has been thrown away."""
        before = self.said.count("starts again")
        self.wait_for_ticks()
        self.processes(word)[-1].send_signal(number)
        self.wait_until(lambda: self.said.count("starts again") > before)

    def finish(self, status=0):
        assert self.popen.wait(PATIENCE_S) == status, self.said
        wait_until(lambda: not self.processes())
        assert "Traceback" not in self.said
        return self.said


@contextmanager
def running(out, *arguments, env=None):
    run = Run(out, arguments, env or {})
    try:
        yield run
    finally:
        run.popen.kill()
        run.popen.wait()
