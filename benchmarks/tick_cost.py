"""The CPU time of a tick, for the whole command, against an earlier checkout of this project in the same run.

    python benchmarks/tick_cost.py EARLIER_CHECKOUT bench2drive220.xml [--official LEADERBOARD RUNNER AGENTS]

Run `driveagent towns install` first. The expert drives a sample of the routes, for at most 40 s each, and the
time is that of every process: start-up, loading, the simulator, the logs and the report. Each route has
been started once before, so that the caches are filled. With `--repeats`, the two checkouts take turns, and
each one's median counts, which helps on a machine whose speed drifts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import official_speed
from footprint import follow
from official_speed import children_cpu_s
from runs import running

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.towns import town_bytes, town_files
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.scenarios.route_file import read_routes

HERE = Path(__file__).resolve().parents[1]
SMALL_TOWNS = ("Town01", "Town02", "Town03", "Town04", "Town05", "Town06", "Town07", "Town10HD")
MAX_DECISIONS = 80
BARE_TICKS, BARE_CARS = 4000, 15
BARE_CLIENT = """
import carla, os, sys
host, port = sys.argv[1].split(":")
client = carla.Client(host, int(port), 2)
client.set_timeout(60)
client.get_world().apply_settings(carla.WorldSettings(True, False, 0.05))
world = client.load_world("Town05", False)
manager = client.get_trafficmanager(int(port) + 2)
manager.set_synchronous_mode(True)
world.tick()
blueprint = world.get_blueprint_library().find("vehicle.lincoln.mkz_2020")
for spot in world.get_map().get_spawn_points()[: int(sys.argv[2])]:
    world.spawn_actor(blueprint, spot).set_autopilot(True, manager.get_port())
for _ in range(int(sys.argv[3])):
    world.tick()
os._exit(0)
"""


class Case(NamedTuple):
    towns: tuple[str, ...]
    every: int
    """It takes one in so many of those towns' routes, in file order."""
    flags: tuple[str, ...] = ()
    is_compared: bool = True


CASES = {
    "small": Case(SMALL_TOWNS, 3),
    "Town12": Case(("Town12",), 10),
    "cameras": Case(SMALL_TOWNS, 9, ("--pictures",)),
    "Town12-cameras": Case(("Town12",), 35, ("--pictures",), is_compared=False),
    "Town13-cameras": Case(("Town13",), 16, ("--pictures",), is_compared=False),
}


class Cost(NamedTuple):
    ticks: int
    tick_ms: float
    peak_mb: float
    disk_mb: float


@contextmanager
def inside(folder: Path) -> Iterator[None]:
    """`python -m` takes the package from the working folder."""
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def drive(checkout: Path, *flags: object) -> Cost:
    with tempfile.TemporaryDirectory() as scratch, inside(checkout):
        out, before_s = Path(scratch, "run"), children_cpu_s()
        common = "--policy", "expert", "--transport", "direct", "--start-timeout-s", 600
        with running(out, *flags, *common, env={"PYTHONPATH": str(checkout)}) as run:
            peak_mb = max(sample.resident_mb for sample in follow(run))
        ticks = sum(log.read_bytes().count(b"\n") for log in out.glob("routes/*/ticks.jsonl"))
        disk_mb = sum(path.stat().st_size for path in out.rglob("*")) / 1e6
        return Cost(ticks, 1000 * (children_cpu_s() - before_s) / ticks, peak_mb, disk_mb)


def median(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.tick_ms)[len(costs) // 2]


def bare_tick_ms(maps: Path) -> float:
    before_s = children_cpu_s()
    with tempfile.TemporaryDirectory() as scratch, closing(ProcessGroup(Path(scratch))) as processes:
        words = processes.start_simulator(maps), str(BARE_CARS), str(BARE_TICKS)
        subprocess.run([sys.executable, "-c", BARE_CLIENT, *words], check=True, capture_output=True)
    return 1000 * (children_cpu_s() - before_s) / BARE_TICKS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("earlier", type=official_speed.absolute)
    parser.add_argument("route_file", type=official_speed.absolute)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--official", dest="checkouts", nargs=3, type=official_speed.absolute)
    arguments = parser.parse_args()
    routes, now_ms = read_routes(arguments.route_file), {}
    print("| Case | Routes | Ticks | CPU ms a tick | Earlier | Ratio | Peak MB | Earlier | Disk, MB |")
    print(f"|{'---|' * 9}")
    with tempfile.TemporaryDirectory() as scratch:
        arguments.maps = maps = Path(scratch)
        # Unpacked, since an earlier checkout may not read them otherwise.
        for town in {route.town for route in routes}:
            (maps / f"{town}.xodr").write_bytes(town_bytes(town_files(None)[town]))
        for name in arguments.cases:
            case = CASES[name]
            ids = [route.id for route in routes if route.town in case.towns][:: case.every]
            flags = [arguments.route_file, "--maps", maps, "--routes", ",".join(ids), *case.flags]
            drive(HERE, *flags, "--max-decisions", 1)
            if case.is_compared:
                # All that it caches is the compiled renderer.
                drive(arguments.earlier, *case.flags, "--max-decisions", 1)
            checkouts = [HERE, arguments.earlier] if case.is_compared else [HERE]
            turns = [
                [drive(checkout, *flags, "--max-decisions", MAX_DECISIONS) for checkout in checkouts]
                for _ in range(arguments.repeats)
            ]
            now = median([turn[0] for turn in turns])
            now_ms[name], before_ms, ratio, before_mb = now.tick_ms, "", "", ""
            if case.is_compared:
                before = median([turn[1] for turn in turns])
                before_ms, before_mb = f"{before.tick_ms:.1f}", f"{before.peak_mb:.0f}"
                ratio = f"{before.tick_ms / now.tick_ms:.1f}"
            print(
                f"| {name} | {len(ids)} | {now.ticks} | {now.tick_ms:.1f} | {before_ms} | {ratio} "
                f"| {now.peak_mb:.0f} | {before_mb} | {now.disk_mb:.0f} |",
                flush=True,
            )
        if "small" in now_ms:
            bare_ms = bare_tick_ms(maps)
            print(
                f"\nA bare client: {bare_ms:.1f} ms; small towns, {now_ms['small'] / bare_ms:.1f} times that."
            )
        if arguments.checkouts:
            arguments.routes = official_speed.ROUTES
            timings = [official_speed.measure(arguments, runner, 0) for runner in ("official", "ours")]
            theirs_ms, ours_ms = (1000 * TICK_S * each.cpu_s / each.simulated_s for each in timings)
            print(
                f"With one hosted agent, the official evaluator: {theirs_ms:.1f} ms; "
                f"our runner: {ours_ms:.1f} ms; ratio {theirs_ms / ours_ms:.1f}."
            )


if __name__ == "__main__":
    main()
