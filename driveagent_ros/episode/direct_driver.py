"""`--transport direct`: the objects that the nodes wrap, wired together in one process."""

import threading
from concurrent.futures import Future

from driveagent_ros.control.controller import Controller
from driveagent_ros.core.messages import Control, Decision, EpisodeInfo, Frame
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.driver import Driver
from driveagent_ros.policies.runner import PolicyRunner
from driveagent_ros.team.channel import Radio
from driveagent_ros.tools.client import LocalToolClient


class DirectDriver(Driver):
    """A policy and the controller, called in this process."""

    def __init__(self, settings: Settings, radio: Radio | None = None) -> None:
        self._tool_client = LocalToolClient(settings)
        self.policy_runner = PolicyRunner(settings, self._tool_client, radio)
        self._realtime = settings.latency == "realtime"
        self._thinking: Future[Decision] | None = None
        self.profile = self.policy_runner.profile

    def begin(self, briefing: EpisodeInfo) -> None:
        self.close()
        self.policy_runner.begin(briefing)
        self._controller = Controller(briefing)

    def step(self, frame: Frame) -> tuple[Control, Decision | None]:
        self.remember(frame)
        if frame.tick.decision_due:
            self._thinking = Future()
            if self._realtime:
                threading.Thread(target=self._think, args=(frame, self._thinking), daemon=True).start()
            else:
                self._think(frame, self._thinking)
        decision = None
        if self._thinking and self._thinking.done():
            decision, self._thinking = self._thinking.result(), None
            self._controller.accept(decision.plan_message())
        return self._controller.step(frame.tick), decision

    def remember(self, frame: Frame) -> None:
        for view, picture in frame.views.items():
            self.policy_runner.remember(frame.tick.stamp_ns, view, picture)

    def ask(self, frame: Frame) -> Decision:
        self._tool_client.truth, self._tool_client.depths = frame.truth, frame.depths
        return self.policy_runner.decide(frame)

    def late_decision(self) -> Decision | None:
        thinking, self._thinking = self._thinking, None
        return thinking.result() if thinking else None

    def close(self) -> None:
        """Waits for a decision that is still being made, and ends its thread."""
        if self._thinking:
            self._thinking.exception()
            self._thinking = None

    def _think(self, frame: Frame, future: Future[Decision]) -> None:
        try:
            future.set_result(self.ask(frame))
        except BaseException as error:
            future.set_exception(error)
