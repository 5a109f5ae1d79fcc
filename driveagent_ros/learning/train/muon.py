"""Muon for matrices and AdamW for the rest. PyTorch's own Muon takes no convolution, and works in bfloat16,
which most CPUs only emulate.
"""

from collections.abc import Sequence
from typing import Any

import torch

# Of the iteration that brings a matrix's singular values near 1, from Jordan et al., "Muon" (2024).
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.775, 2.0315), 5
MOMENTUM = 0.9
ADAM_STEP = 0.2
"""The usual size of AdamW's update. Muon's is scaled to it, so that one learning rate serves both."""
THINNEST = 24


class Muon(torch.optim.AdamW):
    def __init__(self, parameters: Sequence[torch.nn.Parameter], *settings: Any, **options: Any) -> None:
        groups: list[dict[str, Any]] = [{"params": []}, {"params": []}]
        for parameter in parameters:
            is_matrix = parameter.dim() > 1 and min(parameter.flatten(1).shape) >= THINNEST
            groups[is_matrix]["params"].append(parameter)
        super().__init__(groups, *settings, **options)

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[1]
        with torch.no_grad():
            for weight in (each for each in group["params"] if each.grad is not None):
                momentum = self.state[weight].setdefault("drift", torch.zeros_like(weight))
                # AdamW counts on a step in each state that it loads.
                self.state[weight].setdefault("step", torch.zeros(()))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonal(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.view_as(weight), alpha=-group["lr"] * ADAM_STEP * max(update.shape) ** 0.5)
                weight.grad = None  # So that AdamW passes it over.
        super().step()


def orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonal(matrix.T).T
    first, third, fifth = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = first * matrix + (third * gram + fifth * gram @ gram) @ matrix
    return matrix
