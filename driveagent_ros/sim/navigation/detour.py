"""Writes a navigation mesh as Detour's tile set, which is the format of CARLA's Nav files."""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_CORNERS = 6
# The 16th bit of a neighbour's number marks the edge of a tile.
MAX_POLYGONS = (1 << 15) - 1
MAX_VERTICES = (1 << 16) - 1
WALKER_HEIGHT_M, WALKER_RADIUS_M, WALKER_CLIMB_M = 1.8, 0.3, 0.3

_SET_HEADER = struct.Struct("<4sii5fiiIi")
_TILE_HEADER = struct.Struct("<4s14i10f")
_POLYGON = struct.Struct("<I6H6HHBB")
_LINK_BYTES = 12
_DETAIL = struct.Struct("<IIBB2x")


class Area(IntEnum):
    """CARLA's kinds of ground. A polygon's flag is the bit of that number."""

    SIDEWALK = 1
    CROSSWALK = 2
    ROAD = 3


class Polygon(NamedTuple):
    corners: tuple[int, ...]
    """Numbers of vertices. The outline is convex, and turns from +y towards +x."""
    area: Area


def edges_of(corners: Sequence[int]) -> list[tuple[int, int]]:
    return list(zip(corners, [*corners[1:], corners[0]], strict=True))


def tile_set(vertices_m: NDArray[np.float64], polygons: Sequence[Polygon]) -> bytes:
    """A set of one tile, so that the client's random places are spread evenly by area."""
    if len(polygons) > MAX_POLYGONS or len(vertices_m) > MAX_VERTICES:
        raise ValueError(f"it would pass the limit of {MAX_POLYGONS:,} polygons or {MAX_VERTICES:,} vertices")
    # Detour's y is up.
    vertices_m = vertices_m[:, [0, 2, 1]]
    low_m, high_m = vertices_m.min(axis=0) - 1, vertices_m.max(axis=0) + 1
    owners = {edge: number for number, each in enumerate(polygons, 1) for edge in edges_of(each.corners)}
    records, details, triangles = [], [], list[bytes]()
    for corners, area in polygons:
        count, padding = len(corners), [0] * (MAX_CORNERS - len(corners))
        neighbours = [owners.get((end, start), 0) for start, end in edges_of(corners)]
        records.append(_POLYGON.pack(0, *corners, *padding, *neighbours, *padding, 1 << area, count, area))
        details.append(_DETAIL.pack(0, len(triangles), 0, count - 2))
        for last in range(2, count):
            # Two bits for each side say whether it is on the polygon's outline.
            outline_bits = (last == 2) | 1 << 2 | (last == count - 1) << 4
            triangles.append(bytes([0, last - 1, last, outline_bits]))
    links = sum(len(each.corners) for each in polygons)
    # The zeros are the tile's place, and the counts of detail vertices, tree nodes and off-mesh links.
    counts = 0, 0, 0, 0, len(polygons), len(vertices_m), links, len(polygons), 0, len(triangles), 0, 0
    walker_m = WALKER_HEIGHT_M, WALKER_RADIUS_M, WALKER_CLIMB_M
    header = _TILE_HEADER.pack(b"VAND", 7, *counts, len(polygons), *walker_m, *low_m, *high_m, 1.0)
    parts = [header, vertices_m.astype("<f4").tobytes(), *records, bytes(links * _LINK_BYTES), *details]
    tile = b"".join([*parts, *triangles])
    width_m, _, depth_m = high_m - low_m
    # A tile's reference is a salt of 1 above the bits that number its polygons.
    capacity = reference = MAX_POLYGONS + 1
    return _SET_HEADER.pack(b"TESM", 1, 1, *low_m, width_m, depth_m, 1, capacity, reference, len(tile)) + tile
