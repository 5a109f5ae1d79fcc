"""The fast path for well-known families: nothing is computed twice, and nothing that the grammar settles."""

import itertools
from collections.abc import Sequence

import torch

from driveagent_ros.agent.backend import MAX_TURN_TOKENS, Backend, Request
from driveagent_ros.agent.backends.decoder import Decoder
from driveagent_ros.agent.backends.families import FAMILIES
from driveagent_ros.agent.backends.guide import Guide
from driveagent_ros.agent.backends.weights import Weights
from driveagent_ros.core.rig import Picture
from driveagent_ros.core.settings import PolicySettings


class CachedBackend(Backend):
    def __init__(self, weights: Weights, settings: PolicySettings) -> None:
        super().__init__(weights.name, settings)
        self._weights = weights
        self._model = weights.model
        self._family = FAMILIES[weights.model.config.model_type](weights)
        self._guide = Guide(weights)
        self._decoder = Decoder(weights.model)
        self._prefix: list[int] = []
        self._cached: list[int] = []
        """The tokens that the decoder has read."""

    def fit(self, size_px: tuple[int, int], sharp: bool) -> tuple[int, int]:
        return self._family.fit(sharp) or super().fit(size_px, sharp)

    @torch.inference_mode()
    def reply(self, request: Request) -> str:
        watch, guide = request.stopwatch, self._guide
        with watch.part("prompt"):
            ids = self._tokenise(request)
            guide.start(request.grammar)
            answer = guide.forced()
            guide.accept(answer)
            ids += answer
            positions = self._family.positions(ids, request.pictures)
        with watch.part("prefill"):
            start = self._rewind(ids, positions, is_opening=all(t.role != "assistant" for t in request.turns))
        with watch.part("vision"):
            embeddings = self._embed(ids[start:], request.pictures)
        with watch.part("prefill"):
            hidden = self._read(ids[start:], embeddings, positions[..., start:])
        with watch.part("decode"):
            generator = torch.Generator().manual_seed(request.seed)
            while len(answer) < MAX_TURN_TOKENS:
                tokens = [self._choose(hidden, generator)]
                guide.accept(tokens)
                tokens += (forced := guide.forced())
                guide.accept(forced)
                answer += tokens
                if guide.finished:
                    break
                positions = positions[..., -1:] + torch.arange(1, len(tokens) + 1, device=positions.device)
                hidden = self._read(tokens, self._embed(tokens, ()), positions)
        return str(self._weights.tokenizer.decode(answer))

    def _tokenise(self, request: Request) -> list[int]:
        first, *rest = self._weights.chat_text(list(request.turns)).split(self._family.placeholder)
        pieces = (
            self._family.expand(picture) + text for picture, text in zip(request.pictures, rest, strict=True)
        )
        return list(self._weights.tokenizer.encode(first + "".join(pieces), add_special_tokens=False))

    def _rewind(self, ids: list[int], positions: torch.Tensor, is_opening: bool) -> int:
        """Drop from the cache what this prompt does not start with, and say how much is left."""
        if is_opening:
            # Rounding depends on what is read together, so the split must not depend on earlier decisions.
            prefix = list(itertools.takewhile(lambda token: token != self._family.picture_id, ids[:-1]))
            if prefix != self._prefix or self._cached[: len(prefix)] != prefix:
                self._prefix, self._cached = prefix, []
                self._decoder.keep(0)
                if prefix:
                    self._read(prefix, self._embed(prefix, ()), positions[..., : len(prefix)])
            kept = len(prefix)
        else:
            pairs = zip(ids[:-1], self._cached, strict=False)
            kept = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
        del self._cached[kept:]
        self._decoder.keep(kept)
        return kept

    def _embed(self, ids: list[int], pictures: Sequence[Picture]) -> torch.Tensor:
        """`ids` end the conversation, so any picture tokens among them belong to its last pictures."""
        tokens = torch.tensor(ids, device=self._model.device)
        embeddings: torch.Tensor = self._model.get_input_embeddings()(tokens)
        missing = ids.count(self._family.picture_id)
        unread: list[Picture] = []
        for picture in reversed(pictures):
            if missing > 0:
                unread.insert(0, picture)
                missing -= self._family.expand(picture).count(self._family.placeholder)
        features = []
        for _, batch in itertools.groupby(unread, key=lambda picture: picture.shape):
            inputs = {k: v.to(tokens.device) for k, v in self._family.vision_inputs(list(batch)).items()}
            features += self._model.get_image_features(**inputs).pooler_output
        if features:
            embeddings[tokens == self._family.picture_id] = torch.cat(features).to(embeddings.dtype)
        return embeddings

    def _read(self, ids: list[int], embeddings: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        hidden = self._decoder.read(embeddings, positions)
        self._cached += ids
        return hidden

    def _choose(self, hidden: torch.Tensor, generator: torch.Generator) -> int:
        allowed = self._guide.allowed()
        logits = self._decoder.logits(hidden, allowed).float().cpu()
        if not self.settings.temperature:
            return int(allowed[logits.argmax()])
        odds = torch.softmax((logits - logits.max()) / self.settings.temperature, dim=0).cumsum(0)
        drawn = torch.searchsorted(odds, torch.rand(1, generator=generator) * odds[-1])
        return int(allowed[drawn.clamp(max=len(allowed) - 1)])
