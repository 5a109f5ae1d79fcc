"""Writes a route's logs: its ticks, decisions, images and map."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from driveagent_ros.core import pictures
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.files import write_text
from driveagent_ros.core.messages import Decision, EpisodeInfo, Incident, Tick, ToolCall
from driveagent_ros.core.perturbations import STATE_FAULTS
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.rig import DEFAULT_CAMERAS, RgbImage, Sensor
from driveagent_ros.core.trajectory import SlipDetector
from driveagent_ros.episode.callback import EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.episode.hosted_agent import LoggedDecision
from driveagent_ros.episode.job import EgoSpec, Job
from driveagent_ros.policies.state_noise import noisy_tick
from driveagent_ros.report import sensor_mosaic
from driveagent_ros.runlog.paths import DECISIONS, FORMAT_VERSION, MAP, MOSAIC, SO_FAR, TICKS
from driveagent_ros.runlog.schema import (
    DecisionLine,
    MapLane,
    MapStopLine,
    MosaicLayout,
    RouteMap,
    RouteSummary,
    SoFar,
    StoredIncident,
    StoredRecord,
    TickLine,
    ToolCallLine,
)
from driveagent_ros.runlog.writer import append, write
from driveagent_ros.scoring.results import route_record

TOOL_SIDE_PX = 800
# The map has each lane that comes within 60 m of the route, and some that are a little farther off.
MAP_CELL_M, MAP_REACH_CELLS, LANE_STRIDE = 10.0, 7, 10
MAX_CAUSES = 5


class LogRecorder(EpisodeCallback):
    def __init__(self, pictured: Iterable[Sensor] = DEFAULT_CAMERAS.values()) -> None:
        """It saves an image of the `pictured` sensors at each decision for which they all measured."""
        self._pictured = {sensor.id: sensor for sensor in pictured}
        self._layout = sensor_mosaic.layout_of(list(self._pictured.values()))

    def set_folder(self, route_folder: Path) -> None:
        self._dir = route_folder

    def begin(self, briefing: EpisodeInfo) -> None:
        (self._dir / "pictures").mkdir(parents=True)
        for name in (DECISIONS, TICKS):
            (self._dir / name).touch()
        write_text(self._dir / MAP, _map(briefing).model_dump_json())
        if self._layout != MosaicLayout():
            write(self._dir / MOSAIC, self._layout)
        self._briefing = briefing
        self.data_files: dict[str, str] = {}
        self._unread: Counter[str] = Counter()
        self._bad_logs: Counter[str] = Counter()
        self._slips = SlipDetector()
        self._fallbacks: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._incidents: tuple[Incident, ...] = ()

    def observe(self, record: StepRecord) -> None:
        tick, control = record.frame.tick, record.control
        if tick.decision_due:
            self._asked, self._views_file = tick, None
            data = record.frame.views | record.frame.sensors
            if self._layout.sensor_ids and data.keys() >= set(self._layout.sensor_ids):
                mosaic = sensor_mosaic.draw(self._layout, self._pictured, data)
                self._views_file = self._save(f"{tick.frame:05d}_views", mosaic)
        if record.decision:
            self._log_decision(record.decision, self._asked, tick.frame)
        if record.incidents != self._incidents:
            self._incidents = record.incidents
            write(
                self._dir / SO_FAR,
                SoFar(incidents=[StoredIncident(**dict(each)) for each in record.incidents]),
            )
        self._counts["ticks"] += 1
        if control.fallback and not (record.decision and record.decision.failure):
            self._fallbacks[control.fallback] += 1
        line = TickLine(
            frame=tick.frame,
            time_s=tick.time_s,
            position_m=tick.ego.position_m,
            yaw_rad=tick.ego.yaw_rad,
            speed_mps=tick.ego.speed_mps,
            **control.model_dump(exclude={"frame", *(() if control.path_m else ("path_m",))}),
        )
        append(self._dir / TICKS, line)

    def summary(self, job: Job, ego: EgoSpec, result: EpisodeResult) -> RouteSummary:
        route, judged, staging = result.route, result.route_result, result.staging
        stop = [f"Ended by {result.stopped_by}, and scored as far as it got."] if result.stopped_by else []
        departures = [*staging.unstaged, *result.departures, *stop]
        caveats = [*result.caveats, *staging.stand_ins, *filter(None, [self._slips.suspicion])]
        if judged.status.endswith("TickRuntime"):
            caveats.append(f"Cut at {judged.rules.name}'s limit of {judged.ticks * TICK_S:.0f} s.")
        braked = [f"{n} decision(s) braked: {why}." for why, n in self._unread.most_common(MAX_CAUSES)]
        bad_logs = [
            f"{n} of the agent's logs had a problem ({why}), which did not affect the drive."
            for why, n in self._bad_logs.most_common(MAX_CAUSES)
        ]
        charged = zip(judged.infractions, judged.factors, strict=True)
        factors = [factor for entry, factor in charged if not judged.rules.is_log(entry.kind)]
        record = route_record(
            ego.index,
            route.id,
            route.town,
            route.scenario_name,
            judged,
            result.started,
            result.wall_s,
            job.repetition,
        )
        return RouteSummary(
            format_version=FORMAT_VERSION,
            id=route.id,
            repetition=job.repetition,
            attempt=job.attempt,
            town=route.town,
            scenarios=route.scenario_types,
            past_junction_percent=judged.past_junction_percent,
            record=StoredRecord.model_validate(record),
            cut_short=bool(result.stopped_by),
            stopped_by=result.stopped_by,
            departures=departures,
            caveats=caveats,
            notes=list(dict.fromkeys([*result.problems, *departures, *caveats, *braked, *bad_logs])),
            decisions=self._counts["decisions"],
            valid_plans=self._counts["valid_plans"],
            tool_decisions=self._counts["tool_decisions"],
            retries=self._counts["retries"],
            ticks=self._counts["ticks"],
            unread=dict(self._unread),
            fallbacks=dict(self._fallbacks),
            fallback_ticks=self._fallbacks.total(),
            wall_by_part_s={part: round(seconds, 3) for part, seconds in result.wall_by_part_s.items()},
            incidents=[
                StoredIncident(**dict(incident), penalty=factor)
                for incident, factor in zip(result.incidents, factors, strict=True)
            ],
        )

    def _log_decision(self, decision: Decision, asked: Tick, answered_frame: int) -> None:
        self._counts.update(
            decisions=1,
            valid_plans=decision.has_plan,
            tool_decisions=decision.mode == "tool",
            retries=decision.retries,
        )
        self.data_files |= decision.data_files
        if isinstance(decision, LoggedDecision):
            self._bad_logs.update(filter(None, [decision.problem]))
        elif not (decision.has_plan or decision.failure):
            self._unread[(decision.problem or "no plan").rstrip(".")] += 1
        elif decision.trajectory:
            self._slips.note(decision.trajectory, decision.time_s)
        line = DecisionLine(
            **decision.model_dump(
                mode="json", exclude={"tool_calls", *(() if decision.trajectory else ("trajectory",))}
            ),
            answered_frame=answered_frame,
            navigation=asked.navigation.text,
            speed_mps=asked.ego.speed_mps,
            views=self._views_file,
            tool_calls=[
                self._tool_call(call, f"{decision.frame:05d}_tool{number}")
                for number, call in enumerate(decision.tool_calls)
            ],
        )
        if self._briefing.perturbations.keys() & STATE_FAULTS and not isinstance(decision, LoggedDecision):
            told = noisy_tick(asked, self._briefing).ego
            line = line.model_copy(
                update={"noisy_speed_mps": told.speed_mps, "noisy_position_m": told.position_m}
            )
        append(self._dir / DECISIONS, line)

    def _tool_call(self, call: ToolCall, stem: str) -> ToolCallLine:
        name = None
        if call.picture_png:
            image = pictures.decode(call.picture_png)
            scale = min(TOOL_SIDE_PX / max(image.shape), 1.0)
            width_px, height_px = (max(round(side * scale), 1) for side in pictures.size_px(image))
            name = self._save(stem, pictures.resize(image, (width_px, height_px)))
        return ToolCallLine(**call.model_dump(mode="json", exclude={"picture_png"}), picture=name)

    def _save(self, stem: str, image: RgbImage) -> str:
        name = f"pictures/{stem}.jpg"
        (self._dir / name).write_bytes(pictures.encode(image, ".jpg", quality=80))
        return name


def _map(briefing: EpisodeInfo) -> RouteMap:
    route_m = np.round([point.position_m[:2] for point in briefing.route], 2)
    cells = {(x_m // MAP_CELL_M, y_m // MAP_CELL_M) for x_m, y_m in route_m.tolist()}
    steps = range(-MAP_REACH_CELLS, MAP_REACH_CELLS + 1)
    near = {(column + i, row + j) for column, row in cells for i in steps for j in steps}
    lanes = {
        lane.id: lane
        for lane in briefing.lanes
        if any((x_m // MAP_CELL_M, y_m // MAP_CELL_M) in near for x_m, y_m, _ in lane.centre_m[::LANE_STRIDE])
    }
    stop_lines = []
    for line in briefing.stop_lines:
        if lane := lanes.get(line.lane_id):
            ends_m = [Polyline(lane.centre_m).at(line.along_m, side * lane.width_m / 2) for side in (-1, 1)]
            stop_lines.append(MapStopLine(ends_m=np.round(ends_m, 2).tolist(), is_light=line.is_light))
    map_lanes = [
        MapLane(
            centre_m=np.round(lane.centre_m, 2)[:, :2].tolist(),
            width_m=lane.width_m,
            parking=lane.parking,
            junction=lane.junction_id is not None,
        )
        for lane in lanes.values()
    ]
    return RouteMap(town=briefing.town, route_m=route_m.tolist(), lanes=map_lanes, stop_lines=stop_lines)
