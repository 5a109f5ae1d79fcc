"""The base class of a policy that uses V2V messages and the shared memory."""

from abc import abstractmethod

from driveagent_ros.core.messages import Frame, PolicyInfo, Thought
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.team_context import Context
from driveagent_ros.team.channel import Radio
from driveagent_ros.team.memory import Memory

MEMORY_HASH = "memory_sha256"


class Talker(Policy):
    """A policy that can use messages and the shared memory. Once made, it is given those that are on."""

    radio: Radio | None = None
    memory: Memory | None = None

    def profile(self) -> PolicyInfo:
        profile = super().profile()
        if self.memory is None:
            return profile
        self.memory.embed("")  # So that an embedder that cannot be had is found before the drive.
        return profile.model_copy(update={"details": profile.details | {MEMORY_HASH: self.memory.sha256()}})

    @abstractmethod
    def correct(self, frame: Frame, context: Context) -> Thought:
        """Decides again, knowing `context.hindsight`. It must not rest on an episode that is under way."""
