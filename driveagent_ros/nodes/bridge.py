"""The bridge node: it publishes each tick, and holds the episode until a control answers that frame."""

import time
from collections.abc import Callable, Collection
from pathlib import Path

import carla
from rclpy.executors import SingleThreadedExecutor
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from std_msgs.msg import String

from driveagent_ros.core.clock import ticks
from driveagent_ros.core.errors import RunError
from driveagent_ros.core.messages import Control, Decision, EpisodeInfo, Frame, PolicyInfo, Tick
from driveagent_ros.core.rig import GNSS, IMU
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.callback import EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.episode.driver import Driver
from driveagent_ros.nodes import convert, sensor_messages, topics
from driveagent_ros.nodes.bag import Bag
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.decision_sources import make_decision_source
from driveagent_ros.nodes.diagnostics import Diagnostics
from driveagent_ros.nodes.publishers import BaggedPublisher
from driveagent_ros.nodes.reply_subscriber import ReplySubscriber
from driveagent_ros.nodes.rig_publishers import RigPublishers
from driveagent_ros.nodes.rviz.viewer import Viewer
from driveagent_ros.nodes.sensors import Sensors, SimClock
from driveagent_ros.nodes.transforms import HAS_TF
from driveagent_ros.nodes.vehicle_commands import VehicleCommands
from driveagent_ros.team.channel import Channel

POLL_S = 0.05
REPEAT_TICK_S = 0.25
# Delivery is reliable, and pictures are large. They go again sooner for a node that has just joined.
REPEAT_VIEWS_S = 30.0
FIRST_NOTICE_S, NOTICE_EVERY_S = 5.0, 60.0
# A node's endpoints are discovered one by one.
DISCOVERY_S = 0.5


class Bridge(Driver, EpisodeCallback):
    def __init__(
        self,
        node: RecordNode,
        settings: Settings,
        check_peers: Callable[[], None],
        clock: SimClock | None = None,
        channel: Channel | None = None,
    ) -> None:
        """`check_peers` raises if waiting has become pointless. A team's bridges share the last two."""
        self.node = node
        self._settings = settings
        self._check_peers = check_peers
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._bag = bag = Bag() if settings.bag else None
        self._clock = clock or SimClock(node, bag)
        self.viewer = Viewer(node, bag, HAS_TF)
        self._briefings = BaggedPublisher(node, String, topics.BRIEFING, topics.LATCHED, bag)
        self._ticks = BaggedPublisher(node, String, topics.TICK, topics.STREAM, bag)
        self._send_truth = node.sender(topics.TRUTH, topics.LATCHED)
        self._controls = ReplySubscriber(node, Control, topics.CONTROL, "control", settings.command_timeout_s)
        self._commands: VehicleCommands | None = None
        self._decision_source = make_decision_source(node, settings, channel)
        self._diagnostics = Diagnostics(node, [self._controls, *self._decision_source.subscribers], bag)
        self._stamp_ns = 0
        self._last_decision: Decision | None = None
        self._shares_clock = clock is not None
        self._senders: dict[str, str] = {}
        self._heard_privileged: set[str] = set()

    def connect(self) -> None:
        """Wait until the nodes that drive are ready, whichever started first."""
        if self._settings.driver == "agent":
            self._wait_for(self._decision_source.missing_node)
        profile = self._decision_source.profile(self._settings.rig)
        self.node.rig = rig = profile.rig
        self._sensors = Sensors(self.node, self._bag, self._clock)
        self._rig_publishers = RigPublishers(self.node, self._bag)
        self._depths = {
            view: self.node.create_publisher(Image, topics.depth_image(view), topics.LATCHED)
            for view in rig.cameras
        }
        self._wait_for(lambda: self._missing_node(profile))
        if self._settings.driver != "agent":
            time.sleep(DISCOVERY_S)
            reads = self._rig_publishers.subscribed(rig.everything)
            profile = profile.model_copy(update={"reads": reads})
        privileged = dict.fromkeys([*profile.privileged, *self._privileged_names(profile.sensor_ids)])
        self.profile: PolicyInfo = profile.model_copy(
            update={"needs_views": bool(profile.views), "privileged": tuple(privileged)}
        )

    def _wait_for(self, find_missing_node: Callable[[], str | None]) -> None:
        notice_s = time.monotonic() + (NOTICE_EVERY_S if self._settings.starts_all_nodes else FIRST_NOTICE_S)
        while missing_node := find_missing_node():
            if time.monotonic() > notice_s:
                self.node.get_logger().info(f"Waiting for {missing_node}.{self._controls.hint()}")
                notice_s = time.monotonic() + NOTICE_EVERY_S
            self._spin(missing_node)

    def _missing_node(self, profile: PolicyInfo) -> str | None:
        if missing_node := self._decision_source.missing_node():
            return missing_node
        for name, count in self._rig_publishers.listeners(profile.sensor_ids).items():
            if not count:
                topic = self.node.resolve_topic_name(topics.sensor(profile.rig.everything[name]))
                return f"the agent node to subscribe to {topic}"
        if self._settings.driver == "control" and not self._controls.senders:
            self._commands = VehicleCommands.find(self.node, self._settings)
        if not (self._commands or (self._controls.senders and self._ticks.listeners)):
            return (
                f"a node that reads {self._ticks.publisher.topic_name} and publishes {self._controls.topic}"
            )
        return None

    def set_folder(self, route_folder: Path) -> None:
        if self._bag:
            self._bag.open(route_folder)

    def set_roads(self, roads: carla.Map) -> None:
        self._roads = roads

    def begin(self, briefing: EpisodeInfo) -> None:
        self._briefing, self._last_decision = briefing, None
        self._controls.forget()
        self._decision_source.forget()
        if self._commands:
            self._commands.begin()

    may_want_views_later = True

    def wants_sensors(self, frame: int) -> Collection[str]:
        settings, front = self._settings, self.profile.rig.front_view
        own = self.profile.sensor_ids if settings.driver == "agent" else ()
        wanted = self._rig_publishers.due(frame, settings.viewer_every, own)
        may_decide = settings.driver != "control" and frame % ticks(settings.decide_every) == 0
        return [*wanted, front] if front and may_decide and self.viewer.wants_front_view else wanted

    def wants_readings(self) -> bool:
        return self._sensors.wants_readings()

    def step(self, frame: Frame) -> tuple[Control, Decision | None]:
        tick = frame.tick
        self._stamp_ns = tick.stamp_ns
        if self._bag:
            self._bag.stamp_ns = tick.stamp_ns
            if self._shares_clock:
                self._bag.write(topics.CLOCK, topics.STREAM, Clock(clock=convert.time(tick.stamp_ns)))
        if tick.frame == 0:
            self._briefings.send(self._briefing)
            self._sensors.publish_route(self._briefing, tick.stamp_ns, self._roads.to_opendrive)
            self.viewer.begin(self._briefing, tick.stamp_ns)
        if self._commands:
            self._commands.expect(tick, self._spin_for_command)
        else:
            self._controls.expect(tick.key)
        if tick.decision_due:
            self._decision_source.ask(tick)
        self._sensors.publish_state(frame)
        self._rig_publishers.publish(tick.stamp_ns, frame.views | frame.sensors, tick.ego)
        self._note_privileged(frame.sensors)
        if frame.truth:
            self._send_truth(frame.truth)
        for view, depth_m in frame.depths.items():
            frame_id = sensor_messages.frame_id(self.profile.rig.cameras[view], self.node.car)
            self._depths[view].publish(convert.image(convert.header(tick.stamp_ns, frame_id), depth_m))
        self._ticks.send(tick)
        if self._commands:
            sensors = self.profile.rig.everything
            heard = self._rig_publishers.subscribed([*frame.views, *frame.sensors])
            has_data = any(sensors[name].type not in (IMU, GNSS) for name in heard)
            return self._commands.wait(tick, has_data, self._spin_for_command) or _braking(tick), None
        self._wait(frame)
        control, decision = self._controls.take(), self._decision_source.take()
        if control and self._settings.driver != "control":
            self._check_sender("controller", control.sender)
        if decision and self._settings.driver == "agent":
            self._check_sender("agent", decision.sender)
        if self._settings.latency == "realtime":
            self._resend_missed_plan(control, decision)
        return control or _braking(tick), decision

    def _resend_missed_plan(self, control: Control | None, decision: Decision | None) -> None:
        """A controller that has yet to discover the sender misses a plan, and in real time waits for none."""
        last, self._last_decision = self._last_decision, decision
        if last and control and (control.plan_frame is None or control.plan_frame < last.frame):
            self._decision_source.pass_on(last)

    def late_decision(self) -> Decision | None:
        while self._decision_source.is_deciding():
            self._spin("a decision")
        return self._decision_source.take()

    def caveats(self) -> list[str]:
        if self._commands:
            return [f"The commands on {self._commands.topic} name no frame, so the drive may not repeat."]
        return [f"The {name} node was replaced by one of the user's." for name in self.replaced_nodes]

    def _check_sender(self, name: str, sender: str) -> None:
        """A node that starts again has lost its state, and may have other settings."""
        if self._senders.setdefault(name, sender) != sender:
            raise RunError(f"Another {name} node has taken over in mid-run")
        self.replaced_nodes = tuple(name for name, sender in self._senders.items() if not sender)
        if self.replaced_nodes:
            self._mark_privileged()

    def _note_privileged(self, measured: Collection[str]) -> None:
        sensors = self.profile.rig.sensors
        privileged = [name for name in measured if sensors[name].is_privileged]
        self._heard_privileged.update(self._rig_publishers.subscribed(privileged))
        if self._settings.driver != "agent":
            self._mark_privileged()

    def _mark_privileged(self) -> None:
        """While a user's node drives, any subscriber may be a part of it."""
        heard = self._privileged_names(self._heard_privileged)
        self.privileged_sensors = (*self.profile.privileged, *heard)

    def _privileged_names(self, sensor_ids: Collection[str]) -> tuple[str, ...]:
        sensors = self.node.rig.sensors.values()
        return tuple(
            f"{each.id} ({each.type})" for each in sensors if each.is_privileged and each.id in sensor_ids
        )

    def observe(self, record: StepRecord) -> None:
        self._sensors.publish_status(record.frame.tick, record.control, record.completion_percent)
        self.viewer.show(record.frame, record.decision, record.control, record.incidents)
        self._diagnostics.count(record.frame, record.decision is not None)
        if self._bag:
            self._record(self._bag, record)

    def end(self, outcome: EpisodeResult) -> None:
        self.viewer.end(
            outcome.incidents, f"{outcome.route_result.status}: score {outcome.route_result.score:.1f}"
        )
        self._diagnostics.publish(self._stamp_ns, now=True)
        self._rig_publishers.drain()
        self.close()

    def close(self) -> None:
        if self._bag:
            self._bag.close()

    def _wait(self, frame: Frame) -> None:
        tick, started_s = frame.tick, time.monotonic()
        holds_for_decision = tick.decision_due and self._settings.latency != "realtime"
        tick_at_s, views_at_s = started_s + REPEAT_TICK_S, started_s + REPEAT_VIEWS_S
        measured = frame.views | frame.sensors
        listeners = self._rig_publishers.listeners(measured)
        while (
            thinking := self._decision_source.is_deciding() and holds_for_decision
        ) or self._controls.awaited:
            if thinking:
                self._controls.restart_clock()
            elif self._controls.overdue:
                if self._settings.driver != "control":  # Braking would make a fault into a score.
                    raise RunError(f"The controller node was silent for {self._controls.waited_s:.0f} s")
                if self._controls.has_timeout:
                    self._controls.give_up()
                    break
                self._controls.keep_waiting()
            if (now_s := time.monotonic()) >= tick_at_s:
                self._ticks.send(tick, again=True)
                self._decision_source.repeat()
                tick_at_s = now_s + REPEAT_TICK_S
                before, listeners = listeners, self._rig_publishers.listeners(measured)
                if now_s >= views_at_s or any(listeners[name] > before[name] for name in measured):
                    self._rig_publishers.publish(tick.stamp_ns, measured, tick.ego, again=True)
                    views_at_s = now_s + REPEAT_VIEWS_S
            self._spin("a decision" if thinking else "a control")

    def _spin_for_command(self, timeout_s: float) -> None:
        self._spin("a control", min(timeout_s, POLL_S))

    def _spin(self, waiting_for: str, timeout_s: float = POLL_S) -> None:
        self._check_peers()
        self._diagnostics.waiting_for = waiting_for
        self._diagnostics.publish(self._stamp_ns)
        self._executor.spin_once(timeout_s)

    def _record(self, bag: Bag, record: StepRecord) -> None:
        """What other nodes published, as the world took it."""
        said = {topics.CONTROL: record.control.model_dump_json()}
        if record.decision:
            said[topics.REASONING] = convert.reasoning(record.decision)
            said[topics.PLAN] = record.decision.plan_message().model_dump_json()
        for topic, text in said.items():
            bag.write(self.node.resolve_topic_name(topic), topics.LATCHED_STREAM, String(data=text))


def _braking(tick: Tick) -> Control:
    return Control(
        episode=tick.episode, frame=tick.frame, throttle=0, steer=0, brake=1, fallback="no control"
    )
