"""Chooses the policy, and turns its thoughts into timed decisions. Both transports use this."""

import dataclasses
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from driveagent_ros.core import plugins
from driveagent_ros.core.errors import InputError, PolicyError
from driveagent_ros.core.messages import Briefing, Context, Decision, Frame, Thought
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.rig import Picture
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.policies.blind import Blind
from driveagent_ros.policies.cooperative import Cooperative
from driveagent_ros.policies.expert import Expert
from driveagent_ros.policies.line_of_sight import LineOfSight
from driveagent_ros.policies.wayward import Wayward
from driveagent_ros.team.channel import Radio
from driveagent_ros.team.companion import Talker
from driveagent_ros.team.memory import Memory
from driveagent_ros.tools.workshop import Workshop

BUILT_IN: dict[str, type[Policy]] = {
    "vlm": Cooperative,
    "expert": Expert,
    "blind": Blind,
    "wayward": Wayward,
    "line-of-sight": LineOfSight,
}


def policy_class(name: str) -> type[Policy]:
    return BUILT_IN.get(name) or plugins.load("policies", name, tuple(BUILT_IN))


def can_talk(policy: str) -> bool:
    """Whether it can use messages and the shared memory."""
    return issubclass(policy_class(policy), Talker)


class Thinker:
    def __init__(self, settings: PolicySettings, workshop: Workshop, radio: Radio | None = None) -> None:
        kind = policy_class(settings.policy)
        if settings.memory and not can_talk(settings.policy):
            raise InputError(f"The {settings.policy} policy cannot use --memory; vlm and line-of-sight can.")
        memory = Memory(settings.memory) if settings.memory else None
        self._policy = Cooperative(settings, workshop) if kind is Cooperative else kind(settings)
        if isinstance(self._policy, Talker):
            self._policy.radio, self._policy.memory = radio, memory
        self._blank = settings.blank_images
        self.profile = self._policy.profile()
        self.reads_truth = self._policy.needs_truth

    def begin(self, briefing: Briefing) -> None:
        with _blamed():
            self._policy.begin(briefing)

    def remember(self, stamp_ns: int, view: str, picture: Picture) -> None:
        with _blamed():
            self._policy.remember(stamp_ns, view, self._shown(picture))

    def decide(self, frame: Frame) -> Decision:
        started_s = time.perf_counter()
        with _blamed():
            thought = self._policy.decide(self._allowed(frame))
        return Decision(
            episode=frame.tick.episode,
            frame=frame.tick.frame,
            time_s=frame.tick.time_s,
            latency_s=round(time.perf_counter() - started_s, 4),
            **dict(thought),
        )

    def correct(self, frame: Frame, context: Context) -> Thought:
        assert isinstance(self._policy, Talker)
        with _blamed():
            return self._policy.correct(self._allowed(frame), context)

    def _allowed(self, frame: Frame) -> Frame:
        """Pictures rendered for a viewer, and truth read for a tool, are not the policy's to see."""
        views = {
            view: self._shown(picture) for view, picture in frame.views.items() if self.profile.needs_views
        }
        return dataclasses.replace(
            frame, views=views, depths={}, truth=frame.truth if self.reads_truth else None
        )

    def _shown(self, picture: Picture) -> Picture:
        return np.zeros_like(picture) if self._blank else picture


@contextmanager
def _blamed() -> Iterator[None]:
    """So that a policy's bug is not put down to the simulator."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        traceback.print_exc()
        raise PolicyError(
            f"The policy raised {type(error).__name__}: {' '.join(str(error).split())}"
        ) from error
