"""The RPC port: msgpack requests in, wrapped results out."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, cast

import msgpack

from driveagent_ros.sim.actors import RpcError
from driveagent_ros.sim.calls import Calls, unserved
from driveagent_ros.sim.simulator import Simulator
from driveagent_ros.sim.traffic_manager import TrafficManagerKeepAlive

MAX_MESSAGE_BYTES = 256 << 20
MAX_MESSAGE_VALUES = 1_000_000
# An array's memory is set aside on the word of its header, at each of msgpack's 1,024 levels.
MAX_ARRAY_ITEMS = 32_768
MAX_NAME_CHARACTERS = 100
MAX_REASON_CHARACTERS = 2000
MAX_WARNINGS = 100
READ_BYTES = 1 << 16
log = logging.getLogger(__name__)


class Requests:
    """Splits a client's bytes into calls. Anything that is no call, or is past a limit, raises ValueError."""

    def __init__(self) -> None:
        self._unpacker = msgpack.Unpacker(
            max_buffer_size=MAX_MESSAGE_BYTES,
            max_array_len=MAX_ARRAY_ITEMS,
            max_map_len=0,
            max_ext_len=0,
            list_hook=self._count,
        )
        self._fed_bytes = self._start_bytes = self._values = 0

    def feed(self, data: bytes | memoryview) -> None:
        # The unpacker's own limit is only on what it has yet to read, so it holds for no whole message.
        self._fed_bytes += len(data)
        if self._fed_bytes - self._start_bytes > MAX_MESSAGE_BYTES:
            raise ValueError(f"a message is larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        self._unpacker.feed(data)

    def take(self) -> tuple[int, str, bool, list[Any]] | None:
        """The next call's id and name, whether it goes unanswered, and its arguments."""
        try:
            message = self._unpacker.unpack()
        except msgpack.OutOfData:
            return None
        except msgpack.StackError as error:
            raise ValueError("a message is nested deeper than the limit of 1,024 levels") from error
        self._start_bytes, self._values = self._unpacker.tell(), 0
        match message:
            case [_, int(call_id), str(name), [[is_async], *arguments]] if len(name) <= MAX_NAME_CHARACTERS:
                return call_id, name, bool(is_async), arguments
        raise ValueError("a message is not a call")

    def _count(self, array: list[Any]) -> list[Any]:
        self._values += len(array)
        if self._values > MAX_MESSAGE_VALUES:
            raise ValueError(f"a message holds more values than the limit of {MAX_MESSAGE_VALUES:,}")
        return array


class RpcConnection(asyncio.BufferedProtocol):
    """One client's RPC connection."""

    def __init__(
        self,
        simulator: Simulator,
        managers: dict[int, TrafficManagerKeepAlive],
        serves_navigation: bool = False,
    ) -> None:
        self._sim = simulator
        self._managers = managers
        self._requests = Requests()
        # A plain protocol would allocate 256 KiB for each read, which costs more than most calls.
        self._buffer = memoryview(bytearray(READ_BYTES))
        self._backed_up = False
        self._delayed_replies: set[asyncio.Task[None]] = set()
        self._asked_port = 0
        self._warned: set[str] = set()
        calls = Calls(simulator, serves_navigation)
        self._calls: dict[str, Callable[..., Any]] = {
            **{name: getattr(calls, name) for name in vars(Calls) if not name.startswith("_")},
            "is_traffic_manager_running": self._is_manager_running,
            "add_traffic_manager_running": self._add_manager,
            "get_traffic_manager_running": self._get_manager,
            "destroy_traffic_manager": self._destroy_manager,
        }

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        client_host = transport.get_extra_info("peername")[0]
        self._keep_alive = TrafficManagerKeepAlive(
            client_host, is_local=client_host == transport.get_extra_info("sockname")[0]
        )

    def connection_lost(self, exc: Exception | None) -> None:
        self._keep_alive.stop()
        for port in [port for port, keep_alive in self._managers.items() if keep_alive is self._keep_alive]:
            self._destroy_manager(port)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(self._buffer[:nbytes])

    def data_received(self, data: bytes | memoryview) -> None:
        try:
            self._requests.feed(data)
            while not (self._backed_up or self._transport.is_closing()) and (call := self._requests.take()):
                self._serve(*call)
        except (msgpack.UnpackException, TypeError, ValueError) as error:
            log.warning("Closing a connection that does not speak CARLA's protocol: %.200s", error)
            self._transport.close()

    def pause_writing(self) -> None:
        """Stops reading, so that a client that never reads cannot fill our memory with replies."""
        self._backed_up = True
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self._backed_up = False
        self._transport.resume_reading()
        asyncio.get_running_loop().call_soon(self.data_received, b"")

    def _serve(self, call_id: int, name: str, is_async: bool, arguments: list[Any]) -> None:
        must_delay_reply = self._keep_alive.must_delay_reply(name, self._sim.settings.synchronous)
        try:
            result = self._call(name, arguments)
        except RpcError as error:
            reason = str(error)[:MAX_REASON_CHARACTERS]
            result = [[0, [reason]]]
            # The client is not waiting, so only the log can say it.
            if is_async and name not in self._warned and len(self._warned) < MAX_WARNINGS:
                self._warned.add(name)
                log.warning("Ignored: %s", reason)
        if is_async:
            return
        reply = msgpack.packb([1, call_id, None, result])
        if must_delay_reply and not self._keep_alive.wait_briefly(name):
            task = asyncio.create_task(self._send_delayed(name, reply))
            self._delayed_replies.add(task)
            task.add_done_callback(self._delayed_replies.discard)
        else:
            self._transport.write(reply)

    def _call(self, name: str, arguments: list[Any]) -> Any:
        if name not in self._calls:
            raise unserved(name)
        try:
            value = self._calls[name](*arguments)
        except RpcError as error:
            raise RpcError(f"{name}: {error}") from error
        except Exception as error:
            # One client's bad arguments must not end the world for the others.
            log.exception("%s failed", name)
            raise RpcError(f"{name}: {error!r}") from error
        if name == "apply_batch":  # It wraps each command's result itself.
            return value
        return [[False]] if value is None else [[1, value]]

    async def _send_delayed(self, name: str, reply: bytes) -> None:
        await self._keep_alive.wait_before_reply(name)
        self._transport.write(reply)

    def _is_manager_running(self, port: int) -> bool:
        self._asked_port = port
        return port in self._managers

    def _add_manager(self, address: list[Any]) -> bool:
        # On a host with no route the client registers port 0.
        port = int(address[1] or self._asked_port) & 0xFFFF
        self._keep_alive.watch(port)
        self._managers[port] = self._keep_alive
        return True

    def _get_manager(self, port: int) -> list[Any]:
        return [self._managers[port].host, port] if port in self._managers else ["", 0]

    def _destroy_manager(self, port: int) -> None:
        if keep_alive := self._managers.pop(port, None):
            keep_alive.port = None
