"""The optimiser that the recipe for CPUs uses."""

import copy

import pytest
import torch

from driveagent_ros.learning.train.muon import ADAM_STEP, Muon, orthogonal

RATE = 0.01


@pytest.mark.parametrize("shape", [(24, 96), (96, 24)])
def test_a_matrix_keeps_its_directions_and_loses_their_sizes(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.manual_seed(0)), full_matrices=False)
    sizes = left.T @ orthogonal(left @ torch.logspace(0, 1.5, 24).diag() @ right) @ right.T
    assert 0.65 < sizes.diag().min() < sizes.diag().max() < 1.25
    assert (sizes - sizes.diag().diag()).abs().max() < 1e-3


def test_a_convolution_moves_as_far_as_under_adamw_and_a_bias_just_as_under_it():
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(8, 32, 3)
    before, twin = copy.deepcopy(layer), copy.deepcopy(layer)
    for own, other in zip(layer.parameters(), twin.parameters(), strict=True):
        own.grad = 100 * torch.randn_like(own)
        other.grad = own.grad.clone()
    Muon(list(layer.parameters()), RATE, weight_decay=0).step()
    torch.optim.AdamW(twin.parameters(), RATE, weight_decay=0).step()
    move = (layer.weight - before.weight).detach()
    assert move.square().mean().sqrt() == pytest.approx(ADAM_STEP * RATE, rel=0.25)
    assert (move * twin.weight.grad).sum() < 0
    assert torch.equal(layer.bias, twin.bias)
