"""Casts rays at the meshes that the cameras draw, with Embree."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore import EmbreeDevice
from embreex.rtcore_scene import EmbreeScene
from numpy.typing import ArrayLike, NDArray

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.patches import CONTEXT_M, WHOLE_TOWN, Patch
from driveagent_ros.sim.render.actor_meshes import CACHED_MESHES, ActorMeshes
from driveagent_ros.sim.render.encodings import TAG_OF_ALPHA
from driveagent_ros.sim.render.mesh import Floats, Mesh
from driveagent_ros.sim.render.object_meshes import object_meshes
from driveagent_ros.sim.render.patch_arrays import patch_arrays
from driveagent_ros.sim.render_input import RenderScene, SceneActor
from driveagent_ros.sim.static_world import StaticWorld

GROUND = "surfaces", "aprons", "relief", "plain", "supports"
# Enough for the longest range, and a little more.
CACHED_PATCHES = 96
# A ray that meets the back of a face goes on from this far behind it, at most so many times.
BEHIND_M = 0.002
MAX_BACK_FACES = 16
# Paint is at most this far above or below its road.
PAINT_M = 0.1
# No actor's mesh sticks out of its box by more.
OVERHANG_M = 2.0


class Hits(NamedTuple):
    """What each ray met first."""

    distances_m: Floats
    """Infinite where it met nothing."""
    cosines: Floats
    """Of the angle between the ray and the surface's normal."""
    tags: NDArray[np.uint8]
    actor_ids: NDArray[np.uint32]
    """0 for scenery."""


class Shape:
    """One-sided quads that rays can hit. As in the cameras and in CARLA, a face is not seen from behind."""

    def __init__(self, mesh: Mesh) -> None:
        corners_m, colours, _ = mesh.arrays()
        self.tags = TAG_OF_ALPHA[colours[:, 3]]
        points_m = corners_m.reshape(-1, 3) if len(corners_m) else np.zeros((1, 3))
        self.low_m, self.high_m = points_m.min(axis=0), points_m.max(axis=0)
        # Embree has 32 bits, which far from the origin are too few for `BEHIND_M`.
        self.centre_m = (self.low_m + self.high_m) / 2
        self.radius_m = math.dist(self.centre_m, self.high_m)
        self._scene = EmbreeScene(_device())
        if len(corners_m):
            TriangleMesh(self._scene, (corners_m - self.centre_m)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 3))

    def cast(self, origins_m: Floats, directions: Floats, reaches_m: Floats) -> Iterator[tuple[Any, ...]]:
        """Yields, in batches, the numbers of the rays that hit, and their distances, cosines and quads."""
        rays, gone_m = np.arange(len(directions)), np.zeros(len(directions))
        starts_m = np.broadcast_to(np.float32(origins_m - self.centre_m), directions.shape)
        aims, left_m = np.asarray(directions, np.float32), reaches_m.astype(np.float32)
        for _ in range(MAX_BACK_FACES):
            found = self._scene.run(starts_m, aims, left_m, output=True)
            met = np.flatnonzero(found["primID"] >= 0)
            normals, aims, steps_m = found["Ng"].take(met, 0), aims.take(met, 0), found["tfar"][met]
            cosines = -np.einsum("ij,ij->i", normals, aims) / np.sqrt(np.einsum("ij,ij->i", normals, normals))
            rays, gone_m, front = rays[met], gone_m[met] + steps_m, cosines > 0
            yield rays[front], gone_m[front], cosines[front], found["primID"][met[front]] // 2
            back = np.flatnonzero(~front & (gone_m + BEHIND_M < reaches_m[rays]))
            if not len(back):
                return
            rays, gone_m, aims = rays[back], gone_m[back] + BEHIND_M, aims[back]
            starts_m = starts_m[met[back]] + aims * (steps_m[back, None] + np.float32(BEHIND_M))
            left_m = (reaches_m[rays] - gone_m).astype(np.float32)


class PatchShapes:
    """What does not move in one patch of a town."""

    def __init__(self, static_world: StaticWorld, patch: Patch) -> None:
        arrays, objects = patch_arrays(static_world, patch), static_world.objects(patch)
        ground = Mesh.joined(Mesh.of(arrays[name]) for name in GROUND if name in arrays)
        meshes = [ground, *object_meshes(objects)]
        self.solid = Shape(Mesh.joined(meshes))
        numbers = {id(signal): number for number, signal in enumerate(static_world.town.signals)}
        carried = [-1, *(numbers.get(id(each.signal), -1) for each in objects)]
        self.signal_numbers = np.repeat(carried, [len(mesh.arrays()[0]) for mesh in meshes])
        """For each quad, the place among the town's signals of its light or sign, or -1."""
        self._paint = arrays["paint"]

    @functools.cached_property
    def paint(self) -> Shape:
        """Apart from the rest, as it lies in the plane of the road."""
        return Shape(Mesh.of(self._paint))


class RayCaster:
    """Casts rays in one town. The same actors and rays always give the same hits."""

    def __init__(self, static_world: StaticWorld) -> None:
        self._static_world = static_world
        self._patch = functools.lru_cache(CACHED_PATCHES)(functools.partial(PatchShapes, static_world))
        self._actor_meshes = ActorMeshes()
        self._shape = functools.lru_cache(CACHED_MESHES)(Shape)
        self._actors: tuple[SceneActor, ...] = ()
        self._signal_actor_ids = np.zeros(0, int)

    def show(self, scene: RenderScene) -> None:
        # The last id, which -1 picks, is for what carries no signal.
        self._actors, self._signal_actor_ids = scene.actors, np.array([*scene.signal_actor_ids, 0])

    def cast(
        self,
        origins_m: ArrayLike,
        directions: Floats,
        reach_m: ArrayLike,
        *,
        ignored_id: int = 0,
        with_town: bool = True,
        with_paint: bool = False,
    ) -> Hits:
        """Casts rays along unit vectors (n, 3). They may share one origin, and one reach.

        Without `with_paint`, a road's markings have the tag of the road.
        """
        count, origins_m = len(directions), np.asarray(origins_m, float)
        hits = Hits(np.full(count, np.inf), np.zeros(count), np.zeros(count, np.uint8), np.zeros(count, "u4"))
        if not count:
            return hits
        left_m = np.full(count, reach_m, float)

        def note(shape: Shape, rays: Any, distances_m: Any, cosines: Any, quads: Any) -> None:
            hits.distances_m[rays] = left_m[rays] = distances_m
            hits.cosines[rays], hits.tags[rays] = cosines, shape.tags[quads]

        patches = (
            self._patches_under(origins_m, origins_m + directions * left_m[:, None]) if with_town else []
        )
        for patch in patches:
            for rays, distances_m, cosines, quads in patch.solid.cast(origins_m, directions, left_m):
                note(patch.solid, rays, distances_m, cosines, quads)
                hits.actor_ids[rays] = self._signal_actor_ids[patch.signal_numbers[quads]]
        for actor, shape, chosen in self._actors_in_the_way(origins_m, directions, left_m, ignored_id):
            rotation, starts_m = (
                actor.pose.rotation(),
                origins_m if origins_m.ndim == 1 else origins_m[chosen],
            )
            local = (starts_m - actor.pose.xyz_m) @ rotation, directions[chosen] @ rotation
            for rays, *found in shape.cast(*local, left_m[chosen]):
                note(shape, chosen[rays], *found)
                hits.actor_ids[chosen[rays]] = actor.actor_id
        if with_paint:
            on_road = np.flatnonzero(hits.tags == Tag.ROAD)
            above_m = (origins_m + directions * left_m[:, None])[on_road] + (0, 0, PAINT_M)
            down, depths_m = np.tile((0.0, 0.0, -1.0), (len(on_road), 1)), np.full(len(on_road), 2 * PAINT_M)
            for patch in patches:
                for rays, _, _, quads in patch.paint.cast(above_m, down, depths_m):
                    hits.tags[on_road[rays]] = patch.paint.tags[quads]
        return hits

    def _patches_under(self, starts_m: Floats, ends_m: Floats) -> list[PatchShapes]:
        """The patches that the rays may touch, the nearest first, as its hits cut most rays short."""
        if self._static_world.is_small:
            return [self._patch(WHOLE_TOWN)]
        starts_m, (x_m, y_m, _) = starts_m.reshape(-1, 3), np.ascontiguousarray(ends_m.T)
        low_m = np.minimum(starts_m.min(axis=0)[:2], (x_m.min(), y_m.min()))
        high_m = np.maximum(starts_m.max(axis=0)[:2], (x_m.max(), y_m.max()))
        eye_m = starts_m[0, :2]
        reach_m = math.sqrt(((x_m - eye_m[0]) ** 2 + (y_m - eye_m[1]) ** 2).max())
        # A road or a building that crosses a patch's edge belongs to one side.
        near = [
            patch
            for patch in self._static_world.patches_near(eye_m[0], eye_m[1], reach_m + CONTEXT_M)
            if (patch.bounds_m(CONTEXT_M)[:2] <= high_m).all()
            and (patch.bounds_m(CONTEXT_M)[2:] >= low_m).all()
        ]
        shapes = map(self._patch, sorted(near, key=lambda patch: not patch.holds(eye_m)))
        return [
            s for s in shapes if (s.solid.low_m[:2] <= high_m).all() and (s.solid.high_m[:2] >= low_m).all()
        ]

    def _actors_in_the_way(
        self, origins_m: Floats, directions: Floats, left_m: Floats, ignored_id: int
    ) -> Iterator[tuple[SceneActor, Shape, NDArray[np.intp]]]:
        """Each actor within reach, its shape, and the rays that pass through the sphere around that."""
        eye_m = origins_m.reshape(-1, 3).mean(axis=0)
        spread_m, reach_m = np.linalg.norm(origins_m - eye_m, axis=-1).max(), left_m.max()
        by_axis = np.ascontiguousarray(directions.T)
        for actor in self._actors:
            size_m = 2 * math.hypot(*actor.model.half_extent_m) + OVERHANG_M
            if (
                actor.actor_id == ignored_id
                or math.dist(actor.pose.xyz_m, eye_m) > reach_m + spread_m + size_m
            ):
                continue
            shape = self._shape(self._actor_meshes.of(actor))
            sight_m = actor.pose.rotation() @ shape.centre_m + actor.pose.xyz_m - eye_m
            distance_m, radius_m = math.hypot(*sight_m), shape.radius_m + spread_m
            chosen = np.arange(len(directions))
            if distance_m > radius_m:
                chosen = np.flatnonzero(sight_m @ by_axis >= math.sqrt(distance_m**2 - radius_m**2))
                chosen = chosen[left_m[chosen] >= distance_m - radius_m]
            if len(chosen):
                yield actor, shape, chosen


@functools.cache
def _device() -> Any:
    return EmbreeDevice()
