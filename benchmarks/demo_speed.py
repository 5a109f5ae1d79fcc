"""The wall-clock time of `make demo`'s drive, as a ratio to that of release 0.1.0's driver and route.

    python benchmarks/demo_speed.py OUT_DIR [--turns N]

The two take turns, so that both meet the same load. Each time is of the whole command.
"""

import argparse
import shutil
import time
from pathlib import Path
from statistics import median

from runs import run_to_end

from driveagent_ros.core.towns import BUNDLED

ROUTE = BUNDLED / "routes" / "scenario_types.xml", "--routes", "OppositeVehicleTakingPriority"
FIRST_RELEASE = Path(__file__).parents[1] / "test" / "data" / "adapter-format-1"


def wall_s(out: Path, *flags: object) -> float:
    shutil.rmtree(out, ignore_errors=True)
    started_s = time.monotonic()
    run_to_end(out, *flags)
    return time.monotonic() - started_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--turns", type=int, default=3)
    arguments, ratios = parser.parse_args(), []
    for _ in range(max(arguments.turns, 1)):
        now_s = wall_s(arguments.out / "demo-bundled", *ROUTE, "--model", "bundled")
        before_s = wall_s(arguments.out / "demo-first-release", "--adapter", FIRST_RELEASE)
        ratios.append(now_s / before_s)
        print(f"{now_s:.1f} s, against {before_s:.1f} s.", flush=True)
    print(f"The median ratio is {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}.")


if __name__ == "__main__":
    main()
