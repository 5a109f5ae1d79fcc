"""Holds a local model to the grammar, token by token."""

import llguidance
import llguidance.hf
import numpy as np
import torch

from driveagent_ros.agent.backend import ModelError
from driveagent_ros.agent.backends.weights import Weights


class Guide:
    def __init__(self, weights: Weights) -> None:
        self._size = weights.model.get_output_embeddings().out_features
        self._vocabulary = llguidance.hf.from_tokenizer(
            weights.tokenizer, max(self._size, len(weights.tokenizer))
        )
        self._compiled: dict[str, llguidance.LLMatcher] = {}

    def start(self, grammar: str) -> None:
        if grammar not in self._compiled:
            self._compiled[grammar] = llguidance.LLMatcher(self._vocabulary, grammar, log_level=0)
        # The same matcher again, since it builds its automaton as it goes.
        self._matcher = self._compiled[grammar]
        self._matcher.reset()
        self.accept([])

    @property
    def finished(self) -> bool:
        return bool(self._matcher.is_accepting())

    def take_forced(self) -> list[int]:
        """Accept the tokens that must come next, and return them."""
        tokens = list(self._matcher.compute_ff_tokens())
        self.accept(tokens)
        return tokens

    def allowed_start(self, tokens: list[int]) -> list[int]:
        """As many of these as may come next."""
        return tokens[: self._matcher.validate_tokens(tokens)]

    def allowed(self) -> torch.Tensor:
        bits = np.unpackbits(np.frombuffer(self._matcher.compute_bitmask(), np.uint8), bitorder="little")
        return torch.from_numpy(np.flatnonzero(bits[: self._size].view(bool)))

    def accept(self, tokens: list[int]) -> None:
        self._matcher.consume_tokens(tokens)
        if self._matcher.is_error():
            reason = self._matcher.get_error().splitlines()[0]
            self._compiled.clear()
            raise ModelError(f"the grammar failed: {reason}")
