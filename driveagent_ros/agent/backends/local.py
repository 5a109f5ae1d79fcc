"""Loads a local model, and runs any transformers VLM through its own processor and `generate`."""

from typing import Any

import torch
from PIL import Image
from transformers import LogitsProcessor, LogitsProcessorList, StoppingCriteriaList

from driveagent_ros.agent.backend import Backend, Request, as_model_error
from driveagent_ros.agent.backends.fast.backend import CachedBackend
from driveagent_ros.agent.backends.fast.decoder import can_decode
from driveagent_ros.agent.backends.fast.image_tokens import FAMILIES
from driveagent_ros.agent.backends.grammar_mask import GrammarMask
from driveagent_ros.agent.backends.weights import Weights, load_processor, load_weights
from driveagent_ros.agent.boxes import box_unit_of
from driveagent_ros.core.devices import loading
from driveagent_ros.core.settings import PolicySettings


def load_local(settings: PolicySettings) -> Backend:
    weights = load_weights(settings)
    with loading("model", weights.details["model"]):
        is_known = weights.model.config.model_type in FAMILIES and can_decode(weights.model)
        backend = (CachedBackend if is_known else GenerateBackend)(weights, settings)
    backend.details = weights.details
    backend.prompt, layout = weights.prompt, weights.layout
    backend.knows_sprints = not weights.prompt or layout.version > 1
    if not weights.prompt:  # An adapter with a prompt is from our training, which teaches pixels.
        backend.box_unit = box_unit_of(weights.model.config.model_type)
    if layout.max_sentences or weights.model.device.type == "cpu":
        backend.max_sentences = layout.max_sentences or 1
    if settings.temperature is None and layout.temperature is not None:
        backend.temperature = layout.temperature
    return backend


class GenerateBackend(Backend):
    """The back end for a model family that has no fast path."""

    def __init__(self, weights: Weights, settings: PolicySettings, processor: Any = None) -> None:
        super().__init__(weights.name, settings)
        self._weights = weights
        self._grammar_mask = GrammarMask(weights)
        self._processor = processor or load_processor(weights.name)
        self._processor.tokenizer = weights.tokenizer  # An adapter may bring its own.

    @as_model_error()
    def reply(self, request: Request) -> str:
        model, grammar_mask, temperature = self._weights.model, self._grammar_mask, self.temperature
        with request.stopwatch.part("prompt"):
            text = self._weights.chat_text(request.turns)
            has_start = text.startswith(self._weights.tokenizer.bos_token or "\0")
            inputs = self._processor(
                text=[text],
                images=[[Image.fromarray(image) for image in request.pictures]] if request.pictures else None,
                add_special_tokens=not has_start,
                return_tensors="pt",
            ).to(model.device, model.dtype)

        def finished(ids: torch.Tensor, _scores: Any) -> torch.Tensor:
            grammar_mask.accept([int(ids[0, -1])])
            return torch.tensor([grammar_mask.finished], device=ids.device)

        grammar_mask.start(request.grammar)
        torch.manual_seed(request.seed)
        sampling = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
        with request.stopwatch.part("generate"):
            ids = model.generate(
                **inputs,
                **sampling,
                do_sample=bool(temperature),
                num_beams=1,
                repetition_penalty=1.0,
                max_new_tokens=self.max_tokens,
                logits_processor=LogitsProcessorList([_Mask(grammar_mask)]),
                stopping_criteria=StoppingCriteriaList([finished]),
            )
        length = inputs["input_ids"].shape[1]
        answer = ids[0, length:].tolist()
        request.usage.add({"prompt": length, "completion": len(answer)}, not grammar_mask.finished)
        return self._weights.text(answer)


class _Mask(LogitsProcessor):
    def __init__(self, grammar_mask: GrammarMask) -> None:
        self._grammar_mask = grammar_mask

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        allowed = self._grammar_mask.allowed().to(scores.device)
        return torch.full_like(scores, -torch.inf).index_copy(1, allowed, scores[:, allowed])
