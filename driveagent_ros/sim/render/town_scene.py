"""The town as a scene graph: everything that does not move, in tiles that can be culled."""

import numpy as np
import panda3d.core as p3d

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render import buildings, engine, furniture, lights, roads, signs
from driveagent_ros.sim.render.facades import MAX_WALLS, Facades
from driveagent_ros.sim.render.lane_geometry import lane_sections
from driveagent_ros.sim.render.markings import markings
from driveagent_ros.sim.render.mesh import Mesh
from driveagent_ros.sim.render.terrain import Terrain
from driveagent_ros.sim.roadside_objects import StaticObject
from driveagent_ros.sim.town import Town

TILE_M = 48.0
# How far off each kind of thing is still drawn.
LAND_M = 500.0
BUILDINGS_M = 450.0
TREES_M = 240.0
DETAIL_M = 160.0


class TownNodes:
    def __init__(self, root: engine.Node, town: Town, static_objects: list[StaticObject]) -> None:
        sections = lane_sections(town)
        terrain = Terrain(sections)
        self.lowest_m = terrain.lowest_m
        points_m = np.concatenate([np.zeros((0, 3)), *(s.edges_m.reshape(-1, 3) for s in sections)])
        self._roads_by_x_m = np.ascontiguousarray(points_m[points_m[:, 0].argsort()].T)
        # Roughly from front to back, so that fewer pixels are painted twice.
        self.solids, self.glowing, paint, paved, land = (
            root.attach_new_node(name) for name in ("solids", "glowing", "paint", "paved", "land")
        )
        self._ground_layers = paint, paved
        self.glowing.set_light_off()
        tile(paint, markings(town, sections), DETAIL_M)
        tile(paved, roads.surfaces(sections), LAND_M)
        tile(paved, roads.aprons(sections), LAND_M)
        tile(land, terrain.relief(), LAND_M)
        engine.node_of(terrain.plain()).reparent_to(land)
        tile(self.solids, roads.supports(sections, terrain), BUILDINGS_M)
        self.facades = self._add_buildings([f for f in static_objects if f.tag == Tag.BUILDING])
        self._bulbs = self._add_furniture(static_objects)
        self._add_signals(static_objects)

    def floor_m(self, eye: Pose) -> float:
        """The height of the highest road below the eye and near it."""
        first, end = self._roads_by_x_m[0].searchsorted((eye.x_m - TILE_M, eye.x_m + TILE_M))
        _, y_m, z_m = self._roads_by_x_m[:, first:end]
        return float(z_m[(np.abs(y_m - eye.y_m) < TILE_M) & (z_m < eye.z_m)].max(initial=self.lowest_m))

    def separate_ground(self, offset: int) -> None:
        """Pulls paving `offset` ahead of land, and paint ahead of paving, as all lie in one plane."""
        paint, paved = self._ground_layers
        engine.pull_forward(paved, offset)
        engine.pull_forward(paint, 2 * offset)
        engine.pull_forward(self.solids, 2 * offset)
        # Lamps and lettering lie just in front of what carries them.
        engine.pull_forward(self.glowing, 2 * offset + (2 if offset else 0))

    def switch_lamps(self, on: bool) -> None:
        if on:
            self._bulbs.show()
        else:
            self._bulbs.hide()

    def _add_buildings(self, static_objects: list[StaticObject]) -> Facades:
        rng = np.random.default_rng(0)
        windowed, trim = [Mesh() for _ in buildings.WINDOWS_PX], Mesh()
        for count, static_object in enumerate(static_objects, start=1):
            buildings.add_building(windowed if 4 * count <= MAX_WALLS else None, trim, static_object, rng)
        tile(self.solids, trim, BUILDINGS_M, 3 * TILE_M)
        facades = Facades(windowed)
        tile(self.solids, facades.numbered, BUILDINGS_M, 3 * TILE_M).set_light_off()
        return facades

    def _add_furniture(self, static_objects: list[StaticObject]) -> engine.Node:
        trees, lamps, bulbs = Mesh(), Mesh(), Mesh()
        kinds, lamp, bulb = furniture.tree_kinds(), furniture.street_lamp(), furniture.lamp_bulb()
        for index, static_object in enumerate(static_objects):
            if static_object.tag == Tag.VEGETATION:
                scale = 2 * static_object.half_extent_m[2] / furniture.TREE_HEIGHT_M
                trees.add(kinds[index % len(kinds)], static_object.pose, scale)
            elif static_object.tag == Tag.POLE:
                lamps.add(lamp, static_object.pose)
                bulbs.add(bulb, static_object.pose)
        tile(self.solids, trees, TREES_M)
        tile(self.solids, lamps, DETAIL_M)
        return tile(self.glowing, bulbs, TREES_M)

    def _add_signals(self, static_objects: list[StaticObject]) -> None:
        posts = Mesh()
        faces: dict[str, tuple[Mesh, p3d.Texture]] = {}
        for static_object in static_objects:
            if static_object.heads:
                posts.add(lights.mast(static_object))
            elif signal := static_object.signal:
                posts.add(signs.sign_post(signal), static_object.pose)
                if static_object.type_id not in faces:
                    faces[static_object.type_id] = Mesh(), engine.texture_of(signs.sign_texture(signal))
                faces[static_object.type_id][0].add(signs.sign_face(signal), static_object.pose)
        tile(self.solids, posts, lights.VISIBLE_M)
        for mesh, texture in faces.values():
            tile(self.glowing, mesh, lights.VISIBLE_M).set_texture(texture)


def tile(parent: engine.Node, mesh: Mesh, visible_m: float, tile_m: float = TILE_M) -> engine.Node:
    group = parent.attach_new_node("tiles")
    corners_m, colours, uvs = mesh.arrays()
    centres_m = corners_m.mean(axis=1)
    cells = (centres_m[:, :2] // tile_m) @ (1, 1j)
    _, tile_of_quad, counts = np.unique(cells, return_inverse=True, return_counts=True)
    for inside in np.split(tile_of_quad.argsort(kind="stable"), counts.cumsum())[:-1]:
        switch = p3d.LODNode("tile")
        switch.set_center(engine.point(centres_m[inside].mean(axis=0)))
        switch.add_switch(visible_m + tile_m / 2, 0)
        engine.geometry(corners_m[inside], colours[inside], uvs[inside]).reparent_to(
            group.attach_new_node(switch)
        )
    return group
