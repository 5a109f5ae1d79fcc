"""What a route of ten times the usual length costs, in CPU time and peak memory.

    python benchmarks/long_route.py [--times 10 100]

The expert drives through Gridford in traffic, with a scenario in each usual length. The costs are the whole
command's, simulator included. A run that ends at its first decision shows what starting costs.
"""

import argparse
import random
import resource
import tempfile
from pathlib import Path
from typing import NamedTuple

import carla
from footprint import follow
from lxml import etree
from runs import records, running

from driveagent_ros.core.towns import read_town, town_files

TOWN = "Gridford"
# Bench2Drive's routes are about this long.
USUAL_M = 150
KEYPOINT_EVERY_M = 15
SCENARIO = "DynamicObjectCrossing"


class Cost(NamedTuple):
    simulated_s: float
    cpu_s: float
    peak_mb: float


def write_route(path: Path, length_m: int) -> None:
    """Writes a route that turns at random, and whose start is the same at any length."""
    roads, rng = carla.Map(TOWN, read_town(town_files(None)[TOWN])), random.Random(0)

    def name(lane: carla.Waypoint) -> tuple[int, int]:
        return lane.road_id, lane.lane_id

    walk = [min((entry for entry, _ in roads.get_topology() if not entry.is_junction), key=name).next(10)[0]]
    while len(walk) <= length_m:
        walk.append(rng.choice(sorted(walk[-1].next(1.0), key=name)))
    route = etree.SubElement(etree.Element("routes"), "route", id="long", town=TOWN)
    keypoints, scenarios = (etree.SubElement(route, tag) for tag in ("waypoints", "scenarios"))
    staged = set()
    for at_m, lane in list(enumerate(walk))[::KEYPOINT_EVERY_M]:
        # Lanes overlap in a junction, so a point there does not say which is meant.
        if lane.is_junction:
            continue
        place = {axis: str(getattr(lane.transform.location, axis)) for axis in "xyz"}
        etree.SubElement(keypoints, "position", place)
        if 0 < at_m < length_m and at_m // USUAL_M not in staged:
            staged.add(at_m // USUAL_M)
            scenario = etree.SubElement(scenarios, "scenario", name=f"at_{at_m}", type=SCENARIO)
            etree.SubElement(scenario, "trigger_point", place, yaw=str(lane.transform.rotation.yaw))
    route.getroottree().write(path)


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(length_m: int, only_start: bool = False) -> Cost:
    # Bench2Drive's rules would end a long route after 4,000 ticks.
    flags = ["--policy=expert", "--transport=direct", "--rules=leaderboard-2.1"]
    with tempfile.TemporaryDirectory() as scratch:
        write_route(route_file := Path(scratch, "route.xml"), length_m)
        before_s = children_cpu_s()
        with running(Path(scratch, "run"), route_file, *flags, *["--max-decisions=1"] * only_start) as run:
            peak_mb = max(sample.resident_mb for sample in follow(run))
        [record] = records(run.out)
    if not only_start and record["scores"]["score_route"] < 100:
        raise SystemExit(f"The route of {length_m} m was not driven to its end: {record['status']}.")
    return Cost(record["meta"]["duration_game"], children_cpu_s() - before_s, peak_mb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--times", type=int, nargs="+", default=[10], help="multiples of the usual length")
    multiples = parser.parse_args().times
    start, usual = measure(USUAL_M, only_start=True), measure(USUAL_M)
    print("| Length, m | Simulated s | CPU s | Ratio | Peak MB | Ratio | Driving, CPU ms a second |")
    print(f"|{'---|' * 7}")
    for times in [1, *multiples]:
        cost = usual if times == 1 else measure(times * USUAL_M)
        cpu = f"{cost.cpu_s:.1f} | {cost.cpu_s / usual.cpu_s:.1f}"
        memory = f"{cost.peak_mb:.0f} | {cost.peak_mb / usual.peak_mb:.2f}"
        rate_ms = 1000 * (cost.cpu_s - start.cpu_s) / cost.simulated_s
        print(
            f"| {times * USUAL_M:,} | {cost.simulated_s:.0f} | {cpu} | {memory} | {rate_ms:.0f} |", flush=True
        )
    print(f"\nStarting takes {start.cpu_s:.1f} CPU s.")


if __name__ == "__main__":
    main()
