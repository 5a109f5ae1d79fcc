"""The events that a worker sends to the supervisor. All of them can be sent to another host."""

from dataclasses import dataclass, field
from typing import Any, Literal

from driveagent_ros.core.messages import Decision, Incident, PolicyInfo
from driveagent_ros.episode.job import JobResult
from driveagent_ros.scenarios.staging_check import Staging


@dataclass(frozen=True)
class Waiting:
    """The worker is waiting for something that may take long."""

    what: str


@dataclass(frozen=True)
class Ready:
    """The worker has started, and can take a job."""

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


WorkerEvent = Waiting | Ready | LogLine | Progress | Decision | Incident | JobResult | Staged | None
"""None says that the worker is alive and has nothing to tell."""
