"""A patch's meshes, from the cache."""

import zlib

import numpy as np

from driveagent_ros.core.array_cache import Arrays
from driveagent_ros.sim.patches import Patch
from driveagent_ros.sim.static_world import StaticWorld


def patch_arrays(static_world: StaticWorld, patch: Patch) -> Arrays:
    """What `patch_meshes` makes of a patch."""
    objects = static_world.objects(patch)

    def make() -> Arrays:
        # SciPy and Shapely load only for scenery that is not in the cache.
        from driveagent_ros.sim.render.patch_meshes import patch_meshes

        return patch_meshes(static_world.survey.site(patch), objects)

    places = np.array([(*each.pose, *each.half_extent_m) for each in objects])
    return static_world.cache.get(f"{patch.name}-meshes-{zlib.crc32(places.tobytes()):08x}", make)
