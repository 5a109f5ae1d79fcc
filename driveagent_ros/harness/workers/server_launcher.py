"""Starts a worker's simulator or takes the one that it is given, and chooses its ROS domain."""

import os
import shlex
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.workers.processes import LISTENING, ChildProcess, ProcessGroup
from driveagent_ros.world.connection import parse_address

CARLA_PORTS = 3
PROBE_S = 3.0


class ServerLauncher:
    def __init__(self, settings: Settings, worker: int, has_started: bool) -> None:
        self._settings = settings
        self._worker = worker
        self._given = settings.servers[worker] if settings.servers else None
        self._address = self._given
        self._embedded: ChildProcess | None = None
        self._has_started = has_started

    @property
    def env(self) -> dict[str, str]:
        """The client's environment.

        Without ROS_DOMAIN_ID each client takes the first free domain by itself.
        """
        first = os.environ.get("ROS_DOMAIN_ID", "").strip()
        return {"ROS_DOMAIN_ID": str(int(first) + self._worker)} if first.isdecimal() else {}

    @property
    def address(self) -> str | None:
        """The server's address. None until the embedded simulator has a port."""
        return self._embedded.line_after(LISTENING) if self._embedded else self._address

    def start_server(self, processes: ProcessGroup, maps_dir: Path | None) -> None:
        if template := self._settings.carla_command:
            self._address = self._given or f"127.0.0.1:{_free_ports()}"
            self._run(template, *parse_address(self._address), processes)
        elif not self._given:
            self._embedded = processes.launch_simulator(maps_dir)

    def _run(self, template: str, host: str, port: int, processes: ProcessGroup) -> None:
        if not self._has_started and answers(host, port):
            raise InputError(
                f"Something already listens at {self._address}, where --carla-command would start a server. "
                "End it, name another port in --carla, or leave out --carla-command to use it."
            )
        self._has_started = True
        words = shlex.split(template)
        for name, value in {"{host}": host, "{port}": port, "{worker}": self._worker}.items():
            words = [word.replace(name, str(value)) for word in words]
        try:
            processes.start_command("CARLA server", [os.path.expanduser(words[0]), *words[1:]])  # noqa: PTH111
        except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
            raise InputError(f"--carla-command cannot run {words[0]}: {error.strerror}.") from error


def answers(host: str, port: int) -> bool:
    with suppress(OSError, UnicodeError), socket.create_connection((host, port), PROBE_S):
        return True
    return False


def _free_ports() -> int:
    """The first of a row of free ports, as many as CARLA takes."""
    while True:
        with suppress(OSError, OverflowError), ExitStack() as held:
            first = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for port in range(first + 1, first + CARLA_PORTS):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return int(first)
