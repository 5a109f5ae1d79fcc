"""OWL-ViT: boxes in an image for any phrases."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from transformers import AutoTokenizer, OwlViTForObjectDetection
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from driveagent_ros.core.devices import loading
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.tools import detector_input, networks
from driveagent_ros.tools.packed_linear import pack_linear

CACHED_PHRASES = 256
# The network leaves this much round an object, in shares of the image; at 40 m it is 2 m of range.
MARGIN = np.array([0.0008, 0.0014])


class Owl:
    def __init__(self, name: str, device: str) -> None:
        with loading("detector", name) as source:
            self._model = networks.load(OwlViTForObjectDetection, source, device)
            self._tokenizer = AutoTokenizer.from_pretrained(source)
        if networks.fast_dtype(self._model.device) == torch.bfloat16:
            # The CPU's fused attention makes no use of bfloat16 instructions.
            self._model.set_attn_implementation("eager")
            _pack_in_bfloat16(self._model.owlvit.vision_model)
        self._query = functools.lru_cache(CACHED_PHRASES)(self._embed)

    @torch.inference_mode()
    def detect(
        self, image: RgbImage, phrases: Sequence[str]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Boxes (left, top, right and bottom, from 0 to 1), and each phrase's score for each box."""
        grid = self._patches(detector_input.compose(image, self._model.config.vision_config.image_size))
        patches = grid.flatten(1, 2)
        queries = torch.stack([self._query(phrase) for phrase in phrases], dim=1)
        scores = self._model.class_predictor(patches, queries)[0][0].sigmoid().cpu().double().numpy()
        centres, sizes = self._model.box_predictor(patches, grid)[0].split(2, dim=1)
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1).cpu().double().numpy()
        boxes, whole = detector_input.to_image(corners)
        margin = np.minimum(MARGIN, (boxes[:, 2:] - boxes[:, :2]) / 4)
        boxes += np.hstack([margin, -margin])
        return boxes[whole], scores[whole]

    def _patches(self, image: RgbImage) -> torch.Tensor:
        pixels = networks.normalised(image, OPENAI_CLIP_MEAN, OPENAI_CLIP_STD).to(self._model.device)
        dtype = networks.fast_dtype(pixels.device)
        # The heads stay in float32: in bfloat16 a box's edge would move in steps of 6 pixels.
        with torch.autocast(pixels.device.type, dtype, enabled=dtype != torch.float32):
            return self._model.image_embedder(pixels)[0].float()

    def _embed(self, phrase: str) -> torch.Tensor:
        """Embeds one phrase at a time, so that its vector does not depend on what was asked with it."""
        longest = self._model.config.text_config.max_position_embeddings
        tokens = self._tokenizer(phrase, truncation=True, max_length=longest, return_tensors="pt")
        return self._model.owlvit.get_text_features(**tokens.to(self._model.device)).pooler_output


def _pack_in_bfloat16(module: nn.Module) -> None:
    """Casts and lays out the weights once, which autocast would do for every image."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            layer.forward = pack_linear([layer.bfloat16()], many_rows=True)  # type: ignore[assignment]
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16())
