"""What a drive costs within a sweep against a plain run, and whether two workers give one worker's results.

    python benchmarks/sweep_cost.py OUT_DIR [--drives N]

The plain run repeats a route with N seeds, and the sweep varies the seed over the same N, so both make the
same drives. The cost is the CPU time of the whole command, with all its processes, its report and its page.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

from runs import drives

from driveagent_ros.core.towns import BUNDLED

TOUR = BUNDLED / "routes" / "town_tour.xml"
FLAGS = "--routes=crossing", "--policy=expert", "--transport=direct", "--no-traffic"


def driveagent(command: str, out: Path, *flags: str) -> tuple[str, float]:
    """What it printed, and its CPU time in seconds."""
    shutil.rmtree(out, ignore_errors=True)
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    arguments = [sys.executable, "-m", "driveagent_ros", command, TOUR, *FLAGS, *flags, "--out", out]
    printed = subprocess.run(arguments, check=True, capture_output=True, text=True).stdout
    return printed, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--drives", type=int, default=12)
    arguments = parser.parse_args()
    out, count = arguments.out, arguments.drives
    seeds = f"--vary=run.seed={','.join(map(str, range(count)))}"
    _, run_s = driveagent("run", out / "run", f"--repetitions={count}")
    _, sweep_s = driveagent("sweep", out / "sweep", seeds)
    is_same = sorted(drives(out / "run")[0].values()) == sorted(drives(out / "sweep")[0].values())
    print(f"A drive costs {run_s / count:.2f} s in a run and {sweep_s / count:.2f} s in a sweep.")
    print(f"The ratio is {sweep_s / run_s:.2f}. The drives are the same: {is_same}.", flush=True)
    grid = "--vary=scenario.walker_speed=1,3", "--vary=run.latency=0,2", "--json"
    rows = [json.loads(driveagent("sweep", out / n, *grid, f"--workers={n}")[0])["rows"] for n in "12"]
    is_same = rows[0] == rows[1] and drives(out / "1") == drives(out / "2")
    print(f"Two workers give one worker's {len(rows[0])} rows, and all their ticks: {is_same}.")


if __name__ == "__main__":
    main()
