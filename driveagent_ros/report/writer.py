"""Writes `report.html`, and beside each route's logs the script that the page loads for it.

A page on `file://` may load a script but not fetch a file, which is why a route's data is a script.
"""

import base64
import hashlib
import json
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps

from driveagent_ros.core.actions import STEP_S
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import write_text
from driveagent_ros.report import wording
from driveagent_ros.report.overview import OVER_PLANNED, Overview
from driveagent_ros.report.palette import SPEED_COLOURS
from driveagent_ros.report.review import review_of
from driveagent_ros.report.route_data import Json, address, route_data
from driveagent_ros.report.team import TeamReport
from driveagent_ros.runlog.audit_schema import STAGES
from driveagent_ros.runlog.caveats import caveats_of
from driveagent_ros.runlog.reader import RunFolder

PAGE = Path(__file__).parent / "page"
SCRIPTS = (
    "dom.js",
    "overview.js",
    "marks.js",
    "review.js",
    "scene.js",
    "cameras.js",
    "map.js",
    "timeline.js",
    "decision.js",
    "context.js",
    "route.js",
    "live.js",
    "main.js",
)
ROUTE_SCRIPT = "report.js"


def write_report(run_dir: Path) -> Path:
    folder, sources = RunFolder(run_dir), []
    team = TeamReport(folder) if folder.run.team else None
    overview = Overview(team.early_finishers() if team else ())
    for drive in folder.drives:
        route = folder.route(*drive)
        review = review_of(folder, route)
        row = overview.add(route, review)
        if row.began:
            data = json.dumps(
                route_data(route, row, review) | {"team": team and team.around(route.id)},
                separators=(",", ":"),
            )
            write_page(route.folder / ROUTE_SCRIPT, f"routeLoaded(document.currentScript, {data});\n")
            sources.append((route.id, address(route, ROUTE_SCRIPT)))
    page = run_dir / "report.html"
    write_page(page, render(folder, overview, team, sources))
    return page


def render(
    folder: RunFolder,
    overview: Overview,
    team: TeamReport | None,
    sources: list[tuple[str, str]],
    live: Json | None = None,
) -> str:
    """The page. `live` is the state of a run that serves it while it drives."""
    script = "\n".join(['"use strict";', *((PAGE / name).read_text(encoding="utf-8") for name in SCRIPTS)])
    constants = {
        "sources": sources,
        "live": live,
        "explanations": [(wording.name(key), text) for key, text in wording.EXPLANATIONS.items()],
        "step_s": STEP_S,
        "tick_s": TICK_S,
        "colours": [(token.value, colour) for token, colour in SPEED_COLOURS.items()],
    }
    caveats: dict[str, list[str]] = {}
    for heading, text in caveats_of(folder):
        caveats.setdefault(heading, []).append(text)
    return (
        page_templates()
        .get_template("report.html.jinja")
        .render(
            run=folder.run,
            caveats=caveats,
            overview=overview,
            team=team,
            live=live,
            wording=wording,
            stages=STAGES,
            over_planned=OVER_PLANNED,
            speed_colours=SPEED_COLOURS,
            constants=htmlsafe_json_dumps(constants),
            style=(PAGE / "report.css").read_text(encoding="utf-8"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def page_templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(PAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["wording_name"] = wording.name
    return templates


def write_page(path: Path, text: str) -> None:
    try:
        write_text(path, text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
