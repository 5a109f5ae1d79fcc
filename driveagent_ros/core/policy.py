"""The interface of a driving policy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from driveagent_ros.core.messages import EpisodeInfo, Frame, PolicyInfo, Thought
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.core.settings import PolicySettings


class Policy(ABC):
    needs_views: bool | Sequence[str] = False
    """Whether `frame.views` must hold the rig's RGB cameras. A list of ids asks for only those."""
    needs_sensors: bool | Sequence[str] = False
    """The same for `frame.sensors`, and the rig's other sensors."""
    needs_rig: Sequence[Mapping[str, Any]] | Mapping[str, Any] | Path | str | None = None
    """Its own rig, as what `--rig` takes or what such a file holds. It gets all of that rig's sensors."""
    needs_truth = False
    """Whether `frame.truth` must be filled in. It marks the run as privileged."""
    needs_sight = False
    """Whether `frame.truth.hidden` must be filled in too."""

    def __init__(self, settings: PolicySettings) -> None:
        self.settings = settings

    def profile(self) -> PolicyInfo:
        name = self.settings.policy
        return PolicyInfo(
            policy=name,
            needs_views=bool(self.needs_views),
            needs_truth=self.needs_truth,
            needs_sight=self.needs_sight,
            privileged=(name,) if self.needs_truth else (),
        )

    def begin(self, briefing: EpisodeInfo) -> None:  # noqa: B027
        """A new episode starts."""

    def remember(self, stamp_ns: int, view: str, picture: RgbImage) -> None:  # noqa: B027
        """Gets every image as it comes, between decisions too."""

    @abstractmethod
    def decide(self, frame: Frame) -> Thought: ...
