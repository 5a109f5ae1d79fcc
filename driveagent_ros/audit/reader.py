"""Reads a driver's free text as claims about the scene and intents for the car."""

from collections.abc import Callable, Sequence

from driveagent_ros.audit.claims import Reading
from driveagent_ros.audit.reading.sentences import split

MAX_TEXT_CHARACTERS = 40_000
MAX_SENTENCES = 400
MAX_SENTENCE_CHARACTERS = 800


class Reader:
    """Splits texts into sentences, and has a model read each distinct sentence once."""

    def __init__(self, name: str, read_sentences: Callable[[Sequence[str]], list[Reading]]) -> None:
        self.name = name
        """What reads the text."""
        self._read_sentences = read_sentences
        self._known: dict[str, Reading] = {}

    def read(self, texts: Sequence[str]) -> list[list[Reading]]:
        """Returns the readings of each text's sentences. All that is past a text's limits is one, unread."""
        parts = {text: _within_limits(text) for text in dict.fromkeys(texts)}
        found = dict.fromkeys(sentence for sentences, _ in parts.values() for sentence in sentences)
        new = [each for each in found if each not in self._known and len(each) <= MAX_SENTENCE_CHARACTERS]
        self._known.update(zip(new, self._read_sentences(new), strict=True))
        return [
            [self._known.get(each) or _unread(each) for each in sentences] + [_unread(rest)] * bool(rest)
            for sentences, rest in map(parts.__getitem__, texts)
        ]


def load_reader(judge: str | None = None, served_model: str | None = None) -> Reader:
    """Loads the local model, or connects to the OpenAI-compatible server at the URL `judge`."""
    # Imported here, so that a judge needs no torch.
    if judge is None:
        from driveagent_ros.audit.reading.local import LocalModel

        local = LocalModel()
        return Reader(local.name, local.read)
    from driveagent_ros.audit.reading.judge import Judge

    server = Judge(judge, served_model)
    return Reader(server.name, server.read)


def _within_limits(text: str) -> tuple[list[str], str]:
    """The sentences to read, and the start of what is left over."""
    # Half of a surrogate pair cannot be saved or tokenized.
    sentences = split(text[:MAX_TEXT_CHARACTERS].encode(errors="replace").decode())
    if len(text) > MAX_TEXT_CHARACTERS:
        *sentences, cut = sentences or ["..."]
    else:
        cut = ""
    return sentences[:MAX_SENTENCES], sentences[MAX_SENTENCES] if len(sentences) > MAX_SENTENCES else cut


def _unread(sentence: str) -> Reading:
    return Reading(sentence=sentence[:MAX_SENTENCE_CHARACTERS], is_read=False)
