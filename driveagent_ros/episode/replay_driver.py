"""A driver that repeats recorded decisions, and so needs no model."""

from collections.abc import Mapping

from driveagent_ros.control.controller import Controller
from driveagent_ros.core.messages import Control, Decision, EpisodeInfo, Frame, PolicyInfo
from driveagent_ros.core.rig import DEFAULT_RIG, Rig
from driveagent_ros.episode.driver import Driver
from driveagent_ros.episode.hosted_agent import AgentCrashed


class ReplayDriver(Driver):
    """Gives each recorded decision to the controller, on the frame on which it first arrived."""

    def __init__(
        self,
        decisions: Mapping[int, Decision],
        controls: Mapping[int, Control] = {},
        crash_frame: int | None = None,
        rig: Rig = DEFAULT_RIG,
    ) -> None:
        """Both are by frame. A control takes the controller's place, for a driver that made no plans."""
        self.profile = PolicyInfo(policy="replay", rig=rig)
        self.decisions = dict(decisions)
        self._controls, self._crash_frame = controls, crash_frame

    def begin(self, briefing: EpisodeInfo) -> None:
        self._controller = Controller(briefing)

    def step(self, frame: Frame) -> tuple[Control, Decision | None]:
        tick = frame.tick
        if tick.frame == self._crash_frame:
            raise AgentCrashed("The recorded driver crashed here.")
        if decision := self.decisions.get(tick.frame):
            self._controller.accept(decision.plan_message())
        return self._controls.get(tick.frame) or self._controller.step(tick), decision
