"""The progress display of `driveagent run`."""

import re
import sys
import time
from collections import Counter
from datetime import timedelta
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, SpinnerColumn, TaskID, TextColumn
from rich.progress import Progress as Bars
from rich.text import Text

from driveagent_ros.cli.text import plain
from driveagent_ros.core.messages import Decision, Incident
from driveagent_ros.episode.job import Job
from driveagent_ros.harness.dispatcher import RunListener
from driveagent_ros.harness.store import RunStore
from driveagent_ros.harness.workers.events import LogLine, Progress, Ready, Waiting, WorkerEvent
from driveagent_ros.runlog.caveats import withheld_tools

MAX_WORKER_BARS = 16
# Less progress than this, in routes, says nothing of the pace.
ENOUGH_FOR_ETA = 0.05
SHOWN_SHARE = 0.01


def introduction(ready: Ready, store: RunStore) -> list[str]:
    """A line that says what drives and where, and one for each tool that the model goes without."""
    profile = ready.profile
    details = ", ".join(f"{name} {value}" for name, value in profile.details.items())
    policy = f"{profile.policy} ({details})" if details else profile.policy
    return [
        f"Simulator: {ready.simulator}. Policy: {policy}. Rules: {store.settings.rules_name}.",
        *withheld_tools(profile.tools),
    ]


class Display(RunListener):
    def __init__(self) -> None:
        self._console = Console(highlight=False)
        self._bars = Bars(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(16),
            TextColumn("{task.fields[state]}", markup=False),
            console=self._console,
        )
        self._shares = Text(style="dim")
        self._live = Live(Group(self._bars, self._shares), console=self._console, transient=True)
        self._whole = self._bars.add_task("Starting", total=None, state="")
        self._tasks: dict[int, TaskID] = {}
        self._under_way: dict[int, float] = {}
        self._wall_by_part_s: Counter[str] = Counter()
        self._store: RunStore | None = None
        self._has_introduced = False
        self._since_s: float | None = None

    def __enter__(self) -> "Display":
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_error: Any) -> None:
        if self._console.is_terminal:
            self._live.stop()
        if kind is KeyboardInterrupt and (store := self._store) and store.has_begun:
            self._say(f"Stopped. To go on, give the same command with --out {store.folder}.")

    def on_plan(self, store: RunStore) -> None:
        self._store, self._done_before = store, len(store.finished)
        self._is_alone = store.settings.worker_count == 1
        if store.finished:
            self._say(f"{store.folder} already holds {len(store.finished)} of {len(store.drives)} routes.")

    def on_start(self, worker: int, job: Job) -> None:
        assert self._store
        title = f"{job.title} in {job.town}"
        if self._is_alone:
            self._say(f"{title} ({job.egos[0].index + 1} of {len(self._store.drives)})", "bold")
        self._begin(worker, title)

    def on_event(self, worker: int, event: WorkerEvent) -> None:
        match event:
            case Waiting(what):
                self._show(worker, description=f"Waiting for {what}", completed=0, state="")
            case Ready() if not self._has_introduced:
                self._introduce(event)
            case LogLine(line):
                print(plain(self._redact(line)), file=sys.stderr)
            case Progress(percent, time_s, speed_mps):
                state = f"{percent:3.0f} %  {time_s:5.1f} s  {speed_mps * 3.6:3.0f} km/h"
                self._under_way[worker] = percent / 100
                self._show(worker, completed=percent, state=state)
            case Decision() if self._is_alone:
                self._show_thought(event)
            case Incident() if self._is_alone:
                self._say(f"{event.time_s:6.1f} s  {event.message}", "red")

    def on_result(self, worker: int, job: Job) -> None:
        assert self._store
        self._under_way.pop(worker, None)
        summary = self._store.finished[job.egos[0].index]
        self._wall_by_part_s.update(summary.wall_by_part_s)
        self._shares.plain = self._where_time_goes()
        record, lead = summary.record, "  " if self._is_alone else f"{job.title}: "
        score, wall_s = record.scores["score_composed"], record.meta.duration_system
        self._say(f"{lead}{record.status}: score {score:.1f}, in {wall_s:.0f} s")
        is_last = len(self._store.finished) == len(self._store.drives)
        if is_last or not self._console.is_terminal:
            self._say("  " + " ".join(filter(None, [self._count(), self._eta(), self._shares.plain])), "dim")

    def on_retry(self, worker: int, text: str) -> None:
        self._under_way.pop(worker, None)
        self._say(text if self._is_alone else f"Worker {worker}: {text}", "yellow")

    @property
    def _total(self) -> int:
        """The drives that the run will have at its end."""
        assert self._store
        return len(self._store.drives)

    def _begin(self, worker: int, title: str) -> None:
        self._since_s = self._since_s or time.monotonic()
        self._show(worker, description=plain(title).plain, completed=0, state="")

    def _introduce(self, ready: Ready) -> None:
        assert self._store
        self._has_introduced = True
        setup, *withheld = introduction(ready, self._store)
        self._say(setup)
        for line in withheld:
            self._say(line, "yellow")

    def _show(self, worker: int, **fields: Any) -> None:
        assert self._store
        if worker < MAX_WORKER_BARS:
            if worker not in self._tasks:
                # Never full, since a finished bar stops its spinner for good.
                self._tasks[worker] = self._bars.add_task("", total=100.1, state="")
            self._bars.update(self._tasks[worker], **fields)
        done, total = len(self._store.finished) + sum(self._under_way.values()), self._total
        self._bars.update(
            self._whole, description=self._count(), total=total, completed=done, state=self._eta()
        )

    def _count(self) -> str:
        assert self._store
        return f"{len(self._store.finished)} of {self._total} done."

    def _eta(self) -> str:
        assert self._store
        done, total = len(self._store.finished) + sum(self._under_way.values()), self._total
        if not self._since_s or done - self._done_before < ENOUGH_FOR_ETA or done >= total:
            return ""
        each_s = (time.monotonic() - self._since_s) / (done - self._done_before)
        return f"ETA {timedelta(seconds=round(each_s * (total - done)))}."

    def _where_time_goes(self) -> str:
        if not (total_s := sum(self._wall_by_part_s.values())):
            return ""
        shares = [(part, seconds / total_s) for part, seconds in self._wall_by_part_s.most_common()]
        named = ", ".join(f"{part} {share * 100:.0f} %" for part, share in shares if share >= SHOWN_SHARE)
        return f"Time: {named}."

    def _show_thought(self, decision: Decision) -> None:
        self._say(
            f"{decision.time_s:6.1f} s  {decision.mode} mode, thought for {decision.latency_s:.1f} s", "cyan"
        )
        prose = re.sub(
            r"(?s)<call_tool>.*?(</call_tool>|$)|<(meta actions|trajectory)>.*|</?think_\w+>",
            "",
            decision.text,
        )
        for line in re.sub(r"<(\w+)>", r"\1: ", re.sub(r"</\w+>", "", prose)).splitlines():
            if line.strip():
                self._say(f"          {line.strip()}")
        for call in decision.tool_calls:
            self._say(f"          {call.name}({call.params.get('view_index', '')}): {call.text}", "magenta")
        if decision.has_plan:
            self._say(f"          plan: {decision.plan_in_words}", "green")
        elif not decision.failure:
            self._say(f"          no plan, so the car brakes: {decision.problem}", "red")

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(plain(self._redact(text), style), soft_wrap=True)

    def _redact(self, text: str) -> str:
        return self._store.redact(text) if self._store else text
