"""Runs the installed command as a user would, and reads what it wrote."""

import json
import os
import subprocess
import sys
from pathlib import Path

from driveagent_ros.core.towns import BUNDLED

DRIVEAGENT = str(Path(sys.executable).parent / "driveagent")
TOUR = BUNDLED / "routes" / "town_tour.xml"
PATIENCE_S = 600


def driveagent(*arguments, cwd=None, env=None):
    command = [DRIVEAGENT, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=PATIENCE_S
    )


def drive(out, *arguments, env=None):
    """Returns what it printed."""
    done = driveagent("run", *arguments, "--out", out, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_log(out, name, route="*"):
    [path] = out.glob(f"routes/{route}/{name}.jsonl")
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def install(folder, entry_points):
    """What pip leaves for a package whose modules are in that folder. Returns the environment to run in."""
    metadata = folder / "plug_in-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: plug-in\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(entry_points)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}
