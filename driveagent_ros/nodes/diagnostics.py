"""Publishes /diagnostics once a second by the wall clock, since the simulation's may be standing still."""

import time
from collections import Counter
from collections.abc import Sequence

from diagnostic_msgs.msg import DiagnosticArray

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.messages import Frame
from driveagent_ros.nodes import convert, topics
from driveagent_ros.nodes.bag import Bag
from driveagent_ros.nodes.base import RecordNode
from driveagent_ros.nodes.publishers import BaggedPublisher
from driveagent_ros.nodes.reply_subscriber import ReplySubscriber

PERIOD_S = 1.0


class Diagnostics:
    def __init__(self, node: RecordNode, subscribers: Sequence[ReplySubscriber], bag: Bag | None) -> None:
        self.waiting_for = "nothing"
        self._node = node
        self._subscribers = subscribers
        self._publisher = BaggedPublisher(node, DiagnosticArray, topics.DIAGNOSTICS, topics.STREAM, bag)
        self._since_s = time.monotonic()
        self._events: Counter[str] = Counter()
        self._measured: Counter[str] = Counter()
        self._missing: Counter[str] = Counter()
        self._reported: dict[str, int] = {}

    def count(self, frame: Frame, decided: bool) -> None:
        self._events.update(ticks=1, camera_sets=bool(frame.views), decisions=decided)
        self._measured.update([*frame.views, *frame.sensors])
        self._missing.update(frame.missing)
        if frame.missing:
            self._node.warn(
                f"Nothing came from the sensors {', '.join(frame.missing)} for frame {frame.tick.frame}."
            )

    def publish(self, stamp_ns: int, now: bool = False) -> None:
        elapsed_s = time.monotonic() - self._since_s
        if elapsed_s < PERIOD_S and not now:
            return
        rates = {
            f"{kind}_per_s": self._events[kind] / elapsed_s for kind in ("ticks", "camera_sets", "decisions")
        }
        speeds = {**rates, "real_time_factor": rates["ticks_per_s"] * TICK_S, "waiting_for": self.waiting_for}
        speeds |= {
            f"{sensor.ros_name}_per_s": self._measured[name] / elapsed_s
            for name, sensor in self._node.rig.everything.items()
        }
        frames = {"missing_frames": self._missing.total()}
        commands = {
            f"{fault}_{subscriber.noun}s": n
            for subscriber in self._subscribers
            for fault, n in subscriber.faults.items()
        }
        commands["unreadable_messages"] = self._node.unreadable.total()
        name = self._node.get_fully_qualified_name().lstrip("/")
        ego = self._node.car
        statuses = [
            convert.status(f"{name}: rates", None, speeds, ego),
            convert.status(f"{name}: sensors", self._increased(frames), frames | self._missing, ego),
            convert.status(f"{name}: commands", self._increased(commands), commands, ego),
        ]
        self._publisher.publish(DiagnosticArray(header=convert.header(stamp_ns, ""), status=statuses))
        self._since_s, self._events, self._measured = time.monotonic(), Counter(), Counter()

    def _increased(self, totals: dict[str, int]) -> str | None:
        """Names the counts that have risen. A fault warns in the next report, and is then only a count."""
        increased = [name.replace("_", " ") for name, n in totals.items() if n > self._reported.get(name, 0)]
        self._reported |= totals
        return ", ".join(increased) or None
