"""Loads the policy that the settings name, and turns its answers into timed decisions."""

import dataclasses
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from driveagent_ros.core import plugins
from driveagent_ros.core.credentials import redact
from driveagent_ros.core.data_files import DataFileTracker
from driveagent_ros.core.errors import InputError, ServerError, describe, is_fault
from driveagent_ros.core.extras import require_extra
from driveagent_ros.core.messages import Decision, EpisodeInfo, Failure, Frame, PolicyInfo, Thought
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.rig import Camera, RgbImage
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.core.team_context import Context
from driveagent_ros.policies.arguments import keyword_arguments
from driveagent_ros.policies.blind import Blind
from driveagent_ros.policies.digests import plugin_digests, weight_digests
from driveagent_ros.policies.expert.line_of_sight import LineOfSight
from driveagent_ros.policies.expert.noisy import NoisyExpert
from driveagent_ros.policies.expert.policy import Expert
from driveagent_ros.policies.plan_to_trajectory import PlanToTrajectory
from driveagent_ros.policies.rig_choice import with_rig
from driveagent_ros.policies.state_noise import with_state_noise
from driveagent_ros.policies.vlm import VlmPolicy
from driveagent_ros.team.channel import Radio
from driveagent_ros.team.companion import Talker
from driveagent_ros.team.memory import Memory
from driveagent_ros.tools.client import ToolClient

BUILT_IN: dict[str, type[Policy]] = {
    "vlm": VlmPolicy,
    "expert": Expert,
    "blind": Blind,
    "wayward": NoisyExpert,
    "line-of-sight": LineOfSight,
}


def policy_class(name: str) -> type[Policy]:
    if name.startswith("grpc://"):
        require_extra("grpc", "--policy grpc://")
        from driveagent_ros.policies.egodriver import EgodriverPolicy

        return EgodriverPolicy
    kind = BUILT_IN.get(name) or plugins.load("policies", name, tuple(BUILT_IN))
    if not (isinstance(kind, type) and issubclass(kind, Policy)):
        raise InputError(f"The plug-in {name!r} is not a class derived from Policy.")
    return kind


def can_talk(policy: str) -> bool:
    """Whether it can use messages and the shared memory."""
    return issubclass(policy_class(policy), Talker)


class PolicyRunner:
    """Runs a policy for either transport. An exception from it becomes the `failure` of a decision."""

    def __init__(self, settings: PolicySettings, tool_client: ToolClient, radio: Radio | None = None) -> None:
        code = plugin_digests(settings)
        self._data_files = DataFileTracker()
        self._tracking: Callable[[], AbstractContextManager[None]] = (
            self._data_files.tracking if code else nullcontext
        )
        try:
            with self._tracking():
                self._policy = _make_policy(settings, tool_client, radio)
                profile = with_rig(self._policy.profile(), self._policy, settings)
        except (InputError, ServerError):
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"The {settings.policy} policy cannot be set up: {describe(error)}.") from error
        digests = (
            profile.sha256
            | code
            | self._data_files.take_changes()
            | weight_digests(settings, profile.details)
        )
        self.profile: PolicyInfo = profile.model_copy(update={"sha256": digests})
        self.reads_truth = self._policy.needs_truth
        self._blank = settings.blank_images
        self._wants_trajectories = settings.output == "trajectory"
        self._to_trajectory: PlanToTrajectory | None = None
        self._has_begun = False
        self._briefing: EpisodeInfo | None = None
        self._failure: Failure | None = None

    def begin(self, briefing: EpisodeInfo) -> None:
        self._has_begun, self._failure, self._briefing = False, None, briefing
        self._to_trajectory = PlanToTrajectory(briefing) if self._wants_trajectories else None
        try:
            with self._tracking():
                self._policy.begin(briefing)
        except (Exception, SystemExit) as error:
            self._failure = _failure(error)
        self._has_begun = True

    def remember(self, stamp_ns: int, view: str, picture: RgbImage) -> None:
        if self._has_begun and not self._failure and view in self.profile.views:
            try:
                self._policy.remember(stamp_ns, view, self._shown(picture))
            except (Exception, SystemExit) as error:
                self._failure = _failure(error)

    def decide(self, frame: Frame) -> Decision:
        started_s = time.perf_counter()
        # What was raised since the last decision is this one's failure.
        failure, self._failure = self._failure, None
        if self._to_trajectory:
            frame = self._to_trajectory.with_manoeuvre(frame)
        if not failure:
            try:
                with self._tracking():
                    thought = self._policy.decide(with_state_noise(self._allowed(frame), self._briefing))
                failure = _wrong_answer(thought)
            except (Exception, SystemExit) as error:
                failure = _failure(error)
        if failure:
            thought = Thought(plan=None, problem=failure.message.rstrip("."))
        fields = {name: getattr(thought, name) for name in Thought.model_fields}
        if self._to_trajectory and thought.plan:
            fields |= {"plan": None, "trajectory": self._to_trajectory.convert(thought.plan, frame.tick.ego)}
        if not (thought.has_plan or thought.problem):
            fields["problem"] = "the policy gave no plan"
        return Decision(
            episode=frame.tick.episode,
            frame=frame.tick.frame,
            time_s=frame.tick.time_s,
            latency_s=round(max(time.perf_counter() - started_s - thought.retry_s, 0.0), 4),
            failure=failure,
            data_files=self._data_files.take_changes(),
            **fields,
        )

    def correct(self, frame: Frame, context: Context) -> Thought:
        assert isinstance(self._policy, Talker)
        return self._policy.correct(self._allowed(frame), context)

    def _allowed(self, frame: Frame) -> Frame:
        """The frame without what the policy did not ask for: a viewer's images, or a tool's ground truth."""
        ids = self.profile.sensor_ids
        return dataclasses.replace(
            frame,
            views={name: self._shown(frame.views[name]) for name in ids if name in frame.views},
            sensors={
                name: self._measured(name, frame.sensors[name]) for name in ids if name in frame.sensors
            },
            depths={},
            truth=frame.truth if self.reads_truth else None,
        )

    def _measured(self, sensor_id: str, data: np.ndarray) -> np.ndarray:
        """A copy, since a policy may change it before the logs draw it."""
        is_image = isinstance(self.profile.rig.sensors[sensor_id], Camera)
        return np.zeros_like(data) if self._blank and is_image else data.copy()

    def _shown(self, picture: RgbImage) -> RgbImage:
        return np.zeros_like(picture) if self._blank else picture


def _make_policy(settings: PolicySettings, tool_client: ToolClient, radio: Radio | None) -> Policy:
    kind = policy_class(settings.policy)
    if settings.memory and not can_talk(settings.policy):
        raise InputError(f"The {settings.policy} policy cannot use --memory; vlm and line-of-sight can.")
    if settings.memory and settings.output == "trajectory":
        raise InputError(
            "The shared memory holds meta-actions, so --memory cannot go with --output trajectory."
        )
    memory = Memory(settings.memory) if settings.memory else None
    if kind is VlmPolicy and settings.policy_arg:
        raise InputError("The vlm policy takes no --policy-arg. Its settings are flags of their own.")
    arguments = (
        {} if kind is VlmPolicy else keyword_arguments(kind, settings.policy_arguments, settings.policy)
    )
    policy = VlmPolicy(settings, tool_client) if kind is VlmPolicy else kind(settings, **arguments)
    if isinstance(policy, Talker):
        policy.radio, policy.memory = radio, memory
    return policy


def _wrong_answer(answer: object) -> Failure | None:
    if isinstance(answer, Thought):
        return None
    what = "None" if answer is None else f"a {type(answer).__name__}"
    hint = (
        "Is a return statement missing?"
        if answer is None
        else "Return Thought(plan=...) or Thought(trajectory=...)."
    )
    return Failure(message=f"The policy's decide() returned {what}, not a Thought. {hint}", is_fault=False)


def _failure(error: BaseException) -> Failure:
    if isinstance(error, InputError):
        raise error
    if isinstance(error, ServerError):
        return Failure(message=redact(str(error)), is_fault=True)
    trace = redact("".join(traceback.format_exception(error))).encode(errors="replace").decode()
    message = f"The policy raised {describe(error)}.".encode(errors="replace").decode()
    return Failure(message=message, is_fault=is_fault(error), traceback=trace)
