"""The progress lines of `driveagent team`. They go to standard error, which leaves the output to --json."""

import sys

from driveagent_ros.cli.display import introduction
from driveagent_ros.cli.text import plain
from driveagent_ros.episode.job import Job
from driveagent_ros.harness.dispatcher import RunListener
from driveagent_ros.harness.store import RunStore
from driveagent_ros.harness.team import TeamStore
from driveagent_ros.harness.workers.events import LogLine, Ready, WorkerEvent


class TeamDisplay(RunListener):
    def on_plan(self, store: RunStore) -> None:
        assert isinstance(store, TeamStore)
        self._store, self._has_introduced = store, False

    def on_event(self, worker: int, event: WorkerEvent) -> None:
        if isinstance(event, LogLine):
            self._print(event.line)
        elif isinstance(event, Ready) and not self._has_introduced:
            self._has_introduced = True
            for line in introduction(event, self._store):
                self._print(line)

    def on_result(self, worker: int, job: Job) -> None:
        episode = self._store.episodes[job.seed_offset]
        how = "success" if episode.success else "collision" if episode.collision else "failure"
        scores = ", ".join(f"{name} {ego.score:.0f}" for name, ego in episode.egos.items())
        if learnt := episode.learnt:
            scores += f"; kept {learnt.good} good and {learnt.corrected} corrected decision(s)"
        self._print(f"Seed {episode.seed}, {episode.layout}: {how}; {scores}")

    def on_retry(self, worker: int, text: str) -> None:
        self._print(text)

    def _print(self, text: str) -> None:
        print(plain(self._store.redact(text)), file=sys.stderr, flush=True)
