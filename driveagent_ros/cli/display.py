"""What a run shows in the terminal."""

import re
from statistics import fmean
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from driveagent_ros.cli.text import plain
from driveagent_ros.core.messages import Briefing, Decision, Profile
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.recorder import Recorder
from driveagent_ros.harness.roles import Moment, Outcome
from driveagent_ros.harness.run import Audience
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scoring.results import faults, is_success
from driveagent_ros.scoring.rules import RULES


class Display(Audience):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._console = Console(highlight=False)
        self._progress = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            TextColumn("{task.fields[state]}"),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._progress.add_task("Starting", total=None, state="")

    def __enter__(self) -> "Display":
        self._progress.start()
        return self

    def __exit__(self, *_error: Any) -> None:
        if self._console.is_terminal:
            self._progress.stop()

    def waiting_for(self, what: str) -> None:
        self._progress.update(self._task, description=f"Starting {what}")

    def ready(self, simulator: str, profile: Profile, routes: list[RouteSpec]) -> None:
        self._simulator, self._profile = simulator, profile
        self._route_ids = [route.id for route in routes]
        details = ", ".join(f"{name} {value}" for name, value in profile.details.items())
        self._say(f"Simulator: {simulator}. Policy: {profile.policy}{f' ({details})' if details else ''}.")
        for offer in profile.tools:
            if offer.problem:
                self._say(f"The tool {offer.name} is not offered to the model. {offer.problem}", "yellow")

    def begin(self, briefing: Briefing) -> None:
        number = self._route_ids.index(briefing.route_id) + 1
        title = plain(
            f"Route {briefing.route_id} in {briefing.town} ({number} of {len(self._route_ids)})", "bold"
        )
        self._console.print(title)
        self._progress.reset(self._task, description=title.plain, total=100, state="")
        self._shown = 0

    def observe(self, moment: Moment) -> None:
        tick = moment.frame.tick
        state = (
            f"{moment.completion_percent:3.0f} %  {tick.time_s:5.1f} s  {tick.ego.speed_mps * 3.6:3.0f} km/h"
        )
        self._progress.update(self._task, completed=moment.completion_percent, state=state)
        if moment.decision and self._profile.needs_views:
            self._show_thought(moment.decision)
        for incident in moment.incidents[self._shown :]:
            self._say(f"{incident.time_s:6.1f} s  {incident.message}", "red")
        self._shown = len(moment.incidents)

    def end(self, outcome: Outcome) -> None:
        self._say(f"  {outcome.verdict.status}: score {outcome.verdict.score:.1f}, in {outcome.wall_s:.0f} s")

    def summarise(self, recorder: Recorder) -> None:
        table = Table("Route", "Status", "Completion", "Penalty", "Score", "Infractions")
        for route_id, record in zip(self._route_ids, recorder.records, strict=True):
            scores = record["scores"]
            table.add_row(
                plain(route_id),
                record["status"],
                f"{scores['score_route']:.1f} %",
                f"{scores['score_penalty']:.2f}",
                f"{scores['score_composed']:.1f}",
                ", ".join(
                    f"{len(entries)} {kind.replace('_', ' ')}"
                    for kind, entries in faults(record, RULES[self._settings.rules]).items()
                ),
            )
        self._console.print(table)
        score = fmean(record["scores"]["score_composed"] for record in recorder.records)
        successes = sum(map(is_success, recorder.records))
        self._say(
            f"Driving score {score:.2f}; {successes} of {len(recorder.records)} routes succeeded.", "bold"
        )
        self._say(f"Rules {self._settings.rules}, latency {self._settings.latency}, on {self._simulator}.")
        if self._profile.privileged:
            self._say(f"Privileged (read simulator truth): {', '.join(self._profile.privileged)}.", "yellow")
        for note in recorder.notes:
            self._say(note, "yellow")
        self._say(f"Report: {recorder.folder}/report.html")

    def _show_thought(self, decision: Decision) -> None:
        self._say(
            f"{decision.time_s:6.1f} s  {decision.mode} mode, thought for {decision.latency_s:.1f} s", "cyan"
        )
        prose = re.sub(
            r"(?s)<call_tool>.*?(</call_tool>|$)|<meta actions>.*|</?think_\w+>", "", decision.text
        )
        for line in re.sub(r"<(\w+)>", r"\1: ", re.sub(r"</\w+>", "", prose)).splitlines():
            if line.strip():
                self._say(f"          {line.strip()}")
        for call in decision.tool_calls:
            self._say(f"          {call.name}({call.params.get('view_index', '')}): {call.text}", "magenta")
        if decision.plan:
            self._say(f"          plan: {' | '.join(map(str, decision.plan))}", "green")
        else:
            self._say(f"          no plan, so the car brakes: {decision.problem}", "red")

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(plain(text, style), soft_wrap=True)
