"""How each well-known family of VLMs turns pictures into tokens, so that its cache can be reused."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers.image_processing_base import ImageProcessingMixin

from driveagent_ros.agent.backends.weights import Weights
from driveagent_ros.core.rig import Picture


class Family(ABC):
    def __init__(self, weights: Weights) -> None:
        self._model = weights.model
        self.picture_id: int = self._model.config.image_token_id
        self.placeholder: str = weights.tokenizer.convert_ids_to_tokens(self.picture_id)
        self._preparation = ImageProcessingMixin.get_image_processor_dict(weights.name)[0]

    def fit(self, sharp: bool) -> tuple[int, int] | None:
        """The one size that it takes, if it has one."""
        return None

    @abstractmethod
    def expand(self, picture: Picture) -> str:
        """The text that replaces this picture's placeholder."""

    @abstractmethod
    def vision_inputs(self, pictures: Sequence[Picture]) -> dict[str, torch.Tensor]:
        """For pictures of one size."""

    def positions(self, ids: list[int], pictures: Sequence[Picture]) -> torch.Tensor:
        return torch.arange(len(ids), device=self._model.device)[None]


class Idefics(Family):
    """SmolVLM. It was trained on squares of 512 pixels, and takes smaller ones at fewer tokens."""

    GLANCE_PX = 256

    def fit(self, sharp: bool) -> tuple[int, int]:
        config = self._model.config
        step_px = config.vision_config.patch_size * config.scale_factor
        side_px = config.vision_config.image_size if sharp else self.GLANCE_PX
        return (max(side_px // step_px, 1) * step_px,) * 2

    def expand(self, picture: Picture) -> str:
        config = self._model.config
        count = (len(picture) // (config.vision_config.patch_size * config.scale_factor)) ** 2
        return f"<fake_token_around_image><global-img>{self.placeholder * count}<fake_token_around_image>"

    def vision_inputs(self, pictures: Sequence[Picture]) -> dict[str, torch.Tensor]:
        pixels = np.stack(pictures) / np.float32(255)
        pixels = (pixels - np.float32(self._preparation["image_mean"])) / np.float32(
            self._preparation["image_std"]
        )
        return {"pixel_values": torch.from_numpy(pixels).permute(0, 3, 1, 2)[None].contiguous()}


class Qwen(Family):
    """Qwen2-VL and Qwen2.5-VL, whose positions have three axes."""

    def __init__(self, weights: Weights) -> None:
        from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

        super().__init__(weights)
        self._processor: Any = Qwen2VLImageProcessorPil.from_pretrained(weights.name)

    def expand(self, picture: Picture) -> str:
        _, rows, columns = self._grid(picture)
        return self.placeholder * int(rows * columns // self._processor.merge_size**2)

    def vision_inputs(self, pictures: Sequence[Picture]) -> dict[str, torch.Tensor]:
        return dict(self._processor(images=list(pictures), do_resize=False, return_tensors="pt"))

    def positions(self, ids: list[int], pictures: Sequence[Picture]) -> torch.Tensor:
        tokens = torch.tensor([ids])
        grids = torch.tensor([self._grid(picture) for picture in pictures]) if pictures else None
        positions, _ = self._model.model.get_rope_index(tokens, (tokens == self.picture_id).int(), grids)
        return torch.as_tensor(positions, device=self._model.device)

    def _grid(self, picture: Picture) -> tuple[int, int, int]:
        patch_px = self._processor.patch_size
        return 1, picture.shape[0] // patch_px, picture.shape[1] // patch_px


FAMILIES: dict[str, type[Family]] = {
    "idefics3": Idefics,
    "smolvlm": Idefics,
    "qwen2_vl": Qwen,
    "qwen2_5_vl": Qwen,
}
