"""The bridge node: the harness's driver on ROS. It holds the world until a control echoes the frame."""

import time
from collections.abc import Callable

from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import Image

from driveagent_ros.core.clock import ticks
from driveagent_ros.core.messages import Briefing, Control, Decision, Frame, Profile
from driveagent_ros.core.rig import VIEWS
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.roles import Watcher
from driveagent_ros.nodes import convert, topics
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.sensors import Sensors

POLL_S = 0.05
REPEAT_TICK_S = 0.25
# Delivery is reliable, so pictures go again only for an agent that has just joined. They are large.
REPEAT_VIEWS_S = 30.0


class Bridge(Watcher):
    def __init__(self, node: RecordNode, settings: Settings, check_peers: Callable[[], None]) -> None:
        """`check_peers` raises if waiting has become pointless."""
        self._node = node
        self._settings = settings
        self._check_peers = check_peers
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._sensors = Sensors(node)
        self._send_briefing = node.sender(topics.BRIEFING, topics.LATCHED)
        self._send_tick = node.sender(topics.TICK)
        self._send_truth = node.sender(topics.TRUTH, topics.LATCHED)
        self._depths = {
            view: node.create_publisher(Image, topics.depth_image(view), topics.LATCHED) for view in VIEWS
        }
        self._profile: Profile | None = None
        self._key: tuple[str, int] | None = None
        self._control: Control | None = None
        self._asked: tuple[str, int] | None = None
        self._decision: Decision | None = None
        self._stamp_ns = 0
        node.listen(Profile, topics.PROFILE, self._on_profile, topics.LATCHED)
        node.listen(Control, topics.CONTROL, self._on_control)
        node.listen(Decision, topics.DECISION, self._on_decision)

    def connect(self) -> None:
        """Wait until the agent has loaded its policy, and hears the cameras if it needs them."""
        while self._profile is None or (self._profile.needs_views and not self._sensors.all_seen()):
            self._spin()
        self.profile = self._profile

    def begin(self, briefing: Briefing) -> None:
        self._asked = self._decision = None
        self._send_briefing(briefing)
        self._sensors.publish_route(briefing, self._stamp_ns)

    def wants_views(self, frame: int) -> bool:
        due = frame % ticks(self._settings.viewer_every) == 0
        return due and self._sensors.viewers(own=int(self.profile.needs_views))

    def step(self, frame: Frame) -> tuple[Control, Decision | None]:
        tick = frame.tick
        self._key, self._control, self._stamp_ns = tick.key, None, tick.stamp_ns
        if tick.decision_due:
            self._asked = tick.key
        self._sensors.publish_state(frame)
        self._sensors.publish_views(frame)
        if frame.truth:
            self._send_truth(frame.truth)
        for view, depth_m in frame.depths.items():
            self._depths[view].publish(convert.image(tick.stamp_ns, view, depth_m))
        waits_for_decision = tick.decision_due and self._settings.latency != "realtime"
        tick_at_s, views_at_s = 0.0, time.monotonic() + REPEAT_VIEWS_S
        while self._control is None or (waits_for_decision and self._decision is None):
            if (now_s := time.monotonic()) >= tick_at_s:
                self._send_tick(tick)
                tick_at_s = now_s + REPEAT_TICK_S
            if now_s >= views_at_s:
                self._sensors.publish_views(frame)
                views_at_s = now_s + REPEAT_VIEWS_S
            self._spin()
        decision, self._decision = self._decision, None
        return self._control, decision

    def _spin(self) -> None:
        self._check_peers()
        self._executor.spin_once(POLL_S)

    def _on_profile(self, profile: Profile) -> None:
        self._profile = profile

    def _on_control(self, control: Control) -> None:
        if control.key == self._key:
            self._control = self._control or control

    def _on_decision(self, decision: Decision) -> None:
        if decision.key == self._asked:
            self._decision, self._asked = decision, None
