"""Times the model's part of a decision against plain transformers `generate`, alternately in one process.

Usage: python benchmarks/decision_speed.py [--decisions 6] [--mode text] [--precisions float32]

Exits 1 if it is not three times as fast. docs/results/models.md gives the method.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

# First, since it sets how torch's threads wait.
import driveagent_ros  # noqa: F401

# isort: split
import torch
from transformers import BatchFeature
from transformers.modeling_outputs import BaseModelOutputWithPooling

from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backend import Backend, Request
from driveagent_ros.agent.backends import load_backend
from driveagent_ros.agent.backends.fast.backend import CachedBackend
from driveagent_ros.agent.backends.fast.image_tokens import FAMILIES, Idefics
from driveagent_ros.agent.backends.local import GenerateBackend
from driveagent_ros.agent.backends.weights import CPU_MODEL, Weights, load_weights
from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Frame
from driveagent_ros.core.settings import PolicySettings, Settings
from driveagent_ros.episode.callback import EpisodeCallback, StepRecord
from driveagent_ros.harness.run import run
from driveagent_ros.tools.client import LocalToolClient

TARGET = 3.0
WARM_UP_TOKENS = 4


class FrameCollector(EpisodeCallback):
    def __init__(self) -> None:
        self.frames: list[Frame] = []

    def wants_views(self, frame: int) -> bool:
        return frame % TICKS_PER_S == 0

    def observe(self, record: StepRecord) -> None:
        if record.frame.views:
            self.frames.append(record.frame)


def drive_frames(count: int) -> list[Frame]:
    """Returns frames a second apart, from the expert's drive of the bundled route."""
    collector = FrameCollector()
    with tempfile.TemporaryDirectory() as folder:
        drive = {"policy": "expert", "transport": "direct", "traffic": False, "out": folder}
        run(
            Settings.model_validate(drive | {"decide_every": 1, "max_decisions": count}),
            callback=collector,
        )
    frames = collector.frames
    if count > len(frames):
        raise InputError(f"The drive has only {len(frames)} frames.")
    return frames[:count]


class UntiledProcessor:
    """Stands for the model's processor, which would enlarge and tile SmolVLM's views."""

    def __init__(self, weights: Weights) -> None:
        self.tokenizer, self._model = weights.tokenizer, weights.model
        self._family = FAMILIES[weights.model.config.model_type](weights)

    @torch.inference_mode()
    def __call__(self, text: list[str], images: list[list[Any]], **_options: Any) -> BatchFeature:
        family, device = self._family, self._model.device
        arrays = [np.asarray(image) for image in images[0]]
        first, *rest = text[0].split(family.placeholder)
        expanded = first + "".join(family.expand(p) + after for p, after in zip(arrays, rest, strict=True))
        inputs = dict(self.tokenizer([expanded], add_special_tokens=False, return_tensors="pt"))
        if not isinstance(family, Idefics):
            inputs["mm_token_type_ids"] = (inputs["input_ids"] == family.image_token_id).int()
            return BatchFeature(inputs | family.vision_inputs(torch.from_numpy(np.stack(arrays))))
        # SmolVLM's `forward` takes images of one size only, so its encoder runs here, a batch a size.
        features = []
        for _, batch in itertools.groupby(arrays, key=np.shape):
            pixels = family.vision_inputs(torch.from_numpy(np.stack(list(batch))))["pixel_values"].to(device)
            features += self._model.get_image_features(pixels).pooler_output
        encoded: Any = torch.cat(features)[None]
        return BatchFeature(
            inputs | {"mm_encoder_outputs": {"image": BaseModelOutputWithPooling(pooler_output=encoded)}}
        )


class Baseline:
    """The model as transformers loads it."""

    def __init__(self, settings: PolicySettings) -> None:
        self.weights = load_weights(settings)
        self._processor = UntiledProcessor(self.weights)
        self.guided = GenerateBackend(self.weights, settings, self._processor)

    def generate(self, request: Request, tokens: int) -> None:
        """Generates that many tokens, without the cost of a grammar."""
        model = self.weights.model
        inputs = self._processor([self.weights.chat_text(request.turns)], [request.pictures])
        sampling = {"do_sample": True, "temperature": self.guided.temperature}
        with torch.inference_mode():
            ids = model.generate(
                **inputs.to(model.device, model.dtype),
                **sampling,
                min_new_tokens=tokens,
                max_new_tokens=tokens,
            )
        assert ids.shape[1] == inputs["input_ids"].shape[1] + tokens


class Timer:
    def __init__(self) -> None:
        self.wall_s = self.cpu_s = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        yield
        self.wall_s += time.perf_counter() - wall_s
        self.cpu_s += time.process_time() - cpu_s


class TimedBackend(Backend):
    """Hands the agent's requests to any back end, with the images at the fast path's sizes."""

    def __init__(self, fast: Backend, backend: Backend) -> None:
        super().__init__("relay", fast.settings)
        self._fast, self._backend, self.max_sentences = fast, backend, fast.max_sentences
        self.timer = Timer()
        self.exchanges: list[tuple[Request, str]] = []

    def fit(self, size_px: tuple[int, int], sharp: bool) -> tuple[int, int]:
        return self._fast.fit(size_px, sharp)

    def reply(self, request: Request) -> str:
        with self.timer.running():
            self.exchanges.append((request, self._backend.reply(request)))
        return self.exchanges[-1][1]


class SpeedComparison:
    def __init__(self, settings: PolicySettings, precisions: list[str]) -> None:
        self._settings, self._tool_client = settings, LocalToolClient(settings)
        each = {name: settings.model_copy(update={"precision": name}) for name in precisions}
        self._fast = {name: load_backend(chosen) for name, chosen in each.items()}
        if not all(isinstance(backend, CachedBackend) for backend in self._fast.values()):
            raise InputError(f"{settings.model} has no fast path.")
        self._baselines = {name: Baseline(chosen) for name, chosen in each.items()}
        self._timers: dict[tuple[str, str], Timer] = defaultdict(Timer)
        """By the fast path's precision, then `ours` or the precision of `generate`."""
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._parts_s: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def warm_up(self, frame: Frame) -> None:
        for name, fast in self._fast.items():
            timed = TimedBackend(fast, fast)
            Agent(self._settings, self._tool_client, timed).decide(frame)
            self._baselines[name].generate(timed.exchanges[-1][0], WARM_UP_TOKENS)

    def time(self, frame: Frame) -> None:
        for name, fast in self._fast.items():
            timed = TimedBackend(fast, fast)
            timed.timer = self._timers[name, "ours"]
            thought = Agent(self._settings, self._tool_client, timed).decide(frame)
            for part in ("vision", "prefill", "decode"):
                self._parts_s[name][part] += thought.time_by_part_s[part]
            for request, reply in timed.exchanges:
                tokens = len(self._baselines[name].weights.tokenizer.encode(reply, add_special_tokens=False))
                self._counts[name].update(tokens=tokens, turns=1)
                for baseline in self._baseline_precisions(name):
                    with self._timers[name, baseline].running():
                        self._baselines[baseline].generate(request, tokens)

    def _baseline_precisions(self, precision: str) -> list[str]:
        """Returns the same precision and float32, which shows what the lower one alone is worth."""
        return [name for name in self._baselines if name in (precision, "float32")]

    def compare(self, frame: Frame) -> None:
        """Compares the answers, under the grammar and greedy, since the two would sample differently."""
        for name, fast in self._fast.items():
            thoughts = []
            for backend in (fast, self._baselines[name].guided):
                usual, backend.temperature = backend.temperature, 0
                thoughts.append(
                    Agent(self._settings, self._tool_client, TimedBackend(fast, backend)).decide(frame)
                )
                backend.temperature = usual
            ours, theirs = thoughts
            self._counts[name].update(
                plans=ours.plan is not None and ours.plan == theirs.plan, texts=ours.text == theirs.text
            )

    def report(self, decisions: int, plans: int) -> float:
        """Prints the timings so far, and returns the lowest ratio."""
        table = Table("Ours", "generate", "Wall s", "Ratio", "CPU s", "Ratio", title=f"Mean of {decisions}")
        ratios = []
        for name in self._fast:
            for baseline in self._baseline_precisions(name):
                ours, theirs, cells = self._timers[name, "ours"], self._timers[name, baseline], []
                for ours_s, theirs_s in ((ours.wall_s, theirs.wall_s), (ours.cpu_s, theirs.cpu_s)):
                    cells += [
                        f"{ours_s / decisions:.2f} : {theirs_s / decisions:.2f}",
                        f"{theirs_s / ours_s:.1f}",
                    ]
                table.add_row(name, baseline, *cells)
                ratios.append(theirs.wall_s / ours.wall_s)
        Console().print(table)
        for name, count in self._counts.items():
            parts = ", ".join(f"{part} {s / decisions:.2f} s" for part, s in self._parts_s[name].items())
            tokens, turns = count["tokens"] / decisions, count["turns"] / decisions
            print(f"{name}: {tokens:.0f} tokens in {turns:.1f} turns; {parts}.")
            print(
                f"  Of {plans} compared: the same plan {count['plans']}, the same text {count['texts']}.",
                flush=True,
            )
        return min(ratios)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=CPU_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--mode", choices=["adaptive", "text", "tool"], default="adaptive")
    parser.add_argument("--precisions", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--decisions", type=int, default=6, help="how many to time")
    parser.add_argument("--plans", type=int, help="of those, how many to compare; all if left out")
    options = parser.parse_args()
    if options.plans is None:
        options.plans = options.decisions
    if not 0 <= options.plans <= options.decisions or not options.decisions:
        parser.error("--decisions must be at least 1, and --plans from 0 to that")
    settings = PolicySettings.model_validate(
        {name: vars(options)[name] for name in ("model", "device", "mode")}
    )
    frames = drive_frames(options.decisions + 1)
    comparison = SpeedComparison(settings, options.precisions)
    comparison.warm_up(frames[0])
    for number, frame in enumerate(frames[1:], 1):
        comparison.time(frame)
        if number <= options.plans:
            comparison.compare(frame)
        lowest = comparison.report(number, min(number, options.plans))
    return int(lowest < TARGET)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        sys.exit(f"Error: {error}")
