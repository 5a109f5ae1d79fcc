"""The network that tags a sentence's words: a small pretrained encoder, with adapters and heads of ours."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, get_args

import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from driveagent_ros.audit.claims import DirectionIntent, Kind, SpeedIntent
from driveagent_ros.audit.reading import lexicon
from driveagent_ros.audit.reading.words import Word
from driveagent_ros.core.devices import loading

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
WEIGHTS = Path(__file__).with_name("tagger.safetensors")
LAYERS, RANK, WIDTH, POINTER_WIDTH = 4, 8, 128, 32
MAX_PIECES_PER_WORD = 3
MAX_WORDS = 160
REACH = 16
KINDS: tuple[Kind, ...] = get_args(Kind)
SPEEDS: tuple[SpeedIntent, ...] = get_args(SpeedIntent)
DIRECTIONS: tuple[DirectionIntent, ...] = get_args(DirectionIntent)
# The lexicon's values that belong to a side, a colour and a distance.
ATTRIBUTES = (slice(0, len(lexicon.SIDES)), slice(len(lexicon.SIDES), -1), slice(-1, None))
IMPOSSIBLE = -1e4


class Batch(NamedTuple):
    """Sentences of one length in words, or padded to it."""

    pieces: Tensor
    piece_classes: Tensor
    starts: Tensor
    """The first piece of each word, or 0 for padding."""
    classes: Tensor
    values: Tensor


class Tags(NamedTuple):
    """Log-probabilities for each sentence and word. Index 0 of the last axis is "none"."""

    kind: Tensor
    denied: Tensor
    speed: Tensor
    direction: Tensor
    side: Tensor
    colour: Tensor
    distance: Tensor
    """Over the words, of which one may be this word's distance."""
    unreadable: Tensor
    """For each sentence."""


class Tagger(nn.Module):
    """Marks the words that claim a thing or state an intent.

    A claim gets its side, colour and distance by pointing at a word that can state one, so it never has one
    that the sentence lacks.
    """

    def __init__(self) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with loading("text reader's encoder", ENCODER) as source:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(source)
            self.encoder = transformers.AutoModel.from_pretrained(
                source,
                dtype=torch.float32,
                num_hidden_layers=LAYERS,
                add_pooling_layer=False,
                attn_implementation="eager",  # On short sentences, it trains faster.
            ).requires_grad_(False)
        self.pieces_of = lru_cache(maxsize=65536)(self._pieces_of)
        size = self.encoder.config.hidden_size
        linears = [each for each in self.encoder.modules() if isinstance(each, nn.Linear)]
        self.adapters = nn.ModuleList(map(_adapt, linears))
        self.class_in = nn.Embedding(lexicon.CLASS_COUNT, size)
        nn.init.zeros_(self.class_in.weight)
        self.class_out = nn.Embedding(lexicon.CLASS_COUNT, WIDTH)
        nn.init.normal_(self.class_out.weight, std=0.5)
        self.narrow = nn.Linear(size, WIDTH)
        self.recurrent = nn.LSTM(WIDTH, WIDTH // 2, batch_first=True, bidirectional=True)
        self.mix = nn.Sequential(nn.Dropout(0.1), nn.Linear(2 * WIDTH, WIDTH), nn.GELU())
        self._sizes = [len(KINDS) + 1, 2, len(SPEEDS) + 1, len(DIRECTIONS) + 1, 2, len(ATTRIBUTES)]
        self._sizes += [lexicon.VALUE_COUNT] * 2 + [len(ATTRIBUTES) * POINTER_WIDTH] * 2
        self.heads = nn.Linear(WIDTH, sum(self._sizes))
        self.nearness = nn.Embedding(2 * REACH + 1, len(ATTRIBUTES))
        self.nearness.weight.data[:] = -0.15 * torch.arange(-REACH, REACH + 1).abs()[:, None]

    def batch(self, sentences: Sequence[Sequence[Word]]) -> Batch:
        rows = []
        for words in sentences:
            classes = [lexicon.class_of(word) for word in words]
            pieces, piece_classes, starts = [self.tokenizer.cls_token_id], [0], []
            for word, word_class in zip(words, classes, strict=True):
                starts.append(len(pieces))
                pieces += self.pieces_of(word.text)[:MAX_PIECES_PER_WORD]
                piece_classes += [word_class] * (len(pieces) - starts[-1])
            pieces.append(self.tokenizer.sep_token_id)
            rows.append((pieces, [*piece_classes, 0], starts, classes, lexicon.values_of(words)))
        columns = zip(*rows, strict=True)
        return Batch(*(pad_sequence(list(map(torch.tensor, each)), batch_first=True) for each in columns))

    def forward(self, batch: Batch) -> Tags:
        """The LSTM reads padding too, so only sentences of one length are tagged as each would be alone."""
        embedded = self.encoder.embeddings.word_embeddings(batch.pieces)
        embedded = embedded + 0.2 * self.class_in(batch.piece_classes)
        pieces = self.encoder(inputs_embeds=embedded, attention_mask=batch.pieces != 0).last_hidden_state
        with torch.autocast("cpu", enabled=False):
            return self._tags(pieces.float().take_along_dim(batch.starts[..., None], 1), batch)

    def _tags(self, encoded: Tensor, batch: Batch) -> Tags:
        is_word = (batch.starts > 0)[..., None]
        words = (self.narrow(encoded) + self.class_out(batch.classes)) * is_word
        words = self.mix(torch.cat([words, self.recurrent(words)[0]], -1))
        *plain, unreadable, unstated, wanted, stated, query, key = self.heads(words).split(self._sizes, -1)
        query, key = (each.unflatten(-1, (len(ATTRIBUTES), -1)) for each in (query, key))
        places = torch.arange(words.shape[1])
        links = torch.einsum("biad,bjad->bija", query, key) / POINTER_WIDTH**0.5
        links = links + self.nearness((places - places[:, None]).clamp(-REACH, REACH) + REACH)
        stated = stated.masked_fill(~batch.values, IMPOSSIBLE)
        pointed = []
        for index, values in enumerate(ATTRIBUTES):
            scores = links[..., index, None] + wanted[:, :, None, values] + stated[:, None, :, values]
            scores = scores[..., 0] if values is ATTRIBUTES[-1] else scores.logsumexp(2)
            pointed.append(torch.cat([unstated[..., index, None], scores], -1))
        unreadable = (unreadable * is_word).sum(1) / is_word.sum(1)
        return Tags(*(each.log_softmax(-1) for each in (*plain, *pointed, unreadable)))

    def trained(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def save(self, path: Path) -> None:
        """Saves what was trained as bytes, with a scale for each row."""
        tensors: dict[str, Tensor] = {}
        for name, weight in self.trained().items():
            scale = (weight.data.abs().amax(-1, keepdim=True) / 127).half().clamp(min=1e-4)
            rounded = (weight.data / scale).round().clamp(-127, 127).to(torch.int8)
            tensors |= {name: rounded, f"{name}.scale": scale}
        save_file(tensors, path)

    def load(self, path: Path) -> None:
        tensors = load_file(path)
        for name, weight in self.trained().items():
            weight.data.copy_(tensors[name].float() * tensors[f"{name}.scale"].float())

    def _pieces_of(self, word: str) -> list[int]:
        return self.tokenizer.encode(word, add_special_tokens=False) or [self.tokenizer.unk_token_id]


def _adapt(linear: nn.Linear) -> nn.Module:
    """Adds a low-rank term (LoRA) to a frozen layer's output, and returns the term."""
    up = nn.Linear(RANK, linear.out_features, bias=False)
    nn.init.zeros_(up.weight)
    adapter = nn.Sequential(nn.Linear(linear.in_features, RANK, bias=False), up)

    def add(_module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return output + adapter(inputs[0])

    linear.register_forward_hook(add)
    return adapter
