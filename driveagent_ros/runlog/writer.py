"""Writes the models of `schema` and `team_schema` to their files."""

import json
from pathlib import Path

from driveagent_ros.core.files import write_json
from driveagent_ros.runlog.schema import Stored


def write(path: Path, model: Stored, durable: bool = False) -> None:
    """Replaces the file atomically."""
    write_json(path, model.model_dump(mode="json", exclude_unset=True), durable)


def append(path: Path, model: Stored) -> None:
    """Adds a line to a log."""
    with path.open("ab") as log:
        log.write(as_line(model).encode())


def as_line(model: Stored) -> str:
    return json.dumps(model.model_dump(mode="json", exclude_unset=True)) + "\n"
