"""A subscriber that takes the one command that answers a frame, and reports what is wrong with the others."""

import time
from collections import Counter
from typing import Generic, TypeVar

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import RunError
from driveagent_ros.core.messages import Stamped
from driveagent_ros.core.vehicle import HERO
from driveagent_ros.nodes.base import RecordNode

SILENT_AFTER_S = 10.0
WARN_EVERY_S = 60.0
M = TypeVar("M", bound=Stamped)


class ReplySubscriber(Generic[M]):
    def __init__(
        self, node: RecordNode, kind: type[M], topic: str, noun: str, timeout_s: float | None
    ) -> None:
        self.noun = noun
        self.has_timeout = timeout_s is not None
        self.faults: Counter[str] = Counter(absent=0, stale=0, misaddressed=0)
        self.awaited: tuple[str, int] | None = None
        self.message: M | None = None
        self.topic: str = node.listen(kind, topic, self._on_message).topic_name
        self._node = node
        self._timeout_s = timeout_s or SILENT_AFTER_S
        self._latest = ("", -1)
        self._answered: tuple[str, int] | None = None
        self._own: tuple[str, int] | None = None
        self._silent_since: int | None = None
        self._since_s = 0.0

    @property
    def senders(self) -> int:
        return int(self._node.count_publishers(self.topic))

    def expect(self, key: tuple[str, int]) -> None:
        self.awaited = self._latest = key
        self.message = None
        self.restart_clock()

    def forget(self) -> None:
        self.awaited = self.message = self._silent_since = None

    def restart_clock(self) -> None:
        self._since_s = time.monotonic()

    def take(self) -> M | None:
        message, self.message = self.message, None
        return message

    @property
    def waited_s(self) -> float:
        return time.monotonic() - self._since_s

    @property
    def overdue(self) -> bool:
        """Whether the reply is late. While the sender stays silent, the world goes on at about real time."""
        timeout_s = self._timeout_s if self._silent_since is None else min(TICK_S, self._timeout_s)
        return self.awaited is not None and self.waited_s > timeout_s

    def keep_waiting(self, own_publishers: int = 0) -> None:
        """Keeps waiting for an overdue reply, with a warning. Raises if its publisher has gone."""
        if self.senders <= own_publishers:
            raise RunError(f"The node that published {self.topic} has gone")
        self._node.warn(f"Still waiting for a {self.noun} on {self.topic}.{self.hint()}", WARN_EVERY_S)

    def give_up(self) -> None:
        assert self.awaited
        frame, self.awaited = self.awaited[1], None
        self.faults["absent"] += 1
        if self._silent_since is None:
            self._silent_since = frame
        self._node.warn(f"Braking: no {self.noun} came on {self.topic} for frame {frame}.{self.hint()}")

    def ignore_own_message(self, key: tuple[str, int]) -> None:
        """Ignores the next message for this frame: it is the bridge's own, and not the sender's."""
        self._own = key

    def hint(self) -> str:
        """Returns a hint if some publisher has the wrong message type or the wrong topic name."""
        found = self._node.get_publishers_info_by_topic(self.topic)
        if unexpected := {info.topic_type for info in found} - {"std_msgs/msg/String"}:
            return f" It takes std_msgs/msg/String, not {min(unexpected)}."
        # In a team, the topics that look alike are the other egos'.
        for topic, _ in self._node.get_topic_names_and_types() if self._node.ego == HERO else ():
            alike = topic.endswith((f"/{self.noun}", f"_{self.noun}_cmd"))
            if alike and topic != self.topic and self._node.count_publishers(topic):
                return f" Nothing here reads {topic}."
        return ""

    def _on_message(self, message: M) -> None:
        episode, frame = self._latest
        if message.key == self._own:
            self._own = None
        elif message.key == self.awaited:
            self.message, self._answered, self.awaited, self._silent_since = message, message.key, None, None
        elif message.key == self._answered:
            pass  # A repeated tick gets a repeated answer.
        elif message.episode == episode and message.frame <= frame:
            self.faults["stale"] += 1
            self._node.warn(
                f"Ignored a stale {self.noun}: it is for frame {message.frame}, which has passed."
            )
            if self._silent_since is not None and message.frame >= self._silent_since:
                self._silent_since = None
        else:
            self.faults["misaddressed"] += 1
            self._node.warn(
                f"Ignored a misaddressed {self.noun}: it is for frame {message.frame} of "
                f"{message.episode[:80]!r}, and one was last asked for on frame {frame} of {episode!r}."
            )
