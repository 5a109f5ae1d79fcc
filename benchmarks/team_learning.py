"""What messages and a shared memory are worth to a policy, on layouts that it was not tuned on.

python benchmarks/team_learning.py OUT_DIR [--seeds N] [--parts messages memory] [FLAGS OF driveagent team]

The policy is the bundled driver with the real detector, unless flags such as --adapter, --policy or --tools
say otherwise. The memory learns on one layout and is tested on others. Finished episodes in OUT_DIR are not
driven again. The learning curve goes to OUT_DIR/learning.png.
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binomtest, norm
from teams import Json, cell

from driveagent_ros.core.settings import TeamSettings
from driveagent_ros.scoring.analysis.statistics import CONFIDENCE
from driveagent_ros.team.memory import Memory

LEARNING_SUITE, TEST_SUITE, CROSSING_SUITE = "hidden-pedestrian", "hidden-pedestrian-test", "blind-crossing"
TEST_SEED, LEARNING_SEED = 0, 2000
ROUND, ROUNDS = 20, 2
PARTS = ["messages", "memory"]
# The detector takes most of a decision's time, for each view. A later flag overrides these.
DEFAULT_FLAGS = ("--watch", "front", "--stop-stuck", "15")


@dataclass(frozen=True)
class Experiment:
    out: Path
    seeds: int
    flags: tuple[str, ...]

    def team(self, name: str, suite: str, seed: int, seeds: int, *flags: object) -> Json:
        arguments = [suite, "--seed", seed, "--seeds", seeds, *self.flags, *flags, "--out", self.out / name]
        command = [sys.executable, "-m", "driveagent_ros", "team", *map(str, arguments), "--json"]
        return dict(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))

    def with_messages(self, suite: str) -> Json:
        return self.team(f"{suite}_messages", suite, TEST_SEED, self.seeds, "--messages")

    def with_memory(self, suite: str, episodes: int) -> Json:
        """An empty memory is the control, since it gives a VLM the notes of its own detections."""
        flags = "--memory", self.memory_after(episodes), "--frozen"
        return self.team(f"{suite}_memory_{episodes}", suite, TEST_SEED, self.seeds, *flags)

    def memory_after(self, episodes: int) -> Path:
        """Each round learns in a copy, so the memory before it can still be tested."""
        folder = self.out / f"memory_{episodes}"
        if not episodes:
            return Memory.open_or_create(folder, TeamSettings().embedder).folder
        if not folder.exists():
            before, learning = self.memory_after(episodes - ROUND), folder.with_suffix(".learning")
            if not learning.exists():
                shutil.copytree(before, folder.with_suffix(".copy"), dirs_exist_ok=True).rename(learning)
            seed = LEARNING_SEED + episodes - ROUND
            self.team(f"learning_{episodes}", LEARNING_SUITE, seed, ROUND, "--memory", learning)
            learning.rename(folder)
        return folder


def paired_interval(gained: int, lost: int, pairs: int) -> list[float]:
    """Agresti and Min's interval for the change in a share, in points."""
    pairs += 2
    error = math.sqrt(gained + lost + 1 - (gained - lost) ** 2 / pairs)
    reach = float(norm.ppf((1 + CONFIDENCE) / 2)) * error
    return [100 * min(max((gained - lost + sign * reach) / pairs, -1), 1) for sign in (-1, 1)]


def row(name: str, result: Json, control: Json) -> str:
    episodes, changes = result["by_seed"], ["", ""]
    if result is not control:
        pairs = [
            (old["success"], new["success"]) for old, new in zip(control["by_seed"], episodes, strict=True)
        ]
        gained, lost = pairs.count((False, True)), pairs.count((True, False))
        changes = [
            cell(100 * (gained - lost) / len(pairs), paired_interval(gained, lost, len(pairs)), 0),
            f"{binomtest(gained, gained + lost).pvalue:.2g}" if gained + lost else "",
        ]
    failures = dict.fromkeys((episode["layout"] for episode in episodes), 0)
    for episode in episodes:
        failures[episode["layout"]] += not episode["success"]
    cells = [
        f"`{result['suite']}`",
        name,
        f"{sum(failures.values())} ({', '.join(f'{layout} {count}' for layout, count in failures.items())})",
        cell(result["success_rate"], result["intervals"]["success_rate"], 0),
        *changes,
        f"{result['duration_s']:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def draw(path: Path, curve: dict[int, Json]) -> None:
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes, first = figure.subplots(), curve[0]
    rates = np.array([result["success_rate"] for result in curve.values()])
    intervals = np.array([result["intervals"]["success_rate"] for result in curve.values()])
    axes.errorbar(list(curve), rates, abs(intervals.T - rates), marker="o", capsize=3)
    axes.set(xlabel=f"Episodes of learning on {LEARNING_SUITE}", ylabel="Success, %", ylim=(-4, 104))
    axes.set(xticks=list(curve), title=f"{first['policy']} on {first['suite']}")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=30, help="of each test; at least 2")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--test-suite", default=TEST_SUITE, help="while you tune: hidden-pedestrian-tuning")
    arguments, flags = parser.parse_known_args()
    if arguments.seeds < 2:
        parser.error("an interval needs at least 2 seeds")
    experiment, tested = (
        Experiment(arguments.out, arguments.seeds, (*DEFAULT_FLAGS, *flags)),
        arguments.test_suite,
    )
    print("| Suite | The egos have | Failures | Success, % | Change, points | p | Duration, s |")
    print(f"|{'---|' * 7}")
    control = experiment.with_memory(tested, 0)
    print(row("An empty memory", control, control), flush=True)
    if "memory" in arguments.parts:
        curve = {0: control}
        for episodes in range(ROUND, ROUND * ROUNDS + 1, ROUND):
            curve[episodes] = experiment.with_memory(tested, episodes)
            print(row(f"A memory of {episodes} episodes", curve[episodes], control), flush=True)
        draw(arguments.out / "learning.png", curve)
    if "messages" in arguments.parts:
        print(row("Messages", experiment.with_messages(tested), control), flush=True)
        silent = experiment.with_memory(CROSSING_SUITE, 0)
        print(row("An empty memory", silent, silent), flush=True)
        print(row("Messages", experiment.with_messages(CROSSING_SUITE), silent))
    print(f"\nDriven on {control['simulator']}. Privileged: {', '.join(control['privileged']) or 'nothing'}.")


if __name__ == "__main__":
    main()
