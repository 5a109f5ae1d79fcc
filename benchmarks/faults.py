"""Kills and freezes every part of a run at seeded moments, and compares it with an undisturbed one.

python benchmarks/faults.py OUT_DIR [--faults 50] [--seed 0]

The model is a stand-in that calls all three tool nodes and takes its plan from a hash of every image
that it gets, so one wrong pixel changes the drive.
"""

import argparse
import hashlib
import itertools
import json
import os
import random
import shutil
import signal
import sys
import time
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
from runs import Run, drives, faults, run_to_end, running, wait_until

from driveagent_ros.agent.backend import Backend, Request
from driveagent_ros.core.towns import BUNDLED

FLAGS = (
    *(BUNDLED / "routes" / "town_tour.xml", "--routes", "straight,avenue,crossing,hard-brake,t-junction"),
    *("--model", "hasher:", "--mode", "tool", "--tools", "simulator"),
    *("--decide-every", 2, "--max-decisions", 3, "--tries", 100),
)
# A word of each one's command line.
TARGETS = {
    "simulator": "driveagent_ros.sim",
    "client": "cli.worker_entry",
    **{
        f"{node} node": f"nodes.main {node}"
        for node in ("agent", "controller", "roi_tool", "depth_tool", "detection_tool")
    },
    "worker": "ray::WorkerActor",
    "run": "driveagent_ros run",
}
SIGNALS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}
# Longer than the run waits for anything else.
RUN_FROZEN_S = 20.0
CALLS = [
    ("RoI_Inspection", {"bbox": [0, 0, 200, 100]}),
    ("depth_estimation", {}),
    ("detect_3d_objects", {"object_text": "car"}),
]


class HashBackend(Backend):
    def reply(self, request: Request) -> str:
        if (made := sum(turn.role == "assistant" for turn in request.turns)) < len(CALLS):
            name, params = CALLS[made]
            text = json.dumps(params | {"view_index": "front"})
            return f"<call_tool><tool_name>{name}</tool_name><params>{text}</params></call_tool>"
        digest = hashlib.sha256(b"".join(image.tobytes() for image in request.pictures)).hexdigest()
        speeds = random.Random(digest).choices(["Accelerate", "Keep Speed", "Decelerate"], (3, 1, 1), k=4)
        plan = [f"{speed}, Straight" for speed in speeds]
        return f"<reasoning>{digest}</reasoning><meta actions>{plan}</meta actions>"


def install(folder: Path) -> dict[str, str]:
    metadata = folder / "hasher-1.0.dist-info"
    metadata.mkdir(parents=True, exist_ok=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: hasher\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[driveagent_ros.backends]\nhasher = faults:HashBackend\n")
    paths = [folder.absolute(), Path(__file__).parent.absolute(), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}


def everything(out: Path) -> object:
    logs = {path.parent.name: path.read_text().splitlines() for path in out.glob("routes/*/decisions.jsonl")}
    return drives(out), {name: [json.loads(line)["text"] for line in lines] for name, lines in logs.items()}


def inject_fault(run: Run, target: str, how: str, rng: random.Random) -> float | None:
    """Signals a process, and returns the seconds until the run noticed, or until all had gone.

    It returns None if the run ended first.
    """
    if rng.random() < 0.75:  # Otherwise while it starts.
        wait_until(lambda: any(run.out.glob("routes/*/")) or not run.is_running)
        wait_until(lambda: "Simulator:" in run.said or not run.is_running)
    wait_until(lambda: run.processes(TARGETS[target]) or not run.is_running)
    time.sleep(rng.uniform(0, 8))
    before, found = len(faults(run.out)), run.processes(TARGETS[target])
    if target == "run":
        found = [process for process in found if process.pid == run.popen.pid]
    if not found:
        return None
    victim, injected_s = rng.choice(found), time.monotonic()
    with suppress(psutil.NoSuchProcess):
        victim.send_signal(SIGNALS[how])
        if target == "run" and how == "freeze":
            time.sleep(RUN_FROZEN_S)
            victim.resume()
            return 0.0
        if target == "run":
            run.finish(-signal.SIGKILL)
            return time.monotonic() - injected_s
        wait_until(lambda: len(faults(run.out)) > before or not run.is_running)
    return time.monotonic() - injected_s if len(faults(run.out)) > before else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    env, rng = install(arguments.out / "plug-in"), random.Random(arguments.seed)
    expected = everything(run_to_end(arguments.out / "undisturbed", *FLAGS, env=env))
    kinds = list(itertools.product(TARGETS, SIGNALS))
    rounds = (rng.sample(kinds, len(kinds)) for _ in itertools.count())
    planned = list(itertools.islice(itertools.chain.from_iterable(rounds), arguments.faults))
    # One worker has no process of its own, so its faults come with two; as do half of the run's.
    on_ray = [kind[0] == "worker" or (kind[0] == "run" and n % 2 == 1) for n, kind in enumerate(planned)]
    noticed_s: dict[tuple[str, str], list[float]] = defaultdict(list)
    alike, numbers = [], itertools.count()
    for workers in (1, 2):
        to_do = deque(kind for kind, ray in zip(planned, on_ray, strict=True) if ray == (workers > 1))
        while to_do:
            out = arguments.out / f"disturbed_{next(numbers)}"
            shutil.rmtree(out, ignore_errors=True)
            has_ended = False
            while not has_ended:
                with running(out, *FLAGS, "--workers", workers, env=env) as run:
                    while to_do and run.is_running:
                        if (seconds := inject_fault(run, *to_do[0], rng)) is not None:
                            print(*to_do[0], f"{seconds:.1f} s", file=sys.stderr, flush=True)
                            noticed_s[to_do.popleft()].append(seconds)
                    if has_ended := run.popen.poll() != -signal.SIGKILL:
                        run.finish()
            alike.append(everything(out) == expected)
            print(out, "is alike" if alike[-1] else "DIFFERS", file=sys.stderr, flush=True)
    print("| Target | Fault | Count | Median, s | Longest, s |\n|---|---|---|---|---|")
    for (target, how), times_s in sorted(noticed_s.items()):
        print(f"| {target} | {how} | {len(times_s)} | {median(times_s):.1f} | {max(times_s):.1f} |")
    print(f"{sum(alike)} of {len(alike)} disturbed runs equal the undisturbed one; none left a process.")
    sys.exit(0 if all(alike) else 1)


if __name__ == "__main__":
    main()
