"""The town as a scene graph: everything near a camera that does not move, in tiles that can be culled."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
import panda3d.core as p3d

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.patches import PATCH_M, Patch
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render import buildings, engine, furniture, lights, signs
from driveagent_ros.sim.render.facades import Facades
from driveagent_ros.sim.render.mesh import Mesh
from driveagent_ros.sim.render.patch_arrays import patch_arrays
from driveagent_ros.sim.render.plain import plain
from driveagent_ros.sim.render.shadow_map import Casters
from driveagent_ros.sim.render_input import RenderScene
from driveagent_ros.sim.static_world import StaticWorld
from driveagent_ros.sim.street_lamps import lamp_id

TILE_M = 48.0
# How far off each kind of thing is still drawn.
LAND_M = 500.0
BUILDINGS_M = 450.0
TREES_M = 240.0
DETAIL_M = 160.0
# The patches in sight are chosen from the nearest point of a grid, so that they seldom change.
SNAP_M = 64.0
CACHED_PATCHES = 40
CACHED_VICINITIES = 4
FLOOR_SQUARE_M = 32.0
# Roughly from front to back, so that fewer pixels are painted twice.
LAYERS = "solids", "glowing", "paint", "paved", "land"


class PatchNodes:
    """One patch's nodes, by layer, and what else the renderer needs of it."""

    def __init__(self, static_world: StaticWorld, patch: Patch) -> None:
        self.objects = objects = static_world.objects(patch)
        arrays = patch_arrays(static_world, patch)
        self.lowest_m, self.road_points_m = float(arrays.pop("lowest_m")), arrays.pop("road_points_m")
        meshes = {name: Mesh.of(records) for name, records in arrays.items()}
        self.walls = [meshes[f"walls {style}"] for style in range(len(buildings.WINDOWS_PX))]
        self.casters = Casters.of(objects)
        self.layers = {name: p3d.NodePath(name) for name in LAYERS}
        solids, glowing, paint, paved, land = self.layers.values()
        tile(paint, meshes["paint"], DETAIL_M)
        tile(paved, meshes["surfaces"], LAND_M)
        tile(paved, meshes["aprons"], LAND_M)
        tile(land, meshes["relief"], LAND_M)
        engine.node_of(meshes.get("plain", Mesh())).reparent_to(land)
        tile(solids, meshes["supports"], BUILDINGS_M)
        tile(solids, meshes.get("trim", Mesh()), BUILDINGS_M, 3 * TILE_M)
        tile(solids, furniture.trees(objects), TREES_M)
        lamps = [each.pose for each in objects if each.tag == Tag.POLE]
        tile(solids, furniture.street_lamp().copies(lamps), DETAIL_M)
        tile(solids, meshes.get("posts", Mesh()), lights.VISIBLE_M)
        for type_id, signal in {f.type_id: f.signal for f in objects if f.signal and not f.heads}.items():
            texture = engine.texture_of(signs.sign_texture(signal))
            tile(glowing, meshes[type_id], lights.VISIBLE_M).set_texture(texture)


class Vicinity:
    """The patches in sight of one place, joined."""

    def __init__(self, patches: Sequence[PatchNodes]) -> None:
        objects = [each for patch in patches for each in patch.objects]
        self.lowest_m = min(patch.lowest_m for patch in patches)
        self._casters = Casters(*map(np.concatenate, zip(*(patch.casters for patch in patches), strict=True)))
        self.facades = Facades([Mesh.joined(each) for each in zip(*(p.walls for p in patches), strict=True)])
        self.layers = {name: p3d.NodePath(name) for name in LAYERS}
        tile(self.layers["solids"], self.facades.numbered, BUILDINGS_M, 3 * TILE_M).set_light_off()
        for name, layer in self.layers.items():
            for patch in patches:
                patch.layers[name].instance_to(layer)
        self.lenses = lights.Lenses(self.layers["glowing"], objects)
        self._lamps = [each.pose for each in objects if each.tag == Tag.POLE]
        self._lamp_ids = [lamp_id(foot) for foot in self._lamps]
        self._bulbs, self._lit = self.layers["glowing"].attach_new_node("bulbs"), [False] * len(self._lamps)
        points_m = np.concatenate([patch.road_points_m for patch in patches])
        self._roads_by_x_m = np.ascontiguousarray(points_m[points_m[:, 0].argsort()].T, float)

    def floor_m(self, eye: Pose) -> float:
        """The height of the highest road below the eye and near it."""
        first, end = self._roads_by_x_m[0].searchsorted((eye.x_m - TILE_M, eye.x_m + TILE_M))
        _, y_m, z_m = self._roads_by_x_m[:, first:end]
        return float(z_m[(np.abs(y_m - eye.y_m) < TILE_M) & (z_m < eye.z_m)].max(initial=self.lowest_m))

    def switch_lamps(self, scene: RenderScene) -> Casters:
        """Shows the bulbs of the lamps that are lit, and returns what casts shadow or light."""
        lit = [scene.street_lamps.is_lit(key, scene.weather) for key in self._lamp_ids]
        if lit != self._lit:
            self._lit, feet = lit, list(itertools.compress(self._lamps, lit))
            self._bulbs.node().remove_all_children()
            tile(self._bulbs, furniture.lamp_bulb().copies(feet), TREES_M)
        return self._casters._replace(lamps_m=self._casters.lamps_m[np.array(lit, bool)])


class TownNodes:
    """Shows the part of a town that is in sight. Patches that were left behind are dropped."""

    def __init__(self, root: engine.Node, static_world: StaticWorld) -> None:
        self._static_world = static_world
        patch_nodes = functools.lru_cache(CACHED_PATCHES)(functools.partial(PatchNodes, static_world))
        self._vicinity = functools.lru_cache(CACHED_VICINITIES)(
            lambda patches: Vicinity([patch_nodes(patch) for patch in patches])
        )
        self._shown: Vicinity | None = None
        self._layers = {name: root.attach_new_node(name) for name in LAYERS}
        self._holders = {name: layer.attach_new_node("town") for name, layer in self._layers.items()}
        self.solids, self.glowing = self._layers["solids"], self._layers["glowing"]
        self.glowing.set_light_off()
        self._plain = self._layers["land"].attach_new_node("plain")
        if not static_world.is_small:
            engine.node_of(roving_plain()).reparent_to(self._plain)

    def show_around(self, eye: Pose) -> Vicinity:
        x_m, y_m = grid_point_m(eye)
        vicinity: Vicinity = self._vicinity(tuple(self._static_world.patches_near(x_m, y_m, LAND_M)))
        if vicinity is not self._shown:
            self._shown = vicinity
            for name, holder in self._holders.items():
                holder.node().remove_all_children()
                vicinity.layers[name].instance_to(holder)
        engine.place(self._plain, Pose(x_m, y_m, vicinity.lowest_m))
        return vicinity

    def separate_ground(self, offset: int) -> None:
        """Pulls paving `offset` ahead of land, and paint ahead of paving, as all lie in one plane."""
        engine.pull_forward(self._layers["paved"], offset)
        engine.pull_forward(self._layers["paint"], 2 * offset)
        engine.pull_forward(self.solids, 2 * offset)
        # Lamps and lettering lie just in front of what carries them.
        engine.pull_forward(self.glowing, 2 * offset + (2 if offset else 0))


def grid_point_m(eye: Pose) -> tuple[float, float]:
    return round(eye.x_m / SNAP_M) * SNAP_M, round(eye.y_m / SNAP_M) * SNAP_M


def roving_plain() -> Mesh:
    """The plain that follows the camera in a large town. A small town has one of its own."""
    lines_m = np.arange(-PATCH_M, PATCH_M + 1, FLOOR_SQUARE_M)
    return plain(lines_m, lines_m, 0.0, 0.0)


def tile(parent: engine.Node, mesh: Mesh, visible_m: float, tile_m: float = TILE_M) -> engine.Node:
    group = parent.attach_new_node("tiles")
    corners_m, colours, uvs = mesh.arrays()
    centres_m = corners_m.mean(axis=1)
    cells = (centres_m[:, :2] // tile_m) @ (1, 1j)
    _, tile_of_quad, counts = np.unique(cells, return_inverse=True, return_counts=True)
    vertices = engine.vertices_of(corners_m, colours, uvs)
    for inside in np.split(tile_of_quad.argsort(kind="stable"), counts.cumsum())[:-1]:
        switch = p3d.LODNode("tile")
        switch.set_center(engine.point(centres_m[inside].mean(axis=0)))
        switch.add_switch(visible_m + tile_m / 2, 0)
        engine.geometry(vertices[inside]).reparent_to(group.attach_new_node(switch))
    return group
