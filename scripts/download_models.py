"""Downloads the default models, so that later runs and the tests need no network."""

import argparse
import sys
from collections.abc import Collection
from pathlib import PurePosixPath

import torch
from huggingface_hub import hf_hub_download, model_info

from driveagent_ros.agent.backends.weights import CPU_MODEL, model_name
from driveagent_ros.audit.reading.tagger import ENCODER
from driveagent_ros.core.devices import choose_device, loading
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import PolicySettings, TeamSettings
from driveagent_ros.learning.train.recipe import read_recipe

SUFFIXES = (".json", ".jinja", ".safetensors", ".txt")
# The embedder's repository also holds files for training and for other libraries.
EMBEDDER_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def download(name: str, only: Collection[str] = ()) -> None:
    """Downloads a model file by file, since not every mirror of the hub lists folders."""
    with loading("model", name):
        for file in (PurePosixPath(each.rfilename) for each in model_info(name).siblings or ()):
            if file.suffix in SUFFIXES and len(file.parts) == 1 and (file.name in only or not only):
                hf_hub_download(name, file.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demo", action="store_true", help="only those of the bundled driver and its tools")
    demo_only = parser.parse_args().demo
    defaults = PolicySettings()
    try:
        # The demo and the tests use the small model on any machine.
        download(CPU_MODEL)
        download(defaults.detector)
        if not demo_only:
            if (default_model := model_name(defaults, choose_device(torch, "auto"))) != CPU_MODEL:
                download(default_model)
            for embedder in {TeamSettings().embedder, ENCODER}:
                download(embedder, EMBEDDER_FILES)
            download(str(read_recipe("cpu", []).backbone))
    except InputError as error:
        sys.exit(f"Error: {error}")
    try:
        download(defaults.depth_model)
    except InputError as error:
        print(f"{error} Runs will go without the depth tool until it can be had.", file=sys.stderr)


if __name__ == "__main__":
    main()
