"""The commands that lead from practice routes to a trained and measured driver."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from driveagent_ros.cli.text import plain
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.extras import require_extra
from driveagent_ros.core.record import explain
from driveagent_ros.core.settings import PolicySettings

Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write, or to go on with.")]
Device = Annotated[str, typer.Option(help="auto, cpu, mps, cuda or cuda:N.")]
ServedModel = Annotated[str | None, typer.Option(help="The model to ask that server for, if it has several.")]
HeldOut = Annotated[
    str, typer.Option(metavar="TOWNS", help='Towns kept for testing, separated by commas; "" for none.')
]
BUNDLED_DRIVER_TEST_TOWNS = "Town05,Town06,Town07,Town10HD,Town13,Town15,Farfield"
METRICS = {
    "first_frame": "First frame",
    "first_frame_relaxed": "First frame, relaxed",
    "sequence": "Sequence",
    "sequence_relaxed": "Sequence, relaxed",
    "ade_m": "Average displacement error, m",
    "fde_m": "Final displacement error, m",
    "h_score": "H-Score",
    "valid_plans": "Valid plans",
    "mode_selection": "Mode selection",
    "tool_share": "Tool mode",
    "tool_share_needed": "Tool mode, where needed",
    "tool_share_unneeded": "Tool mode, elsewhere",
}


def practice(
    towns: Annotated[
        list[str], typer.Argument(help="Towns' names. Gridford_7 is Gridford built from seed 7.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, for routes.xml and the towns.")],
    routes: Annotated[int, typer.Option(min=1, max=10_000, help="In each town.")] = 10,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    maps: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder of OpenDRIVE towns.")] = None,
    types: Annotated[
        str | None,
        typer.Option(help="Only scenario types with one of these in their names: Pedestrian,CutIn."),
    ] = None,
    held_out: HeldOut = BUNDLED_DRIVER_TEST_TOWNS,
) -> None:
    """Write random routes, with scenarios and weather, to collect lessons on."""
    from driveagent_ros.learning.data.route_generator import write_practice
    from driveagent_ros.learning.data.splits import read_towns

    print(plain(str(write_practice(out, towns, routes, seed, maps, types, read_towns(held_out)))))


def dataset(
    runs: Annotated[list[Path], typer.Argument(help="Folders that `driveagent run --lessons` wrote.")],
    out: Out,
    small: Annotated[bool, typer.Option(help="Store small views, which are enough for training.")] = False,
    every: Annotated[int, typer.Option(min=1, help="Take one lesson in this many.")] = 1,
    teacher: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A model server that words the reasoning; else rules do."),
    ] = None,
    teacher_model: ServedModel = None,
    held_out: HeldOut = BUNDLED_DRIVER_TEST_TOWNS,
    any_town: Annotated[bool, typer.Option(help="Take held-out towns and Bench2Drive's routes too.")] = False,
) -> None:
    """Make a dataset of the lessons in run folders, or add to one."""
    require_extra("train", "`driveagent dataset`")
    from driveagent_ros.learning.data.builder import DatasetBuilder, DatasetOptions, find_drives
    from driveagent_ros.learning.data.splits import is_among, read_towns

    test_towns = read_towns(held_out)
    drives = find_drives(runs, test_towns, any_town)
    if not drives:
        raise InputError("These runs have no finished route.")
    builder = DatasetBuilder(out, DatasetOptions(small, every, teacher, teacher_model, test_towns))
    with _progress() as progress:
        for _ in progress.track(builder.build(drives), len(drives), description="Drives"):
            pass
    shards = builder.manifest.shards.values()
    print(plain(f"{out}: {sum(shard.size for shard in shards)} samples from {len(shards)} drives."))
    for title, name in (("Kinds", "kinds"), ("Need of a tool", "needs"), ("Dropped", "dropped")):
        counts = sum((Counter(getattr(shard, name)) for shard in shards), Counter())
        print(f"{title}: {', '.join(f'{what} {count}' for what, count in counts.most_common()) or 'none'}.")
    print(plain(f"Plans by {builder.manifest.plans_by}. Traces by {builder.manifest.traces_by}."))
    if used := [town for town in test_towns if is_among(town, builder.manifest.towns)]:
        print(plain(f"Not held out, since the dataset has drives there: {', '.join(used)}."))


def train(
    datasets: Annotated[list[Path], typer.Argument(help="Folders that `driveagent dataset` wrote.")],
    out: Out,
    recipe: Annotated[str, typer.Option(help="cpu, cpu-small, gpu, qwen-paper or a YAML file.")] = "cpu",
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Changes the recipe: sft.steps=100."),
    ] = None,
    stages: Annotated[
        str | None, typer.Option(help="Those to run, separated by commas; all the recipe's if left out.")
    ] = None,
    start: Annotated[str | None, typer.Option(help="An adapter to go on from, or bundled.")] = None,
    device: Device = "auto",
    loaders: Annotated[int, typer.Option(min=0, max=256, help="Processes that prepare batches.")] = 0,
    checkpoint_every_s: Annotated[
        float, typer.Option(min=0, help="Wall-clock time between checkpoints.")
    ] = 120,
    any_town: Annotated[bool, typer.Option(help="Train on held-out drives too.")] = False,
) -> None:
    """Train an adapter in DriveAgent-R1's three stages."""
    require_extra("train", "`driveagent train`")
    from driveagent_ros.agent.adapter_config import BUNDLED_DRIVER
    from driveagent_ros.learning.data.samples import refuse_held_out
    from driveagent_ros.learning.train.recipe import TITLES, read_recipe

    chosen = read_recipe(recipe, changes or [])
    names = chosen.stages(stages)
    if chosen.layout.object_encoder and not start and "sight" not in names:
        raise InputError(
            "Without the stage sight, this recipe's encoder would stay untrained. "
            "Add that stage, or go on from an adapter, as with --start bundled."
        )
    if not any_town:
        refuse_held_out(datasets)
    from driveagent_ros.learning.train.trainer import Trainer, TrainingJob

    start = str(BUNDLED_DRIVER) if start == "bundled" else start
    job = TrainingJob(chosen, datasets, out, names, start, device, loaders, checkpoint_every_s)
    with _progress() as progress:
        bars: dict[str, Any] = {}

        def report(line: dict[str, Any]) -> None:
            stage, step, steps = line["stage"], line["step"], line["steps"]
            values = ", ".join(f"{name} {value:.3f}" for name, value in list(line.items())[3:])
            if stage not in bars:
                bars[stage] = progress.add_task("", total=steps, completed=step)
            progress.update(bars[stage], completed=step, description=f"{TITLES[stage]}: {values}")
            if progress.disable:
                print(f"{TITLES[stage]} step {step} of {steps}: {values}", flush=True)

        trainer = Trainer(job, report)
        adapter = trainer.run()
    if trainer.is_main:
        print(plain(f"Curves: {out / 'curves.png'}\nDrive it: driveagent run --adapter {adapter}"))


def evaluate(
    dataset: Annotated[Path, typer.Argument(help="A folder that `driveagent dataset` wrote.")],
    out: Out,
    model: Annotated[str, typer.Option(help=PolicySettings.model_fields["model"].description)] = "auto",
    adapter: Annotated[str | None, typer.Option(help="A LoRA adapter's hub name or folder.")] = None,
    served_model: ServedModel = None,
    dialect: Annotated[str, typer.Option(metavar="paper|repository")] = "paper",
    output: Annotated[str, typer.Option(metavar="meta-actions|trajectory")] = "meta-actions",
    prompt: Annotated[Path | None, typer.Option(metavar="FILE", help="A Jinja template.")] = None,
    temperature: Annotated[float, typer.Option(help="0 takes the likeliest token.")] = 0.0,
    device: Device = "auto",
    seed: Annotated[int, typer.Option(help="Seeds the choice of samples, and sampling.")] = 0,
    limit: Annotated[int | None, typer.Option(min=1, help="Samples to draw; all if left out.")] = None,
    blank: Annotated[bool, typer.Option(help="Ask each sample again with black images.")] = True,
    judge: Annotated[str | None, typer.Option(metavar="URL", help="A model server, for H-Score.")] = None,
    judge_model: ServedModel = None,
    ablate: Annotated[
        bool,
        typer.Option(help="Ask again with another scene's tool picture, and with the needed tool withheld."),
    ] = False,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Another model's evaluation, to compare sample by sample."),
    ] = None,
    stored_tools: Annotated[
        bool, typer.Option(help="Depth and detection return the dataset's pictures, which are privileged.")
    ] = False,
) -> None:
    """Measure a model on a dataset, in open loop."""
    require_extra("train", "`driveagent evaluate`")
    flags = {name: value for name, value in locals().items() if name in PolicySettings.model_fields}
    try:
        settings = PolicySettings.model_validate(flags)
    except ValidationError as error:
        raise InputError(f"--{explain(error)}.") from error
    from driveagent_ros.learning.eval import evaluation
    from driveagent_ros.runlog.caveats import withheld_tools

    judged_by = (judge, judge_model) if judge else None
    asking = evaluation.Evaluation(dataset, settings, limit, blank, judged_by, ablate, baseline, stored_tools)
    with _progress() as progress:
        replies = list(progress.track(asking.run(out), asking.total, description="Answers"))
    found = json.loads((out / evaluation.METRICS).read_text("utf-8"))
    rows = found["rows"]
    for images, title in ((True, "With images"), (False, "With black images")):
        if own := [row for row in rows if row["images"] == images]:
            Console().print(_table(f"{title}: per cent, and 95 % interval", own))
    table = Table("", "Metric", "Difference", "Samples", title="Paired: points or metres, and 95 % interval")
    for row in found["differences"]:
        table.add_row(
            plain(row["name"]), METRICS[row["metric"]], _cell(row["metric"], row, 1), str(row["samples"])
        )
    Console().print(table)
    for line in withheld_tools(asking.tools):
        print(plain(line))
    if stored_tools:
        print("Privileged: the pictures of depth and detection were drawn from simulator truth.")
    if judge and (ungraded := sum(reply.h_score is None for reply in replies)):
        print(f"H-Score leaves out {ungraded} of {len(replies)} answers, for which the judge gave no grades.")
    print(plain(f"{rows[0]['valid_plans']['samples']} samples. Answers: {out / evaluation.ANSWERS}"))


def _table(title: str, rows: list[dict[str, Any]]) -> Table:
    table = Table("", *(row["mode"].capitalize() for row in rows), title=title)
    for name, label in METRICS.items():
        if any(name in row for row in rows):
            table.add_row(label, *(_cell(name, row[name]) if name in row else "" for row in rows))
    return table


def _cell(metric: str, estimate: dict[str, float], interval_digits: int = 0) -> str:
    scale, digits, interval_digits = (1, 2, 2) if metric.endswith("_m") else (100, 1, interval_digits)
    mean, low, high = (scale * estimate[key] for key in ("mean", "low", "high"))
    return f"{mean:.{digits}f} ({low:.{interval_digits}f} to {high:.{interval_digits}f})"


@contextmanager
def _progress() -> Iterator[Progress]:
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, disable=not sys.stdout.isatty()) as progress:
        yield progress
