"""`driveagent team`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from driveagent_ros.cli.options import resolve, with_some_settings
from driveagent_ros.cli.text import plain
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import explain
from driveagent_ros.core.settings import TEAM_FLAGS, TeamSettings

Json = dict[str, Any]
MAX_NOTES = 10
ROWS = {
    "success_rate": "Success, %",
    "collision_rate": "Episodes with a collision, %",
    "deadlock_s": "Deadlock, s",
    "duration_s": "Duration, s",
    "worst_score": "Worst ego's score",
    "bytes": "Bytes sent",
}


@with_some_settings(*TEAM_FLAGS, "start_nodes", "ros_args")
def team(
    suite: Annotated[
        str,
        typer.Argument(
            help="ramp-merge, roundabout, crossing, left-turn, hidden-pedestrian, or a suite file."
        ),
    ],
    seeds: Annotated[int, typer.Option(metavar="N", help="Episodes, each with the next seed.")] = 10,
    messages: Annotated[bool, typer.Option("--messages", help="Let the egos talk.")] = False,
    loss: Annotated[
        float | None, typer.Option(metavar="P", help="The chance that a message is lost. Implies --messages.")
    ] = None,
    frozen: Annotated[
        bool, typer.Option("--frozen", help="Only read --memory, as an evaluation must. Else it learns.")
    ] = False,
    embedder: Annotated[
        str, typer.Option(metavar="NAME|DIR", help="A new memory's sentence embedder.")
    ] = TeamSettings().embedder,
    transport: Annotated[
        str, typer.Option(metavar="direct|ros", help="One process, or ROS 2 nodes for each ego.")
    ] = "direct",
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    **flags: Any,
) -> None:
    """Drive several egos in one world, on seeded variations of a suite."""
    settings = resolve(None, flags | {"transport": transport})
    try:
        conditions = TeamSettings(
            seeds=seeds,
            messages=messages or loss is not None,
            loss=loss or 0.0,
            frozen=frozen,
            embedder=embedder,
        )
    except ValidationError as error:
        raise InputError(f"--{explain(error)}.") from error
    from driveagent_ros.harness.team import run_team
    from driveagent_ros.nodes.team import FLEETS
    from driveagent_ros.team.suite import read_suite

    result = run_team(read_suite(suite), settings, conditions, _tell, FLEETS[settings.transport])
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print(plain("\n".join(_summary(result))))


def _tell(episode: Json) -> None:
    how = "success" if episode["success"] else "collision" if episode["collision"] else "failure"
    scores = ", ".join(f"{name} {ego['score']:.0f}" for name, ego in episode["egos"].items())
    if learnt := episode.get("learnt"):
        scores += f"; kept {learnt['good']} good and {learnt['corrected']} corrected decision(s)"
    print(plain(f"Seed {episode['seed']}, {episode['layout']}: {how}; {scores}"), file=sys.stderr, flush=True)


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
            f"{result['messages']} messages were sent. Counted for each receiver: {fates or 'none'}."
        )
    if memory := result["memory"]:
        state = "was frozen, with" if memory["frozen"] else "has learnt, and now holds"
        lines.append(f"The memory {state} {memory['records']} record(s). SHA-256 {memory['sha256']}")
    lines += result["notes"][:MAX_NOTES]
    if len(result["notes"]) > MAX_NOTES:
        lines.append(f"The report has {len(result['notes']) - MAX_NOTES} more notes.")
    return [*lines, f"Report: {Path(result['folder']) / 'report.html'}"]
