"""`driveagent team`: each variation of a suite, driven by its egos together, into one run folder."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from driveagent_ros.core.documents import parse_json
from driveagent_ros.core.errors import InputError, RunError, ServerError
from driveagent_ros.core.files import read_limited, write_json, write_text
from driveagent_ros.core.messages import PolicyInfo
from driveagent_ros.core.settings import Settings, TeamSettings
from driveagent_ros.episode.drivers import DriverSpec, TeamDrivers
from driveagent_ros.episode.ego_session import EgoSpec
from driveagent_ros.episode.interfaces import EpisodeCallback, StepRecord
from driveagent_ros.episode.loop import Arena
from driveagent_ros.episode.recorders.expert_labels import LessonRecorder
from driveagent_ros.episode.recorders.logs import Recorder
from driveagent_ros.episode.reflection_replay import Drive, Reviewer, Scorer
from driveagent_ros.episode.runner import why_void
from driveagent_ros.harness.run import check_routes, check_settings, connected, stored, trials
from driveagent_ros.harness.store import Json, RunStore
from driveagent_ros.harness.workers.events import Job, Ready
from driveagent_ros.harness.workers.processes import ProcessGroup
from driveagent_ros.policies.runner import can_talk
from driveagent_ros.runlog.paths import TEAM, TEAM_FORMAT_VERSION, episode_dir
from driveagent_ros.scoring.results import is_success
from driveagent_ros.team.channel import Channel
from driveagent_ros.team.companion import MEMORY_HASH
from driveagent_ros.team.memory import Memory
from driveagent_ros.team.metrics import episode_metrics, team_metrics
from driveagent_ros.team.suite import Suite, Variation


def run_team(
    suite: Suite,
    settings: Settings,
    team: TeamSettings,
    tell: Callable[[Json], None] = lambda _: None,
    fleet_kind: type[TeamDrivers] = TeamDrivers,
) -> Json:
    """Returns what goes in `team.json`. `tell` gets each episode's figures as it ends."""
    settings = _for_suite(settings, suite, fleet_kind.transport)
    _check(suite, settings, team)
    variations = [suite.variation(settings.seed + number) for number in range(team.seeds)]
    routes = [start.route for variation in variations for start in variation.starts]
    check_routes(
        list({member.route: suite.routes[member.route] for member in suite.members}.values()), settings
    )
    conditions = {"suite": suite.file.model_dump(mode="json", exclude={"route_file"}), **team.model_dump()}
    memory = _memory(settings, team, variations)
    with stored(settings, routes, conditions) as store, ExitStack() as exits:
        jobs = {job.route.id: job for job in store.jobs}
        episodes = {variation.seed: _finished(store, jobs, variation) for variation in variations}
        if pending := [variation for variation in variations if not episodes[variation.seed]]:
            processes, server = exits.enter_context(connected(settings))
            exits.callback(server.release)
            for town in sorted({route.town for route in routes}):
                server.require_town(town)
            fleet = exits.enter_context(closing(fleet_kind()))
            squad = Squad(Arena(server, settings), suite, team, fleet, processes, memory)
            store.open(Ready(server.name, squad.profile))
            for variation in pending:
                episodes[variation.seed] = figures = squad.drive(variation, store, jobs)
                tell(figures)
        result = {
            "format_version": TEAM_FORMAT_VERSION,
            "suite": suite.name,
            "policy": store.run.policy["name"],
            "with_messages": team.messages,
            "loss": team.loss,
            "memory": memory and _about(memory, team),
            "simulator": store.run.simulator,
            "privileged": store.run.privileged,
            **team_metrics(list(episodes.values())),
            "notes": [caveat.text for caveat in store.caveats],
            "by_seed": list(episodes.values()),
        }
        write_json(store.folder / TEAM, result, durable=True)
    return result | {"folder": str(store.folder)}


class Squad:
    """A driver for each ego of a suite, and the channel between them."""

    def __init__(
        self,
        arena: Arena,
        suite: Suite,
        team: TeamSettings,
        fleet: TeamDrivers,
        processes: ProcessGroup,
        memory: Memory | None,
    ) -> None:
        self._arena, self._fleet = arena, fleet
        self._channel = Channel(suite.file.channel, team.loss)
        self._posts = {
            member: DriverSpec.of(member, arena.settings, team.messages) for member in suite.members
        }
        posts = sorted(set(self._posts.values()), key=str)
        fleet.start(posts, self._channel, processes)
        self.profile = _joint([fleet.drivers[post].profile for post in posts])
        self._learning = None if team.frozen else memory
        if self._learning:  # It will hold more when the run goes on.
            self.profile.details.pop(MEMORY_HASH, None)

    def drive(self, variation: Variation, store: RunStore, jobs: dict[str, Job]) -> Json:
        settings, entries = self._arena.settings, []
        logs = {start.member.name: (Recorder(), _Speeds()) for start in variation.starts}
        scorers = {start.member.name: Scorer() for start in variation.starts}
        version = self._learning.read_version() if self._learning else None
        for member, route, head_start_m in variation.starts:
            post = self._posts[member]
            driver, callbacks = self._fleet.drivers[post], [*logs[member.name], *self._fleet.callbacks(post)]
            callbacks += [scorers[member.name]] if self._learning else []
            callbacks += [LessonRecorder(settings)] if settings.lessons else []
            folder = store.prepare(jobs[route.id])
            for callback in callbacks:
                callback.set_folder(folder)
            has_cameras = (
                driver.profile.needs_views
                or settings.pictures
                or settings.lessons
                or self._fleet.shows_cameras
            )
            entries.append(EgoSpec(route, driver, callbacks, member.name, head_start_m, has_cameras, version))
        self._channel.begin(variation.seed)
        with _simulator_faults(variation, store):
            outcomes = self._arena.drive_together(entries, variation.seed - settings.seed)
        for outcome in outcomes.values():
            if cause := outcome.route_result.fault or why_void(outcome.staging):
                raise RunError(f"Seed {variation.seed} has no score. {cause}")
        summaries = {}
        for entry in entries:
            job = jobs[entry.route.id]
            summaries[entry.role] = logs[entry.role][0].summary(job, outcomes[entry.role])
            store.commit(job, summaries[entry.role])
        figures = {"seed": variation.seed, "layout": variation.layout}
        figures |= episode_metrics(summaries, [speeds.mps for _, speeds in logs.values()], self._channel.log)
        if self._learning:
            drives = {
                e.role: Drive(
                    e, scorers[e.role].steps, outcomes[e.role], is_success(summaries[e.role]["record"])
                )
                for e in entries
            }
            figures["learnt"] = self._reflect(self._learning, variation, drives, store)
        self._save(episode_dir(store.folder, variation.seed), figures)
        return figures

    def _reflect(
        self, memory: Memory, variation: Variation, drives: dict[str, Drive], store: RunStore
    ) -> Json:
        reviewer = Reviewer(self._arena, drives, variation.seed, store.folder.absolute().name)
        with _simulator_faults(variation, store):
            reviews = {
                member.name: reviewer.review(member.name, self._fleet.policy_runner(self._posts[member]))
                for member, _, _ in variation.starts
                if self._posts[member].settings.memory
            }
        records = [record for review in reviews.values() for record in review.records]
        memory.add(records)
        folder = episode_dir(store.folder, variation.seed)
        folder.mkdir(parents=True, exist_ok=True)
        logs = {name: review.log for name, review in reviews.items()}
        write_json(folder / "reflection.json", {"format_version": TEAM_FORMAT_VERSION, "egos": logs})
        corrected = sum(record.kind != "good" for record in records)
        failed = sum(not tried["passed"] for log in logs.values() for tried in log["corrections"])
        return {"good": len(records) - corrected, "corrected": corrected, "failed_corrections": failed}

    def _save(self, folder: Path, figures: Json) -> None:
        """`episode.json` comes last, and marks the episode as finished."""
        folder.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps(sent.as_line()) + "\n" for sent in self._channel.log)
        write_text(folder / "messages.jsonl", "".join(lines), durable=True)
        write_json(folder / "episode.json", {"format_version": TEAM_FORMAT_VERSION, **figures}, durable=True)


class _Speeds(EpisodeCallback):
    def __init__(self) -> None:
        self.mps: list[float] = []

    def observe(self, record: StepRecord) -> None:
        self.mps.append(record.frame.tick.ego.speed_mps)


@contextmanager
def _simulator_faults(variation: Variation, store: RunStore) -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        raise RunError(
            f"Seed {variation.seed} has no score: {str(error).rstrip('.')}. "
            f"Give the same command with --out {store.folder} to go on."
        ) from error
    except RuntimeError as error:  # The client raises nothing more exact.
        raise RunError(
            f"The simulator failed on seed {variation.seed}: {error}. "
            f"Give the same command with --out {store.folder} to go on."
        ) from error


def _memory(settings: Settings, team: TeamSettings, variations: Sequence[Variation]) -> Memory | None:
    if not settings.memory:
        return None
    if not team.frozen:
        return Memory.begun(settings.memory, team.embedder)
    memory = Memory(settings.memory)
    memory.refuse_leaks(trials((start.route, each.seed) for each in variations for start in each.starts))
    return memory


def _about(memory: Memory, team: TeamSettings) -> Json:
    if not team.frozen:
        memory.read_version()
    return {"frozen": team.frozen, "records": len(memory.records()), "sha256": memory.sha256()}


def _for_suite(settings: Settings, suite: Suite, transport: str) -> Settings:
    in_time = math.ceil(round(suite.file.time_limit_s / settings.decide_every, 6))
    # Background traffic keeps around one ego.
    fixed = {"route_file": suite.route_file, "transport": transport, "traffic": False}
    return settings.model_copy(
        update=fixed | {"max_decisions": min(settings.max_decisions or in_time, in_time)}
    )


def _check(suite: Suite, settings: Settings, team: TeamSettings) -> None:
    if len(settings.servers) > 1:
        raise InputError("--carla names several servers, and a team shares one.")
    check_settings(settings)
    if team.frozen and not settings.memory:
        raise InputError("--frozen needs --memory.")
    if settings.memory and not any(can_talk(member.policy or settings.policy) for member in suite.members):
        raise InputError("No ego's policy can use --memory; vlm and line-of-sight can.")
    for member in suite.members:
        policy = member.policy or settings.policy
        if team.messages and not member.silent and not can_talk(policy):
            raise InputError(
                f"The {policy} policy cannot use messages, and it drives {member.name}. "
                "Use vlm or line-of-sight, or leave out --messages and --loss."
            )


def _joint(profiles: Sequence[PolicyInfo]) -> PolicyInfo:
    """One for the whole team, as `run.json` has room for."""
    keys = sorted({key for each in profiles for key in each.details})
    return PolicyInfo(
        policy=_listed([each.policy for each in profiles]),
        details={key: _listed([p.details[key] for p in profiles if key in p.details]) for key in keys},
        needs_views=any(each.needs_views for each in profiles),
        privileged=tuple(sorted({name for each in profiles for name in each.privileged})),
        caveats=tuple(dict.fromkeys(text for each in profiles for text in each.caveats)),
        sha256={name: digest for each in profiles for name, digest in each.sha256.items()},
        tools=tuple(dict.fromkeys(offer for each in profiles for offer in each.tools)),
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(sorted(set(names)))


def _finished(store: RunStore, jobs: dict[str, Job], variation: Variation) -> Json:
    """The figures of an episode that an earlier command drove to its end; else empty."""
    path = episode_dir(store.folder, variation.seed) / "episode.json"
    if not path.exists() or any(
        jobs[start.route.id].index not in store.finished for start in variation.starts
    ):
        return {}
    figures = parse_json(read_limited(path, "episode"), path)
    try:
        if figures.pop("format_version") == TEAM_FORMAT_VERSION:
            team_metrics([figures])
            return dict(figures)
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{path} is damaged, or of a later format. Delete it to drive that episode again.")
