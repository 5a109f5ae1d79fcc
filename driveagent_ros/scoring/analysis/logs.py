"""Reads the logs beside a result file: those of a run folder, or of a Bench2Drive agent."""

from pathlib import Path
from statistics import fmean

import numpy as np

from driveagent_ros.core.documents import parse_json
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import read_limited
from driveagent_ros.runlog.paths import ROUTE, TICKS, route_dir
from driveagent_ros.runlog.reader import MAX_LOG_BYTES, read, read_log
from driveagent_ros.runlog.schema import RouteSummary, TickLine
from driveagent_ros.scoring.analysis.abilities import RouteFacts
from driveagent_ros.scoring.analysis.result_file import Lenient, validate
from driveagent_ros.scoring.analysis.scoresheet import Row

MAX_LOG_VALUES = 20_000_000
Vector = tuple[float, float, float]


class _Step(Lenient):
    acceleration: Vector
    angular_velocity: Vector
    forward_vector: Vector
    right_vector: Vector


def route_facts(rows: list[Row]) -> dict[str, RouteFacts]:
    summaries = {row.route: read(RouteSummary, path) for row in rows if (path := _in_run(row, ROUTE))}
    return {
        route: RouteFacts(next(iter(summary.scenarios), ""), summary.past_junction_percent)
        for route, summary in summaries.items()
        if summary
    }


def comfort(rows: list[Row], metrics_dir: Path | None) -> dict[str, float | None]:
    """The mean comfort of the routes that have a log."""
    if metrics_dir and not metrics_dir.is_dir():
        raise InputError(f"--metrics {metrics_dir} is not a folder.")
    logs = [path for row in rows if (path := _in_run(row, TICKS) or _agent_log(row, metrics_dir))]
    if metrics_dir and rows and not logs:
        raise InputError(f"--metrics {metrics_dir} holds no <save_name>/metric_info.json of these routes.")
    pairs = [pair for path in logs if (pair := _comfort_of(path))]
    official, corrected = map(fmean, zip(*pairs, strict=True)) if pairs else (None, None)
    return {"comfort": official, "comfort_corrected": corrected, "comfort_routes": len(pairs)}


def _in_run(row: Row, name: str) -> Path | None:
    path = route_dir(row.file.path.parent, row.route, row.repetition) / name
    return path if row.file.run and path.is_file() else None


def _agent_log(row: Row, metrics_dir: Path | None) -> Path | None:
    if metrics_dir is None:
        return None
    # The name is text from a file, so it only picks among the folders that are there.
    logs = (
        folder / "metric_info.json" for folder in metrics_dir.iterdir() if folder.name == row.record.save_name
    )
    return next((path for path in logs if path.is_file()), None)


def _comfort_of(path: Path) -> tuple[float, float] | None:
    is_ours = path.name == TICKS
    log = None if is_ours else parse_json(read_limited(path, "log", MAX_LOG_BYTES), path, MAX_LOG_VALUES)
    # SciPy's filters take a second to import, and most result files come without logs.
    from driveagent_ros.scoring.analysis.comfort import Motion, comfort_percent

    if is_ours:
        ticks = read_log(TickLine, path, whole=True)
        motion = Motion.from_track(
            np.array([t.speed_mps for t in ticks]), np.array([t.yaw_rad for t in ticks])
        )
    else:
        if not isinstance(log, dict):
            raise InputError(f"{path} is damaged: it is not a JSON object.")
        steps = [validate(_Step, step, f"{path}, step {name},") for name, step in log.items()]
        motion = Motion(
            np.array([np.dot(step.acceleration[:2], step.forward_vector[:2]) for step in steps]),
            np.array([np.dot(step.acceleration[:2], step.right_vector[:2]) for step in steps]),
            np.radians([step.angular_velocity[2] for step in steps]),
        )
    official, corrected = (comfort_percent(motion, official) for official in (True, False))
    return None if official is None or corrected is None else (official, corrected)
