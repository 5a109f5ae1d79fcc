"""The first three stages of MobileNetV4-Conv-Small (Qin et al., 2024), which end at a stride of 16 pixels.

timm has the whole network, but needs torchvision, which does not import beside every build of torch.
"""

from collections.abc import Mapping

import torch
from torch import nn
from torch.nn import functional

EDGES_WIDTH, FINE_WIDTH, COARSE_WIDTH = 32, 64, 96
MEAN_RGB, DEVIATION_RGB = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)
# Every filter is kept at this size, so that one learning rate changes them all alike.
FILTER_RMS = 0.1
NORM_EPSILON = 1e-5


class FoldedConv(nn.Module):
    """A convolution with its batch normalisation folded in.

    Statistics of a batch would differ between camera views and depth pictures, and are slow on a CPU.
    """

    scale: torch.Tensor

    def __init__(
        self, inputs: int, outputs: int, side: int = 1, stride: int = 1, groups: int = 1, relu: bool = True
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(FILTER_RMS * torch.randn(outputs, inputs // groups, side, side))
        self.bias = nn.Parameter(torch.zeros(outputs))
        gain = ((1 + relu) / self.weight[0].numel()) ** 0.5
        self.register_buffer("scale", torch.full((outputs, 1, 1, 1), gain / FILTER_RMS))
        self._stride, self._groups, self._relu = stride, groups, relu

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        weight = self.weight * self.scale
        grid = functional.conv2d(
            grid, weight, self.bias, self._stride, weight.shape[-1] // 2, 1, self._groups
        )
        return grid.relu_() if self._relu else grid

    @torch.no_grad()
    def take(self, state: Mapping[str, torch.Tensor], conv: str, norm: str) -> None:
        weight = state[f"{conv}.weight"]
        gain = state[f"{norm}.weight"] / (state[f"{norm}.running_var"] + NORM_EPSILON).sqrt()
        size = weight.square().mean((1, 2, 3), keepdim=True).sqrt().clamp(min=1e-6) / FILTER_RMS
        self.weight.copy_(weight / size)
        self.scale.copy_(gain[:, None, None, None] * size)
        self.bias.copy_(state[f"{norm}.bias"] - gain * state[f"{norm}.running_mean"])


class _InvertedBottleneck(nn.Module):
    """Its layers have timm's names. A depthwise layer of side 0 is left out."""

    def __init__(self, inputs: int, hidden: int, first_side: int, middle_side: int, stride: int = 1) -> None:
        super().__init__()
        layers = {
            "dw_start": first_side and FoldedConv(inputs, inputs, first_side, groups=inputs, relu=False),
            "pw_exp": FoldedConv(inputs, hidden),
            "dw_mid": middle_side and FoldedConv(hidden, hidden, middle_side, stride, hidden),
            "pw_proj": FoldedConv(hidden, COARSE_WIDTH, relu=False),
        }
        self.layers = nn.ModuleDict(
            {name: each for name, each in layers.items() if isinstance(each, nn.Module)}
        )
        self._is_residual = stride == 1

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        changed = grid
        for layer in self.layers.values():
            changed = layer(changed)
        return grid + changed if self._is_residual else changed


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(FoldedConv(3, 32, 3, 2), FoldedConv(32, 32, 3, 2), FoldedConv(32, 32))
        self.fine = nn.Sequential(FoldedConv(32, 96, 3, 2), FoldedConv(96, FINE_WIDTH))
        self.coarse = nn.Sequential(
            _InvertedBottleneck(FINE_WIDTH, 192, 5, 5, stride=2),
            *(_InvertedBottleneck(COARSE_WIDTH, 192, 0, 3) for _ in range(4)),
            _InvertedBottleneck(COARSE_WIDTH, 384, 3, 0),
        )

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Returns the features at strides 4, 8 and 16, of RGB images with values from 0 to 255."""
        # The first layers are not trained: on a CPU their backward pass would cost more than all the rest.
        with torch.no_grad():
            mean, deviation = (torch.tensor(each, device=images.device) for each in (MEAN_RGB, DEVIATION_RGB))
            rows = images.flatten(2).to(torch.float32, copy=True)
            pixels = rows.sub_(mean.repeat(images.shape[2])).div_(deviation.repeat(images.shape[2]))
            edges = self.stem(pixels.view(images.shape).movedim(3, 1))
            fine = self.fine(edges)
            coarse = self.coarse[0](fine)
        return edges, fine, self.coarse[1:](coarse)

    def take(self, state: Mapping[str, torch.Tensor]) -> None:
        """Takes the weights of a timm checkpoint."""
        first, *plain = (each for each in (*self.stem, *self.fine) if isinstance(each, FoldedConv))
        first.take(state, "conv_stem", "bn1")
        for layer, name in zip(plain, ("0.0", "0.1", "1.0", "1.1"), strict=True):
            layer.take(state, f"blocks.{name}.conv", f"blocks.{name}.bn1")
        for name, block_layer in self.coarse.named_modules():
            if isinstance(block_layer, FoldedConv):
                prefix = f"blocks.2.{name.replace('.layers', '')}"
                block_layer.take(state, f"{prefix}.conv", f"{prefix}.bn")
