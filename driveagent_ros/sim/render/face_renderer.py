"""Finds the face that each pixel shows, for the cameras that give geometry or instances.

The rasteriser rounds corners to whole pixels, which puts its depth for a road 60 m away out by some 20 cm.
So it fills each face with a colour that is the face's number, and the depth is taken from the face's plane.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.patches import Patch
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render import engine
from driveagent_ros.sim.render.actor_meshes import ActorMeshes
from driveagent_ros.sim.render.compiled import compiled, f32, i32
from driveagent_ros.sim.render.faces import FACE, FACES, FIRST_ACTOR_FACE, Faces, PatchFaces, moved
from driveagent_ros.sim.render.mesh import Floats, Mesh
from driveagent_ros.sim.render.town_scene import CACHED_PATCHES, LAND_M, grid_point_m, roving_plain
from driveagent_ros.sim.render_input import Camera, RenderScene
from driveagent_ros.sim.static_world import StaticWorld

Numbers = NDArray[np.int32]

CACHED_ACTORS = 1024
# Near the horizon, a row of pixels spans a road and the land under it. Finer rows part them. An odd number.
ROWS_PER_PX = 3


class FaceRenderer:
    def __init__(self, static_world: StaticWorld) -> None:
        self.table = np.zeros(FACES, FACE)
        """By number, the faces of the last image. Only the rows in use take up memory."""
        self._static_world = static_world
        self._engine = engine.Engine()
        unlit = self._engine.root.attach_new_node("unlit")
        unlit.set_light_off()
        self._actors, self._objects, self._ground = (
            unlit.attach_new_node(name) for name in ("actors", "objects", "ground")
        )
        self._signal_actor_ids: tuple[int, ...] = ()
        self._patch = functools.lru_cache(CACHED_PATCHES)(self._number_patch)
        self._numbered = functools.lru_cache(CACHED_ACTORS)(_numbered)
        self._actor_meshes = ActorMeshes()
        self._patches: list[PatchFaces] = []
        self._scene: RenderScene | None = None
        self._placed: dict[int, engine.Node] = {}
        self._first_actor = FIRST_ACTOR_FACE
        self._plain = None if static_world.is_small else _numbered(roving_plain(), FIRST_ACTOR_FACE)
        if self._plain:
            self._first_actor += len(self._plain[1])

    def numbers(self, scene: RenderScene, camera: Camera, with_ground: bool = True) -> Numbers:
        """Each pixel's face, top row first. Without the ground, the rows are those of a colour image."""
        self._show_town(scene, camera.pose)
        self._show_actors(scene)
        carrier = next((each for each in scene.actors if each.actor_id == camera.carrier_id), None)
        hidden = [] if with_ground else [self._ground]
        if carrier and self._actor_meshes.is_hidden(carrier, camera):
            hidden.append(self._placed[carrier.actor_id])
        for node in hidden:
            node.hide()
        rows = ROWS_PER_PX if with_ground else 1
        colours = self._engine.colours(camera, rows)
        for node in hidden:
            node.show()
        return _decode(colours, rows)

    def depth_m(self, numbers: Numbers, camera: Camera) -> NDArray[np.float32]:
        """Distance along the optical axis; `FAR_M` in the sky."""
        forward, right, up = np.array(camera.pose.axes())
        right, down = right / engine.focal_px(camera), -up / engine.focal_px(camera)
        first = forward + right * (0.5 - camera.width_px / 2) + down * (0.5 - camera.height_px / 2)
        view = np.array([camera.pose.xyz_m, forward, first, right, down])
        return _depth_m(numbers, self.table["plane"], view, engine.NEAR_M, engine.FAR_M)

    def actor_ids(self, numbers: Numbers) -> Numbers:
        """The vehicle, walker or prop at each pixel, or 0."""
        return np.where(numbers >= FIRST_ACTOR_FACE, self.table["instance"][numbers], 0)

    def close(self) -> None:
        self._engine.close()
        vars(self).clear()

    def _number_patch(self, patch: Patch) -> PatchFaces:
        return PatchFaces(self._static_world, patch, self._signal_actor_ids)

    def _show_town(self, scene: RenderScene, eye: Pose) -> None:
        x_m, y_m = grid_point_m(eye)
        near = self._static_world.patches_near(x_m, y_m, LAND_M)
        if scene.signal_actor_ids != self._signal_actor_ids:
            self._signal_actor_ids = scene.signal_actor_ids
            self._patch.cache_clear()
        patches = [self._patch(patch) for patch in near]
        if patches != self._patches:
            self._objects.node().remove_all_children()
            self._ground.node().remove_all_children()
            for patch in patches:
                patch.objects.instance_to(self._objects)
                patch.ground.instance_to(self._ground)
                if patch not in self._patches:
                    self._enter(patch.first, patch.table)
            self._patches = patches
        if self._plain:
            (node, table), pose = self._plain, Pose(x_m, y_m, min(patch.lowest_m for patch in patches))
            node.reparent_to(self._ground)
            engine.place(node, pose)
            self._enter(FIRST_ACTOR_FACE, moved(table, pose))

    def _show_actors(self, scene: RenderScene) -> None:
        if scene is self._scene:
            return
        self._actors.node().remove_all_children()
        self._scene, self._placed, first = scene, {}, self._first_actor
        for actor in scene.actors:
            mesh = self._actor_meshes.of(actor)
            node, table = self._numbered(mesh, first)
            node.reparent_to(self._actors)
            engine.place(node, actor.pose)
            self._enter(first, moved(table, actor.pose))["instance"] = actor.actor_id
            self._placed[actor.actor_id] = node
            # Room for every quad to bend, so that a walker's stride does not renumber the actors after it.
            first += 2 * len(mesh.arrays()[0])

    def _enter(self, first: int, table: NDArray[np.void]) -> NDArray[np.void]:
        rows = self.table[first : first + len(table)]
        rows[:] = table
        return rows


def _numbered(mesh: Mesh, first: int) -> tuple[engine.Node, NDArray[np.void]]:
    numbered, table = Faces.of(mesh, first)
    return engine.node_of(numbered), table


@compiled
def _decode(colours: NDArray[np.int32], rows: int) -> Numbers:
    numbers = np.empty((len(colours) // rows, colours.shape[1]), np.int32)
    for y in range(len(numbers)):
        drawn, row = colours[len(colours) - 1 - y * rows - rows // 2], numbers[y]
        for x in range(len(row)):
            bgra = drawn[x]
            row[x] = i32(
                (bgra >> 26 & 31) << 18 | (bgra >> 18 & 63) << 12 | (bgra >> 10 & 63) << 6 | bgra >> 2 & 63
            )
    return numbers


@compiled
def _depth_m(numbers: Numbers, planes: Any, view: Floats, near_m: float, far_m: float) -> NDArray[np.float32]:
    """`view` is the eye, its forward axis, the first pixel's ray, and what a step right and down add."""
    depths_m = np.full(numbers.shape, far_m, np.float32)
    for y in range(len(numbers)):
        row, start = numbers[y], 0
        while start < len(row):
            end = start + 1
            while end < len(row) and row[np.uint32(end)] == row[start]:
                end += 1
            if row[start]:
                _fill(depths_m[y, start:end], start, y, planes[row[start]], view, near_m, far_m)
            start = end
    return depths_m


@compiled
def _fill(run_m: Any, x: int, y: int, plane: Any, view: Floats, near_m: float, far_m: float) -> None:
    gap_m = facing = turn = middle_m = half_m = 0.0
    for axis in range(3):
        sight_m, normal = plane[0, axis] - view[0, axis], plane[1, axis]
        gap_m -= sight_m * normal
        facing -= (view[2, axis] + x * view[3, axis] + y * view[4, axis]) * normal
        turn -= view[3, axis] * normal
        middle_m += sight_m * view[1, axis]
        half_m += plane[2, axis] * abs(view[1, axis])
    # A pixel at a face's edge may lie just outside it, where its plane can be anywhere.
    least_m, most_m = f32(max(middle_m - half_m, near_m)), f32(min(middle_m + half_m, far_m))
    for index in range(len(run_m)):
        depth_m = f32(gap_m) / max(f32(facing) + f32(turn) * f32(i32(index)), f32(1e-9))
        run_m[index] = min(max(depth_m, least_m), most_m)
