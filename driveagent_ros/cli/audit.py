"""The `audit` command."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from driveagent_ros.cli.scores import JsonFlag
from driveagent_ros.cli.text import plain
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.runlog.audit_schema import STAGES, Counts
from driveagent_ros.runlog.caveats import caveats_of
from driveagent_ros.runlog.reader import RunFolder

if TYPE_CHECKING:
    from driveagent_ros.harness.audit import AuditedDrive

MAX_FAILURES = 40
Json = dict[str, Any]


def audit(
    run_dir: Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `driveagent run` wrote.")],
    judge: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A model server to read the text; a small local model if left out."),
    ] = None,
    judge_model: Annotated[
        str | None, typer.Option(help="The judge's model, if its server has several.")
    ] = None,
    counterfactuals: Annotated[
        int, typer.Option(metavar="N", min=0, help="In each drive, ask again without up to N named causes.")
    ] = 0,
    without_tools: Annotated[
        bool, typer.Option("--without-tools", help="Ask each decision that called a tool again, with none.")
    ] = False,
    carla: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="A server to ask again on; the embedded one if left out."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a driver's words against the truth and its plans, and trace each failure to its cause."""
    from driveagent_ros.harness.audit import AuditOptions, audit_run
    from driveagent_ros.report import write_report

    if judge_model and not judge:
        raise InputError("--judge-model needs --judge URL.")
    folder, options = (
        RunFolder(run_dir),
        AuditOptions(judge, judge_model, counterfactuals, without_tools, carla),
    )
    drives = [_drive_json(each) for each in audit_run(folder, options)]
    total = sum((Counts(**drive["counts"]) for drive in drives), Counts())
    caveats = [caveat.text for caveat in caveats_of(folder)]
    if unaudited := len(folder.summaries) - len(drives):
        caveats.append(f"{unaudited} drive(s) have no scene in their logs, and were not audited.")
    if counterfactuals and not total.counterfactuals:
        caveats.append(
            "No counterfactual was concluded. "
            "One needs a repeatable decision that slowed and named a road user or a light."
        )
    if without_tools and not total.tool_decisions_asked_again:
        caveats.append(
            "Nothing was asked again without tools. "
            "That needs a repeatable decision of a VLM that called one."
        )
    found = {
        **total.model_dump(),
        "reader": next(filter(None, (drive["reader"] for drive in drives)), None),
        "failures_by_stage": Counter(each["stage"] for drive in drives for each in drive["failures"]),
        "caveats": caveats,
        "drives": drives,
    }
    report = write_report(run_dir)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        _show(found, total, report)


def _drive_json(drive: "AuditedDrive") -> Json:
    safety, audit, incidents = drive.safety, drive.audit, drive.log.incidents
    failures = []
    for cause in audit.causes:
        collision = None if cause.incident is None else safety.collisions.get(cause.incident)
        failures.append(
            {
                "infraction": None if cause.incident is None else incidents[cause.incident].kind,
                "began_s": round(cause.frame * TICK_S, 2),
                "at_fault": collision and collision.is_at_fault,
                **cause.model_dump(exclude={"incident", "frame"}),
            }
        )
    return {
        "route": drive.log.id,
        "reader": audit.reader,
        "min_ttc_s": safety.min_ttc_s and safety.min_ttc_s.value,
        "min_gap_m": safety.min_gap_m and safety.min_gap_m.value,
        "near_misses": len(safety.near_misses),
        "counts": audit.counts.model_dump(),
        "failures": failures,
        "findings": [
            {"time_s": round(each.frame * TICK_S, 2), **each.model_dump(exclude={"frame"})}
            for each in audit.findings
        ],
    }


def _show(found: Json, total: Counts, report: Path) -> None:
    console, drives = Console(highlight=False), found["drives"]

    def say(text: str, style: str = "") -> None:
        console.print(plain(text, style), soft_wrap=True)

    reader = f", read by {found['reader']}" if found["reader"] else ""
    say(
        f"{len(drives)} drive(s), {found['decisions']} decision(s), "
        f"{found['decisions_with_text']} with text{reader}."
    )
    table = Table("", "Count", "Of", "Share")
    for title, part, whole in total.shares():
        table.add_row(title, str(part), str(whole), f"{100 * part / whole:.0f} %")
    if table.rows:
        console.print(table)
    say(
        f"Not judged: {found['unread_sentences']} unread sentence(s), "
        f"and {found['unjudged_claims']} claim(s) beyond the log's range.",
        "yellow" if found["unread_sentences"] else "",
    )
    if found["tool_calls"]:
        say(f"{found['tool_calls']} tool call(s) took {found['tool_s']:.1f} s.")
    say(f"Near misses: {sum(drive['near_misses'] for drive in drives)}.")
    failures = [(drive["route"], each) for drive in drives for each in drive["failures"]]
    for stage, count in found["failures_by_stage"].most_common():
        say(f"{STAGES[stage]}: {count}", "bold")
        for route, each in [pair for pair in failures if pair[1]["stage"] == stage][:MAX_FAILURES]:
            what = f", {each['infraction'].replace('_', ' ')}" if each["infraction"] else ""
            say(f"  Route {route}{what}. {each['text']}")
    for caveat in found["caveats"]:
        say(caveat, "yellow")
    say(f"Report, with each finding on its timeline: {report}")
