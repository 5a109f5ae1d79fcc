"""The `score` and `compare` commands. They need no simulator."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from driveagent_ros.cli.gates import FailUnderFlag, JunitFlag, ScoreGate, judge_comparison
from driveagent_ros.cli.output_file import OutputFile
from driveagent_ros.core.errors import InputError
from driveagent_ros.scoring.analysis.merging import Duplicates
from driveagent_ros.scoring.analysis.result_file import MAX_ROUTES, read_results
from driveagent_ros.scoring.analysis.scoresheet import mixed_rules, shared_rules
from driveagent_ros.scoring.analysis.scoresheet import score as score_files
from driveagent_ros.scoring.analysis.table import check_table_path, write_table
from driveagent_ros.scoring.rules import RULES

# A workbook's own limit.
MAX_CELL_CHARACTERS = 32_767
SOURCES = "A result file, a run folder, or a folder of shards."
RulesFlag = Annotated[
    str | None, typer.Option(metavar="|".join(RULES), help="Score under these rules, not the files' own.")
]
DuplicatesFlag = Annotated[Duplicates, typer.Option(help="What counts where a route has different results.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TableFlag = Annotated[Path | None, typer.Option(metavar="FILE.csv|.xlsx", help="Also save one row a route.")]


def score(
    results: Annotated[list[Path], typer.Argument(metavar="RESULTS.json...", help=SOURCES)],
    rules: RulesFlag = None,
    planned: Annotated[
        int | None, typer.Option(metavar="N", help="How many drives were planned; a missing one scores zero.")
    ] = None,
    duplicates: DuplicatesFlag = Duplicates.REFUSE,
    route_file: Annotated[
        list[Path] | None,
        typer.Option(metavar="ROUTES", help="The file or folder of routes that were planned. Once for each."),
    ] = None,
    maps: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Their towns, for the traffic-signs ability.")
    ] = None,
    metrics: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A Bench2Drive agent's SAVE_PATH, for comfort.")
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="List every route and infraction.")] = False,
    table: TableFlag = None,
    junit: JunitFlag = None,
    fail_under: FailUnderFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Merge result files, score them, and explain each route."""
    from driveagent_ros.cli.score_view import show_score
    from driveagent_ros.scoring.analysis.summary import summarise

    gate = ScoreGate(fail_under, junit)
    if table:
        check_table_path(table)
    if planned is not None and not 1 <= planned <= MAX_ROUTES:
        raise InputError(f"--planned cannot be {planned}: it is a number of routes, from 1 up.")
    if maps and not route_file:
        raise InputError("--maps needs --route-file.")
    files = read_results(results)
    if route_file:
        from driveagent_ros.cli.route_facts import read_route_facts
        from driveagent_ros.scenarios.route_file import read_routes

        routes = read_routes(route_file)
        sheet = score_files(files, rules, planned, duplicates, [route.id for route in routes])
        facts = read_route_facts(routes, {row.route for row in sheet.rows}, maps)
    else:
        sheet, facts = score_files(files, rules, planned, duplicates), {}
    figures = summarise(sheet, facts, metrics)
    if table:
        _save(_route_rows(figures), figures["caveats"], table)
    gate.save(sheet, figures["caveats"])
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        show_score(figures, explain)
    gate.judge(sheet)


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help=f"The baseline. {SOURCES}")],
    b: Annotated[Path, typer.Argument(metavar="B", help="What is set against it.")],
    rules: RulesFlag = None,
    duplicates: DuplicatesFlag = Duplicates.REFUSE,
    table: TableFlag = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also save a page that shows them side by side.")
    ] = None,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit 3 if B is worse, on a route or overall.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Set two runs side by side, route by route, with a paired interval."""
    from driveagent_ros.cli.score_view import show_comparison
    from driveagent_ros.report.comparison import GENERATOR, comparison_page
    from driveagent_ros.scoring.analysis.comparison import compare as compare_sheets

    page = OutputFile("--html", html, ".html", GENERATOR) if html else None
    if table:
        check_table_path(table)
    sides = read_results([a]), read_results([b])
    files = [*sides[0], *sides[1]]
    if not rules and not shared_rules(files):
        raise mixed_rules(files)
    if blank := next((file for file in files if not file.attempts and not file.planned), None):
        raise InputError(f"{blank.path} is empty, so it is not known which routes it planned.")
    among = None if rules else shared_rules(files)
    sheets = [score_files(side, rules, None, duplicates, among=among) for side in sides]
    figures = compare_sheets(*sheets)
    if page:
        page.write(comparison_page(figures, sheets, [str(a), str(b)], page.path))
    if table:
        _save(figures["routes"], figures["caveats"], table)
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        show_comparison(figures, str(a), str(b), html)
    if fail_on_regression:
        judge_comparison(figures)


def _route_rows(figures: dict[str, Any]) -> list[dict[str, Any]]:
    rows = []
    for route in figures["routes"]:
        kinds = [entry["kind"] for entry in route["infractions"]]
        cells = {name: value for name, value in route.items() if name != "infractions"}
        rows.append(cells | {kind: kinds.count(kind) for kind in figures["infractions"]})
    rows += [{"route": route, "status": "Missing"} for route in figures["missing_routes"] or ()]
    return [{**row, "rules": figures["rules"]} for row in rows]


def _save(rows: list[dict[str, Any]], caveats: list[str], path: Path) -> None:
    """Writes a table. Each row has the caveats, so that sorting or copying rows cannot lose them."""
    write_table([row | {"caveats": " ".join(caveats)[:MAX_CELL_CHARACTERS]} for row in rows], path)
