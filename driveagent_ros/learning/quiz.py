"""Questions about a scene that are put to the small encoder directly. The heads that ask are not saved.

The language model costs twenty times what the encoder does, so the encoder learns to see without it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, get_args

import torch
from torch import nn
from torch.nn import functional

from driveagent_ros.agent.backends.small_encoder import CELLS, WIDTH, SmallEncoder
from driveagent_ros.core.actions import STEPS, Direction, Speed
from driveagent_ros.core.messages import Manoeuvre, Tick
from driveagent_ros.learning import scenes
from driveagent_ros.learning.grounding import CHANNELS, grounding_loss
from driveagent_ros.learning.samples import Sample

MANOEUVRES = get_args(Manoeuvre)
SITUATION_SIZE = 7 + len(MANOEUVRES) + len(Direction)
STEP_WEIGHTS = (1.0, 0.2, 0.1, 0.1)


class Paper(NamedTuple):
    """The questions on some samples, with their answers."""

    stacks: list[torch.Tensor]
    """Each one's front view, and each one's other views."""
    marks: torch.Tensor
    told: torch.Tensor
    """By sample and subject: whether it is told of, and its log distance or NaN."""
    needs_tool: torch.Tensor
    owners: torch.Tensor
    """For each plan, its sample."""
    situations: torch.Tensor
    plans: torch.Tensor
    """By plan and step: the numbers of speed and direction."""

    @classmethod
    def of(cls, samples: Sequence[Sample], stacks: list[torch.Tensor], marks: torch.Tensor) -> "Paper":
        asked = [(n, sample, answer) for n, sample in enumerate(samples) for answer in sample.answers]
        speeds, directions = list(Speed), list(Direction)
        return cls(
            stacks,
            marks,
            torch.tensor([_told(sample) for sample in samples]),
            torch.tensor([float(sample.need != "none") for sample in samples]),
            torch.tensor([number for number, _, _ in asked]),
            torch.tensor([_situation(sample.tick, answer.speed_mps) for _, sample, answer in asked]),
            torch.tensor(
                [
                    [(speeds.index(step.speed), directions.index(step.direction)) for step in answer.plan]
                    for _, _, answer in asked
                ]
            ),
        )


def _told(sample: Sample) -> list[tuple[float, float]]:
    found = {
        subject: math.nan if distance_m is None else math.log((distance_m + 4) / 20)
        for answer in sample.answers
        for subject, distance_m in scenes.told(answer.trace.description).items()
    }
    return [(float(subject in found), found.get(subject, math.nan)) for subject in scenes.SUBJECTS]


def _situation(tick: Tick, speed_mps: float) -> list[float]:
    """What the prompt says in words."""
    way, limit_mps = tick.navigation, tick.ego.speed_limit_mps
    return [
        *(speed_mps / 3 - 1.5, 2 * math.exp(-speed_mps), min(limit_mps - speed_mps, 4) / 2, limit_mps / 10),
        *(2 * math.exp(-(way.turn_in_m or 200) / 30), way.in_junction, way.lanes_left_of_route),
        *(tick.manoeuvre == manoeuvre for manoeuvre in MANOEUVRES),
        *(way.turn == direction for direction in Direction),
    ]


class Quiz(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scene = nn.Linear(2 * WIDTH, 2 * len(scenes.SUBJECTS) + 1)
        nn.init.constant_(self.scene.bias[: len(scenes.SUBJECTS)], -2.5)
        self.view, self.situation = nn.Linear(2 * WIDTH, WIDTH), nn.Linear(SITUATION_SIZE, WIDTH)
        self.plan = nn.Sequential(
            nn.SiLU(),
            nn.Linear(WIDTH, WIDTH),
            nn.SiLU(),
            nn.Linear(WIDTH, STEPS * (len(Speed) + len(Direction))),
        )

    def forward(self, encoder: SmallEncoder, paper: Paper) -> dict[str, torch.Tensor]:
        (fronts, others), count = paper.stacks, len(paper.told)
        places = torch.zeros(count, dtype=torch.long), torch.arange(1, len(others) // count + 1).repeat(count)
        seen = [encoder.retinas["sharp"](fronts, places[0]), encoder.retinas["glance"](others, places[1])]
        # Plain means, since that is what one head of attention can take.
        scene = torch.cat([tokens.reshape(count, -1, WIDTH).mean(1) for tokens, _ in seen], dim=1)
        squares = [grid.unfold(2, CELLS, CELLS).unfold(3, CELLS, CELLS).movedim(1, -1) for _, grid in seen]
        marks = torch.cat([each.reshape(-1, CELLS**2, CHANNELS) for each in squares])
        return {
            "grounding loss": grounding_loss(marks, paper.marks),
            "scene loss": self._scene_loss(scene, paper),
            "plan loss": self._plan_loss(scene, paper),
        }

    def _scene_loss(self, scene: torch.Tensor, paper: Paper) -> torch.Tensor:
        there, far, need = self.scene(scene).float().split(len(scenes.SUBJECTS), dim=1)
        is_there, distances = paper.told.unbind(-1)
        wanted = torch.cat([is_there, paper.needs_tool[:, None]], dim=1)
        misses = functional.binary_cross_entropy_with_logits(
            torch.cat([there, need], dim=1), wanted, reduction="sum"
        )
        off = functional.smooth_l1_loss(far, distances.nan_to_num(), reduction="none", beta=0.1)
        return (misses + 2 * (off * ~distances.isnan()).sum()) / len(scene)

    def _plan_loss(self, scene: torch.Tensor, paper: Paper) -> torch.Tensor:
        hidden = self.view(scene)[paper.owners] + self.situation(paper.situations)
        parts = self.plan(hidden).float().view(len(hidden), -1, STEPS).split([len(Speed), len(Direction)], 1)
        errors = [
            functional.cross_entropy(odds, wanted, reduction="none")
            for odds, wanted in zip(parts, paper.plans.unbind(-1), strict=True)
        ]
        return ((errors[0] + errors[1]) @ scene.new_tensor(STEP_WEIGHTS, dtype=torch.float32)).mean()
