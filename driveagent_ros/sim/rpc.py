"""The RPC port: msgpack requests in, wrapped results out."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, cast

import msgpack

from driveagent_ros.sim.actors import Refused
from driveagent_ros.sim.calls import Calls, unserved
from driveagent_ros.sim.simulator import Simulator
from driveagent_ros.sim.traffic_manager import Escort

MAX_MESSAGE_BYTES = 256 << 20
log = logging.getLogger(__name__)


class Connection(asyncio.Protocol):
    def __init__(self, simulator: Simulator, managers: dict[int, Escort]) -> None:
        self._sim = simulator
        self._managers = managers
        self._unpacker = msgpack.Unpacker(max_buffer_size=MAX_MESSAGE_BYTES)
        self._held: set[asyncio.Task[None]] = set()
        self._asked_port = 0
        self._warned: set[str] = set()
        calls = Calls(simulator)
        self._calls: dict[str, Callable[..., Any]] = {
            **{name: getattr(calls, name) for name in vars(Calls) if not name.startswith("_")},
            "is_traffic_manager_running": self._is_manager_running,
            "add_traffic_manager_running": self._add_manager,
            "get_traffic_manager_running": self._get_manager,
            "destroy_traffic_manager": self._destroy_manager,
        }

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._escort = Escort(transport.get_extra_info("peername")[0])

    def connection_lost(self, exc: Exception | None) -> None:
        self._escort.stand_down()
        for port in [port for port, escort in self._managers.items() if escort is self._escort]:
            self._destroy_manager(port)

    def data_received(self, data: bytes) -> None:
        try:
            self._unpacker.feed(data)
            for _, call_id, name, [[is_async], *arguments] in self._unpacker:
                self._serve(call_id, str(name), is_async, arguments)
        except (msgpack.UnpackException, TypeError, ValueError) as error:
            log.warning("Closing a connection that does not speak CARLA's protocol: %r", error)
            self._transport.close()

    def _serve(self, call_id: int, name: str, is_async: bool, arguments: list[Any]) -> None:
        needs_care = self._escort.needs_care(name, self._sim.settings.synchronous)
        try:
            result = self._call(name, arguments)
        except Refused as error:
            result = [[0, [str(error)]]]
            if (
                is_async and name not in self._warned
            ):  # The client is not waiting, so only the log can say it.
                self._warned.add(name)
                log.warning("Ignored: %s", error)
        if is_async:
            return
        reply = msgpack.packb([1, call_id, None, result])
        if needs_care:
            task = asyncio.create_task(self._send_held(name, reply))
            self._held.add(task)
            task.add_done_callback(self._held.discard)
        else:
            self._transport.write(reply)

    def _call(self, name: str, arguments: list[Any]) -> Any:
        if name not in self._calls:
            raise unserved(name)
        try:
            value = self._calls[name](*arguments)
        except Refused as error:
            raise Refused(f"{name}: {error}") from error
        except Exception as error:
            # One client's bad arguments must not end the world for the others.
            log.exception("%s failed", name)
            raise Refused(f"{name}: {error!r}") from error
        if name == "apply_batch":  # It wraps each command's result itself.
            return value
        return [[False]] if value is None else [[1, value]]

    async def _send_held(self, name: str, reply: bytes) -> None:
        await self._escort.hold(name)
        self._transport.write(reply)

    def _is_manager_running(self, port: int) -> bool:
        self._asked_port = port
        return port in self._managers

    def _add_manager(self, address: list[Any]) -> bool:
        # On a host with no route the client registers port 0.
        port = self._escort.port = int(address[1] or self._asked_port) & 0xFFFF
        self._managers[port] = self._escort
        return True

    def _get_manager(self, port: int) -> list[Any]:
        return [self._managers[port].host, port] if port in self._managers else ["", 0]

    def _destroy_manager(self, port: int) -> None:
        if escort := self._managers.pop(port, None):
            escort.port = None
