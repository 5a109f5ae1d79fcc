"""The controller node: ticks and plans in, controls out."""

from driveagent_ros.control.controller import Controller
from driveagent_ros.core.messages import Briefing, Control, PlanMessage, Tick
from driveagent_ros.nodes import topics
from driveagent_ros.nodes.base import RecordNode


class ControllerNode(RecordNode):
    def __init__(self) -> None:
        super().__init__("controller")
        self._episode: str | None = None
        self._tick: Tick | None = None
        self._early: PlanMessage | None = None
        self._answer: Control | None = None
        self._send = self.sender(topics.CONTROL)
        self.listen(Briefing, topics.BRIEFING, self._on_briefing, topics.LATCHED)
        self.listen(PlanMessage, topics.PLAN, self._on_plan)
        self.listen(Tick, topics.TICK, self._on_tick)

    def _on_briefing(self, briefing: Briefing) -> None:
        if briefing.episode != self._episode:
            self._episode, self._controller, self._answer = briefing.episode, Controller(briefing), None
            if self._early and self._early.episode == briefing.episode:
                self._controller.accept(self._early)
            self._drive()

    def _on_plan(self, message: PlanMessage) -> None:
        if message.episode != self._episode:
            self._early = message
            if self._tick and message.episode != self._tick.episode:
                self.warn(
                    f"Ignored a plan for another episode: {message.episode!r}, not {self._tick.episode!r}."
                )
        else:
            self._controller.accept(message)
            self._drive()

    def _on_tick(self, tick: Tick) -> None:
        self._tick = tick
        if self._answer and self._answer.key == tick.key:
            self._send(self._answer)
        self._drive()

    def _drive(self) -> None:
        tick = self._tick
        if tick is None or tick.episode != self._episode or self._controller.awaits_plan(tick):
            return
        if self._answer is None or tick.frame > self._answer.frame:
            self._answer = self._controller.step(tick)
            self._send(self._answer)
            if self._answer.fallback:
                self.warn(f"Braking: {self._answer.fallback}.")
