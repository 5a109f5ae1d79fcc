"""Measures the depth and detection tools against simulator truth, on seeded street scenes.

Usage: python benchmarks/perception.py [--frames 200] [--towns Gridford] [--checkpoint FILE] [--json]

docs/results/perception.md defines the metrics.
"""

import argparse
import itertools
import json
import math
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import carla
import numpy as np
from rich.console import Console
from rich.table import Table
from scipy.optimize import linear_sum_assignment

from driveagent_ros.core import pictures
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.messages import Detection, Navigation, Tick, Truth
from driveagent_ros.core.rig import DEFAULT_CAMERAS, VIEWS, Depth, RgbImage
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.tools import detection, ground_truth_detection
from driveagent_ros.tools.depth import ModelDepth
from driveagent_ros.tools.server import provider_of
from driveagent_ros.tools.tool import Job, ToolError
from driveagent_ros.world.actor_pool import ActorPool, lifted
from driveagent_ros.world.cameras import Cameras
from driveagent_ros.world.connection import CarlaConnection
from driveagent_ros.world.ego import Ego
from driveagent_ros.world.sensor_group import warm_up
from driveagent_ros.world.signals import find_signals
from driveagent_ros.world.truth import TruthReader

WEATHERS = ("ClearNoon", "CloudyNoon", "ClearSunset", "WetNoon", "HardRainNoon", "ClearNight")
DEPTH_MODELS = [f"depth-anything/Depth-Anything-V2-{kind}Small-hf" for kind in ("", "Metric-Outdoor-")]
SETTLE_TICKS = 10
OBJECT_TEXT = "traffic cone"
GROUPS = {
    **dict.fromkeys(("car", "van", "truck", "bus"), "vehicles"),
    **dict.fromkeys(("motorcycle", "bicycle"), "two-wheelers"),
    **dict.fromkeys(("pedestrian", "person"), "pedestrians"),
    **dict.fromkeys(("constructioncone", "trafficcone01", OBJECT_TEXT), "cones"),
}
RANGE_M = 50.0
BANDS_M = ((0, 15), (15, 30), (30, 50))
MIN_VISIBLE_PX = 40
"""Pixels of the depth image. An object that shows fewer is neither missed nor falsely found."""
MIN_IOU = 0.3
DEPTH_RANGE_M = (1.0, 80.0)
SEED = 4096
"""The detector's thresholds were chosen on other seeds; keep it so."""
CHECKPOINT_VERSION = 1
Row = dict[str, Any]


@dataclass(frozen=True)
class LabelledView:
    view: str
    weather: str
    image: RgbImage
    depth_m: Depth
    truth: Truth


def labelled_views(
    server: CarlaConnection, towns: list[str], count: int, seed: int
) -> Iterator[LabelledView]:
    """Yields two views of each scene: the front one, and each of the others in turn."""
    rng = random.Random(seed)
    for town, numbers in zip(towns, np.array_split(range(count), len(towns)), strict=True):
        world = server.open_town(town)
        roads = world.get_map()
        lanes, signals = roads.generate_waypoints(4.0), find_signals(world, roads)
        for number in numbers[::2]:
            weather = rng.choice(WEATHERS)
            world.set_weather(getattr(carla.WeatherParameters, weather))
            actor_pool = ActorPool(server.client, world)
            ego = _spawn_scene(actor_pool, lanes, rng)
            cameras = [Cameras(actor_pool, ego.actor, "rgb"), Cameras(actor_pool, ego.actor, "depth")]
            warm_up(world.tick, *cameras, ticks=SETTLE_TICKS)
            for camera in cameras:
                camera.request()
            frame = world.tick()
            views, depths = cameras[0].pictures(frame), cameras[1].depths(frame)
            stamp = {"episode": town, "frame": frame, "time_s": 0, "stamp_ns": 0, "decision_due": True}
            tick = Tick(**stamp, ego=ego.state(), navigation=Navigation(text=""))
            truth = TruthReader(world, ego.actor, signals).read(tick)
            for camera in cameras:
                camera.close()
            ego.close()
            actor_pool.clear()
            world.tick()
            other = [view for view in VIEWS if view != "front"][number // 2 % 5]
            for view in ("front", other)[: numbers[-1] + 1 - number]:
                yield LabelledView(view, weather, views[view], depths[view], truth)


def _spawn_scene(actor_pool: ActorPool, lanes: list[carla.Waypoint], rng: random.Random) -> Ego:
    start = rng.choice([lane for lane in lanes if not lane.is_junction]).transform
    ego, taken = Ego(actor_pool, lifted(start, 0.1)), [start.location]
    near = [lane for lane in lanes if lane.transform.location.distance(start.location) < RANGE_M]
    kinds = ["vehicle.*"] * 12 + ["walker.pedestrian.*"] * 5 + ["static.prop.*cone*"] * 3
    rng.shuffle(kinds)
    for kind in kinds:
        lane, type_id = rng.choice(near), rng.choice(actor_pool.type_ids(kind))
        spot, paint = lane.transform, {}
        if kind == "vehicle.*":
            spot.rotation.yaw += rng.gauss(0, 3)
            blueprint = actor_pool.library.find(type_id)
            if blueprint.has_attribute("color"):
                paint = {"color": rng.choice(blueprint.get_attribute("color").recommended_values)}
        else:
            spot.location = spot.transform(carla.Location(y=rng.uniform(-0.5, 1.0) * lane.lane_width))
            spot.rotation = carla.Rotation(yaw=rng.uniform(0, 360))
        # A walker's origin is its middle, and a prop does not fall.
        height_m = {"vehicle": 0.1, "walker": 1.1, "static": 0.0}[kind.split(".")[0]]
        if all(spot.location.distance(other) > 3.4 for other in taken) and actor_pool.spawn(
            type_id, lifted(spot, height_m), None, **paint
        ):
            taken.append(spot.location)
    return ego


def box_2d_px(box: Detection, view: str) -> np.ndarray:
    corners_m = DEFAULT_CAMERAS[view].to_optical(detection.corners_ego_m(box))
    corners_m[:, 2] = np.maximum(corners_m[:, 2], detection.NEAR_M)
    corners_px = detection.to_pixels(corners_m, DEFAULT_CAMERAS[view], (1600, 900)).clip(0, (1600, 900))
    return np.r_[corners_px.min(axis=0), corners_px.max(axis=0)]


def iou(a: np.ndarray, b: np.ndarray) -> float:
    both = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return float(both / max((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - both, 1e-9))


def outcomes(sample: LabelledView, found: tuple[Detection, ...]) -> Iterator[Row]:
    """Yields a row for each hit, miss and false positive, with the parts of the table that it counts in."""
    present = ground_truth_detection.visible_boxes(sample.truth, DEFAULT_CAMERAS[sample.view], sample.depth_m)
    light = "night" if "Night" in sample.weather else "day"
    for group in dict.fromkeys(GROUPS.values()):
        true, predicted = (
            [box for box in boxes if GROUPS.get(box.label) == group] for boxes in (present, found)
        )
        ious = np.array(
            [[iou(box_2d_px(a, sample.view), box_2d_px(b, sample.view)) for b in predicted] for a in true]
        ).reshape(len(true), len(predicted))
        ious[ious < MIN_IOU] = 0
        rows, columns = linear_sum_assignment(ious, maximize=True)
        pairs = {row: column for row, column in zip(rows, columns, strict=True) if ious[row, column]}
        for index, box in enumerate(true):
            if (
                _band(box)
                and ground_truth_detection.pixels_seen(box, DEFAULT_CAMERAS[sample.view], sample.depth_m)
                >= MIN_VISIBLE_PX
            ):
                outcome: Row = {"is": "missed", "parts": ["all", group, _band(box), light]}
                if index in pairs:
                    error_m = math.dist(box.centre_ego_m[:2], predicted[pairs[index]].centre_ego_m[:2])
                    outcome |= {"is": "hit", "error_m": error_m}
                yield outcome
        for index, box in enumerate(predicted):
            if _band(box) and index not in pairs.values():
                yield {"is": "false", "parts": ["all", group, _band(box), light]}


def detection_figures(all_outcomes: list[Row]) -> dict[str, Row]:
    rows = {}
    bands = [f"{near_m} to {far_m} m" for near_m, far_m in BANDS_M]
    for part in ("all", *dict.fromkeys(GROUPS.values()), *bands, "day", "night"):
        counted = [outcome for outcome in all_outcomes if part in outcome["parts"]]
        errors_m = [outcome["error_m"] for outcome in counted if outcome["is"] == "hit"]
        true, predicted = (sum(outcome["is"] != kind for outcome in counted) for kind in ("false", "missed"))
        rows[part] = {
            "objects": true,
            "recall": len(errors_m) / true if true else None,
            "precision": len(errors_m) / predicted if predicted else None,
            "median_error_m": float(np.median(errors_m)) if errors_m else None,
            "p90_error_m": float(np.percentile(errors_m, 90)) if errors_m else None,
        }
    return rows


def _band(box: Detection) -> str:
    range_m = math.hypot(*box.centre_ego_m[:2])
    return next((f"{near_m} to {far_m} m" for near_m, far_m in BANDS_M if near_m <= range_m < far_m), "")


def depth_errors(estimate: np.ndarray, metric: bool, true_m: Depth) -> dict[str, float]:
    valid = (true_m > DEPTH_RANGE_M[0]) & (true_m < DEPTH_RANGE_M[1])
    guess, true_m = pictures.resize(estimate, pictures.size_px(true_m))[valid], true_m[valid]
    if not metric:
        # Relative depth is inverse depth up to a scale and a shift, which are fitted to each image.
        terms = np.c_[guess, np.ones_like(guess)]
        guess = 1 / np.maximum(terms @ np.linalg.lstsq(terms, 1 / true_m, rcond=None)[0], 1e-6)
    guess = guess.clip(*DEPTH_RANGE_M)
    return {
        "abs_rel": float(np.mean(np.abs(guess - true_m) / true_m)),
        "rmse_m": float(np.sqrt(np.mean((guess - true_m) ** 2))),
        "within_25_percent": float(np.mean(np.maximum(guess / true_m, true_m / guess) < 1.25)),
    }


class Providers:
    """Holds each depth model and each detector that loads, the latter also with each metric depth model."""

    def __init__(self, detectors: list[str], depth_models: list[str]) -> None:
        problems, self._detectors, self._depth_models = [], {}, {}
        for name in depth_models:
            try:
                self._depth_models[name] = ModelDepth(ToolSettings(depth_model=name)).model
            except InputError as error:
                problems.append(str(error))
        depth_choices = [
            DEPTH_MODELS[0],
            *(name for name, model in self._depth_models.items() if model.metric),
        ]
        for settings in (
            ToolSettings(detector=name, depth_model=depth) for name in detectors for depth in depth_choices
        ):
            try:
                tool = provider_of(detection.DetectionTool, settings)(settings)
                self._detectors[tool.provider] = tool
            except InputError as error:
                problems.append(str(error))
        self.unavailable = list(dict.fromkeys(problems))
        self.names = [*self._detectors, *self._depth_models]
        if not self.names:
            raise InputError(f"There is nothing to measure. {' '.join(self.unavailable)}")

    def measure(self, sample: LabelledView) -> Row:
        row: Row = {"detection": {}, "depth": {}, "call": {}}

        def timed(name: str, work: Callable[[Any], Any], given: Any) -> Any:
            wall_s, cpu_s = time.perf_counter(), time.process_time()
            answer = work(given)
            row["call"][name] = {"wall_s": time.perf_counter() - wall_s, "cpu_s": time.process_time() - cpu_s}
            return answer

        params = detection.DetectionTool.Params(view_index=sample.view, object_text=OBJECT_TEXT)
        job = Job(
            sample.image,
            params,
            pictures.size_px(sample.image),
            sample.view,
            camera=DEFAULT_CAMERAS[sample.view],
        )
        for name, tool in self._detectors.items():
            row["detection"][name] = list(outcomes(sample, timed(name, tool.run, job).detections))
        for name, model in self._depth_models.items():
            estimate = timed(name, model.estimate, sample.image)
            row["depth"][name] = depth_errors(estimate, model.metric, sample.depth_m)
        return row


class Checkpoint:
    def __init__(self, path: Path | None, setup: Row) -> None:
        self._path, self._head = path, {"version": CHECKPOINT_VERSION, **setup}
        self.rows: list[Row] = []
        if path and path.exists():
            try:
                saved = json.loads(path.read_text(encoding="utf-8"))
                self.rows = saved.pop("rows")
            except (OSError, ValueError, KeyError, TypeError, AttributeError):
                raise InputError(f"{path} is not a checkpoint of this benchmark.") from None
            if saved != self._head:
                raise InputError(f"{path} is from a run with other settings: {json.dumps(saved)}.")

    def add(self, row: Row) -> None:
        self.rows.append(row)
        if self._path:
            draft = self._path.with_name(f"{self._path.name}.part")
            try:
                draft.write_text(json.dumps({**self._head, "rows": self.rows}), encoding="utf-8")
                draft.replace(self._path)
            except OSError as error:
                raise InputError(f"Cannot write {self._path}: {error.strerror}.") from None


def summarise(rows: list[Row]) -> Row:
    def across(part: str, average: Callable[[list[float]], Any]) -> Row:
        return {
            name: {key: float(average([row[part][name][key] for row in rows])) for key in metrics}
            for name, metrics in rows[0][part].items()
        }

    return {
        "detection": {
            name: detection_figures([outcome for row in rows for outcome in row["detection"][name]])
            for name in rows[0]["detection"]
        },
        "depth": across("depth", np.mean),
        "median_call": across("call", np.median),
    }


def show(report: dict[str, Any]) -> None:
    console = Console()
    console.print(f"{report['frames']} frames of {', '.join(report['towns'])} from {report['simulator']}")
    for title, rows in {
        **report["detection"],
        "Depth": report["depth"],
        "A call": report["median_call"],
    }.items():
        if rows:
            table = Table("", *next(iter(rows.values())), title=title)
            for name, row in rows.items():
                table.add_row(
                    name, *("-" if value is None else f"{round(value, 2):g}" for value in row.values())
                )
            console.print(table)
    for problem in report["unavailable"]:
        console.print(f"Not measured. {problem}", markup=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--towns", default="Gridford,Hillcrest", help="separated by commas")
    parser.add_argument("--maps", type=Path, help="a folder of OpenDRIVE towns")
    parser.add_argument("--carla", help="HOST:PORT of a server; the embedded one if left out")
    parser.add_argument("--detector", action="append", help="a hub name, a folder or a URL; may be repeated")
    parser.add_argument("--depth-model", action="append", help="a hub name or a folder; may be repeated")
    parser.add_argument("--checkpoint", type=Path, help="a file that keeps finished frames, to resume from")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.frames < 1:
        parser.error("--frames must be at least 1")
    towns = options.towns.split(",")
    with ExitStack() as stack:
        processes = stack.enter_context(
            closing(ProcessGroup(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        )
        try:
            server = CarlaConnection(options.carla or processes.start_simulator(options.maps), options.maps)
            stack.callback(server.release)
            for town in towns:
                server.require_town(town)
            providers = Providers(
                options.detector or [ToolSettings().detector], options.depth_model or DEPTH_MODELS
            )
            setup = {"simulator": server.name, "towns": towns, "frames": options.frames, "seed": options.seed}
            checkpoint = Checkpoint(options.checkpoint, {**setup, "providers": providers.names})
            if len(checkpoint.rows) < options.frames:
                # Finished scenes are staged again, since each depends on the random draws before it.
                frames = labelled_views(server, towns, options.frames, options.seed)
                for sample in itertools.islice(frames, len(checkpoint.rows), None):
                    checkpoint.add(providers.measure(sample))
                    print(f"Frame {len(checkpoint.rows)} of {options.frames}", end="\r", file=sys.stderr)
        except (InputError, RunError, ToolError) as error:
            parser.exit(2 if isinstance(error, InputError) else 1, f"Error: {error}\n")
    report = {**setup, **summarise(checkpoint.rows), "unavailable": providers.unavailable}
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        show(report)


if __name__ == "__main__":
    main()
