"""An evaluation's answers, and the metrics and paired differences that they give."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from driveagent_ros.core.actions import Plan
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Mode
from driveagent_ros.core.record import Record, explain
from driveagent_ros.core.trajectory import Trajectory
from driveagent_ros.learning.data.samples import Need
from driveagent_ros.learning.eval import metrics

MODES = ("adaptive", "text", "tool")
Ablation = Literal["swapped", "withheld"]
Values = dict[str, dict[str, float]]
"""By metric and sample."""


class EvaluatedAnswer(Record):
    """One line of `answers.jsonl`."""

    sample: str
    asked: str
    """The mode that was set."""
    images: bool
    need: Need
    label: Plan
    plan: Plan | None
    mode: Mode
    text: str
    problem: str | None
    h_score: float | None = None
    label_trajectory: Trajectory | None = None
    """Set if a trajectory was asked for."""
    trajectory: Trajectory | None = None
    ablation: Ablation | None = None
    """Whether the tools ran on another scene, or the needed one failed."""
    needed_tool: str | None = None

    @property
    def condition(self) -> tuple[bool, str, Ablation | None]:
        return self.images, self.asked, self.ablation

    def scores(self) -> dict[str, float]:
        if self.label_trajectory:
            return metrics.displacement_errors(self.trajectory, self.label_trajectory)
        return metrics.accuracies(self.plan, self.label)

    @property
    def merit(self) -> float:
        """The score by which two modes are compared, of which more is better."""
        return -self.scores()["ade_m"] if self.label_trajectory else self.scores()["sequence"]


def read_answers(path: Path, lines: Sequence[str]) -> Iterator[EvaluatedAnswer]:
    for number, line in enumerate(lines, start=1):
        try:
            yield EvaluatedAnswer.model_validate_json(line)
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {explain(error)}.") from error


def summarise(replies: Sequence[EvaluatedAnswer]) -> list[dict[str, Any]]:
    """Returns a row of metrics for each mode that was set, with images and without."""
    return [
        {"mode": mode, "images": images} | {name: _estimate(by_sample) for name, by_sample in values.items()}
        for (images, mode, ablation), values in _values(replies).items()
        if not ablation
    ]


def differences(
    replies: Sequence[EvaluatedAnswer], baseline: Sequence[EvaluatedAnswer]
) -> list[dict[str, Any]]:
    """Compares conditions sample by sample, with real images. `baseline` holds another model's answers."""
    own, other = _values(replies), _values(baseline)
    main = "ade_m" if replies[0].label_trajectory else "sequence"
    adaptive, text, tool = ((True, mode, None) for mode in MODES)
    pairs = [
        ("Tool mode, less text mode", main, own[tool][main], own[text][main]),
        ("Adaptive mode, less text mode", main, own[adaptive][main], own[text][main]),
        (
            "Another scene's picture, less text mode",
            main,
            own[True, "tool", "swapped"][main],
            own[text][main],
        ),
    ]
    withheld = own[True, "tool", "withheld"][main]
    for name in sorted({reply.needed_tool or "" for reply in replies if reply.ablation == "withheld"}):
        needing = {reply.sample: withheld[reply.sample] for reply in replies if reply.needed_tool == name}
        pairs.append((f"{name} withheld, less tool mode", main, needing, own[tool][main]))
    for metric in main, "mode_selection":
        pairs.append(
            ("Adaptive mode, less the baseline's", metric, own[adaptive][metric], other[adaptive][metric])
        )
    return [
        {"name": name, "metric": metric} | _estimate(paired)
        for name, metric, first, second in pairs
        if (paired := {sample: value - second[sample] for sample, value in first.items() if sample in second})
    ]


def _values(replies: Sequence[EvaluatedAnswer]) -> dict[tuple[bool, str, Ablation | None], Values]:
    merits = {(reply.sample, *reply.condition): reply.merit for reply in replies}
    found: dict[Any, Values] = defaultdict(lambda: defaultdict(dict))
    for reply in replies:
        metric_values = {"valid_plans": float(bool(reply.plan or reply.trajectory)), **reply.scores()}
        text, tool = (merits.get((reply.sample, reply.images, mode, None)) for mode in ("text", "tool"))
        # A baseline may have been stopped in the middle of a sample.
        if reply.asked == "adaptive" and text is not None and tool is not None:
            metric_values["mode_selection"] = metrics.chose_well(reply.mode, text, tool)
            need = "tool_share_unneeded" if reply.need == "none" else "tool_share_needed"
            metric_values["tool_share"] = metric_values[need] = reply.mode == "tool"
        if reply.h_score is not None:
            metric_values["h_score"] = reply.h_score
        for name, value in metric_values.items():
            found[reply.condition][name][reply.sample] = float(value)
    return found


def _estimate(by_sample: dict[str, float]) -> dict[str, Any]:
    drives = [sample.partition("/")[0] for sample in by_sample]
    return metrics.estimate(list(by_sample.values()), drives)._asdict()
