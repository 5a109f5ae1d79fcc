"""The server's process. Users start it with `driveagent sim`."""

import argparse
import asyncio
import contextlib
import logging
import os
import socket
import sys
import time
from pathlib import Path

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.lifetime import collect_garbage_less_often, end_with_parent
from driveagent_ros.core.towns import town_files
from driveagent_ros.sim.actors import RpcError
from driveagent_ros.sim.releases import choose_release
from driveagent_ros.sim.rpc import RpcConnection
from driveagent_ros.sim.simulator import Simulator
from driveagent_ros.sim.traffic_manager import TrafficManagerKeepAlive

FIRST_TOWN = "Gridford"


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise InputError(
            f"Cannot listen on {host} port {port}: {reason}. The server needs --port and the port after it."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def serve(
    host: str, port: int, maps_dir: Path | None, carla_version: str | None, navigation: bool
) -> None:
    if not 0 <= port < 65535:
        raise InputError(f"--port must be from 0 to 65534, not {port}.")
    towns, release = town_files(maps_dir), choose_release(carla_version)
    calls, streams = listen(host, port), listen(host, port and port + 1)
    simulator = Simulator(towns, FIRST_TOWN, release)
    simulator.stream_port = streams.getsockname()[1]
    managers: dict[int, TrafficManagerKeepAlive] = {}
    loop = asyncio.get_running_loop()
    await loop.create_server(lambda: RpcConnection(simulator, managers, navigation), sock=calls)
    simulator.stream_server.start(streams)
    print(f"Listening on {host}:{calls.getsockname()[1]}", flush=True)
    while True:
        started_s = time.monotonic()
        if not simulator.settings.synchronous:
            try:
                simulator.step()
            except Exception:
                # As with a call: one client's odd sensor must not end the world for the others.
                logging.exception("Frame %d failed", simulator.frame)
        # However slow a frame was, clients get a turn before the next.
        period_s = min(simulator.settings.step_s, 0.1)
        await asyncio.sleep(max(0.01, period_s - (time.monotonic() - started_s)))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=2000)
    parser.add_argument("--maps", dest="maps_dir", type=Path)
    parser.add_argument("--carla-version")
    # Every client fetches a navigation mesh that is offered, so the servers of our own runs offer none.
    parser.add_argument("--navigation", action="store_true")
    arguments = parser.parse_args()
    end_with_parent()
    collect_garbage_less_often()
    logging.basicConfig(format="driveagent sim: %(message)s")
    try:
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(serve(**vars(arguments)))
    except (InputError, RpcError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
