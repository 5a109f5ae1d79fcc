"""Every team suite with the line-of-sight policy, with and without messages, on the same seeds.

python benchmarks/teams.py OUT_DIR [--seeds N] [--suites NAME ...]

Finished episodes in OUT_DIR are not driven again.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

from scipy.stats import binomtest

from driveagent_ros.scoring.analysis.statistics import mean_interval

Json = dict[str, Any]
SUITES = ["hidden-pedestrian", "blind-crossing", "crossing", "left-turn", "roundabout", "ramp-merge"]
CONDITIONS = {"off": [], "on": ["--messages"], "half lost": ["--loss", "0.5"]}
COLUMNS = {"success_rate": 0, "collision_rate": 0, "deadlock_s": 1, "duration_s": 1, "bytes": 0}


def drive(out: Path, suite: str, seeds: int, condition: str) -> Json:
    flags = ["--policy", "line-of-sight", "--seeds", str(seeds), *CONDITIONS[condition], "--json"]
    folder = out / f"{suite}_{seeds}_{condition.replace(' ', '_')}"
    command = [sys.executable, "-m", "driveagent_ros", "team", suite, *flags, "--out", str(folder)]
    return dict(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def cell(value: float, interval: list[float], digits: int) -> str:
    return f"{value:,.{digits}f} ({interval[0]:,.{digits}f} to {interval[1]:,.{digits}f})"


def row(suite: str, condition: str, result: Json) -> str:
    cells = [cell(result[key], result["intervals"][key], digits) for key, digits in COLUMNS.items()]
    cells[1] = f"{result['collisions']}; {cells[1]}"
    return f"| `{suite}` | {result['episodes']} | {condition} | {' | '.join(cells)} |"


def paired_row(suite: str, off: Json, on: Json) -> str:
    pairs = list(zip(off["by_seed"], on["by_seed"], strict=True))
    averted = sum(before["collision"] > after["collision"] for before, after in pairs)
    caused = sum(before["collision"] < after["collision"] for before, after in pairs)
    cells = [
        str(averted),
        str(caused),
        f"{binomtest(averted, averted + caused).pvalue:.2g}" if averted + caused else "",
    ]
    for key in ("deadlock_s", "duration_s"):
        changes = [after[key] - before[key] for before, after in pairs]
        cells.append(cell(fmean(changes), mean_interval(changes), 1))
    return f"| `{suite}` | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=30, help="at least 2")
    parser.add_argument("--suites", nargs="+", default=SUITES)
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error("an interval needs at least 2 seeds")
    print("| Suite | Seeds | Messages | Success, % | Collisions; % | Deadlock, s | Duration, s | Bytes |")
    print(f"|{'---|' * 8}")
    paired = []
    for suite in arguments.suites:
        results = {}
        for condition in CONDITIONS if suite == "blind-crossing" else ("off", "on"):
            results[condition] = drive(arguments.out, suite, arguments.seeds, condition)
            print(row(suite, condition, results[condition]), flush=True)
        paired.append(paired_row(suite, results["off"], results["on"]))
    print("\n| Suite | Collisions averted | Caused | p | Change in deadlock, s | Change in duration, s |")
    print(f"|{'---|' * 6}", *paired, sep="\n")


if __name__ == "__main__":
    main()
