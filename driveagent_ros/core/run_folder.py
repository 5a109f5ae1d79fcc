"""The names and the format version of what a run stores. docs/run-folder.md describes each file."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

FORMAT_VERSION = 1
VIDEO = "video.mp4"
SO_FAR = "so_far.json"
FAULTS = "faults.jsonl"
TEAM, TEAM_FORMAT_VERSION = "team.json", 1
MAX_NAME_CHARACTERS = 120


def route_dir(run_dir: Path, route_id: str, repetition: int = 0) -> Path:
    """An id is text from a file. It must not name a place outside the run, nor outgrow a file name."""
    name = quote(route_id, safe="").replace(".", "%2E", route_id.startswith("."))
    if not 0 < len(name) <= MAX_NAME_CHARACTERS:
        name = f"{name[:MAX_NAME_CHARACTERS]}+{hashlib.sha256(route_id.encode()).hexdigest()[:12]}"
    return run_dir / "routes" / (f"{name}+rep{repetition}" if repetition else name)


def episode_dir(run_dir: Path, seed: int) -> Path:
    """For what a team's egos share."""
    return run_dir / "episodes" / f"seed{seed}"


def write_text(path: Path, text: str, durable: bool = False) -> None:
    """Whole or not at all, whenever the run is killed; if `durable`, also when the power fails."""
    partial = path.with_suffix(".partial")
    partial.write_text(text, encoding="utf-8", errors="replace")
    if durable:
        sync(partial)
    partial.replace(path)


def write_json(path: Path, value: Any, durable: bool = False) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n", durable)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
