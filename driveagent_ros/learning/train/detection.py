"""The stage `sight` for the object encoder: its detector learns from the marks of single images."""

import math
import random
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from driveagent_ros.agent.backends.objects import detector as scales
from driveagent_ros.agent.backends.objects.detector import CELL_PX, CLASSES, MEASURES, ROLES, Detector
from driveagent_ros.agent.backends.objects.geometry import Geometry, geometry_row
from driveagent_ros.core.image_source import ImageSource
from driveagent_ros.core.rig import VIEWS, RgbImage
from driveagent_ros.learning.data.samples import Sample
from driveagent_ros.learning.train.augment import jitter_colours
from driveagent_ros.learning.train.batches import by_size
from driveagent_ros.learning.train.recipe import SightConfig
from driveagent_ros.learning.train.stage import Metrics, Scorer, TrainingStage, summed
from driveagent_ros.runlog.lessons import Neighbour, OwnLane, Sighting

POINTS = 32
"""The cells of an image at which the measures are trained."""
WIDTH = MEASURES["beacons"].stop
LOSS_WEIGHTS = {
    "range": 6,
    "bearing": 2,
    "heading": 1,
    "size": 0.5,
    "speed": 0.5,
    "lane": 2,
    "line": 6,
    "box": 0.3,
}
# The points of a lane's centre line, which are 5 m apart, whose offsets are predicted.
BEND_POINTS = (0, 2, 4, 7)
# The views that are alike on most drives are left out more often.
VIEW_WEIGHTS = {"front_left": 3, "front_right": 4, "back_left": 1, "back": 2, "back_right": 1}
TOOL_SHARE = 0.5


class Labelled(NamedTuple):
    """Images of one size, with the detector's targets. An unknown target is NaN."""

    images: torch.Tensor
    geometry: torch.Tensor
    middles: torch.Tensor
    cells: torch.Tensor
    measures: torch.Tensor
    weights: torch.Tensor
    lanes: torch.Tensor


class DetectionStage(TrainingStage):
    """Of each sample it takes the front view, and one other view or the tool's picture."""

    stage: SightConfig

    def prepare(self, number: int) -> list[Labelled]:
        samples, rng = self._draw(number)
        images, targets = [], {}
        for sample in samples:
            for view in "front", _second_view(sample, rng):
                jpeg = sample.views[view] if view else sample.tool_picture
                marks = [mark for mark in sample.marks if mark.view == view] if view else sample.tool_marks
                images.append(image := self._fitted(jpeg or b"", high_res=not view))
                lane = sample.lane if view == "front" else None
                targets[id(image)] = image, *targets_of(image, sample.source(view), marks or (), lane, rng)
        groups = ([targets[id(image)] for image in alike] for alike in by_size(images))
        return [
            Labelled(*(torch.from_numpy(np.stack(each)) for each in zip(*group, strict=True)))
            for group in groups
        ]

    def loss(self, prepared: Any, score: Scorer, progress: float) -> tuple[torch.Tensor, Metrics]:
        losses = score(lambda model: detection_losses(model.encoder.detector, prepared, self.stage.jitter))
        return summed(losses)


def _second_view(sample: Sample, rng: random.Random) -> str | None:
    """None stands for the tool's picture."""
    if sample.tool_marks is not None and rng.random() < (
        TOOL_SHARE if sample.need != "none" else TOOL_SHARE / 4
    ):
        return None
    views = [view for view in VIEWS if view != "front"]
    matter = {mark.view for mark in sample.marks if mark.label not in ("vehicle", "obstacle")}
    return rng.choices(views, [VIEW_WEIGHTS[view] + 5 * (view in matter) for view in views])[0]


def targets_of(
    image: RgbImage, source: ImageSource, marks: Sequence[Sighting], lane: OwnLane | None, rng: random.Random
) -> tuple[NDArray[Any], ...]:
    """Returns the fields of `Labelled` that follow the image."""
    rows, count = (side_px // CELL_PX for side_px in image.shape[:2])
    geometry = geometry_row(source)
    middles = np.zeros((len(CLASSES), rows, count), np.float32)
    cells, weights = np.zeros(POINTS, np.int64), np.zeros(POINTS, np.float32)
    measures = np.full((POINTS, WIDTH), np.nan, np.float32)
    objects = sorted((mark for mark in marks if mark.label in CLASSES), key=lambda mark: mark.distance_m)
    for number, mark in enumerate(objects):
        box = np.multiply(mark.box, (count, rows) * 2)
        middle = np.minimum((box[:2] + box[2:]) // 2, (count - 1, rows - 1))
        spread = np.maximum((box[2:] - box[:2]) / 7, 0.55)
        across, down = (
            (np.arange(n) - at) / by for n, at, by in zip((count, rows), middle, spread, strict=True)
        )
        plane = middles[CLASSES.index(mark.label)]
        np.maximum(plane, np.exp(-(down[:, None] ** 2 + across**2) / 2), out=plane)
        roles = [float(any(each.id == mark.id and each.label == role for each in marks)) for role in ROLES]
        # The second point is a little off, as a detected middle will be.
        for point in range(2 * number, min(2 * number + 2, POINTS)):
            off = np.array([rng.gauss(0, 0.7), rng.gauss(0, 0.7)]) * spread * (point % 2)
            column, row = np.rint(middle + off).clip(0, (count - 1, rows - 1))
            cells[point], reach = row * count + column, (box - (column + 0.5, row + 0.5) * 2) * (-1, -1, 1, 1)
            measures[point] = _measures(mark, geometry, (column + 0.5) / count, image.shape[1], reach, roles)
            is_heeded = any(roles) or mark.label not in ("vehicle", "obstacle")
            weights[point] = (3 if is_heeded else 1) * (0.4 if mark.distance_m > 60 else 1)
    return np.array(geometry, np.float32), middles, cells, measures, weights, _lanes(lane)


def _measures(
    mark: Sighting,
    geometry: list[float],
    across: float,
    width_px: int,
    reach: NDArray[Any],
    roles: list[float],
) -> list[float]:
    _, camera_x_m, camera_y_m, yaw_rad, left, _, right, *_ = geometry
    ray_rad, body, nan = yaw_rad - math.atan(left + across * (right - left)), mark.body, math.nan
    range_m, off_rad = mark.distance_m, 0.0
    if body:
        x_m, y_m = body.centre_ego_m[0] - camera_x_m, body.centre_ego_m[1] - camera_y_m
        range_m, off_rad = math.hypot(x_m, y_m), math.remainder(math.atan2(y_m, x_m) - ray_rad, math.tau)
    zoom = width_px / (right - left) / scales.USUAL_FOCAL_PX
    turned_rad = body.yaw_ego_rad - ray_rad if body and mark.label in scales.BODIES[:3] else nan
    return [
        *(math.log(max(range_m, 1) / scales.USUAL_RANGE_M / zoom), 10 * off_rad),
        *(math.cos(turned_rad), math.sin(turned_rad)),
        *(math.log(max(side_m, 0.2)) for side_m in (body.size_m[:2] if body else (nan, nan))),
        mark.speed_mps / scales.USUAL_SPEED_MPS,
        nan if mark.left_of_lane_m is None else math.asinh(min(max(mark.left_of_lane_m, -10), 10) / 2),
        nan
        if mark.line_m is None
        else math.log(max(mark.line_m + scales.LINE_OFFSET_M, 1) / scales.USUAL_RANGE_M),
        *np.arcsinh(reach),
        *roles,
        float(mark.beacons) if body else nan,
    ]


def _lanes(lane: OwnLane | None) -> NDArray[np.float32]:
    if not lane:
        return np.full(2 + len(BEND_POINTS), np.nan, np.float32)
    sides = [get_args(Neighbour).index(side) for side in (lane.left, lane.right)]
    return np.array([*sides, *(math.asinh(lane.centre_ego_m[n][1]) for n in BEND_POINTS)], np.float32)


def detection_losses(
    detector: Detector, stacks: Sequence[Labelled], jitter: float
) -> dict[str, torch.Tensor]:
    device = detector.middles.weight.device
    misses, counts, found, lanes = [], [], [], []
    stacks = [Labelled(*(each.to(device) for each in stack)) for stack in stacks]
    for stack in stacks:
        geometry = Geometry.of(stack.geometry)
        maps = detector(jitter_colours(stack.images, jitter), geometry)
        misses.append(_focal_losses(maps.logits, stack.middles))
        counts.append((stack.middles == 1).sum((0, 2, 3)))
        found.append(detector.measure(maps, geometry, stack.cells))
        lanes.append(detector.read_lanes(maps))
    measures, weights, true_lanes = (torch.cat([stack[n] for stack in stacks]) for n in (4, 5, 6))
    # Vehicles would drown out the rest.
    worth = weights.new_tensor([1 if name in ("vehicle", "obstacle") else 3 for name in CLASSES])
    return {
        "middles loss": (torch.stack(misses) * worth).sum()
        / (torch.stack(counts) * worth).sum().clamp(min=8),
        "measures loss": _measures_loss(torch.cat(found), measures, weights),
        "lanes loss": _lanes_loss(torch.cat(lanes), true_lanes),
    }


def _focal_losses(logits: torch.Tensor, middles: torch.Tensor) -> torch.Tensor:
    """CenterNet's, by class."""
    chance = logits.sigmoid()
    hit, miss = functional.logsigmoid(logits), functional.logsigmoid(-logits)
    losses = torch.where(
        middles == 1, (1 - chance).square() * hit, ((1 - middles).square() * chance).square() * miss
    )
    return -losses.sum((0, 2, 3))


def _measures_loss(found: torch.Tensor, wanted: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    weights, wanted = weights[..., None] * ~wanted.isnan(), wanted.nan_to_num()
    sizes, flags = slice(MEASURES["roles"].start), slice(MEASURES["roles"].start, None)
    scale = [LOSS_WEIGHTS[name] for name in LOSS_WEIGHTS for _ in range(WIDTH)[MEASURES[name]]]
    errors = (
        functional.smooth_l1_loss(found[..., sizes], wanted[..., sizes], reduction="none", beta=0.03)
        * found.new_tensor(scale),
        functional.binary_cross_entropy_with_logits(found[..., flags], wanted[..., flags], reduction="none"),
    )
    return 0.5 * ((torch.cat(errors, dim=-1) * weights).sum((0, 1)) / weights.sum((0, 1)).clamp(min=20)).sum()


def _lanes_loss(found: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    is_known = ~wanted[:, 0].isnan()
    (left, right, bend), wanted = found[is_known].split(4, dim=1), wanted[is_known]
    sides = (
        functional.cross_entropy(each, wanted[:, n].long(), reduction="sum")
        for n, each in enumerate((left, right))
    )
    off = functional.smooth_l1_loss(bend, wanted[:, 2:], reduction="sum", beta=0.1)
    return 0.3 * (sum(sides) + off / 2) / max(len(wanted), 1)
