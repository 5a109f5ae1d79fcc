"""Chooses a model's device, and reports weights that cannot be loaded. It does not import torch itself."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from driveagent_ros.core.errors import InputError


def choose_device(torch: Any, wanted: str) -> str:
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.insert(0, "mps")
    if torch.cuda.is_available():
        present[:0] = ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if wanted not in ("auto", *present):
        raise InputError(f"There is no device {wanted!r} here; there are {', '.join(present)}.")
    return present[0] if wanted == "auto" else wanted


@contextmanager
def loading(what: str, name: str) -> Iterator[str]:
    """Yields the name with `~` expanded, and turns any failure to load it into one line."""
    path = Path(name).expanduser()
    if name.startswith(("/", ".", "~")) and not path.is_dir():
        raise InputError(f"Cannot load the {what} {name}: there is no such folder.")
    try:
        yield str(path) if path.is_dir() else name
    except InputError:
        raise
    except Exception as error:  # The hub, safetensors and each model class raise their own kinds.
        reason = re.sub(r"\s+", " ", str(error)).strip().split(". ")[0][:300].rstrip(".")
        raise InputError(f"Cannot load the {what} {name}: {reason}.") from error
