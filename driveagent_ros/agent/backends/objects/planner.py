"""Relates the detected objects to each other, to a tool's picture and to the ego's state.

A language model of two layers can put a decision into words, but cannot learn to make one on a CPU.
"""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from driveagent_ros.agent import state_features
from driveagent_ros.agent.backends.objects.detector import (
    BODIES,
    IMAGE,
    LINE_OFFSET_M,
    OBJECT,
    USUAL_RANGE_M,
    USUAL_SPEED_MPS,
    columns,
    perceptron,
)
from driveagent_ros.agent.backends.objects.geometry import KINDS
from driveagent_ros.core.actions import STEPS, Direction, Speed
from driveagent_ros.core.vehicle import HALF_LENGTH_M

WIDTH, SCENE_WIDTH, LAYERS = 96, 192, 2
KEPT, KEPT_OF_TOOL, LEAST_CONFIDENCE = 18, 8, 0.12
# The choices that the planner makes. `learning.train.planning` says what each option means.
CHOICES = columns(
    **{f"speed_{step}": len(Speed) for step in range(STEPS)},
    **{f"direction_{step}": len(Direction) for step in range(STEPS)},
    **{"reason": 20, "binds": 2, "signal": 5, "signal_m": 13},
    **{"role": 6, "noun": 4, "side": 4, "moves": 2, "distance_m": 13},
    **{"needs_tool": 2, "need": 8, "tool": len(KINDS), "view": 6, "across": 5, "down": 5},
)
CHOICES_WIDTH = CHOICES["down"].stop


class Objects(NamedTuple):
    """The objects of each scene, before the ego's speed is taken into account."""

    rows: torch.Tensor
    """`OBJECT` rows: those kept of the first look, and then those of the tool's picture."""
    origins: torch.Tensor
    """Each row's number among the scene's objects, counting image by image."""
    is_there: torch.Tensor
    features: torch.Tensor
    speeds: torch.Tensor
    """Estimates, in `USUAL_SPEED_MPS`."""
    whole: torch.Tensor


class Decision(NamedTuple):
    logits: torch.Tensor
    """Of the `CHOICES`."""
    gain: torch.Tensor
    """How much a tool is expected to help."""
    binds: torch.Tensor
    """For each object, the logit that it decides the plan's first step."""
    features: torch.Tensor


class Planner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = perceptron(OBJECT["box"].start + 8 + len(KINDS) + 2, WIDTH, WIDTH)
        self.pairs, self.matched = perceptron(12 + len(KINDS), 48, 1 + 32), nn.Linear(32 + 1, WIDTH)
        self.scene = nn.Linear(IMAGE["bend"].stop + len(KINDS) + 2, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0.0, batch_first=True, norm_first=True)
        self.relate = nn.TransformerEncoder(layer, LAYERS, nn.LayerNorm(WIDTH), enable_nested_tensor=False)
        self.speed = nn.Linear(WIDTH, 1)
        self.state, self.motion = perceptron(state_features.SIZE, WIDTH, WIDTH), nn.Linear(10, WIDTH)
        self.weigh = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH + 1))
        self.sum_up = nn.Sequential(
            nn.Dropout(0.1), perceptron(4 * WIDTH, SCENE_WIDTH, SCENE_WIDTH), nn.SiLU()
        )
        self.choose = nn.Linear(SCENE_WIDTH, CHOICES_WIDTH + 1)

    def read(self, views: torch.Tensor, picture: torch.Tensor) -> Objects:
        """Takes the detector's rows for each scene's first look, and for a tool's picture or else zeros."""
        count = views.shape[1] * (views.shape[2] - 1)
        rows = torch.cat([views[:, :, 1:].flatten(1, 2), picture[:, 1 : 1 + KEPT_OF_TOOL]], dim=1)
        sources = torch.cat([views[:, :, 0], picture[:, :1]], dim=1)[
            ..., IMAGE["kind"].start : IMAGE["facing"].stop
        ]
        of_tool = torch.arange(count, rows.shape[1], device=rows.device).expand(len(rows), -1)
        origins = torch.cat([_priorities(rows[:, :count]).topk(min(KEPT, count)).indices, of_tool], dim=1)
        scenes = torch.arange(len(rows), device=rows.device)[:, None]
        rows, source = rows[scenes, origins], sources[scenes, origins // (views.shape[2] - 1)]
        is_there = rows[..., 0] > LEAST_CONFIDENCE
        features = self.embed(torch.cat([_scaled(rows), source], dim=-1))
        first, later = slice(-KEPT_OF_TOOL), slice(-KEPT_OF_TOOL, None)
        news = self._news(
            rows[:, first], source[:, first], rows[:, later], is_there[:, later], sources[:, -1:]
        )
        features = features + functional.pad(news, (0, 0, 0, KEPT_OF_TOOL))
        # The lanes are read from the view that faces most nearly ahead.
        lanes = views[scenes[:, 0], views[:, :, 0, IMAGE["facing"].start].argmax(1), 0, : IMAGE["bend"].stop]
        whole = self.scene(torch.cat([lanes, sources[:, -1]], dim=-1))
        related = self.relate(
            torch.cat([whole[:, None], features], dim=1),
            src_key_padding_mask=functional.pad(~is_there, (1, 0)),
        )
        return Objects(
            rows, origins, is_there, related[:, 1:], self.speed(related[:, 1:])[..., 0], related[:, 0]
        )

    def _news(
        self,
        first: torch.Tensor,
        source: torch.Tensor,
        later: torch.Tensor,
        is_there: torch.Tensor,
        tool: torch.Tensor,
    ) -> torch.Tensor:
        """What the tool's picture adds to each object of the first look, such as how far it has moved."""
        one, other = first[:, :, None], later[:, None]
        place_m, heading = _complex(one, "place_m"), _complex(one, "heading")
        moved_m = place_m - _complex(other, "place_m")
        along_m, outward = moved_m * heading.conj(), moved_m / (place_m + 1e-3)
        line = one[..., OBJECT["line"].start] - other[..., OBJECT["line"].start]
        alike = (one[..., OBJECT["classes"]] * other[..., OBJECT["classes"]]).sum(-1)
        is_its_view = (source[..., -2:] * tool[..., -2:]).sum(-1, keepdim=True) > 0.95
        fields = (
            *(
                along_m.real / 8,
                along_m.imag / 3,
                (along_m.real / 2).tanh(),
                5 * outward.real,
                10 * outward.imag,
            ),
            *((heading * _complex(other, "heading").conj()).real, 5 * line, alike, other[..., 0]),
            *(
                one[..., OBJECT["size"].start] - other[..., OBJECT["size"].start],
                place_m.abs() / 30,
                is_its_view,
            ),
            *tool[..., None, : len(KINDS)].unbind(-1),
        )
        pairs = torch.stack([each.float().expand_as(line) for each in fields], dim=-1).clamp(-4, 4)
        scores, values = self.pairs(pairs).split([1, 32], dim=-1)
        scores = scores[..., 0] - moved_m.abs() / 5 + 4 * alike
        # The last column stands for no match.
        shares = functional.pad(scores.masked_fill(~is_there[:, None], -torch.inf), (0, 1)).softmax(-1)
        matched = (shares[..., :-1, None] * values).sum(2)
        return torch.as_tensor(self.matched(torch.cat([matched, shares[..., -1:] * is_its_view], dim=-1)))

    def decide(self, objects: Objects, states: torch.Tensor) -> Decision:
        """`objects` has a scene for each of the ego's states."""
        state, is_absent = self.state(states), ~objects.is_there[..., None]
        motion = _motion(objects.rows, objects.speeds.detach(), state_features.speed_mps(states))
        weighed, binds = self.weigh(objects.features + state[:, None] + self.motion(motion)).split(
            WIDTH, dim=-1
        )
        # One object is enough to stop for, however many others there are.
        worst = weighed.masked_fill(is_absent, 0).amax(1)
        shares = functional.pad(binds.masked_fill(is_absent, -torch.inf), (0, 0, 0, 1), value=-3).softmax(1)
        cause = (shares[:, :-1] * (weighed + objects.features)).sum(1)
        features = self.sum_up(torch.cat([worst, cause, objects.whole, state], dim=-1))
        logits, gain = self.choose(features).split(CHOICES_WIDTH, dim=-1)
        return Decision(logits, gain[:, 0], binds[..., 0], features)


def _complex(rows: torch.Tensor, name: str) -> torch.Tensor:
    return torch.complex(*rows[..., OBJECT[name]].unbind(-1))


def _priorities(rows: torch.Tensor) -> torch.Tensor:
    """Near things come first, and those that have a role or are signals."""
    is_signal = rows[..., OBJECT["classes"]][..., len(BODIES) :].sum(-1)
    weight = (
        1 + 2 * is_signal + 3 * rows[..., OBJECT["roles"]].amax(-1) + (rows[..., OBJECT["place_m"].start] > 0)
    )
    return rows[..., 0].clamp(max=0.4) * weight / (1 + _complex(rows, "place_m").abs() / 30)


def _scaled(rows: torch.Tensor) -> torch.Tensor:
    """Returns the rows with values of about 1, and the place at several scales."""
    place_m, lane = _complex(rows, "place_m"), rows[..., OBJECT["lane"].start]
    x_m, y_m, range_m = place_m.real, place_m.imag, place_m.abs() + 1
    fields = (
        *(x_m / 30, (y_m / 15).clamp(-3, 3), (x_m / 8).tanh(), 2 * (y_m / 4).tanh(), (range_m / 20).log()),
        *(x_m / range_m, y_m / range_m, 2 * (-2 * lane**2).exp(), 2 * (-((y_m / 2.5) ** 2)).exp()),
        2 * rows[..., 0],
    )
    others = rows[..., : OBJECT["place_m"].start], rows[..., OBJECT["place_m"].stop : OBJECT["box"].start]
    return torch.cat([*others, torch.stack(fields, dim=-1)], dim=-1)


def _motion(rows: torch.Tensor, speeds: torch.Tensor, ego_mps: torch.Tensor) -> torch.Tensor:
    """Braking distances and times to meet, which a small network would be slow to learn from the places."""
    place_m, ego_mps = _complex(rows, "place_m"), ego_mps[:, None]
    velocity_mps = _complex(rows, "heading") * USUAL_SPEED_MPS * speeds.clamp(min=0)
    relative_mps = velocity_mps - ego_mps
    is_signal = rows[..., OBJECT["classes"]][..., len(BODIES) :].sum(-1) > 0.5
    line_m = rows[..., OBJECT["line"].start].clamp(-3, 3).exp() * USUAL_RANGE_M - LINE_OFFSET_M
    half_length_m = rows[..., OBJECT["size"].start].clamp(max=3).exp() / 2
    gap_m = torch.where(is_signal, line_m, place_m.real.abs() - HALF_LENGTH_M - half_length_m).clamp(min=0.3)
    closing_mps = torch.where(is_signal, ego_mps, -relative_mps.real * place_m.real.sign())
    nearest_s = (-(place_m * relative_mps.conj()).real / (relative_mps.abs() ** 2 + 0.1)).clamp(0, 8)
    crossing_s = (-place_m.imag * velocity_mps.imag / (velocity_mps.imag**2 + 0.1)).clamp(-2, 8)
    fields = (
        *(closing_mps * closing_mps.abs() / (4 * gap_m), ego_mps**2 / (4 * gap_m), gap_m / (3 * ego_mps + 3)),
        *(gap_m.log() - 2, closing_mps / 6, nearest_s / 3, (place_m + relative_mps * nearest_s).abs() / 6),
        *(
            crossing_s / 3,
            (place_m.real + relative_mps.real * crossing_s) / 12,
            2 * (-2 * speeds.abs()).exp(),
        ),
    )
    return torch.stack(fields, dim=-1).clamp(-3, 3)
