"""Meshes whose faces are coloured by their numbers, with a table of what each face is."""

from typing import NamedTuple

import numpy as np
import panda3d.core as p3d
from numpy.typing import ArrayLike, NDArray

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.patches import PATCH_M, WHOLE_TOWN, Patch
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render import engine, lights
from driveagent_ros.sim.render.encodings import TAG_OF_ALPHA
from driveagent_ros.sim.render.mesh import QUAD, Mesh, normals_of
from driveagent_ros.sim.render.object_meshes import object_meshes
from driveagent_ros.sim.render.patch_arrays import patch_arrays
from driveagent_ros.sim.render.town_scene import BUILDINGS_M, DETAIL_M, LAND_M, TILE_M, TREES_M, tile
from driveagent_ros.sim.static_world import StaticWorld

# A plane is a face's middle, its unit normal, and its half extent along each axis.
FACE = np.dtype([("plane", "f4", (3, 3)), ("instance", "i4"), ("tag", "i4")])
# 0 is the sky. The patches in sight each have a range of numbers, by their place in a repeating grid.
GRID_PATCHES = 5
PATCH_FACES = 1 << 17
FIRST_ACTOR_FACE = 1 + GRID_PATCHES**2 * PATCH_FACES
FACES = 1 << 23
# Scenery counts down from the last id that fits an instance image, as actors count up from the first.
LAST_INSTANCE = 0xFFFF
PATCH_INSTANCES = 1024
FLAT_M = 1e-4


class Faces(NamedTuple):
    numbered: Mesh
    table: NDArray[np.void]

    @classmethod
    def of(cls, mesh: Mesh, first: int, instances: ArrayLike = 0) -> "Faces":
        """Numbers a mesh's faces from `first`. A quad that is not flat makes two."""
        corners_m, colours, _ = mesh.arrays()
        is_bent = np.ptp(np.einsum("qcx,qx->qc", corners_m, normals_of(corners_m)), axis=1) > FLAT_M
        quads = np.repeat(np.arange(len(corners_m)), 1 + is_bent)
        corners_m, halved = corners_m[quads], np.flatnonzero(np.diff(quads) == 0)
        corners_m[halved, 3], corners_m[halved + 1, 1] = corners_m[halved, 2], corners_m[halved, 0]
        records, table = np.zeros(len(quads), QUAD), np.empty(len(quads), FACE)
        # The lowest two bits of each channel are left for the rasteriser's rounding.
        records["colour"] = (first + np.arange(len(quads))[:, None] >> (12, 6, 0, 18) & 63) * 4 + 2
        records["corners_m"], middles_m = corners_m, corners_m.mean(axis=1)
        half_extents_m = np.abs(corners_m - middles_m[:, None]).max(axis=1)
        table["plane"] = np.stack([middles_m, normals_of(corners_m), half_extents_m], axis=1)
        table["instance"] = np.broadcast_to(instances, len(colours))[quads]
        table["tag"] = TAG_OF_ALPHA[colours[quads, 3]]
        return cls(Mesh.of(records), table)


def moved(table: NDArray[np.void], pose: Pose) -> NDArray[np.void]:
    """The table of a mesh that is placed at the pose."""
    table, turn = table.copy(), pose.rotation().T
    planes = table["plane"]
    planes[:, 0] = planes[:, 0] @ turn + pose.xyz_m
    planes[:, 1] = planes[:, 1] @ turn
    planes[:, 2] = planes[:, 2] @ np.abs(turn)
    return table


class PatchFaces:
    """The faces of one patch, which are drawn as far off as in `town_scene`. Paint is left out."""

    def __init__(self, static_world: StaticWorld, patch: Patch, signal_actor_ids: tuple[int, ...]) -> None:
        column, row = (
            0 if patch == WHOLE_TOWN else int(at_m // PATCH_M) % GRID_PATCHES for at_m in patch[:2]
        )
        place = column * GRID_PATCHES + row
        self.first = 1 + place * PATCH_FACES
        self.table = np.empty(0, FACE)
        self.ground, self.objects = p3d.NodePath("ground"), p3d.NodePath("objects")
        arrays, objects = patch_arrays(static_world, patch), static_world.objects(patch)
        self.lowest_m = float(arrays["lowest_m"])
        tile(self.ground, self._number(Mesh.of(arrays["supports"])), BUILDINGS_M)
        for name in ("surfaces", "aprons", "relief"):
            tile(self.ground, self._number(Mesh.of(arrays[name])), LAND_M)
        if "plain" in arrays:
            engine.node_of(self._number(Mesh.of(arrays["plain"]))).reparent_to(self.ground)
        actor_ids = dict(zip(map(id, static_world.town.signals), signal_actor_ids, strict=False))
        last = LAST_INSTANCE - place * PATCH_INSTANCES
        instances = [actor_ids.get(id(each.signal), last - number) for number, each in enumerate(objects)]
        meshes = object_meshes(objects)
        for tags, visible_m, tile_m in (
            ({Tag.BUILDING}, BUILDINGS_M, 3 * TILE_M),
            ({Tag.VEGETATION}, TREES_M, TILE_M),
            ({Tag.POLE}, DETAIL_M, TILE_M),
            ({Tag.TRAFFIC_LIGHT, Tag.TRAFFIC_SIGN}, lights.VISIBLE_M, TILE_M),
        ):
            chosen = [number for number, each in enumerate(objects) if each.tag in tags]
            owners = [instances[number] for number in chosen for _ in range(len(meshes[number].arrays()[0]))]
            numbered = self._number(Mesh.joined(meshes[number] for number in chosen), owners)
            tile(self.objects, numbered, visible_m, tile_m)

    def _number(self, mesh: Mesh, instances: ArrayLike = 0) -> Mesh:
        numbered, table = Faces.of(mesh, self.first + len(self.table), instances)
        self.table = np.concatenate([self.table, table])
        return numbered
