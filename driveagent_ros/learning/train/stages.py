"""The training stages of the language model, and that of the small encoder: each one's batches and loss."""

import itertools
import json
import random
import re
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch

from driveagent_ros.agent.backend import Turn
from driveagent_ros.agent.dialect import CALL_END, PLAN_END, TAGS
from driveagent_ros.agent.state_features import state_features_of
from driveagent_ros.core import pictures
from driveagent_ros.core.image_source import with_source
from driveagent_ros.core.messages import Mode
from driveagent_ros.core.rig import VIEWS, RgbImage
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.learning.data import notes
from driveagent_ros.learning.data.samples import FRONT_PX, Answer, Sample, Samples, ToolCallLabel
from driveagent_ros.learning.data.stored_tools import StoredTools
from driveagent_ros.learning.train import augment, grounding, rewards
from driveagent_ros.learning.train.auxiliary_heads import AuxiliaryTargets
from driveagent_ros.learning.train.batches import Batch, by_size, images_of
from driveagent_ros.learning.train.lora_model import LoraModel
from driveagent_ros.learning.train.recipe import AmsConfig, RlConfig, SftConfig, SightConfig
from driveagent_ros.learning.train.rollouts import RolloutBackend, sharing_images
from driveagent_ros.learning.train.stage import Metrics, Scorer, TrainingStage, summed
from driveagent_ros.tools.client import ToolClient

TOKENS_PER_ANSWER = 20
"""About how many of an answer's tokens the grammar does not force."""
SAMPLES_FOR_WORDS = 1000
# A model that has never seen a call fail does not find its way back to a plan.
FAILED_SHARE = 0.04


class EncoderPretraining(TrainingStage):
    """Trains the small encoder alone. It is shown the views in the order of the compact prompt."""

    stage: SightConfig

    def prepare(self, number: int) -> AuxiliaryTargets:
        samples, rng = self._draw(number)
        stacks, wanted = [], []
        for views in (["front"], [view for view in VIEWS if view != "front"]):
            shown = []
            for sample, view in itertools.product(samples, views):
                own = [mark for mark in sample.marks if mark.view == view]
                image = self._fitted(sample.views[view], high_res=view == "front")
                image, moved = augment.random_shift(image, own, self.stage.jitter, rng)
                shown.append(image)
                wanted.append(grounding.targets(moved, *self._grid(image)))
            stacks.append(torch.from_numpy(np.stack(shown)))
        return AuxiliaryTargets.of(
            samples, stacks, torch.from_numpy(np.concatenate(wanted)), self.stage.caution
        )

    def loss(self, prepared: Any, score: Scorer, progress: float) -> tuple[torch.Tensor, Metrics]:
        device = self._lora_model.model.device
        stacks = [augment.jitter_colours(stack.to(device), self.stage.jitter) for stack in prepared.stacks]
        targets = AuxiliaryTargets(stacks, *(part.to(device) for part in prepared[1:]))
        return summed(score(lambda model: model.quiz(model.encoder, targets)))


class SftStage(TrainingStage):
    """Supervised fine-tuning on both modes: DriveAgent-R1's DM-SFT."""

    stage: SftConfig

    def __init__(
        self, name: str, stage: SftConfig, lora_model: LoraModel, samples: Samples, tool_client: ToolClient
    ) -> None:
        super().__init__(name, stage, lora_model, samples)
        backend = RolloutBackend(lora_model, PolicySettings())
        self._prompts = {
            mode: backend.agent(mode, tool_client).prompt for mode in ("adaptive", "text", "tool")
        }
        self._max_sentences = backend.max_sentences
        if stage.rival_share < 1 or lora_model.recipe.layout.known_words:
            lora_model.add_words(words_of(samples, lora_model, self._max_sentences))

    def prepare(self, number: int) -> tuple[Batch, torch.Tensor | None]:
        samples, rng = self._draw(number)
        samples = _with_some_notes(samples, self.stage.notes_share, rng)
        conversations, states, weights, marks = [], [], [], {}
        for sample in samples:
            shown: dict[tuple[str, bool], RgbImage] = {}
            for answer in rng.sample(sample.answers, min(self.stage.speeds, len(sample.answers))):
                conversations.append(self.conversation(sample, answer, shown, rng))
                states.append(state_features_of(sample.tick.at_speed(answer.speed_mps)))
                weights.append(answer.weight(self.stage.caution, self.stage.initiative))
            for (view, _), image in shown.items():
                own = [mark for mark in sample.marks if mark.view == view]
                # In place, since the conversations hold the image already.
                image[:], moved = augment.random_shift(image, own, self.stage.jitter, rng)
                if view in sample.views:
                    marks[id(image)] = moved
        batch = self._lora_model.collate(conversations, self.stage.first_step_weight, states)
        batch.weights.mul_(torch.tensor(weights)[:, None])
        if not self.stage.grounding_weight:
            return batch, None
        wanted = []
        for image in itertools.chain(*by_size([p for turns in conversations for p in images_of(turns)])):
            grid, known = self._grid(image), marks.get(id(image))
            wanted.append(grounding.unmarked(*grid) if known is None else grounding.targets(known, *grid))
        return batch, torch.from_numpy(np.concatenate(wanted))

    def loss(self, prepared: Any, score: Scorer, progress: float) -> tuple[torch.Tensor, Metrics]:
        batch, marks = prepared
        scores = score(batch, marks=marks, jitter=self.stage.jitter, rival_share=self.stage.rival_share)
        weights = batch.weights.to(scores.log_probs.device)
        words = -(scores.log_probs * weights).sum() / len(weights)
        metric_values = {"answer loss": -scores.log_probs.sum() / len(weights)}
        if marks is not None:
            metric_values["grounding loss"] = scores.grounding
        loss = words / TOKENS_PER_ANSWER + self.stage.grounding_weight * scores.grounding
        return loss, {name: value.detach() for name, value in metric_values.items()}

    def conversation(
        self, sample: Sample, answer: Answer, shown: dict[tuple[str, bool], RgbImage], rng: random.Random
    ) -> list[Turn]:
        def show(view: str, high_res: bool) -> RgbImage:
            if (view, high_res) not in shown:
                image = self._fitted(sample.views.get(view, sample.tool_picture) or b"", high_res)
                shown[view, high_res] = with_source(
                    image, sample.source(view if view in sample.views else None)
                )
            return shown[view, high_res]

        mode: Mode = "text" if sample.need == "none" else "tool"
        is_forced = rng.random() < self.stage.forced_share
        if is_forced:
            mode = "tool" if sample.call and rng.random() < 0.75 else "text"
        prompt = self._prompts[mode if is_forced else "adaptive"]
        turns = prompt.opening(sample.tick.at_speed(answer.speed_mps), show, sample.context)
        opening, rest = answer_text(answer, mode, self._max_sentences)
        if mode == "text" or not sample.call:
            return [*turns, Turn("assistant", [opening + rest])]
        front = next((p for (view, _), p in shown.items() if view == "front"), None)
        asked = opening + call_text(sample.call, FRONT_PX if front is None else pictures.size_px(front))
        if sample.tool_picture and rng.random() >= FAILED_SHARE:
            result = prompt.tool_result(1, "tool_image_0", show("tool", True))
        else:
            result = prompt.tool_result(1, f"Error: {_failure(sample, sample.call)}", None)
        return [*turns, Turn("assistant", [asked]), result, Turn("assistant", [rest])]


class RlStage(TrainingStage):
    """Reinforcement learning with GRPO: DriveAgent-R1's FCM-RL, or with an `AmsConfig` its AMS-RL."""

    stage: RlConfig

    def __init__(
        self, name: str, stage: RlConfig, lora_model: LoraModel, samples: Samples, tool_client: ToolClient
    ) -> None:
        super().__init__(name, stage, lora_model, samples)
        settings = PolicySettings(temperature=stage.temperature, max_tool_calls=stage.max_tool_calls)
        self._backend, self._tool_client = RolloutBackend(lora_model, settings), tool_client
        if stage.known_words:
            lora_model.add_words(words_of(samples, lora_model, self._backend.max_sentences))
            self._backend.words = lora_model.own_words
        self._tool_reward = stage.tool_reward if isinstance(stage, AmsConfig) else None
        self._call_cost = stage.call_cost if isinstance(stage, AmsConfig) else 0.0
        modes = ["adaptive"] * 2 if self._tool_reward else ["text", "tool"]
        self._agents = [self._backend.agent(mode, tool_client) for mode in modes] * (stage.group // 2)
        self._reference = {name: parameter.data.clone() for name, parameter in lora_model.trained.items()}

    def prepare(self, number: int) -> tuple[list[Sample], list[int]]:
        samples, rng = self._draw(number)
        samples = _with_some_notes(samples, self.stage.notes_share, rng)
        return samples, [rng.getrandbits(31) for _ in range(len(samples) * self.stage.group)]

    def loss(self, prepared: Any, score: Scorer, progress: float) -> tuple[torch.Tensor, Metrics]:
        (samples, seeds), lora_model, size = prepared, self._lora_model, self.stage.group
        rngs = map(random.Random, seeds)
        scenes = [(sample.frame(), sample.history()) for sample in samples]
        if isinstance(self._tool_client, StoredTools):
            self._tool_client.show(samples)
        lora_model.eval()
        rollouts = self._backend.together(
            [
                partial(agent.think, *scene, next(rngs), sample.context)
                for scene, sample in zip(scenes, samples, strict=True)
                for agent in self._agents
            ]
        )
        lora_model.train()
        thoughts = [thought for thought, _ in rollouts]
        groups = [thoughts[start : start + size] for start in range(0, len(thoughts), size)]
        labels = [sample.answers[0].plan for sample in samples]
        earned = rewards.rewards(
            groups, labels, self._tool_reward, progress, self.stage.rarity_weight, self._call_cost
        )
        advantages = [
            gain for group in earned for gain in rewards.advantages(group, self.stage.scale_rewards)
        ]
        # A group whose rewards are all alike has no advantage to learn from, and costs as much as any other.
        telling = [number for number, group in enumerate(earned) if max(group) > min(group)]
        kept = [group * size + member for group in telling or [0] for member in range(size)]
        batch = lora_model.collate(
            sharing_images([rollouts[number][1] for number in kept]),
            states=[state_features_of(samples[number // size].tick) for number in kept],
        )
        rival_share = 0.0 if self.stage.known_words else 1.0
        with lora_model.using_weights(self._reference):
            before = lora_model(batch, rival_share=rival_share).log_probs
        now = score(batch, rival_share=rival_share).log_probs
        loss, kl = policy_loss(
            now, before, batch.weights > 0, [advantages[n] for n in kept], self.stage.kl_weight
        )
        return loss, {
            "reward": fmean(itertools.chain(*earned)),
            "accuracy": fmean(rewards.accuracy(t.plan, labels[n // size]) for n, t in enumerate(thoughts)),
            "tool share": fmean(thought.mode == "tool" for thought in thoughts),
            "telling groups": len(telling) / len(groups),
            "divergence": float(kl),
        }


def _with_some_notes(samples: list[Sample], share: float, rng: random.Random) -> list[Sample]:
    return [notes.with_notes(each, rng) if share and rng.random() < share else each for each in samples]


def _failure(sample: Sample, call: ToolCallLabel) -> str:
    """In the toolbox's words."""
    if sample.tool_picture:
        return f"{call.name} is not available."
    if sample.tick.time_s < call.age_s:
        return f"The drive began less than {call.age_s} s ago."
    return f"There is no {call.params['view_index']} picture from that time."


def words_of(samples: Samples, lora_model: LoraModel, max_sentences: int) -> list[int]:
    """The token ids that the dataset's answers use, with notes or without."""
    said, texts = set(), zip(*map(samples.column, ("description", "reasoning", "need")), strict=True)
    # One sample for each wording comes first, or a rare word could be missed.
    by_wording = {re.sub(r"\d", "", " ".join(each)): index for index, each in enumerate(texts)}
    drawn = random.Random(0).sample(range(len(samples)), len(samples))
    for index in list(dict.fromkeys([*by_wording.values(), *drawn]))[:SAMPLES_FOR_WORDS]:
        sample = samples[index]
        noted = notes.in_all_words(sample.answers[0])
        for answer, mode in itertools.product([*sample.answers, *noted], TAGS["paper"]):
            opening, rest = answer_text(answer, mode, max_sentences)
            said |= {opening + rest, f" {opening}", rest, f" {rest}"}
        if sample.call:
            said.add(call_text(sample.call, lora_model.family.fit(FRONT_PX, False)))
            said.add(call_text(sample.call, FRONT_PX))
    encoded = lora_model.weights.tokenizer(sorted(said), add_special_tokens=False)["input_ids"]
    return sorted(set(itertools.chain(*encoded)))


def policy_loss(
    log_probs: torch.Tensor,
    before: torch.Tensor,
    is_own: torch.Tensor,
    advantages: Sequence[float],
    kl_weight: float,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns GRPO's loss, and the KL divergence from the stage's start.

    The loss is unclipped, since each rollout is used once.
    """
    counts = is_own.to(log_probs.device).sum(1).clamp(min=1)
    kl = (torch.expm1(before - log_probs) - (before - log_probs)).sum(1) / counts
    gained = log_probs.new_tensor(advantages) * log_probs.sum(1) / counts
    return (kl_weight * kl - gained).mean(), kl.mean().detach()


def answer_text(answer: Answer, mode: Mode, max_sentences: int) -> tuple[str, str]:
    """Returns a label's text up to where a tool call would go, and the rest.

    It drops the sentences of a teacher model that the grammar has no room for.
    """
    tag = TAGS["paper"][mode]
    said = {name: " ".join(re.split(r"(?<=\.) ", text)[:max_sentences]) for name, text in answer.trace}
    return f"<{tag}>\n<description>", (
        f"{said['description']}</description>\n<reasoning>{said['reasoning']}</reasoning>\n"
        f"<prediction>{said['prediction']}</prediction>\n</{tag}>\n"
        f"<meta actions>{[str(step) for step in answer.plan]}{PLAN_END}"
    )


def call_text(call: ToolCallLabel, front_px: tuple[int, int]) -> str:
    params = dict(call.params)
    if "bbox" in params:
        params["bbox"] = (
            np.rint(np.multiply(params["bbox"], front_px * 2) / (FRONT_PX * 2)).astype(int).tolist()
        )
    body = f"<tool_name>{call.name}</tool_name><params>{json.dumps(params)}</params>"
    return f"{call.reason}<call_tool>{body}{CALL_END}"
