"""What `driveagent search` prints, as it goes and at its end."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from rich.console import Console

from driveagent_ros.cli.display import Display
from driveagent_ros.cli.text import plain
from driveagent_ros.core.messages import Decision, Incident
from driveagent_ros.core.text import listed
from driveagent_ros.episode.hosted_agent import AgentCrashed
from driveagent_ros.episode.job import Job
from driveagent_ros.harness.growing_store import GrowingStore
from driveagent_ros.harness.store import RunStore
from driveagent_ros.harness.workers.events import WorkerEvent
from driveagent_ros.report import wording
from driveagent_ros.scoring.results import faults
from driveagent_ros.testing.search_result import FoundFailure, NearMiss, SearchResult

MAX_LINES = 50
Line = tuple[str, str]
"""Its text and its style."""


class SearchDisplay(Display):
    """One line for each drive of the driver."""

    def __init__(self, budget: int) -> None:
        super().__init__()
        self._budget = budget

    def on_plan(self, store: RunStore) -> None:
        assert isinstance(store, GrowingStore) and store.run.search
        self._store, self._done_before = store, len(store.finished)
        self._is_alone = store.settings.worker_count == 1
        if store.finished:
            self._say(f"{store.folder} already holds {len(store.finished)} drives.")
        if (busy := store.run.search.batch * len(store.sources)) < store.settings.worker_count:
            self._say(f"Only {busy} of the workers can be kept busy. A larger --batch uses more.", "yellow")

    def on_start(self, worker: int, job: Job) -> None:
        self._begin(worker, job.title)

    def on_event(self, worker: int, event: WorkerEvent) -> None:
        if not isinstance(event, Decision | Incident):
            super().on_event(worker, event)

    def on_result(self, worker: int, job: Job) -> None:
        assert self._store
        self._under_way.pop(worker, None)
        if not job.is_reference:
            ego = job.egos[0]
            summary = self._store.finished[ego.index]
            record = summary.record
            charged = ", ".join(map(wording.name, faults(record.as_written())))
            if record.status.endswith(AgentCrashed.ending):
                charged = " ".join([f"{AgentCrashed.ending}.", *summary.other_caveats])
            case = _in_words(ego.route.variation) or "the route's own values"
            text = f"{ego.route.id}: score {record.scores['score_composed']:.1f} with {case}. {charged}"
            self._say(text.rstrip(), "red" if charged else "")

    @property
    def _total(self) -> int:
        return self._budget


def summarise(result: SearchResult) -> None:
    console = Console(highlight=False)
    for text, style in _lines(result):
        console.print(plain(text, style), soft_wrap=True)


def _lines(result: SearchResult) -> Iterator[Line]:
    for number, failure in enumerate(result.failures, start=1):
        yield "", ""
        yield from _failure_lines(number, failure)
    yield "", ""
    for miss in result.near_misses[:MAX_LINES]:
        yield _near_miss_line(miss), ""
    if result.untested and not result.fault:
        yield f"No drive of route(s) {listed(result.untested)} has a score, so they are not tested.", "red"
    found = (
        f"{len(result.failures)} kind(s) of failure" if result.failures else "No failure of the driver's own"
    )
    yield (
        f"{found} in {result.drives} of {result.budget} drives, {result.shrinking_drives} of them for "
        f"shrinking. The expert made {result.expert_drives} more.",
        "bold",
    )
    if result.left_out:
        yield f"Left out, since the expert fails there too: {listed(result.left_out)}.", ""
    for text in result.caveats[:MAX_LINES]:
        yield text, "yellow"
    if len(result.caveats) > MAX_LINES:
        yield f"The report has {len(result.caveats) - MAX_LINES} more caveats.", "yellow"
    if result.fault:
        yield result.fault, "red"
    yield f"Report: {result.report}", ""


def _failure_lines(number: int, failure: FoundFailure) -> Iterator[Line]:
    first, what = failure.first, wording.name(failure.kind)
    if failure.other and failure.other not in what:
        what += f" ({failure.other})"
    yield f"Failure {number}, on route {failure.route}: {what}", "bold red"
    again = f", and {len(failure.alike)} more time(s)" if failure.alike else ""
    yield f"  Found    at drive {first.number}{again}: {_in_words(first.values)}", ""
    changed = _in_words({name: failure.values[name] for name in failure.changed})
    yield f"  Shrunk   to {changed or 'the values that the route has by itself'}", ""
    actors = (
        f"{failure.scenarios} of {first.scenarios} scenario(s), {'with' if failure.traffic else 'no'} traffic"
    )
    if failure.length_m is not None:
        length = f"{failure.length_m:.0f} of {first.length_m:.0f} m"
        yield f"           {length}, {actors}, score {failure.score:.1f}", ""
    if not failure.is_shrunk:
        yield "           Its shrinking is not finished. A larger --budget with this --out goes on.", "yellow"
    yield f"  Repeat   {failure.command}", ""
    yield f"  Drive    {_address(failure.report)}", ""
    yield f"  Expert   {_address(failure.expert_report)}", ""
    for text in failure.caveats:
        yield f"  {text}", "yellow"


def _near_miss_line(miss: NearMiss) -> str:
    measures = (("time to collision", miss.min_ttc_s, "s"), ("gap", miss.min_gap_m, "m"))
    least = ", ".join(
        f"least {name} {value:.2f} {unit}" for name, value, unit in measures if value is not None
    )
    if not least:
        return f"On route {miss.route}, nothing came near the car in a drive that it passed."
    return f"The nearest miss on route {miss.route} is {miss.drive}, with {_in_words(miss.values)}: {least}."


def _address(report: str) -> str:
    """As a URL, since a browser takes the `#` of a path for a part of the file's name."""
    path, _, fragment = report.rpartition("#")
    return f"{Path(path).absolute().as_uri()}#{fragment}"


def _in_words(values: Mapping[str, float | str]) -> str:
    return ", ".join(f"{name}={str(value).removesuffix('.0')}" for name, value in values.items())
