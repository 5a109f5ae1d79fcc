"""All that holds the CARLA client: a server, a driver, and the routes that they drive into folders."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.children import Children
from driveagent_ros.harness.episode import Circuit
from driveagent_ros.harness.news import Finished, Job, Ready, Staged
from driveagent_ros.harness.pulse import Pulse
from driveagent_ros.harness.recorder import Recorder
from driveagent_ros.harness.roles import Driver, Watcher
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.staging import Staging
from driveagent_ros.world.connection import Server

Transport = Callable[[Settings, Children], AbstractContextManager[Driver]]


@contextmanager
def direct(settings: Settings, _children: Children) -> Iterator[Driver]:
    from driveagent_ros.harness.direct import DirectDriver  # A bridge needs none of the policy's code.

    with closing(DirectDriver(settings)) as driver:
        yield driver


class Stint:
    def __init__(self, circuit: Circuit, recorder: Recorder) -> None:
        self._circuit = circuit
        self._recorder = recorder
        self.ready = Ready(circuit.server.name, circuit.driver.profile, circuit.server.settings_found)

    def drive(self, job: Job, folder: Path) -> Finished:
        for watcher in self._circuit.watchers:
            watcher.store_in(folder)
        outcome = self._circuit.drive(job.route, job.repetition)
        summary, has_crashed = (
            self._recorder.summary(job, outcome),
            outcome.verdict.status.endswith("crashed"),
        )
        return Finished(summary, outcome.verdict.fault, why_void(outcome.staging), needs_restart=has_crashed)

    def check_staging(self, routes: Sequence[RouteSpec]) -> Staged:
        return Staged(self._circuit.check_staging(routes))


def why_void(staging: Staging) -> str | None:
    return (
        f"None of its scenarios can be staged. {' '.join(staging.unstaged[:3])}" if staging.is_void else None
    )


@contextmanager
def stint(
    settings: Settings,
    server: Server,
    towns: Iterable[str],
    driving: AbstractContextManager[Driver],
    audience: Sequence[Watcher],
    pulse: Pulse | None = None,
) -> Iterator[Stint]:
    with ExitStack() as exits:
        exits.callback(server.release)
        for town in towns:
            server.require_town(town)
        driver, recorder = exits.enter_context(driving), Recorder()
        watchers: list[Watcher] = [recorder]
        if settings.lessons:
            from driveagent_ros.harness.lessons import LessonRecorder  # It brings the expert.

            watchers.append(LessonRecorder(settings))
        if settings.video:
            from driveagent_ros.harness.video import VideoRecorder  # Its codecs are slow to load.

            watchers.append(exits.enter_context(closing(VideoRecorder())))
        watchers += [*([driver] if isinstance(driver, Watcher) else []), *audience]
        yield Stint(Circuit(server, settings, driver, watchers, pulse), recorder)
