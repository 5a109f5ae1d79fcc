"""The controller node, which subscribes to ticks and plans, and publishes controls."""

from collections import deque

from driveagent_ros.control.controller import Controller
from driveagent_ros.core.messages import Control, EpisodeInfo, PlanMessage, Tick
from driveagent_ros.nodes import topics
from driveagent_ros.nodes.base import RecordNode

HISTORY_LENGTH = 16


class ControllerNode(RecordNode):
    def __init__(self) -> None:
        super().__init__("controller")
        self.declare_ego()
        self._episode: str | None = None
        self._tick: Tick | None = None
        # A plan can come before its tick, and in real time after the next one.
        self._plans: deque[PlanMessage] = deque(maxlen=HISTORY_LENGTH)
        self._decision_keys: deque[tuple[str, int]] = deque(maxlen=HISTORY_LENGTH)
        self._control: Control | None = None
        self._send = self.sender(topics.CONTROL, topics.LATCHED_STREAM)
        self.listen(EpisodeInfo, topics.BRIEFING, self._on_episode_info, topics.LATCHED)
        self.listen(PlanMessage, topics.PLAN, self._on_plan)
        self.listen(Tick, topics.TICK, self._on_tick)

    def _on_episode_info(self, episode_info: EpisodeInfo) -> None:
        if episode_info.episode != self._episode:
            self._episode, self._controller, self._control = (
                episode_info.episode,
                Controller(episode_info),
                None,
            )
            self._drive()

    def _on_plan(self, message: PlanMessage) -> None:
        self._plans.append(message)
        self._drive()

    def _on_tick(self, tick: Tick) -> None:
        self._tick = tick
        if tick.decision_due and tick.key not in self._decision_keys:
            self._decision_keys.append(tick.key)
        if self._control and self._control.key == tick.key:
            self._send(self._control)
        self._drive()

    def _drive(self) -> None:
        tick = self._tick
        if tick is None or tick.episode != self._episode:
            return
        # The bridge warns of the others.
        for message in self._plans:
            if message.episode == self._episode and message.key in self._decision_keys:
                self._controller.accept(message)
        if (self._control is None or tick.frame > self._control.frame) and not self._controller.awaits_plan(
            tick
        ):
            self._control = self._controller.step(tick).model_copy(update={"sender": self.instance})
            self._send(self._control)
            if self._control.fallback:
                self.warn(f"Braking: {self._control.fallback}.")
