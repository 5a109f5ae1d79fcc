"""Reflection after an episode: each ego's trouble is corrected by its policy, and tried out in a replay."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from driveagent_ros.agent.parser import prose
from driveagent_ros.control.controller import Controller
from driveagent_ros.core.actions import Plan, Speed
from driveagent_ros.core.messages import Control, Decision, EpisodeInfo, Frame, Hindsight, PolicyInfo, Thought
from driveagent_ros.episode.ego_session import EgoSpec
from driveagent_ros.episode.interfaces import Driver, EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.episode.loop import Arena
from driveagent_ros.policies.runner import PolicyRunner
from driveagent_ros.team import reflection
from driveagent_ros.team.experience import Experience, Origin, trial_of
from driveagent_ros.team.reflection import Scored, Trouble
from driveagent_ros.team.time_to_collision import Track

MAX_PLANNING_CHARACTERS = 600


class Scorer(EpisodeCallback):
    """It reads simulator truth, which reaches the memory as scores alone."""

    def begin(self, briefing: EpisodeInfo) -> None:
        self.steps: list[Scored] = []
        self._track = Track(briefing.route)

    def wants_truth(self, frame: int) -> bool:
        return True

    def observe(self, record: StepRecord) -> None:
        if record.decision and record.frame.truth:
            decision = record.decision.model_copy(update={"tool_calls": ()})  # Their pictures are large.
            self.steps.append(reflection.score(decision, record.frame.truth, self._track))


class Drive(NamedTuple):
    """One ego's part in the episode under review."""

    entry: EgoSpec
    steps: Sequence[Scored]
    outcome: EpisodeResult
    is_success: bool


class Review(NamedTuple):
    records: list[Experience]
    log: dict[str, Any]


class Reviewer:
    def __init__(self, arena: Arena, drives: Mapping[str, Drive], seed: int, run: str) -> None:
        self._arena, self._drives, self._seed, self._run = arena, drives, seed, run

    def review(self, role: str, policy_runner: PolicyRunner) -> Review:
        """Every step of a good drive is kept. Of any other, only a correction that has passed."""
        drive = self._drives[role]
        trouble = reflection.find_trouble(drive.steps, drive.outcome.incidents)
        scores = [[step.decision.time_s, step.safety, step.efficiency] for step in drive.steps]
        log: dict[str, Any] = {"steps": scores, "trouble": trouble and trouble._asdict(), "corrections": []}
        if trouble is None:
            good = [step for step in drive.steps if drive.is_success and step.decision.plan]
            return Review(
                [self._record(role, policy_runner, s.decision, s.decision, s[1:]) for s in good], log
            )
        for blamed, thought, passed in self._corrections(role, policy_runner, trouble):
            log["corrections"].append({"time_s": blamed.time_s, "plan": thought.plan, "passed": bool(passed)})
            if passed:
                return Review([self._record(role, policy_runner, blamed, thought, passed, trouble)], log)
        return Review([], log)

    def _corrections(
        self, role: str, policy_runner: PolicyRunner, trouble: Trouble
    ) -> Iterator[tuple[Decision, Thought, tuple[float, float] | None]]:
        steps = self._drives[role].steps
        for blamed in reflection.suspects(steps, trouble):
            assert blamed.plan
            failed: list[Plan] = [blamed.plan]
            while len(failed) < len(Speed):
                hindsight = Hindsight(trouble=trouble.words, unsafe=trouble.kind == "safety", failed=failed)
                second = _SecondChance(_plans(steps), policy_runner, blamed, hindsight)
                after, outcome = self._replay(role, second, reflection.trial_end_s(blamed, trouble))
                if not (second.thought and second.thought.plan) or second.thought.plan in failed:
                    break
                was, now = ([s for s in each if s.decision.frame > blamed.frame] for each in (steps, after))
                yield blamed, second.thought, reflection.judge(trouble, was, now, outcome.incidents)
                failed.append(second.thought.plan)

    def _replay(self, role: str, second: "_SecondChance", end_s: float) -> tuple[list[Scored], EpisodeResult]:
        """From the start. The other egos repeat their plans, and so do not react to the correction."""
        arena, scorer, entries = self._arena, Scorer(), []
        for name, drive in self._drives.items():
            parts: dict[str, Any] = {
                "driver": _StandIn(_plans(drive.steps)),
                "watchers": (),
                "has_cameras": False,
            }
            if name == role:
                parts = {"driver": second, "watchers": (scorer, second), "has_cameras": second.needs_views}
            entries.append(replace(drive.entry, **parts))
        decisions = math.ceil(round(end_s / arena.settings.decide_every, 6))
        shortened = arena.with_settings(max_decisions=decisions, pictures=False)
        outcome = shortened.drive_together(entries, self._seed - arena.settings.seed)[role]
        return scorer.steps, outcome

    def _record(
        self,
        role: str,
        policy_runner: PolicyRunner,
        made: Decision,
        kept: Thought,
        scores: Sequence[float],
        trouble: Trouble | None = None,
    ) -> Experience:
        assert made.context and kept.plan
        route = self._drives[role].entry.route
        return Experience(
            scene=made.context.scene,
            kind=trouble.kind if trouble else "good",
            planning=prose(kept.text)[:MAX_PLANNING_CHARACTERS],
            plan=kept.plan,
            failed_plan=made.plan if trouble else None,
            trouble=trouble.words if trouble else None,
            safety=scores[0],
            efficiency=scores[1],
            origin=Origin(
                trial=trial_of(route.town, route.keypoints_m, self._seed),
                run=self._run,
                route=route.id,
                seed=self._seed,
                ego=role,
                time_s=made.time_s,
                policy=policy_runner.profile.details.get("model", policy_runner.profile.policy),
            ),
        )


def _plans(steps: Sequence[Scored]) -> dict[int, Plan | None]:
    return {step.decision.frame: step.decision.plan for step in steps}


class _StandIn(Driver):
    """Repeats an ego's plans."""

    profile = PolicyInfo(policy="replay")

    def __init__(self, plans: Mapping[int, Plan | None]) -> None:
        self._plans = plans

    def begin(self, briefing: EpisodeInfo) -> None:
        self._controller = Controller(briefing)

    def step(self, frame: Frame) -> tuple[Control, Decision | None]:
        tick, decision = frame.tick, None
        if tick.decision_due:
            plan = self._plans.get(tick.frame)
            decision = Decision(episode=tick.episode, frame=tick.frame, time_s=tick.time_s, plan=plan)
            # With no plan for this frame, the last one stays in force.
            if tick.frame in self._plans:
                self._controller.accept(decision.plan_message())
        return self._controller.step(tick), decision


class _SecondChance(_StandIn, EpisodeCallback):
    """At the blamed decision the policy is asked again, and what it answers is driven to the end."""

    def __init__(
        self,
        plans: Mapping[int, Plan | None],
        policy_runner: PolicyRunner,
        blamed: Decision,
        hindsight: Hindsight,
    ) -> None:
        super().__init__({frame: plan for frame, plan in plans.items() if frame < blamed.frame})
        assert blamed.context
        self._policy_runner, self._frame = policy_runner, blamed.frame
        self._context = blamed.context.model_copy(update={"hindsight": hindsight})
        self.needs_views = policy_runner.profile.needs_views
        self.thought: Thought | None = None

    def wants_views(self, frame: int) -> bool:
        return self.needs_views and frame == self._frame

    def step(self, frame: Frame) -> tuple[Control, Decision | None]:
        if frame.tick.frame == self._frame and (frame.views or not self.needs_views):
            self.thought = self._policy_runner.correct(frame, self._context)
            self._plans = {self._frame: self.thought.plan}
        return super().step(frame)
