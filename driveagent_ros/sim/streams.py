"""The streaming port: each connection names one stream and then only listens.

As in CARLA, a message goes to those who are connected, and none is kept for a socket that comes late.
"""

import asyncio
import select
import socket
import time
from collections import deque
from dataclasses import dataclass, field

EPISODE_STREAM = 1
BACKLOG_BYTES = 256 << 20
# `listen()` returns before its socket connects. Scripts that tick at once rely on CARLA's frames being
# slow, so ours take this long too while a socket is on its way.
SLOW_FRAME_S = 0.03
ON_ITS_WAY_S = 1.0
ACCEPT_PAUSE_S = 1.0

Part = bytes | memoryview


@dataclass
class Stream:
    sessions: list["Session"] = field(default_factory=list)
    replay: bytes = b""
    """What a new session gets first."""
    was_asked_for: bool = False
    """Whether a client has ever asked for its token, which it does before it connects."""

    def send(self, *parts: Part) -> None:
        """Sends one message. Its parts are not copied, so they must not change afterwards."""
        for session in tuple(self.sessions):
            session.send(parts)


class Session:
    """One client's connection. Unlike asyncio's transports, it does not copy an image that has to wait.

    We never close it, even for a dead sensor: the client would reconnect in a tight loop.
    """

    def __init__(self, link: socket.socket, server: "StreamServer") -> None:
        self.link, self._server, self._loop = link, server, asyncio.get_running_loop()
        self._stream: Stream | None = None
        self._request = b""
        self._backlog: deque[memoryview] = deque()
        self._backlog_bytes = 0
        link.setblocking(False)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop.add_reader(link, self.read)

    def read(self) -> None:
        try:
            data = self.link.recv(4096)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._close()
        elif len(self._request) < 4:
            self._request = (self._request + data)[:4]
            if len(self._request) == 4:
                self._stream = self._server.attach(self, int.from_bytes(self._request, "little"))
                if self._stream and self._stream.replay:
                    self.send((self._stream.replay,))

    def send(self, parts: tuple[Part, ...]) -> None:
        # A client that has stopped reading must not fill our memory.
        if self._backlog_bytes < BACKLOG_BYTES:
            was_idle, views = not self._backlog, [memoryview(part).cast("B") for part in parts]
            self._backlog += views
            self._backlog_bytes += sum(map(len, views))
            if was_idle and not self._flush():
                self._loop.add_writer(self.link, self._resume)

    def _resume(self) -> None:
        if self._flush() and self.link.fileno() >= 0:
            self._loop.remove_writer(self.link)

    def _flush(self) -> bool:
        """Sends what the socket will take, and returns whether that was all."""
        try:
            while self._backlog:
                sent_bytes = self.link.send(self._backlog[0])
                self._backlog_bytes -= sent_bytes
                if rest := self._backlog.popleft()[sent_bytes:]:
                    self._backlog.appendleft(rest)
        except BlockingIOError:
            return False
        except OSError:
            self._close()
        return True

    def _close(self) -> None:
        self._loop.remove_reader(self.link)
        self._loop.remove_writer(self.link)
        self.link.close()
        self._backlog.clear()
        self._server.unnamed.discard(self)
        if self._stream:
            self._stream.sessions.remove(self)


class StreamServer:
    """Accepts connections, and joins each to the stream that it names."""

    def __init__(self, streams: dict[int, Stream]) -> None:
        self.unnamed: set[Session] = set()
        self._streams = streams
        self._listener: socket.socket | None = None
        self._expected_until_s: dict[int, float] = {}

    def start(self, listener: socket.socket) -> None:
        self._listener = listener
        listener.setblocking(False)
        asyncio.get_running_loop().add_reader(listener, self._accept, listener)

    def expect(self, stream_id: int) -> None:
        """Notes that a client has asked for a stream's token."""
        if stream := self._streams.get(stream_id):
            stream.was_asked_for = True
            self._expected_until_s[stream_id] = time.monotonic() + ON_ITS_WAY_S

    def attach(self, session: Session, stream_id: int) -> Stream | None:
        self.unnamed.discard(session)
        self._expected_until_s.pop(stream_id, None)
        if stream := self._streams.get(stream_id):
            stream.sessions.append(session)
        return stream

    def admit_expected(self) -> None:
        """Gives the sockets that are on their way the time of a slow frame to arrive."""
        if not (self._expected_until_s and self._listener):
            return
        now_s = time.monotonic()
        self._expected_until_s = {
            key: end_s for key, end_s in self._expected_until_s.items() if end_s > now_s
        }
        while self._expected_until_s and (left_s := now_s + SLOW_FRAME_S - time.monotonic()) > 0:
            poll = select.poll()
            for link in (self._listener, *(session.link for session in self.unnamed)):
                poll.register(link, select.POLLIN)
            poll.poll(1000 * left_s)
            self._accept(self._listener)
            for session in tuple(self.unnamed):
                session.read()

    def _accept(self, listener: socket.socket) -> None:
        try:
            self.unnamed.add(Session(listener.accept()[0], self))
        except (BlockingIOError, ConnectionError):
            pass
        except OSError:  # Out of file descriptors, which a retry at once would not mend.
            loop = asyncio.get_running_loop()
            if loop.remove_reader(listener):
                loop.call_later(ACCEPT_PAUSE_S, self.start, listener)
