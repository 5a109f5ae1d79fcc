"""Turns a conversation's images and the ego's state into the language model's image tokens."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from driveagent_ros.agent.backends.objects.detector import IMAGE, Detector
from driveagent_ros.agent.backends.objects.geometry import KINDS, Geometry
from driveagent_ros.agent.backends.objects.planner import CHOICES, CHOICES_WIDTH, SCENE_WIDTH, Planner

TOKENS_PER_IMAGE = 2
FIRST_LOOK = IMAGE["kind"].start + KINDS.index("first look")
# Lower log-probabilities say nothing more.
LEAST_LOG = -6.0


class ObjectEncoder(nn.Module):
    """Only its convolutions follow the model's precision, since 16 bits are too few for places."""

    def __init__(self, text_width: int) -> None:
        super().__init__()
        self.detector, self.planner = Detector(), Planner()
        # A tool's picture has its own, so that the language model can tell what is newer.
        width = 2 * CHOICES_WIDTH + 1 + SCENE_WIDTH
        self.projectors = nn.ModuleList(nn.Linear(width, TOKENS_PER_IMAGE * text_width) for _ in range(2))

    @torch.no_grad()
    def forward(
        self, images: torch.Tensor, geometry_rows: torch.Tensor, precision: torch.dtype
    ) -> torch.Tensor:
        """Returns the detector's rows for RGB images of one size."""
        device = self.projectors[0].get_parameter("weight").device
        with torch.autocast(device.type, precision, enabled=precision != torch.float32):
            return self.detector.detect(images.to(device), Geometry.of(geometry_rows.to(device)))

    def tokens(self, conversations: Sequence[torch.Tensor], states: torch.Tensor) -> torch.Tensor:
        """Takes the detector's rows for each conversation's images, and returns all their tokens in turn.

        A view's tokens hold the whole first look, and those of a tool's picture hold that picture too.
        """
        views, pictures, owners, counts = [], [], [], []
        for number, images in enumerate(conversations):
            is_first = images[:, 0, FIRST_LOOK] > 0
            first, none = images[is_first], torch.zeros_like(images[:1])
            for picture in (none[0], *images[~is_first]):
                views.append(first if len(first) else none)
                pictures.append(picture)
                owners.append(number)
            counts += [len(first), *[1] * (len(images) - len(first))]
        picture, device = torch.stack(pictures), pictures[0].device
        with torch.autocast(device.type, enabled=False):
            code = self._code(
                nn.utils.rnn.pad_sequence(views, batch_first=True), picture, states.to(device)[owners]
            )
            of_views, of_tool = (projector(code) for projector in self.projectors)
        made = torch.where(picture[:, 0].any(1, keepdim=True), of_tool, of_views)
        made = made.repeat_interleave(torch.tensor(counts, device=device), dim=0)
        return made.unflatten(1, (TOKENS_PER_IMAGE, -1)).flatten(0, 1)

    @torch.no_grad()
    def _code(self, views: torch.Tensor, picture: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        """The planner learns in a stage of its own. Its choices come in a form that is easy to read."""
        decision = self.planner.eval().decide(self.planner.read(views, picture), states)
        logs = torch.cat([decision.logits[:, each].log_softmax(1) for each in CHOICES.values()], dim=1)
        features = functional.layer_norm(decision.features, (SCENE_WIDTH,))
        parts = 3 * logs.exp(), logs.clamp(min=LEAST_LOG) / 6 + 0.5, 3 * decision.gain[:, None], features / 8
        return torch.cat(parts, dim=1)
