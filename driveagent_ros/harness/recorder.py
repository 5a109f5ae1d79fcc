"""Writes the run folder."""

import contextlib
import itertools
import json
import platform
from collections import Counter
from datetime import datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from driveagent_ros import __version__
from driveagent_ros.core import pictures
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Briefing, Decision, Incident, Profile, Tick
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.core.run_folder import FORMAT_VERSION, SO_FAR, route_dir, write_json, write_text
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.roles import Moment, Outcome, Watcher
from driveagent_ros.scoring import results
from driveagent_ros.scoring.rules import RULES

TILE_PX = 480, 270
TOOL_SIDE_PX = 800
MAP_REACH_M = 60.0


def check_unused(out: Path | None) -> None:
    if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(
            f"--out {out} is already in use, and results are never overwritten. Choose a new folder."
        )


class Recorder(Watcher):
    """The folder is made when the first drive begins, so that bad input leaves nothing behind."""

    def __init__(self, settings: Settings, simulator: str, profile: Profile, route_ids: list[str]) -> None:
        self.folder: Path | None = None
        self.records: list[results.Json] = []
        self.notes: list[str] = []
        """What a reader of the scores should know."""
        self.settings = settings
        self._route_ids = route_ids
        self._sensors = ["carla_camera"] * len(VIEWS) * profile.needs_views + ["carla_speedometer"]
        self._run: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "started": datetime.now().astimezone().isoformat(timespec="seconds"),
            "simulator": simulator,
            "rules": settings.rules,
            "seed": settings.seed,
            "latency": settings.latency,
            "privileged": list(profile.privileged),
            "departures": [] if settings.traffic else ["There is no background traffic."],
            "policy": {"name": profile.policy, **profile.details},
            "tools": [offer.model_dump(exclude={"version"}) for offer in profile.tools],
            "routes": route_ids,
            "settings": settings.model_dump(mode="json"),
            "versions": _versions(),
        }

    def begin(self, briefing: Briefing) -> None:
        if self.folder is None:
            self.folder = _claim(self.settings.out)
            self._write_run(self.folder)
        self._dir = route_dir(self.folder, briefing.route_id)
        (self._dir / "pictures").mkdir(parents=True)
        for name in ("decisions.jsonl", "ticks.jsonl"):
            (self._dir / name).touch()
        write_text(self._dir / "map.json", json.dumps(_map(briefing), separators=(",", ":")))
        self._problems: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._incidents: tuple[Incident, ...] = ()

    def observe(self, moment: Moment) -> None:
        tick, control, views = moment.frame.tick, moment.control, moment.frame.views
        if tick.decision_due:
            self._asked = tick
            mosaic = pictures.mosaic([views[view] for view in VIEWS], TILE_PX) if views else None
            self._views_file = None if mosaic is None else self._save(f"{tick.frame:05d}_views", mosaic)
        if moment.decision:
            self._log_decision(moment.decision, self._asked)
        if moment.incidents != self._incidents:
            self._incidents = moment.incidents
            write_json(self._dir / SO_FAR, {"incidents": [each.model_dump() for each in moment.incidents]})
        self._counts["fallback_ticks"] += control.fallback is not None
        ego = tick.ego
        state = {"position_m": ego.position_m, "yaw_rad": ego.yaw_rad, "speed_mps": ego.speed_mps}
        command = control.model_dump(exclude={"version", "episode", "frame", "path_m"})
        line = {"frame": tick.frame, "time_s": tick.time_s, **state, **command}
        self._append("ticks.jsonl", line | ({"path_m": control.path_m} if control.path_m else {}))

    def end(self, outcome: Outcome) -> None:
        assert self.folder
        route, counts = outcome.route, self._counts
        scenario = route.scenarios[0].name if route.scenarios else ""
        record = results.route_record(
            len(self.records), route.id, route.town, scenario, outcome.verdict, outcome.wall_s
        )
        self.records.append(record)
        notes = [
            *outcome.problems,
            *(f"{n} decision(s) braked: {why}." for why, n in self._problems.most_common(5)),
        ]
        if outcome.cut_short:
            notes.append(
                f"Ended by --max-decisions {self.settings.max_decisions}, and scored as far as it got."
            )
            self._run["departures"] = [
                *self._run["departures"],
                f"Route {route.id} was ended by --max-decisions.",
            ]
        self.notes += [f"Route {route.id}: {note}" for note in notes]
        verdict = outcome.verdict
        charged = zip(verdict.infractions, verdict.factors, strict=True)
        factors = [factor for entry, factor in charged if not verdict.rules.is_log(entry.kind)]
        summary = {
            "format_version": FORMAT_VERSION,
            "id": route.id,
            "town": route.town,
            "scenarios": [spec.type for spec in route.scenarios],
            "past_junction_percent": verdict.past_junction_percent,
            "record": record,
            "cut_short": outcome.cut_short,
            "notes": notes,
            **{
                name: counts[name]
                for name in ("decisions", "valid_plans", "tool_decisions", "fallback_ticks")
            },
            "wall_by_part_s": {part: round(seconds, 3) for part, seconds in outcome.wall_by_part_s.items()},
            "incidents": [
                {**incident.model_dump(), "penalty": factor}
                for incident, factor in zip(outcome.incidents, factors, strict=True)
            ],
        }
        write_json(self._dir / "route.json", summary)
        (self._dir / SO_FAR).unlink(missing_ok=True)
        self._write_run(self.folder)

    def _write_run(self, folder: Path) -> None:
        write_json(folder / "run.json", self._run)
        by_the_rules, rules = not self._run["departures"], RULES[self.settings.rules]
        write_json(
            folder / "results.json",
            results.results_file(self.records, len(self._route_ids), self._sensors, by_the_rules, rules),
        )

    def _log_decision(self, decision: Decision, asked: Tick) -> None:
        self._counts.update(
            decisions=1, valid_plans=decision.plan is not None, tool_decisions=decision.mode == "tool"
        )
        if decision.problem:
            self._problems[decision.problem.rstrip(".")] += 1
        line = decision.model_dump(mode="json", exclude={"version", "episode", "tool_calls"})
        line |= {
            "navigation": asked.navigation.text,
            "speed_mps": asked.ego.speed_mps,
            "views": self._views_file,
        }
        line["tool_calls"] = []
        for number, call in enumerate(decision.tool_calls):
            name = None
            if call.picture_png:
                picture = pictures.decode(call.picture_png)
                scale = min(TOOL_SIDE_PX / max(picture.shape), 1.0)
                width_px, height_px = (max(round(side * scale), 1) for side in pictures.size_px(picture))
                name = self._save(
                    f"{decision.frame:05d}_tool{number}", pictures.resize(picture, (width_px, height_px))
                )
            line["tool_calls"].append(
                {**call.model_dump(mode="json", exclude={"picture_png"}), "picture": name}
            )
        self._append("decisions.jsonl", line)

    def _save(self, stem: str, picture: Any) -> str:
        name = f"pictures/{stem}.jpg"
        (self._dir / name).write_bytes(pictures.encode(picture, ".jpg", quality=80))
        return name

    def _append(self, name: str, line: dict[str, Any]) -> None:
        with (self._dir / name).open("a", encoding="utf-8") as log:
            log.write(json.dumps(line) + "\n")


def _claim(out: Path | None) -> Path:
    """Making `routes` is the claim: of two runs that want one folder, only one can."""
    check_unused(out)
    stem = f"runs/{datetime.now():%Y-%m-%d_%H-%M-%S}"
    for folder in [out] if out else (Path(f"{stem}_{n}" if n > 1 else stem) for n in itertools.count(1)):
        try:
            (folder / "routes").mkdir(parents=True)
            return folder
        except OSError as error:
            if out or not (folder / "routes").is_dir():
                raise InputError(f"Cannot make the run folder {folder}: {error.strerror}.") from error
    raise AssertionError


def _map(briefing: Briefing) -> dict[str, Any]:
    """The route and the lanes around it, so that the report needs no town file."""
    route_m = np.round([point.position_m[:2] for point in briefing.route], 2)
    near = KDTree(route_m)
    lanes = {
        lane.id: lane
        for lane in briefing.lanes
        if near.query(np.array(lane.centre_m)[:, :2], distance_upper_bound=MAP_REACH_M)[0].min() < MAP_REACH_M
    }
    stop_lines = []
    for line in briefing.stop_lines:
        if lane := lanes.get(line.lane_id):
            ends_m = [Polyline(lane.centre_m).at(line.along_m, side * lane.width_m / 2) for side in (-1, 1)]
            stop_lines.append({"ends_m": np.round(ends_m, 2).tolist(), "is_light": line.is_light})
    return {
        "town": briefing.town,
        "route_m": route_m.tolist(),
        "lanes": [
            {
                "centre_m": np.round(lane.centre_m, 2)[:, :2].tolist(),
                "width_m": lane.width_m,
                "parking": lane.parking,
                "junction": lane.junction_id is not None,
            }
            for lane in lanes.values()
        ],
        "stop_lines": stop_lines,
    }


def _versions() -> dict[str, str]:
    found = {"driveagent_ros": __version__, "python": platform.python_version()}
    for package in ("carla", "torch", "transformers"):
        with contextlib.suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
