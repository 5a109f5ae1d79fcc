"""PDM-Lite on the embedded server, route by route against its published results on CARLA.

    python benchmarks/fidelity.py GARAGE CARLA/PythonAPI/carla PYTHON bench2drive220.xml RESULTS.json OUT_DIR

GARAGE is your checkout of carla_garage with PDM-Lite, and PYTHON has its requirements and pydantic.
The agent, its evaluator and its scenarios run unmodified. Run `driveagent towns install` first. Routes that
OUT_DIR already has are not driven again.

It drives every route whose scenario type and whose town's table of speed limits the checkout has. For a type
with no such route, it drives the file's first, with a table that it makes.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import carla
import numpy as np
from lxml import etree
from official_speed import absolute

from driveagent_ros.core.towns import read_town, town_files
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.scenarios.route_file import RouteSpec, read_routes
from driveagent_ros.scenarios.route_outline import outline_of
from driveagent_ros.world.town_file import TownFile

HERE = Path(__file__).resolve().parents[1]
TABLES = Path("team_code", "speed_limits")
RUN_SCRIPT = (
    "import pathlib, sys; from driveagent_ros.leaderboard.official import run_script; "
    "run_script(pathlib.Path(sys.argv[1]), sys.argv[2:])"
)
PATIENCE_S = 900.0
ALIKE = 0.2
# PDM-Lite's tables give each point the limit of the next sign ahead.
SIGN_SEARCHES_M = (50, 150, 300, 600, 1200)
DEFAULT_LIMIT_KMH = 50.0
TABLE_STEP = 5
NOT_A_FAILURE = "min_speed_infractions"

Record = dict[str, Any]


def table_of(town: str) -> Path:
    return TABLES / f"{town}_speed_limits.npy"


def choose(routes: Sequence[RouteSpec], garage: Path) -> list[RouteSpec]:
    sources = (garage / "scenario_runner" / "srunner" / "scenarios").glob("*.py")
    types = {name for path in sources for name in re.findall(r"^class (\w+)", path.read_text(), re.MULTILINE)}
    known = [route for route in routes if route.scenarios[0].type in types]
    chosen = [route for route in known if (garage / table_of(route.town)).exists()]
    for route in known:
        if all(other.scenarios[0].type != route.scenarios[0].type for other in chosen):
            chosen.append(route)
    return chosen


@cache
def whole_town(town: str) -> carla.Map:
    return carla.Map(town, read_town(town_files(None)[town]))


def next_limit_kmh(waypoint: carla.Waypoint) -> float:
    for distance_m in SIGN_SEARCHES_M:
        if signs := waypoint.get_landmarks_of_type(distance_m, carla.LandmarkType.MaximumSpeed):
            return float(min(signs, key=lambda sign: sign.distance).value)
    return DEFAULT_LIMIT_KMH


def prepare(arguments: argparse.Namespace, route: RouteSpec) -> Path:
    """Makes the route's folder: its own route file, its table, and the near part of a large town."""
    folder = arguments.out / route.id
    if (table := folder / table_of(route.town)).exists():
        return folder
    table.parent.mkdir(parents=True, exist_ok=True)
    root = etree.Element("routes")
    root.extend(etree.parse(arguments.route_file).xpath("route[@id = $id]", id=route.id))
    etree.ElementTree(root).write(folder / "route.xml")
    town_map = TownFile(town_files(None)[route.town]).map_for(outline_of(route))
    if town_map.part:
        (folder / f"{route.town}.xodr").write_text(town_map.part, encoding="utf-8")
    if (own := arguments.garage / table_of(route.town)).exists():
        table.symlink_to(own)
        return folder
    waypoints = town_map.planner.plan([carla.Location(*point_m) for point_m in route.keypoints_m])
    places = [waypoint.transform.location for waypoint in waypoints[::TABLE_STEP]]
    limits_kmh = [next_limit_kmh(whole_town(route.town).get_waypoint(place)) for place in places]
    # Lists, since the other interpreter's NumPy may not read this one's arrays.
    contents = {"locations": [(at.x, at.y, at.z) for at in places], "speed_limits": limits_kmh}
    save = "import json, numpy, sys; numpy.save(sys.argv[1], json.load(sys.stdin))"
    subprocess.run([arguments.python, "-c", save, table], input=json.dumps(contents).encode(), check=True)
    return folder


def record_in(folder: Path) -> Record | None:
    try:
        [record] = json.loads((folder / "results.json").read_bytes())["_checkpoint"]["records"]
    except (OSError, ValueError):
        return None
    return None if record["status"] == "Started" else dict(record)


def drive(arguments: argparse.Namespace, folder: Path) -> Record | None:
    if record := record_in(folder):
        return record
    garage = arguments.garage
    paths = garage / "leaderboard", garage / "scenario_runner", arguments.agents, HERE
    with tempfile.TemporaryDirectory() as scratch, closing(ProcessGroup(Path(scratch))) as processes:
        host, port = processes.start_simulator(folder).split(":")
        with (folder / "evaluator.log").open("wb") as log:
            evaluator = subprocess.Popen(
                [
                    *(arguments.python, "-u", "-c", RUN_SCRIPT),
                    garage / "leaderboard" / "leaderboard" / "leaderboard_evaluator_local.py",
                    *(f"--host={host}", f"--port={port}", "--routes=route.xml", "--checkpoint=results.json"),
                    *("--track=MAP", f"--agent={garage / 'team_code' / 'autopilot.py'}"),
                    f"--traffic-manager-seed={arguments.seed}",
                ],
                cwd=folder,
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "SCENARIO_RUNNER_ROOT": str(paths[1])},
                stdout=log,
                stderr=log,
            )
        # The evaluator does not always exit once it has its result.
        deadline_s = time.monotonic() + PATIENCE_S
        while evaluator.poll() is None and not record_in(folder) and time.monotonic() < deadline_s:
            time.sleep(0.5)
        evaluator.kill()
        evaluator.wait()
    return record_in(folder)


def outcome(record: Record | None) -> str:
    """`success` by Bench2Drive's rule, or else what went wrong."""
    if record is None:
        return "no result"
    faults = [kind for kind, found in record["infractions"].items() if found and kind != NOT_A_FAILURE]
    is_complete = record["status"] in ("Completed", "Perfect")
    return ", ".join(faults).replace("_", " ") or ("success" if is_complete else record["status"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("garage", "agents", "python", "route_file", "published", "out"):
        # Resolving an interpreter's link would leave its virtual environment.
        parser.add_argument(name, type=os.path.abspath if name == "python" else absolute)
    parser.add_argument("--routes", help="ids, in place of the usual choice")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    routes = read_routes(arguments.route_file, arguments.routes)
    routes = routes if arguments.routes else choose(routes, arguments.garage)
    routes.sort(key=lambda route: (route.scenarios[0].type, route.town))
    published = json.loads(arguments.published.read_bytes())["_checkpoint"]["records"]
    on_carla = {record["route_id"].split("_")[1]: record for record in published}
    folders = [prepare(arguments, route) for route in routes]
    whole_town.cache_clear()
    print("| Scenario | Route | Town | CARLA | Here | CARLA, s | Here, s |\n|---|---|---|---|---|---|---|")
    same_outcomes = alike_durations = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for route, here in zip(
            routes, pool.map(lambda folder: drive(arguments, folder), folders), strict=True
        ):
            there = on_carla[route.id]
            there_s, here_s = (
                there["meta"]["duration_game"],
                here["meta"]["duration_game"] if here else np.nan,
            )
            same_outcomes += bool(here) and (outcome(there) == "success") == (outcome(here) == "success")
            alike_durations += (is_alike := abs(here_s - there_s) <= ALIKE * there_s)
            print(
                f"| `{route.scenarios[0].type}` | {route.id} | {route.town} | {outcome(there)} "
                f"| {outcome(here)} | {there_s:.1f} | {here_s:.1f}{'' if is_alike else ' ≠'} |",
                flush=True,
            )
    types = {route.scenarios[0].type for route in routes}
    print(
        f"\nOf {len(routes)} routes of {len(types)} types, {same_outcomes} succeed or fail as on CARLA, "
        f"and {alike_durations} take within {ALIKE:.0%} of their time there."
    )


if __name__ == "__main__":
    main()
