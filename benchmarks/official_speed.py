"""Our runner's speed against the unmodified official Leaderboard 2.1 evaluator's, on the embedded server.

    python benchmarks/official_speed.py LEADERBOARD SCENARIO_RUNNER CARLA/PythonAPI/carla ROUTES.xml

The three folders are your own checkouts. Both runners get the same routes, the same agent (`pace_agent.py`)
and a fresh server, and each brings its own scenarios, criteria and background traffic. The drives are not
equally long, so speed is simulated seconds for each second of wall-clock time, or of CPU time.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.world.traffic_manager import free_manager_port

AGENT = Path(__file__).with_name("pace_agent.py").resolve()
# On 24330 and 24841 the two runners hold the agent up for very different times.
ROUTES = "24211,24224,24781,28035"
LOG_TAIL_CHARS = 3000
UNLIKE = 1.3


class Timing(NamedTuple):
    simulated_s: float
    command_s: float
    driving_s: float
    """From each route's first step to its last."""
    cpu_s: float
    """Of the command and the server."""
    vehicles: float
    images: int


def official(arguments: argparse.Namespace, address: str) -> list[str]:
    host, port = address.split(":")
    free_port = free_manager_port()
    return [
        *("official", str(arguments.checkouts[0] / "leaderboard" / "leaderboard_evaluator.py")),
        *(f"--host={host}", f"--port={port}", f"--traffic-manager-port={free_port}"),
        *(f"--routes={arguments.route_file}", f"--routes-subset={arguments.routes}"),
    ]


def ours(arguments: argparse.Namespace, address: str) -> list[str]:
    return [
        *("run", str(arguments.route_file), f"--routes={arguments.routes}"),
        *(f"--carla={address}", "--rules=leaderboard-2.1"),
    ]


RUNNERS = {"official": official, "ours": ours}


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(arguments: argparse.Namespace, runner: str, camera_hz: float) -> Timing:
    paths = [*map(str, arguments.checkouts), *filter(None, [os.environ.get("PYTHONPATH")])]
    before_s = children_cpu_s()
    with tempfile.TemporaryDirectory() as scratch, closing(ProcessGroup(Path(scratch))) as processes:
        config, log, output = (Path(scratch, name) for name in ("agent.json", "agent.jsonl", "output.txt"))
        config.write_text(json.dumps({"log": str(log), "camera_hz": camera_hz}), encoding="utf-8")
        log.touch()
        words = RUNNERS[runner](arguments, processes.start_simulator(arguments.maps))
        started_s = time.monotonic()
        with output.open("wb") as sink:
            subprocess.run(
                [
                    sys.executable,
                    "-m",
                    "driveagent_ros",
                    *words,
                    f"--agent={AGENT}",
                    f"--agent-config={config}",
                ],
                cwd=scratch,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
                stdout=sink,
                stderr=sink,
            )
        command_s = time.monotonic() - started_s
        routes = [json.loads(line) for line in log.read_text(encoding="utf-8").splitlines()]
        if len(routes) != len(arguments.routes.split(",")):
            log_tail = output.read_text(encoding="utf-8", errors="replace")[-LOG_TAIL_CHARS:]
            sys.exit(f"The {runner} runner drove only {len(routes)} of the routes:\n{log_tail}")
    print(f"{runner}: {[route['ticks'] for route in routes]} ticks", file=sys.stderr)
    ticks, driving_s, vehicles, images = (
        [route[name] for route in routes] for name in ("ticks", "driving_s", "vehicles", "pictures")
    )
    mean_vehicles = fmean(count * weight for count, weight in zip(vehicles, ticks, strict=True)) / fmean(
        ticks
    )
    cpu_s = children_cpu_s() - before_s
    return Timing(sum(ticks) * TICK_S, command_s, sum(driving_s), cpu_s, mean_vehicles, sum(images))


def absolute(path: str) -> Path:
    return Path(path).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkouts", nargs=3, type=absolute, metavar="FOLDER")
    parser.add_argument("route_file", type=absolute)
    parser.add_argument("--maps", type=absolute, help="towns that are not installed")
    parser.add_argument("--routes", default=ROUTES, help="numeric ids, separated by commas")
    parser.add_argument("--camera-hz", type=float, nargs="+", default=[0, 2], help="of six cameras, up to 20")
    arguments = parser.parse_args()
    print(
        "| Cameras, Hz | Runner | Simulated s | Vehicles | Pictures, Hz | Whole command | Driving | By CPU |"
    )
    print(f"|{'---|' * 8}")
    for camera_hz in arguments.camera_hz:
        speeds, lengths_s = [], []
        for runner in RUNNERS:
            timing = measure(arguments, runner, camera_hz)
            speeds.append(
                [timing.simulated_s / cost_s for cost_s in (timing.command_s, timing.driving_s, timing.cpu_s)]
            )
            lengths_s.append(timing.simulated_s)
            cells = timing.vehicles, timing.images / timing.simulated_s, *speeds[-1]
            row = " | ".join(f"{cell:.2f}" for cell in cells)
            print(f"| {camera_hz:g} | {runner} | {timing.simulated_s:.0f} | {row} |", flush=True)
        if max(lengths_s) > UNLIKE * min(lengths_s):
            print("The drives were unlike: one agent was held up, and standing is cheap.", file=sys.stderr)
        ratios = " | ".join(f"**{own / theirs:.2f}**" for theirs, own in zip(*speeds, strict=True))
        print(f"| {camera_hz:g} | ours / official | | | | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
