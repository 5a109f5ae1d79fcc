"""Makes the meshes of one patch of a town. They are arrays, so that the cache can keep them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from driveagent_ros.core.array_cache import Arrays
from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.patches import WHOLE_TOWN
from driveagent_ros.sim.render import buildings, lights, roads, signs
from driveagent_ros.sim.render.markings import markings
from driveagent_ros.sim.render.mesh import Mesh
from driveagent_ros.sim.render.survey import Site
from driveagent_ros.sim.static_object import StaticObject


def patch_meshes(site: Site, objects: Sequence[StaticObject]) -> Arrays:
    """All but the trees and lamps, which are quicker to copy than to read."""
    terrain = site.terrain
    meshes: defaultdict[str, Mesh] = defaultdict(
        Mesh,
        paint=markings(site),
        surfaces=roads.surfaces(site.own_sections),
        aprons=site.own_aprons,
        supports=roads.supports(site.own_sections, site.sections, terrain),
    )
    if site.patch == WHOLE_TOWN:
        meshes.update(relief=terrain.relief(site.patch, terrain.lowest_m), plain=terrain.plain())
    else:
        meshes.update(relief=terrain.relief(site.patch))
    rng, walls = site.patch.rng(), [meshes[f"walls {style}"] for style in range(len(buildings.WINDOWS_PX))]
    for each in objects:
        if each.tag == Tag.BUILDING:
            buildings.add_building(walls, meshes["trim"], each, rng)
        elif each.heads:
            meshes["posts"].add(lights.mast(each))
        elif each.signal:
            meshes["posts"].add(signs.sign_post(each.signal), each.pose)
            meshes[each.type_id].add(signs.sign_face(each.signal), each.pose)
    edges_m = [section.edges_m.reshape(-1, 3) for section in site.own_sections]
    return {
        "lowest_m": np.array(terrain.lowest_m),
        "road_points_m": np.concatenate([np.empty((0, 3)), *edges_m]).astype(np.float32),
        **{name: mesh.records() for name, mesh in meshes.items()},
    }
