"""The interface of a model back end."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from driveagent_ros.agent.boxes import BoxUnit
from driveagent_ros.agent.grammar import TurnGrammar
from driveagent_ros.agent.state_features import UNKNOWN, StateFeatures
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.core.settings import MAX_TOKENS, PolicySettings
from driveagent_ros.core.stopwatch import Stopwatch

Part = str | RgbImage
# Qwen2.5-VL's grid, and DriveAgent-R1's pixel budget. A server of that model leaves such sizes alone.
PATCH_PX = 28
HIGH_RES_PIXELS = 259_200
LOW_RES_PIXELS = 112_896
TEMPERATURE = 0.7
MAX_PAUSE_S = 30.0
"""The longest wait before a failed request to a server is sent again."""


class ModelError(ServerError):
    """The model gave no answer. It is a fault, and the route is driven again."""


@contextmanager
def as_model_error() -> Iterator[None]:
    """Turns a local back end's failure, such as running out of memory, into a fault, since it is not the
    driver's.
    """
    try:
        yield
    except (ModelError, InputError):
        raise
    except Exception as error:
        words = " ".join(str(error).split())[:300].rstrip(".")
        raise ModelError(f"the local model failed with {type(error).__name__}: {words}") from error


@dataclass
class Usage:
    """The token counts, reasoning and retries of one decision, summed over its turns."""

    tokens: Counter[str] = field(default_factory=Counter)
    reasoning: list[str] = field(default_factory=list)
    retries: int = 0
    retry_s: float = 0.0
    is_cut_off: bool = False
    """Whether the last reply ended at the token limit."""
    last_prompt_tokens: int = 0

    def add(self, tokens: Mapping[str, int], is_cut_off: bool) -> None:
        self.tokens.update(tokens)
        self.last_prompt_tokens, self.is_cut_off = tokens.get("prompt", 0), is_cut_off


class Turn(NamedTuple):
    """One chat message, of text and images."""

    role: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Request:
    """The input for one reply of the model."""

    turns: Sequence[Turn]
    grammar: str
    """The grammar that constrains the reply, in llguidance's Lark. A back end may ignore it."""
    seed: int
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    state_features: StateFeatures = UNKNOWN
    """Speed and navigation as numbers, for a back end that has a use for them."""
    likely: str = ""
    """A guess at the reply. It is never shown to the model, and can only save time."""
    turn_grammar: TurnGrammar | None = None
    """The source of `grammar`, for a back end that needs another syntax."""
    usage: Usage = field(default_factory=Usage)

    @property
    def pictures(self) -> list[RgbImage]:
        return [part for turn in self.turns for part in turn.parts if not isinstance(part, str)]


def within_budget(size_px: tuple[int, int], high_res: bool) -> tuple[int, int]:
    """Scales an image size down to the pixel budget, in whole patches."""
    width_px, height_px = size_px
    scale = min(math.sqrt((HIGH_RES_PIXELS if high_res else LOW_RES_PIXELS) / (width_px * height_px)), 1.0)
    columns, rows = (max(int(side_px * scale / PATCH_PX + 1e-9), 1) for side_px in size_px)
    return columns * PATCH_PX, rows * PATCH_PX


class Backend(ABC):
    """A model runtime that answers chat requests."""

    max_sentences = 3
    """The most sentences in each section of an answer, unless the user says otherwise."""
    prompt: Path | None = None
    """The template that the model was trained on, if it brings one."""
    box_unit: BoxUnit = "pixels"
    """The unit in which the model gives a box, unless the user says otherwise."""
    knows_sprints = True
    """Whether the model has been told or taught that four Accelerates are a sprint."""
    caveats: tuple[str, ...] = ()
    """Sentences on whatever about this back end bears on a score."""

    def __init__(self, name: str, settings: PolicySettings) -> None:
        self.settings = settings
        self.temperature = TEMPERATURE if settings.temperature is None else settings.temperature
        self.max_tokens = settings.max_tokens or MAX_TOKENS
        self.details = {"model": name}
        """What identifies the model. It is saved in `run.json`."""

    def fit(self, size_px: tuple[int, int], high_res: bool) -> tuple[int, int]:
        """Returns the size at which the model sees an image.

        Tool results are high resolution, and the six views are low.
        """
        return within_budget(size_px, high_res)

    def start(self, request: Request) -> None:  # noqa: B027
        """Called before the first decision with a request of the run's shape, for a back end to try."""

    @abstractmethod
    def reply(self, request: Request) -> str:
        """Returns the assistant's next turn, up to and including `</call_tool>` or the plan's closing tag."""
