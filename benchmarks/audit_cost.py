"""What logging the scene adds to a run, and what an audit costs beside the VLM's drive that it audits.

python benchmarks/audit_cost.py bench2drive220.xml OUT_DIR [--routes IDS] [--turns 4]

Run `driveagent towns install` first. The expert drives with no cameras, where the log weighs most.
"""

import argparse
import shutil
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from unittest.mock import patch

from runs import run_to_end

from driveagent_ros.core.settings import Settings
from driveagent_ros.episode import job_runner
from driveagent_ros.episode.callback import EpisodeCallback
from driveagent_ros.harness.run import run

ROUTES = "24240,24330,24757,25318,25955,26396"


def expert_s(route_file: Path, routes: str, out: Path, with_scene: bool) -> float:
    """The wall-clock time of a whole run, with its report."""
    shutil.rmtree(out, ignore_errors=True)
    settings = Settings(route_file=route_file, routes=routes, policy="expert", transport="direct", out=out)
    with nullcontext() if with_scene else patch.object(job_runner, "SceneRecorder", EpisodeCallback):
        started_s = time.perf_counter()
        run(settings)
        return time.perf_counter() - started_s


def log_cost(route_file: Path, routes: str, out: Path, turns: int) -> None:
    expert_s(route_file, routes, out, True)  # Fills the caches.
    ratios = []
    for _ in range(turns):
        # In this order, a machine that slows down or speeds up favours neither.
        times_s = [expert_s(route_file, routes, out, with_scene) for with_scene in (True, False, False, True)]
        ratios.append((times_s[0] + times_s[3]) / (times_s[1] + times_s[2]))
    each = ", ".join(f"{ratio:.3f}" for ratio in ratios)
    print(f"A run with the scene, as a ratio to one without: {median(ratios):.3f}, the median of {each}.")
    actors, ticks = (sum(f.stat().st_size for f in out.glob(f"routes/*/{n}.*")) for n in ("actors", "ticks"))
    print(f"The actors take {actors / ticks:.2f} times the room of ticks.jsonl.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("route_file", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--routes", default=ROUTES)
    parser.add_argument("--turns", type=int, default=4)
    arguments = parser.parse_args()
    route_file, routes, out = arguments.route_file, arguments.routes, arguments.out
    log_cost(route_file, routes, out / "expert", arguments.turns)
    shutil.rmtree(out / "vlm", ignore_errors=True)
    started_s = time.perf_counter()
    run_to_end(out / "vlm", route_file, "--routes", routes, "--model", "bundled", "--transport", "direct")
    drive_s, started_s = time.perf_counter() - started_s, time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "driveagent_ros", "audit", out / "vlm"], check=True, capture_output=True
    )
    audit_s = time.perf_counter() - started_s
    print(f"The audit, as a ratio to the bundled driver's {drive_s:.0f} s: {audit_s / drive_s:.3f}.")


if __name__ == "__main__":
    main()
