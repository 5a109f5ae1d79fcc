"""Linear layers whose weights are laid out once for the CPU's kernels, instead of at every call."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import nn

PackedLinear = Callable[[torch.Tensor], torch.Tensor]
# The gap between float16's smallest numbers.
FLOAT16_STEP = 2.0**-24
TYPICAL_ROWS = 16


@torch.no_grad()
def pack_linear(layers: Sequence[nn.Linear], gelu: bool = False, many_rows: bool = False) -> PackedLinear:
    """Fuses layers that share an input into one matrix product.

    Their outputs are concatenated, and GELU may follow.
    """
    weight, bias = _joined([layer.weight for layer in layers]), None
    if layers[0].bias is not None:
        bias = _joined([layer.bias for layer in layers])
    if weight.device.type == "cpu":
        # Few rows wait for memory, so smaller weights win. Many wait for arithmetic, where oneDNN does.
        for pack in (_onednn,) if many_rows else (_float16, _onednn):
            # Which kernels there are depends on the CPU and on how torch was built.
            with suppress(RuntimeError, AttributeError):
                if product := pack(weight, bias, gelu):
                    product(weight[:1])
                    return product
    return _activated(lambda rows: nn.functional.linear(rows, weight, bias), gelu)


def _activated(product: PackedLinear, gelu: bool) -> PackedLinear:
    return (lambda rows: nn.functional.gelu(product(rows), approximate="tanh")) if gelu else product


def _joined(parts: list[torch.Tensor]) -> torch.Tensor:
    return torch.cat(parts) if len(parts) > 1 else parts[0].detach()


def _float16(weight: torch.Tensor, bias: torch.Tensor | None, gelu: bool) -> PackedLinear | None:
    """Packs weights as float16, with float32 sums.

    It halves the memory traffic, for checkpoints that were saved in 16 bits anyway.
    """
    if weight.dtype != torch.float32 or (weight.half().float() - weight).abs().max() > FLOAT16_STEP:
        return None
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    product = torch.ops.quantized.linear_dynamic_fp16.default
    return _activated(lambda rows: product(rows, packed), gelu)


def _onednn(weight: torch.Tensor, bias: torch.Tensor | None, gelu: bool) -> PackedLinear:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)
    product = torch.ops.mkldnn._linear_pointwise.default
    activation: tuple[str, list[float], str] = ("gelu", [], "tanh") if gelu else ("none", [], "")
    return lambda rows: product(rows, packed, bias, *activation)
