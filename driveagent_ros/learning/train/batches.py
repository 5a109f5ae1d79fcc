"""Conversations as tensors, with a weight on each token that the model itself wrote."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from driveagent_ros.agent.backend import Turn
from driveagent_ros.agent.backends.fast.image_tokens import Family
from driveagent_ros.agent.state_features import UNKNOWN, StateFeatures
from driveagent_ros.core.rig import RgbImage

FIRST_STEP = re.compile(r"<meta actions>\['([^']*)'")


class Batch(NamedTuple):
    ids: torch.Tensor
    """Padded on the right."""
    lengths: list[int]
    weights: torch.Tensor
    """0 for the prompt, for tool results and for padding."""
    stacks: list[torch.Tensor]
    """Each distinct picture once, in one stack for each size."""
    places: list[torch.Tensor]
    """For each stack, its pictures' numbers in their conversations."""
    picture_rows: torch.Tensor
    """For each picture token in `ids`, its row among the tokens of all the stacks."""
    shapes: list[list[tuple[int, ...]]]
    """Those of each conversation's pictures."""
    situations: torch.Tensor


class Collator:
    def __init__(self, family: Family, tokenizer: Any) -> None:
        self._family, self._tokenizer = family, tokenizer

    def __call__(
        self,
        conversations: Sequence[Sequence[Turn]],
        first_step_weight: float = 1.0,
        situations: Sequence[StateFeatures] = (),
    ) -> Batch:
        """One that ends with a user's turn is a prompt. Pictures that are one object are encoded once."""
        texts = [self._family.spell(turns) for turns in conversations]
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
        shown = [pictures_of(turns) for turns in conversations]
        places = {id(picture): place for each in shown for place, picture in enumerate(each)}
        groups = by_size([picture for each in shown for picture in each])
        stacks, spans = self._stack(groups)
        pad = torch.nn.utils.rnn.pad_sequence
        return Batch(
            ids=pad(rows, batch_first=True, padding_value=int(self._family.picture_id == 0)),
            lengths=[len(row) for row in rows],
            weights=pad(weights, batch_first=True),
            stacks=stacks,
            places=[torch.tensor([places[id(picture)] for picture in alike]) for alike in groups],
            picture_rows=torch.tensor(
                [n for each in shown for p in each for n in spans[id(p)]], dtype=torch.long
            ),
            shapes=[[picture.shape for picture in each] for each in shown],
            situations=torch.tensor(situations or [UNKNOWN] * len(rows)),
        )

    def _stack(self, groups: list[list[RgbImage]]) -> tuple[list[torch.Tensor], dict[int, range]]:
        stacks, spans, start = [], {}, 0
        for alike in groups:
            stacks.append(torch.from_numpy(np.stack(alike)))
            count = alike[0].shape[0] * alike[0].shape[1] // self._family.token_px**2
            for picture in alike:
                spans[id(picture)], start = range(start, start + count), start + count
        return stacks, spans


def pictures_of(turns: Sequence[Turn]) -> list[RgbImage]:
    return [part for turn in turns for part in turn.parts if not isinstance(part, str)]


def by_size(pictures: Sequence[RgbImage]) -> list[list[RgbImage]]:
    """In the order of a batch's stacks."""
    found: dict[tuple[int, ...], dict[int, RgbImage]] = {}
    for picture in pictures:
        found.setdefault(picture.shape, {})[id(picture)] = picture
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
