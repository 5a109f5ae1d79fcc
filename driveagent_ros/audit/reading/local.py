"""Reads sentences with the tagger, on the CPU."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import torch

from driveagent_ros.audit.claims import Claim, Reading
from driveagent_ros.audit.reading.lexicon import COLOURS, SIDES, class_of
from driveagent_ros.audit.reading.tagger import (
    DIRECTIONS,
    ENCODER,
    KINDS,
    MAX_WORDS,
    SPEEDS,
    WEIGHTS,
    Tagger,
    Tags,
)
from driveagent_ros.audit.reading.words import Word, words_of

BATCH_SENTENCES = 32
LIKELY = 0.5
Intent = TypeVar("Intent")


class LocalModel:
    """The default reader's model."""

    name = f"the bundled tagger on {ENCODER}"

    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._tagger = Tagger().eval()
        self._tagger.load(weights)

    @torch.inference_mode()
    def read(self, sentences: Sequence[str]) -> list[Reading]:
        readings = [Reading(sentence=sentence, is_read=False) for sentence in sentences]
        words = list(map(words_of, sentences))
        by_length = defaultdict(list)
        for index, each in enumerate(words):
            if len(each) <= MAX_WORDS and self._may_be_english(each):
                by_length[len(each)].append(index)
        for alike in by_length.values():
            for start in range(0, len(alike), BATCH_SENTENCES):
                indices = alike[start : start + BATCH_SENTENCES]
                tagged = self._tagger(self._tagger.batch([words[index] for index in indices]))
                for row, index in enumerate(indices):
                    tags = Tags(*(each[row].exp() for each in tagged))
                    if tags.unreadable[1] < LIKELY:
                        readings[index] = _reading(sentences[index], words[index], tags)
        return readings

    def _may_be_english(self, words: Sequence[Word]) -> bool:
        """Whether the lexicon or the encoder's vocabulary has at least half of the words."""
        known = [
            word.text.isascii() and (class_of(word) > 0 or len(self._tagger.pieces_of(word.text)) == 1)
            for word in words
            if word.text.isalpha()
        ]
        return any(known) and sum(known) >= len(known) / 2


def _reading(sentence: str, words: Sequence[Word], tags: Tags) -> Reading:
    claims = []
    nouns: set[Word] = set()
    for index, claim in _claims(words, tags):
        # "A van is ahead, so I follow the van" names one van.
        is_again = words[index] in nouns and words[index - 1].text in ("the", "that", "this")
        if not is_again or claim != Claim(kind=claim.kind):
            claims.append(claim)
        nouns.add(words[index])
    return Reading(
        sentence=sentence,
        claims=tuple(dict.fromkeys(claims)),
        speed=_intent(tags.speed, SPEEDS),
        direction=_intent(tags.direction, DIRECTIONS),
    )


def _claims(words: Sequence[Word], tags: Tags) -> Iterator[tuple[int, Claim]]:
    """Each claim, with the index of the word that makes it."""
    for index in (tags.kind[:, 0] < 1 - LIKELY).nonzero()[:, 0].tolist():
        kind = KINDS[int(tags.kind[index, 1:].argmax())]
        denied, side, colour, distance = (
            int(each[index].argmax()) for each in (tags.denied, tags.side, tags.colour, tags.distance)
        )
        # A colour just before its light is certain. The tagger can confuse those of two lights.
        if index and words[index - 1].text in COLOURS:
            colour = 1 + [*map(str, COLOURS)].index(words[index - 1].text)
        for each in SIDES[side - 1] if side else [None]:
            claim = Claim(
                kind=kind,
                present=not denied and kind != "anything",
                colour=COLOURS[colour - 1] if colour and kind == "traffic light" else None,
                side=each,
                distance_m=words[distance - 1].distance_m if distance else None,
            )
            yield index, claim


def _intent(chances: torch.Tensor, intents: Sequence[Intent]) -> Intent | None:
    """The intent of the word that most surely states one."""
    surest = chances[chances[:, 0].argmin()]
    return intents[int(surest[1:].argmax())] if surest[0] < 1 - LIKELY else None
