"""Writes one route's folder."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from driveagent_ros.core import pictures
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.files import write_json, write_text
from driveagent_ros.core.messages import Decision, EpisodeInfo, Incident, Tick
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.episode.interfaces import EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.harness.workers.events import Job
from driveagent_ros.runlog.paths import FORMAT_VERSION, SO_FAR
from driveagent_ros.scoring import results

TILE_PX = 480, 270
TOOL_SIDE_PX = 800
MAP_REACH_M = 60.0
COUNTS = "decisions", "valid_plans", "tool_decisions", "retries", "ticks"


class Recorder(EpisodeCallback):
    def set_folder(self, route_folder: Path) -> None:
        self._dir = route_folder

    def begin(self, briefing: EpisodeInfo) -> None:
        (self._dir / "pictures").mkdir(parents=True)
        for name in ("decisions.jsonl", "ticks.jsonl"):
            (self._dir / name).touch()
        write_text(self._dir / "map.json", json.dumps(_map(briefing), separators=(",", ":")))
        self._unread: Counter[str] = Counter()
        self._fallbacks: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._incidents: tuple[Incident, ...] = ()

    def observe(self, record: StepRecord) -> None:
        tick, control, views = record.frame.tick, record.control, record.frame.views
        if tick.decision_due:
            self._asked = tick
            mosaic = pictures.mosaic([views[view] for view in VIEWS], TILE_PX) if views else None
            self._views_file = None if mosaic is None else self._save(f"{tick.frame:05d}_views", mosaic)
        if record.decision:
            self._log_decision(record.decision, self._asked, tick.frame)
        if record.incidents != self._incidents:
            self._incidents = record.incidents
            write_json(self._dir / SO_FAR, {"incidents": [each.model_dump() for each in record.incidents]})
        self._counts["ticks"] += 1
        if control.fallback and not (record.decision and record.decision.failure):
            self._fallbacks[control.fallback] += 1
        ego = tick.ego
        state = {"position_m": ego.position_m, "yaw_rad": ego.yaw_rad, "speed_mps": ego.speed_mps}
        command = control.model_dump(exclude={"version", "episode", "frame", "path_m", "sender"})
        line = {"frame": tick.frame, "time_s": tick.time_s, **state, **command}
        self._append("ticks.jsonl", line | ({"path_m": control.path_m} if control.path_m else {}))

    def summary(self, job: Job, outcome: EpisodeResult) -> results.Json:
        route, route_result, staging = outcome.route, outcome.route_result, outcome.staging
        scenario = route.scenarios[0].name if route.scenarios else ""
        stop = [f"Ended by {outcome.stopped_by}, and scored as far as it got."] if outcome.stopped_by else []
        departures = [*staging.unstaged, *outcome.departures, *stop]
        caveats = [*outcome.caveats, *staging.stand_ins]
        if route_result.status.endswith("TickRuntime"):
            caveats.append(
                f"Cut at {route_result.rules.name}'s limit of {route_result.ticks * TICK_S:.0f} s."
            )
        braked = [f"{n} decision(s) braked: {why}." for why, n in self._unread.most_common(5)]
        charged = zip(route_result.infractions, route_result.factors, strict=True)
        factors = [factor for entry, factor in charged if not route_result.rules.is_log(entry.kind)]
        return {
            "format_version": FORMAT_VERSION,
            "id": route.id,
            "repetition": job.repetition,
            "attempt": job.attempt,
            "town": route.town,
            "scenarios": [spec.type for spec in route.scenarios],
            "past_junction_percent": route_result.past_junction_percent,
            "record": results.route_record(
                job.index, route.id, route.town, scenario, route_result, outcome.wall_s, job.repetition
            ),
            "cut_short": bool(outcome.stopped_by),
            "stopped_by": outcome.stopped_by,
            "departures": departures,
            "caveats": caveats,
            "notes": list(dict.fromkeys([*outcome.problems, *departures, *caveats, *braked])),
            **{name: self._counts[name] for name in COUNTS},
            "unread": dict(self._unread),
            "fallbacks": dict(self._fallbacks),
            "fallback_ticks": self._fallbacks.total(),
            "wall_by_part_s": {part: round(seconds, 3) for part, seconds in outcome.wall_by_part_s.items()},
            "incidents": [
                {**incident.model_dump(), "penalty": factor}
                for incident, factor in zip(outcome.incidents, factors, strict=True)
            ],
        }

    def _log_decision(self, decision: Decision, asked: Tick, answered_frame: int) -> None:
        self._counts.update(
            decisions=1,
            valid_plans=decision.plan is not None,
            tool_decisions=decision.mode == "tool",
            retries=decision.retries,
        )
        if decision.plan is None and not decision.failure:
            self._unread[(decision.problem or "no plan").rstrip(".")] += 1
        line = decision.model_dump(mode="json", exclude={"version", "episode", "tool_calls", "sender"})
        line |= {
            "answered_frame": answered_frame,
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


def _map(briefing: EpisodeInfo) -> dict[str, Any]:
    """The route and the lanes around it, so that the report needs no town file."""
    from scipy.spatial import KDTree  # Slow to load, and the supervisor imports this module too.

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
