"""The agent node: pictures and ticks in, plans and reasoning out."""

import queue
from collections import defaultdict, deque
from functools import partial

from sensor_msgs.msg import Image
from std_msgs.msg import String

from driveagent_ros.core.messages import Briefing, Decision, Frame, Tick, Truth
from driveagent_ros.core.rig import VIEWS, Picture
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.nodes import convert, topics
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.remote_tools import RemoteWorkshop
from driveagent_ros.policies.thinker import Thinker

WITHOUT_PICTURES = {"tool_calls": {"__all__": {"picture_png"}}}
# In real time, later pictures can overtake the tick that asks for a decision.
RECENT_PICTURES = 3


class AgentNode(RecordNode):
    """The policy loads and thinks on a thread of its own, so that pictures and tool replies keep coming."""

    def __init__(self) -> None:
        super().__init__("agent")
        self._settings = self.declare_settings(PolicySettings)
        self._workshop = RemoteWorkshop(self, self._settings.tool_timeout_s)
        self._jobs: queue.SimpleQueue[tuple[Briefing, Frame]] = queue.SimpleQueue()
        self._briefing: Briefing | None = None
        self._tick: Tick | None = None
        self._truth: Truth | None = None
        self._recent: dict[str, deque[tuple[int, Picture]]] = defaultdict(
            lambda: deque(maxlen=RECENT_PICTURES)
        )
        self._taken: tuple[str, int] | None = None
        self._decision: Decision | None = None
        self._send_profile = self.sender(topics.PROFILE, topics.LATCHED)
        self._send_plan = self.sender(topics.PLAN)
        self._send_decision = self.sender(topics.DECISION)
        self._reasoning = self.create_publisher(String, topics.REASONING, topics.STREAM)
        self._loaded = self.create_guard_condition(self._subscribe)
        self.in_background(self._think)

    def _subscribe(self) -> None:
        profile = self._thinker.profile
        self.listen(Briefing, topics.BRIEFING, self._on_briefing, topics.LATCHED)
        self.listen(Tick, topics.TICK, self._on_tick)
        if self._thinker.reads_truth:
            self.listen(Truth, topics.TRUTH, self._on_truth, topics.LATCHED)
        for view in VIEWS if profile.needs_views else ():
            self.create_subscription(
                Image, topics.image(view), partial(self._on_image, view), topics.PICTURES
            )
        self._send_profile(profile)

    def _on_briefing(self, briefing: Briefing) -> None:
        self._briefing = briefing
        self._start_if_whole()

    def _on_truth(self, truth: Truth) -> None:
        self._truth = truth
        self._start_if_whole()

    def _on_tick(self, tick: Tick) -> None:
        if tick.decision_due:
            self._tick = tick
            if (decision := self._decision) and decision.key == tick.key:
                self._publish(decision, again=True)
            self._start_if_whole()

    def _on_image(self, view: str, message: Image) -> None:
        try:
            picture = convert.picture(message)
        except ValueError as error:
            self.warn(f"Ignored a picture on {topics.image(view)}: {error}.")
            return
        self._recent[view].append((convert.stamp_ns(message), picture))
        self._thinker.remember(convert.stamp_ns(message), view, picture)
        self._start_if_whole()

    def _start_if_whole(self) -> None:
        tick, briefing, truth = self._tick, self._briefing, self._truth
        if not (tick and briefing) or tick.key == self._taken or tick.episode != briefing.episode:
            return
        views = {v: picture for v in VIEWS for at_ns, picture in self._recent[v] if at_ns == tick.stamp_ns}
        if self._thinker.profile.needs_views and len(views) < len(VIEWS):
            return
        if self._thinker.reads_truth and not (truth and truth.key == tick.key):
            return
        self._taken = tick.key
        self._jobs.put((briefing, Frame(tick, views, truth=truth)))

    def _think(self) -> None:
        self._thinker = Thinker(self._settings, self._workshop)
        self._loaded.trigger()
        episode = None
        while True:
            briefing, frame = self._jobs.get()
            if briefing.episode != episode:
                episode = briefing.episode
                self._thinker.begin(briefing)
            decision = self._thinker.decide(frame)
            if decision.problem:
                self.warn(f"No plan: {decision.problem}.")
            self._publish(decision)
            self._decision = decision

    def _publish(self, decision: Decision, again: bool = False) -> None:
        if not again:
            self._reasoning.publish(String(data=decision.model_dump_json(exclude=WITHOUT_PICTURES)))
        self._send_decision(decision)
        self._send_plan(decision.plan_message())
