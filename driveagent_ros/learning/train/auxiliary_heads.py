"""Auxiliary heads that pretrain the small encoder.

They are not saved with the adapter. The language model costs twenty times what the encoder does, so the
encoder is trained without it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from driveagent_ros.agent.backends.small_encoder import CELLS, WIDTH, SmallEncoder
from driveagent_ros.agent.state_features import state_features_of
from driveagent_ros.core.actions import STEPS, Direction, Speed
from driveagent_ros.learning.data import rule_traces
from driveagent_ros.learning.data.samples import Answer, Sample
from driveagent_ros.learning.train.grounding import CHANNELS, grounding_loss

STEP_WEIGHTS = (1.0, 0.2, 0.1, 0.1)


class AuxiliaryTargets(NamedTuple):
    """A batch of images, with the auxiliary heads' targets."""

    stacks: list[torch.Tensor]
    """Two stacks of images: the front views, and the other views."""
    marks: torch.Tensor
    told: torch.Tensor
    """By plan and subject: whether the description names it, and its log distance or NaN."""
    needs_tool: torch.Tensor
    owners: torch.Tensor
    """The index of each plan's sample."""
    states: torch.Tensor
    plans: torch.Tensor
    """By plan and step: the numbers of speed and direction."""
    weights: torch.Tensor

    @classmethod
    def of(
        cls, samples: Sequence[Sample], stacks: list[torch.Tensor], marks: torch.Tensor, caution: float
    ) -> "AuxiliaryTargets":
        asked = [(n, sample, answer) for n, sample in enumerate(samples) for answer in sample.answers]
        speeds, directions = list(Speed), list(Direction)
        return cls(
            stacks,
            marks,
            torch.tensor([_told(answer) for _, _, answer in asked]),
            torch.tensor([float(sample.need != "none") for sample in samples]),
            torch.tensor([number for number, _, _ in asked]),
            torch.tensor(
                [state_features_of(sample.tick.at_speed(answer.speed_mps)) for _, sample, answer in asked]
            ),
            torch.tensor(
                [
                    [(speeds.index(step.speed), directions.index(step.direction)) for step in answer.plan]
                    for _, _, answer in asked
                ]
            ),
            torch.tensor([answer.weight(caution) for _, _, answer in asked]),
        )


def _told(answer: Answer) -> list[tuple[float, float]]:
    found = {
        subject: math.nan if distance_m is None else math.log((distance_m + 4) / 20)
        for subject, distance_m in rule_traces.subjects(answer).items()
    }
    return [(float(subject in found), found.get(subject, math.nan)) for subject in rule_traces.SUBJECTS]


class AuxiliaryHeads(nn.Module):
    """Predicts the scene and the plan.

    The heads are linear, on means of tokens, since that is what a shallow language model can take in.
    """

    def __init__(self) -> None:
        super().__init__()
        self.scene = nn.Linear(WIDTH, 2 * len(rule_traces.SUBJECTS) + 1)
        nn.init.constant_(self.scene.bias[: len(rule_traces.SUBJECTS)], -2.5)
        self.plan = nn.Linear(WIDTH, STEPS * (len(Speed) + len(Direction)))

    def forward(self, encoder: SmallEncoder, targets: AuxiliaryTargets) -> dict[str, torch.Tensor]:
        fronts, others = targets.stacks
        count, sides = len(fronts), len(others) // len(fronts)
        image_numbers = torch.zeros(count, dtype=torch.long), torch.arange(1, sides + 1).repeat(count)
        seen = [
            encoder.retinas["sharp"](fronts, image_numbers[0]),
            encoder.retinas["glance"](others, image_numbers[1]),
        ]
        squares = [grid.unfold(2, CELLS, CELLS).unfold(3, CELLS, CELLS).movedim(1, -1) for _, grid in seen]
        marks = torch.cat([each.reshape(-1, CELLS**2, CHANNELS) for each in squares])
        # An image's tokens differ little, so their mean stands in for them.
        views = torch.cat([tokens.mean(1).unflatten(0, (count, -1)) for tokens, _ in seen], dim=1)
        features = encoder.features(views[targets.owners], targets.states[:, None])
        scene = features[:, 0] + features[:, 1:].mean(1)
        return {
            "grounding loss": grounding_loss(marks, targets.marks),
            "scene loss": self._scene_loss(scene, targets),
            "plan loss": self._plan_loss(scene, targets),
        }

    def _scene_loss(self, scene: torch.Tensor, targets: AuxiliaryTargets) -> torch.Tensor:
        there, far, need = self.scene(scene).float().split(len(rule_traces.SUBJECTS), dim=1)
        is_there, distances = targets.told.unbind(-1)
        wanted = torch.cat([is_there, targets.needs_tool[targets.owners, None]], dim=1)
        misses = functional.binary_cross_entropy_with_logits(
            torch.cat([there, need], dim=1), wanted, reduction="sum"
        )
        off = functional.smooth_l1_loss(far, distances.nan_to_num(), reduction="none", beta=0.1)
        return (misses + 2 * (off * ~distances.isnan()).sum()) / len(scene)

    def _plan_loss(self, scene: torch.Tensor, targets: AuxiliaryTargets) -> torch.Tensor:
        parts = self.plan(scene).float().view(len(scene), -1, STEPS).split([len(Speed), len(Direction)], 1)
        errors = [
            functional.cross_entropy(logits, wanted, reduction="none")
            for logits, wanted in zip(parts, targets.plans.unbind(-1), strict=True)
        ]
        return (
            (errors[0] + errors[1]) @ scene.new_tensor(STEP_WEIGHTS, dtype=torch.float32) * targets.weights
        ).mean()
