"""`driveagent train`: the stages one after another, on one device or several, with checkpoints."""

import hashlib
import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import transformers
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch.utils.data import DataLoader

from driveagent_ros.core.devices import choose_device
from driveagent_ros.core.errors import RunError
from driveagent_ros.core.files import MAX_TYPED_BYTES, read_limited, sync, write_text
from driveagent_ros.core.output_dir import OutputDir, whole_lines
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.learning.data.samples import Samples
from driveagent_ros.learning.train.curves import draw_curves
from driveagent_ros.learning.train.lora_model import LoraModel
from driveagent_ros.learning.train.muon import Muon
from driveagent_ros.learning.train.recipe import Recipe, RlConfig, SftConfig
from driveagent_ros.learning.train.stages import EncoderPretraining, Imitation, Reinforcement, TrainingStage
from driveagent_ros.tools.client import LocalToolClient, ToolClient

FORMAT_VERSION = 1
MANIFEST, LOG, CURVES, CHECKPOINT = "training.json", "log.jsonl", "curves.png", "checkpoint.pt"
LINES_PER_STAGE = 200
MAX_GRADIENT_NORM = 1.0
Line = dict[str, Any]


@dataclass(frozen=True)
class TrainingJob:
    recipe: Recipe
    datasets: Sequence[Path]
    out: Path
    stages: Sequence[str]
    start: str | None = None
    """An adapter to go on from."""
    device: str = "auto"
    loaders: int = 0
    checkpoint_every_s: float = 120.0


class Trainer:
    def __init__(self, plan: TrainingJob, report: Callable[[Line], None] = lambda _: None) -> None:
        self._plan, self._report = plan, report
        self._samples = Samples(plan.datasets)
        device = choose_device(torch, plan.device)
        if device.startswith("cuda:"):
            torch.cuda.set_device(device)
        # No stage trains every part.
        unused = DistributedDataParallelKwargs(find_unused_parameters=True)
        self._accelerator = Accelerator(cpu=device == "cpu", device_placement=False, kwargs_handlers=[unused])
        is_shared = self._accelerator.num_processes > 1 and device != "cpu"
        self._device = str(self._accelerator.device) if is_shared else device
        self.is_main: bool = self._accelerator.is_main_process

    def run(self) -> Path:
        """Returns the last stage's adapter."""
        plan, description = self._plan, self._description()
        student = LoraModel(plan.recipe, self._device)
        if plan.start:
            student.load(plan.start)
        with ExitStack() as exits:
            if self.is_main:
                exits.enter_context(OutputDir(plan.out, MANIFEST, "training run")).begin_or_match(description)
            self._accelerator.wait_for_everyone()
            wrapped = self._accelerator.prepare(student)
            tool_client = LocalToolClient(ToolSettings(device=self._device))
            for name in plan.stages:
                if not (plan.out / name).is_dir():
                    self._train(self._course(name, student, tool_client), student, wrapped)
                    self._accelerator.wait_for_everyone()
                # As it was saved, so that a run that resumes here goes on from the same weights.
                student.load(str(plan.out / name))
        return plan.out / plan.stages[-1]

    def _course(self, name: str, student: LoraModel, tool_client: ToolClient) -> TrainingStage:
        stage = getattr(self._plan.recipe, name)
        if isinstance(stage, SftConfig):
            return Imitation(name, stage, student, self._samples, tool_client)
        if isinstance(stage, RlConfig):
            return Reinforcement(name, stage, student, self._samples, tool_client)
        return EncoderPretraining(name, stage, student, self._samples)

    def _description(self) -> dict[str, Any]:
        plan = self._plan
        template = read_limited(plan.recipe.template, "prompt template", MAX_TYPED_BYTES)
        shards = sorted(name for manifest in self._samples.manifests for name in manifest.shards)
        return {
            "format_version": FORMAT_VERSION,
            "recipe": plan.recipe.model_dump(mode="json") | {"prompt": hashlib.sha256(template).hexdigest()},
            "stages": list(plan.stages),
            "start": plan.start,
            "data": {
                "samples": len(self._samples),
                "sha256": hashlib.sha256(repr(shards).encode()).hexdigest(),
            },
            "processes": self._accelerator.num_processes,
        }

    def _train(self, course: TrainingStage, student: LoraModel, wrapped: Any) -> None:
        stage, accelerator, world = course.stage, self._accelerator, self._accelerator.num_processes
        per_step = stage.batch * stage.accumulate * world
        steps = stage.steps or math.ceil(stage.epochs * len(self._samples) / per_step)
        parameters = list(student.trained.values())
        optimiser = (Muon if stage.optimiser == "muon" else torch.optim.AdamW)(
            parameters, stage.learning_rate, (0.9, 0.98), weight_decay=stage.weight_decay, fused=True
        )
        name = "cosine" if stage.schedule == "cosine" else "constant_with_warmup"
        schedule = transformers.get_scheduler(name, optimiser, round(stage.warm_up * steps), steps)
        parts = {"optimiser": optimiser, "schedule": schedule}
        done = self._restore(course.name, student, parts)
        first, last = (step * stage.accumulate * world for step in (done, steps))
        # Given no batch size, a loader takes any sequence, and prepares one item at a time.
        numbers: Any = range(first + accelerator.process_index, last, world)
        prepare: Any = course.prepare
        passes = iter(DataLoader(numbers, None, collate_fn=prepare, num_workers=self._plan.loaders))
        student.train()
        figures, saved_s = defaultdict(list), time.monotonic()
        for step in range(done + 1, steps + 1):
            torch.manual_seed(student.recipe.seed + step * world + accelerator.process_index)
            for part in range(1, stage.accumulate + 1):
                with accelerator.no_sync(wrapped) if part < stage.accumulate else nullcontext():
                    loss, found = course.loss(next(passes), wrapped, step / steps)
                    accelerator.backward(loss / stage.accumulate)
                for figure, value in found.items() if self.is_main else ():
                    figures[figure].append(value)
            if not torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM).isfinite():
                raise RunError(
                    f"{course.name} diverged at step {step}. Lower its learning_rate, and choose a new --out."
                )
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
            if self.is_main and (step == steps or step % max(steps // LINES_PER_STAGE, 1) == 0):
                means = {figure: round(fmean(map(float, values)), 5) for figure, values in figures.items()}
                self._log({"stage": course.name, "step": step, "steps": steps, **means})
                figures.clear()
            if self.is_main and time.monotonic() - saved_s >= self._plan.checkpoint_every_s:
                self._checkpoint(course.name, step, student, parts)
                saved_s = time.monotonic()
        if self.is_main:
            student.save(self._plan.out / course.name)
            (self._plan.out / CHECKPOINT).unlink(missing_ok=True)
            draw_curves(self._lines(), self._plan.out / CURVES)

    def _checkpoint(self, stage: str, step: int, student: LoraModel, parts: dict[str, Any]) -> None:
        path = self._plan.out / CHECKPOINT
        state = {name: part.state_dict() for name, part in parts.items()}
        weights = {name: parameter.data for name, parameter in student.learnt.items()}
        torch.save({"stage": stage, "step": step, "weights": weights, **state}, path.with_suffix(".partial"))
        sync(path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
        if lines := self._lines():
            draw_curves(lines, self._plan.out / CURVES)

    def _restore(self, stage: str, student: LoraModel, parts: dict[str, Any]) -> int:
        """Returns the steps that are done. The log loses those that will be made again."""
        path, done = self._plan.out / CHECKPOINT, 0
        if path.exists() and (state := torch.load(path, "cpu", weights_only=True))["stage"] == stage:
            for name, parameter in student.learnt.items():
                parameter.data.copy_(state["weights"][name])
            for name, part in parts.items():
                part.load_state_dict(state[name])
            done = state["step"]
        self._accelerator.wait_for_everyone()
        if self.is_main:
            kept = (line for line in self._lines() if line["stage"] != stage or line["step"] <= done)
            write_text(self._plan.out / LOG, "".join(json.dumps(line) + "\n" for line in kept))
        return done

    def _lines(self) -> list[Line]:
        return [json.loads(line) for line in whole_lines(self._plan.out / LOG)]

    def _log(self, line: Line) -> None:
        with (self._plan.out / LOG).open("a", encoding="utf-8") as log:
            log.write(json.dumps(line) + "\n")
        self._report(line)
