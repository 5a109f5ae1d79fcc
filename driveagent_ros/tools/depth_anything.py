"""Depth Anything V2, from an image to a map of the same size."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from transformers import DepthAnythingForDepthEstimation
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from driveagent_ros.core import pictures
from driveagent_ros.core.devices import loading
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.tools import networks

# A sliver of a crop would otherwise be enlarged to more patches than fit in memory.
MAX_ASPECT = 2.0


class DepthAnything(torch.nn.Module):
    def __init__(self, name: str, device: str = "auto") -> None:
        super().__init__()
        with loading("depth model", name) as source:
            self.network = networks.load(DepthAnythingForDepthEstimation, source, device)
        self.metric: bool = self.network.config.depth_estimation_type == "metric"
        self.eval()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """From a normalised batch whose sides are multiples of 14, to a batch of maps."""
        dtype, head = networks.fast_dtype(pixels.device), self.network.head
        rows, columns = (side // self.network.config.patch_size for side in pixels.shape[2:])
        with torch.autocast(pixels.device.type, dtype, enabled=dtype != torch.float32):
            features = self.network.neck(self.network.backbone(pixels).feature_maps, rows, columns)
        # In bfloat16 the head's distances would come in steps of up to half a metre.
        return head([feature.float() for feature in features], rows, columns)

    @torch.inference_mode()
    def estimate(self, image: RgbImage) -> NDArray[np.float32]:
        """Metres along the optical axis if the model is metric; else inverse depth, which has no unit."""
        size_px = pictures.size_px(image)
        fitted = pictures.resize(image, self._input_px(size_px))
        pixels = networks.normalised(fitted, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        estimate = self(pixels.to(self.network.device))[0].cpu().numpy()
        return cv2.resize(estimate, size_px, interpolation=cv2.INTER_LINEAR)

    def _input_px(self, size_px: tuple[int, int]) -> tuple[int, int]:
        """Returns the network's input size.

        As upstream: the shorter side is the one trained on, and both are whole patches.
        """
        side_px, patch_px = self.network.config.backbone_config.image_size, self.network.config.patch_size
        scale = min(side_px / min(size_px), MAX_ASPECT * side_px / max(size_px))
        width_px, height_px = (max(round(side * scale / patch_px), 2) * patch_px for side in size_px)
        return width_px, height_px
