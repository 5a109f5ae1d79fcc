"""Loads a VLM through transformers."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from pydantic import NonNegativeInt, TypeAdapter, ValidationError
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor, AutoTokenizer, ProcessorMixin
from transformers.utils import cached_file

from driveagent_ros.agent.adapter_config import (
    BUNDLED_DRIVER,
    CONFIG_FILE,
    ENCODER_FILE,
    PROMPT_FILE,
    WORDS_FILE,
    AdapterConfig,
)
from driveagent_ros.agent.backend import Turn
from driveagent_ros.agent.backends.objects.encoder import ObjectEncoder
from driveagent_ros.agent.backends.small_encoder import SmallEncoder
from driveagent_ros.agent.dialect import MODES, SECTIONS
from driveagent_ros.core.devices import choose_device, loading
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.record import explain
from driveagent_ros.core.settings import PolicySettings

CPU_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
GPU_MODEL = "Qwen/Qwen2.5-VL-3B-Instruct"
LICENCES = {CPU_MODEL: "Apache-2.0", GPU_MODEL: "Qwen Research License, for non-commercial use"}
TAG_NAMES = (*MODES, *SECTIONS, "meta actions", "call_tool", "tool_name", "params", "tool_result")
TAG = re.compile(f"</?({'|'.join(TAG_NAMES)})>")


@dataclass(frozen=True)
class Weights:
    """A loaded model, with its tokenizer and its adapter's settings."""

    name: str
    model: Any
    tokenizer: Any
    chat_template: str | None
    details: dict[str, str]
    layout: AdapterConfig = field(default_factory=AdapterConfig)
    prompt: Path | None = None
    words: Sequence[int] = ()
    """The token ids that free text is made of. With none, it may use the whole vocabulary."""

    @cached_property
    def control_tokens(self) -> dict[int, str]:
        """The special tokens that are not text.

        The answer's tags are text, even where a model has them as special.
        """
        image_token_id = getattr(self.model.config, "image_token_id", None)
        return {
            number: token.content
            for number, token in self.tokenizer.added_tokens_decoder.items()
            if (token.special or number == image_token_id) and not TAG.fullmatch(token.content)
        }

    def chat_text(self, turns: Sequence[Turn]) -> str:
        """Applies the chat template, with one placeholder token for each image."""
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

    def text(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def _plain(self, text: str) -> str:
        """Breaks up text that spells a control token, such as an image's, so that it does not become one."""
        for token in self.control_tokens.values():
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text


def is_bundled(settings: PolicySettings, device: str) -> bool:
    """Whether the bundled driver is used.

    It knows one prompt and one dialect, so `auto` leaves it out for any other.
    """
    if settings.model == "bundled" and settings.adapter:
        raise InputError("--model bundled is an adapter already. Leave it out, or leave out --adapter.")
    is_plain = not (settings.adapter or settings.prompt) and settings.dialect == "paper"
    return settings.model == "bundled" or (
        settings.model == "auto" and is_plain and not device.startswith("cuda")
    )


def model_name(settings: PolicySettings, device: str) -> str:
    if settings.model not in ("auto", "bundled"):
        return settings.model
    return GPU_MODEL if device.startswith("cuda") and settings.model == "auto" else CPU_MODEL


def read_adapter_config(adapter_name: str) -> tuple[AdapterConfig, Path | None]:
    """Returns an adapter's settings and its prompt template. One that was trained elsewhere has neither."""
    with loading("adapter", adapter_name) as adapter:
        if not find_file(adapter, "adapter_config.json"):
            if inner := sorted(each.parent.name for each in Path(adapter).glob("*/adapter_config.json")):
                raise ValueError(f"give one of the adapters in its folders: {', '.join(inner)}")
            raise ValueError("no folder or hub repository of that name has an adapter_config.json")
        path = find_file(adapter, CONFIG_FILE)
        try:
            layout = (
                AdapterConfig.model_validate_json(path.read_text("utf-8-sig")) if path else AdapterConfig()
            )
        except ValidationError as error:
            raise ValueError(f"in its {CONFIG_FILE}, {explain(error)}") from error
        return layout, find_file(adapter, PROMPT_FILE)


def load_weights(settings: PolicySettings, layout: AdapterConfig | None = None) -> Weights:
    """Loads the model and merges its adapter. `layout` is for a model that has no adapter yet."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = choose_device(torch, settings.device)
    # cuDNN plans its attention anew for each length of sequence, and ours are hardly ever alike.
    torch.backends.cuda.enable_cudnn_sdp(False)
    bundled = is_bundled(settings, device)
    adapter_name = str(BUNDLED_DRIVER) if bundled else settings.adapter
    layout, prompt = read_adapter_config(adapter_name) if adapter_name else (layout or AdapterConfig(), None)
    name = layout.model if layout.model and settings.model == "auto" else model_name(settings, device)
    precision = _best_precision(device) if settings.precision == "auto" else settings.precision
    details = {"model": name, "device": device, "precision": precision}
    if name in LICENCES:
        details["licence"] = LICENCES[name]
    # Whatever can be refused from small files is, before gigabytes are fetched.
    with loading("model", name) as source:
        _check_model(source)
        tokenizer = AutoTokenizer.from_pretrained(source)
        chat_template = ProcessorMixin.get_processor_dict(source)[0].get("chat_template")
        if not (chat_template or tokenizer.chat_template):
            raise ValueError("it has no chat template")
        chat_template = chat_template or tokenizer.chat_template
    if adapter_name:
        details["adapter"] = "bundled" if bundled else adapter_name
        with loading("adapter", adapter_name) as adapter:
            if find_file(adapter, "tokenizer.json"):
                tokenizer = AutoTokenizer.from_pretrained(adapter)
    with loading("model", name):
        model = _load_model(source, getattr(torch, precision), layout)
    words = []
    if adapter_name:
        with loading("adapter", adapter_name):
            model = _merge(model, adapter, len(tokenizer))
            if layout.has_encoder:
                load_encoder(model.own_encoder, adapter)
            if layout.known_words:
                words = read_words(adapter, model)
    with loading("model", name):
        _check_tags(model, tokenizer)
        weights = Weights(
            source, model.to(device).eval(), tokenizer, chat_template, details, layout, prompt, words
        )
        weights.chat_text([Turn("user", ["A broken chat template is refused here."])])
    return weights


def load_processor(source: str) -> Any:
    try:
        return AutoProcessor.from_pretrained(source)
    except (ImportError, ValueError) as error:
        if "torchvision" not in str(error).lower():
            raise
        # Unpinned, pip would replace torch to suit the newest torchvision.
        fix = f"pip install torchvision torch=={torch.__version__.partition('+')[0]}"
        raise ValueError(f"its processor needs torchvision; run `{fix}`") from error


def load_encoder(encoder: torch.nn.Module, adapter: str) -> None:
    if not (path := find_file(adapter, ENCODER_FILE)):
        raise ValueError(f"it has no {ENCODER_FILE}")
    try:
        encoder.load_state_dict(load_file(path))
    except RuntimeError as error:
        raise ValueError(f"its {ENCODER_FILE} was made for another model") from error


def read_words(adapter: str, model: Any) -> list[int]:
    if not (path := find_file(adapter, WORDS_FILE)):
        raise ValueError(f"it has no {WORDS_FILE}")
    try:
        words = TypeAdapter(list[NonNegativeInt]).validate_json(path.read_text("utf-8-sig"))
    except ValidationError as error:
        raise ValueError(f"its {WORDS_FILE} is not a list of token ids") from error
    if max(words, default=0) >= model.get_output_embeddings().out_features:
        raise ValueError(f"its {WORDS_FILE} was made for another model")
    return words


def find_file(source: str, file: str) -> Path | None:
    try:
        found = cached_file(source, file)
    except OSError:
        return None
    return Path(found) if found else None


def _check_model(source: str) -> None:
    from driveagent_ros.agent.backends.fast.image_tokens import FAMILIES  # It imports this module.

    if not find_file(source, "config.json"):
        if find_file(source, "adapter_config.json"):
            raise ValueError("it is an adapter; give it as --adapter, and its base as --model")
        raise ValueError(
            "it is no folder with a config.json, and the hub did not give it (wrong name, gated or offline)"
        )
    config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise ValueError(f"it is a {config.model_type} model, not one that reads pictures and writes text")
    if config.model_type not in FAMILIES:
        load_processor(source)


def _load_model(source: str, dtype: torch.dtype, layout: AdapterConfig) -> Any:
    config = AutoConfig.from_pretrained(source)
    if layout.text_layers:
        _keep_layers(config.get_text_config(), layout.text_layers)
    if layout.has_encoder and config.model_type not in ("idefics3", "smolvlm"):
        raise ValueError("only SmolVLM and Idefics3 take an adapter's encoder")
    if layout.vision_layers or layout.has_encoder:
        _keep_layers(config.vision_config, layout.vision_layers or 1)
    loaded: Any = AutoModelForImageTextToText.from_pretrained(
        source, config=config, dtype=dtype, output_loading_info=True
    )
    model, report = loaded
    # transformers would fill the gaps with random numbers.
    if missing := report["missing_keys"]:
        raise ValueError(f"its files lack {len(missing)} of its weights, such as {min(missing)}")
    if layout.small_encoder:
        model.own_encoder = SmallEncoder(config.text_config.hidden_size, layout.sharp_px).to(dtype)
    elif layout.object_encoder:
        model.own_encoder = ObjectEncoder(config.text_config.hidden_size)
    return model


def _keep_layers(config: Any, count: int) -> None:
    name = "depth" if hasattr(config, "depth") else "num_hidden_layers"
    if count > getattr(config, name):
        raise ValueError(f"{count} layers are asked of a part that has {getattr(config, name)}")
    setattr(config, name, count)
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:count]


def _check_tags(model: Any, tokenizer: Any) -> None:
    for number, token in tokenizer.added_tokens_decoder.items():
        if TAG.fullmatch(token.content) and number >= model.get_input_embeddings().num_embeddings:
            raise ValueError(f"its embeddings have no row for the token {token.content}")


def _merge(model: Any, adapter: str, token_count: int) -> Any:
    from peft import PeftModel

    if token_count > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(token_count, mean_resizing=False)
    try:
        with warnings.catch_warnings():
            # PEFT would go on with layers that change nothing.
            warnings.filterwarnings("error", "Found missing adapter keys")
            return PeftModel.from_pretrained(model, adapter).merge_and_unload(safe_merge=True)
    except (UserWarning, RuntimeError) as error:
        if isinstance(error, UserWarning) or "size mismatch" in str(error):
            raise ValueError("its weights were made for another model") from error
        raise


def _best_precision(device: str) -> str:
    if device.startswith("cuda"):
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    if device == "mps":
        return "float16"
    # Without these instructions bfloat16 is emulated, and slower than float32. An older torch cannot tell.
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return "bfloat16" if capabilities.get("avx512_bf16") else "float32"
