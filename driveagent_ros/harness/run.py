"""A whole run: check the input, start what is needed, drive each route, and stop it all again."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.messages import Profile
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.towns import BUNDLED, town_files, unknown_town
from driveagent_ros.harness.children import Children
from driveagent_ros.harness.direct import DirectDriver
from driveagent_ros.harness.episode import Circuit
from driveagent_ros.harness.recorder import Recorder, check_unused
from driveagent_ros.harness.roles import Driver, Watcher
from driveagent_ros.report import write_report
from driveagent_ros.scenarios.director import check_scenarios
from driveagent_ros.scenarios.route_file import RouteSpec, read_routes
from driveagent_ros.scenarios.triggers_json import with_candidates
from driveagent_ros.world.connection import Server

DEFAULT_ROUTES = BUNDLED / "routes" / "demo.xml"
Transport = Callable[[Settings, Children], AbstractContextManager[Driver]]


class Audience(Watcher):
    """Whoever started the run."""

    def waiting_for(self, what: str) -> None:
        pass

    def ready(self, simulator: str, profile: Profile, routes: list[RouteSpec]) -> None:
        pass


@contextmanager
def direct(settings: Settings, _children: Children) -> Iterator[Driver]:
    with closing(DirectDriver(settings)) as driver:
        yield driver


def run(settings: Settings, transport: Transport = direct, audience: Audience | None = None) -> Recorder:
    audience = audience or Audience()
    _check_transport(settings)
    routes = checked_routes(settings)
    check_unused(settings.out)
    with ExitStack() as exits:
        logs_dir = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="driveagent-")))
        children = exits.enter_context(closing(Children(logs_dir)))
        audience.waiting_for("the simulator")
        server = Server(settings.carla or children.start_simulator(settings.maps), settings.maps)
        exits.callback(server.release)
        for route in routes:
            server.require_town(route.town)
        audience.waiting_for(
            f"the {settings.policy} policy" if settings.driver == "agent" else "with your node"
        )
        driver = exits.enter_context(transport(settings, children))
        audience.ready(server.name, driver.profile, routes)
        recorder = Recorder(settings, server.name, driver.profile, [route.id for route in routes])
        exits.callback(_wrap_up, recorder, logs_dir)
        watchers: list[Watcher] = [recorder]
        if settings.video:
            from driveagent_ros.harness.video import VideoRecorder  # Its codecs are slow to load.

            watchers.append(exits.enter_context(closing(VideoRecorder(recorder))))
        watchers += [*([driver] if isinstance(driver, Watcher) else []), audience]
        for watcher in watchers:
            watcher.store_in(lambda: recorder.folder)
        circuit = Circuit(server, settings, driver, watchers)
        try:
            for route in routes:
                circuit.drive(route)
        except RuntimeError as error:
            if "simulator" not in str(error):  # The client raises nothing more exact.
                raise
            children.check()
            raise RunError(f"The simulator failed: {error}") from error
    return recorder


def _check_transport(settings: Settings) -> None:
    for name in ("bag", "driver", "start_nodes", "ros_args") if settings.transport == "direct" else ():
        if getattr(settings, name) != Settings.model_fields[name].default:
            flag = "no-start-nodes" if name == "start_nodes" else name.replace("_", "-")
            raise InputError(f"--{flag} needs --transport ros.")


def checked_routes(settings: Settings) -> list[RouteSpec]:
    routes = read_routes(settings.route_file or DEFAULT_ROUTES, settings.routes, settings.town)
    if settings.scenarios:
        routes = with_candidates(routes, settings.scenarios)
    check_scenarios(routes)
    towns = town_files(settings.maps)
    for route in routes:
        if not settings.carla and route.town not in towns:
            raise InputError(f"{route.source}: {unknown_town(route.town, list(towns))}")
    return routes


def _wrap_up(recorder: Recorder, logs_dir: Path) -> None:
    """Also after Ctrl-C or a failure, when the logs matter most."""
    if recorder.folder:
        shutil.copytree(logs_dir, recorder.folder / "logs")
        write_report(recorder.folder)
