"""Keeps a client's Traffic Manager alive.

Its worker thread shares the client's connection and races with it in two ways (CARLA issue 9172
is the first), which the real server's slowness mostly hides. One instance watches one connection.
"""

import asyncio
import contextlib
import logging
import time

import msgpack

HEAD_START_S = 0.001
WORKER_WAIT_S = 0.2
STALL_S = 3.0
# These do not show that a tick has returned. The light manager makes the first two as a frame arrives, and
# a worker that is late makes the third just before it sleeps.
BACKGROUND_CALLS = ("query_lights_state", "update_lights_state", "get_episode_settings")
log = logging.getLogger(__name__)


class TrafficManagerKeepAlive:
    def __init__(self, client_host: str, is_local: bool = False) -> None:
        self.host = client_host
        # A manager that keeps to loopback does not answer at this machine's other addresses.
        self._wake_host = "127.0.0.1" if is_local else client_host
        self.port: int | None = None
        self._stepped = False
        self._idle = asyncio.Event()
        self._idle_since_s = 0.0
        self._resubscribed: asyncio.Event | None = None
        self._stall_timer: asyncio.TimerHandle | None = None
        self._wake_task: asyncio.Task[None] | None = None

    def watch(self, port: int) -> None:
        """Notes a new manager. Its first tick can be missed too, before its worker has made any step."""
        self.port, self._stepped = port, True

    def must_delay_reply(self, call: str, synchronous: bool) -> bool:
        """Notes a call as it arrives. If this returns True, its reply must await `wait_before_reply`."""
        if call not in BACKGROUND_CALLS:
            self.stop()
        if self.port is None:
            return False
        if call == "get_vehicle_light_states":  # Once in each of the worker's steps.
            self._stepped = True
            self._idle.clear()
        elif call == "get_episode_settings":  # The worker's last call before it sleeps.
            self._idle_since_s = time.monotonic()
            self._idle.set()
        elif call == "get_sensor_token" and self._resubscribed:
            self._resubscribed.set()
            self._resubscribed = None
        elif call == "load_new_episode":
            self._stepped = False
        return bool(
            self._wake_task
            or (call == "tick_cue" and synchronous)
            or call == "load_new_episode"
            or (call == "get_episode_settings" and self._resubscribed)
        )

    def wait_briefly(self, call: str) -> bool:
        """Does all the waiting for a tick whose worker is idle, as most are. False for other calls."""
        if self._wake_task or call != "tick_cue" or not self._idle.is_set():
            return False
        self._release_tick()
        return True

    async def wait_before_reply(self, call: str) -> None:
        if self._wake_task:
            await self._wake_task
        elif call == "tick_cue":
            # The client wakes the worker without its mutex, so the worker must be asleep by then.
            await _within(self._idle, WORKER_WAIT_S)
            self._release_tick()
        elif call == "load_new_episode":
            # The worker must not read the episode while the client replaces it, so park it. It may be
            # running in a synchronous world too: it has a mode of its own, and starts out free.
            self._resubscribed = asyncio.Event()
            self._idle.clear()
            await _within(self._idle, WORKER_WAIT_S)
        elif self._resubscribed:
            await _within(self._resubscribed, STALL_S)

    def stop(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
            self._stall_timer = None

    def _release_tick(self) -> None:
        # The event loop would round so short a wait up to a whole millisecond.
        if (wait_s := self._idle_since_s + HEAD_START_S - time.monotonic()) > 0:
            time.sleep(wait_s)
        if self._stepped:
            self._stall_timer = asyncio.get_running_loop().call_later(STALL_S, self._start_wake_task)
        self._stepped = False

    def _start_wake_task(self) -> None:
        self._wake_task = asyncio.create_task(self._wake_worker())

    async def _wake_worker(self) -> None:
        """Repeats a lost wake-up by leaving synchronous mode.

        Replies wait, so the worker takes just one step.
        """
        log.warning("The Traffic Manager on port %s missed a tick; waking it.", self.port)
        try:
            connecting = asyncio.open_connection(self._wake_host, self.port)
            reader, writer = await asyncio.wait_for(connecting, STALL_S)
            with contextlib.closing(writer):
                for call_id, synchronous in enumerate((False, True)):
                    writer.write(msgpack.packb([0, call_id, "set_synchronous_mode", [synchronous]]))
                    await asyncio.wait_for(reader.read(1024), STALL_S)
        except (OSError, asyncio.TimeoutError) as error:
            log.warning("The Traffic Manager did not answer: %r", error)
        finally:
            self._wake_task = None


async def _within(event: asyncio.Event, timeout_s: float) -> None:
    if not event.is_set():
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(event.wait(), timeout_s)
