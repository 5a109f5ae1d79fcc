"""The stage `planning`: the object encoder's planner learns from what the trained detector finds."""

import hashlib
import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import save
from torch.nn import functional

from driveagent_ros.agent.backends.objects.detector import BODIES, OBJECT, OBJECTS, ROW, USUAL_SPEED_MPS
from driveagent_ros.agent.backends.objects.geometry import KINDS, kind_of
from driveagent_ros.agent.backends.objects.planner import CHOICES, Objects, Planner
from driveagent_ros.agent.state_features import state_features_of
from driveagent_ros.core.actions import STEPS, Direction, Speed
from driveagent_ros.core.array_cache import ArrayCache, Arrays
from driveagent_ros.core.image_source import with_source
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.learning.data import rule_traces, tool_labels
from driveagent_ros.learning.data.samples import TAKING_A_GAP, Answer, Sample, Samples
from driveagent_ros.learning.train.lora_model import LoraModel
from driveagent_ros.learning.train.recipe import SightConfig
from driveagent_ros.learning.train.stage import Metrics, Scorer, TrainingStage, summed
from driveagent_ros.runlog.lessons import Sighting

UNKNOWN = -100
PLAN_WEIGHTS = (1.0, 0.4, 0.3, 0.3)
OTHER_WEIGHT, NOISE, DROPPED_SHARE = 0.1, 0.15, 0.3
# The options of the planner's choices, in the order of its outputs.
OPTIONS: dict[str, Sequence[object]] = {
    **{f"speed_{step}": list(Speed) for step in range(STEPS)},
    **{f"direction_{step}": list(Direction) for step in range(STEPS)},
    **dict.fromkeys(("binds", "moves", "needs_tool"), (False, True)),
    **dict.fromkeys(("signal_m", "distance_m"), rule_traces.ROUND_M),
    **dict.fromkeys(("across", "down"), range(5)),
    **{"signal": (None, *rule_traces.SIGNALS), "role": (None, *rule_traces.ROLES), "noun": BODIES},
    **{
        "reason": list(rule_traces.SENTENCES),
        "side": list(rule_traces.SIDES),
        "need": list(tool_labels.REASONS),
    },
    **{"tool": KINDS, "view": VIEWS},
}
# What the arrays of `Scenes` are made by.
SOURCES = (
    "agent/backends/objects/detector.py",
    "agent/backends/objects/backbone.py",
    "learning/train/planning.py",
)


class Scenes(NamedTuple):
    """Samples as the planner gets them. The first three fields are by sample, and the rest by answer."""

    rows: torch.Tensor
    """The detector's, for the six views and the tool's picture."""
    ids: torch.Tensor
    """Of the mark that each detected object is, or -1."""
    speeds: torch.Tensor
    owners: torch.Tensor
    states: torch.Tensor
    choices: torch.Tensor
    binds: torch.Tensor
    """For each detected object, whether it decides the first step, or NaN."""
    brakes: torch.Tensor


class PlanningStage(TrainingStage):
    """The detector runs once over all samples, and its results are kept in the user's cache."""

    stage: SightConfig

    def __init__(self, name: str, stage: SightConfig, lora_model: LoraModel, samples: Samples) -> None:
        super().__init__(name, stage, lora_model, samples)
        encoder: Any = lora_model.encoder
        weights = save({key: each.cpu().contiguous() for key, each in encoder.detector.state_dict().items()})
        layout, precision = lora_model.recipe.layout, lora_model.recipe.precision
        inputs = hashlib.sha256(weights).hexdigest(), f"{layout.glance_px} {layout.sharp_px} {precision}"
        cache, parts, ids = ArrayCache("detections", SOURCES, *inputs), [], samples.column("id")
        details = samples.column("details")
        for _, group in itertools.groupby(range(len(ids)), lambda index: ids[index].partition("/")[0]):
            indices = list(group)
            labels = hashlib.sha256("".join(ids[index] + details[index] for index in indices).encode())
            arrays = cache.get(labels.hexdigest()[:20], partial(self._detect, indices))
            parts.append(arrays | {"owners": arrays["owners"] + indices[0]})
        self.scenes = Scenes(
            *(torch.from_numpy(np.concatenate([p[name] for p in parts])) for name in Scenes._fields)
        )
        self._answers = torch.arange(len(self.scenes.owners)).split(self.scenes.owners.bincount().tolist())

    def _detect(self, indices: Sequence[int]) -> Arrays:
        columns: list[list[Any]] = [[] for _ in Scenes._fields]
        for number, sample in enumerate(self._samples[index] for index in indices):
            rows = self._rows(sample)
            marks = [
                *([mark for mark in sample.marks if mark.view == view] for view in VIEWS),
                sample.tool_marks,
            ]
            matches = [
                _match(row, each or ()) for image, each in zip(rows, marks, strict=True) for row in image[1:]
            ]
            ids = np.array([mark.id if mark else -1 for mark in matches])
            speeds = [mark.speed_mps / USUAL_SPEED_MPS if mark else math.nan for mark in matches]
            for column, value in zip(columns, (rows, ids, np.array(speeds, np.float32)), strict=False):
                column.append(value)
            for answer in sample.answers:
                binds = np.isin(ids, answer.binding_ids or ()) + (
                    math.nan if answer.binding_ids is None else 0
                )
                state = state_features_of(sample.tick.at_speed(answer.speed_mps))
                values = (
                    number,
                    np.array(state, np.float32),
                    _choices(sample, answer),
                    binds.astype(np.float16),
                    answer.weight(2) > 1,
                )
                for column, value in zip(columns[3:], values, strict=True):
                    column.append(value)
        return dict(zip(Scenes._fields, map(np.array, columns), strict=True))

    def _rows(self, sample: Sample) -> Any:
        family, rows = self._lora_model.family, np.zeros((len(VIEWS) + 1, OBJECTS + 1, ROW), np.float32)
        views = [with_source(self._fitted(sample.views[view], False), sample.source(view)) for view in VIEWS]
        rows[:-1] = torch.stack(family.encode(views)).cpu()
        if sample.tool_picture:
            picture = with_source(self._fitted(sample.tool_picture, True), sample.source(None))
            rows[-1] = family.encode([picture])[0].cpu()
        return rows

    def prepare(self, number: int) -> Scenes:
        return self.of_samples(self._draw_indices(number)[0])

    def of_samples(self, indices: Sequence[int]) -> Scenes:
        answers = [self._answers[index] for index in indices]
        owners = torch.arange(len(indices)).repeat_interleave(torch.tensor([len(each) for each in answers]))
        by_sample, by_answer = (each[list(indices)] for each in self.scenes[:3]), torch.cat(answers)
        return Scenes._make([*by_sample, owners, *(each[by_answer] for each in self.scenes[4:])])

    def loss(self, prepared: Any, score: Scorer, progress: float) -> tuple[torch.Tensor, Metrics]:
        scenes = Scenes(*(each.to(self._lora_model.model.device) for each in prepared))
        scenes = scenes._replace(rows=_disturbed(scenes.rows, self.stage.jitter))
        losses, found = score(
            lambda model: planning_losses(
                model.encoder.planner, scenes, self.stage.caution, self.stage.initiative
            )
        )
        return summed(losses, found)


def planning_losses(
    planner: Planner, scenes: Scenes, caution: float, initiative: float = 1.0
) -> tuple[dict[str, torch.Tensor], ...]:
    """Asks for each answer without the tool's picture, and then with it. Returns losses, and accuracies."""
    views, picture, count = scenes.rows[:, :-1], scenes.rows[:, -1], len(scenes.rows)
    owners = torch.cat([scenes.owners, scenes.owners + count])
    with torch.autocast(picture.device.type, enabled=False):
        objects = planner.read(torch.cat([views, views]), torch.cat([0 * picture, picture]))
        answered = Objects(*(each[owners] for each in objects))
        decision = planner.decide(answered, scenes.states.repeat(2, 1))
    choices = scenes.choices.repeat(2, 1)
    errors = torch.stack(
        [
            functional.cross_entropy(decision.logits[:, place], choices[:, number], reduction="none")
            for number, place in enumerate(CHOICES.values())
        ],
        dim=1,
    )
    by_step = errors[:, :STEPS] + errors[:, STEPS : 2 * STEPS]
    gap_reasons = choices.new_tensor([OPTIONS["reason"].index(each) for each in TAKING_A_GAP])
    takes_gap = torch.isin(scenes.choices[:, list(CHOICES).index("reason")], gap_reasons)
    weights = torch.where(takes_gap, initiative, torch.where(scenes.brakes, caution, 1.0)).repeat(2)
    step_weights = by_step.new_tensor(PLAN_WEIGHTS)
    without, with_tool = ((-by_step.detach()).exp() @ step_weights / step_weights.sum()).chunk(2)
    has_picture = picture[scenes.owners, 0].any(1)
    speeds, binds = scenes.speeds.repeat(2, 1).gather(1, objects.origins), scenes.binds.float().repeat(2, 1)
    binds = binds.gather(1, answered.origins)
    speed_errors = functional.smooth_l1_loss(objects.speeds, speeds.nan_to_num(), reduction="none", beta=0.1)
    bind_errors = functional.binary_cross_entropy_with_logits(
        decision.binds, binds.nan_to_num(), reduction="none"
    )
    is_moved = objects.is_there & ~speeds.isnan()
    gain_errors = (decision.gain.chunk(2)[0] - 10 * (with_tool - without)).square() * has_picture
    losses = {
        "plan loss": (by_step @ step_weights * weights).mean(),
        "words loss": OTHER_WEIGHT * errors[:, 2 * STEPS :].sum(1).mean(),
        "cause loss": 0.5 * (bind_errors * answered.is_there * ~binds.isnan()).sum(1).mean(),
        "speed loss": 2 * (speed_errors * is_moved).sum() / is_moved.sum().clamp(min=1),
        "gain loss": 0.05 * gain_errors.mean(),
    }
    return losses, {"without a tool": without.mean(), "with one": with_tool.mean()}


def _disturbed(rows: torch.Tensor, jitter: float) -> torch.Tensor:
    """Moves and drops some objects, or the planner would learn each drive by heart."""
    objects = rows[:, :, 1:].clone()
    # One draw for a sample's ranges, since an error that its images share does not look like motion.
    objects[..., OBJECT["place_m"]] *= 1 + NOISE * jitter * torch.randn(
        len(rows), 1, 1, 1, device=rows.device
    )
    rest = objects[..., OBJECT["heading"].start : OBJECT["box"].start]
    rest += NOISE * jitter * torch.randn_like(rest)
    is_idle = objects[..., OBJECT["classes"].start] * (objects[..., OBJECT["roles"]].amax(-1) < 0.1) > 0.5
    objects[..., 0] *= ~(is_idle & (torch.rand_like(objects[..., 0]) < DROPPED_SHARE * jitter))
    return torch.cat([rows[:, :, :1], objects], dim=2)


def _match(row: Any, marks: Sequence[Sighting]) -> Sighting | None:
    """The mark of the same sort, body or signal, whose box is most like a detected object's."""
    is_body, box = row[OBJECT["classes"]].argmax() < len(BODIES), row[OBJECT["box"]].tolist()

    def misfit(mark: Sighting) -> float:
        left, top, right, bottom = mark.box
        return math.dist(box, mark.box) / (math.hypot(right - left, bottom - top) + 0.03)

    labels = BODIES if is_body else rule_traces.SIGNALS
    best = min((mark for mark in marks if mark.label in labels), key=misfit, default=None)
    return best if best and misfit(best) < 0.6 else None


def _choices(sample: Sample, answer: Answer) -> list[int]:
    chosen: dict[str, object] = {"needs_tool": sample.need != "none", "need": sample.need}
    for number, step in enumerate(answer.plan):
        chosen |= {f"speed_{number}": step.speed, f"direction_{number}": step.direction}
    if answer.gist:
        chosen |= answer.gist.model_dump()
    if call := sample.call:
        chosen |= {"tool": kind_of(sample.source(None)), "view": call.params["view_index"]}
        corner_px = zip(
            ("across", "down"), call.params.get("bbox", ()), tool_labels.ZOOM_STEP_PX, strict=False
        )
        chosen |= {name: at_px // step_px for name, at_px, step_px in corner_px}
    return [
        OPTIONS[name].index(chosen[name]) if name in chosen and chosen[name] in OPTIONS[name] else UNKNOWN
        for name in CHOICES
    ]
