"""The one Traffic Manager that drives all the background cars of an episode."""

import os
import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import carla

from driveagent_ros.core.errors import RunError
from driveagent_ros.world.loopback import loopback_only

FOLLOWING_GAP_M = 10.0
# Above Ray's ports, and below those that the system hands out.
PORTS = range(20_000, 32_000)


def free_manager_port() -> int:
    """Returns a free port that the system cannot have given to a server before.

    A CARLA client keeps calling the sensor port of a server that has gone, and a Traffic Manager that has
    taken that port aborts its whole process.
    """
    for port in random.SystemRandom().sample(PORTS, len(PORTS)):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RunError(f"No port from {PORTS[0]} to {PORTS[-1]} is free for the Traffic Manager")


class SharedTrafficManager:
    """CARLA's Traffic Manager, started on first use and shut down when its last user releases it."""

    def __init__(self, client: carla.Client, world: carla.World) -> None:
        self._client, self._world = client, world
        self._manager: carla.TrafficManager | None = None
        self.users: set[object] = set()
        self.hybrid_physics = False
        """As in the official evaluators: cars over 70 m from the hero have no physics, and are only moved."""

    def get(self, seed: int) -> carla.TrafficManager:
        """The first call starts it with that seed, which resets the town's lights and takes a tick."""
        if self._manager is None:
            port = free_manager_port()
            # It warns, once a route, that it is building its own map.
            with loopback_only(), _muted_stderr():
                self._manager = self._client.get_trafficmanager(port)
            self._manager.set_synchronous_mode(True)
            self._manager.set_hybrid_physics_mode(self.hybrid_physics)
            self._manager.set_random_device_seed(seed)
            self._manager.global_percentage_speed_difference(0.0)
            self._manager.set_global_distance_to_leading_vehicle(FOLLOWING_GAP_M)
            # It starts with one free-running step, and would forget for good any car that it was given
            # during it, as no frame holds that car yet. A tick waits for that step to end.
            self._world.tick()
        return self._manager

    def release(self, user: object) -> None:
        self.users.discard(user)
        if self._manager is not None and not self.users:
            manager, self._manager = self._manager, None
            manager.shut_down()


@contextmanager
def _muted_stderr() -> Iterator[None]:
    saved, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(nowhere)
