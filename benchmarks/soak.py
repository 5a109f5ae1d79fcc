"""One worker drives many routes over ROS, with cameras. None may be lost, and nothing may grow.

python benchmarks/soak.py OUT_DIR [--routes 200]

The routes are the bundled ones of every scenario type, over and over under new ids.
"""

import argparse
import copy
import itertools
import sys
from pathlib import Path
from statistics import median

from footprint import follow
from lxml import etree
from runs import faults, records, running

from driveagent_ros.core.towns import BUNDLED

PARTS = 4
FLAT = 1.1


def write_routes(path: Path, count: int) -> list[str]:
    root = etree.Element("routes")
    bundled = etree.parse(BUNDLED / "routes" / "scenario_types.xml").findall("route")
    for number, route in zip(range(count), itertools.cycle(bundled)):
        root.append(copy.deepcopy(route))
        root[-1].set("id", f"{route.get('id')}.{number}")
    path.write_bytes(etree.tostring(root))
    return [route.get("id") for route in root]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--routes", type=int, default=200)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True)
    ids = write_routes(arguments.out / "routes.xml", arguments.routes)
    flags = "--policy", "blind", "--pictures", "--decide-every", 5, "--stop-stuck", 3
    with running(arguments.out / "run", arguments.out / "routes.xml", *flags) as run:
        samples = follow(run)
    print("| Routes | Peak memory, MB | Open files, median | Threads, median |\n|---|---|---|---|")
    rows = []
    for part in range(PARTS):
        first, last = (len(ids) * n // PARTS for n in (part, part + 1))
        during = [sample for sample in samples if first <= sample.finished < last]
        files, threads = median(s.open_files for s in during), median(s.threads for s in during)
        rows.append((max(sample.resident_mb for sample in during), files, threads))
        print(f"| {first + 1} to {last} | {' | '.join(f'{value:.0f}' for value in rows[-1])} |")
    is_whole = [record["route_id"] for record in records(run.out)] == [f"RouteScenario_{i}_rep0" for i in ids]
    starts = (run.out / "logs" / "simulator.log").read_text().count("Listening on")
    print(f"Every route has one result: {is_whole}. Faults: {len(faults(run.out))}. Starts: {starts}.")
    is_flat = all(late <= FLAT * early for early, late in zip(rows[0], rows[-1], strict=True))
    sys.exit(0 if is_whole and is_flat and not faults(run.out) else 1)


if __name__ == "__main__":
    main()
