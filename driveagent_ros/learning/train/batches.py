"""Conversations as tensors, with a weight on each token that the model itself wrote."""

import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from driveagent_ros.agent.backend import Turn
from driveagent_ros.agent.backends.fast.image_tokens import ModelFamily
from driveagent_ros.agent.state_features import UNKNOWN, StateFeatures
from driveagent_ros.core.rig import RgbImage

FIRST_STEP = re.compile(r"<meta actions>\['([^']*)'")


class Batch(NamedTuple):
    """Tokenised conversations and their images."""

    ids: torch.Tensor
    """The token ids, padded on the right."""
    lengths: list[int]
    weights: torch.Tensor
    """Each token's loss weight. It is 0 for the prompt, for tool results and for padding."""
    stacks: list[torch.Tensor]
    """Each distinct image once, in one stack for each size."""
    descriptions: list[torch.Tensor]
    """For each stack, what the vision encoder is told of its images."""
    shown: list[list[int]]
    """For each conversation, its images' places among those of all the stacks."""
    shapes: list[list[tuple[int, ...]]]
    """The shapes of each conversation's images."""
    states: torch.Tensor


class Collator:
    def __init__(self, family: ModelFamily, tokenizer: Any) -> None:
        self._family, self._tokenizer = family, tokenizer

    def __call__(
        self,
        conversations: Sequence[Sequence[Turn]],
        first_step_weight: float = 1.0,
        states: Sequence[StateFeatures] = (),
    ) -> Batch:
        """Makes a batch.

        A conversation that ends with a user's turn is a prompt. Images that are one object are encoded once.
        """
        texts = [self._family.expanded_text(turns) for turns in conversations]
        encoded = self._tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True)
        rows, weights = [], []
        for turns, text, ids, offsets in zip(
            conversations, texts, encoded["input_ids"], encoded["offset_mapping"], strict=True
        ):
            weight = _character_weights(turns, text, first_step_weight)[np.array(offsets)[:, 1] - 1]
            count = (
                np.flatnonzero(weight)[-1] + 1 if turns[-1].role == "assistant" and weight.any() else len(ids)
            )
            rows.append(torch.tensor(ids[:count]))
            weights.append(torch.from_numpy(weight[:count]))
        shown = [images_of(turns) for turns in conversations]
        told = {id(image): self._family.describe(image, n) for each in shown for n, image in enumerate(each)}
        groups = by_size([image for each in shown for image in each])
        places = {id(image): place for place, image in enumerate(itertools.chain(*groups))}
        pad = torch.nn.utils.rnn.pad_sequence
        return Batch(
            ids=pad(rows, batch_first=True, padding_value=int(self._family.image_token_id == 0)),
            lengths=[len(row) for row in rows],
            weights=pad(weights, batch_first=True),
            stacks=[torch.from_numpy(np.stack(alike)) for alike in groups],
            descriptions=[torch.tensor([told[id(image)] for image in alike]) for alike in groups],
            shown=[[places[id(image)] for image in each] for each in shown],
            shapes=[[image.shape for image in each] for each in shown],
            states=torch.tensor(states or [UNKNOWN] * len(rows)),
        )


def images_of(turns: Sequence[Turn]) -> list[RgbImage]:
    return [part for turn in turns for part in turn.parts if not isinstance(part, str)]


def by_size(images: Sequence[RgbImage]) -> list[list[RgbImage]]:
    """Groups the distinct images by size, in the order of a batch's stacks."""
    found: dict[tuple[int, ...], dict[int, RgbImage]] = {}
    for image in images:
        found.setdefault(image.shape, {})[id(image)] = image
    return [list(alike.values()) for alike in found.values()]


def _character_weights(turns: Sequence[Turn], text: str, first_step_weight: float) -> np.ndarray:
    weights, end = np.zeros(len(text), np.float32), len(text)
    # From the back, since the prompt may hold an example of the same words.
    for turn in reversed(turns):
        said = turn.parts[0] if turn.role == "assistant" else None
        if isinstance(said, str) and said and (start := text.rfind(said, 0, end)) >= 0:
            weights[start : start + len(said)], end = 1, start
            if step := FIRST_STEP.search(said):
                weights[start + step.start(1) : start + step.end(1)] = first_step_weight
    return weights
