"""Finds road users, obstacles and the ego's own signal in one image, and places them around the ego."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from driveagent_ros.agent.backends.objects.backbone import (
    COARSE_WIDTH,
    EDGES_WIDTH,
    FINE_WIDTH,
    Backbone,
    FoldedConv,
)
from driveagent_ros.agent.backends.objects.geometry import KINDS, Geometry

BODIES = ("vehicle", "cyclist", "pedestrian", "obstacle")
CLASSES = (*BODIES, "red light", "yellow light", "green light", "stop sign")
ROLES = ("leader", "crosser", "to pass", "blocker")
CELL_PX, SIDES_MULTIPLE_PX = 8, 64
OBJECTS = 12
"""The most that one image gives."""
WIDTH, RAYS = 48, 8
# Of the pretrained features.
COARSE_DEVIATION = 15.0
USUAL_RANGE_M, USUAL_FOCAL_PX, USUAL_SPEED_MPS, LINE_OFFSET_M = 20.0, 320.0, 8.0, 4.0


def columns(**widths: int) -> dict[str, slice]:
    ends = pairwise(accumulate(widths.values(), initial=0))
    return {name: slice(*pair) for name, pair in zip(widths, ends, strict=True)}


# What is predicted at an object's cell. `learning.train.detection_loss` defines each one's scale.
MEASURES = columns(range=1, bearing=1, heading=2, size=2, speed=1, lane=1, line=1, box=4, roles=4, beacons=1)
# An object as the planner gets it, in the ego's frame of now.
OBJECT = columns(
    confidence=1, classes=8, place_m=2, heading=2, size=2, speed=1, lane=1, line=1, roles=4, beacons=1, box=4
)
# The image as a whole, in the row before its objects: the lanes that it shows, and its source.
IMAGE = columns(left=4, right=4, bend=4, kind=len(KINDS), facing=2)
ROW = OBJECT["box"].stop


class FeatureMaps(NamedTuple):
    logits: torch.Tensor
    """By image, class and cell: that an object's middle is there."""
    fine: torch.Tensor
    coarse: torch.Tensor


class Detector(nn.Module):
    """A detector of objects' middles, after CenterNet. All else is predicted only at chosen cells."""

    def __init__(self) -> None:
        super().__init__()
        wide = COARSE_WIDTH
        self.backbone = Backbone()
        self.rays = nn.Conv2d(RAYS, wide, 1)
        self.near = FoldedConv(wide, wide)
        self.wider = FoldedConv(wide, wide, 3, 2)
        self.widest = nn.Sequential(
            FoldedConv(wide, wide, 3, 2), FoldedConv(wide, wide, 3), FoldedConv(wide, wide, 3)
        )
        self.mix = FoldedConv(wide, wide)
        self.down, self.across = nn.Conv2d(wide, WIDTH, 1), nn.Conv2d(FINE_WIDTH, WIDTH, 1)
        self.detail = FoldedConv(EDGES_WIDTH, WIDTH, 3, 2, relu=False)
        self.cells, self.middles = FoldedConv(WIDTH, WIDTH, 3), nn.Conv2d(WIDTH, len(CLASSES), 1)
        assert self.middles.bias is not None
        nn.init.constant_(self.middles.bias, -5)
        self.measures = perceptron(WIDTH + wide + RAYS, 192, MEASURES["beacons"].stop)
        self.lanes = perceptron(8 * wide, 96, IMAGE["bend"].stop)

    def forward(self, images: torch.Tensor, geometry: Geometry) -> FeatureMaps:
        edges, fine, coarse = self.backbone(images)
        rows, count = coarse.shape[2:]
        cells = torch.arange(rows * count, device=coarse.device).expand(len(images), -1)
        rays = _rays(geometry, *cell_middles(cells, rows, count), images.shape[2])
        # Where a thing is in the image tells its distance and its lane.
        near = self.near(
            coarse / COARSE_DEVIATION + self.rays(rays.unflatten(1, (rows, count)).movedim(3, 1))
        )
        wider = self.wider(near)
        coarse = self.mix(near + _doubled(wider + _doubled(self.widest(wider))) / 2)
        fine = self.cells((self.detail(edges) / 2 + self.across(fine) + _doubled(self.down(coarse))).relu_())
        return FeatureMaps(self.middles(fine).float(), fine, coarse)

    def measure(self, maps: FeatureMaps, geometry: Geometry, cells: torch.Tensor) -> torch.Tensor:
        """Returns the `MEASURES` at some cells of each image, which are numbered row by row."""
        rows, count = maps.fine.shape[2:]
        images, row, column = (
            torch.arange(len(cells), device=cells.device)[:, None],
            cells // count,
            cells % count,
        )
        rays = _rays(geometry, *cell_middles(cells, rows, count), count * CELL_PX)
        found = (
            maps.fine.movedim(1, 3)[images, row, column],
            maps.coarse.movedim(1, 3)[images, row // 2, column // 2],
        )
        with torch.autocast(cells.device.type, enabled=False):
            return torch.as_tensor(self.measures(torch.cat([*found, rays], dim=-1).float()))

    def read_lanes(self, maps: FeatureMaps) -> torch.Tensor:
        below_horizon = maps.coarse[:, :, maps.coarse.shape[2] // 2 :].float()
        return torch.as_tensor(
            self.lanes(functional.adaptive_avg_pool2d(below_horizon, (2, 4)).flatten(1))
        ).float()

    def detect(self, images: torch.Tensor, geometry: Geometry) -> torch.Tensor:
        """Returns for each image its `IMAGE` row, and then the `OBJECT` rows of its likeliest objects."""
        maps = self(images, geometry)
        best = maps.logits.amax(1, keepdim=True)
        peaks = best.masked_fill(best < functional.max_pool2d(best, 3, 1, 1), -torch.inf).flatten(1)
        logits, cells = peaks.topk(OBJECTS)
        found = self.measure(maps, geometry, cells)
        across, down = cell_middles(cells, *best.shape[2:])
        classes = maps.logits.flatten(2).gather(2, cells[:, None].expand(-1, len(CLASSES), -1))
        reach = found[..., MEASURES["box"]].sinh() * found.new_tensor([-1, -1, 1, 1])
        objects = torch.cat(
            [
                (logits.sigmoid() * (geometry.kind != KINDS.index("other")))[..., None],
                classes.softmax(1).transpose(1, 2),
                *_around_the_ego(found, geometry, across, images.shape[2]),
                found[..., MEASURES["size"].start : MEASURES["line"].stop],
                found[..., MEASURES["roles"].start :].sigmoid(),
                torch.stack([across, down] * 2, dim=-1) + reach / found.new_tensor(best.shape[:1:-1] * 2),
            ],
            dim=-1,
        )
        left, right, bend = self.read_lanes(maps).split(4, dim=1)
        kind = functional.one_hot(geometry.kind[:, 0].long(), len(KINDS))
        whole = [
            left.softmax(1),
            right.softmax(1),
            bend,
            kind,
            geometry.yaw_rad.cos(),
            geometry.yaw_rad.sin(),
        ]
        first = functional.pad(torch.cat(whole, dim=1), (0, ROW - IMAGE["facing"].stop))
        return torch.cat([first[:, None], objects], dim=1)


def cell_middles(cells: torch.Tensor, rows: int, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """As shares of the image, across and down. A row has `count` cells."""
    return (cells % count + 0.5) / count, (cells // count + 0.5) / rows


def zoom(geometry: Geometry, width_px: int) -> torch.Tensor:
    """How much larger things look than in a front view of the first look."""
    return width_px / (geometry.right - geometry.left) / USUAL_FOCAL_PX


def _around_the_ego(
    found: torch.Tensor, geometry: Geometry, across: torch.Tensor, width_px: int
) -> list[torch.Tensor]:
    """The objects' places and headings. Those of an earlier image are moved by the ego's own motion since."""
    range_m = (
        found[..., MEASURES["range"].start].clamp(-4, 3).exp() * USUAL_RANGE_M * zoom(geometry, width_px)
    )
    ray_rad = geometry.bearing_rad(across)
    place_m = torch.polar(range_m, ray_rad + found[..., MEASURES["bearing"].start] / 10)
    place_m += torch.complex(geometry.x_m, geometry.y_m) - torch.polar(
        geometry.travelled_m, geometry.turned_rad / 2
    )
    turn = torch.polar(torch.ones_like(ray_rad), -geometry.turned_rad)
    heading = torch.complex(*found[..., MEASURES["heading"]].unbind(-1)) * torch.polar(turn.abs(), ray_rad)
    return [torch.view_as_real(each * turn) for each in (place_m, heading)]


def _rays(geometry: Geometry, across: torch.Tensor, down: torch.Tensor, width_px: int) -> torch.Tensor:
    rightward, downward = geometry.tangents(across, down)
    bearing_rad = geometry.bearing_rad(across)
    is_drawn = ((geometry.kind == KINDS.index(kind)).float() for kind in ("depth", "detection"))
    fields = (
        *(2 * rightward, 2 * rightward.abs(), 5 * downward, bearing_rad.cos(), 2 * bearing_rad.sin()),
        *(zoom(geometry, width_px).log(), *is_drawn),
    )
    return torch.stack(torch.broadcast_tensors(*fields), dim=-1)


def _doubled(grid: torch.Tensor) -> torch.Tensor:
    return torch.as_tensor(functional.interpolate(grid, scale_factor=2))


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), nn.Linear(hidden, outputs)
    )
