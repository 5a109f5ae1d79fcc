"""How each well-known family of VLMs turns images into tokens, so that its cache can be reused."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers.image_processing_base import ImageProcessingMixin

from driveagent_ros.agent.backend import Turn, within_budget
from driveagent_ros.agent.backends import small_encoder
from driveagent_ros.agent.backends.objects.detector import SIDES_MULTIPLE_PX
from driveagent_ros.agent.backends.objects.encoder import TOKENS_PER_IMAGE
from driveagent_ros.agent.backends.objects.geometry import geometry_row
from driveagent_ros.agent.backends.weights import Weights
from driveagent_ros.core.image_source import source_of
from driveagent_ros.core.rig import RgbImage


class ModelFamily(ABC):
    """The image tokenisation and position ids of one model architecture."""

    projector: str
    """The module that turns the vision encoder's output into tokens."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._model = weights, weights.model
        self.image_token_id: int = self._model.config.image_token_id
        self.placeholder: str = weights.tokenizer.convert_ids_to_tokens(self.image_token_id)
        self._preparation = ImageProcessingMixin.get_image_processor_dict(weights.name)[0]
        for size_px in filter(None, (weights.layout.sharp_px, weights.layout.glance_px)):
            if size_px[0] % self.token_px or size_px[1] % self.token_px:
                raise ValueError(f"the sides of its pictures must be multiples of {self.token_px} pixels")

    @property
    @abstractmethod
    def token_px(self) -> int:
        """The side of the square that one token stands for."""

    def fit(self, size_px: tuple[int, int], high_res: bool) -> tuple[int, int]:
        layout = self._weights.layout
        return (layout.sharp_px if high_res else layout.glance_px) or self._usual_px(size_px, high_res)

    def _usual_px(self, size_px: tuple[int, int], high_res: bool) -> tuple[int, int]:
        return within_budget(size_px, high_res)

    def expand(self, image: RgbImage) -> str:
        """The text that replaces this image's placeholder."""
        return self.placeholder * (image.shape[0] // self.token_px * (image.shape[1] // self.token_px))

    def expanded_text(self, turns: Sequence[Turn]) -> str:
        first, *rest = self._weights.chat_text(turns).split(self.placeholder)
        shown = (part for turn in turns for part in turn.parts if not isinstance(part, str))
        return first + "".join(self.expand(image) + text for image, text in zip(shown, rest, strict=True))

    def tokenise(self, turns: Sequence[Turn]) -> list[int]:
        return list(self._weights.tokenizer.encode(self.expanded_text(turns), add_special_tokens=False))

    @abstractmethod
    def vision_inputs(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        """Preprocesses RGB images of one size, with values from 0 to 255, for the vision encoder."""

    def describe(self, image: RgbImage, number: int) -> Sequence[float]:
        """What the vision encoder is told of an image, which has that number in its conversation."""
        return [number]

    def features(self, images: torch.Tensor, descriptions: torch.Tensor) -> torch.Tensor:
        """Encodes each image of a stack by itself. Most encoders give its tokens, row by row."""
        return torch.stack(list(self._model.get_image_features(**self.vision_inputs(images)).pooler_output))

    def encode(self, images: Sequence[RgbImage], first_number: int = 0) -> list[torch.Tensor]:
        """Returns the features of some images that follow each other in a conversation."""
        features: list[torch.Tensor] = []
        for _, alike in itertools.groupby(enumerate(images, first_number), key=lambda pair: pair[1].shape):
            descriptions, stack = zip(*((self.describe(image, n), image) for n, image in alike), strict=True)
            features += self.features(torch.from_numpy(np.stack(stack)), torch.tensor(descriptions))
        return features

    def tokens(self, conversations: Sequence[Sequence[torch.Tensor]], states: torch.Tensor) -> torch.Tensor:
        """Takes the features of each conversation's images, and the ego's state in each.

        Returns the embeddings of all image tokens in turn.
        """
        return torch.cat([*itertools.chain(*conversations)])

    def positions(self, ids: list[int], images: Sequence[RgbImage]) -> torch.Tensor:
        return torch.arange(len(ids), device=self._model.device)[None]


class Idefics(ModelFamily):
    """SmolVLM. It was trained on squares of 512 pixels, and takes smaller images at fewer tokens."""

    projector = "connector"
    LOW_RES_PX = 256

    @property
    def token_px(self) -> int:
        return int(self._model.config.vision_config.patch_size * self._model.config.scale_factor)

    def _usual_px(self, size_px: tuple[int, int], high_res: bool) -> tuple[int, int]:
        side_px = self._model.config.vision_config.image_size if high_res else self.LOW_RES_PX
        return (max(side_px // self.token_px, 1) * self.token_px,) * 2

    def expand(self, image: RgbImage) -> str:
        return f"<fake_token_around_image><global-img>{super().expand(image)}<fake_token_around_image>"

    def vision_inputs(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        pixels = images.to(self._model.device).float() / 255
        mean, deviation = (pixels.new_tensor(self._preparation[key]) for key in ("image_mean", "image_std"))
        return {"pixel_values": ((pixels - mean) / deviation).permute(0, 3, 1, 2)[None].contiguous()}

    def features(self, images: torch.Tensor, descriptions: torch.Tensor) -> torch.Tensor:
        model, scale = self._model.model, self._model.config.scale_factor
        [pixels] = self.vision_inputs(images)["pixel_values"].to(model.dtype)
        patches = model.vision_model(pixel_values=pixels).last_hidden_state
        # The model's own connector takes every image for a square.
        count, rows, columns = len(images), *(side_px // self.token_px for side_px in images.shape[1:3])
        squares = patches.reshape(count, rows, scale, columns, -1).transpose(2, 3)
        return torch.as_tensor(
            model.connector.modality_projection(squares.reshape(count, rows * columns, -1))
        )


class SmallEncoderIdefics(Idefics):
    """SmolVLM, with an adapter's small encoder."""

    @property
    def token_px(self) -> int:
        return small_encoder.TOKEN_PX

    def expand(self, image: RgbImage) -> str:
        return ModelFamily.expand(self, image)

    def features(self, images: torch.Tensor, descriptions: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self._model.own_encoder(images, descriptions[:, 0]))

    def tokens(self, conversations: Sequence[Sequence[torch.Tensor]], states: torch.Tensor) -> torch.Tensor:
        encodings, counts = (
            super().tokens(conversations, states),
            [sum(map(len, each)) for each in conversations],
        )
        by_token = states.repeat_interleave(torch.tensor(counts), dim=0).to(encodings.device)
        return torch.as_tensor(self._model.own_encoder.tokens(encodings, by_token))


class ObjectEncoderIdefics(Idefics):
    """SmolVLM, with an adapter's object encoder."""

    @property
    def token_px(self) -> int:
        return SIDES_MULTIPLE_PX

    def expand(self, image: RgbImage) -> str:
        return self.placeholder * TOKENS_PER_IMAGE

    def describe(self, image: RgbImage, number: int) -> Sequence[float]:
        return geometry_row(source_of(image))

    def features(self, images: torch.Tensor, descriptions: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self._model.own_encoder(images, descriptions, self._model.dtype))

    def tokens(self, conversations: Sequence[Sequence[torch.Tensor]], states: torch.Tensor) -> torch.Tensor:
        shown = [number for number, each in enumerate(conversations) if each]
        stacks = [torch.stack(list(conversations[number])) for number in shown]
        return torch.as_tensor(self._model.own_encoder.tokens(stacks, states[shown]))


class Qwen(ModelFamily):
    """Qwen2-VL and Qwen2.5-VL, whose positions have three axes."""

    projector = "merger"

    def __init__(self, weights: Weights) -> None:
        from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

        self._processor: Any = Qwen2VLImageProcessorPil.from_pretrained(weights.name)
        super().__init__(weights)

    @property
    def token_px(self) -> int:
        return int(self._processor.patch_size * self._processor.merge_size)

    def vision_inputs(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        arrays = list(images.to("cpu", torch.uint8).numpy())
        return dict(
            self._processor(images=arrays, do_resize=False, return_tensors="pt").to(self._model.device)
        )

    def positions(self, ids: list[int], images: Sequence[RgbImage]) -> torch.Tensor:
        tokens = torch.tensor([ids])
        grids = torch.tensor([self._grid(image) for image in images]) if images else None
        positions, _ = self._model.model.get_rope_index(tokens, (tokens == self.image_token_id).int(), grids)
        return torch.as_tensor(positions, device=self._model.device)

    def _grid(self, image: RgbImage) -> tuple[int, int, int]:
        patch_px = self._processor.patch_size
        return 1, image.shape[0] // patch_px, image.shape[1] // patch_px


FAMILIES: dict[str, type[ModelFamily]] = {
    "idefics3": Idefics,
    "smolvlm": Idefics,
    "qwen2_vl": Qwen,
    "qwen2_5_vl": Qwen,
}


def family_of(weights: Weights) -> ModelFamily:
    if weights.layout.object_encoder:
        return ObjectEncoderIdefics(weights)
    if weights.layout.small_encoder:
        return SmallEncoderIdefics(weights)
    return FAMILIES[weights.model.config.model_type](weights)
