"""The expert's real-time factor, and what one worker costs, with cameras off and on.

python benchmarks/throughput.py bench2drive220.xml MAPS_DIR OUT_DIR

With cameras on, all six are rendered and saved at each decision, twice a simulated second.
"""

import argparse
import resource
import shutil
import time
from pathlib import Path

from footprint import follow
from runs import records, routes_with_towns, running

ROWS = {"expert": ("Off", ()), "expert_pictures": ("On", ("--pictures",))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("route_file", "maps", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--routes", help="all whose towns are there if left out")
    parser.add_argument("--transport", default="direct")
    arguments = parser.parse_args()
    routes = arguments.routes or ",".join(routes_with_towns(arguments.route_file, arguments.maps))
    flags = [arguments.route_file, "--maps", arguments.maps, "--routes", routes, "--policy", "expert"]
    columns = (
        "Cameras",
        "Simulated, s",
        "Wall, s",
        "CPU, s",
        "Real-time factor",
        "Peak memory, MB",
        "Disk, MB",
    )
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for name, (cameras, extra) in ROWS.items():
        out = arguments.out / name
        shutil.rmtree(out, ignore_errors=True)
        started_s, cpu_before_s = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        with running(out, *flags, "--transport", arguments.transport, *extra) as run:
            peak_mb = max(sample.resident_mb for sample in follow(run))
        wall_s = time.monotonic() - started_s
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before_s
        simulated_s = sum(record["meta"]["duration_game"] for record in records(out))
        disk_mb = sum(path.stat().st_size for path in out.rglob("*")) / 1e6
        print(
            f"| {cameras} | {simulated_s:.0f} | {wall_s:.0f} | {cpu_s:.0f} | {simulated_s / wall_s:.1f} "
            f"| {peak_mb:.0f} | {disk_mb:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
