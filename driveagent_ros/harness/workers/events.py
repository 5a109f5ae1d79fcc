"""What the run asks of a worker, and what a worker tells the run. All of it can cross to another host."""

from dataclasses import dataclass, field
from typing import Any, Literal

from driveagent_ros.core.messages import Decision, Incident, PolicyInfo
from driveagent_ros.runlog.schema import drive_name
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.staging import Staging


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
        return drive_name(self.route.id, self.repetition)


@dataclass(frozen=True)
class Waiting:
    what: str


@dataclass(frozen=True)
class Ready:
    simulator: str
    profile: PolicyInfo
    server_settings: dict[str, Any] = field(default_factory=dict)
    """As the client found them."""


@dataclass(frozen=True)
class LogLine:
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
    unstaged: str | None = None
    """Why the drive was no test, if none of its scenarios could be staged."""
    needs_restart: bool = False
    """Whether the client should make way for a new one: it has grown too much, or its driver has crashed."""


@dataclass(frozen=True)
class Staged:
    """What can be staged of each of a town's routes, by id."""

    by_route: dict[str, Staging]


FaultKind = Literal["simulator", "server", "policy"]
"""The simulator, its client or a node; a model or a tool; or a policy that hangs."""


class Fault(Exception):
    """Something around the driver died or hung, and the worker has been taken down."""

    def __init__(self, cause: str, logs: dict[str, str] | None = None, kind: FaultKind = "simulator") -> None:
        super().__init__(cause, logs, kind)
        self.cause, self.logs, self.kind = cause[:1].upper() + cause[1:].rstrip("."), logs or {}, kind


WorkerEvent = Waiting | Ready | LogLine | Progress | Decision | Incident | Finished | Staged | None
"""None says that the worker is alive and has nothing to tell."""
