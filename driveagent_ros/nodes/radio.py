"""An ego's team messages on ROS: the two records, and the agent's end. The bridge holds the channel."""

import re

from driveagent_ros.core.messages import Stamped, Tick
from driveagent_ros.team.message import SentMessage


class Heard(Stamped):
    """The messages that have reached the ego since its last decision. One comes for each, even if empty."""

    messages: tuple[SentMessage, ...] = ()


class Sent(Stamped):
    """The messages that the ego sends at a decision. One goes for each, so the bridge knows when to go on."""

    payloads: tuple[str, ...] = ()


class RemoteRadio:
    """The agent node's end of the message channel. Only the policy's thread uses it."""

    def __init__(self, name: str, max_bytes: int) -> None:
        self.name = name
        self.max_bytes = max_bytes
        self._episode = ""
        self._arrived: list[SentMessage] = []
        self._payloads: list[str] = []

    def load(self, heard: Heard) -> None:
        unread = self._arrived if heard.episode == self._episode else []
        self._episode, self._arrived = heard.episode, [*unread, *heard.messages]

    def receive(self, tick: Tick) -> list[SentMessage]:
        arrived, self._arrived = self._arrived, []
        return arrived

    def send(self, tick: Tick, payload: bytes) -> None:
        # A String holds only UTF-8. A NUL for each other byte leaves the payload as long, and as malformed.
        self._payloads.append(re.sub("[\udc80-\udcff]", "\0", payload.decode(errors="surrogateescape")))

    def unload(self, tick: Tick) -> Sent:
        payloads, self._payloads = self._payloads, []
        return Sent(episode=tick.episode, frame=tick.frame, payloads=tuple(payloads))
