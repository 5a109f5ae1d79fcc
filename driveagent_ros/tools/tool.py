"""The interface of a vision tool."""

import copy
import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import Field, create_model

from driveagent_ros.core.clock import HISTORY_S
from driveagent_ros.core.messages import ToolResult, Truth
from driveagent_ros.core.record import Record
from driveagent_ros.core.rig import VIEWS, Camera, Depth, RgbImage, Rig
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
    camera: Camera | None = None
    """The mount and intrinsics of `view`."""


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


@functools.cache
def params_for(params: type[ViewParams], views: tuple[str, ...]) -> type[ViewParams]:
    """A tool's parameters, with a rig's views in place of the six that its `view_index` is written for."""
    field = params.model_fields["view_index"]
    pattern = next((each.pattern for each in field.metadata if hasattr(each, "pattern")), "")
    if (own := pattern.replace("|".join(VIEWS), "|".join(views))) == pattern:
        return params
    field = copy.copy(field)
    field.metadata = Field(pattern=own).metadata
    return create_model(params.__name__, __base__=params, view_index=(str, field))


def for_rig(tool: type[Tool], rig: Rig) -> type[Tool]:
    """A tool's description for the prompt and the grammar, with this rig's views."""
    if tuple(rig.cameras) == VIEWS:
        return tool
    changes = {
        "Params": params_for(tool.Params, tuple(rig.cameras)),
        "example": tool.example | {"view_index": rig.front_view},
    }
    return type(tool.__name__, (tool,), changes)
