"""Downloads the default models, so that later runs and the tests need no network."""

import sys

import torch
from huggingface_hub import snapshot_download

from driveagent_ros.agent.backends.weights import CPU_MODEL, model_name
from driveagent_ros.core.devices import choose_device, loading
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import PolicySettings

FILES = ["*.json", "*.jinja", "*.safetensors", "*.txt"]


def download(name: str) -> None:
    with loading("model", name):
        snapshot_download(name, allow_patterns=FILES, ignore_patterns=["onnx/*"])


def main() -> None:
    defaults = PolicySettings()
    # The tests use the small model on any machine.
    needed = {CPU_MODEL, model_name(defaults, choose_device(torch, "auto")), defaults.detector}
    try:
        for name in sorted(needed):
            download(name)
    except InputError as error:
        sys.exit(f"Error: {error}")
    try:
        download(defaults.depth_model)
    except InputError as error:
        print(f"{error} Runs will go without the depth tool until it can be had.", file=sys.stderr)


if __name__ == "__main__":
    main()
