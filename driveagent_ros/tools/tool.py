"""The interface of a vision tool."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import Field

from driveagent_ros.core.clock import HISTORY_S
from driveagent_ros.core.messages import ToolResult, Truth
from driveagent_ros.core.record import Record
from driveagent_ros.core.rig import VIEWS, Depth, RgbImage
from driveagent_ros.core.settings import ToolSettings

IMAGE_KEY = rf"^(([1-{HISTORY_S}]s_ago_)?({'|'.join(VIEWS)})|tool_image_[0-9])$"


class ToolError(Exception):
    """A bad call. The model gets this text as the call's result."""


class ViewParams(Record):
    view_index: str = Field(pattern=IMAGE_KEY)


@dataclass(frozen=True)
class Job:
    """The input of one tool call."""

    picture: RgbImage
    """The image that `view_index` names, at full resolution."""
    params: Any
    seen_size_px: tuple[int, int]
    """Width and height of that image as the model saw it."""
    view: str | None = None
    """The camera that took it; None for an image that a tool made."""
    age_s: int = 0
    depth_m: Depth | None = None
    truth: Truth | None = None
    """This and `depth_m` are given to privileged tools alone."""


class Tool(ABC):
    """The base class of a vision tool.

    The constructor loads any weights, and raises InputError if it cannot.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    """One sentence, for the prompt."""
    example: ClassVar[dict[str, Any]] = {"view_index": "front"}
    Params: ClassVar[type[ViewParams]] = ViewParams
    privileged: ClassVar[bool] = False
    provider = "built in"

    def __init__(self, settings: ToolSettings) -> None:
        self.settings = settings

    @abstractmethod
    def run(self, job: Job) -> ToolResult: ...
