"""The `search` command."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from driveagent_ros.cli.options import resolve, with_settings
from driveagent_ros.core.errors import InputError

VARY_HELP = "A range, or choices as A,B, for scenario.*, weather.*, perturb.* or run.*. Once for each name."
BUDGET_HELP = "The most drives of your driver, shrinking included. The expert's come on top."
BATCH_HELP = "Cases that are tried at once on each route, to keep several workers busy.  [default: 1]"


@with_settings
def search(
    config: Path | None,
    vary: Annotated[list[str] | None, typer.Option(metavar="NAME=LOW..HIGH", help=VARY_HELP)] = None,
    budget: Annotated[int | None, typer.Option(metavar="DRIVES", help=BUDGET_HELP)] = None,
    batch: Annotated[int | None, typer.Option(metavar="CASES", help=BATCH_HELP)] = None,
    as_json: Annotated[bool | None, typer.Option("--json", help="Print JSON.")] = None,
    # A search refuses these two, and says what to do in their place.
    repetitions: Annotated[str | None, typer.Option(hidden=True)] = None,
    scenarios: Annotated[str | None, typer.Option(hidden=True)] = None,
    **flags: Any,
) -> None:
    """Look for failures within ranges, and shrink each to a route file that repeats it."""
    settings = resolve(config, flags | {"vary": vary, "repetitions": repetitions, "scenarios": scenarios})
    if budget is None:
        raise InputError("A search needs --budget DRIVES, such as --budget 40.")
    from driveagent_ros.cli.search_display import SearchDisplay, summarise
    from driveagent_ros.leaderboard.agent_host import with_agent_settings
    from driveagent_ros.testing.search_run import run_search

    with redirect_stdout(sys.stderr) if as_json else nullcontext(), SearchDisplay(budget) as display:
        result = run_search(with_agent_settings(settings), budget, 1 if batch is None else batch, display)
    if as_json:
        print(result.model_dump_json(indent=2))
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        summarise(result)
    raise typer.Exit(1 if result.fault or result.untested else 0)
