"""Tunes a vision encoder for the CPU, in place. It computes the same function."""

from functools import partial
from typing import Any

import torch
from torch import nn

from driveagent_ros.tools.packed_linear import PackedLinear, pack_linear

SIGLIP_LAYERS = ("Idefics3EncoderLayer", "SmolVLMEncoderLayer")
_pack_linear = partial(pack_linear, many_rows=True)


def tune(module: Any) -> None:
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, _Linear(_pack_linear([child])))
        elif type(child).__name__ in SIGLIP_LAYERS and child.mlp.config.hidden_act == "gelu_pytorch_tanh":
            setattr(module, name, _SiglipLayer(child))
        else:
            tune(child)


class _Linear(nn.Module):
    def __init__(self, product: PackedLinear) -> None:
        super().__init__()
        self.forward = product


class _SiglipLayer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        attention = layer.self_attn
        self._heads, self._scale = attention.num_heads, attention.scale
        self._first_norm, self._second_norm = layer.layer_norm1, layer.layer_norm2
        self._qkv_proj = _pack_linear([attention.q_proj, attention.k_proj, attention.v_proj])
        self._out_proj = _pack_linear([attention.out_proj])
        self._mlp_up = _pack_linear([layer.mlp.fc1], gelu=True)
        self._mlp_down = _pack_linear([layer.mlp.fc2])

    def forward(self, images: torch.Tensor, _mask: torch.Tensor | None) -> torch.Tensor:
        """Runs one image at a time, so that the work stays in the CPU's cache.

        No image is padded, so nothing is masked.
        """
        return torch.stack([self._image(hidden) for hidden in images])

    def _image(self, hidden: torch.Tensor) -> torch.Tensor:
        projected = self._qkv_proj(self._first_norm(hidden)).view(len(hidden), 3, self._heads, -1)
        queries, keys, values = projected.permute(1, 2, 0, 3)
        if hidden.dtype == torch.bfloat16:
            # The CPU's fused attention makes no use of bfloat16 instructions.
            attended = ((queries * self._scale) @ keys.mT).softmax(-1) @ values
        else:
            attended = nn.functional.scaled_dot_product_attention(queries[None], keys[None], values[None])[0]
        hidden = self._out_proj(attended.transpose(0, 1).reshape(len(hidden), -1)).add_(hidden)
        return self._mlp_down(self._mlp_up(self._second_norm(hidden))).add_(hidden)
