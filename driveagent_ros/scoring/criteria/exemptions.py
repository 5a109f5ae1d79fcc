"""The exemptions and events that a route's scenarios pass to the evaluator."""

from dataclasses import dataclass, field
from typing import Literal

EventKind = Literal["scenario_timeouts", "yield_emergency_vehicle_infractions"]


@dataclass
class Exemptions:
    """State that scenarios write, and that the evaluator reads on every tick."""

    wrong_way_allowed: bool = False
    """An obstacle can be passed only through the oncoming lane."""
    blocking_allowed: bool = False
    """A scenario with a time limit of its own is running, so standing still does not end the route."""
    events: list[tuple[EventKind, str]] = field(default_factory=list)
    """Infractions that only a scenario can see, each with its message. Only ever appended to."""
