"""What the tools' networks share: loading, and images as tensors."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from driveagent_ros.core.devices import choose_device
from driveagent_ros.core.rig import RgbImage


def load(architecture: Any, source: str, wanted_device: str) -> Any:
    """Loads a network in float32. Each network chooses the parts that can do with less."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = choose_device(torch, wanted_device)
    model, report = architecture.from_pretrained(source, dtype=torch.float32, output_loading_info=True)
    # transformers would fill these with random numbers.
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"it lacks {len(missing)} of its weights, such as {missing[0]}")
    return model.to(device).eval()


def fast_dtype(device: torch.device) -> torch.dtype:
    if device.type != "cpu":
        return torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32. An older torch cannot tell.
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return torch.bfloat16 if capabilities.get("avx512_bf16") else torch.float32


def normalised(image: RgbImage, mean: Sequence[float], deviation: Sequence[float]) -> torch.Tensor:
    """Returns the image as a normalised batch of one."""
    pixels = (torch.tensor(image) / 255 - torch.tensor(mean)) / torch.tensor(deviation)
    return pixels.permute(2, 0, 1)[None]
