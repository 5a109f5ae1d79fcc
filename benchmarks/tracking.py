"""The expert by meta-actions and by trajectories, on the first route of each scenario type.

python benchmarks/tracking.py bench2drive220.xml OUT_DIR [--workers N] [--repetitions N]

Run `driveagent towns install` first. Finished routes in OUT_DIR are not driven again.
"""

import argparse
import cmath
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
from runs import records, run_to_end

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.trajectory import positions_at
from driveagent_ros.scenarios.route_file import read_routes


def lines(path: Path) -> dict[int, dict]:
    return {line["frame"]: line for line in map(json.loads, path.read_text().splitlines())}


def errors(route: Path) -> Iterator[tuple[float, float]]:
    """After each tick, how far the car's place and speed are from those of the trajectory that drove it."""
    ticks, decisions = lines(route / "ticks.jsonl"), lines(route / "decisions.jsonl")
    for frame, tick in ticks.items():
        if (after := ticks.get(frame + 1)) and not tick["fallback"]:
            start, time_s = ticks[tick["plan_frame"]], (frame + 1 - tick["plan_frame"]) * TICK_S
            times_s = time_s - TICK_S, time_s, time_s + TICK_S
            trajectory = decisions[start["frame"]]["trajectory"]
            before_m, wanted_m, next_m = positions_at(trajectory, times_s) @ (1, 1j)
            moved_m = complex(*after["position_m"][:2]) - complex(*start["position_m"][:2])
            yield (
                abs(moved_m * cmath.rect(1, -start["yaw_rad"]) - wanted_m),
                abs(after["speed_mps"] - abs(next_m - before_m) / (2 * TICK_S)),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("route_file", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--repetitions", type=int, default=1)
    arguments = parser.parse_args()
    firsts = {route.scenarios[0].type: route.id for route in reversed(read_routes(arguments.route_file))}
    flags = "--routes", ",".join(firsts.values()), "--policy", "expert", "--transport", "direct"
    print("| `--output` | Drives | Driving score | Drives that score 100 |\n|---|---|---|---|")
    for output in ("trajectory", "meta-actions"):
        more = "--output", output, "--workers", arguments.workers, "--repetitions", arguments.repetitions
        out = run_to_end(arguments.out / output, arguments.route_file, *flags, *more)
        scores = [record["scores"]["score_composed"] for record in records(out)]
        print(f"| `{output}` | {len(scores)} | {fmean(scores):.1f} | {scores.count(100)} |", flush=True)
    found = [pair for route in (arguments.out / "trajectory" / "routes").iterdir() for pair in errors(route)]
    place_m, speed_mps = np.percentile(found, 95, axis=0)
    print(f"\nThe error's 95th percentile, of {len(found)} ticks: {place_m:.2f} m, {speed_mps:.2f} m/s.")


if __name__ == "__main__":
    main()
