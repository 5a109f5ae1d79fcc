"""What a team adds to a decision: messages, memories, the right of way and hindsight."""

from typing import Literal

from driveagent_ros.core.actions import Plan, Step
from driveagent_ros.core.record import Record

RightOfWay = Literal["go first", "give way later", "give way soon", "give way now"]


class HeardMessage(Record):
    """A message between egos, in the short form that the report shows."""

    sender: str
    time_s: float
    text: str = ""
    hazards: tuple[str, ...] = ()
    """The labels of what it reported."""


class RetrievedMemory(Record):
    """A record of the shared memory that was put before a decision."""

    id: str
    similarity: float
    scene: str
    plan: Plan
    failed_plan: Plan | None = None
    """What `plan` corrects."""
    ego: str
    """Whose experience it was."""
    planning: str = ""
    trouble: str | None = None

    @property
    def is_alike(self) -> bool:
        """Whether it is of the same scene.

        Scenes share most words, so one changed word already fails this.
        """
        return self.similarity >= 0.998


class Hindsight(Record):
    """Why a decision is asked for again."""

    trouble: str
    unsafe: bool
    """Else it was too slow."""
    failed: tuple[Plan, ...]


class Context(Record):
    """What messages and the shared memory added to a decision."""

    scene: str = ""
    intentions: tuple[str, ...] = ()
    unfinished: tuple[Step, ...] = ()
    """What was left of the last plan."""
    kept: bool | None = None
    """Whether the new plan goes on with that."""
    memories: tuple[RetrievedMemory, ...] = ()
    heard: tuple[HeardMessage, ...] = ()
    """Since the last decision."""
    said: HeardMessage | None = None
    warnings: tuple[str, ...] = ()
    progress_percent: float | None = None
    possible: tuple[str, ...] = ()
    """The manoeuvres that the car can make here."""
    recent: tuple[Step, ...] = ()
    peers: tuple[str, ...] = ()
    told: tuple[str, ...] = ()
    """What only a peer has seen."""
    dialogue: tuple[str, ...] = ()
    right_of_way: RightOfWay | None = None
    """What the egos have settled for the junction ahead. Soon calls for Decelerate, and now for Stop."""
    waits_for: tuple[str, ...] = ()
    """The egos that it gives way to."""
    hindsight: Hindsight | None = None

    @property
    def main_warning(self) -> str | None:
        """The most urgent warning of crossing traffic, or of a pedestrian who moves or is hidden.

        A detector's errors put many a parked vehicle on a collision course, and a driver sees those itself.
        """
        for warning in self.warnings:
            if warning.startswith("crossing") or (
                "pedestrian" in warning and not warning.startswith("standing")
            ):
                return warning
        return None

    @property
    def lesson(self) -> RetrievedMemory | None:
        """A correction that was made in this very scene."""
        return next((each for each in self.memories if each.failed_plan and each.is_alike), None)
