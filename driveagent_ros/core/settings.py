"""Everything that shapes a run. The resolved form is saved with it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from driveagent_ros.core.clock import HISTORY_S, TICKS_PER_S
from driveagent_ros.core.record import Record


def _whole_ticks(period_s: float) -> float:
    if abs(period_s * TICKS_PER_S - round(period_s * TICKS_PER_S)) > 1e-6:
        raise ValueError("it must be a multiple of the 0.05 s tick")
    return period_s


Period = Annotated[float, Field(ge=0.05, le=3600), AfterValidator(_whole_ticks)]


class PolicySettings(Record):
    """These are also the agent node's ROS parameters."""

    policy: Literal["vlm", "expert", "blind"] = Field("vlm", description="Who decides")
    model: str = Field("HuggingFaceTB/SmolVLM-256M-Instruct", description="A Hugging Face name or a folder")
    mode: Literal["adaptive", "text", "tool"] = Field("adaptive", description="How the model thinks")
    tools: Literal["simulator"] = Field("simulator", description="What backs depth and 3D detection")
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds traffic, scenarios and sampling")
    temperature: float = Field(0.7, ge=0, description="Sampling temperature; 0 takes the likeliest token")
    blank_images: bool = Field(False, description="Blank every picture that the model or a tool gets")
    max_tool_calls: int = Field(3, ge=1, description="Tool calls allowed in one decision")
    tool_timeout_s: float = Field(30.0, gt=0, description="Wall-clock wait for a tool node")

    @property
    def uses_tools(self) -> bool:
        return self.policy == "vlm" and self.mode != "text"

    @property
    def privileged(self) -> list[str]:
        """What reads simulator truth for the policy."""
        if self.policy == "expert":
            return ["expert"]
        return ["depth_estimation", "detect_3d_objects"] if self.uses_tools else []


class Settings(PolicySettings):
    version: Literal[1] = 1
    route_file: Path | None = None
    routes: str | None = Field(None, coerce_numbers_to_str=True)
    carla: str | None = None
    maps: Path | None = None
    transport: Literal["ros", "direct"] = "ros"
    rules: Literal["bench2drive"] = "bench2drive"
    decide_every: Period = 0.5
    max_decisions: int | None = Field(None, ge=1)
    traffic: bool = True
    viewer_every: Period = 0.5
    out: Path | None = None

    def decision_due(self, frame: int) -> bool:
        return frame % round(self.decide_every * TICKS_PER_S) == 0

    def policy_needs_views(self, frame: int) -> bool:
        """At a decision, and whole seconds before one, for its history."""
        reach_s = HISTORY_S if self.uses_tools else 0
        return self.policy == "vlm" and any(
            self.decision_due(frame + s * TICKS_PER_S) for s in range(reach_s + 1)
        )

    def viewer_due(self, frame: int) -> bool:
        return frame % round(self.viewer_every * TICKS_PER_S) == 0
