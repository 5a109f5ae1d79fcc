"""What the comparison page unpacks when a route is opened: a drive of each run, and where they part."""

import base64
import gzip
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from driveagent_ros.report import wording
from driveagent_ros.report.reasoning import sections
from driveagent_ros.runlog.reader import RouteLog, RunFolder
from driveagent_ros.runlog.schema import DecisionLine, TickLine
from driveagent_ros.scoring.analysis.divergence import Divergence
from driveagent_ros.scoring.analysis.scoresheet import Row

Json = dict[str, Any]
REPORT = "report.html"


@dataclass(frozen=True)
class Drive:
    run: RunFolder
    log: RouteLog
    row: Row | None
    """None if it has no score."""


def address(path: Path, page: Path) -> str:
    """A file's URL, relative to the page so that both can be moved together."""
    return "./" + quote(os.fsencode(os.path.relpath(path.resolve(), page.parent.resolve())))


def report_address(run: RunFolder, page: Path) -> str | None:
    return address(run.path / REPORT, page) if (run.path / REPORT).is_file() else None


def packed_pair(a: Drive, b: Drive, found: list[Divergence], page: Path) -> str:
    """The pair as gzipped JSON in base64, which is small and can hold no markup."""
    roads = a.log.map or b.log.map
    data = {
        "map": roads and roads.model_dump(include={"route_m", "lanes", "stop_lines"}),
        "divergences": [each._asdict() for each in found],
        "sides": [_side(a, page), _side(b, page)],
    }
    text = json.dumps(data, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _side(drive: Drive, page: Path) -> Json:
    log, row, ticks = drive.log, drive.row, drive.log.ticks
    folder = address(log.folder, page)
    names = (f"pictures/{path.name}" for path in log.folder.glob("pictures/*"))
    pictures = {name: f"{folder}/{quote(os.fsencode(name))}" for name in names}
    onsets = {tick.plan_frame: tick for tick in reversed(ticks)}
    timed = {(each.kind, each.message) for each in log.incidents}
    return {
        "id": log.id,
        "report": report_address(drive.run, page),
        "status": row.record.status if row else "No score",
        "outcome": outcome(row),
        "explanation": row.explanation() if row else log.fault or "It was not driven to its end.",
        "mosaic": log.mosaic.model_dump(exclude={"front"}),
        "views": _views(log, pictures),
        "ticks": {
            "time_s": [tick.time_s for tick in ticks],
            "x_m": [round(tick.position_m[0], 2) for tick in ticks],
            "y_m": [round(tick.position_m[1], 2) for tick in ticks],
            "yaw_rad": [round(tick.yaw_rad, 2) for tick in ticks],
            "speed_mps": [round(tick.speed_mps, 2) for tick in ticks],
        },
        "decisions": [_decision(each, onsets.get(each.frame), pictures) for each in log.decisions],
        "incidents": [{**each.model_dump(), "name": wording.name(each.kind)} for each in log.incidents],
        "untimed": [
            {"name": wording.name(entry.kind), "message": entry.message}
            for entry in (row.entries if row else ())
            if (entry.kind, entry.message) not in timed
        ],
    }


def outcome(row: Row | None) -> str:
    if row is None:
        return "missing"
    return "success" if row.success else "completed" if row.completed else "failed"


def _views(log: RouteLog, pictures: dict[str, str]) -> list[tuple[float, str | None]]:
    """Each saved view, with its time. One that a decision names and that is not there has no address."""
    times_s = {tick.frame: tick.time_s for tick in log.ticks}
    named = (re.fullmatch(r"pictures/(\d{1,9})_views\.jpg", name) for name in pictures)
    views = {times_s[int(name[1])]: name[0] for name in named if name and int(name[1]) in times_s}
    views |= {decision.time_s: decision.views for decision in log.decisions if decision.views}
    return [(time_s, pictures.get(name)) for time_s, name in sorted(views.items())]


def _decision(decision: DecisionLine, onset: TickLine | None, pictures: dict[str, str]) -> Json:
    return {
        **decision.model_dump(include={"time_s", "plan", "problem", "reasoning", "log_only"}),
        "last_waypoint": decision.trajectory[-1] if decision.trajectory else None,
        "onset_s": onset and onset.time_s,
        "path_m": [(round(x_m, 2), round(y_m, 2)) for x_m, y_m, _ in (onset and onset.path_m) or ()],
        "sections": [section._asdict() for section in sections(decision.text)],
        "calls": [
            {
                **call.model_dump(include={"name", "text", "failed"}),
                "picture": pictures.get(call.picture or ""),
            }
            for call in decision.tool_calls
        ],
    }
