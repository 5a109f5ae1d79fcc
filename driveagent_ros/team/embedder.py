"""Embeds a scene's description as a unit vector."""

from functools import cache, lru_cache

import torch
import transformers

from driveagent_ros.core.devices import loading


class Embedder:
    """A sentence embedder with mean pooling, as in sentence-transformers.

    It runs on the CPU, since the texts are short.
    """

    def __init__(self, name: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with loading("embedder", name) as source:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(source)
            self._model = transformers.AutoModel.from_pretrained(source, dtype=torch.float32).eval()
            self.embed = lru_cache(maxsize=4096)(self._embed)
            self.size = len(self.embed("I am standing."))

    @torch.inference_mode()
    def _embed(self, text: str) -> list[float]:
        tokens = self._model(**self._tokenizer(text, truncation=True, return_tensors="pt")).last_hidden_state
        return torch.nn.functional.normalize(tokens[0].mean(0), dim=0).tolist()


@cache
def embedder(name: str) -> Embedder:
    """Returns the embedder of this name, which the egos of one process share."""
    return Embedder(name)
