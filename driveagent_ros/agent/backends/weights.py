"""Loads a VLM through transformers."""

from dataclasses import dataclass
from typing import Any

import torch
import transformers
from transformers import AutoModelForImageTextToText, AutoTokenizer, ProcessorMixin

from driveagent_ros.agent.backend import Turn
from driveagent_ros.core.devices import choose_device, loading
from driveagent_ros.core.settings import PolicySettings

CPU_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
GPU_MODEL = "Qwen/Qwen2.5-VL-3B-Instruct"
LICENCES = {CPU_MODEL: "Apache-2.0", GPU_MODEL: "Qwen Research License, for non-commercial use"}


@dataclass(frozen=True)
class Weights:
    name: str
    model: Any
    tokenizer: Any
    chat_template: str | None
    details: dict[str, str]

    def chat_text(self, turns: list[Turn]) -> str:
        """With one placeholder token for each picture."""
        messages = [
            {
                "role": turn.role,
                "content": [
                    {"type": "text", "text": self._plain(part)}
                    if isinstance(part, str)
                    else {"type": "image"}
                    for part in turn.parts
                ],
            }
            for turn in turns
        ]
        options = {"chat_template": self.chat_template, "add_generation_prompt": True, "tokenize": False}
        return str(self.tokenizer.apply_chat_template(messages, **options))

    def _plain(self, text: str) -> str:
        """Text that spells a control token, such as a picture's, must not become one."""
        for token in self.tokenizer.added_tokens_decoder.values():
            if token.special:
                text = text.replace(token.content, f"{token.content[0]} {token.content[1:]}")
        return text


def model_name(settings: PolicySettings, device: str) -> str:
    if settings.model != "auto":
        return settings.model
    return GPU_MODEL if device.startswith("cuda") else CPU_MODEL


def load_weights(settings: PolicySettings) -> Weights:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = choose_device(torch, settings.device)
    name = model_name(settings, device)
    precision = _best_precision(device) if settings.precision == "auto" else settings.precision
    with loading("model", name) as source:
        model = AutoModelForImageTextToText.from_pretrained(source, dtype=getattr(torch, precision))
        tokenizer = AutoTokenizer.from_pretrained(source)
        chat_template = ProcessorMixin.get_processor_dict(source)[0].get("chat_template")
    if settings.adapter:
        from peft import PeftModel

        with loading("adapter", settings.adapter) as adapter:
            model = PeftModel.from_pretrained(model, adapter).merge_and_unload()
    details = {"model": name, "device": device, "precision": precision}
    if name in LICENCES:
        details["licence"] = LICENCES[name]
    weights = Weights(source, model.to(device).eval(), tokenizer, chat_template, details)
    with loading("model", name):
        weights.chat_text([Turn("user", ["A model with no chat template is refused here."])])
    return weights


def _best_precision(device: str) -> str:
    if device.startswith("cuda"):
        return "bfloat16" if torch.cuda.is_bf16_supported() else "float16"
    if device == "mps":
        return "float16"
    # Without these instructions bfloat16 is emulated, and slower than float32.
    return "bfloat16" if torch.cpu.get_capabilities().get("avx512_bf16") else "float32"
