"""What the search for a failure's cause has to go on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from driveagent_ros.audit import consistency
from driveagent_ros.audit.logged_drive import LoggedDrive
from driveagent_ros.audit.surroundings import Surroundings
from driveagent_ros.audit.words import Said
from driveagent_ros.core.clock import TICK_S, ticks

# Decisions this long before an event are taken to bear on it.
LOOK_BACK = ticks(4.0)
SAMPLE = ticks(0.5)


@dataclass(frozen=True)
class Evidence:
    around: Surroundings
    said: Mapping[int, Said]
    """By the decision's frame. It is empty if the driver gave no text, or that has not been read."""

    @property
    def drive(self) -> LoggedDrive:
        return self.around.drive

    @cached_property
    def deviations(self) -> dict[int, str]:
        return consistency.deviations(self.drive)

    def asked(self, first: int, last: int) -> list[int]:
        """The decisions' frames in a span, or else the last before it. A driver with none is sampled."""
        frames = list(self.drive.decisions) or list(range(0, last + 1, SAMPLE))
        inside = [frame for frame in frames if first <= frame <= last]
        return inside or [frame for frame in frames if frame < first][-1:]

    def words(self, first: int, last: int) -> dict[int, Said]:
        return {frame: self.said[frame] for frame in self.asked(first, last) if frame in self.said}


def clock(frame: int) -> str:
    return f"{frame * TICK_S:.1f} s"
