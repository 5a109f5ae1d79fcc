"""The message that gives clients every actor's state at each frame."""

import struct

import numpy as np

from driveagent_ros.sim.actors import Actor, Light, Sign, Vehicle, Walker
from driveagent_ros.sim.render_input import LightState
from driveagent_ros.sim.world import World

ACTIVE, DORMANT = 1, 2

_EPISODE = struct.Struct("<Qdf3iI")
_COMMON = "<IB15f"
_ACTOR = struct.Struct(f"{_COMMON}54s")
_VEHICLE = struct.Struct("<3f3?ifB?IB")
_WALKER = struct.Struct("<4f?")
_LIGHT = struct.Struct("<32s4fI?B")
_ELAPSED_OFFSET = struct.calcsize(f"{_COMMON}32s3f")


class EpisodeState:
    """Packs one world's frames. A large town has thousands of lights and signs, so their rows are kept."""

    def __init__(self, world: World) -> None:
        self._world, self._cycles = world, world.rules.cycles
        signs = [*self._cycles.lights, *(sign for sign in world.rules.signs if not isinstance(sign, Light))]
        self._offsets = {sign: number * _ACTOR.size for number, sign in enumerate(signs)}
        # One spare row, as NumPy can make no view of an empty buffer.
        buffer = bytearray(b"".join([*map(_row, signs), bytes(_ACTOR.size)]))
        self._sign_rows = memoryview(buffer)[: -_ACTOR.size]
        self._elapsed_s = np.ndarray(len(self._cycles.lights), "<f4", buffer, _ELAPSED_OFFSET, _ACTOR.size)

    def parts(self, episode_id: int, wall_s: float, dt_s: float, flags: int) -> list[bytes | memoryview]:
        world = self._world
        while world.moved_signs:
            self._repack(world.moved_signs.pop())
        for light in self._cycles.take_changed():
            self._repack(light)
        self._elapsed_s[:] = self._cycles.elapsed_s()
        rows = [
            _row(actor, DORMANT if actor in world.dormant else ACTIVE) for actor in world.movable.values()
        ]
        return [_EPISODE.pack(episode_id, wall_s, dt_s, 0, 0, 0, flags), self._sign_rows, b"".join(rows)]

    def _repack(self, sign: Sign) -> None:
        offset = self._offsets[sign]
        self._sign_rows[offset : offset + _ACTOR.size] = _row(sign)


def _row(it: Actor, state: int = ACTIVE) -> bytes:
    return _ACTOR.pack(
        it.id, state, *it.pose, *it.velocity_mps, 0, 0, it.yaw_rate_dps, *it.acceleration_mps2, _own_state(it)
    )


def _own_state(it: Actor) -> bytes:
    if isinstance(it, Vehicle):
        if isinstance(it.active_signal, Light):
            light = (it.active_signal.state, True, it.active_signal.id)
        else:  # Red with no light is how the Traffic Manager learns of a stop or yield sign.
            light = (LightState.RED if it.active_signal else LightState.GREEN, False, 0)
        return _VEHICLE.pack(*it.control, it.limit_kmh, *light, 0)
    if isinstance(it, Walker):
        return _WALKER.pack(*it.control.direction, it.control.speed_mps, it.control.jump)
    if isinstance(it, Light):
        times_s = (it.green_s, it.yellow_s, it.red_s, it.elapsed_s)
        return _LIGHT.pack(it.signal.signal_id.encode(), *times_s, it.pole_index, it.frozen, it.state)
    return it.signal.signal_id.encode()[:31] if isinstance(it, Sign) else b""
