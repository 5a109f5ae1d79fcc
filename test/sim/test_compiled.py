"""The cache of the renderer's compiled loops."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import driveagent_ros

KERNEL = """
from typing import NamedTuple

from driveagent_ros.sim.render.compiled import compiled


class {name}(NamedTuple):
    value: float


@compiled
def doubled(given):
    return 2 * given.value


def main():
    print(doubled({name}(2.0)))
"""


def test_an_upgrade_that_renames_a_class_does_not_trip_over_the_old_cache(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "*.safetensors")
    package = shutil.copytree(
        Path(driveagent_ros.__file__).parent, tmp_path / "driveagent_ros", ignore=ignored
    )
    command = [sys.executable, "-B", "-c", "from driveagent_ros.sim.render.pixels import main; main()"]
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for name in ("Before", "After"):
        (package / "sim/render/pixels.py").write_text(KERNEL.format(name=name))
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.stdout == "4.0\n", done.stderr
    assert any((tmp_path / "cache").rglob("*.nbi"))
