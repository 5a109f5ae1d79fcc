"""The interface of a model back end."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from driveagent_ros.agent.situation import UNKNOWN, Situation
from driveagent_ros.core.errors import ServerError
from driveagent_ros.core.rig import Picture
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.core.stopwatch import Stopwatch

Part = str | Picture
# Qwen2.5-VL's grid, and DriveAgent-R1's pixel budget. A server of that model leaves such sizes alone.
PATCH_PX = 28
SHARP_PIXELS = 259_200
GLANCE_PIXELS = 112_896
MAX_TURN_TOKENS = 1024
TEMPERATURE = 0.7


class ModelError(ServerError):
    """The model gave no answer. It is a fault, and the route is driven again."""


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
    situation: Situation = UNKNOWN
    """Speed and navigation as numbers, for a back end that has a use for them."""
    likely: str = ""
    """A guess at the reply. It is never shown to the model, and can only save time."""

    @property
    def pictures(self) -> list[Picture]:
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

    def __init__(self, name: str, settings: PolicySettings) -> None:
        self.settings = settings
        self.temperature = TEMPERATURE if settings.temperature is None else settings.temperature
        self.details = {"model": name}
        """Saved in `run.json`."""

    def fit(self, size_px: tuple[int, int], sharp: bool) -> tuple[int, int]:
        """The size at which the model sees a picture. Tool results are sharp, and the six views are not."""
        return within_budget(size_px, sharp)

    @abstractmethod
    def reply(self, request: Request) -> str:
        """The assistant's next turn, up to and including `</call_tool>` or `</meta actions>`."""
