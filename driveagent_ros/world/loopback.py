"""Keeps the Traffic Manager's port to loopback.

CARLA's client listens on every interface, with no authentication and no setting for the address. It does so
before it builds its map, which can take minutes, so a thread watches for the socket meanwhile.
"""

import ctypes
import functools
import ipaddress
import os
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import carla

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.network_exposure import EXPOSE, is_exposed

POLL_S = 0.001
DEVICE = b"lo"
DESCRIPTORS = "/proc/self/fd"
SO_ATTACH_FILTER = 26
# Classic BPF, as (code, jump if true, jump if false, operand). The names are those of linux/filter.h.
FILTER = (
    (0x20, 0, 0, 0xFFFFF01C),  # Load SKF_AD_HATYPE, the kind of device that the packet came in by.
    (0x15, 0, 1, 772),  # Is it ARPHRD_LOOPBACK?
    (0x06, 0, 0, 0xFFFFFFFF),  # Keep the packet.
    (0x06, 0, 0, 0),  # Drop it.
)


@contextmanager
def loopback_only() -> Iterator[None]:
    """Confines a port that the process opens on every interface in the block, or closes it and raises."""
    if is_exposed("traffic-manager"):
        yield
        return
    seen, is_over = set(_sockets()), threading.Event()
    refusals: list[OSError] = []

    def watch() -> None:
        while not _confine_new(seen, refusals) and not is_over.wait(POLL_S):
            pass

    watcher = threading.Thread(target=watch, name="loopback", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()
        _confine_new(seen, refusals)
    if refusals:
        raise InputError(
            f"This system cannot keep the Traffic Manager's port to loopback ({refusals[0].strerror}). "
            f"Set {EXPOSE}=traffic-manager to leave it open to the network."
        )


@functools.cache
def confine_traffic_managers() -> None:
    """Wraps each `carla` call that can start a Traffic Manager in `loopback_only`, for third-party code."""
    starters = carla.command.SetAutopilot, carla.command.SpawnActor
    apply_batch_sync = carla.Client.apply_batch_sync

    @functools.wraps(apply_batch_sync)
    def apply(client: carla.Client, commands: Any, *arguments: Any, **options: Any) -> Any:
        commands = list(commands)
        # Most batches hold only controls, and come at every tick.
        may_start = any(isinstance(command, starters) for command in commands)
        call = _confining(apply_batch_sync) if may_start else apply_batch_sync
        return call(client, commands, *arguments, **options)

    carla.Client.apply_batch_sync = apply
    carla.Client.get_trafficmanager = _confining(carla.Client.get_trafficmanager)
    carla.Vehicle.set_autopilot = _confining(carla.Vehicle.set_autopilot)


def _confining(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def confined(*arguments: Any, **options: Any) -> Any:
        with loopback_only():
            return method(*arguments, **options)

    return confined


def _sockets() -> dict[str, int]:
    """This process's descriptors, by the kernel's name for each socket."""
    found = {}
    for descriptor in os.listdir(DESCRIPTORS):  # noqa: PTH208
        with suppress(OSError):
            if (name := os.readlink(f"{DESCRIPTORS}/{descriptor}")).startswith("socket:"):  # noqa: PTH115
                found[name] = int(descriptor)
    return found


def _new_sockets(seen: set[str]) -> Iterator[tuple[str, socket.socket]]:
    """A duplicate of each IPv4 socket that is not in `seen`."""
    for name, descriptor in _sockets().items():
        if name not in seen:
            # With this flag, Python leaves the blocking mode as the socket's owner set it.
            kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
            with suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, kind) as duplicate:
                if duplicate.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == socket.AF_INET:
                    yield name, duplicate


def _confine_new(seen: set[str], refusals: list[OSError]) -> bool:
    """Confines each new listening port. Returns whether there was one."""
    ports = set()
    for name, each in _new_sockets(seen):
        host, port = each.getsockname()
        if host == "0.0.0.0" and each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            seen.add(name)
            ports.add(port)
            try:
                _confine(each)
            except OSError as error:
                refusals.append(error)
                each.shutdown(socket.SHUT_RDWR)
    # Whoever connected in the meantime is hung up on.
    for _, each in _new_sockets(seen) if ports else ():
        with suppress(OSError):
            if each.getsockname()[1] in ports and not ipaddress.ip_address(each.getpeername()[0]).is_loopback:
                each.shutdown(socket.SHUT_RDWR)
    return bool(ports)


def _confine(listener: socket.socket) -> None:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, DEVICE)
    except OSError:  # Before Linux 5.7 that takes a privilege, and a packet filter takes none.
        if listener.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16).rstrip(b"\0") == DEVICE:
            return  # An enclosing block was first.
        program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in FILTER))
        header = struct.pack("HP", len(FILTER), ctypes.addressof(program))
        listener.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, header)
