"""All that holds the CARLA client: a server, a driver, and the routes that they drive into folders."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.heartbeat import Heartbeat
from driveagent_ros.episode.interfaces import Driver, EpisodeCallback
from driveagent_ros.episode.loop import Circuit
from driveagent_ros.episode.recorders.logs import Recorder
from driveagent_ros.harness.workers.events import Finished, Job, Ready, Staged
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.staging import Staging
from driveagent_ros.world.connection import CarlaConnection

Transport = Callable[[Settings, ProcessGroup], AbstractContextManager[Driver]]


@contextmanager
def direct(settings: Settings, _processes: ProcessGroup) -> Iterator[Driver]:
    from driveagent_ros.episode.direct_driver import DirectDriver  # A bridge needs none of the policy's code.

    with closing(DirectDriver(settings)) as driver:
        yield driver


class Stint:
    def __init__(self, circuit: Circuit, recorder: Recorder) -> None:
        self._circuit = circuit
        self._recorder = recorder
        self.ready = Ready(circuit.server.name, circuit.driver.profile, circuit.server.settings_found)

    def drive(self, job: Job, folder: Path) -> Finished:
        for callback in self._circuit.callbacks:
            callback.set_folder(folder)
        outcome = self._circuit.drive(job.route, job.repetition)
        summary, has_crashed = (
            self._recorder.summary(job, outcome),
            outcome.route_result.status.endswith("crashed"),
        )
        return Finished(
            summary, outcome.route_result.fault, why_void(outcome.staging), needs_restart=has_crashed
        )

    def check_staging(self, routes: Sequence[RouteSpec]) -> Staged:
        return Staged(self._circuit.check_staging(routes))


def why_void(staging: Staging) -> str | None:
    return (
        f"None of its scenarios can be staged. {' '.join(staging.unstaged[:3])}" if staging.is_void else None
    )


@contextmanager
def stint(
    settings: Settings,
    server: CarlaConnection,
    towns: Iterable[str],
    driving: AbstractContextManager[Driver],
    audience: Sequence[EpisodeCallback],
    heartbeat: Heartbeat | None = None,
) -> Iterator[Stint]:
    with ExitStack() as exits:
        exits.callback(server.release)
        for town in towns:
            server.require_town(town)
        driver, recorder = exits.enter_context(driving), Recorder()
        callbacks: list[EpisodeCallback] = [recorder]
        if settings.lessons:
            from driveagent_ros.episode.recorders.expert_labels import LessonRecorder  # It brings the expert.

            callbacks.append(LessonRecorder(settings))
        if settings.video:
            from driveagent_ros.episode.recorders.video import VideoRecorder  # Its codecs are slow to load.

            callbacks.append(exits.enter_context(closing(VideoRecorder())))
        callbacks += [*([driver] if isinstance(driver, EpisodeCallback) else []), *audience]
        yield Stint(Circuit(server, settings, driver, callbacks, heartbeat), recorder)
