"""The connection to a CARLA server, real or embedded."""

import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import carla

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import InputError, NoServer, RouteError
from driveagent_ros.core.town_handover import file_attribute, file_stamp, named
from driveagent_ros.core.towns import BUNDLED, read_town, town_files, town_name, unknown_town

RELEASES = ("0.9.15", "0.9.16")
RELEASE = re.compile(r"\d+\.\d+\.\d+")
CONNECT_TIMEOUT_S = 10.0
# The real server can take minutes to load a large town. This is Bench2Drive's limit.
CALL_TIMEOUT_S = 600.0
# The official evaluators' reach for a large map's tiles and actors. The server resets it at each load.
LARGE_MAP_REACH_M = 650.0
CLEANUP_TIMEOUT_S = 5.0
SETTLED_AT_S = 0.5
CHANGED_SETTINGS = (
    *("synchronous_mode", "fixed_delta_seconds", "no_rendering_mode", "spectator_as_ego"),
    *("deterministic_ragdolls", "tile_stream_distance", "actor_active_distance"),
)


def parse_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 65535:
        raise InputError(f"A server's address is HOST:PORT, such as localhost:2000, not {address!r}.")
    return host, int(port)


def check_versions(address: str, server: str, client: str) -> None:
    """Refuses a server of another release. A source build reports a commit instead, and is accepted."""
    theirs, ours = RELEASE.match(server), RELEASE.match(client)
    if theirs and ours and theirs[0] != ours[0]:
        python = " (on Python 3.10)" if theirs[0] == "0.9.15" else ""
        install = (
            f"Run `pip install carla=={theirs[0]}`{python}, or start" if theirs[0] in RELEASES else "Start"
        )
        raise InputError(
            f"The server at {address} is CARLA {server}, and this client is {client}. "
            f"{install} a CARLA {ours[0]} server, such as `driveagent sim --carla-version {ours[0]}`."
        )


class CarlaConnection:
    """A client that loads towns in synchronous mode and restores the server's settings afterwards."""

    def __init__(
        self,
        address: str,
        maps_dir: Path | None,
        found: dict[str, Any] | None = None,
        timeout_s: float = CALL_TIMEOUT_S,
    ) -> None:
        """`found` is the `original_settings` of an earlier client that could not restore them."""
        host, port = self.address = parse_address(address)
        self._timeout_s = timeout_s
        self._maps_dir, self._all_files = maps_dir, town_files(maps_dir)
        try:
            # The client itself would wait out its whole time-out.
            socket.create_connection((host, port), timeout=CONNECT_TIMEOUT_S).close()
            self.client = carla.Client(host, port, worker_threads=2)
            self.client.set_timeout(CONNECT_TIMEOUT_S)
            self.version = self.client.get_server_version()
        except (OSError, RuntimeError) as error:
            raise NoServer(
                f"No CARLA server answers at {address} ({error}). "
                "Start one, or leave out --carla to use the embedded simulator."
            ) from error
        check_versions(address, self.version, self.client.get_client_version())
        self.client.set_timeout(self._timeout_s)
        world = self.client.get_world()
        self.original_settings = found or {
            name: getattr(world.get_settings(), name) for name in CHANGED_SETTINGS
        }
        self._attributes: dict[str, str] = world.get_spectator().attributes
        self.is_embedded = "simulator" in self._attributes
        self.name = self._attributes.get("simulator", f"CARLA {self.version}")
        # In reverse, so that Town01 wins over Town01_Opt.
        self._served = {
            town_name(path): path for path in sorted(self.client.get_available_maps(), reverse=True)
        }

    @property
    def _files(self) -> dict[str, Path]:
        # Nobody means to drive an installed town as bare roads on a real server.
        chosen = self._maps_dir, BUNDLED / "towns"
        return {
            name: path for name, path in self._all_files.items() if self.is_embedded or path.parent in chosen
        }

    def require_town(self, name: str) -> None:
        if name in self._served or name in self._files:
            return
        if self.is_embedded:
            raise InputError(unknown_town(name, [*self._served, *self._files]))
        raise InputError(
            f"{self.name} lacks the town {name!r}; it has {', '.join(sorted(self._served))}. "
            "Town06, Town07 and Town11 to Town15 come in CARLA's AdditionalMaps package: import that into "
            f"the server. With a {name}.xodr in --maps, the server builds bare roads, and the score says so."
        )

    def file_of(self, town: str) -> Path | None:
        """This machine's file of the town, if that is what the server will load."""
        path = self._files.get(town)
        is_same = path and self._attributes.get(file_attribute(town)) == file_stamp(path)
        return path if is_same or town not in self._served else None

    def has_only_roads_of(self, town: str) -> bool:
        """Whether a real server would build the town from its OpenDRIVE file, with no ground or buildings."""
        return town not in self._served and not self.is_embedded

    def open_town(self, name: str, part: str | None = None) -> carla.World:
        """Loads a fresh synchronous world, which always starts at the same simulated time.

        `part` is the OpenDRIVE text of all that is needed. A real server streams its own tiles instead.
        """
        self.require_town(name)
        world = self.client.get_world()
        settings = world.get_settings()
        settings.synchronous_mode, settings.fixed_delta_seconds = True, TICK_S
        settings.no_rendering_mode = settings.spectator_as_ego = False
        settings.deterministic_ragdolls = True
        world.apply_settings(settings)
        try:
            if name in self._served and not (part and self.is_embedded):
                world = self.client.load_world(self._served[name].rsplit("/", 1)[-1], reset_settings=False)
            else:
                xodr = named(part or read_town(self._files[name]), name)
                bare = carla.OpendriveGenerationParameters(wall_height=0.0)
                world = self.client.generate_opendrive_world(xodr, bare, False)
        except RuntimeError as error:
            if "time-out" in str(error):  # The client raises nothing more exact.
                raise
            raise RouteError(f"The simulator cannot load {name}: {error}") from error
        settings.tile_stream_distance = settings.actor_active_distance = LARGE_MAP_REACH_M
        world.apply_settings(settings)
        # Loading takes a number of ticks that depends on the wall clock.
        world.tick()
        while world.get_snapshot().timestamp.elapsed_seconds < SETTLED_AT_S - TICK_S / 2:
            world.tick()
        return world

    def release(self) -> None:
        """Restores the server's settings. One left synchronous would stand frozen for its next user."""
        with self.short_timeout(), suppress(RuntimeError):
            world = self.client.get_world()
            settings = world.get_settings()
            for name, value in self.original_settings.items():
                setattr(settings, name, value)
            world.apply_settings(settings)
        # The client can abort if the interpreter exits straight after a sensor has stopped.
        time.sleep(0.3)

    @contextmanager
    def short_timeout(self) -> Iterator[None]:
        """Shortens the client's time-out within the block, for clean-up calls."""
        self.client.set_timeout(CLEANUP_TIMEOUT_S)
        try:
            yield
        finally:
            self.client.set_timeout(self._timeout_s)
