"""What a worker is asked to drive, and what it gives back. All of it can be sent to another host."""

from dataclasses import dataclass, field
from typing import Any

from driveagent_ros.core.settings import PolicySettings, Settings
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.runlog.schema import RouteSummary, drive_name
from driveagent_ros.runlog.team_schema import EpisodeSummary, MessageLine, Reflection
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.team.channel import ChannelConfig
from driveagent_ros.team.experience import Experience

DRIVER_SETTINGS = ("driver", "agent", "agent_config", "agent_world", "start_nodes", "ros_args")
RECORDING_SETTINGS = ("pictures", "lessons", "video", "bag", "live")


@dataclass(frozen=True)
class DriverSpec:
    """How an ego's driver differs from the run's settings. Egos that agree in this share one driver."""

    role: str = HERO
    """The ego's role name, which is also its ROS namespace."""
    policy: str | None = None
    model: str | None = None
    has_radio: bool = False
    has_memory: bool = True

    def settings(self, base: Settings) -> Settings:
        own: dict[str, Any] = {"policy": self.policy or base.policy, "model": self.model or base.model}
        return base.model_copy(update=own | ({} if self.has_memory else {"memory": None}))


REFERENCE = DriverSpec(policy="expert", has_memory=False)
"""For a single ego, the expert in place of the run's driver. Any worker can drive such a job."""


def reference_settings(settings: Settings) -> Settings:
    """The settings under which the expert meets what the run's driver met, with no picture recorded."""
    own = {*PolicySettings.model_fields, *DRIVER_SETTINGS, *RECORDING_SETTINGS} - {"seed", "rig"}
    defaults = {name: Settings.model_fields[name].default for name in own}
    return settings.model_copy(update=defaults | {"policy": "expert", "transport": "direct"})


@dataclass(frozen=True)
class EgoSpec:
    """One ego of a job."""

    route: RouteSpec
    index: int = 0
    """Its drive's place in `results.json`."""
    driver: DriverSpec = DriverSpec()
    head_start_m: float = 0.0
    """It starts this far along its route."""
    time_limit_s: float | None = None
    """Its drive ends after this many simulated seconds, rounded up to a whole decision period."""

    @property
    def role(self) -> str:
        return self.driver.role


@dataclass(frozen=True)
class Job:
    """One episode: a list of egos that drive together in one town. A single ego is a list of one."""

    egos: tuple[EgoSpec, ...]
    repetition: int = 0
    """Of a route. A team's egos have the seed in their routes' ids instead."""
    seed_offset: int = 0
    """What is added to the run's seed."""
    layout: str | None = None
    """The name of a team's layout; None for a single ego."""
    attempt: int = 1
    memory_version: int | None = None
    """The version that every ego reads of a shared memory that is still learning."""

    @property
    def town(self) -> str:
        return self.egos[0].route.town

    @property
    def is_reference(self) -> bool:
        return not self.layout and self.egos[0].driver == REFERENCE

    @property
    def name(self) -> str:
        route_id = self.egos[0].route.id
        return route_id.partition(".")[0] if self.layout else drive_name(route_id, self.repetition)

    @property
    def title(self) -> str:
        if self.is_reference:
            return f"The expert's route {self.name}"
        return f"{'Episode' if self.layout else 'Route'} {self.name}"


@dataclass(frozen=True)
class TeamSetup:
    """What a worker must know of a team before its first job."""

    drivers: tuple[DriverSpec, ...]
    reach: ChannelConfig
    loss: float
    learns: bool
    """Whether each episode is reflected on, for the shared memory."""
    run_name: str = ""


@dataclass(frozen=True)
class TeamResult:
    """What an episode of a team adds to its egos' results."""

    summary: EpisodeSummary
    messages: list[MessageLine]
    reflection: Reflection | None = None
    experience: list[Experience] = field(default_factory=list)
    """For the shared memory. The supervisor adds it, so that an attempt that a fault spoils adds nothing."""


@dataclass(frozen=True)
class JobResult:
    """What a worker returns for a job."""

    summaries: dict[int, RouteSummary]
    """By each ego's index."""
    fault: str | None = None
    """What the simulator did wrong, if that ended a drive."""
    unstaged: str | None = None
    """Why a drive was no test, if none of its scenarios could be staged."""
    data_files: dict[str, str] = field(default_factory=dict)
    """The digests of the files that the drivers have read meanwhile."""
    sensors: tuple[str, ...] | None = None
    """Those that a hosted agent asked for. None for any other driver."""
    privileged_sensors: tuple[str, ...] = ()
    replaced_nodes: tuple[str, ...] = ()
    team: TeamResult | None = None
    needs_restart: bool = False
    """Whether the client should be replaced: it has grown too much, or its driver has crashed."""
