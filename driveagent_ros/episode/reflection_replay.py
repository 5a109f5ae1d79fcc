"""Reflection after an episode: the policy corrects its bad decision, and a replay tests the correction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from driveagent_ros.agent.parser import prose
from driveagent_ros.core.actions import Plan, Speed
from driveagent_ros.core.messages import Control, Decision, EpisodeInfo, Frame, Thought
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.team_context import Hindsight
from driveagent_ros.episode.callback import EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.episode.ego_session import DrivenEgo
from driveagent_ros.episode.job import EgoSpec
from driveagent_ros.episode.replay_driver import ReplayDriver
from driveagent_ros.episode.runner import EpisodeRunner
from driveagent_ros.policies.runner import PolicyRunner
from driveagent_ros.team import reflection
from driveagent_ros.team.experience import Experience, Origin, trial_of
from driveagent_ros.team.reflection import ScoredDecision, Trouble
from driveagent_ros.team.time_to_collision import RouteProgress

MAX_PLANNING_CHARACTERS = 600


class StepScorer(EpisodeCallback):
    """Scores each decision. It reads simulator truth, which reaches the memory as scores alone."""

    def begin(self, briefing: EpisodeInfo) -> None:
        self.steps: list[ScoredDecision] = []
        self._track = RouteProgress(briefing.route)

    def wants_truth(self, frame: int) -> bool:
        return True

    def observe(self, record: StepRecord) -> None:
        if record.decision and record.frame.truth and not record.decision.failure:
            decision = record.decision.model_copy(update={"tool_calls": ()})  # Their images are large.
            self.steps.append(reflection.score(decision, record.frame.truth, self._track))


class ReviewedDrive(NamedTuple):
    """One ego's part in the episode under review."""

    spec: EgoSpec
    steps: Sequence[ScoredDecision]
    result: EpisodeResult
    is_success: bool


class Review(NamedTuple):
    records: list[Experience]
    log: dict[str, Any]


class Reviewer:
    """Reflects on one episode, an ego at a time."""

    def __init__(
        self,
        runner: EpisodeRunner,
        settings: Settings,
        drives: Mapping[str, ReviewedDrive],
        seed: int,
        run: str,
    ) -> None:
        self._runner, self._settings, self._drives, self._seed, self._run = (
            runner,
            settings,
            drives,
            seed,
            run,
        )

    def review(self, role: str, policy_runner: PolicyRunner) -> Review:
        """Returns the experience to store: every step of a good drive, or a correction that has passed."""
        drive = self._drives[role]
        trouble = reflection.find_trouble(drive.steps, drive.result.incidents)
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
                driver = CorrectionDriver(steps, policy_runner, blamed, hindsight)
                after, result = self._replay(role, driver, reflection.trial_end_s(blamed, trouble))
                if not (driver.thought and driver.thought.plan) or driver.thought.plan in failed:
                    break
                was, now = ([s for s in each if s.decision.frame > blamed.frame] for each in (steps, after))
                yield blamed, driver.thought, reflection.judge(trouble, was, now, result.incidents)
                failed.append(driver.thought.plan)

    def _replay(
        self, role: str, driver: "CorrectionDriver", end_s: float
    ) -> tuple[list[ScoredDecision], EpisodeResult]:
        """Drives the episode again from its start. The other egos repeat their plans, and do not react."""
        scorer = StepScorer()
        specs = {name: replace(drive.spec, time_limit_s=end_s) for name, drive in self._drives.items()}
        egos = [
            DrivenEgo(specs[name], driver, (scorer, driver), driver.needs_views)
            if name == role
            else DrivenEgo(specs[name], _OpenEndedReplay(_decisions(drive.steps)), has_cameras=False)
            for name, drive in self._drives.items()
        ]
        settings = self._settings.model_copy(update={"max_decisions": None, "pictures": False})
        result = self._runner.run(egos, settings, self._seed - self._settings.seed)[role]
        return scorer.steps, result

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
        route = self._drives[role].spec.route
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


def _decisions(steps: Sequence[ScoredDecision]) -> dict[int, Decision]:
    return {step.decision.frame: step.decision for step in steps}


class _OpenEndedReplay(ReplayDriver):
    """A replay driver that keeps its last plan in force when the recorded decisions end."""

    def step(self, frame: Frame) -> tuple[Control, Decision | None]:
        tick, (control, decision) = frame.tick, super().step(frame)
        if tick.decision_due and not decision:
            decision = Decision(episode=tick.episode, frame=tick.frame, time_s=tick.time_s, plan=None)
        return control, decision


class CorrectionDriver(_OpenEndedReplay, EpisodeCallback):
    """A replay driver that asks the policy again at the blamed decision, and drives its answer."""

    def __init__(
        self,
        steps: Sequence[ScoredDecision],
        policy_runner: PolicyRunner,
        blamed: Decision,
        hindsight: Hindsight,
    ) -> None:
        super().__init__(
            {frame: each for frame, each in _decisions(steps).items() if frame < blamed.frame},
            rig=policy_runner.profile.rig,
        )
        assert blamed.context
        self._policy_runner, self._blamed = policy_runner, blamed
        self._context = blamed.context.model_copy(update={"hindsight": hindsight})
        self.needs_views = policy_runner.profile.needs_views
        self.thought: Thought | None = None

    def will_want_views(self) -> bool:
        return self.needs_views

    def wants_views(self, frame: int) -> bool:
        return self.needs_views and frame == self._blamed.frame

    def step(self, frame: Frame) -> tuple[Control, Decision | None]:
        if frame.tick.frame == self._blamed.frame and (frame.views or not self.needs_views):
            self.thought = self._policy_runner.correct(frame, self._context)
            self.decisions[self._blamed.frame] = self._blamed.model_copy(update={"plan": self.thought.plan})
        return super().step(frame)
