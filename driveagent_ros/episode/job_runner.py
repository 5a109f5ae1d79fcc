"""Drives jobs into a run folder, with a worker's drivers and the recorders that its settings ask for."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.rig import DEFAULT_CAMERAS, Sensor
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.callback import EpisodeCallback
from driveagent_ros.episode.driver import DriverSet
from driveagent_ros.episode.ego_session import DrivenEgo
from driveagent_ros.episode.hosted_agent import AgentCrashed, HostedAgent
from driveagent_ros.episode.job import REFERENCE, EgoSpec, Job, JobResult, TeamSetup, reference_settings
from driveagent_ros.episode.recorders.logs import LogRecorder
from driveagent_ros.episode.recorders.scene import SceneRecorder
from driveagent_ros.episode.runner import EpisodeRunner
from driveagent_ros.runlog.paths import route_dir
from driveagent_ros.scenarios.route_file import RouteSpec
from driveagent_ros.scenarios.stage import CannotStage
from driveagent_ros.scenarios.staging_check import Staging

MAX_NAMED_SCENARIOS = 3
NONE_STAGED = "None of its scenarios can be staged."


class JobRunner:
    def __init__(
        self,
        runner: EpisodeRunner,
        settings: Settings,
        drivers: DriverSet,
        team: TeamSetup | None = None,
        callbacks: Sequence[EpisodeCallback] = (),
    ) -> None:
        """`callbacks` observe the first ego of each job."""
        self._runner, self._settings, self._drivers, self._callbacks = runner, settings, drivers, callbacks
        if settings.lessons and drivers.profile.rig.cameras != DEFAULT_CAMERAS:
            raise InputError(
                "Datasets hold the six default cameras, so --lessons cannot go with another rig."
            )
        self._team = None
        if team:
            from driveagent_ros.episode.team_episode import TeamEpisodes  # Its statistics are slow to load.

            self._team = TeamEpisodes(runner, settings, drivers, team)

    def run(self, job: Job, run_dir: Path) -> JobResult:
        return (self._reference if job.is_reference else self)._run(job, run_dir)

    @cached_property
    def _reference(self) -> "JobRunner":
        from driveagent_ros.episode.direct_driver import DirectDriver  # It brings every policy.

        settings = reference_settings(self._settings)
        expert = DirectDriver(settings)
        # The run's policy may have declared the rig, and with it the car.
        expert.profile = expert.profile.model_copy(update={"rig": self._drivers.profile.rig})
        return JobRunner(self._runner, settings, DriverSet({REFERENCE: expert}))

    def _run(self, job: Job, run_dir: Path) -> JobResult:
        logs = {ego.role: LogRecorder(self._pictured(ego)) for ego in job.egos}
        team_callbacks = self._team.begin(job) if self._team else {}
        with ExitStack() as exits:
            egos: list[DrivenEgo] = []
            for spec in job.egos:
                callbacks = [logs[spec.role], *self._recorders(exits), *team_callbacks.get(spec.role, ())]
                callbacks += [
                    *self._drivers.callbacks.get(spec.driver, ()),
                    *(() if egos else self._callbacks),
                ]
                folder = route_dir(run_dir, spec.route.id, job.repetition)
                folder.mkdir(parents=True, exist_ok=True)
                for callback in callbacks:
                    callback.set_folder(folder)
                egos.append(
                    DrivenEgo(spec, self._drivers.drivers[spec.driver], callbacks, self._has_cameras(spec))
                )
            route = job.egos[0].route
            try:
                results = self._runner.run(egos, self._settings, job.seed_offset, job.memory_version)
            except CannotStage as error:  # A hosted scenario has not come as far as its ego.
                return JobResult({}, unstaged=unstaged_reason(Staging(1, (str(error),)), route))
        endings = [result.route_result for result in results.values()]
        found = JobResult(
            summaries={ego.index: logs[ego.role].summary(job, ego, results[ego.role]) for ego in job.egos},
            fault=next(filter(None, (ending.fault for ending in endings)), None),
            unstaged=next(
                filter(None, (unstaged_reason(result.staging, route) for result in results.values())), None
            ),
            data_files={name: digest for log in logs.values() for name, digest in log.data_files.items()},
            privileged_sensors=tuple(name for ego in egos for name in ego.driver.privileged_sensors),
            replaced_nodes=tuple(name for ego in egos for name in ego.driver.replaced_nodes),
            needs_restart=any(ending.status.endswith(AgentCrashed.ending) for ending in endings),
        )
        if isinstance(agent := egos[0].driver, HostedAgent):
            return replace(found, sensors=agent.sensors)
        if self._team and not (found.fault or found.unstaged):
            return replace(found, team=self._team.end(job, results, found.summaries))
        return found

    def check_staging(self, routes: Sequence[RouteSpec]) -> dict[str, Staging]:
        return self._runner.check_staging(routes, self._settings.seed)

    def _recorders(self, exits: ExitStack) -> list[EpisodeCallback]:
        recorders: list[EpisodeCallback] = [SceneRecorder()]
        if self._settings.lessons:
            from driveagent_ros.episode.recorders.expert_labels import LessonRecorder  # It brings the expert.

            recorders.append(LessonRecorder(self._settings))
        if self._settings.video:
            from driveagent_ros.episode.recorders.video import VideoRecorder  # Its codecs are an extra.

            recorders.append(exits.enter_context(closing(VideoRecorder())))
        return recorders

    def _pictured(self, ego: EgoSpec) -> list[Sensor]:
        """What its driver reads. All cameras join that with `--pictures`, or if it reads nothing."""
        profile = self._drivers.drivers[ego.driver].profile
        cameras = profile.rig.cameras if self._settings.pictures or not profile.sensor_ids else ()
        return [
            each for name, each in profile.rig.everything.items() if name in (*cameras, *profile.sensor_ids)
        ]

    def _has_cameras(self, ego: EgoSpec) -> bool:
        """Whether to spawn its cameras.

        In a team, unused ones would count against the server's pixel limit.
        """
        settings, needs_views = self._settings, self._drivers.drivers[ego.driver].profile.needs_views
        is_watched = settings.pictures or settings.lessons or settings.video or self._drivers.shows_cameras
        return not self._team or needs_views or is_watched


def unstaged_reason(staging: Staging, route: RouteSpec) -> str | None:
    """The reason that a route has no score, if none of its scenarios can be staged, or one broke off."""
    if staging.fault:
        return staging.fault
    reasons = " ".join(filter(None, (*staging.unstaged[:MAX_NAMED_SCENARIOS], route.variation_note)))
    return f"{NONE_STAGED} {reasons}" if staging.none_can_be_staged else None
