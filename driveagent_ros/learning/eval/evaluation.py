"""`driveagent evaluate`: the agent answers a dataset's samples, in each mode, with and without images."""

import hashlib
import itertools
import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backends import load_backend
from driveagent_ros.core.actions import Plan
from driveagent_ros.core.credentials import redact_values
from driveagent_ros.core.errors import InputError, RunError, ServerError
from driveagent_ros.core.files import write_json
from driveagent_ros.core.messages import Mode
from driveagent_ros.core.output_dir import OutputDir, whole_lines
from driveagent_ros.core.record import Record, explain
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.core.trajectory import Trajectory
from driveagent_ros.learning.data.samples import Need, Sample, Samples
from driveagent_ros.learning.eval import metrics
from driveagent_ros.policies.digests import weight_digests
from driveagent_ros.tools.client import LocalToolClient

FORMAT_VERSION = 1
MANIFEST, ANSWERS, METRICS = "evaluation.json", "answers.jsonl", "metrics.json"
MODES = ("adaptive", "text", "tool")
# The model is compared by its details, and the others change no answer.
NOT_COMPARED = {"model", "memory", "watch", "model_timeout_s", "model_retries", "tool_timeout_s"}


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

    def scores(self) -> dict[str, float]:
        if self.label_trajectory:
            return metrics.displacement_errors(self.trajectory, self.label_trajectory)
        return metrics.accuracies(self.plan, self.label)

    @property
    def merit(self) -> float:
        """The score by which two modes are compared, of which more is better."""
        return -self.scores()["ade_m"] if self.label_trajectory else self.scores()["sequence"]


class Evaluation:
    """An open-loop evaluation that can be resumed."""

    def __init__(
        self,
        dataset: Path,
        settings: PolicySettings,
        limit: int | None = None,
        blank: bool = True,
        judge: tuple[str, str | None] | None = None,
    ) -> None:
        self._samples, self._settings = Samples([dataset]), settings
        ids = self._samples.column("id")
        self._indices = random.Random(settings.seed).sample(range(len(ids)), min(limit or len(ids), len(ids)))
        self._wants_trajectory = settings.output == "trajectory"
        if self._wants_trajectory:
            details = self._samples.column("details")
            if not all(json.loads(details[index])["answers"][0].get("trajectory") for index in self._indices):
                raise InputError(
                    f"{dataset} has samples with no trajectory. Drive its routes with --lessons again."
                )
        self._digest = hashlib.sha256(repr([ids[index] for index in self._indices]).encode()).hexdigest()
        self._conditions = list(itertools.product([True, False] if blank else [True], MODES))
        self.total = len(self._indices) * len(self._conditions)
        self._judge = None
        if judge:
            from driveagent_ros.learning.eval.judge import Judge  # Its client is slow to load.

            self._judge = Judge(*judge)
        self._backend, tool_client = load_backend(settings), LocalToolClient(settings)
        self._agents = {
            mode: Agent(settings.model_copy(update={"mode": mode}), tool_client, self._backend)
            for mode in MODES
        }

    def run(self, out: Path) -> Iterator[EvaluatedAnswer]:
        """Yields every answer, those of an earlier try too, and writes the metrics after the last."""
        with OutputDir(out, MANIFEST, "evaluation") as folder:
            folder.begin_or_match(
                {
                    "format_version": FORMAT_VERSION,
                    "model": self._backend.details,
                    "settings": redact_values(self._settings.model_dump(mode="json", exclude=NOT_COMPARED)),
                    "sha256": self._agents["text"].profile().sha256
                    | weight_digests(self._settings, self._backend.details),
                    "samples": self._digest,
                    "judge": self._judge and self._judge.name,
                },
                may_grow=True,
            )
            saved = {(reply.sample, reply.images, reply.asked): reply for reply in _read(out / ANSWERS)}
            replies = []
            for sample in (self._samples[index] for index in self._indices):
                for images, mode in self._conditions:
                    if not (reply := saved.get((sample.id, images, mode))):
                        reply = self._ask(sample, images, mode)
                        with (out / ANSWERS).open("a", encoding="utf-8") as log:
                            log.write(reply.model_dump_json() + "\n")
                    replies.append(reply)
                    yield reply
            write_json(out / METRICS, {"format_version": FORMAT_VERSION, "rows": summarise(replies)})

    def _ask(self, sample: Sample, images: bool, mode: str) -> EvaluatedAnswer:
        shown = sample if images else sample.blank()
        rng = random.Random(f"{self._settings.seed} {sample.id}")
        try:
            thought, _ = self._agents[mode].think(shown.frame(), shown.history(), rng, sample.context)
        except ServerError as error:
            raise RunError(f"The model failed: {error}. The same command goes on from here.") from error
        return EvaluatedAnswer(
            sample=sample.id,
            asked=mode,
            images=images,
            need=sample.need,
            label=sample.answers[0].plan,
            h_score=self._judge.grade(sample, thought.text) if self._judge else None,
            label_trajectory=sample.answers[0].trajectory if self._wants_trajectory else None,
            **thought.model_dump(include={"plan", "trajectory", "mode", "text", "problem"}),
        )


def _read(path: Path) -> Iterator[EvaluatedAnswer]:
    for number, line in enumerate(whole_lines(path), start=1):
        try:
            yield EvaluatedAnswer.model_validate_json(line)
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {explain(error)}.") from error


def summarise(replies: Sequence[EvaluatedAnswer]) -> list[dict[str, Any]]:
    """Returns a row of metrics for each mode that was set, with images and without."""
    merits = {(reply.sample, reply.images, reply.asked): reply.merit for reply in replies}
    rows: dict[tuple[bool, str], dict[str, list[tuple[float, str]]]] = defaultdict(lambda: defaultdict(list))
    for reply in replies:
        metric_values = {"valid_plans": float(bool(reply.plan or reply.trajectory)), **reply.scores()}
        if reply.asked == "adaptive":
            text, tool = (merits[reply.sample, reply.images, mode] for mode in ("text", "tool"))
            metric_values["mode_selection"] = metrics.chose_well(reply.mode, text, tool)
            need = "tool_share_unneeded" if reply.need == "none" else "tool_share_needed"
            metric_values["tool_share"] = metric_values[need] = reply.mode == "tool"
        if reply.h_score is not None:
            metric_values["h_score"] = reply.h_score
        for name, value in metric_values.items():
            rows[reply.images, reply.asked][name].append((float(value), reply.sample.partition("/")[0]))
    return [
        {"mode": mode, "images": images}
        | {name: metrics.estimate(*zip(*pairs, strict=True))._asdict() for name, pairs in row.items()}
        for (images, mode), row in rows.items()
    ]
