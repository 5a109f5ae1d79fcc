"""The streaming port: each connection names one stream and then only listens."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, field
from typing import cast

EPISODE_STREAM = 1
CONNECT_GRACE_S = 5.0
BACKLOG_BYTES = 256 << 20


@dataclass
class Stream:
    listeners: list[asyncio.Transport] = field(default_factory=list)
    expected_until_s: float = 0.0
    waiting: deque[bytes] = field(default_factory=lambda: deque(maxlen=32))
    replay: bytes = b""

    def expect(self) -> None:
        """Starts buffering messages, because `listen()` returns before its socket connects."""
        self.waiting.clear()
        self.expected_until_s = time.monotonic() + CONNECT_GRACE_S

    @property
    def wanted(self) -> bool:
        return bool(self.listeners) or time.monotonic() < self.expected_until_s

    def send(self, message: bytes) -> None:
        if time.monotonic() < self.expected_until_s:
            self.waiting.append(message)
            while sum(map(len, self.waiting)) > BACKLOG_BYTES:
                self.waiting.popleft()
        for listener in self.listeners:
            # A listener that has stopped reading must not fill our memory.
            if not listener.is_closing() and listener.get_write_buffer_size() < BACKLOG_BYTES:
                listener.write(message)

    def attach(self, listener: asyncio.Transport) -> None:
        self.listeners.append(listener)
        for message in [self.replay] if self.replay else self.waiting:
            listener.write(message)
        self.waiting.clear()
        self.expected_until_s = 0.0


class Subscription(asyncio.Protocol):
    """One client's connection to a stream.

    We never close it, even for a dead sensor: the client would reconnect in a tight loop.
    """

    def __init__(self, streams: dict[int, Stream]) -> None:
        self._streams = streams
        self._stream: Stream | None = None
        self._request = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if len(self._request) < 4:
            self._request = (self._request + data)[:4]
            if len(self._request) == 4:
                self._stream = self._streams.get(int.from_bytes(self._request, "little"))
                if self._stream:
                    self._stream.attach(self._transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._stream:
            self._stream.listeners.remove(self._transport)
