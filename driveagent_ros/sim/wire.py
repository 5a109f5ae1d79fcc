"""CARLA's encodings. Structs are positional msgpack arrays; streams are packed little-endian."""

import struct
from enum import IntEnum
from typing import Any

from driveagent_ros.sim.actors import Actor, RpcError
from driveagent_ros.sim.pose import Pose, Vec
from driveagent_ros.sim.releases import Release

# The client holds floats in 32 bits; anything near that range is a mistake and would overflow later.
LARGEST = 1e9

_NUMBERS = (float, int)
_TOKEN = struct.Struct("<IHBB16x")
_HEADER = struct.Struct("<IQQd6f")


class Payload(IntEnum):
    COLLISION = 0
    DEPTH = 1
    NORMALS = 2
    DVS = 3
    GNSS = 4
    IMU = 5
    OBSTACLE = 7
    OPTICAL_FLOW = 8
    RADAR = 9
    SEMANTIC_LIDAR = 10
    LIDAR = 11
    RGB = 13
    SEMANTIC_SEGMENTATION = 14
    INSTANCE_SEGMENTATION = 15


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
    return b"".join([header(kind, frame, time_s, at, *parts), *parts])


def header(kind: int, frame: int, time_s: float, at: Pose, *parts: bytes | memoryview) -> bytes:
    """What goes before the parts of a message."""
    size = _HEADER.size - 4 + sum(memoryview(part).nbytes for part in parts)
    return _HEADER.pack(size, kind, frame, time_s, *at)
