"""The agent node for cameras other than the bridge's. With no ticks to follow, it makes its own."""

import math
import secrets
import time
from functools import partial

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.clock import Clock, ClockType
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Float32, String

from driveagent_ros.core.clock import NS_PER_S, TICK_NS
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Decision, EgoState, EpisodeInfo, Frame, Navigation, Tick
from driveagent_ros.core.settings import CameraSettings
from driveagent_ros.nodes import sensor_messages, topics
from driveagent_ros.nodes.agent import PolicyNode
from driveagent_ros.nodes.rviz.viewer import Viewer
from driveagent_ros.policies.runner import policy_class

ORIGIN = (0.0, 0.0, 0.0)
FIND_CAMERAS_EVERY_S = 0.2
WARN_AFTER_S = 10.0


class CameraAgentNode(PolicyNode):
    """Decides on the newest complete set of images, whenever it is free and a decision is due."""

    def __init__(self) -> None:
        super().__init__("camera_agent")
        self._settings = settings = self.declare_settings(CameraSettings)
        kind = policy_class(settings.policy)
        if kind.needs_truth or not (kind.needs_views or kind.needs_sensors or kind.needs_rig):
            raise InputError(f"The policy {settings.policy} needs the simulator, not just cameras.")
        if settings.tools == "simulator" and settings.uses_tools:
            raise InputError("tools:=simulator needs the simulator, not just cameras.")
        self._speed_mps: float | None = None
        self._navigation = settings.navigation
        self._busy = False
        self._last_progress_s = time.monotonic()
        self._viewer = Viewer(self, None, has_tf=False, fixed_frame=settings.frame)
        self.start_policy_thread(settings)

    def on_loaded(self) -> None:
        views = self._settings.views.split(",") if self._settings.views else self.rig.cameras
        if unknown := [view for view in views if view not in self.rig.cameras]:
            raise InputError(
                f"The parameter views cannot be {unknown[0]!r}: the views are {', '.join(self.rig.cameras)}."
            )
        self._sensors = {
            name: self.rig.everything[name]
            for name in self.recent
            if name in views or name in self.rig.sensors
        }
        if not self._sensors:
            raise InputError(f"The policy {self._settings.policy} reads none of those views.")
        self._without_topic = set(self._sensors)
        self._restart()
        # A best-effort subscription hears both kinds of publisher.
        self.create_subscription(
            Float32, topics.SPEED, lambda m: self._on_speed(m.data), qos_profile_sensor_data
        )
        self.create_subscription(Odometry, topics.ODOMETRY, self._on_odometry, qos_profile_sensor_data)
        self.create_subscription(String, topics.NAVIGATION, self._on_navigation, qos_profile_sensor_data)
        self._last_progress_s = time.monotonic()
        self.create_timer(
            FIND_CAMERAS_EVERY_S, self._find_cameras, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    def on_measurement(self, sensor_id: str, stamp_ns: int) -> None:
        recent = self.recent[sensor_id]
        # A bag has started again.
        if len(recent) > 1 and stamp_ns < recent[-2][0]:
            newest = recent[-1]
            self._restart()
            recent.append(newest)
        self._start_if_due()

    def on_decision(self, frame: Frame, decision: Decision) -> None:
        self._viewer.show(frame, decision)
        self._busy, self._last_progress_s = False, time.monotonic()
        self._start_if_due()

    def _restart(self) -> None:
        for recent in self.recent.values():
            recent.clear()
        self._origin_ns: int | None = None
        self._due_ns = 0
        self._episode_info = EpisodeInfo(
            episode=f"cameras/{secrets.token_hex(4)}",
            route_id="cameras",
            town="",
            lanes=(),
            stop_lines=(),
            route=(),
            decide_every_s=self._settings.decide_every,
            latency="realtime",
            seed=self._settings.seed,
            rig=self.rig,
        )

    def _find_cameras(self) -> None:
        """Subscribes to each sensor as its publisher offers it: raw or compressed, reliable or not."""
        for name in sorted(self._without_topic):
            sensor = self._sensors[name]
            raw = self.resolve_topic_name(topics.sensor(sensor))
            jpeg = [(CompressedImage, topics.compressed(raw))] if name in self.rig.cameras else []
            for kind, topic in ((sensor_messages.MESSAGE_TYPES[sensor.type], raw), *jpeg):
                if found := self.get_publishers_info_by_topic(topic):
                    reliable = all(
                        info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in found
                    )
                    qos: QoSProfile = topics.IMAGES if reliable else qos_profile_sensor_data
                    self.create_subscription(kind, topic, partial(self.on_message, sensor), qos)
                    self._without_topic.remove(name)
                    break
        if not self._busy and time.monotonic() - self._last_progress_s > WARN_AFTER_S:
            silent = [
                self.resolve_topic_name(topics.sensor(each))
                for name, each in self._sensors.items()
                if not self.recent[name]
            ]
            why = (
                f"nothing has come on {', '.join(silent)}"
                if silent
                else "no new set has stamps within sync_s"
            )
            self.warn(f"Waiting for pictures: {why}.", 3 * WARN_AFTER_S)

    def _on_speed(self, speed_mps: float) -> None:
        if math.isfinite(speed_mps):
            self._speed_mps = abs(speed_mps)

    def _on_odometry(self, message: Odometry) -> None:
        self._on_speed(math.hypot(message.twist.twist.linear.x, message.twist.twist.linear.y))

    def _on_navigation(self, message: String) -> None:
        self._navigation = message.data

    def _start_if_due(self) -> None:
        if self._busy or not all(self.recent[name] for name in self._sensors):
            return
        # The newest moment that every sensor has reached.
        stamp_ns = min(self.recent[name][-1][0] for name in self._sensors)
        nearest = {v: min(self.recent[v], key=lambda entry: abs(entry[0] - stamp_ns)) for v in self._sensors}
        stamps_ns = [at_ns for at_ns, _ in nearest.values()]
        if stamp_ns < self._due_ns or max(stamps_ns) - min(stamps_ns) > self._settings.sync_s * NS_PER_S:
            return
        if self._speed_mps is None:
            speed, odometry = map(self.resolve_topic_name, (topics.SPEED, topics.ODOMETRY))
            self.warn(f"No speed has come on {speed} or {odometry}, so the prompt says 0.", math.inf)
        if self._origin_ns is None:
            self._origin_ns = stamp_ns
        self._busy, self._due_ns = True, stamp_ns + round(self._settings.decide_every * NS_PER_S)
        measured = {name: nearest[name][1] if name in nearest else self._black(name) for name in self.recent}
        tick = self._tick(stamp_ns, stamp_ns - self._origin_ns)
        self.jobs.put((self._episode_info, self.frame(tick, measured)))

    def _black(self, view: str) -> np.ndarray:
        camera = self.rig.cameras[view]
        return np.zeros((camera.height_px, camera.width_px, 3), np.uint8)

    def _tick(self, stamp_ns: int, elapsed_ns: int) -> Tick:
        ego = EgoState(
            position_m=ORIGIN,
            roll_pitch_yaw_rad=ORIGIN,
            velocity_mps=(self._speed_mps or 0.0, 0.0, 0.0),
            angular_velocity_rps=ORIGIN,
            speed_limit_mps=self._settings.speed_limit_kmh / 3.6,
        )
        return Tick(
            episode=self._episode_info.episode,
            frame=elapsed_ns // TICK_NS,
            time_s=elapsed_ns / NS_PER_S,
            stamp_ns=stamp_ns,
            ego=ego,
            navigation=Navigation(text=self._navigation),
            decision_due=True,
        )
