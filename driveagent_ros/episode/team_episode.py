"""What a team adds to each episode: its message channel, its metrics, and reflection for the memory."""

from collections.abc import Mapping

from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.callback import EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.episode.direct_driver import DirectDriver
from driveagent_ros.episode.driver import DriverSet
from driveagent_ros.episode.heartbeat import Phase
from driveagent_ros.episode.job import DriverSpec, Job, TeamResult, TeamSetup
from driveagent_ros.episode.reflection_replay import Review, ReviewedDrive, Reviewer, StepScorer
from driveagent_ros.episode.runner import EpisodeRunner
from driveagent_ros.policies.runner import PolicyRunner
from driveagent_ros.runlog.paths import TEAM_FORMAT_VERSION
from driveagent_ros.runlog.schema import RouteSummary
from driveagent_ros.runlog.team_schema import EpisodeSummary, Learnt, MessageLine, Reflection
from driveagent_ros.scoring.results import is_success
from driveagent_ros.team.metrics import episode_metrics
from driveagent_ros.tools.client import LocalToolClient


class TeamEpisodes:
    def __init__(
        self, runner: EpisodeRunner, settings: Settings, drivers: DriverSet, team: TeamSetup
    ) -> None:
        assert drivers.channel
        self._runner, self._settings, self._team, self._channel = runner, settings, team, drivers.channel
        self._policy_runners = {
            spec: driver.policy_runner
            for spec, driver in drivers.drivers.items()
            if isinstance(driver, DirectDriver)
        }
        self._speeds: dict[str, _SpeedLog] = {}
        self._scorers: dict[str, StepScorer] = {}

    def begin(self, job: Job) -> dict[str, list[EpisodeCallback]]:
        """Returns the callbacks that each ego needs, by its role."""
        self._channel.begin(self._settings.seed + job.seed_offset)
        self._speeds = {ego.role: _SpeedLog() for ego in job.egos}
        self._scorers = {ego.role: StepScorer() for ego in job.egos}
        return {
            role: [speeds, *[self._scorers[role]] * self._team.learns]
            for role, speeds in self._speeds.items()
        }

    def end(
        self, job: Job, results: Mapping[str, EpisodeResult], summaries: Mapping[int, RouteSummary]
    ) -> TeamResult:
        by_role = {ego.role: summaries[ego.index].model_dump() for ego in job.egos}
        speeds_mps = [speeds.mps for speeds in self._speeds.values()]
        summary = EpisodeSummary(
            format_version=TEAM_FORMAT_VERSION,
            seed=self._settings.seed + job.seed_offset,
            layout=job.layout or "",
            **episode_metrics(by_role, speeds_mps, self._channel.log),
        )
        messages = [MessageLine(**sent.as_line()) for sent in self._channel.log]
        if not self._team.learns:
            return TeamResult(summary, messages)
        reviews = self._reflect(
            job, results, {role: is_success(each["record"]) for role, each in by_role.items()}
        )
        experience = [record for review in reviews.values() for record in review.records]
        logs = {role: review.log for role, review in reviews.items()}
        reflection = Reflection.model_validate({"format_version": TEAM_FORMAT_VERSION, "egos": logs})
        corrected = sum(record.kind != "good" for record in experience)
        failed = sum(not tried.passed for log in reflection.egos.values() for tried in log.corrections)
        learnt = Learnt(good=len(experience) - corrected, corrected=corrected, failed_corrections=failed)
        return TeamResult(summary.model_copy(update={"learnt": learnt}), messages, reflection, experience)

    def _reflect(
        self, job: Job, results: Mapping[str, EpisodeResult], successes: Mapping[str, bool]
    ) -> dict[str, Review]:
        drives = {
            ego.role: ReviewedDrive(
                ego, self._scorers[ego.role].steps, results[ego.role], successes[ego.role]
            )
            for ego in job.egos
        }
        seed = self._settings.seed + job.seed_offset
        reviewer = Reviewer(self._runner, self._settings, drives, seed, self._team.run_name)
        learners = [ego for ego in job.egos if ego.driver.has_memory]
        return {ego.role: reviewer.review(ego.role, self._policy_runner(ego.driver)) for ego in learners}

    def _policy_runner(self, spec: DriverSpec) -> PolicyRunner:
        """Reflection needs the policy in this process. One that drives in a node is loaded again."""
        if spec not in self._policy_runners:
            self._runner.heartbeat.beat(Phase.THINKING)
            settings = spec.settings(self._settings)
            self._policy_runners[spec] = PolicyRunner(settings, LocalToolClient(settings))
        return self._policy_runners[spec]


class _SpeedLog(EpisodeCallback):
    def __init__(self) -> None:
        self.mps: list[float] = []

    def observe(self, record: StepRecord) -> None:
        self.mps.append(record.frame.tick.ego.speed_mps)
