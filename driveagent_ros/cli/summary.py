"""What a run prints at its end."""

from statistics import fmean

from rich.console import Console
from rich.table import Table

from driveagent_ros.cli.text import plain
from driveagent_ros.core.run_folder import FAULTS
from driveagent_ros.harness.store import Store
from driveagent_ros.scoring.merging import listed
from driveagent_ros.scoring.results import Json, faults, is_success
from driveagent_ros.scoring.rules import RULES
from driveagent_ros.scoring.spread import in_words, spread

MAX_LINES = 250


def summarise(store: Store) -> bool:
    """Whether every route has a score of the driver's own making."""
    console, settings, records = Console(highlight=False), store.settings, store.records

    def say(text: str, style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=True)

    drives = [(job.name, record) for job, record in zip(store.jobs, records, strict=True)]
    if len(drives) <= MAX_LINES:
        console.print(_table(drives, settings.rules_name))
    scores, successes = [r["scores"]["score_composed"] for r in records], sum(map(is_success, records))
    say(f"Driving score {fmean(scores):.2f}; {successes} of {len(records)} routes succeeded.", "bold")
    if (count := settings.repetitions) > 1:
        say(f"Repetitions: {in_words(spread([fmean(scores[n::count]) for n in range(count)]))}.")
    say(f"Rules {settings.rules_name}, latency {settings.latency}, on {store.run['simulator']}.")
    if store.run["privileged"]:
        say(f"Privileged (read simulator truth): {', '.join(store.run['privileged'])}.", "yellow")
    notes = store.notes
    for note in notes[:MAX_LINES]:
        say(note, "yellow")
    if len(notes) > MAX_LINES:
        say(f"The report has {len(notes) - MAX_LINES} more notes.", "yellow")
    if store.run.get("later_versions"):
        say("Some routes were driven with other versions of the software: see run.json.", "yellow")
    if store.faults:
        say(f"There were {store.faults} fault(s) on the way: see {store.folder / FAULTS}.", "yellow")
    if lost := [job.name for job in store.lost]:
        say(f"Lost to simulator faults, not to the driving: {listed(lost)}.", "red")
    say(f"Report: {store.folder}/report.html")
    return not lost


def _table(drives: list[tuple[str, Json]], rules: str) -> Table:
    table = Table("Route", "Status", "Completion", "Penalty", "Score", "Infractions")
    for name, record in drives:
        scores, charged = record["scores"], faults(record, RULES[rules])
        table.add_row(
            plain(name),
            record["status"],
            f"{scores['score_route']:.1f} %",
            f"{scores['score_penalty']:.2f}",
            f"{scores['score_composed']:.1f}",
            ", ".join(f"{len(entries)} {kind.replace('_', ' ')}" for kind, entries in charged.items()),
        )
    return table
