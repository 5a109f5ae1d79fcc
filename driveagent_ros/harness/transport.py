"""How a worker's drivers are started, and the `direct` transport, which has them in its own process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass

from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.callback import EpisodeCallback
from driveagent_ros.episode.driver import DriverSet
from driveagent_ros.episode.heartbeat import Heartbeat
from driveagent_ros.episode.job import DriverSpec, TeamSetup
from driveagent_ros.episode.job_runner import JobRunner
from driveagent_ros.episode.runner import EpisodeRunner
from driveagent_ros.harness.workers.events import Ready
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.team.channel import Channel
from driveagent_ros.world.connection import CarlaConnection

Transport = Callable[[Settings, TeamSetup | None, ProcessGroup], AbstractContextManager[DriverSet]]


@dataclass(frozen=True)
class Workload:
    """What a worker must know of a run before its first job."""

    settings: Settings
    towns: tuple[str, ...]
    team: TeamSetup | None = None


@contextmanager
def direct(settings: Settings, team: TeamSetup | None, _processes: ProcessGroup) -> Iterator[DriverSet]:
    from driveagent_ros.episode.direct_driver import DirectDriver  # A bridge needs none of the policy's code.

    channel = Channel(team.reach, team.loss) if team else None
    with ExitStack() as exits:
        drivers = {}
        for spec in team.drivers if team else [DriverSpec()]:
            radio = channel.radio(spec.role) if channel and spec.has_radio else None
            drivers[spec] = exits.enter_context(closing(DirectDriver(spec.settings(settings), radio)))
        yield DriverSet(drivers, channel)


@contextmanager
def started(
    workload: Workload,
    server: CarlaConnection,
    transport: Transport,
    processes: ProcessGroup,
    callbacks: Sequence[EpisodeCallback],
    heartbeat: Heartbeat | None = None,
) -> Iterator[tuple[JobRunner, Ready]]:
    """Starts the drivers. At its end it stops them, and leaves the server as it found it."""
    with ExitStack() as exits:
        exits.callback(server.release)
        for town in workload.towns:
            server.require_town(town)
        drivers = exits.enter_context(transport(workload.settings, workload.team, processes))
        runner = EpisodeRunner(server, heartbeat)
        job_runner = JobRunner(runner, workload.settings, drivers, workload.team, callbacks)
        yield job_runner, Ready(server.name, drivers.profile, server.original_settings)
