"""`driveagent evaluate`: the agent answers a dataset's samples, in each mode, with and without images."""

import hashlib
import itertools
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backends import load_backend
from driveagent_ros.core.credentials import redact_values
from driveagent_ros.core.errors import InputError, RunError, ServerError
from driveagent_ros.core.files import read_limited, write_json
from driveagent_ros.core.messages import ToolOffer
from driveagent_ros.core.output_dir import OutputDir, whole_lines
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.learning.data.samples import Sample, Samples
from driveagent_ros.learning.data.stored_tools import StoredTools
from driveagent_ros.learning.eval.answers import (
    MODES,
    Ablation,
    EvaluatedAnswer,
    differences,
    read_answers,
    summarise,
)
from driveagent_ros.policies.digests import weight_digests
from driveagent_ros.tools.client import LocalToolClient

FORMAT_VERSION = 1
MANIFEST, ANSWERS, METRICS = "evaluation.json", "answers.jsonl", "metrics.json"
# The model is compared by its details, and the others change no answer.
NOT_COMPARED = {"model", "memory", "watch", "model_timeout_s", "model_retries", "tool_timeout_s"}
TRIES = 10


class Evaluation:
    """An open-loop evaluation that can be resumed."""

    def __init__(
        self,
        dataset: Path,
        settings: PolicySettings,
        limit: int | None = None,
        blank: bool = True,
        judge: tuple[str, str | None] | None = None,
        ablate: bool = False,
        baseline: Path | None = None,
        stored_tools: bool = False,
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
        self._conditions: list[tuple[bool, str, Ablation | None]] = [
            *itertools.product([True, False] if blank else [True], MODES, [None]),
            *itertools.product([True], ["tool"], get_args(Ablation) if ablate else ()),
        ]
        needs, drives = self._samples.column("need"), [name.partition("/")[0] for name in ids]
        unneeded = sum(needs[index] == "none" for index in self._indices) if ablate else 0
        self.total = len(self._indices) * len(self._conditions) - unneeded
        if ablate and len(set(drives)) < 2:
            raise InputError(f"--ablate takes pictures from another drive, and {dataset} has only one.")
        self._drives = drives
        self._baseline = _finished(baseline) if baseline else []
        if baseline and not {reply.sample for reply in self._baseline} & {ids[n] for n in self._indices}:
            raise InputError(f"--baseline {baseline} is not an evaluation of any of these samples.")
        self._judge = None
        if judge:
            from driveagent_ros.learning.eval.judge import Judge  # Its client is slow to load.

            self._judge = Judge(*judge)
        self._stored = StoredTools() if stored_tools else None
        self._backend, tool_client = load_backend(settings), self._stored or LocalToolClient(settings)
        self._agents = {
            mode: Agent(settings.model_copy(update={"mode": mode}), tool_client, self._backend)
            for mode in MODES
        }

    @property
    def tools(self) -> tuple[ToolOffer, ...]:
        return self._agents["tool"].profile().tools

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
                    "stored_tools": bool(self._stored),
                },
                may_grow=True,
            )
            begun = read_answers(out / ANSWERS, whole_lines(out / ANSWERS))
            saved = {(reply.sample, reply.condition): reply for reply in begun}
            replies = []
            for index in self._indices:
                sample = self._samples[index]
                for images, mode, ablation in self._conditions:
                    if ablation == "withheld" and sample.need == "none":
                        continue
                    if not (reply := saved.get((sample.id, (images, mode, ablation)))):
                        reply = self._ask(sample, index, images, mode, ablation)
                        with (out / ANSWERS).open("a", encoding="utf-8") as log:
                            log.write(reply.model_dump_json() + "\n")
                    replies.append(reply)
                    yield reply
            found = {"rows": summarise(replies), "differences": differences(replies, self._baseline)}
            write_json(out / METRICS, {"format_version": FORMAT_VERSION, **found})

    def _other_scene(self, sample: Sample, index: int) -> Sample:
        """A sample of another drive, as if its pictures were this one's."""
        others = [number for number, drive in enumerate(self._drives) if drive != self._drives[index]]
        rng = random.Random(sample.id)
        # A call that fails there would show nothing at all.
        for number in rng.sample(others, min(len(others), TRIES)):
            if (other := self._samples[number]).earlier or not sample.earlier:
                break
        return other.model_copy(update={"tick": sample.tick})

    def _ask(
        self, sample: Sample, index: int, images: bool, mode: str, ablation: Ablation | None
    ) -> EvaluatedAnswer:
        shown, agent = sample if images else sample.blank(), self._agents[mode]
        rng, frame = random.Random(f"{self._settings.seed} {sample.id}"), shown.frame()
        inspected = self._other_scene(sample, index) if ablation == "swapped" else shown
        session = agent.tool_session(frame if inspected is shown else inspected.frame(), inspected.history())
        needed_tool = sample.call.name if sample.call and sample.need != "none" else None
        if session and ablation == "withheld":
            session.withheld = needed_tool
        if self._stored:
            self._stored.show([inspected])
        try:
            thought, _ = agent.think(frame, shown.history(), rng, sample.context, session=session)
        except ServerError as error:
            raise RunError(f"The model failed: {error}. The same command goes on from here.") from error
        return EvaluatedAnswer(
            sample=sample.id,
            asked=mode,
            images=images,
            need=sample.need,
            ablation=ablation,
            needed_tool=needed_tool,
            label=sample.answers[0].plan,
            h_score=self._judge.grade(sample, thought.text) if self._judge else None,
            label_trajectory=sample.answers[0].trajectory if self._wants_trajectory else None,
            **thought.model_dump(include={"plan", "trajectory", "mode", "text", "problem"}),
        )


def _finished(folder: Path) -> list[EvaluatedAnswer]:
    if not (folder / METRICS).is_file():
        raise InputError(f"--baseline {folder} is not a finished evaluation: it has no {METRICS}.")
    lines = read_limited(folder / ANSWERS, "answers").decode(errors="replace").split("\n")
    return list(read_answers(folder / ANSWERS, list(filter(None, lines))))
