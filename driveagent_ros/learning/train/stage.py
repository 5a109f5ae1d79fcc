"""What the training stages share. A batch depends on its number alone, so a run can resume."""

import itertools
import random
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch

from driveagent_ros.core import pictures
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.learning.data.samples import Sample, Samples
from driveagent_ros.learning.train.lora_model import LoraModel
from driveagent_ros.learning.train.recipe import StageConfig

Metrics = dict[str, float | torch.Tensor]
"""The values to log. A tensor is read only when it is logged, since reading waits for the GPU."""
Scorer = Callable[..., Any]
"""The `LoraModel`, as Accelerate has wrapped it."""


class TrainingStage(ABC):
    """One stage of training, which draws class-balanced batches."""

    def __init__(self, name: str, stage: StageConfig, lora_model: LoraModel, samples: Samples) -> None:
        self.name, self.stage, self._lora_model, self._samples = name, stage, lora_model, samples
        kinds = list(zip(samples.column("kind"), samples.column("need"), strict=True))
        counts = Counter(kinds)
        self._cumulative_weights = list(
            itertools.accumulate(counts[kind] ** -stage.balance for kind in kinds)
        )

    def _draw_indices(self, number: int) -> tuple[list[int], random.Random]:
        rng = random.Random(f"{self._lora_model.recipe.seed} {self.name} {number}")
        indices = rng.choices(
            range(len(self._cumulative_weights)), cum_weights=self._cumulative_weights, k=self.stage.batch
        )
        return indices, rng

    def _draw(self, number: int) -> tuple[list[Sample], random.Random]:
        indices, rng = self._draw_indices(number)
        return [self._samples[index] for index in indices], rng

    def _fitted(self, jpeg: bytes, high_res: bool) -> RgbImage:
        image = pictures.decode(jpeg)
        return pictures.resize(image, self._lora_model.family.fit(pictures.size_px(image), high_res))

    def _grid(self, image: RgbImage) -> list[int]:
        return [side_px // self._lora_model.family.token_px for side_px in image.shape[:2]]

    @abstractmethod
    def prepare(self, number: int) -> Any:
        """Prepares the batch of this number. It needs no model, and may run in a loader process."""

    @abstractmethod
    def loss(self, prepared: Any, score: Scorer, progress: float) -> tuple[torch.Tensor, Metrics]: ...


def summed(
    losses: Mapping[str, torch.Tensor], also: Mapping[str, torch.Tensor] = {}
) -> tuple[torch.Tensor, Metrics]:
    """The total loss, and the values to log: its terms, and some others."""
    return torch.stack(list(losses.values())).sum(), {
        name: each.detach() for name, each in {**losses, **also}.items()
    }
