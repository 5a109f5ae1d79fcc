"""What a run prints at its end."""

from statistics import fmean

from rich.console import Console
from rich.table import Column, Table

from driveagent_ros.cli.text import plain
from driveagent_ros.harness.store import RunStore
from driveagent_ros.report import wording
from driveagent_ros.runlog.paths import FAULTS
from driveagent_ros.runlog.schema import drive_name
from driveagent_ros.runlog.verdict import Verdict
from driveagent_ros.scoring.analysis.statistics import in_words, spread
from driveagent_ros.scoring.results import Json, faults, is_success
from driveagent_ros.scoring.rules import SCENARIO_RUNNER, rules_named

MAX_LINES = 250


def summarise(store: RunStore) -> bool:
    """Prints the run's results. Returns whether every route has a score."""
    console, settings, records = Console(highlight=False), store.settings, store.records

    def say(text: str, style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=True)

    drives = [
        (drive_name(*store.drives[n]), record)
        for n, record in zip(sorted(store.finished), records, strict=True)
    ]
    planned, is_whole = len(store.drives), not store.pending
    has_verdicts = settings.rules_name == SCENARIO_RUNNER.name
    if 0 < len(drives) <= MAX_LINES:
        console.print(_verdict_table(drives) if has_verdicts else _table(drives, settings.rules_name))
    scores, successes = [r["scores"]["score_composed"] for r in records], sum(map(is_success, records))
    if has_verdicts:
        lacking = "" if is_whole else f", and {planned - len(records)} have no verdict"
        say(f"{successes} of {planned} scenario(s) passed{lacking}.", "bold")
    elif is_whole:
        say(f"Driving score {fmean(scores):.2f}; {successes} of {planned} routes succeeded.", "bold")
    else:
        say(f"No driving score yet: {len(records)} of {planned} routes have a score.", "bold")
    if is_whole and (count := settings.repetitions) > 1:
        say(f"Repetitions: {in_words(spread([fmean(scores[n::count]) for n in range(count)]))}.")
    latency = wording.setting(store.run, "latency")
    say(f"Rules {settings.rules_name}, latency {latency}, on {store.run.simulator}.")
    caveats = store.caveats
    for caveat in caveats[:MAX_LINES]:
        say(caveat.text, "yellow")
    if len(caveats) > MAX_LINES:
        say(f"The report has {len(caveats) - MAX_LINES} more caveats.", "yellow")
    if store.faults:
        say(f"There were {store.faults} fault(s) on the way: see {store.folder / FAULTS}.", "yellow")
    if not is_whole:
        say(
            f"To drive the routes that have no score, give the same command with --out {store.folder}.", "red"
        )
    say(f"Report: {store.folder}/report.html")
    return is_whole


def _verdict_table(drives: list[tuple[str, Json]]) -> Table:
    table = Table(Column("Scenario", overflow="fold"), "Verdict", Column("Criteria", overflow="fold"))
    for name, record in drives:
        verdict = Verdict.model_validate(record["verdict"])
        # One scenario has room for all of them.
        shown = [each.in_words for each in verdict.criteria if each.fails or len(drives) == 1]
        met = [f"All {len(verdict.criteria)} are met"]
        lines = shown or met
        if verdict.result in ("TIMEOUT", "STOPPED"):
            lines.append(f"Ended by: {verdict.ended_by}")
        style = "green" if verdict.has_passed else "red"
        table.add_row(plain(name), plain(verdict.result, style), plain("\n".join(lines)))
    return table


def _table(drives: list[tuple[str, Json]], rules: str) -> Table:
    table = Table("Route", "Status", "Completion", "Penalty", "Score", "Infractions")
    for name, record in drives:
        scores, charged = record["scores"], faults(record, rules_named(rules))
        table.add_row(
            plain(name),
            record["status"],
            f"{scores['score_route']:.1f} %",
            f"{scores['score_penalty']:.2f}",
            f"{scores['score_composed']:.1f}",
            ", ".join(f"{len(entries)} {kind.replace('_', ' ')}" for kind, entries in charged.items()),
        )
    return table
