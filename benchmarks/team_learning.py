"""What memory and messages are worth to the VLM on one suite, and how its success grows as it learns.

python benchmarks/team_learning.py OUT_DIR [--suite NAME] [--adapter DIR] [--until tuned]

With no adapter, the bundled driver is first tuned on good episodes of the line-of-sight policy.
Tuning, learning and testing each have their own seeds. Finished work in OUT_DIR is not done again.
The curve goes to OUT_DIR/learning.png.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from teams import Json, cell

from driveagent_ros.core.settings import TeamSettings
from driveagent_ros.team.memory import Memory

TEST_SEED, LESSON_SEED, LEARNING_SEED = 0, 1000, 2000
TEST_SEEDS, LESSON_SEEDS, ROUND, ROUNDS = 10, 12, 20, 2
TUNING = ["sft.steps=240", "sft.learning_rate=1e-3", "sft.warm_up=0.05", "sft.balance=0.8", "sft.caution=1"]
AGENT = ["--mode", "text", "--tools", "simulator", "--watch", "front", "--small-views", "--stop-stuck", 15]


def driveagent(*arguments: object) -> bytes:
    command = [sys.executable, "-m", "driveagent_ros", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def team(out: Path, suite: str, seed: int, seeds: int, *flags: object) -> Json:
    return json.loads(
        driveagent("team", suite, "--seed", seed, "--seeds", seeds, *flags, "--json", "--out", out)
    )


def tune(out: Path, suite: str) -> Path:
    """Fine-tunes the bundled driver on a reference policy's drives.

    One run uses the memory and one uses messages, so that the training data has both kinds of note.
    """
    if (adapter := out / "tuned" / "sft").exists():
        return adapter
    teacher = ["--policy", "line-of-sight", "--lessons", "--small-views"]
    runs = {out / "remembering": ["--memory", out / "teachers_memory"], out / "talking": ["--messages"]}
    for number, (run, flags) in enumerate(runs.items()):
        team(run, suite, LESSON_SEED + number * LESSON_SEEDS, LESSON_SEEDS, *teacher, *flags)
    driveagent("dataset", *runs, "--small", "--out", out / "data")
    changes = [word for change in TUNING for word in ("--set", change)]
    start = ["--recipe", "cpu", "--start", "bundled", "--stages", "sft"]
    driveagent("train", out / "data", *start, *changes, "--out", adapter.parent)
    return adapter


def memory_after(out: Path, suite: str, episodes: int, agent: list[object]) -> Path:
    """Returns the memory after some rounds. Each learns in a copy, so the one before can still be tested."""
    folder = out / f"memory_{episodes}"
    if not episodes:
        return Memory.open_or_create(folder, TeamSettings().embedder).folder
    if not folder.exists():
        before, partial = memory_after(out, suite, episodes - ROUND, agent), folder.with_suffix(".partial")
        if not partial.exists():
            shutil.copytree(before, partial)
        seed = LEARNING_SEED + episodes - ROUND
        team(out / f"learning_{episodes}", suite, seed, ROUND, *agent, "--memory", partial)
        partial.rename(folder)
    return folder


def row(name: str, result: Json) -> str:
    columns = {"success_rate": 0, "collision_rate": 0, "duration_s": 1}
    cells = [cell(result[key], result["intervals"][key], digits) for key, digits in columns.items()]
    return f"| {name} | {' | '.join(cells)} | {(result['memory'] or {}).get('records', '')} |"


def draw(path: Path, series: dict[str, dict[int, Json]]) -> None:
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots()
    for number, (name, results) in enumerate(series.items()):
        rates = np.array([result["success_rate"] for result in results.values()])
        intervals = np.array([result["intervals"]["success_rate"] for result in results.values()])
        # Shifted a little, so that no interval hides another.
        episodes = np.array(list(results)) + number * 0.6
        axes.errorbar(episodes, rates, abs(intervals.T - rates), marker="o", capsize=3, label=name)
    axes.set(xlabel="Episodes of learning", ylabel="Success, %", ylim=(-4, 104))
    axes.set_xticks(range(0, ROUND * ROUNDS + 1, ROUND))
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--suite", default="hidden-pedestrian")
    parser.add_argument("--adapter", type=Path)
    parser.add_argument("--until", choices=["tuned"], help="stop once there is an adapter")
    arguments = parser.parse_args()
    out, suite = arguments.out, arguments.suite
    agent = ["--adapter", arguments.adapter or tune(out, suite), *AGENT]
    if arguments.until:
        return

    def test(name: str, messages: bool = False, episodes: int | None = None) -> Json:
        flags = ["--messages"] * messages
        if episodes is not None:
            flags += ["--memory", str(memory_after(out, suite, episodes, agent)), "--frozen"]
        run = out / f"test_{'messages' if messages else 'silent'}_{episodes}"
        result = team(run, suite, TEST_SEED, TEST_SEEDS, *agent, *flags)
        print(row(name, result), flush=True)
        return result

    print("| The egos have | Success, % | Collisions, % | Duration, s | Records |\n|---|---|---|---|---|")
    test("Neither")
    talking, last = test("Messages", messages=True), ROUND * ROUNDS
    curve = {n: test(f"Memory, after {n} episodes", episodes=n) for n in range(0, last + 1, ROUND)}
    both = test(f"Both, after {last} episodes", messages=True, episodes=last)
    draw(out / "learning.png", {"Memory": curve, "Messages alone": {0: talking}, "Both": {last: both}})


if __name__ == "__main__":
    main()
