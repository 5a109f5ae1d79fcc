"""`driveagent team`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from driveagent_ros.cli.options import read_settings_file, validated, with_some_settings
from driveagent_ros.cli.text import plain
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import TEAM_FLAGS, Settings, TeamSettings

Json = dict[str, Any]
FLAGS = (*TEAM_FLAGS, "start_nodes", "ros_args", "workers", "ray", "worker_cpus", "worker_gpus")
MAX_NOTES = 10
ROWS = {
    "success_rate": "Success, %",
    "collision_rate": "Episodes with a collision, %",
    "deadlock_s": "Deadlock, s",
    "duration_s": "Duration, s",
    "worst_score": "Worst ego's score",
    "bytes": "Bytes sent",
}


@with_some_settings(*FLAGS)
def team(
    suite: Annotated[
        str,
        typer.Argument(
            help="ramp-merge, roundabout, crossing, blind-crossing, left-turn, hidden-pedestrian (also with "
            "-tuning or -test), or a suite file."
        ),
    ],
    config: Annotated[
        Path | None, typer.Option(metavar="FILE.yaml", help="Settings by these flags' names. Flags win.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Episodes, each with the next seed.  [default: 10]")
    ] = None,
    messages: Annotated[bool | None, typer.Option(help="Let the egos talk.")] = None,
    loss: Annotated[
        float | None, typer.Option(metavar="P", help="The chance that a message is lost. Implies --messages.")
    ] = None,
    frozen: Annotated[
        bool | None, typer.Option(help="Only read --memory, as an evaluation must. Else it learns.")
    ] = None,
    embedder: Annotated[
        str | None, typer.Option(metavar="NAME|DIR", help="A new memory's sentence embedder.")
    ] = None,
    transport: Annotated[
        str | None,
        typer.Option(metavar="direct|ros", help="No ROS, or nodes for each ego.  [default: direct]"),
    ] = None,
    traffic: Annotated[
        bool | None, typer.Option(help="Background traffic around each ego.  [default: no]")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the metrics as JSON.")] = False,
    **flags: Any,
) -> None:
    """Drive several egos in one world, on seeded variations of a suite."""
    saved = read_settings_file(config)
    own = {name: saved.pop(name) for name in TeamSettings.model_fields if name in saved}
    if strays := sorted(
        saved.keys() & Settings.model_fields.keys() - {*FLAGS, "version", "transport", "traffic"}
    ):
        raise InputError(
            f"In {config}, {strays[0]} is a setting of `driveagent run` that a team does not take."
        )
    settings = validated(Settings, saved, flags | {"transport": transport, "traffic": traffic}, config)
    given = {"seeds": seeds, "messages": messages, "loss": loss, "frozen": frozen, "embedder": embedder}
    conditions = validated(TeamSettings, own, given, config)
    if messages is False and loss is not None:
        raise InputError("--loss needs messages, and --no-messages turns them off.")
    if "messages" in conditions.model_fields_set and not conditions.messages and loss is None:
        conditions = conditions.model_copy(update={"loss": 0.0})
    elif "loss" in conditions.model_fields_set:
        conditions = conditions.model_copy(update={"messages": True})
    from driveagent_ros.cli.team_display import TeamDisplay
    from driveagent_ros.harness.run import drive_supervised
    from driveagent_ros.harness.team import Team, TeamStore
    from driveagent_ros.team.suite import read_suite

    store = TeamStore(settings, Team(read_suite(suite), conditions))
    try:
        drive_supervised(store, TeamDisplay())
    except KeyboardInterrupt:
        if store.has_begun:
            advice = f"Stopped. To go on, give the same command with --out {store.folder}."
            print(plain(advice), file=sys.stderr)
        raise
    result = store.summary().model_dump(mode="json") | {"folder": str(store.folder)}
    print(json.dumps(result, indent=2) if as_json else plain("\n".join(_summary(result))))


def _summary(result: Json) -> list[str]:
    lines = [
        f"{result['suite']}: {result['episodes']} episode(s) of {result['policy']}, on {result['simulator']}."
    ]
    for key, label in ROWS.items():
        ends = result["intervals"][key]
        interval = f"  (95 % interval {ends[0]:.1f} to {ends[1]:.1f})" if ends else ""
        lines.append(f"  {label:<30}{result[key]:>8.1f}{interval}")
    if result["with_messages"]:
        fates = ", ".join(f"{count} {fate}" for fate, count in result["fates"].items())
        lines.append(
            f"{result['messages']} messages were sent. "
            f"Counted for each receiver that was still driving: {fates or 'none'}."
        )
    if memory := result["memory"]:
        state = "was frozen, with" if memory["frozen"] else "has learnt, and now holds"
        lines.append(f"The memory {state} {memory['records']} record(s). SHA-256 {memory['sha256']}")
    lines += result["notes"][:MAX_NOTES]
    if len(result["notes"]) > MAX_NOTES:
        lines.append(f"The report has {len(result['notes']) - MAX_NOTES} more notes.")
    return [*lines, f"Report: {Path(result['folder']) / 'report.html'}"]
