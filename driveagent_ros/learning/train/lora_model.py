"""A VLM with an adapter that is being trained."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peft
import torch
from peft.helpers import disable_input_dtype_casting
from safetensors.torch import load_file, save
from torch.nn import functional

from driveagent_ros.agent.adapter_config import (
    CONFIG_FILE,
    ENCODER_FILE,
    FORMAT_VERSION,
    PROMPT_FILE,
    WORDS_FILE,
)
from driveagent_ros.agent.backends.fast.image_tokens import FAMILIES, family_of
from driveagent_ros.agent.backends.weights import (
    find_file,
    load_encoder,
    load_weights,
    read_adapter_config,
    read_words,
)
from driveagent_ros.core.devices import loading
from driveagent_ros.core.files import write_json
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.learning.train.augment import jitter_colours
from driveagent_ros.learning.train.auxiliary_heads import AuxiliaryHeads
from driveagent_ros.learning.train.batches import Batch, Collator
from driveagent_ros.learning.train.grounding import Grounding
from driveagent_ros.learning.train.recipe import Recipe


class BatchScores(NamedTuple):
    log_probs: torch.Tensor
    """The log-probability of each token that has a weight, and 0 elsewhere."""
    grounding: torch.Tensor


class LoraModel(torch.nn.Module):
    """A base VLM with trainable LoRA layers, and the heads of the auxiliary losses."""

    def __init__(self, recipe: Recipe, device: str) -> None:
        super().__init__()
        self.recipe, name = recipe, str(recipe.layout.model)
        settings = PolicySettings(model=name, device=device, precision=recipe.precision)
        torch.manual_seed(recipe.seed)
        self.weights = load_weights(settings, recipe.layout)
        self.model = self.weights.model
        with loading("model", name):
            if self.model.config.model_type not in FAMILIES:
                raise ValueError(f"only these kinds can be trained: {', '.join(FAMILIES)}")
            self.family = family_of(self.weights)
        self.collate = Collator(self.family, self.weights.tokenizer)
        self.encoder: Any = getattr(self.model, "own_encoder", None)
        self.adapted = peft.get_peft_model(self.model, self._lora())
        if self.encoder:
            self.encoder.float().requires_grad_()
        if recipe.layout.small_encoder:
            self.quiz = AuxiliaryHeads().to(self.model.device)
        self.grounding = Grounding(self.model.config.get_text_config().hidden_size).to(self.model.device)
        self.own_words: list[int] = []
        """The token ids that its answers are known to use. The sampled softmax always includes them."""
        if recipe.gradient_checkpointing:
            self.model.gradient_checkpointing_enable({"use_reentrant": False})

    def _lora(self) -> peft.LoraConfig:
        ranks, text = self.recipe.ranks, set(self.model.get_decoder().modules())
        found = {}
        for name, module in self.model.named_modules():
            if self.encoder and module not in text:
                continue
            if isinstance(module, torch.nn.Linear) and module is not self.model.get_output_embeddings():
                is_projector = self.family.projector in name.split(".")
                found[name] = (
                    ranks.text if module in text else ranks.projector if is_projector else ranks.vision
                )
        others = {name: rank for name, rank in found.items() if rank and rank != ranks.text}
        return peft.LoraConfig(
            r=ranks.text,
            lora_alpha=ranks.text,
            rank_pattern=others,
            alpha_pattern=others,
            target_modules=[name for name, rank in found.items() if rank],
        )

    @property
    def trained(self) -> dict[str, torch.nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    @property
    def checkpoint_tensors(self) -> dict[str, torch.Tensor]:
        """All that training changes: the trained weights, and the encoder's buffers."""
        return {**self.trained, **dict(self.encoder.named_buffers() if self.encoder else ())}

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Enters mixed precision. The adapter is kept in 32 bits, and multiplied in the model's precision."""
        is_mixed = self.model.dtype != torch.float32
        with (
            torch.autocast(self.model.device.type, torch.bfloat16, enabled=is_mixed),
            disable_input_dtype_casting(self.model),
        ):
            yield

    def forward(self, batch: Batch | Callable[["LoraModel"], Any], **options: Any) -> Any:
        """Scores a batch, or calls a function that trains the encoder alone.

        Accelerate shares gradients between processes through `forward` alone.
        """
        if isinstance(batch, Batch):
            return self._score(batch, **options)
        with self.autocast():
            return batch(self)

    def _score(
        self, batch: Batch, marks: torch.Tensor | None = None, jitter: float = 0.0, rival_share: float = 1.0
    ) -> BatchScores:
        device = self.model.device
        ids, is_own = batch.ids.to(device), (batch.weights > 0).nonzero().to(device).unbind(1)
        before = is_own[0], is_own[1] - 1
        with self.autocast(), self._last_mlp_only_at(before, ids.shape):
            embeddings, features = self.embed(batch, jitter)
            hidden = self.model.get_decoder()(
                inputs_embeds=embeddings, position_ids=self.positions(batch), use_cache=False
            ).last_hidden_state
            own = self._log_probs(hidden[before], ids[is_own], rival_share)
            grounding = own.new_zeros(()) if marks is None else self.grounding(features, marks.to(device))
        return BatchScores(own.new_zeros(ids.shape).index_put(is_own, own), grounding)

    @contextmanager
    def _last_mlp_only_at(self, rows: tuple[torch.Tensor, torch.Tensor], shape: torch.Size) -> Iterator[None]:
        """Runs the last layer's MLP on `rows` alone.

        Nothing reads the other rows, and they are a fifth of a shallow model's work.
        """
        if self.recipe.gradient_checkpointing:  # Its second pass would come after the hooks are gone.
            yield
            return
        last = self.model.get_decoder().layers[-1].mlp
        with (
            last.register_forward_pre_hook(lambda _, given: given[0][rows]),
            last.register_forward_hook(
                lambda _, __, made: made.new_zeros(*shape, made.shape[-1]).index_put(rows, made)
            ),
        ):
            yield

    def _log_probs(self, hidden: torch.Tensor, tokens: torch.Tensor, rival_share: float) -> torch.Tensor:
        """Returns the tokens' log-probabilities, by a sampled softmax over `rival_share` of the vocabulary.

        A whole vocabulary costs more than a few layers.
        """
        head = self.model.get_output_embeddings()
        if rival_share == 1:
            return -functional.cross_entropy(head(hidden), tokens, reduction="none")
        # The tokens of the model's own answers are the likely mistakes, so those always take part.
        is_sampled = torch.rand(head.out_features, device=tokens.device) < rival_share
        is_sampled[tokens] = is_sampled[self.own_words] = True
        logits = functional.linear(hidden, head.weight[is_sampled])
        return -functional.cross_entropy(logits, is_sampled.cumsum(0)[tokens] - 1, reduction="none")

    def embed(self, batch: Batch, jitter: float = 0.0) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the input embeddings, and the features of each distinct image."""
        device = self.model.device
        embeddings = self.model.get_input_embeddings()(batch.ids.to(device))
        stacks = [jitter_colours(stack.to(device), jitter) for stack in batch.stacks]
        pairs = zip(stacks, batch.descriptions, strict=True)
        features = [each for pair in pairs for each in self.family.features(*pair)]
        if not features:
            return embeddings, embeddings[0, :0]
        slots = (batch.ids == self.family.image_token_id).nonzero().to(device).unbind(1)
        tokens = self.family.tokens(
            [[features[place] for place in each] for each in batch.shown], batch.states
        )
        return embeddings.index_put(slots, tokens.to(embeddings.dtype)), torch.cat(features)

    def positions(self, batch: Batch) -> torch.Tensor:
        """Returns the position ids. Padding is numbered as text would be."""
        blank = np.zeros((), np.uint8)
        rows = [
            self.family.positions(ids, [np.broadcast_to(blank, shape) for shape in shapes])
            for ids, shapes in zip(batch.ids.tolist(), batch.shapes, strict=True)
        ]
        return torch.cat(rows, dim=-2)

    @contextmanager
    def using_weights(self, earlier: dict[str, torch.Tensor]) -> Iterator[None]:
        """Swaps these weights in, without gradients, until the context ends."""
        trained = self.trained
        now = {name: parameter.data for name, parameter in trained.items()}
        try:
            for name, parameter in trained.items():
                parameter.data = earlier[name]
            with torch.no_grad():
                yield
        finally:
            for name, parameter in trained.items():
                parameter.data = now[name]

    def _state(self) -> dict[str, torch.Tensor]:
        return dict(peft.get_peft_model_state_dict(self.adapted, save_embedding_layers=False))

    def load_backbone(self, name: str) -> None:
        """Starts the object encoder's backbone from a timm checkpoint."""
        with loading("backbone", name) as source:
            if not (path := find_file(source, "model.safetensors")):
                raise ValueError("no folder or hub repository of that name has a model.safetensors")
            try:
                self.encoder.detector.backbone.take(load_file(path))
            except (KeyError, RuntimeError) as error:
                raise ValueError("it is not a checkpoint of timm's mobilenetv4_conv_small") from error

    def load(self, adapter: str) -> None:
        layout, _ = read_adapter_config(adapter)
        with loading("adapter", adapter) as source:
            if layout.small_encoder and not self.recipe.layout.small_encoder:
                raise ValueError("it has the small encoder, which --recipe cpu-small trains")
            saved, own = peft.load_peft_weights(source, "cpu"), self._state()
            if _shapes(saved) != _shapes(own):
                raise ValueError("it was made with other layers or ranks than the recipe's")
            peft.set_peft_model_state_dict(self.adapted, saved)
            if self.encoder:
                load_encoder(self.encoder, source)
            if find_file(source, WORDS_FILE):
                self.add_words(read_words(source, self.model))

    def add_words(self, token_ids: Iterable[int]) -> None:
        self.own_words = sorted({*self.own_words, *token_ids})

    def save(self, folder: Path, knows_sprints: bool) -> None:
        """Saves the adapter atomically, in the form that `--adapter` takes."""
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        config: Any = self.adapted.peft_config["default"]
        config.base_model_name_or_path = self.recipe.layout.model
        config.save_pretrained(partial)
        _save_float16(self._state(), partial / "adapter_model.safetensors")
        if self.encoder:
            _save_float16(self.encoder.state_dict(), partial / ENCODER_FILE)
        if self.recipe.layout.known_words:
            write_json(partial / WORDS_FILE, self.own_words)
        version = FORMAT_VERSION if knows_sprints else 1
        write_json(partial / CONFIG_FILE, self.recipe.layout.model_dump() | {"version": version})
        shutil.copyfile(self.recipe.template, partial / PROMPT_FILE)
        partial.rename(folder)


def _save_float16(state: dict[str, torch.Tensor], path: Path) -> None:
    path.write_bytes(
        save({name: (w.half() if w.is_floating_point() else w).cpu() for name, w in state.items()})
    )


def _shapes(state: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in state.items()}
