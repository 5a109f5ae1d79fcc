"""The grounding loss, an auxiliary detection loss: each image token must predict what is where in its square.

A plan is a few bits for a million pixels, which is too little for a small model to find a red light by.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from driveagent_ros.agent.backends.small_encoder import BODIES, CELLS
from driveagent_ros.runlog.lessons import Sighting

LABELS = (
    *(
        "vehicle",
        "cyclist",
        "pedestrian",
        "obstacle",
        "red light",
        "yellow light",
        "green light",
        "stop sign",
    ),
    *("leader", "crosser", "to pass", "blocker"),
)
CHANNELS = len(LABELS) + 2


def targets(marks: Sequence[Sighting], rows: int, columns: int) -> NDArray[np.float16]:
    """Returns, by token and cell, each label's presence, then the nearest object's log distance and speed."""
    grid = np.zeros((rows * CELLS, columns * CELLS, CHANNELS), np.float16)
    for mark in sorted(marks, key=lambda mark: -mark.distance_m):
        if mark.label in LABELS:
            left, top, right, bottom = np.multiply(mark.box, grid.shape[1::-1] * 2)
            cells = grid[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
            cells[..., LABELS.index(mark.label)] = 1
            cells[..., -2:] = math.log(max(mark.distance_m, 1) / 20), min(mark.speed_mps / 8, 1.5)
    return grid.reshape(rows, CELLS, columns, CELLS, -1).swapaxes(1, 2).reshape(rows * columns, CELLS**2, -1)


def unmarked(rows: int, columns: int) -> NDArray[np.float16]:
    """Returns targets of NaN, for an image that has no labels."""
    return np.full((rows * columns, CELLS**2, CHANNELS), np.nan, np.float16)


class Grounding(torch.nn.Module):
    """The linear head of the grounding loss."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head = torch.nn.Linear(width, CELLS**2 * CHANNELS)
        # So that a new head does not disturb an adapter that has been trained already.
        torch.nn.init.zeros_(self.head.weight)
        with torch.no_grad():
            self.head.bias.view(-1, CHANNELS).zero_()[:, : len(LABELS)] = -3

    def forward(self, tokens: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        return grounding_loss(self.head(functional.layer_norm(tokens, tokens.shape[-1:])), wanted)


def grounding_loss(told: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    told = told.float().view(wanted.shape)
    is_known, wanted = ~wanted[..., :1].isnan(), wanted.float().nan_to_num()
    there = wanted[..., :-2]
    errors = functional.binary_cross_entropy_with_logits(told[..., :-2], there, reduction="none")
    # Each label counts by the root of its area, or vehicles would drown out the lights.
    area = there.sum((0, 1)).clamp(min=4)
    misses = (errors * is_known * (1 + there)).sum((0, 1)) / (area * area.mean()).sqrt()
    # Far things fill few cells, and signals and what the expert heeds matter most.
    worth = there.amax(-1, keepdim=True) * wanted[..., -2:-1].exp().clamp(0.3, 1.5)
    worth = worth * (1 + 4 * there[..., BODIES:].amax(-1, keepdim=True))
    sizes = functional.smooth_l1_loss(told[..., -2:], wanted[..., -2:], reduction="none", beta=0.1)
    return 0.2 * misses.mean() + 0.5 * (sizes * worth).sum() / worth.sum().clamp(min=1)
