"""Plots a training log's curves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from driveagent_ros.learning.train.recipe import TITLES


def draw_curves(lines: Sequence[dict[str, Any]], path: Path) -> None:
    """Draws a row for each stage, and a plot for each of its metrics."""
    stages = list(dict.fromkeys(line["stage"] for line in lines))
    figure = Figure(figsize=(12, 2.8 * len(stages)), layout="constrained")
    for row, stage in zip(figure.subfigures(len(stages), squeeze=False)[:, 0], stages, strict=True):
        own = [line for line in lines if line["stage"] == stage]
        names = [name for name in own[0] if name not in ("stage", "step", "steps")]
        row.suptitle(TITLES[stage], fontweight="bold")
        for axes, name in zip(row.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            values = [line[name] for line in own]
            axes.plot([line["step"] for line in own], values, marker="." if len(own) < 50 else None)
            axes.set(
                title=name, xlabel="step", yscale="log" if "loss" in name and min(values) > 0 else "linear"
            )
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins="auto"))
            axes.grid(alpha=0.3, which="both")
    figure.savefig(path, dpi=90)
