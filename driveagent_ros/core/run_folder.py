"""The names and the format version of what a run stores. docs/run-folder.md describes each file."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

FORMAT_VERSION = 1


def route_dir(run_dir: Path, route_id: str) -> Path:
    """An id is text from a file, and must not name a place outside the run."""
    return run_dir / "routes" / quote(route_id, safe="").replace(".", "%2E", route_id.startswith("."))


def write_json(path: Path, value: Any) -> None:
    """Whole or not at all, whenever the run is killed."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    partial.replace(path)
