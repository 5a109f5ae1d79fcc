"""The agent node, which subscribes to sensors and ticks, and publishes plans and reasoning."""

import queue
from collections import deque
from functools import partial
from typing import Any

import numpy as np
from std_msgs.msg import String

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Decision, EpisodeInfo, Frame, Tick, Truth
from driveagent_ros.core.rig import Camera, Sensor
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.nodes import convert, sensor_messages, topics
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.parameters import RadioSettings
from driveagent_ros.nodes.radio import Heard, RemoteRadio, Sent
from driveagent_ros.nodes.remote_tools import RosToolClient
from driveagent_ros.policies.runner import PolicyRunner

# In real time, later measurements can overtake the tick that asks for a decision.
RECENT_IMAGES, RECENT_OTHERS = 3, 20


class PolicyNode(RecordNode):
    """The base class of the nodes that run a policy.

    The policy loads and decides on a thread of its own, so that images and tool replies keep coming. The
    `on_` methods all run on the thread that spins.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.declare_ego()
        self.radio: RemoteRadio | None = None
        self.jobs: queue.SimpleQueue[tuple[EpisodeInfo, Frame]] = queue.SimpleQueue()
        self.recent: dict[str, deque[tuple[int, np.ndarray]]] = {}
        """The stamped measurements of each sensor that the policy reads, by id."""
        self._done: queue.SimpleQueue[tuple[Frame, Decision]] = queue.SimpleQueue()
        self._send_profile = self.sender(topics.PROFILE, topics.LATCHED)
        self._send_plan = self.sender(topics.PLAN, topics.LATCHED_STREAM)
        self._send_decision = self.sender(topics.DECISION)
        self._reasoning = self.create_publisher(String, topics.REASONING, topics.LATCHED_STREAM)
        self._loaded = self.create_guard_condition(self._publish_profile)
        self._decided = self.create_guard_condition(self._publish_decisions)

    def start_policy_thread(self, settings: PolicySettings) -> None:
        self.in_background(partial(self._run_policy, settings, RosToolClient(self, settings.tool_timeout_s)))

    def on_loaded(self) -> None:
        raise NotImplementedError

    def on_measurement(self, sensor_id: str, stamp_ns: int) -> None:
        raise NotImplementedError

    def on_decision(self, frame: Frame, decision: Decision) -> None:
        raise NotImplementedError

    def on_message(self, sensor: Sensor, message: Any) -> None:
        try:
            data = sensor_messages.to_array(sensor, message)
        except ValueError as error:
            self.warn(f"Ignored a message on {self.resolve_topic_name(topics.sensor(sensor))}: {error}.")
            return
        # Some camera drivers leave the stamp at zero.
        stamp_ns = convert.stamp_ns(message) or self.get_clock().now().nanoseconds
        self.recent[sensor.id].append((stamp_ns, data))
        if sensor.id in self.rig.cameras:
            self.policy_runner.remember(stamp_ns, sensor.id, data)
        self.on_measurement(sensor.id, stamp_ns)

    def frame(self, tick: Tick, measured: dict[str, np.ndarray], truth: Truth | None = None) -> Frame:
        views = {name: data for name, data in measured.items() if name in self.rig.cameras}
        others = {name: data for name, data in measured.items() if name not in views}
        return Frame(tick, views, truth=truth, sensors=others)

    def decide(self, frame: Frame) -> Decision:
        """Runs on the policy's thread."""
        return self.policy_runner.decide(frame)

    def answer(self, decision: Decision) -> None:
        self._send_decision(decision)
        self._send_plan(decision.plan_message())

    def _publish_profile(self) -> None:
        self.rig = self.policy_runner.profile.rig
        for name in self.policy_runner.profile.sensor_ids:
            is_camera = isinstance(self.rig.everything[name], Camera)
            self.recent[name] = deque(maxlen=RECENT_IMAGES if is_camera else RECENT_OTHERS)
        self.on_loaded()
        self._send_profile(self.policy_runner.profile)

    def _run_policy(self, settings: PolicySettings, tool_client: RosToolClient) -> None:
        self.policy_runner = PolicyRunner(settings, tool_client, self.radio)
        self._loaded.trigger()
        episode = None
        while True:
            episode_info, frame = self.jobs.get()
            if episode_info.episode != episode:
                episode = episode_info.episode
                self.policy_runner.begin(episode_info)
                # These came before the policy knew of their episode.
                for view, image in frame.views.items():
                    self.policy_runner.remember(frame.tick.stamp_ns, view, image)
            self._done.put((frame, self.decide(frame).model_copy(update={"sender": self.instance})))
            self._decided.trigger()

    def _publish_decisions(self) -> None:
        while not self._done.empty():
            frame, decision = self._done.get()
            if decision.problem:
                self.warn(f"No plan: {decision.problem}.")
            self._reasoning.publish(String(data=convert.reasoning(decision)))
            self.answer(decision)
            self.on_decision(frame, decision)


class AgentNode(PolicyNode):
    """The agent in a closed-loop drive. It decides when a tick asks it to."""

    def __init__(self) -> None:
        super().__init__("agent")
        self._episode_info: EpisodeInfo | None = None
        self._tick: Tick | None = None
        self._truth: Truth | None = None
        self._started_key: tuple[str, int] | None = None
        self._decision: Decision | None = None
        self._heard: Heard | None = None
        self._sent: Sent | None = None
        if max_bytes := self.declare_settings(RadioSettings).radio_bytes:
            self.radio = RemoteRadio(self.ego, max_bytes)
            self._send_messages = self.sender(topics.SENT)
        # Before the profile says that it is ready, since in real time no tick is sent twice.
        self.listen(Tick, topics.TICK, self._on_tick)
        self.start_policy_thread(self.declare_settings(PolicySettings))

    def decide(self, frame: Frame) -> Decision:
        if not self.radio:
            return super().decide(frame)
        self.radio.load(self._heard_at_decision)
        decision = super().decide(frame)
        self._sent = self.radio.unload(frame.tick)
        return decision

    def answer(self, decision: Decision) -> None:
        if self._sent:
            self._send_messages(self._sent)
        super().answer(decision)

    def on_loaded(self) -> None:
        self.listen(EpisodeInfo, topics.BRIEFING, self._on_episode_info, topics.LATCHED)
        if self.policy_runner.reads_truth:
            self.listen(Truth, topics.TRUTH, self._on_truth, topics.LATCHED)
        if self.radio:
            self.listen(Heard, topics.HEARD, self._on_heard, topics.STREAM)
        for sensor in (self.rig.everything[name] for name in self.recent):
            self.create_subscription(
                sensor_messages.MESSAGE_TYPES[sensor.type],
                topics.sensor(sensor),
                partial(self.on_message, sensor),
                topics.sensor_qos(sensor),
            )

    def on_measurement(self, sensor_id: str, stamp_ns: int) -> None:
        self._start_if_complete()

    def on_decision(self, frame: Frame, decision: Decision) -> None:
        self._decision = decision

    def _on_episode_info(self, episode_info: EpisodeInfo) -> None:
        if episode_info.rig != self.rig:
            raise InputError("The bridge drives with another rig than this node's. Give both the same rig.")
        self._episode_info = episode_info
        self._start_if_complete()

    def _on_truth(self, truth: Truth) -> None:
        self._truth = truth
        self._start_if_complete()

    def _on_heard(self, heard: Heard) -> None:
        self._heard = heard
        self._start_if_complete()

    def _on_tick(self, tick: Tick) -> None:
        if tick.decision_due:
            self._tick = tick
            if (decision := self._decision) and decision.key == tick.key:
                self.answer(decision)
            self._start_if_complete()

    def _start_if_complete(self) -> None:
        tick, episode_info, truth = self._tick, self._episode_info, self._truth
        if (
            not (tick and episode_info)
            or tick.key == self._started_key
            or tick.episode != episode_info.episode
        ):
            return
        measured = {
            name: data
            for name, recent in self.recent.items()
            for at_ns, data in recent
            if at_ns == tick.stamp_ns
        }
        if len(measured) < len(self.recent):
            return
        if self.policy_runner.reads_truth and not (truth and truth.key == tick.key):
            return
        if self.radio:
            if not (self._heard and self._heard.key == tick.key):
                return
            self._heard_at_decision = self._heard
        self._started_key = tick.key
        self.jobs.put((episode_info, self.frame(tick, measured, truth)))
