"""Chooses the policy, and turns its thoughts into timed decisions. Both transports use this."""

import dataclasses
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from driveagent_ros.agent.agent import Agent
from driveagent_ros.core import plugins
from driveagent_ros.core.errors import InputError, PolicyError
from driveagent_ros.core.messages import Briefing, Decision, Frame
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.rig import Picture
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.policies.blind import Blind
from driveagent_ros.policies.expert import Expert
from driveagent_ros.policies.line_of_sight import LineOfSight
from driveagent_ros.policies.wayward import Wayward
from driveagent_ros.team.channel import Radio
from driveagent_ros.team.teammate import Talker
from driveagent_ros.tools.workshop import Workshop

BUILT_IN: dict[str, type[Policy]] = {
    "vlm": Agent,
    "expert": Expert,
    "blind": Blind,
    "wayward": Wayward,
    "line-of-sight": LineOfSight,
}


def policy_class(name: str) -> type[Policy]:
    return BUILT_IN.get(name) or plugins.load("policies", name, tuple(BUILT_IN))


class Thinker:
    def __init__(self, settings: PolicySettings, workshop: Workshop, radio: Radio | None = None) -> None:
        kind = policy_class(settings.policy)
        self._policy = Agent(settings, workshop) if kind is Agent else kind(settings)
        if isinstance(self._policy, Talker):
            self._policy.radio = radio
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
        # Pictures rendered for a viewer, and truth read for a tool, are not the policy's to see.
        views = {
            view: self._shown(picture) for view, picture in frame.views.items() if self.profile.needs_views
        }
        truth = frame.truth if self.reads_truth else None
        with _blamed():
            thought = self._policy.decide(dataclasses.replace(frame, views=views, depths={}, truth=truth))
        return Decision(
            episode=frame.tick.episode,
            frame=frame.tick.frame,
            time_s=frame.tick.time_s,
            latency_s=round(time.perf_counter() - started_s, 4),
            **dict(thought),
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
