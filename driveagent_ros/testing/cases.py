"""What a search asks to have driven, and what it gets back."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeVar

from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.testing.outcome import FailureKind, Outcome

T = TypeVar("T")


@dataclass(frozen=True)
class Case:
    """A route, or a part of one, with a value for each varied name."""

    route: RouteSpec
    values: dict[str, str]


@dataclass(frozen=True)
class DrivenCase:
    case: Case
    route: RouteSpec
    """As it was driven, with the values in it and the drive's name as its id."""
    outcome: Outcome | None
    """None if the route cannot be planned, or its scenarios cannot be staged."""
    is_excused: bool = False
    """Whether the driver failed, and the expert did too."""
    expert: Outcome | None = None

    @property
    def relative_margin(self) -> float:
        """The driver's margin less the expert's. It is negative where the driver does worse."""
        return (
            self.outcome.margin - self.expert.margin
            if self.outcome and self.expert and not self.is_excused
            else 0.0
        )

    @property
    def failure(self) -> FailureKind | None:
        """The failure that is the driver's own, if there is one."""
        return self.outcome.kind if self.outcome and not self.is_excused else None


Steps = Generator[list[Case], list[DrivenCase], T]
"""Yields the cases that it wants next, and is sent their drives."""
