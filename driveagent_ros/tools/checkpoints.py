"""Looks at a checkpoint without importing torch, so that a tool with no weights is withheld at once."""

import json
from pathlib import Path
from typing import Any

import huggingface_hub as hub

from driveagent_ros.core.devices import loading

CONFIG = "config.json"
HUB_WAIT_S = 10.0


def read_config(what: str, name: str, model_type: str) -> dict[str, Any]:
    with loading(what, name) as source:
        path = Path(source, CONFIG) if Path(source).is_dir() else _download(source)
        config = dict(json.loads(path.read_text(encoding="utf-8")))
        if config.get("model_type") != model_type:
            raise ValueError(f"its model_type is {config.get('model_type')!r}, not {model_type!r}")
    return config


def _download(name: str) -> Path:
    cached = hub.try_to_load_from_cache(name, CONFIG)
    if isinstance(cached, str):
        return Path(cached)
    if hub.is_offline_mode():
        raise OSError("it has not been downloaded, and HF_HUB_OFFLINE is set")
    # The download itself retries a hub that is out of reach, and then hides the reason.
    hub.get_hf_file_metadata(hub.hf_hub_url(name, CONFIG), timeout=HUB_WAIT_S)
    return Path(hub.hf_hub_download(name, CONFIG))
