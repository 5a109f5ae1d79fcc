"""A Llama or Qwen2 decoder in few operations, with a KV cache that can be truncated.

For a small model, transformers' own layers spend as long on copies and calls as on arithmetic.
"""

import math
from typing import Any

import torch
from torch.nn import functional

from driveagent_ros.tools.packed_linear import PackedLinear, pack_linear

# Below this many, picking out their rows costs less than the whole output layer.
FEW_TOKENS = 2048
CACHE_STEP_TOKENS = 1024
# With more queries than this, plain bfloat16 products beat the CPU's fused attention.
MANY_QUERIES = 64
BLOCK_TOKENS = 256


def can_decode(model: Any) -> bool:
    config = model.config.get_text_config()
    return (
        config.model_type in ("llama", "qwen2_vl_text", "qwen2_5_vl_text")
        and config.hidden_act == "silu"
        and not getattr(config, "use_sliding_window", False)
    )


class Decoder:
    """The language model's layers and KV cache.

    It takes the layers out of the model, so that memory holds their weights once.
    """

    def __init__(self, model: Any) -> None:
        text = model.get_decoder()
        self._rotary, self._norm = text.rotary_emb, text.norm
        self._layers = [_Layer(text.layers.pop(0), text.config) for _ in range(len(text.layers))]
        self._head_rows = model.get_output_embeddings().weight
        self._head = pack_linear([model.get_output_embeddings()])
        self._group = text.config.num_attention_heads // text.config.num_key_value_heads
        self.length = 0
        """The KV cache's length in tokens. Lower it to truncate the cache."""

    def read(self, embeddings: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        """Returns each token's hidden state."""
        # Attention's scores take memory by the square of what is read at once.
        blocks = zip(embeddings.split(BLOCK_TOKENS), positions.split(BLOCK_TOKENS, dim=-1), strict=True)
        return torch.cat([self._read(*block) for block in blocks])

    def logits(self, hidden: torch.Tensor) -> "Logits":
        return Logits(hidden, self._head, self._head_rows)

    def _read(self, hidden: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        start, count = self.length, len(hidden)
        cos, sin = (angles[0, :, None] for angles in self._rotary(hidden, positions))
        sin[..., : sin.shape[-1] // 2] *= -1
        mask = None
        if count > 1:
            mask = hidden.new_full((count, start + count), -math.inf).triu(start + 1).repeat(self._group, 1)
        for layer in self._layers:
            hidden = layer(hidden, cos, sin, mask, start)
        self.length += count
        return self._norm(hidden)


class Logits:
    """The logits of several hidden states, computed only when they are asked for."""

    def __init__(self, hidden: torch.Tensor, head: PackedLinear, head_rows: torch.Tensor) -> None:
        self._hidden, self._head, self._head_rows = hidden, head, head_rows
        self._all: torch.Tensor | None = None

    def of(self, index: int, tokens: torch.Tensor) -> torch.Tensor:
        tokens = tokens.to(self._hidden.device)
        if len(tokens) < FEW_TOKENS:
            return self._head_rows[tokens].float() @ self._hidden[index].float()
        if self._all is None:
            # Fetching the weights is most of the cost, so all the states go through together.
            self._all = self._head(self._hidden)
        return self._all[index].index_select(0, tokens).float()


class _Layer:
    def __init__(self, layer: Any, config: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self._heads, self._key_heads = config.num_attention_heads, config.num_key_value_heads
        self._width: int = attention.head_dim
        self._epsilon = config.rms_norm_eps
        self._norm_weights = (
            layer.input_layernorm.weight.detach(),
            layer.post_attention_layernorm.weight.detach(),
        )
        self._qkv_proj = pack_linear([attention.q_proj, attention.k_proj, attention.v_proj])
        self._out_proj = pack_linear([attention.o_proj])
        self._mlp_up = pack_linear([mlp.gate_proj, mlp.up_proj])
        self._mlp_down = pack_linear([mlp.down_proj])
        self._keys = self._values = self._norm_weights[0].new_empty(1, self._key_heads, 0, self._width)

    def __call__(
        self,
        hidden: torch.Tensor,
        cos: torch.Tensor,
        sin: torch.Tensor,
        mask: torch.Tensor | None,
        start: int,
    ) -> torch.Tensor:
        count, heads, width = len(hidden), self._heads, self._width
        projected = self._qkv_proj(self._normalise(hidden, 0)).view(count, -1, width)
        rotated, values = projected.split_with_sizes((heads + self._key_heads, self._key_heads), 1)
        rotated = torch.addcmul(rotated * cos, rotated.roll(width // 2, -1), sin)
        queries, keys = rotated.transpose(0, 1).split_with_sizes((heads, self._key_heads))
        self._store(keys, values.transpose(0, 1), start)
        # Heads that share their keys go in as more queries, so that the cache is not copied for each.
        attended = self._attend(queries.reshape(1, self._key_heads, -1, width), start + count, mask)
        attended = attended.reshape(heads, count, width).transpose(0, 1).reshape(count, -1)
        hidden = self._out_proj(attended).add_(hidden)
        gate, up = self._mlp_up(self._normalise(hidden, 1)).chunk(2, -1)
        return self._mlp_down(functional.silu(gate).mul_(up)).add_(hidden)

    def _normalise(self, hidden: torch.Tensor, which: int) -> torch.Tensor:
        return torch.rms_norm(hidden, hidden.shape[1:], self._norm_weights[which], self._epsilon)

    def _store(self, keys: torch.Tensor, values: torch.Tensor, start: int) -> None:
        count = keys.shape[1]
        if start + count > self._keys.shape[2]:
            more = (0, 0, 0, CACHE_STEP_TOKENS)
            self._keys, self._values = functional.pad(self._keys, more), functional.pad(self._values, more)
        self._keys.narrow(2, start, count).copy_(keys)
        self._values.narrow(2, start, count).copy_(values)

    def _attend(self, queries: torch.Tensor, end: int, mask: torch.Tensor | None) -> torch.Tensor:
        keys, values = self._keys.narrow(2, 0, end), self._values.narrow(2, 0, end)
        if mask is not None and len(mask) > MANY_QUERIES and keys.is_cpu and keys.dtype == torch.bfloat16:
            return ((queries * self._width**-0.5) @ keys.mT).add_(mask).softmax(-1) @ values
        return functional.scaled_dot_product_attention(queries, keys, values, mask)
