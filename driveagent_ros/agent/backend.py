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
SHARP_PIXELS = 259_200
GLANCE_PIXELS = 112_896
TEMPERATURE = 0.7
MAX_PAUSE_S = 30.0
"""Before a failed request to a server is sent again."""


class ModelError(ServerError):
    """The model gave no answer. It is a fault, and the route is driven again."""


@contextmanager
def as_model_error() -> Iterator[None]:
    """For our own local back ends, whose failure, such as running out of memory, is not the driver's."""
    try:
        yield
    except (ModelError, InputError):
        raise
    except Exception as error:
        words = " ".join(str(error).split())[:300].rstrip(".")
        raise ModelError(f"the local model failed with {type(error).__name__}: {words}") from error


@dataclass
class Usage:
    """What a back end reports beside its replies, over the turns of one decision."""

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
    role: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Request:
    turns: Sequence[Turn]
    grammar: str
    """What the reply may be, in llguidance's Lark. A back end may ignore it."""
    seed: int
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    state_features: StateFeatures = UNKNOWN
    """Speed and navigation as numbers, for a back end that has a use for them."""
    likely: str = ""
    """A guess at the reply. It is never shown to the model, and can only save time."""
    turn_grammar: TurnGrammar | None = None
    """What `grammar` was made from, for a back end that needs another syntax."""
    usage: Usage = field(default_factory=Usage)

    @property
    def pictures(self) -> list[RgbImage]:
        return [part for turn in self.turns for part in turn.parts if not isinstance(part, str)]


def within_budget(size_px: tuple[int, int], sharp: bool) -> tuple[int, int]:
    width_px, height_px = size_px
    scale = min(math.sqrt((SHARP_PIXELS if sharp else GLANCE_PIXELS) / (width_px * height_px)), 1.0)
    columns, rows = (max(int(side_px * scale / PATCH_PX + 1e-9), 1) for side_px in size_px)
    return columns * PATCH_PX, rows * PATCH_PX


class Backend(ABC):
    max_sentences = 3
    """In each section, unless the user says otherwise."""
    prompt: Path | None = None
    """The template that the model was trained on, if it brings one."""
    box_unit: BoxUnit = "pixels"
    """In which the model gives a box, unless the user says otherwise."""
    caveats: tuple[str, ...] = ()
    """Sentences on whatever about this back end bears on a score."""

    def __init__(self, name: str, settings: PolicySettings) -> None:
        self.settings = settings
        self.temperature = TEMPERATURE if settings.temperature is None else settings.temperature
        self.max_tokens = settings.max_tokens or MAX_TOKENS
        self.details = {"model": name}
        """Saved in `run.json`."""

    def fit(self, size_px: tuple[int, int], sharp: bool) -> tuple[int, int]:
        """The size at which the model sees a picture. Tool results are sharp, and the six views are not."""
        return within_budget(size_px, sharp)

    def start(self, request: Request) -> None:  # noqa: B027
        """Called before the first decision with a request of the run's shape, for a back end to try."""

    @abstractmethod
    def reply(self, request: Request) -> str:
        """The assistant's next turn, up to and including `</call_tool>` or `</meta actions>`."""
