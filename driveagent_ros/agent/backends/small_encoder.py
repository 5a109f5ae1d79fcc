"""A vision encoder that a CPU can train. An adapter may bring one, in place of its model's own."""

import torch
from torch import nn
from torch.nn import functional

from driveagent_ros.agent import state_features

TOKEN_PX, CELLS = 64, 4
"""A token's square, and the cells along each of its sides."""
WIDTH, HIDDEN, COLUMNS = 128, 256, 8
KINDS, BODIES = 12, 4
"""The classes that are detected in each cell.

The first `BODIES` are objects; the others are signals and roles.
"""
IMAGE_SLOTS = 7
"""The image numbers that have an embedding: the six first images, and one for any later image."""


def _convolution(inputs: int, outputs: int, stride: int = 1, side: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, stride, int(side == 3), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = _convolution(width, width)

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(grid + self.change(grid))


class DetectionHead(nn.Module):
    """A dense detector.

    For each grid cell it gives each class's logit, then a log distance and a speed: the marks.
    """

    def __init__(self) -> None:
        super().__init__()
        stem = _convolution(3, 24, 4, side=4)
        self.fine = nn.Sequential(stem, _convolution(24, 32, 2), _Residual(32), _convolution(32, 64, 2))
        self.where = nn.Conv2d(4, 64, 1)
        self.which = nn.Embedding(2 * IMAGE_SLOTS, 64)
        nn.init.normal_(self.which.weight, std=0.3)
        self.cells = _Residual(64)
        coarse = _convolution(64, 96, 2), _Residual(96), _convolution(96, 128, 2), _Residual(128)
        self.context = nn.Sequential(*coarse, nn.Conv2d(128, 16 * CELLS**2, 1), nn.PixelShuffle(CELLS))
        self.mix, self.marks = _convolution(64 + 16, 64, side=1), nn.Conv2d(64, KINDS + 2, 1)
        assert self.marks.bias is not None
        nn.init.constant_(self.marks.bias[:KINDS], -5)

    def forward(self, images: torch.Tensor, image_numbers: torch.Tensor) -> torch.Tensor:
        weight = self.where.weight
        # In training it sees half of all images in a mirror, and is told which.
        is_mirrored = torch.rand(len(images), device=weight.device) < 0.5 if self.training else None
        grid = self.fine(
            _mirrored(images.to(weight.device), is_mirrored, 2).to(weight).movedim(3, 1) / 64 - 1.8
        )
        # Where an object is in the image tells its distance and its lane, and which image tells its side.
        where, image_numbers = _coordinates(grid), image_numbers.to(weight.device).clamp(max=IMAGE_SLOTS - 1)
        which = self.which(
            image_numbers if is_mirrored is None else image_numbers + IMAGE_SLOTS * is_mirrored
        )
        cells = self.cells(grid + self.where(3 * torch.cat([where, where.abs()])) + which[..., None, None])
        return _mirrored(self.marks(self.mix(torch.cat([cells, self.context(cells)], dim=1))), is_mirrored, 3)


def _mirrored(stack: torch.Tensor, which: torch.Tensor | None, axis: int) -> torch.Tensor:
    return stack if which is None else torch.where(which[:, None, None, None], stack.flip(axis), stack)


def _coordinates(grid: torch.Tensor) -> torch.Tensor:
    axes = (torch.linspace(-1, 1, count).to(grid) for count in grid.shape[2:])
    return torch.stack(torch.meshgrid(*axes, indexing="ij"))


class ConvEncoder(nn.Module):
    """Encodes images from the detector's output alone. With more to go on, it overfits a hundred drives."""

    def __init__(self) -> None:
        super().__init__()
        self.marker = DetectionHead()
        self.square = nn.Conv2d(KINDS, WIDTH, 1)
        self.which = nn.Embedding(IMAGE_SLOTS, HIDDEN)
        self.wide = nn.Linear(5 * KINDS + (BODIES + 1) * COLUMNS, HIDDEN)

    def forward(self, images: torch.Tensor, image_numbers: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns each token's encoding, row by row, and the marks, for RGB images of one size."""
        marks = self.marker(images, image_numbers)
        logits, measures = marks.detach().split(KINDS, dim=1)
        confidence = logits.sigmoid()
        squares = self.square(functional.max_pool2d(confidence, CELLS)).flatten(2).transpose(1, 2)
        nearness = confidence[:, :BODIES] * (-measures[:, :1]).sigmoid()
        standing = nearness[:, :1] * (1 - 2 * measures[:, 1:]).clamp(0, 1)
        columns = functional.adaptive_max_pool2d(torch.cat([nearness, standing], 1), (1, COLUMNS)).flatten(1)
        image_numbers = image_numbers.to(marks.device).clamp(max=IMAGE_SLOTS - 1)
        # Each token also holds the whole of its image, which a shallow language model could not gather.
        whole = self.wide(
            3 * torch.cat([_best_detections(logits, measures), columns], dim=1)
        ) + 0.5 * self.which(image_numbers)
        whole = torch.cat([whole, (image_numbers == IMAGE_SLOTS - 1)[:, None]], dim=1)
        return torch.cat([squares, whole[:, None].expand(-1, squares.shape[1], -1)], dim=2), marks


def _best_detections(logits: torch.Tensor, measures: torch.Tensor) -> torch.Tensor:
    """Returns each class's confidence, and its best cell's distance, speed and position, weighted by that
    confidence.
    """
    measures = torch.cat([measures, _coordinates(logits).expand(len(logits), -1, -1, -1)], dim=1).flatten(2)
    logits = logits.flatten(2)
    confidence = (logits.amax(2, keepdim=True) + 1).sigmoid()
    return torch.cat(
        [confidence, confidence * ((1.5 * logits).softmax(2) @ measures.transpose(1, 2))], dim=2
    ).flatten(1)


class SmallEncoder(nn.Module):
    """Turns images and the ego's state features into the language model's image tokens."""

    def __init__(self, text_width: int, sharp_px: tuple[int, int] | None) -> None:
        super().__init__()
        self._sharp_px = sharp_px
        # One for each scale, since they could not share their statistics.
        self.retinas = nn.ModuleDict({"sharp": ConvEncoder(), "glance": ConvEncoder()})
        # Attribute names are keys in a stored adapter's weights.
        self.situation = nn.Linear(state_features.SIZE, HIDDEN)
        self.gist = nn.Sequential(
            nn.SiLU(), nn.Dropout(0.05), nn.Linear(HIDDEN, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, WIDTH)
        )
        # A tool's image has its own, so that it is not taken for the road ahead.
        self.projectors = nn.ModuleList(nn.Linear(WIDTH, text_width) for _ in range(2))

    def forward(self, images: torch.Tensor, image_numbers: torch.Tensor) -> torch.Tensor:
        """Returns the images' encodings, which do not depend on the ego's state.

        `image_numbers` are their numbers in their conversations.
        """
        conv_encoder = self.retinas["sharp" if images.shape[2:0:-1] == self._sharp_px else "glance"].eval()
        with torch.no_grad():
            return torch.as_tensor(conv_encoder(images, image_numbers)[0])

    def features(self, encodings: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        squares, whole, _ = encodings.split([WIDTH, HIDDEN, 1], dim=-1)
        gist = self.gist(whole + self.situation(2 * states.to(whole)))
        return functional.layer_norm(0.1 * squares + gist, (WIDTH,))

    def tokens(self, encodings: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        """Projects the features to the language model's width.

        All but the projectors learn in a stage of their own.
        """
        with torch.no_grad():
            features = self.features(encodings, states)
        first, later = (projector(features) for projector in self.projectors)
        return torch.where(encodings[..., -1:] > 0, later, first)
