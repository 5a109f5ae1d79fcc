"""What the run asks of a worker, and what a worker tells the run. All of it can cross to another host."""

from dataclasses import dataclass, field
from typing import Any

from driveagent_ros.core.messages import Decision, Incident, Profile
from driveagent_ros.scenarios.route_file import RouteSpec


@dataclass(frozen=True)
class Job:
    """One repetition of one route."""

    index: int
    """Its place in `results.json`."""
    route: RouteSpec
    repetition: int = 0
    attempt: int = 1

    @property
    def name(self) -> str:
        return f"{self.route.id}, repetition {self.repetition}" if self.repetition else self.route.id


@dataclass(frozen=True)
class Waiting:
    what: str


@dataclass(frozen=True)
class Ready:
    simulator: str
    profile: Profile
    server_settings: dict[str, Any] = field(default_factory=dict)
    """As the client found them."""


@dataclass(frozen=True)
class Said:
    """A line that the client printed."""

    line: str


@dataclass(frozen=True)
class Progress:
    completion_percent: float
    time_s: float
    speed_mps: float


@dataclass(frozen=True)
class Finished:
    summary: dict[str, Any]
    """What goes in `route.json`."""
    fault: str | None = None
    """What the simulator did wrong, if that ended the drive."""
    is_bloated: bool = False
    """Whether the client has grown so much that it should make way for a new one."""


class Fault(Exception):
    """A process died or hung, and the worker has been taken down."""

    def __init__(self, cause: str, logs: dict[str, str] | None = None, is_policys: bool = False) -> None:
        super().__init__(cause, logs, is_policys)
        self.cause, self.logs, self.is_policys = cause.rstrip("."), logs or {}, is_policys


News = Waiting | Ready | Said | Progress | Decision | Incident | Finished | None
"""None says that the worker is alive and has nothing to tell."""
