"""Counts the drives that the search and random sampling need to find a planted fault.

    python benchmarks/search_efficiency.py --out runs/search-efficiency

All drives are made in this process, and kept in `--out`, so that a second call goes on from the first.
"""

import argparse
import json
import random
import shelve
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from scipy.stats import binomtest

from driveagent_ros.core.lifetime import collect_garbage_less_often
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.episode.job import REFERENCE, DriverSpec, EgoSpec, Job
from driveagent_ros.harness.checks import checked
from driveagent_ros.harness.run import connected
from driveagent_ros.harness.store import RunStore
from driveagent_ros.harness.transport import direct, started
from driveagent_ros.runlog.paths import ROUTE, route_dir
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.runlog.writer import write
from driveagent_ros.scenarios.parameter_values import with_parameters
from driveagent_ros.scenarios.route_file import RouteSpec, read_routes
from driveagent_ros.scenarios.route_writer import route_xml
from driveagent_ros.testing.cases import Case, DrivenCase
from driveagent_ros.testing.outcome import Outcome, outcome_of
from driveagent_ros.testing.search import RouteSearch, Search
from driveagent_ros.testing.search_result import run_flags
from driveagent_ros.testing.search_space import SearchSpace

TYPES = BUNDLED / "routes" / "scenario_types.xml"
BUDGET, MAX_DRIVES = 40, 80
DECISIONS = 22
RANDOM_SEARCHES = 10


@dataclass(frozen=True)
class Fault:
    """A planted fault, and the scenario type and ranges in which it is looked for."""

    policy: str
    level: float
    scenario: str
    ranges: tuple[str, ...]
    distance_m: float | None = None

    @property
    def route(self) -> RouteSpec:
        [route] = read_routes(TYPES, self.scenario)
        return with_parameters(route, {"distance": f"{self.distance_m:g}"} if self.distance_m else {})

    @property
    def settings(self) -> Settings:
        return Settings(
            policy=f"planted_drivers:{self.policy}",
            policy_arg={"level": self.level},
            vary=[f"scenario.{each}" for each in self.ranges],
            traffic=False,
            transport="direct",
            rules="bench2drive",
            max_decisions=DECISIONS,
        )


TIMING = "reaction_time=0.5..5", "trigger_distance=5..30"
WALKER = "walker_speed=0.5..5", *TIMING
FAULTS = (
    Fault("NarrowView", 15, "DynamicObjectCrossing", WALKER, distance_m=30),
    Fault("Lagging", 1, "ParkingCutIn", ("adversary_speed=5..70", *TIMING)),
    Fault("SkipsFrames", 2, "OppositeVehicleRunningRedLight", ("adversary_speed=20..90", *TIMING)),
    Fault("ShortSighted", 9, "ParkingCrossingPedestrian", (*WALKER, "distance=20..40")),
    Fault("MisjudgesRange", 1.7, "PedestrianCrossing", WALKER),
)


class Bench:
    """Drives one planted fault's cases, each only once."""

    def __init__(self, fault: Fault, job_runner, folder: RunFolder, known: shelve.Shelf) -> None:
        self.fault, self.space = fault, SearchSpace(fault.route, fault.settings)
        self._job_runner, self._folder, self._known = job_runner, folder, known

    def search(self, seed: int) -> Search:
        return Search(
            [RouteSearch(self.space, seed, 1, [])],
            lambda routes: [self._outcome(route, DriverSpec()) for route in routes],
            lambda routes: [self._outcome(route, REFERENCE) for route in routes],
        )

    def random_drives(self) -> Iterator[DrivenCase]:
        rng, search = random.Random(f"uniform {self.fault.scenario}"), self.search(0)
        while True:
            values = {each.name: each.draw(rng) for each in self.space.dimensions}
            yield from search.drive_round([(search.routes[0], Case(self.space.route, values))])

    def drives_to_failure(self, seed: int) -> int | None:
        search = self.search(seed)
        return next((drives for drives in search.rounds(MAX_DRIVES) if search.drives[-1].failure), None)

    def _outcome(self, route: RouteSpec, driver: DriverSpec) -> Outcome | None:
        who = "expert" if driver == REFERENCE else f"{self.fault.policy} {self.fault.level}"
        if (key := f"{who} {route_xml(replace(route, id='any'))}") not in self._known:
            result = self._job_runner.run(Job((EgoSpec(route, 0, driver),)), self._folder.path)
            if result.fault:
                raise RuntimeError(result.fault)
            write(route_dir(self._folder.path, route.id) / ROUTE, result.summaries[0])
            log = None if result.unstaged else self._folder.finished_route(route.id)
            self._known[key] = log and outcome_of(self._folder, log)
            shutil.rmtree(route_dir(self._folder.path, route.id))
        return self._known[key]


@contextmanager
def bench_of(fault: Fault, out: Path) -> Iterator[Bench]:
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, shelve.open(str(out / "drives")) as known:
        plain = {"vary": None, "route_file": TYPES, "routes": fault.scenario, "out": Path(scratch)}
        store = RunStore(*checked(fault.settings.model_copy(update=plain)))
        with (
            connected(store.settings) as (processes, server),
            started(store.workload, server, direct, processes, []) as (job_runner, ready),
        ):
            store.open(ready)
            yield Bench(fault, job_runner, RunFolder(store.folder), known)


def fails_again(bench: Bench, routes: Sequence[tuple[RouteSpec, Outcome]], out: Path) -> int:
    """How many of the shrunk files give the same infractions and score under `driveagent run`."""
    folder = out.absolute() / bench.fault.scenario
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "files").mkdir(parents=True)
    for number, (route, _) in enumerate(routes):
        (folder / "files" / f"{number:02d}.xml").write_text(route_xml(replace(route, id=str(number))))
    command = [sys.executable, "-m", "driveagent_ros", "run", folder / "files", "--out", folder / "run"]
    subprocess.run(
        [*command, *run_flags(bench.fault.settings)],
        cwd=Path(__file__).parent,
        check=True,
        capture_output=True,
    )
    run = RunFolder(folder / "run")
    again = [outcome_of(run, run.route(*drive)) for drive in run.drives]
    return sum((a.kind, a.score) == (b.kind, b.score) for a, (_, b) in zip(again, routes, strict=True))


def measure(bench: Bench, seeds: range, most: int, shrinks: int, out: Path) -> dict[str, object]:
    failing = samples = 0
    for driven in bench.random_drives():
        failing, samples = failing + bool(driven.failure), samples + 1
        if failing == RANDOM_SEARCHES or samples == most:
            break
    interval = binomtest(failing, samples).proportion_ci()
    drives, shrunk, costs = [bench.drives_to_failure(seed) for seed in seeds], [], []
    for seed in [seed for seed, count in zip(seeds, drives, strict=True) if count][:shrinks]:
        search = bench.search(seed)
        [route] = search.routes
        for _ in search.rounds(2 * MAX_DRIVES):
            if (failure := next(iter(route.failures.values()), None)) and failure.is_shrunk:
                shrunk.append((failure.smallest.route, failure.smallest.outcome))
                costs.append(len(search.drives) - len(route.explored))
                break
    mean = fmean(count or MAX_DRIVES for count in drives)
    return {
        "fault": f"{bench.fault.policy} {bench.fault.level:g} in {bench.fault.scenario}",
        "failing": f"{failing} of {samples}",
        "share_percent": [round(100 * each, 1) for each in (failing / samples, *interval)],
        "random_mean": round(samples / failing, 1) if failing else None,
        "search": drives,
        "search_mean": mean,
        "ratio": round(mean * failing / samples, 2),
        f"within_{BUDGET}": sum(bool(count and count <= BUDGET) for count in drives),
        "shrinking_drives": costs,
        "fail_again": f"{fails_again(bench, shrunk, out) if shrunk else 0} of {len(shrunk)}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--samples", type=int, default=150, help="the most random drives for each fault")
    parser.add_argument("--shrinks", type=int, default=10, help="the seeds whose failures are shrunk")
    arguments = parser.parse_args()
    collect_garbage_less_often()
    for fault in FAULTS:
        with bench_of(fault, arguments.out) as bench:
            found = measure(
                bench, range(arguments.seeds), arguments.samples, arguments.shrinks, arguments.out
            )
        print(json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
