"""Speculative decoding by prompt lookup, since checking several tokens costs little more than one."""

from collections.abc import Sequence

# Draft lengths by matched n-gram length: the longer the match, the further the guess is likely to hold.
GUESS_TOKENS = {4: 10, 3: 6, 2: 4, 1: 2}
# A model that does not sample repeats whole sentences.
GREEDY_GUESS_TOKENS = {8: 24, **GUESS_TOKENS}


class NgramDrafter:
    """Drafts the next tokens from n-grams that the conversation already holds."""

    def __init__(self, prompt: Sequence[int], is_greedy: bool) -> None:
        self._counts = GREEDY_GUESS_TOKENS if is_greedy else GUESS_TOKENS
        self._tokens: list[int] = []
        self._next_index: dict[tuple[int, ...], int] = {}
        self.extend(prompt)

    def extend(self, tokens: Sequence[int]) -> None:
        for token in tokens:
            for length in self._counts:
                self._next_index[tuple(self._tokens[-length:])] = len(self._tokens)
            self._tokens.append(token)

    def guess(self) -> list[int]:
        """Returns what followed the latest of the longest n-grams that match the conversation's end."""
        for length, count in self._counts.items():
            if index := self._next_index.get(tuple(self._tokens[-length:])):
                return self._tokens[index : index + count]
        return []
