"""Drives recorded jobs again from their logs, and finds the first tick that differs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Control, Decision, Failure
from driveagent_ros.core.record import explain
from driveagent_ros.core.rig import Rig
from driveagent_ros.core.settings import Settings, TeamSettings
from driveagent_ros.episode.callback import EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.episode.ego_session import DrivenEgo
from driveagent_ros.episode.hosted_agent import AgentCrashed, FullControl
from driveagent_ros.episode.job import Job
from driveagent_ros.episode.replay_driver import ReplayDriver
from driveagent_ros.episode.runner import EpisodeRunner
from driveagent_ros.harness import manifest
from driveagent_ros.harness.checks import checked_routes, route_jobs
from driveagent_ros.harness.run import connected
from driveagent_ros.runlog.paths import ROUTE_FILE, route_dir
from driveagent_ros.runlog.reader import RouteLog, RunFolder
from driveagent_ros.runlog.schema import RunManifest
from driveagent_ros.scenarios.route_file import read_routes
from driveagent_ros.team.suite import Suite, SuiteFile

STATE = "position_m", "yaw_rad", "speed_mps"
PEDALS = "throttle", "steer", "brake"
SAME_SCORE = 1e-5


@dataclass(frozen=True)
class Finding:
    text: str
    differs: bool = False


class Divergence(Exception):
    """A replayed drive differs from its log."""


class LogComparison(EpisodeCallback):
    """Raises `Divergence` at the first difference between a drive and its log."""

    def __init__(self, log: RouteLog) -> None:
        self.log, self.same_ticks = log, 0

    def observe(self, record: StepRecord) -> None:
        if self.same_ticks == len(self.log.ticks):
            raise self._divergence("the route goes on, and it had ended")
        logged = self.log.ticks[self.same_ticks]
        for now, names in ((record.frame.tick.ego, STATE), (record.control, PEDALS)):
            for name in names:
                if (before := getattr(logged, name)) != (after := getattr(now, name)):
                    raise self._divergence(f"{name} was {before}, and is now {after}")
        self.same_ticks += 1

    def end(self, result: EpisodeResult) -> None:
        assert self.log.summary
        if self.same_ticks < len(self.log.ticks):
            raise self._divergence("the route has ended, and it went on")
        was, now = self.log.summary.record.scores["score_composed"], result.route_result.score
        if abs(now - was) > SAME_SCORE:
            raise self._divergence(f"the score was {was:.2f}, and is now {now:.2f}")

    def _divergence(self, what: str) -> Divergence:
        return Divergence(f"Route {self.log.id} first differs at tick {self.same_ticks}: {what}.")


def replay_run(run_dir: Path, moved: Mapping[str, Any], carla: str | None) -> Iterator[Finding]:
    """Replays each finished job of a run. `moved` holds settings that replace the run's own."""
    folder = RunFolder(run_dir)
    settings = _settings(folder, {**moved, "carla": carla})
    planned = _team_jobs(folder, settings) if folder.run.team else _route_jobs(folder, settings)
    jobs = [job for job in planned if all((e.route.id, job.repetition) in folder.summaries for e in job.egos)]
    if not jobs:
        raise InputError(f"{run_dir} holds no finished drive of these routes.")
    if changed := manifest.changed_file(
        folder.run.sha256, manifest.digests(settings, {job.town for job in jobs})
    ):
        yield Finding(f"The {changed} is not the one that the run had.")
    with connected(settings) as (_, server):
        try:
            if server.name != folder.run.simulator:
                yield Finding(f"The run was made on {folder.run.simulator}, and this is {server.name}.")
            runner = EpisodeRunner(server)
            for job in jobs:
                yield from _replay(
                    runner,
                    settings,
                    folder.run,
                    job,
                    [folder.route(e.route.id, job.repetition) for e in job.egos],
                )
        finally:
            server.release()


def _replay(
    runner: EpisodeRunner, settings: Settings, run: RunManifest, job: Job, logs: Sequence[RouteLog]
) -> list[Finding]:
    if not any(log.ticks for log in logs):
        return [Finding(f"{job.title} has no logged tick to replay.")]
    comparisons = [LogComparison(log) for log in logs]
    by_plans = settings.driver == "agent" and "controller" not in run.replaced_nodes
    egos = [
        DrivenEgo(
            ego,
            _driver(each.log, run.rig, by_plans),
            [each],
            has_cameras=not job.layout,
        )
        for ego, each in zip(job.egos, comparisons, strict=True)
    ]
    try:
        runner.run(egos, settings, job.seed_offset)
    except Divergence as divergence:
        return [Finding(str(divergence), differs=True)]
    return [
        Finding(f"Route {each.log.id} is the same, in all {each.same_ticks} ticks.") for each in comparisons
    ]


def _driver(log: RouteLog, rig: Rig, by_plans: bool) -> ReplayDriver:
    """A driver that repeats the logged plans or, if our controller did not drive, the logged controls."""
    assert log.summary
    decisions = {
        line.answered_frame or line.frame: Decision(
            episode="",
            failure=Failure(message=line.failure.message, is_fault=False) if line.failure else None,
            **line.model_dump(include={"frame", "time_s", "plan", "trajectory", "latency_s"}),
        )
        for line in log.decisions
    }
    controls: dict[int, Control] = {
        tick.frame: FullControl(
            episode="", **tick.model_dump(include={"frame", *PEDALS, "hand_brake", "reverse"})
        )
        for tick in log.ticks
        if not by_plans or tick.fallback == "no control"
    }
    has_crashed = log.summary.record.status.endswith(AgentCrashed.ending)
    return ReplayDriver(decisions, controls, len(log.ticks) if has_crashed else None, rig)


def _settings(folder: RunFolder, moved: Mapping[str, Any]) -> Settings:
    """The run's settings, without the policy's files. `driver` says whether its driver made plans."""
    try:
        settings = Settings.model_validate({**folder.run.settings, **moved})
    except ValidationError as error:
        raise InputError(f"In {folder.path / 'run.json'}, {explain(error)}.") from error
    driver = "control" if settings.driver == "control" or settings.agent else "agent"
    unused = {"pictures": False, **dict.fromkeys(("prompt", "agent", "rig", "memory", "carla_command"))}
    return settings.model_copy(update=unused | {"driver": driver})


def _route_jobs(folder: RunFolder, settings: Settings) -> list[Job]:
    if folder.run.search:
        files = [route_dir(folder.path, *drive) / ROUTE_FILE for drive in folder.summaries]
        # The stored ids are those of the routes that the search began with.
        is_chosen = settings.routes != folder.run.settings["routes"]
        return route_jobs(read_routes(tuple(files), settings.routes if is_chosen else None) if files else [])
    routes = [route for route in checked_routes(settings) if route.id in folder.run.routes]
    return route_jobs(routes, folder.run.repetitions)


def _team_jobs(folder: RunFolder, settings: Settings) -> list[Job]:
    """Every episode, or those that have an ego whose route id, such as seed3.passing, `routes` lists."""
    from driveagent_ros.harness.team import Team  # It brings every policy.

    assert folder.run.team
    if not isinstance(settings.route_file, Path):
        raise InputError("A team's run has one route file.")
    conditions = dict(folder.run.team)
    try:
        file = SuiteFile.model_validate(
            conditions.pop("suite", {}) | {"route_file": str(settings.route_file)}
        )
        suite = Suite("", file, settings.route_file, {r.id: r for r in read_routes(settings.route_file)})
        jobs = Team(suite, TeamSettings.model_validate(conditions)).jobs(settings)
    except ValidationError as error:
        raise InputError(f"In {folder.path / 'run.json'}, {explain(error)}.") from error
    except KeyError as error:
        raise InputError(f"{settings.route_file} lacks the run's route {error}.") from error
    chosen = {name.strip() for name in (settings.routes or "").split(",")}
    return [
        job for job in jobs if not settings.routes or chosen & {job.name, *(e.route.id for e in job.egos)}
    ]
