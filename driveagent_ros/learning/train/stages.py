"""What each stage learns from, and its loss. A pass depends on its number alone, so a run can resume."""

import itertools
import json
import random
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch

from driveagent_ros.agent.backend import Turn
from driveagent_ros.agent.dialect import CALL_END, PLAN_END, TAGS
from driveagent_ros.agent.state_features import state_features_of
from driveagent_ros.core import pictures
from driveagent_ros.core.messages import Mode
from driveagent_ros.core.rig import VIEWS, RgbImage
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.learning.data.samples import FRONT_PX, Answer, Call, Sample, Samples
from driveagent_ros.learning.train import augment, grounding, rewards
from driveagent_ros.learning.train.auxiliary_heads import AuxiliaryTargets
from driveagent_ros.learning.train.batches import Batch, by_size, pictures_of
from driveagent_ros.learning.train.lora_model import LoraModel
from driveagent_ros.learning.train.recipe import AmsConfig, RlConfig, SftConfig, SightConfig, StageConfig
from driveagent_ros.learning.train.rollouts import RolloutBackend, sharing_pictures
from driveagent_ros.tools.client import ToolClient

TOKENS_PER_ANSWER = 20
"""About how many are not settled by the grammar."""
SAMPLES_FOR_WORDS = 1000
Figures = dict[str, float | torch.Tensor]
"""A tensor is read only when it is logged, since reading waits for the GPU."""
Scorer = Callable[..., Any]
"""The student, as Accelerate has wrapped it."""


class TrainingStage(ABC):
    def __init__(self, name: str, stage: StageConfig, student: LoraModel, samples: Samples) -> None:
        self.name, self.stage, self._student, self._samples = name, stage, student, samples
        kinds = samples.column("kind")
        counts = Counter(kinds)
        self._odds = list(itertools.accumulate(counts[kind] ** -stage.balance for kind in kinds))

    def _draw(self, number: int) -> tuple[list[Sample], random.Random]:
        rng = random.Random(f"{self._student.recipe.seed} {self.name} {number}")
        indices = rng.choices(range(len(self._odds)), cum_weights=self._odds, k=self.stage.batch)
        return [self._samples[index] for index in indices], rng

    def _fitted(self, jpeg: bytes, sharp: bool) -> RgbImage:
        picture = pictures.decode(jpeg)
        return pictures.resize(picture, self._student.family.fit(pictures.size_px(picture), sharp))

    def _grid(self, picture: RgbImage) -> list[int]:
        return [side_px // self._student.family.token_px for side_px in picture.shape[:2]]

    @abstractmethod
    def prepare(self, number: int) -> Any:
        """What needs no model, and may be done in another process."""

    @abstractmethod
    def loss(self, prepared: Any, score: Scorer, progress: float) -> tuple[torch.Tensor, Figures]: ...


class EncoderPretraining(TrainingStage):
    """The small encoder alone. It is shown the views in the order of the compact prompt."""

    stage: SightConfig

    def prepare(self, number: int) -> AuxiliaryTargets:
        samples, rng = self._draw(number)
        stacks, wanted = [], []
        for views in (["front"], [view for view in VIEWS if view != "front"]):
            shown = []
            for sample, view in itertools.product(samples, views):
                own = [mark for mark in sample.marks if mark.view == view]
                picture = self._fitted(sample.views[view], sharp=view == "front")
                picture, moved = augment.shifted(picture, own, self.stage.jitter, rng)
                shown.append(picture)
                wanted.append(grounding.targets(moved, *self._grid(picture)))
            stacks.append(torch.from_numpy(np.stack(shown)))
        return AuxiliaryTargets.of(
            samples, stacks, torch.from_numpy(np.concatenate(wanted)), self.stage.caution
        )

    def loss(self, prepared: Any, score: Scorer, progress: float) -> tuple[torch.Tensor, Figures]:
        losses = score(prepared, jitter=self.stage.jitter)
        total = torch.stack(list(losses.values())).sum()
        return total, {name: value.detach() for name, value in losses.items()}


class Imitation(TrainingStage):
    """DM-SFT."""

    stage: SftConfig

    def __init__(
        self, name: str, stage: SftConfig, student: LoraModel, samples: Samples, tool_client: ToolClient
    ) -> None:
        super().__init__(name, stage, student, samples)
        backend = RolloutBackend(student, PolicySettings())
        self._prompts = {
            mode: backend.agent(mode, tool_client).prompt for mode in ("adaptive", "text", "tool")
        }
        self._max_sentences = backend.max_sentences
        if stage.rival_share < 1:
            drawn = random.Random(0).sample(range(len(samples)), min(len(samples), SAMPLES_FOR_WORDS))
            said = {text for index in drawn for text in self._texts(samples[index])}
            encoded = student.weights.tokenizer(sorted(said), add_special_tokens=False)["input_ids"]
            student.own_words = sorted(set(itertools.chain(*encoded)))

    def _texts(self, sample: Sample) -> Iterator[str]:
        for answer, mode in zip(sample.answers, itertools.cycle(TAGS["paper"]), strict=False):
            yield "".join(spoken(answer, mode, self._max_sentences))
        if sample.call:
            yield spoken_call(sample.call, FRONT_PX)

    def prepare(self, number: int) -> tuple[Batch, torch.Tensor | None]:
        samples, rng = self._draw(number)
        conversations, situations, weights, marks = [], [], [], {}
        for sample in samples:
            shown: dict[tuple[str, bool], RgbImage] = {}
            for answer in rng.sample(sample.answers, min(self.stage.speeds, len(sample.answers))):
                conversations.append(self.conversation(sample, answer, shown, rng))
                situations.append(state_features_of(sample.tick.at_speed(answer.speed_mps)))
                weights.append(answer.weight(self.stage.caution))
            for (view, _), picture in shown.items():
                own = [mark for mark in sample.marks if mark.view == view]
                # In place, since the conversations hold the picture already.
                picture[:], moved = augment.shifted(picture, own, self.stage.jitter, rng)
                if view in sample.views:
                    marks[id(picture)] = moved
        batch = self._student.collate(conversations, self.stage.first_step_weight, situations)
        batch.weights.mul_(torch.tensor(weights)[:, None])
        if not self.stage.grounding_weight:
            return batch, None
        wanted = []
        for picture in itertools.chain(*by_size([p for turns in conversations for p in pictures_of(turns)])):
            grid, known = self._grid(picture), marks.get(id(picture))
            wanted.append(grounding.unmarked(*grid) if known is None else grounding.targets(known, *grid))
        return batch, torch.from_numpy(np.concatenate(wanted))

    def loss(self, prepared: Any, score: Scorer, progress: float) -> tuple[torch.Tensor, Figures]:
        batch, marks = prepared
        scores = score(batch, marks=marks, jitter=self.stage.jitter, rival_share=self.stage.rival_share)
        weights = batch.weights.to(scores.log_odds.device)
        words = -(scores.log_odds * weights).sum() / len(weights)
        figures = {"answer loss": -scores.log_odds.sum() / len(weights)}
        if marks is not None:
            figures["grounding loss"] = scores.grounding
        loss = words / TOKENS_PER_ANSWER + self.stage.grounding_weight * scores.grounding
        return loss, {name: value.detach() for name, value in figures.items()}

    def conversation(
        self, sample: Sample, answer: Answer, shown: dict[tuple[str, bool], RgbImage], rng: random.Random
    ) -> list[Turn]:
        def show(view: str, sharp: bool) -> RgbImage:
            if (view, sharp) not in shown:
                shown[view, sharp] = self._fitted(sample.views.get(view, sample.tool_picture) or b"", sharp)
            return shown[view, sharp]

        mode: Mode = "text" if sample.need == "none" else "tool"
        is_forced = rng.random() < self.stage.forced_share
        if is_forced:
            mode = "tool" if sample.call and rng.random() < 0.75 else "text"
        prompt = self._prompts[mode if is_forced else "adaptive"]
        turns = prompt.opening(sample.tick.at_speed(answer.speed_mps), show, sample.context)
        opening, rest = spoken(answer, mode, self._max_sentences)
        if mode == "text" or not sample.call:
            return [*turns, Turn("assistant", [opening + rest])]
        front = next((p for (view, _), p in shown.items() if view == "front"), None)
        asked = opening + spoken_call(sample.call, FRONT_PX if front is None else pictures.size_px(front))
        result = prompt.tool_result(1, "tool_image_0", show("tool", True))
        return [*turns, Turn("assistant", [asked]), result, Turn("assistant", [rest])]


class Reinforcement(TrainingStage):
    """FCM-RL, or with an `AmsConfig` stage AMS-RL."""

    stage: RlConfig

    def __init__(
        self, name: str, stage: RlConfig, student: LoraModel, samples: Samples, tool_client: ToolClient
    ) -> None:
        super().__init__(name, stage, student, samples)
        settings = PolicySettings(temperature=stage.temperature, max_tool_calls=stage.max_tool_calls)
        self._backend = RolloutBackend(student, settings)
        self._tool_reward = stage.tool_reward if isinstance(stage, AmsConfig) else None
        modes = ["adaptive"] * 2 if self._tool_reward else ["text", "tool"]
        self._agents = [self._backend.agent(mode, tool_client) for mode in modes] * (stage.group // 2)
        self._reference = {name: parameter.data.clone() for name, parameter in student.trained.items()}

    def prepare(self, number: int) -> tuple[list[Sample], list[int]]:
        samples, rng = self._draw(number)
        return samples, [rng.getrandbits(31) for _ in range(len(samples) * self.stage.group)]

    def loss(self, prepared: Any, score: Scorer, progress: float) -> tuple[torch.Tensor, Figures]:
        (samples, seeds), student, size = prepared, self._student, self.stage.group
        dice = map(random.Random, seeds)
        scenes = [(sample.frame(), sample.history()) for sample in samples]
        student.eval()
        rollouts = self._backend.together(
            [
                partial(agent.think, *scene, next(dice), sample.context)
                for scene, sample in zip(scenes, samples, strict=True)
                for agent in self._agents
            ]
        )
        student.train()
        thoughts = [thought for thought, _ in rollouts]
        groups = [thoughts[start : start + size] for start in range(0, len(thoughts), size)]
        labels = [sample.answers[0].plan for sample in samples]
        earned = rewards.rewards(groups, labels, self._tool_reward, progress, self.stage.rarity_weight)
        situations = [state_features_of(sample.tick) for sample in samples for _ in self._agents]
        batch = student.collate(sharing_pictures([turns for _, turns in rollouts]), situations=situations)
        with student.recalling(self._reference):
            before = student(batch).log_odds
        gains = [gain for group in earned for gain in rewards.advantages(group)]
        loss, drift = policy_loss(
            score(batch).log_odds, before, batch.weights > 0, gains, self.stage.kl_weight
        )
        return loss, {
            "reward": fmean(itertools.chain(*earned)),
            "accuracy": fmean(rewards.accuracy(t.plan, labels[n // size]) for n, t in enumerate(thoughts)),
            "tool share": fmean(thought.mode == "tool" for thought in thoughts),
            "divergence": float(drift),
        }


def policy_loss(
    log_odds: torch.Tensor,
    before: torch.Tensor,
    is_own: torch.Tensor,
    gains: Sequence[float],
    kl_weight: float,
) -> tuple[torch.Tensor, torch.Tensor]:
    """GRPO's, unclipped since each rollout is used once; and the divergence from the stage's start."""
    counts = is_own.to(log_odds.device).sum(1).clamp(min=1)
    drift = (torch.expm1(before - log_odds) - (before - log_odds)).sum(1) / counts
    gained = log_odds.new_tensor(gains) * log_odds.sum(1) / counts
    return (kl_weight * drift - gained).mean(), drift.mean().detach()


def spoken(answer: Answer, mode: Mode, max_sentences: int) -> tuple[str, str]:
    """Up to where a call would go, and the rest. A teacher model may say more than the grammar allows."""
    tag = TAGS["paper"][mode]
    said = {name: " ".join(re.split(r"(?<=\.) ", text)[:max_sentences]) for name, text in answer.trace}
    return f"<{tag}>\n<description>", (
        f"{said['description']}</description>\n<reasoning>{said['reasoning']}</reasoning>\n"
        f"<prediction>{said['prediction']}</prediction>\n</{tag}>\n"
        f"<meta actions>{[str(step) for step in answer.plan]}{PLAN_END}"
    )


def spoken_call(call: Call, front_px: tuple[int, int]) -> str:
    params = dict(call.params)
    if "bbox" in params:
        params["bbox"] = (
            np.rint(np.multiply(params["bbox"], front_px * 2) / (FRONT_PX * 2)).astype(int).tolist()
        )
    body = f"<tool_name>{call.name}</tool_name><params>{json.dumps(params)}</params>"
    return f"{call.reason}<call_tool>{body}{CALL_END}"
