"""Flat-shaded meshes of quads, in CARLA's frame."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.pose import Pose, Vec

Rgb = tuple[int, int, int]
Floats = NDArray[np.float64]

UP = (0.0, 0.0, 1.0)
FORWARD = (1.0, 0.0, 0.0)
BACKWARD = (-1.0, 0.0, 0.0)
# Alpha is never blended. It carries the tag to the frame, with room for the rasteriser's rounding.
TAG_STEP = 4
GLOW_BIT = 128
QUAD = np.dtype([("corners_m", "f4", (4, 3)), ("colour", "u1", 4), ("uvs", "f4", (4, 2))])


def alpha_of(tag: Tag, glows: bool = False) -> int:
    return tag * TAG_STEP + TAG_STEP // 2 + GLOW_BIT * glows


def normals_of(corners_m: Floats) -> Floats:
    # By hand: a town asks thousands of times, for a few quads each, and `np.cross` is slow to start.
    (x, y, z), (u, v, w) = (corners_m[:, 2:] - corners_m[:, :2]).transpose(1, 2, 0)
    normals = np.array([y * w - z * v, z * u - x * w, x * v - y * u])
    return np.asarray(normals / np.maximum(np.sqrt((normals * normals).sum(axis=0)), 1e-12)).T


def band(first_m: Floats, second_m: Floats) -> Floats:
    """The quads between two lines of equally many points."""
    return np.stack([first_m[:-1], first_m[1:], second_m[1:], second_m[:-1]], axis=1)


def fan(outline: Floats) -> Floats:
    """A convex outline as quads; a triangle repeats its last corner."""
    last = len(outline) - 1
    return outline[[[0, i, i + 1, min(i + 2, last)] for i in range(1, last, 2)]]


def circle(sides: int) -> Floats:
    """Points (sides, 2) on the unit circle, with a level side at the top for 4, 8 or 12 sides."""
    angles = (np.arange(sides) + 0.5) * math.tau / sides
    return np.column_stack([np.cos(angles), np.sin(angles)])


def rectangle(back_m: float, front_m: float, half_width_m: float, z_m: float, y_m: float = 0.0) -> Floats:
    left_m, right_m = y_m - half_width_m, y_m + half_width_m
    return np.array(
        [(back_m, left_m, z_m), (front_m, left_m, z_m), (front_m, right_m, z_m), (back_m, right_m, z_m)]
    )


def upright(centre_m: Vec, outline_m: ArrayLike) -> Floats:
    """An outline of (y, z) offsets, stood across the x axis."""
    return np.insert(np.asarray(outline_m, float), 0, 0.0, axis=1) + centre_m


class Mesh:
    """Collects one-sided quads. `tag` and `glows` apply to whatever is added next."""

    def __init__(self, tag: Tag = Tag.NONE, glows: bool = False) -> None:
        self.tag = tag
        self.glows = glows
        self._parts: list[tuple[Floats, NDArray[np.uint8], Floats]] = []

    @classmethod
    def of(cls, records: NDArray[np.void]) -> "Mesh":
        mesh = cls()
        mesh._parts = [(records["corners_m"].astype(float), records["colour"], records["uvs"].astype(float))]
        return mesh

    @classmethod
    def joined(cls, meshes: Iterable["Mesh"]) -> "Mesh":
        mesh = cls()
        mesh._parts = [each.arrays() for each in meshes]
        return mesh

    def records(self) -> NDArray[np.void]:
        """The mesh as one array, from which `of` makes it again."""
        corners_m, colours, uvs = self.arrays()
        records = np.empty(len(corners_m), QUAD)
        records["corners_m"], records["colour"], records["uvs"] = corners_m, colours, uvs
        return records

    def copies(self, poses: Sequence[Pose], scales: ArrayLike = 1.0) -> "Mesh":
        """A mesh that has this one at each pose."""
        (corners_m, colours, uvs), count, mesh = self.arrays(), len(poses), Mesh()
        axes = np.array([pose.axes() for pose in poses]).reshape(-1, 3, 3) * np.reshape(scales, (-1, 1, 1))
        placed_m = corners_m.reshape(-1, 3) @ axes + np.array(poses).reshape(-1, 1, 6)[..., :3]
        mesh._parts = [
            (placed_m.reshape(-1, 4, 3), np.tile(colours, (count, 1)), np.tile(uvs, (count, 1, 1)))
        ]
        return mesh

    def arrays(self) -> tuple[Floats, NDArray[np.uint8], Floats]:
        """Corners (n, 4, 3), RGBA colours (n, 4) and texture coordinates (n, 4, 2)."""
        if not self._parts:
            return np.empty((0, 4, 3)), np.empty((0, 4), np.uint8), np.empty((0, 4, 2))
        if len(self._parts) > 1:
            corners_m, colours, uvs = (np.concatenate(column) for column in zip(*self._parts, strict=True))
            self._parts = [(corners_m, colours, uvs)]
        return self._parts[0]

    def quads(
        self, corners_m: ArrayLike, rgb: ArrayLike, facing: ArrayLike = UP, uvs: ArrayLike | None = None
    ) -> None:
        """Adds quads, each wound to be seen from the side that `facing` points to."""
        corners = np.array(corners_m, float).reshape(-1, 4, 3)
        coordinates = np.zeros((len(corners), 4, 2))
        colours = np.empty((len(corners), 4), np.uint8)
        colours[:, :3] = np.clip(rgb, 0, 255)
        # A texture multiplies alpha, and brings its own.
        colours[:, 3] = alpha_of(self.tag, self.glows) if uvs is None else 255
        if uvs is not None:
            coordinates[:] = uvs
        backwards = (normals_of(corners) * np.asarray(facing)).sum(axis=1) < 0
        corners[backwards] = corners[backwards, ::-1]
        coordinates[backwards] = coordinates[backwards, ::-1]
        self._parts.append((corners, colours, coordinates))

    def loft(self, rings_m: Sequence[Floats] | Floats, rgb: ArrayLike, capped: bool = True) -> None:
        """A skin over convex rings of equally many points."""
        rings = np.asarray(rings_m, float)
        centres = rings.mean(axis=1)
        turned = np.roll(rings, -1, axis=1)
        sides = np.stack([rings[:-1], turned[:-1], turned[1:], rings[1:]], axis=2)
        outwards = sides.mean(axis=2) - (centres[:-1, None] + centres[1:, None]) / 2
        self.quads(sides, rgb, outwards.reshape(-1, 3))
        if capped:
            self.quads(fan(rings[0]), rgb, centres[0] - centres[1])
            self.quads(fan(rings[-1]), rgb, centres[-1] - centres[-2])

    def box(self, centre_m: Vec, half_extent_m: Vec, rgb: Rgb) -> None:
        (x_m, y_m, z_m), (dx_m, dy_m, dz_m) = centre_m, half_extent_m
        self.loft([rectangle(x_m - dx_m, x_m + dx_m, dy_m, z_m + side * dz_m, y_m) for side in (-1, 1)], rgb)

    def tube(
        self,
        start_m: ArrayLike,
        end_m: ArrayLike,
        radius_m: float,
        rgb: Rgb,
        sides: int = 6,
        end_radius_m: float | None = None,
    ) -> None:
        start, end = np.asarray(start_m, float), np.asarray(end_m, float)
        axis = (end - start) / max(float(np.linalg.norm(end - start)), 1e-9)
        across = np.cross(axis, FORWARD if abs(axis[2]) > 0.9 else UP)
        across /= max(float(np.linalg.norm(across)), 1e-9)
        ring = circle(sides) @ np.array([across, np.cross(axis, across)])
        self.loft([start + ring * radius_m, end + ring * (end_radius_m or radius_m)], rgb)

    def ball(self, centre_m: ArrayLike, radii_m: Vec, rgb: Rgb, sides: int = 8) -> None:
        rings = [
            np.column_stack([circle(sides) * math.sqrt(1 - height**2), np.full(sides, height)])
            for height in (-0.92, -0.4, 0.35, 0.92)
        ]
        self.loft(np.array(rings) * radii_m + np.asarray(centre_m), rgb)

    def panel(self, centre_m: Vec, half_width_m: float, half_height_m: float, rgb: Rgb, facing: Vec) -> None:
        """An upright rectangle across the x axis."""
        outline = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (half_width_m, half_height_m)
        self.quads(upright(centre_m, outline), rgb, facing)

    def add(self, other: "Mesh", pose: Pose | None = None, scale: Vec | float = 1.0) -> None:
        corners_m, colours, uvs = other.arrays()
        corners_m = corners_m * scale
        if pose is not None:
            corners_m = corners_m @ pose.rotation().T + pose.xyz_m
        self._parts.append((corners_m, colours, uvs))
