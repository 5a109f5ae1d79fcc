"""A vision encoder that a CPU can train. An adapter may bring one, in place of its model's own."""

import torch
from torch import nn

FILE = "encoder.safetensors"
TOKEN_PX = 64
CELL_WIDTH, WIDTH = 64, 160
PLACES = 7
"""The six first pictures, and any later one."""


def _convolution(inputs: int, outputs: int, stride: int = 1, side: int = 3) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, side % 2, bias=False), nn.GroupNorm(4, outputs), nn.SiLU()
    )


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = _convolution(width, width)

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(grid + self.change(grid))


class Retina(nn.Module):
    """From pixels to features."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            nn.Conv2d(3, 24, 4, 4), nn.SiLU(), _convolution(24, 32, 2), _Residual(32),
            _convolution(32, CELL_WIDTH, 2),
        )  # fmt: skip
        self.where = nn.Conv2d(4, CELL_WIDTH, 1)
        self.which = nn.Embedding(PLACES, CELL_WIDTH)
        nn.init.normal_(self.which.weight, std=0.3)
        self.cells = _Residual(CELL_WIDTH)
        self.coarse = nn.Sequential(
            _convolution(CELL_WIDTH, 96, 2), _Residual(96), _convolution(96, WIDTH, 2)
        )
        self.across = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0.0, batch_first=True, norm_first=True)
        self.gist = nn.Sequential(
            nn.LayerNorm(2 * WIDTH), nn.Linear(2 * WIDTH, 2 * WIDTH), nn.SiLU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, pictures: torch.Tensor, places: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """For RGB pictures of one size: each token's features, row by row, and a grid of finer ones."""
        weight = self.where.weight
        grid = self.fine(pictures.to(weight).permute(0, 3, 1, 2) / 64 - 1.8)
        # Where a thing is in the picture tells its distance and its lane, and which picture tells its side.
        axes = (torch.linspace(-1, 1, count).to(weight) for count in grid.shape[2:])
        down, right = torch.meshgrid(*axes, indexing="ij")
        where = self.where(2 * torch.stack([down, right, down.abs(), right.abs()]))
        which = self.which(places.to(weight.device).clamp(max=PLACES - 1))
        cells = self.cells(grid + where + which[..., None, None])
        tokens = self.across(self.coarse(cells).flatten(2).transpose(1, 2))
        # Each token also holds the gist of its picture, which a shallow language model could not gather.
        gist = self.gist(torch.cat([tokens.mean(1), tokens.amax(1)], dim=1))
        return nn.functional.layer_norm(0.3 * tokens + gist[:, None], (WIDTH,)), cells


class SmallEncoder(nn.Module):
    def __init__(self, text_width: int) -> None:
        super().__init__()
        self.retina = Retina()
        self.projector = nn.Linear(WIDTH, text_width)

    def forward(self, pictures: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        """`places` are the pictures' numbers in their conversations. The retina has a stage of its own."""
        with torch.no_grad():
            features = self.retina(pictures, places)[0]
        return torch.as_tensor(self.projector(features))
