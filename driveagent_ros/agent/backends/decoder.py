"""A VLM's language model, with a cache that can be wound back."""

from typing import Any

import torch
from transformers import DynamicCache

FEW_TOKENS = 2048


class Decoder:
    def __init__(self, model: Any) -> None:
        self._layers = model.get_decoder()
        self._head = model.get_output_embeddings()
        self._cache = DynamicCache()

    def keep(self, length: int) -> None:
        if not length:
            self._cache = DynamicCache()
        elif surplus := self._cache.get_seq_length() - length:
            self._cache.crop(-surplus)

    def read(self, embeddings: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        """Returns the last token's hidden state."""
        output = self._layers(
            inputs_embeds=embeddings[None], position_ids=positions, cache=self._cache, use_cache=True
        )
        return output.last_hidden_state[0, -1]

    def logits(self, hidden: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        tokens = tokens.to(hidden.device)
        if len(tokens) < FEW_TOKENS:
            return self._head.weight[tokens].float() @ hidden.float()
        return self._head(hidden)[tokens]
