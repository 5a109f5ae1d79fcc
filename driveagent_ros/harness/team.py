"""A team's run: the jobs that a suite makes, and the files that its episodes add to the run folder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.files import write_text
from driveagent_ros.core.settings import Settings, TeamSettings
from driveagent_ros.episode.job import DriverSpec, EgoSpec, Job, JobResult, TeamSetup
from driveagent_ros.harness.checks import check_routes, check_settings, trials
from driveagent_ros.harness.store import RunStore
from driveagent_ros.harness.transport import Workload
from driveagent_ros.harness.workers.events import Ready
from driveagent_ros.policies.runner import can_talk
from driveagent_ros.runlog.paths import EPISODE, MESSAGES, REFLECTION, TEAM, TEAM_FORMAT_VERSION, episode_dir
from driveagent_ros.runlog.reader import read
from driveagent_ros.runlog.team_schema import EpisodeSummary, MemorySummary, TeamSummary
from driveagent_ros.runlog.writer import as_line, write
from driveagent_ros.scenarios.manager import uses_checkout
from driveagent_ros.team.companion import MEMORY_HASH
from driveagent_ros.team.memory import Memory
from driveagent_ros.team.metrics import team_metrics
from driveagent_ros.team.suite import Member, Suite


@dataclass(frozen=True)
class Team:
    """A suite, and the conditions under which it is driven."""

    suite: Suite
    conditions: TeamSettings

    def driver_spec(self, member: Member, settings: Settings) -> DriverSpec:
        has_radio = self.conditions.messages and not member.silent
        has_memory = bool(settings.memory) and can_talk(member.policy or settings.policy)
        return DriverSpec(member.name, member.policy, member.model, has_radio, has_memory)

    def driver_specs(self, settings: Settings) -> tuple[DriverSpec, ...]:
        specs = {self.driver_spec(member, settings) for member in self.suite.members}
        return tuple(sorted(specs, key=str))

    def jobs(self, settings: Settings) -> list[Job]:
        jobs, index = [], 0
        for offset in range(self.conditions.seeds):
            variation = self.suite.variation(settings.seed + offset)
            egos = [
                EgoSpec(
                    start.route,
                    index + number,
                    self.driver_spec(start.member, settings),
                    start.head_start_m,
                    self.suite.file.time_limit_s,
                )
                for number, start in enumerate(variation.starts)
            ]
            jobs.append(Job(tuple(egos), seed_offset=offset, layout=variation.layout))
            index += len(egos)
        return jobs

    def checked(self, settings: Settings) -> Settings:
        """The settings with the suite's routes and time limit. A team has traffic only if asked for."""
        in_time = math.ceil(round(self.suite.file.time_limit_s / settings.decide_every, 6))
        given = settings.model_fields_set
        fixed = {
            "route_file": self.suite.route_file,
            "transport": settings.transport if "transport" in given else "direct",
            "traffic": settings.traffic and "traffic" in given,
            "max_decisions": min(settings.max_decisions or in_time, in_time),
        }
        settings = settings.model_copy(update=fixed)
        check_settings(settings)
        self._check_memory_and_messages(settings)
        routes = list({each.route: self.suite.routes[each.route] for each in self.suite.members}.values())
        check_routes(routes, settings)
        if hosted := next(filter(uses_checkout, routes), None):
            raise InputError(f"{hosted.source}: a team cannot drive a scenario that ScenarioRunner plays.")
        return settings

    def _check_memory_and_messages(self, settings: Settings) -> None:
        policies = {member: member.policy or settings.policy for member in self.suite.members}
        if self.conditions.frozen and not settings.memory:
            raise InputError("--frozen needs --memory.")
        if settings.memory and not any(map(can_talk, policies.values())):
            raise InputError("No ego's policy can use --memory; vlm and line-of-sight can.")
        if settings.memory and not self.conditions.frozen:
            if settings.worker_count > 1 or settings.ray:
                raise InputError(
                    "Each episode reads what those before it have learnt, so a memory learns on one local "
                    "worker. Leave out --workers and --ray, or give --frozen."
                )
            if settings.latency in ("measured", "realtime"):
                raise InputError(
                    "Reflection repeats an episode, so a memory learns only with --latency wait or a number."
                )
        for member, policy in policies.items():
            if self.conditions.messages and not member.silent and not can_talk(policy):
                raise InputError(
                    f"The {policy} policy cannot use messages, and it drives {member.name}. "
                    "Use vlm or line-of-sight, give that ego `silent: true` in the suite, "
                    "or leave out --messages and --loss."
                )


class TeamStore(RunStore):
    """The state of a team's run folder. An episode is finished once its `episode.json` is there too."""

    def __init__(self, settings: Settings, team: Team) -> None:
        settings, self._team = team.checked(settings), team
        jobs, self.episodes = team.jobs(settings), dict[int, EpisodeSummary]()
        self._memory = _open_memory(settings, team.conditions, jobs)
        self._learning = None if team.conditions.frozen else self._memory
        suite = team.suite.file.model_dump(mode="json", exclude={"route_file"})
        super().__init__(settings, jobs, {"suite": suite, **team.conditions.model_dump()})

    @property
    def workload(self) -> Workload:
        team, name = self._team, self.folder.absolute().name
        drivers, reach = team.driver_specs(self.settings), team.suite.file.channel
        setup = TeamSetup(drivers, reach, team.conditions.loss, bool(self._learning), name)
        return replace(super().workload, team=setup)

    def is_finished(self, job: Job) -> bool:
        return job.seed_offset in self.episodes and super().is_finished(job)

    def open(self, ready: Ready) -> None:
        if self._learning:  # It will hold more when the run goes on.
            ready.profile.details.pop(MEMORY_HASH, None)
        super().open(ready)

    def prepare(self, job: Job) -> Job:
        self.episodes.pop(job.seed_offset, None)
        (self._episode_dir(job) / EPISODE).unlink(missing_ok=True)
        version = self._learning.read_version() if self._learning else None
        return replace(super().prepare(job), memory_version=version)

    def commit(self, job: Job, result: JobResult) -> None:
        assert result.team
        super().commit(job, result)
        folder = self._episode_dir(job)
        folder.mkdir(parents=True, exist_ok=True)
        if self._learning and result.team.reflection:
            self._learning.add(result.team.experience)
            write(folder / REFLECTION, result.team.reflection)
        write_text(folder / MESSAGES, "".join(map(as_line, result.team.messages)), durable=True)
        write(folder / EPISODE, result.team.summary, durable=True)
        self.episodes[job.seed_offset] = result.team.summary

    def conclude(self) -> None:
        if pending := self.pending:
            cause = self.unscored.get(pending[0].egos[0].index, "").rstrip(".")
            raise RunError(
                f"{len(pending)} of {len(self.jobs)} episode(s) have no score. {cause}. "
                f"Give the same command with --out {self.folder} to go on."
            )
        write(self.folder / TEAM, self.summary(), durable=True)

    def summary(self) -> TeamSummary:
        """The team's metrics. Every episode must be finished."""
        episodes = [
            summary.model_dump(mode="json", exclude={"format_version"}, exclude_unset=True)
            for _, summary in sorted(self.episodes.items())
        ]
        return TeamSummary(
            format_version=TEAM_FORMAT_VERSION,
            suite=self._team.suite.name,
            policy=self.run.policy["name"],
            with_messages=self._team.conditions.messages,
            loss=self._team.conditions.loss,
            memory=self._memory_summary(),
            simulator=self.run.simulator,
            privileged=self.run.privileged,
            **team_metrics(episodes),
            notes=[caveat.text for caveat in self.caveats],
            by_seed=episodes,
        )

    def _resume(self) -> None:
        super()._resume()
        for job in self.jobs:
            try:
                if summary := read(EpisodeSummary, self._episode_dir(job) / EPISODE):
                    self.episodes[job.seed_offset] = summary
            except InputError as error:
                raise InputError(f"{error} Delete it to drive that episode again.") from error

    def _episode_dir(self, job: Job) -> Path:
        return episode_dir(self.folder, self.settings.seed + job.seed_offset)

    def _memory_summary(self) -> MemorySummary | None:
        if not self._memory:
            return None
        if self._learning:
            self._learning.read_version()
        return MemorySummary(
            frozen=not self._learning, records=len(self._memory.records()), sha256=self._memory.sha256()
        )


def _open_memory(settings: Settings, conditions: TeamSettings, jobs: Sequence[Job]) -> Memory | None:
    if not settings.memory:
        return None
    if not conditions.frozen:
        return Memory.open_or_create(settings.memory, conditions.embedder)
    memory = Memory(settings.memory)
    memory.refuse_leaks(trials(jobs, settings.seed))
    return memory
