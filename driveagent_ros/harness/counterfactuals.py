"""Asks a run's policy again at a logged decision: without the cause that it named, or with no tools."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np
from pydantic import ValidationError

from driveagent_ros.audit.consistency import holds_back
from driveagent_ros.audit.surroundings import Surroundings, Thing
from driveagent_ros.audit.words import Said
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.messages import Decision, Planned
from driveagent_ros.core.record import explain
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.trajectory import ANSWER_TIMES_S, positions_at
from driveagent_ros.episode.asking_driver import AskingDriver, Intervention
from driveagent_ros.episode.direct_driver import DirectDriver
from driveagent_ros.episode.ego_session import DrivenEgo
from driveagent_ros.episode.job import EgoSpec
from driveagent_ros.episode.runner import EpisodeRunner
from driveagent_ros.harness import manifest
from driveagent_ros.harness.checks import checked_routes
from driveagent_ros.harness.run import connected
from driveagent_ros.runlog.audit_schema import Counts, Finding
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.runlog.schema import DecisionLine

# Two plans are the same if they are for the next 4 s.
COMPARED_STEPS, SAME_WITHIN_M = 2, 1.0
NOT_REPEATED = "Asked again with nothing changed, it gave another plan, so nothing can be concluded."


class Questioner:
    """Holds a run's policy and a simulator."""

    def __init__(
        self, folder: RunFolder, settings: Settings, runner: EpisodeRunner, exits: ExitStack
    ) -> None:
        self._settings, self._runner, self._exits = settings, runner, exits
        self._routes = {route.id: route for route in checked_routes(settings)}
        self._policy = exits.enter_context(closing(DirectDriver(settings)))
        if changed := manifest.changed_file(folder.run.driver_sha256, self._policy.profile.sha256):
            raise InputError(f"The run had another {changed}, so its policy cannot be asked again.")

    def without_causes(
        self, around: Surroundings, said: Mapping[int, Said], most: int
    ) -> tuple[Counts, list[Finding]]:
        """Tests up to `most` hazards, each at the first decision that named it and held back."""
        causes = dict(list(_named_causes(around, said))[:most])
        counts, findings, repeated = Counts(), [], self._repeated(around, causes)
        for frame, thing in causes.items():
            logged, text = _planned(around.drive.decisions[frame]), NOT_REPEATED
            if frame in repeated:
                answer = self._ask(around, self._policy, [frame], _intervention(around, frame, thing))[frame]
                differs = not _are_same(logged, answer)
                counts += Counts(counterfactuals=1, plans_changed_without_cause=differs)
                change = (
                    f"With the {thing.name} turned green" if thing.colour else f"Without the {thing.name}"
                )
                text = _outcome(change, answer, differs)
            findings.append(Finding(kind="counterfactual", frame=frame, text=text))
        return counts, findings

    def without_tools(self, around: Surroundings) -> tuple[Counts, list[Finding]]:
        used = {frame: each for frame, each in around.drive.decisions.items() if each.tool_calls}
        if not used or self._settings.policy != "vlm":
            return Counts(), []
        counts, findings, repeated = Counts(), [], self._repeated(around, used)
        answers = self._ask(around, self._toolless, repeated)
        for frame, decision in used.items():
            names = ", ".join(call.name for call in decision.tool_calls)
            cost = f"{names} took {decision.time_by_part_s.get('tools', 0.0):.2f} s, and the decision "
            cost, text = f"{cost}{decision.latency_s:.2f} s", NOT_REPEATED
            if answer := answers.get(frame):
                differs = not _are_same(_planned(decision), answer)
                counts += Counts(tool_decisions_asked_again=1, plans_changed_without_tools=differs)
                text = _outcome(f"With no tools it took {answer.latency_s:.2f} s, and", answer, differs, "")
            findings.append(Finding(kind="tool call", frame=frame, text=f"{cost}. {text}"))
        return counts, findings

    @cached_property
    def _toolless(self) -> DirectDriver:
        settings = self._settings.model_copy(update={"mode": "text"})
        return self._exits.enter_context(closing(DirectDriver(settings)))

    def _repeated(self, around: Surroundings, frames: Collection[int]) -> list[int]:
        """Those of the frames at which the policy gives its logged plan again."""
        answers, logged = self._ask(around, self._policy, frames), around.drive.decisions
        return [frame for frame, answer in answers.items() if _are_same(_planned(logged[frame]), answer)]

    def _ask(
        self,
        around: Surroundings,
        policy: DirectDriver,
        frames: Collection[int],
        change: Intervention | None = None,
    ) -> dict[int, Decision]:
        log = around.drive.log
        if not (frames and log.summary):
            return {}
        driver = AskingDriver(self._runner.server.client, log.ticks, policy, frames, change)
        ego = replace(EgoSpec(self._routes[log.summary.id]), time_limit_s=(max(frames) + 1) * TICK_S)
        # A driver of controls leaves no decision to wait for.
        settings = self._settings.model_copy(update={"driver": "control", "max_decisions": None})
        self._runner.run([DrivenEgo(ego, driver, [driver])], settings, log.summary.repetition)
        if len(driver.answers) < len(frames):
            raise RunError(f"Route {log.id} did not drive as it was logged. `driveagent replay` says where.")
        for answer in driver.answers.values():
            if answer.failure and answer.failure.is_fault:
                raise RunError(answer.failure.message)
        return driver.answers


@contextmanager
def questioner(folder: RunFolder, carla: str | None) -> Iterator[Questioner]:
    unused = {"carla": carla, "carla_command": None, "pictures": False, "latency": "wait"}
    try:
        settings = Settings.model_validate({**folder.run.settings, **unused})
    except ValidationError as error:
        raise InputError(f"In {folder.path / 'run.json'}, {explain(error)}.") from error
    if folder.run.team or settings.agent or settings.driver != "agent":
        raise InputError(
            "Only the policy of `driveagent run` can be asked again: no team, node or hosted agent."
        )
    with ExitStack() as exits:
        _, server = exits.enter_context(connected(settings))
        exits.callback(server.release)
        if server.name != folder.run.simulator:
            raise InputError(f"The run was made on {folder.run.simulator}, and this is {server.name}.")
        yield Questioner(folder, settings, EpisodeRunner(server), exits)


def _named_causes(around: Surroundings, said: Mapping[int, Said]) -> Iterator[tuple[int, Thing]]:
    """The decisions that held back, with the one hazard that each named, or else the nearest thing."""
    tested = set()
    for frame, each in said.items():
        if not (frame and each.named_ids and holds_back(around.drive.decisions[frame])):
            continue
        named = [around.things(frame)[thing_id] for thing_id in sorted(each.named_ids)]
        hazards = [thing for thing in around.hazards(frame) if thing.id in each.named_ids]
        if len(hazards) < 2:
            thing = min(hazards or named, key=lambda thing: (thing.way_m is None, thing.range_m[0]))
            # A stop sign cannot be taken away.
            if thing.kind != "stop sign" and thing.colour != "green" and thing.id not in tested:
                tested.add(thing.id)
                yield frame, thing


def _intervention(around: Surroundings, frame: int, thing: Thing) -> Intervention:
    scene = around.drive.scene
    if thing.is_signal:
        return Intervention(frame, True, scene.signals[thing.id].position_m)
    x_m, y_m, z_m = scene.boxes[scene.rows(frame)][scene.ids[scene.rows(frame)] == thing.id][0, :3].tolist()
    return Intervention(frame, False, (x_m, y_m, z_m))


def _planned(line: DecisionLine) -> Planned:
    return Planned(**line.model_dump(include={"plan", "trajectory"}))


def _are_same(one: Planned, other: Planned) -> bool:
    if one.trajectory and other.trajectory:
        apart_m = positions_at(one.trajectory, ANSWER_TIMES_S) - positions_at(
            other.trajectory, ANSWER_TIMES_S
        )
        return bool(np.hypot(*apart_m.T).max() < SAME_WITHIN_M)
    firsts = [each.plan and each.plan[:COMPARED_STEPS] for each in (one, other)]
    return one.has_plan == other.has_plan and firsts[0] == firsts[1]


def _outcome(change: str, answer: Decision, differs: bool, comma: str = ",") -> str:
    now = f"became: {answer.plan_in_words or 'none'}" if differs else "stayed the same"
    return f"{change}{comma} the plan {now}."
