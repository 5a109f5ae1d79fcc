"""The interface of a driving policy."""

from abc import ABC, abstractmethod

from driveagent_ros.core.messages import EpisodeInfo, Frame, PolicyInfo, Thought
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.core.settings import PolicySettings


class Policy(ABC):
    needs_views = False
    """Whether `frame.views` must hold the six images."""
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
            needs_views=self.needs_views,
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
