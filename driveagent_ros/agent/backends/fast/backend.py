"""The fast back end for well-known model families.

It reuses the KV cache, decodes speculatively, and does not sample tokens that the grammar forces.
"""

import hashlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch

from driveagent_ros.agent.backend import Backend, Request, Turn, as_model_error
from driveagent_ros.agent.backends.fast import vision_encoder
from driveagent_ros.agent.backends.fast.decoder import Decoder
from driveagent_ros.agent.backends.fast.image_tokens import family_of
from driveagent_ros.agent.backends.fast.speculative import NgramDrafter
from driveagent_ros.agent.backends.grammar_mask import GrammarMask
from driveagent_ros.agent.backends.weights import Weights
from driveagent_ros.agent.state_features import UNKNOWN, StateFeatures
from driveagent_ros.core.image_source import source_of
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.core.settings import PolicySettings


class PromptChunk(NamedTuple):
    """A part of a prompt that is prefilled in one pass."""

    ids: list[int]
    image_digests: list[bytes]
    """Hashes of its images.

    Images of one size have the same tokens, so tokens alone cannot say what the cache holds.
    """
    state_features: StateFeatures


class CachedBackend(Backend):
    """A local back end with a prefix cache.

    It takes the model apart, so these weights serve nothing else afterwards.
    """

    def __init__(self, weights: Weights, settings: PolicySettings) -> None:
        super().__init__(weights.name, settings)
        self._weights = weights
        self._model = weights.model
        self._family = family_of(weights)
        self._grammar_mask = GrammarMask(weights)
        self._decoder = Decoder(weights.model)
        if self._model.device.type == "cpu":
            vision_encoder.tune(self._model.get_encoder("image"))
        self._chunks: list[PromptChunk] = []
        """The chunks that the decoder's KV cache starts with."""
        self._features: list[torch.Tensor] = []
        """Those of their images."""

    def fit(self, size_px: tuple[int, int], high_res: bool) -> tuple[int, int]:
        return self._family.fit(size_px, high_res)

    @as_model_error()
    @torch.inference_mode()
    def reply(self, request: Request) -> str:
        with request.stopwatch.part("prompt"):
            ids = self._family.tokenise(request.turns)
            positions = self._family.positions(ids, request.pictures)
            ends = self._chunk_ends(request.turns, ids)
        self._read_prompt(request, ids, positions, ends)
        with request.stopwatch.part("decode"):
            answer = self._answer(request, ids, positions[..., -1:])
        request.usage.add({"prompt": len(ids), "completion": len(answer)}, not self._grammar_mask.finished)
        return self._weights.text(answer)

    def _chunk_ends(self, turns: Sequence[Turn], ids: list[int]) -> list[int]:
        """Splits the prompt before the first image, and one token before each answer.

        Rounding depends on what is read together, so the splits depend on the request alone. For the same
        reason an earlier answer is read again, in one pass with the tool's result.
        """
        ends = {len(ids) - 1}
        if self._family.image_token_id in ids:
            ends.add(ids.index(self._family.image_token_id))
        for index, turn in enumerate(turns):
            if index and turn.role == "assistant":
                ends.add(_shared_length(self._family.tokenise(turns[:index])[:-1], ids))
        return sorted(ends - {0})

    def _read_prompt(
        self, request: Request, ids: list[int], positions: torch.Tensor, ends: list[int]
    ) -> None:
        stopwatch, unread = request.stopwatch, request.pictures
        for index, (start, end) in enumerate(itertools.pairwise([0, *ends])):
            with stopwatch.part("prompt"):
                first_number = len(request.pictures) - len(unread)
                images, missing = [], ids[start:end].count(self._family.image_token_id)
                while missing > 0:
                    images.append(unread.pop(0))
                    missing -= self._family.expand(images[-1]).count(self._family.placeholder)
                state_features = (
                    request.state_features if images and self._weights.layout.has_encoder else UNKNOWN
                )
                chunk = PromptChunk(ids[start:end], [_digest(image) for image in images], state_features)
            if self._chunks[index : index + 1] == [chunk]:
                continue
            del self._chunks[index:]
            self._decoder.length = start
            with stopwatch.part("vision"):
                self._features[first_number:] = self._family.encode(images, first_number)
                embeddings = self._embed(chunk.ids, state_features)
            with stopwatch.part("prefill"):
                self._decoder.read(embeddings, positions[..., start:end])
            self._chunks.append(chunk)
        del self._chunks[len(ends) :]

    def _answer(self, request: Request, prompt: list[int], last_position: torch.Tensor) -> list[int]:
        grammar_mask, generator = self._grammar_mask, torch.Generator().manual_seed(request.seed)
        grammar_mask.start(request.grammar)
        # The prompt's last token is not read yet, so it leads the answer.
        tokens, read = [prompt[-1], *grammar_mask.take_forced()], 0
        likely = self._weights.tokenizer.encode(request.likely, add_special_tokens=False)
        drafter = NgramDrafter(prompt + likely + tokens, is_greedy=not self.temperature)
        while not grammar_mask.finished and len(tokens) <= self.max_tokens:
            guess = grammar_mask.allowed_start(drafter.guess())
            tried, known = tokens + guess, len(tokens)
            self._decoder.length = len(prompt) - 1 + read
            offsets = torch.arange(read, len(tried), device=last_position.device)
            hidden = self._decoder.read(self._embed(tried[read:]), last_position + offsets)
            logits = self._decoder.logits(hidden[known - 1 - read :])
            # Each token is still the model's own choice. A right guess only has the next state ready.
            while not grammar_mask.finished and tokens == tried[: len(tokens)]:
                allowed = grammar_mask.allowed()
                choice = self._choose(logits.of(len(tokens) - known, allowed).cpu(), generator)
                tokens.append(int(allowed[choice]))
                grammar_mask.accept(tokens[-1:])
                tokens += grammar_mask.take_forced()
            drafter.extend(tokens[known:])
            read = _shared_length(tokens, tried)
        return tokens[1:]

    def _embed(self, ids: list[int], state_features: StateFeatures | None = None) -> torch.Tensor:
        """Returns the input embeddings. With a state, its image tokens are those of the last images."""
        tokens = torch.tensor(ids, device=self._model.device)
        embeddings: torch.Tensor = self._model.get_input_embeddings()(tokens)
        if state_features and (count := ids.count(self._family.image_token_id)):
            made = self._family.tokens([self._features], torch.tensor([state_features]))
            embeddings[tokens == self._family.image_token_id] = made[-count:].to(embeddings.dtype)
        return embeddings

    def _choose(self, logits: torch.Tensor, generator: torch.Generator) -> int:
        if not self.temperature:
            return int(logits.argmax())
        cumulative = torch.softmax((logits - logits.max()) / self.temperature, dim=0).cumsum(0)
        drawn = torch.searchsorted(cumulative, torch.rand(1, generator=generator) * cumulative[-1])
        return min(int(drawn), len(logits) - 1)


def _shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _digest(image: RgbImage) -> bytes:
    return hashlib.sha256(repr((image.shape, source_of(image))).encode() + image.tobytes()).digest()
