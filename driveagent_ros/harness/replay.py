"""Drives recorded routes again from their logs, and finds the first tick that differs."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from driveagent_ros.control.controller import Controller
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Control, Decision, EpisodeInfo, Frame, PolicyInfo
from driveagent_ros.core.record import explain
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.hosted_agent import FullControl
from driveagent_ros.episode.interfaces import Driver
from driveagent_ros.episode.loop import Circuit
from driveagent_ros.harness import manifest
from driveagent_ros.harness.run import checked_routes
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.runlog.reader import Route, RunFolder
from driveagent_ros.world.connection import CarlaConnection

EGO = "position_m", "yaw_rad", "speed_mps"
PEDALS = "throttle", "steer", "brake"


@dataclass(frozen=True)
class Finding:
    text: str
    differs: bool = False


class _Parting(Exception):
    """The drive has left its log."""


class _LogEnded(Exception):
    pass


class Understudy(Driver):
    """Gives the logged plans to the controller or, where the driver made no plans, the logged controls."""

    profile = PolicyInfo(policy="replay")

    def cast(self, route: Route, by_plans: bool) -> None:
        self.compared = 0
        self._route = route
        self._by_plans = by_plans
        self._answers = {logged.answered_frame or logged.frame: logged for logged in route.decisions}

    def begin(self, briefing: EpisodeInfo) -> None:
        self._controller = Controller(briefing)

    def step(self, frame: Frame) -> tuple[Control, Decision | None]:
        tick, decision = frame.tick, None
        if tick.frame >= len(self._route.ticks):
            raise _LogEnded
        logged = self._route.ticks[tick.frame]
        self._compare(tick.ego, EGO)
        if answer := self._answers.get(tick.frame):
            fields = answer.model_dump(include={"frame", "time_s", "plan", "latency_s"})
            decision = Decision(episode=tick.episode, **fields)
            self._controller.accept(decision.plan_message())
        if self._by_plans and logged.fallback != "no control":
            control = self._controller.step(tick)
        else:
            pedals = logged.model_dump(include={*PEDALS, "hand_brake", "reverse"})
            control = FullControl(episode=tick.episode, frame=tick.frame, **pedals)
        self._compare(control, PEDALS)
        self.compared += 1
        return control, decision

    def _compare(self, now: object, names: tuple[str, ...]) -> None:
        logged = self._route.ticks[self.compared]
        for name in names:
            if (before := getattr(logged, name)) != (after := getattr(now, name)):
                raise _Parting(f"{name} was {before}, and is now {after}")


def replay_run(run_dir: Path, moved: Mapping[str, Any], carla: str | None) -> Iterator[Finding]:
    """`moved` holds settings that replace the run's own."""
    folder = RunFolder(run_dir)
    if folder.run.team:
        raise InputError(f"{run_dir} holds a team's run, and only drives of one ego can be replayed.")
    settings, by_plans = _settings(folder, moved)
    routes = [route for route in checked_routes(settings) if route.id in folder.run.routes]
    drives = [(r, n) for r in routes for n in range(folder.run.repetitions) if folder.ending(r.id, n)]
    if not drives:
        raise InputError(f"{run_dir} holds no finished drive of these routes.")
    now = manifest.digests(settings, {route.town for route in routes})
    if changed := manifest.changed_file(folder.run.sha256, now):
        yield Finding(f"The {changed} is not the one that the run had.")
    with ExitStack() as exits:
        logs_dir = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="driveagent-")))
        processes = exits.enter_context(closing(ProcessGroup(logs_dir)))
        server = CarlaConnection(carla or processes.start_simulator(settings.maps), settings.maps)
        exits.callback(server.release)
        if server.name != folder.run.simulator:
            yield Finding(f"The run was made on {folder.run.simulator}, and this is {server.name}.")
        understudy = Understudy()
        circuit = Circuit(server, settings, understudy, [])
        for spec, repetition in drives:
            route = folder.route(spec.id, repetition)
            assert route.ending
            if not route.ticks:
                yield Finding(f"Route {route.id} has no logged tick to replay.")
                continue
            understudy.cast(route, by_plans)
            try:
                try:
                    score = circuit.drive(spec, repetition).route_result.score
                    if understudy.compared < len(route.ticks):
                        raise _Parting("the route has ended, and it went on")
                    was = route.ending.record.scores["score_composed"]
                    if abs(score - was) > 1e-5:
                        raise _Parting(f"the score was {was:.2f}, and is now {score:.2f}")
                except _LogEnded:
                    # Neither an agent's crash nor a simulator's is in the log.
                    if "crashed" not in route.ending.record.status:
                        raise _Parting("the route goes on, and it had ended") from None
            except _Parting as parting:
                yield Finding(
                    f"Route {route.id} first differs at tick {understudy.compared}: {parting}.", True
                )
            else:
                yield Finding(f"Route {route.id} is the same, in all {understudy.compared} ticks.")


def _settings(folder: RunFolder, moved: Mapping[str, Any]) -> tuple[Settings, bool]:
    """Also whether the run's driver made plans."""
    try:
        settings = Settings.model_validate({**folder.run.settings, **moved})
    except ValidationError as error:
        raise InputError(f"In {folder.path / 'run.json'}, {explain(error)}.") from error
    by_plans = settings.driver != "control" and not settings.agent
    quiet = {"prompt": None, "agent": None, "pictures": False, "driver": "agent" if by_plans else "control"}
    return settings.model_copy(update=quiet), by_plans
