"""CARLA's encodings. Structs are positional msgpack arrays; streams are packed little-endian."""

import struct
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from driveagent_ros.sim.actors import Actor, Light, RpcError, Sign, Vehicle, Walker
from driveagent_ros.sim.pose import Pose, Vec
from driveagent_ros.sim.releases import Release
from driveagent_ros.sim.render_input import LightState

# The client holds floats in 32 bits; anything near that range is a mistake and would overflow later.
LARGEST = 1e9

_NUMBERS = (float, int)
_TOKEN = struct.Struct("<IHBB16x")
_HEADER = struct.Struct("<IQQd6f")
_EPISODE = struct.Struct("<Qdf3iI")
_ACTOR = struct.Struct("<IB15f54s")
_VEHICLE = struct.Struct("<3f3?ifB?IB")
_WALKER = struct.Struct("<4f?")
_LIGHT = struct.Struct("<32s4fI?B")


class Payload(IntEnum):
    COLLISION = 0
    DEPTH = 1
    GNSS = 4
    IMU = 5
    RGB = 13
    SEMANTIC_SEGMENTATION = 14


def number(value: Any) -> float:
    """Returns a finite number or refuses it. One NaN would spread to every actor that touches its owner."""
    if isinstance(value, _NUMBERS) and -LARGEST < value < LARGEST:
        return float(value)
    raise RpcError(f"{value!r} is not a usable number")


def vec(wire: list[float]) -> Vec:
    x, y, z = wire
    return number(x), number(y), number(z)


def pose(transform: list[list[float]]) -> Pose:
    return Pose(*vec(transform[0]), *vec(transform[1]))


def transform(at: Pose) -> list[Any]:
    return [at[:3], at[3:]]


def token(stream_id: int, port: int) -> bytes:
    """A stream token. It has no address, so the client uses the host that it was given."""
    return _TOKEN.pack(stream_id, port, 1, 0)


def box(actor: Actor) -> list[Any]:
    return [actor.box_centre_m, actor.half_extent_m, [0.0, 0.0, 0.0]]


def world_box(at: Pose, centre_m: Vec, half_extent_m: Vec) -> list[Any]:
    """A bounding box in the world's frame. `centre_m` is in the frame of `at`."""
    return [at.compose(Pose(*centre_m)).xyz_m, half_extent_m, at[3:]]


def actor(it: Actor, release: Release, stream_token: bytes = b"") -> list[Any]:
    description = [it.uid, it.type_id, release.to_client(it.attributes)]
    tags = bytes([it.tag]) if it.tag else b""
    return [it.id, it.parent.id if it.parent else 0, description, box(it), tags, stream_token]


def message(kind: int, frame: int, time_s: float, at: Pose, *parts: bytes | memoryview) -> bytes:
    size = _HEADER.size - 4 + sum(memoryview(part).nbytes for part in parts)
    return b"".join([_HEADER.pack(size, kind, frame, time_s, *at), *parts])


def episode_state(
    episode_id: int, wall_s: float, dt_s: float, map_changed: bool, actors: Iterable[Actor]
) -> bytes:
    rows = [
        _ACTOR.pack(
            a.id, 1, *a.pose, *a.velocity_mps, 0, 0, a.yaw_rate_dps, *a.acceleration_mps2, _own_state(a)
        )
        for a in actors
    ]
    return b"".join([_EPISODE.pack(episode_id, wall_s, dt_s, 0, 0, 0, map_changed), *rows])


def _own_state(it: Actor) -> bytes:
    if isinstance(it, Light):
        times_s = (it.green_s, it.yellow_s, it.red_s, it.elapsed_s)
        return _LIGHT.pack(it.signal.signal_id.encode(), *times_s, it.pole_index, it.frozen, it.state)
    if isinstance(it, Sign):
        return it.signal.signal_id.encode()[:31]
    if isinstance(it, Vehicle):
        if isinstance(it.active_signal, Light):
            light = (it.active_signal.state, True, it.active_signal.id)
        else:  # Red with no light is how the Traffic Manager learns of a stop or yield sign.
            light = (LightState.RED if it.active_signal else LightState.GREEN, False, 0)
        return _VEHICLE.pack(*it.control, it.limit_kmh, *light, 0)
    if isinstance(it, Walker):
        return _WALKER.pack(*it.control.direction, it.control.speed_mps, it.control.jump)
    return b""
