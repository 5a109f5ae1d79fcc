"""Everything that shapes a training run. docs/reference/training.md describes each setting."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError, model_validator

from driveagent_ros.agent.adapter_config import AdapterConfig
from driveagent_ros.agent.prompt import BUNDLED as PROMPTS
from driveagent_ros.core.documents import parse_yaml
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import MAX_TYPED_BYTES, read_limited
from driveagent_ros.core.record import Record, explain_keys
from driveagent_ros.learning.train.rewards import CALL_COST

RECIPES = Path(__file__).parents[1] / "recipes"
STAGES = ("sight", "planning", "sft", "fcm", "ams")
TITLES = {"sight": "Sight", "planning": "Planning", "sft": "DM-SFT", "fcm": "FCM-RL", "ams": "AMS-RL"}


class Ranks(Record):
    """The ranks of the LoRA matrices. A part with rank 0 is frozen."""

    text: int = Field(16, ge=1, le=1024)
    projector: int = Field(0, ge=0, le=1024)
    vision: int = Field(0, ge=0, le=1024)


class StageConfig(Record):
    """The settings that every training stage has."""

    steps: int | None = Field(None, ge=1)
    epochs: float = Field(1, gt=0)
    """Used if `steps` is not given."""
    batch: int = Field(2, ge=1, le=4096)
    """Samples in one pass of one process."""
    accumulate: int = Field(1, ge=1, le=4096)
    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = Field(gt=0, le=1)
    schedule: Literal["cosine", "constant"] = "constant"
    warm_up: float = Field(0, ge=0, le=1)
    weight_decay: float = Field(0, ge=0, le=1)
    balance: float = Field(0.5, ge=0, le=1)
    """Class balancing: a kind of scene is drawn in proportion to its count to the power of `1 - balance`."""


class SightConfig(StageConfig):
    """The settings of a stage that trains an adapter's own encoder."""

    jitter: float = Field(0, ge=0, le=0.5)
    caution: float = Field(1, gt=0)
    """The weight of an answer that slows a moving car."""
    initiative: float = Field(1, gt=0)
    """The weight of an answer that begins a lane change, or sprints."""


class AnswerConfig(StageConfig):
    """The settings of a stage that trains the language model."""

    notes_share: float = Field(0, ge=0, le=1)
    """The share of samples that are given a team's notes, with labels that heed them."""


class SftConfig(SightConfig, AnswerConfig):
    speeds: int = Field(1, ge=1, le=16)
    """Answers for each sample, which share one pass of the vision encoder."""
    forced_share: float = Field(0.25, ge=0, le=1)
    first_step_weight: float = Field(1, gt=0)
    grounding_weight: float = Field(0, ge=0)
    rival_share: float = Field(1, gt=0, le=1)
    """The sampled-softmax fraction: the share of the vocabulary, drawn anew in each pass, against which a
    token is scored.
    """


class RlConfig(AnswerConfig):
    group: int = Field(4, ge=2, le=256, multiple_of=2)
    temperature: float = Field(1.0, gt=0, le=10)
    kl_weight: float = Field(0.04, ge=0)
    rarity_weight: float = Field(0.1, ge=0)
    scale_rewards: bool = True
    """Whether a group's advantages are divided by its standard deviation."""
    max_tool_calls: int = Field(3, ge=1, le=10)
    known_words: bool = False
    """Whether tokens are sampled and scored among those of the dataset's answers alone."""


class AmsConfig(RlConfig):
    tool_reward: Literal["contrast", "window"] = "contrast"
    call_cost: float = Field(CALL_COST, ge=0, le=1)
    """The gain in accuracy from which a call pays, under `contrast`."""


class Recipe(Record):
    """A training run's configuration."""

    version: Literal[1] = 1
    layout: AdapterConfig
    prompt: str = "paper"
    """A bundled template's name, or a file."""
    seed: int = Field(0, ge=0, lt=2**31)
    ranks: Ranks = Ranks()
    precision: Literal["float32", "bfloat16"] = "float32"
    gradient_checkpointing: bool = False
    stored_tools: bool = False
    """Whether a rollout's calls of depth and detection return the dataset's pictures."""
    backbone: str | None = None
    """The checkpoint that the object encoder's backbone starts from. With none it starts at random."""
    sight: SightConfig | None = None
    planning: SightConfig | None = None
    sft: SftConfig
    fcm: RlConfig
    ams: AmsConfig

    @model_validator(mode="after")
    def _names_model(self) -> "Recipe":
        if not self.layout.model:
            raise ValueError("layout.model is missing")
        if bool(self.sight) != self.layout.has_encoder:
            raise ValueError("the stage sight goes with layout.object_encoder or layout.small_encoder")
        if bool(self.planning) != self.layout.object_encoder:
            raise ValueError("layout.object_encoder and the stage planning go together")
        if self.layout.object_encoder and self.sft.jitter:
            raise ValueError("sft.jitter would move what layout.object_encoder places")
        if self.sight and self.sft.grounding_weight:
            raise ValueError("sft.grounding_weight is of no use with an adapter's own encoder")
        return self

    def stages(self, names: str | None) -> list[str]:
        """Those of a list with commas, or else all, in the order of training."""
        offered = [name for name in STAGES if getattr(self, name)]
        named = set(offered) if names is None else {name.strip().lower() for name in names.split(",")}
        if not named <= set(offered):
            raise InputError(f"--stages cannot be {names!r}: the stages are {', '.join(offered)}.")
        # The later stages read the planner, which knows only the detector that it was trained on.
        if "sight" in named and len(named) > 1:
            named.add("planning")
        return [name for name in offered if name in named]

    @property
    def template(self) -> Path:
        bundled = PROMPTS / f"{self.prompt}.jinja"
        return bundled if self.prompt.isalpha() and bundled.is_file() else Path(self.prompt).expanduser()


def read_recipe(name: str, changes: list[str]) -> Recipe:
    """Reads a bundled recipe or a file, and applies `changes`, such as `sft.steps=100`."""
    bundled = {path.stem: path for path in sorted(RECIPES.glob("*.yaml"), key=lambda path: path.stem)}
    path = bundled.get(name) or Path(name).expanduser()
    if not path.exists():
        raise InputError(f"There is no recipe {name}. Give a file, or one of {', '.join(bundled)}.")
    values = parse_yaml(read_limited(path, "recipe", MAX_TYPED_BYTES), path)
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold one setting a line, such as `seed: 0`.")
    if isinstance(prompt := values.get("prompt"), str) and not prompt.isalpha():
        values["prompt"] = str(path.parent / Path(prompt).expanduser())
    for change in changes:
        _change(values, change)
    for section in values, values.get("layout"):
        if isinstance(section, dict) and section.get("version") == "1":
            section["version"] = 1  # pydantic converts no text to a Literal.
    try:
        return Recipe.model_validate(values)
    except ValidationError as error:
        raise InputError(
            f"In the recipe {name}{' with its --set' * bool(changes)}, {explain_keys(error, Recipe)}"
        ) from error


def _change(values: dict[str, Any], change: str) -> None:
    name, has_value, text = change.partition("=")
    if not (name.strip() and has_value):
        raise InputError(f"--set {change} needs a name and a value. Write it as in sft.steps=100.")
    *sections, key = name.strip().split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise InputError(f"--set {change}: {section} is not a section of the recipe.")
    if key == "epochs":  # The recipe's steps would win over it.
        values.pop("steps", None)
    values[key] = parse_yaml(text.encode(), f"--set {name}")
