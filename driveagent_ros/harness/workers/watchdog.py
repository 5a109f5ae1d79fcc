"""Notices that a worker's processes have died, frozen or hung."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from driveagent_ros.core.errors import RunError
from driveagent_ros.core.lifetime import STACKS_SIGNAL
from driveagent_ros.episode.heartbeat import Heartbeat, Phase
from driveagent_ros.harness.workers.processes import ChildProcess

CHECK_EVERY_S = 0.5
FROZEN_S = 2.0
LIST_EVERY_S = 3.0
# Fast DDS removes a segment, of up to 64 MB of memory, only if its process ends in good order.
SEGMENT_LOCK = re.compile(r"(/dev/shm/fast(?:dds|rtps)_[0-9a-f]{16})_el")


class AwakeTimer:
    """A timer that skips the time for which this process was suspended, as by Ctrl-Z or a laptop's sleep."""

    def __init__(self) -> None:
        self.waited_s = 0.0
        self._updated_s = time.monotonic()

    def update(self) -> float:
        now_s = time.monotonic()
        self.waited_s += min(now_s - self._updated_s, 2 * CHECK_EVERY_S)
        self._updated_s = now_s
        return self.waited_s


class PolicyHung(RunError):
    """The policy, or a hosted agent, has not answered in time."""


class Watchdog:
    def __init__(
        self, heartbeat: Heartbeat, processes: Sequence[ChildProcess], timeouts_s: Mapping[Phase, float]
    ) -> None:
        self._heartbeat = heartbeat
        self.processes = processes
        self._timeouts_s = timeouts_s
        self._beats = -1
        self._silence = AwakeTimer()
        self._frozen: dict[int, AwakeTimer] = defaultdict(AwakeTimer)
        self._trees: dict[int, tuple[float, list[psutil.Process]]] = {}
        self._due_s = 0.0

    def check(self) -> None:
        for child in self.processes:
            child.check()
        if time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + CHECK_EVERY_S
            self._check_heartbeat()
            self._check_frozen()

    def _check_heartbeat(self) -> None:
        beats, phase = self._heartbeat.read()
        if beats != self._beats:
            self._beats, self._silence = beats, AwakeTimer()
        elif phase in self._timeouts_s and self._silence.update() > self._timeouts_s[phase]:
            self._print_stacks()
            if phase is Phase.THINKING:
                raise PolicyHung(
                    f"The policy hung: it gave no answer within {self._timeouts_s[phase]:g} s "
                    "(--policy-timeout-s). The fault's logs show where"
                )
            task, flag = ("a tick", "hang") if phase is Phase.STEPPING else ("loading", "start")
            raise RunError(
                f"The simulator or its client hung: {task} took over {self._timeouts_s[phase]:g} s "
                f"(--{flag}-timeout-s)"
            )

    @property
    def thinking_s(self) -> float:
        """How long the policy has been silent."""
        return self._silence.waited_s if self._heartbeat.read() == (self._beats, Phase.THINKING) else 0.0

    def _print_stacks(self) -> None:
        for child in self.processes:
            for process in _process_tree(child) if child.name == "client" else ():
                with suppress(psutil.Error):
                    if process.pid == child.process.pid or _name(process, child) == "agent node":
                        process.send_signal(STACKS_SIGNAL)
        time.sleep(CHECK_EVERY_S)

    def _check_frozen(self) -> None:
        """Raises if a process has been stopped by a signal, which needs no time-out to see."""
        frozen = {}
        for child in self.processes:
            listed_s, tree = self._trees.get(child.process.pid, (-math.inf, []))
            # Listing a process's children reads every process of the machine.
            if time.monotonic() > listed_s + LIST_EVERY_S:
                tree = _process_tree(child)
                self._trees[child.process.pid] = time.monotonic(), tree
            for process in tree:
                with suppress(psutil.Error):
                    if process.status() == psutil.STATUS_STOPPED:
                        frozen[process.pid] = timer = self._frozen[process.pid]
                        if timer.update() > FROZEN_S:
                            raise RunError(f"The {_name(process, child)} is frozen")
        self._frozen = defaultdict(AwakeTimer, frozen)


def segments_of(child: ChildProcess) -> set[Path]:
    """The shared-memory files that a process's ROS nodes have made."""
    found = set()
    for process in _process_tree(child):
        with suppress(psutil.Error):
            for match in filter(None, (SEGMENT_LOCK.fullmatch(file.path) for file in process.open_files())):
                found |= {Path(match[0]), Path(match[1])}
    return found


def _process_tree(child: ChildProcess) -> list[psutil.Process]:
    with suppress(psutil.Error):
        process = psutil.Process(child.process.pid)
        return [process, *process.children(recursive=True)]
    return []


def _name(process: psutil.Process, child: ChildProcess) -> str:
    words = process.cmdline()
    if (module := "driveagent_ros.nodes.main") in words[:-1]:
        return f"{words[words.index(module) + 1]} node"
    return child.name
