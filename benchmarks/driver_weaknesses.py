"""The bundled driver's score against each sensor fault, and the failures that the search finds in it.

    python benchmarks/driver_weaknesses.py OUT_DIR [--levels 0.4,0.8] [--budget 14] [-- RUN FLAGS]

It prints both as Markdown tables. Drives that OUT_DIR already holds are kept, so give a new folder for a
new driver. The flags after `--`, such as `--adapter DIR`, go to every command.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from driveagent_ros.core.perturbations import NAMES
from driveagent_ros.core.towns import BUNDLED
from driveagent_ros.report import wording
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.scenarios.parameter_values import with_parameters
from driveagent_ros.scenarios.route_file import RouteSpec, read_routes
from driveagent_ros.scenarios.route_writer import route_xml

FLAGS = "--model=bundled", "--precision=float32", "--transport=direct", "--no-traffic", "--stop-stuck=12"
# By scenario type: the keypoints to keep, and the parameters that fit it into those.
ROUTES = {
    "DynamicObjectCrossing": (4, {"distance": "28"}),
    "ParkingCrossingPedestrian": (4, {"distance": "26"}),
    "ParkingCutIn": (5, {}),
    "OppositeVehicleRunningRedLight": (None, {}),
}
TIMING, WEATHER = (
    "scenario.reaction_time=1..5",
    ("weather.sun_altitude_angle=-30..90", "weather.fog_density=0..100"),
)
RANGES = {
    "OppositeVehicleRunningRedLight": ("scenario.adversary_speed=20..90", TIMING),
    "ParkingCutIn": ("scenario.adversary_speed=5..70", TIMING, *WEATHER),
    "ParkingCrossingPedestrian": ("scenario.walker_speed=0.5..5", TIMING, *WEATHER),
    "DynamicObjectCrossing": ("scenario.walker_speed=0.5..5", TIMING, "perturb.glare=0..0.5"),
}


def short_route(kind: str) -> RouteSpec:
    [route], (keypoints, values) = read_routes(BUNDLED / "routes" / "scenario_types.xml", kind), ROUTES[kind]
    return replace(with_parameters(route, values), keypoints_m=route.keypoints_m[:keypoints])


def driveagent(*arguments: object) -> str:
    command = [sys.executable, "-m", "driveagent_ros", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def fault_table(out: Path, kinds: list[str], levels: list[str], flags: list[str]) -> None:
    """One run, so that the model is loaded once. Each route file names its own fault."""
    (files := out / "routes").mkdir(parents=True, exist_ok=True)
    cells = [("none", "0"), *((name, level) for name in NAMES for level in levels)]
    for kind in kinds:
        for name, level in cells:
            variation = {f"perturb.{name}": level} if name in NAMES else {}
            route = replace(short_route(kind), id=f"{kind}_{name}_{level}", variation=variation)
            (files / f"{route.id}.xml").write_text(route_xml(route))
    driveagent("run", files, *flags, "--out", out / "faults")
    summaries = RunFolder(out / "faults").summaries

    def scores(name: str, level: str) -> str:
        records = (summaries[f"{kind}_{name}_{level}", 0].record for kind in kinds)
        return ", ".join(f"{record.scores['score_composed']:.0f}" for record in records)

    print(f"Scores on {', '.join(kinds)}. Undisturbed: {scores('none', '0')}.\n")
    print(f"| Fault | {' | '.join(f'Level {level}' for level in levels)} |\n|---|{'---|' * len(levels)}")
    for name in NAMES:
        print(f"| `{name}` | {' | '.join(scores(name, level) for level in levels)} |", flush=True)


def failure_table(out: Path, budget: int, flags: list[str]) -> None:
    print("\n| Scenario | Failure | Found at drive | As found | Shrunk | Score |\n|---|---|---|---|---|---|")
    for kind, ranges in RANGES.items():
        (path := out / f"{kind}.xml").write_text(route_xml(short_route(kind)))
        varied = [f"--vary={each}" for each in ranges]
        printed = driveagent(
            "search", path, *varied, *flags, f"--budget={budget}", "--json", "--out", out / kind
        )
        failures = json.loads(printed)["failures"]
        for each in failures:
            first, unfinished = each["first"], "" if each["is_shrunk"] else ", not to the end"
            cells = wording.name(each["kind"]), first["number"], in_words(first["values"])
            shrunk = f"{in_words(each['values'])}{unfinished}"
            print(
                f"| `{kind}` | {' | '.join(map(str, cells))} | {shrunk} | {each['score']:.0f} |", flush=True
            )
        if not failures:
            print(f"| `{kind}` | None in {budget} drives | | | | |", flush=True)


def in_words(values: dict[str, float]) -> str:
    return ", ".join(f"`{name.partition('.')[2]}` {value:g}" for name, value in values.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--levels", default="0.4,0.8")
    parser.add_argument("--fault-routes", type=int, default=2, help="how many of the routes get faults")
    parser.add_argument("--budget", type=int, default=14, help="the drives of each search")
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_intermixed_args()
    flags = [*FLAGS, *arguments.flags]
    fault_table(arguments.out, list(ROUTES)[: arguments.fault_routes], arguments.levels.split(","), flags)
    failure_table(arguments.out, arguments.budget, flags)


if __name__ == "__main__":
    main()
