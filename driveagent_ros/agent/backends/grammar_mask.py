"""Grammar-constrained decoding for a local model, with llguidance."""

import copy

import llguidance
import llguidance.hf
import numpy as np
import torch

from driveagent_ros.agent.backend import ModelError
from driveagent_ros.agent.backends.weights import Weights

# How llguidance starts the spelling of a control token.
SPECIAL_MARK = b"\xff"
# Where the grammar allows this share of the vocabulary, the text is free.
FREE_TEXT_SHARE = 0.05


class GrammarMask:
    """Follows one answer, and says which tokens the grammar allows next."""

    def __init__(self, weights: Weights) -> None:
        self._size = weights.model.get_output_embeddings().out_features
        self._vocabulary = _vocabulary(weights, max(self._size, len(weights.tokenizer)))
        self._compiled: dict[str, llguidance.LLMatcher] = {}
        self._words = np.array(weights.words, int)

    def fork(self) -> "GrammarMask":
        """Returns a mask for another answer. It shares the vocabulary, which takes a second to build."""
        fork = copy.copy(self)
        fork._compiled = {}
        return fork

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
        """Returns the longest prefix of `tokens` that the grammar allows next."""
        return tokens[: self._matcher.validate_tokens(tokens)]

    def allowed(self) -> torch.Tensor:
        bits = np.unpackbits(np.frombuffer(self._matcher.compute_bitmask(), np.uint8), bitorder="little")
        is_allowed = bits[: self._size].view(bool)
        known = self._words[is_allowed[self._words]]
        if len(known) and np.count_nonzero(is_allowed) > FREE_TEXT_SHARE * self._size:
            return torch.from_numpy(known)
        return torch.from_numpy(np.flatnonzero(is_allowed))

    def accept(self, tokens: list[int]) -> None:
        self._matcher.consume_tokens(tokens)
        if self._matcher.is_error():
            reason = self._matcher.get_error().splitlines()[0]
            self._compiled.clear()
            raise ModelError(f"the grammar failed: {reason}")


def _vocabulary(weights: Weights, size: int) -> llguidance.LLTokenizer:
    vocabulary = llguidance.hf.from_tokenizer(weights.tokenizer, size)
    added = weights.tokenizer.added_tokens_decoder
    words = {number: token.content for number, token in added.items() if number not in weights.control_tokens}
    if not any(vocabulary.is_special_token(number) for number in words):
        return vocabulary
    # llguidance takes any added token in angle brackets for a control token, which no grammar's text matches.
    spellings = [
        words[number].encode()
        if number in words
        else SPECIAL_MARK * vocabulary.is_special_token(number) + vocabulary.decode_bytes([number])
        for number in range(size)
    ]
    patched = _PatchedVocabulary(spellings, vocabulary)
    return llguidance.LLTokenizer(llguidance.TokenizerWrapper(patched))


class _PatchedVocabulary:
    bos_token_id = None

    def __init__(self, tokens: list[bytes], original: llguidance.LLTokenizer) -> None:
        self.tokens = tokens
        self.eos_token_id = original.eos_token
        self._original = original

    def __call__(self, text: bytes) -> list[int]:
        return self._original.tokenize_bytes(text)
