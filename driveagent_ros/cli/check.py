"""`driveagent check`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from driveagent_ros.cli.options import ROUTES_HELP
from driveagent_ros.cli.text import plain
from driveagent_ros.core.errors import InputError

if TYPE_CHECKING:
    from driveagent_ros.scenarios.route_file import RouteSpec
    from driveagent_ros.scenarios.validation import RouteCheck
    from driveagent_ros.world.town_map import TownMap


def check(
    route_files: Annotated[list[Path], typer.Argument(metavar="ROUTES...", help=ROUTES_HELP)],
    routes: Annotated[str | None, typer.Option(help="Route ids and ranges, such as 1,4-7.")] = None,
    scenarios: Annotated[Path | None, typer.Option(help="Leaderboard 1.0's scenario JSON.")] = None,
    maps: Annotated[Path | None, typer.Option(help="A folder of OpenDRIVE towns.")] = None,
    town: Annotated[str | None, typer.Option(help="The town, in place of the file's own.")] = None,
    draw: Annotated[Path | None, typer.Option(help="A folder for an image of each route.")] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31 - 1, help="The run's seed, for the scenarios' draws.")
    ] = 0,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 if there is a problem.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check route files, and try their scenarios on the embedded simulator."""
    from driveagent_ros.core.towns import how_to_get, town_files, unknown_town
    from driveagent_ros.scenarios.default_rules import rules_of
    from driveagent_ros.scenarios.hosted.town_files import maps_for
    from driveagent_ros.scenarios.route_file import RouteFiles
    from driveagent_ros.scenarios.triggers_json import with_candidates

    files = RouteFiles(route_files)
    specs = files.routes(routes, town)
    maps = maps_for(specs, maps)
    towns = town_files(maps)
    if scenarios:
        specs = with_candidates(specs, scenarios)
    if town and specs[0].town not in towns:
        raise InputError(unknown_town(specs[0].town, list(towns)))
    rules = question = None
    try:
        rules = rules_of(files)
    except InputError as error:
        question = str(error)
    # The keys are set first, so that the rows keep the file's order though towns are taken one by one.
    rows: dict[str, dict[str, Any]] = {spec.id: {} for spec in specs}
    notes: dict[str, list[str]] = {}
    for findings, town_map in _check_by_town(specs, towns, maps, seed):
        route = findings.route
        rows[route.id] = _row(findings)
        if findings.notes:
            notes[route.id] = findings.notes
        if strict and not town_map:
            text = f"{route.source}: route {route.id} was not checked, as there is no map of {route.town}."
            rows[route.id]["problems"].append(f"{text} {how_to_get(route.town)}")
        if draw and town_map and (findings.dense_route or not route.hosted):
            _draw(findings, town_map, draw)
    if as_json:
        report = {"routes": list(rows.values()), "notes": notes, "rules": rules, "rules_question": question}
        print(json.dumps(report, indent=2))
    else:
        route_result = (
            f"`run` takes the {rules} rules." if rules else f"`run` will ask for --rules. {question}"
        )
        _show(list(rows.values()), notes, route_result, sorted({spec.town for spec in specs} - towns.keys()))
    raise typer.Exit(int(strict and any(row["problems"] for row in rows.values())))


def _check_by_town(
    specs: Sequence["RouteSpec"], towns: dict[str, Path], maps: Path | None, seed: int
) -> Iterator[tuple["RouteCheck", "TownMap | None"]]:
    from driveagent_ros.cli.check_simulator import StagingServer
    from driveagent_ros.scenarios.route_outline import outline_of
    from driveagent_ros.scenarios.validation import check_route
    from driveagent_ros.world.town_file import TownFile

    with closing(StagingServer(maps, seed)) as server:
        for name in dict.fromkeys(spec.town for spec in specs):
            town_file = TownFile(towns[name]) if name in towns else None
            for spec in (spec for spec in specs if spec.town == name):
                town_map = town_file.map_for(outline_of(spec)) if town_file else None
                findings = check_route(spec, town_map)
                yield server.try_scenarios(findings, town_map) if town_map else findings, town_map


def _row(findings: "RouteCheck") -> dict[str, Any]:
    route = findings.route
    if hosted := route.hosted:
        return {
            "id": route.id,
            "town": route.town,
            "format": "OpenSCENARIO" if hosted.is_openscenario else "ScenarioRunner XML",
            "scenarios": route.scenario_types,
            "parameters": {name: each.value for name, each in hosted.declared.items()},
            "problems": [problem.text for problem in findings.problems],
        }
    return {
        "id": route.id,
        "town": route.town,
        "keypoints": len(route.keypoints_m),
        "length_m": round(findings.dense_route.length_m, 3) if findings.dense_route else None,
        "scenarios": [spec.type for spec in route.scenarios],
        "problems": [problem.text for problem in findings.problems],
    }


def _draw(findings: "RouteCheck", town_map: "TownMap", folder: Path) -> None:
    from driveagent_ros.core import pictures
    from driveagent_ros.report.route_image import draw_route
    from driveagent_ros.runlog.paths import route_dir

    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"route_{route_dir(folder, findings.route.id).name}.png"
    path.write_bytes(pictures.encode(draw_route(findings, town_map)))


def _heading(row: dict[str, Any]) -> str:
    if "format" in row:
        values = ", ".join(f"{name}={value}" for name, value in row["parameters"].items())
        kind = ", ".join(dict.fromkeys([row["format"], *row["scenarios"]]))
        return f"Scenario {row['id']} in {row['town']}: {kind}, with {values or 'no parameters'}"
    length = "length unknown" if row["length_m"] is None else f"{row['length_m']:.0f} m"
    kinds = ", ".join(dict.fromkeys(row["scenarios"]))
    facts = f"{row['keypoints']} keypoints, {length}, {len(row['scenarios'])} scenario(s) {kinds}"
    return f"Route {row['id']} in {row['town']}: {facts}".rstrip()


def _show(
    rows: list[dict[str, Any]], notes: dict[str, list[str]], rules: str, absent_towns: list[str]
) -> None:
    from rich.console import Console

    from driveagent_ros.core.towns import CARLA_TOWNS, how_to_get

    console = Console(highlight=False, soft_wrap=True)
    for row in rows:
        console.print(plain(_heading(row)))
        for number, text in enumerate(row["problems"], start=1):
            console.print(plain(f"  {number}. {text}", "red"))
        for text in notes.get(row["id"], ()):
            console.print(plain(f"  Note: {text}", "yellow"))
    console.print(f"{sum(bool(row['problems']) for row in rows)} of {len(rows)} route(s) have problems.")
    console.print(plain(rules))
    if absent_towns:
        text = f"No map of {', '.join(absent_towns)}: lanes, triggers and scenarios there were not checked."
        is_carlas = set(absent_towns) <= set(CARLA_TOWNS)
        fix = how_to_get(absent_towns[0]) if is_carlas else "Give --maps a folder of .xodr files, or --town."
        console.print(plain(f"{text} {fix}", "yellow"))
