"""The `sweep` command."""

import json
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from driveagent_ros.cli.options import resolve, with_settings
from driveagent_ros.cli.text import plain
from driveagent_ros.core.errors import InputError, RouteError
from driveagent_ros.runlog.caveats import caveats_of, without_lower_bounds
from driveagent_ros.runlog.reader import RunFolder

if TYPE_CHECKING:
    from driveagent_ros.testing.sweep import SweepRow

MAX_ROWS = 250
VARY_HELP = "The values to try for scenario.*, weather.*, perturb.* or run.*. Once for each name."


@with_settings
def sweep(
    config: Path | None,
    vary: Annotated[list[str] | None, typer.Option(metavar="NAME=A,B,C", help=VARY_HELP)] = None,
    as_json: Annotated[bool | None, typer.Option("--json", help="Print JSON.")] = None,
    **flags: Any,
) -> None:
    """Drive routes with every combination of some values, to see where a driver begins to fail."""
    settings = resolve(config, flags | {"vary": vary})
    if not settings.vary:
        raise InputError("A sweep needs --vary NAME=A,B,C, such as --vary perturb.blur=0,0.5,1.")
    from driveagent_ros.cli.display import Display
    from driveagent_ros.harness.checks import checked
    from driveagent_ros.harness.run import drive_supervised
    from driveagent_ros.harness.store import RunStore
    from driveagent_ros.leaderboard.agent_host import with_agent_settings
    from driveagent_ros.testing.sweep import sweep_rows
    from driveagent_ros.testing.sweep_page import write_sweep_page

    undrivable = None
    with redirect_stdout(sys.stderr) if as_json else nullcontext(), Display() as display:
        store = RunStore(*checked(with_agent_settings(settings)))
        try:
            drive_supervised(store, display)
        except RouteError as error:
            if not store.finished:
                raise
            undrivable = error
    folder = RunFolder(store.folder)
    rows = sweep_rows(folder)
    page, caveats = write_sweep_page(folder, rows), without_lower_bounds(caveats_of(folder))
    if as_json:
        print(
            json.dumps(
                {"rows": [row.as_json() for row in rows], "caveats": caveats, "page": str(page)}, indent=2
            )
        )
    else:
        _show(rows, caveats, page)
    if undrivable:
        raise undrivable
    raise typer.Exit(1 if store.pending else 0)


def _show(rows: "list[SweepRow]", caveats: list[str], page: Path) -> None:
    console = Console(highlight=False)
    names = (name.replace(".", ".\n", 1) for name in rows[0].values)
    table = Table()
    for heading in ("Drive", *names, "Score", "Least TTC", "Infractions"):
        table.add_column(plain(heading), overflow="fold")
    for row in rows[:MAX_ROWS]:
        table.add_row(
            *map(plain, (row.drive, *row.values.values())),
            "none" if row.score is None else f"{row.score:.1f}",
            "" if row.min_ttc_s is None else f"{row.min_ttc_s:.2f} s",
            plain(_infractions(row)),
        )
    console.print(table)
    for text in caveats[:MAX_ROWS]:
        console.print(plain(text, "yellow"), soft_wrap=True)
    console.print(plain(f"Curves and heat maps: {page}"), soft_wrap=True)


def _infractions(row: "SweepRow") -> str:
    counts = (f"{count} {kind.replace('_', ' ')}" for kind, count in row.infractions.items())
    return ", ".join(row.failed_criteria or counts)
