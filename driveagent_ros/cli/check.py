"""`driveagent check`."""

import functools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from driveagent_ros.cli.text import plain
from driveagent_ros.core.errors import InputError

if TYPE_CHECKING:
    from driveagent_ros.scenarios.checkup import Findings
    from driveagent_ros.world.atlas import Atlas


def check(
    route_file: Annotated[Path, typer.Argument(metavar="ROUTES.xml")],
    routes: Annotated[str | None, typer.Option(help="Route ids and ranges, such as 1,4-7.")] = None,
    scenarios: Annotated[Path | None, typer.Option(help="Leaderboard 1.0's scenario JSON.")] = None,
    maps: Annotated[Path | None, typer.Option(help="A folder of OpenDRIVE towns.")] = None,
    town: Annotated[str | None, typer.Option(help="The town, in place of the file's own.")] = None,
    draw: Annotated[Path | None, typer.Option(help="A folder for a picture of each route.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 if there is a problem.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check a route file, with no server."""
    from driveagent_ros.core.towns import town_files, unknown_town
    from driveagent_ros.scenarios.checkup import check_route
    from driveagent_ros.scenarios.route_file import read_routes
    from driveagent_ros.scenarios.triggers_json import with_candidates

    specs, towns = read_routes(route_file, routes, town), town_files(maps)
    if scenarios:
        specs = with_candidates(specs, scenarios)
    if town and specs[0].town not in towns:
        raise InputError(unknown_town(specs[0].town, list(towns)))
    atlas_of = functools.cache(lambda name: _atlas(name, towns[name]) if name in towns else None)
    rows = []
    for spec in specs:
        findings = check_route(spec, atlas_of(spec.town))
        rows.append(_row(findings))
        if draw and (atlas := atlas_of(spec.town)):
            _draw(findings, atlas, draw)
    if as_json:
        print(json.dumps({"routes": rows}, indent=2))
    else:
        _show(rows, sorted({spec.town for spec in specs} - towns.keys()))
    raise typer.Exit(int(strict and any(row["problems"] for row in rows)))


def _atlas(name: str, path: Path) -> "Atlas":
    from driveagent_ros.world.atlas import Atlas
    from driveagent_ros.world.town_file import from_town

    return from_town(path, lambda roads: Atlas(name, roads))


def _row(findings: "Findings") -> dict[str, Any]:
    route = findings.route
    return {
        "id": route.id,
        "town": route.town,
        "keypoints": len(route.keypoints_m),
        "length_m": round(findings.course.length_m, 3) if findings.course else None,
        "scenarios": [spec.type for spec in route.scenarios],
        "problems": [problem.text for problem in findings.problems],
    }


def _draw(findings: "Findings", atlas: "Atlas", folder: Path) -> None:
    from driveagent_ros.core import pictures
    from driveagent_ros.core.run_folder import route_dir
    from driveagent_ros.report.route_picture import draw_route

    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"route_{route_dir(folder, findings.route.id).name}.png"
    path.write_bytes(pictures.encode(draw_route(findings, atlas)))


def _show(rows: list[dict[str, Any]], absent_towns: list[str]) -> None:
    from rich.console import Console

    console = Console(highlight=False, soft_wrap=True)
    for row in rows:
        length = "length unknown" if row["length_m"] is None else f"{row['length_m']:.0f} m"
        kinds = ", ".join(dict.fromkeys(row["scenarios"]))
        facts = f"{row['keypoints']} keypoints, {length}, {len(row['scenarios'])} scenario(s) {kinds}"
        console.print(plain(f"Route {row['id']} in {row['town']}: {facts}".rstrip()))
        for number, text in enumerate(row["problems"], start=1):
            console.print(plain(f"  {number}. {text}", "red"))
    console.print(f"{sum(bool(row['problems']) for row in rows)} of {len(rows)} route(s) have problems.")
    if absent_towns:
        text = f"No map of {', '.join(absent_towns)}: lanes and triggers there were not checked."
        console.print(plain(f"{text} Give --maps a folder of .xodr files, or --town.", "yellow"))
