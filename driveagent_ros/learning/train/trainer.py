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
from driveagent_ros.learning.data.stored_tools import StoredTools
from driveagent_ros.learning.train.curves import draw_curves
from driveagent_ros.learning.train.detection import DetectionStage
from driveagent_ros.learning.train.lora_model import LoraModel
from driveagent_ros.learning.train.muon import Muon
from driveagent_ros.learning.train.planning import PlanningStage
from driveagent_ros.learning.train.recipe import Recipe, RlConfig, SftConfig
from driveagent_ros.learning.train.stage import TrainingStage
from driveagent_ros.learning.train.stages import EncoderPretraining, RlStage, SftStage
from driveagent_ros.tools.client import LocalToolClient, ToolClient

FORMAT_VERSION = 1
MANIFEST, LOG, CURVES, CHECKPOINT = "training.json", "log.jsonl", "curves.png", "checkpoint.pt"
LINES_PER_STAGE = 200
MAX_GRADIENT_NORM = 1.0
Line = dict[str, Any]


@dataclass(frozen=True)
class TrainingJob:
    """The arguments of one training run."""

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
    """Runs a job's stages, and resumes from its checkpoint."""

    def __init__(self, job: TrainingJob, report: Callable[[Line], None] = lambda _: None) -> None:
        self._job, self._report = job, report
        self._samples = Samples(job.datasets)
        device = choose_device(torch, job.device)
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
        job, description = self._job, self._description()
        lora_model = LoraModel(job.recipe, self._device)
        if job.start:
            lora_model.load(job.start)
        elif job.recipe.backbone and job.recipe.layout.object_encoder:
            lora_model.load_backbone(job.recipe.backbone)
        with ExitStack() as exits:
            if self.is_main:
                exits.enter_context(OutputDir(job.out, MANIFEST, "training run")).begin_or_match(
                    description, may_grow=True
                )
            self._accelerator.wait_for_everyone()
            wrapped = self._accelerator.prepare(lora_model)
            settings = ToolSettings(device=self._device)
            tool_client = StoredTools() if job.recipe.stored_tools else LocalToolClient(settings)
            for name in job.stages:
                if not (job.out / name).is_dir():
                    self._train(self._make_stage(name, lora_model, tool_client), lora_model, wrapped)
                    self._accelerator.wait_for_everyone()
                # As it was saved, so that a run that resumes here goes on from the same weights.
                lora_model.load(str(job.out / name))
        return job.out / job.stages[-1]

    def _make_stage(self, name: str, lora_model: LoraModel, tool_client: ToolClient) -> TrainingStage:
        stage = getattr(self._job.recipe, name)
        if isinstance(stage, SftConfig):
            return SftStage(name, stage, lora_model, self._samples, tool_client)
        if isinstance(stage, RlConfig):
            return RlStage(name, stage, lora_model, self._samples, tool_client)
        if name == "planning":
            return PlanningStage(name, stage, lora_model, self._samples)
        sight = DetectionStage if self._job.recipe.layout.object_encoder else EncoderPretraining
        return sight(name, stage, lora_model, self._samples)

    def _description(self) -> dict[str, Any]:
        job = self._job
        template = read_limited(job.recipe.template, "prompt template", MAX_TYPED_BYTES)
        shards = sorted(name for manifest in self._samples.manifests for name in manifest.shards)
        return {
            "format_version": FORMAT_VERSION,
            "recipe": job.recipe.model_dump(mode="json") | {"prompt": hashlib.sha256(template).hexdigest()},
            "stages": list(job.stages),
            "start": job.start,
            "data": {
                "samples": len(self._samples),
                "sha256": hashlib.sha256(repr(shards).encode()).hexdigest(),
            },
            "processes": self._accelerator.num_processes,
        }

    def _train(self, task: TrainingStage, lora_model: LoraModel, wrapped: Any) -> None:
        stage, accelerator, world = task.stage, self._accelerator, self._accelerator.num_processes
        per_step = stage.batch * stage.accumulate * world
        steps = stage.steps or math.ceil(stage.epochs * len(self._samples) / per_step)
        parameters = list(lora_model.trained.values())
        optimiser = (Muon if stage.optimiser == "muon" else torch.optim.AdamW)(
            parameters, stage.learning_rate, (0.9, 0.98), weight_decay=stage.weight_decay, fused=True
        )
        name = "cosine" if stage.schedule == "cosine" else "constant_with_warmup"
        schedule = transformers.get_scheduler(name, optimiser, round(stage.warm_up * steps), steps)
        parts = {"optimiser": optimiser, "schedule": schedule}
        done = self._restore(task.name, lora_model, parts)
        first, last = (step * stage.accumulate * world for step in (done, steps))
        # Given no batch size, a loader takes any sequence, and prepares one item at a time.
        numbers: Any = range(first + accelerator.process_index, last, world)
        prepare: Any = task.prepare
        passes = iter(DataLoader(numbers, None, collate_fn=prepare, num_workers=self._job.loaders))
        lora_model.train()
        metric_values, saved_s = defaultdict(list), time.monotonic()
        for step in range(done + 1, steps + 1):
            torch.manual_seed(lora_model.recipe.seed + step * world + accelerator.process_index)
            for part in range(1, stage.accumulate + 1):
                with accelerator.no_sync(wrapped) if part < stage.accumulate else nullcontext():
                    loss, found = task.loss(next(passes), wrapped, step / steps)
                    accelerator.backward(loss / stage.accumulate)
                for metric, value in found.items() if self.is_main else ():
                    metric_values[metric].append(value)
            if not torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM).isfinite():
                raise RunError(
                    f"{task.name} diverged at step {step}. Lower its learning_rate, and choose a new --out."
                )
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
            if self.is_main and (step == steps or step % max(steps // LINES_PER_STAGE, 1) == 0):
                means = {
                    metric: round(fmean(map(float, values)), 5) for metric, values in metric_values.items()
                }
                self._log({"stage": task.name, "step": step, "steps": steps, **means})
                metric_values.clear()
            if self.is_main and time.monotonic() - saved_s >= self._job.checkpoint_every_s:
                self._checkpoint(task.name, step, lora_model, parts)
                saved_s = time.monotonic()
        if self.is_main:
            lora_model.save(self._job.out / task.name, self._samples.knows_sprints)
            (self._job.out / CHECKPOINT).unlink(missing_ok=True)
            draw_curves(self._lines(), self._job.out / CURVES)

    def _checkpoint(self, stage: str, step: int, lora_model: LoraModel, parts: dict[str, Any]) -> None:
        path = self._job.out / CHECKPOINT
        state = {name: part.state_dict() for name, part in parts.items()}
        weights = {name: parameter.data for name, parameter in lora_model.checkpoint_tensors.items()}
        torch.save({"stage": stage, "step": step, "weights": weights, **state}, path.with_suffix(".partial"))
        sync(path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
        if lines := self._lines():
            draw_curves(lines, self._job.out / CURVES)

    def _restore(self, stage: str, lora_model: LoraModel, parts: dict[str, Any]) -> int:
        """Returns the steps that are done. The log loses those that will be made again."""
        path, done = self._job.out / CHECKPOINT, 0
        if path.exists() and (state := torch.load(path, "cpu", weights_only=True))["stage"] == stage:
            for name, parameter in lora_model.checkpoint_tensors.items():
                parameter.data.copy_(state["weights"][name])
            for name, part in parts.items():
                part.load_state_dict(state[name])
            done = state["step"]
        self._accelerator.wait_for_everyone()
        if self.is_main:
            kept = (line for line in self._lines() if line["stage"] != stage or line["step"] <= done)
            write_text(self._job.out / LOG, "".join(json.dumps(line) + "\n" for line in kept))
        return done

    def _lines(self) -> list[Line]:
        return [json.loads(line) for line in whole_lines(self._job.out / LOG)]

    def _log(self, line: Line) -> None:
        with (self._job.out / LOG).open("a", encoding="utf-8") as log:
            log.write(json.dumps(line) + "\n")
        self._report(line)
