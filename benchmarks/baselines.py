"""The expert and the blind policy on Bench2Drive's routes, and the expert at several delays on six of them.

python benchmarks/baselines.py bench2drive220.xml OUT_DIR [--table abilities|delays] [--workers N]

Run `driveagent towns install` first. Finished routes in OUT_DIR are not driven again.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

from runs import records, run_to_end

from driveagent_ros.scoring.analysis.abilities import ABILITIES

SIX = ["24211", "24224", "24781", "24330", "24841", "28035"]
DELAYS = [*(("expert", delay_s) for delay_s in (0, 0.5, 1, 2, 7)), ("blind", 0)]


def drive(arguments: argparse.Namespace, name: str, *flags: object) -> Path:
    common = "--transport", "direct", "--workers", arguments.workers
    return run_to_end(arguments.out / name, arguments.route_file, *common, *flags)


def abilities(arguments: argparse.Namespace) -> None:
    found = []
    for policy in ("expert", "blind"):
        out = drive(arguments, policy, "--policy", policy)
        command = [sys.executable, "-m", "driveagent_ros", "score", str(out), "--json"]
        metrics = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        found.append(metrics | metrics["abilities"])
    print("| | Routes | `expert` | `blind` |\n|---|---|---|---|")
    for key in ("driving_score", "success_rate", *ABILITIES):
        cells = " | ".join("" if metrics[key] is None else f"{metrics[key]:.1f}" for metrics in found)
        count = found[0]["ability_routes"].get(key, len(records(out)))
        print(f"| {key.replace('_', ' ').capitalize()} | {count} | {cells} |")


def delays(arguments: argparse.Namespace) -> None:
    print(f"| Policy | Delay, s | {' | '.join(SIX)} | Mean |\n|{'---|' * (len(SIX) + 3)}")
    for policy, delay_s in DELAYS:
        flags = "--routes", ",".join(SIX), "--policy", policy, "--latency", delay_s
        out = drive(arguments, f"{policy}_{delay_s}", *flags)
        scores = {record["route_id"]: record["scores"]["score_composed"] for record in records(out)}
        row = [scores[f"RouteScenario_{route}_rep0"] for route in SIX]
        cells = " | ".join(f"{score:.1f}" for score in [*row, fmean(row)])
        print(f"| `{policy}` | {delay_s} | {cells} |", flush=True)


def main() -> None:
    tables = {"abilities": abilities, "delays": delays}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("route_file", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--table", choices=tables)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    for name in [arguments.table] if arguments.table else tables:
        tables[name](arguments)


if __name__ == "__main__":
    main()
