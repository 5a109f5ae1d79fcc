"""Scores of the expert at several delays, and of the blind policy, on six Bench2Drive routes.

python benchmarks/baselines.py bench2drive220.xml MAPS_DIR OUT_DIR

A finished run in OUT_DIR is not driven again.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean

ROUTES = ["24211", "24224", "24781", "24330", "24841", "28035"]
ROWS = [*(("expert", delay_s) for delay_s in (0, 0.5, 1, 2, 7)), ("blind", 0)]


def scores(arguments: argparse.Namespace, policy: str, delay_s: float) -> list[float]:
    out = arguments.out / f"{policy}-{delay_s}-{arguments.transport}"
    if not out.exists():
        partial = out.with_name(f"{out.name}-partial")
        shutil.rmtree(partial, ignore_errors=True)
        flags = {"routes": ",".join(ROUTES), "maps": arguments.maps, "policy": policy, "latency": delay_s}
        flags |= {"transport": arguments.transport, "out": partial}
        command = [sys.executable, "-m", "driveagent_ros", "run", arguments.route_file]
        subprocess.run([*command, *(f"--{k}={v}" for k, v in flags.items())], check=True, stdout=sys.stderr)
        partial.rename(out)
    summaries = (json.loads((out / "routes" / route / "route.json").read_bytes()) for route in ROUTES)
    return [summary["record"]["scores"]["score_composed"] for summary in summaries]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("route_file", "maps", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--transport", default="direct")
    arguments = parser.parse_args()
    print(f"| Policy | Delay, s | {' | '.join(ROUTES)} | Mean |\n|{'---|' * (len(ROUTES) + 3)}")
    for policy, delay_s in ROWS:
        row = scores(arguments, policy, delay_s)
        print(f"| `{policy}` | {delay_s} | {' | '.join(f'{score:.1f}' for score in [*row, fmean(row)])} |")


if __name__ == "__main__":
    main()
