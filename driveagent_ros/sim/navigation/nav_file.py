"""A town's navigation file, as the client lists, fetches and caches it."""

import hashlib
import logging

from driveagent_ros.core.digests import PACKAGE, path_digest
from driveagent_ros.sim.navigation.detour import tile_set
from driveagent_ros.sim.patches import WHOLE_TOWN
from driveagent_ros.sim.static_world import StaticWorld

FOLDER = "Nav"
SOURCES = ("sim/navigation", "sim/render/lane_geometry.py", "sim/render/survey.py")
log = logging.getLogger(__name__)


def nav_file_name(static_world: StaticWorld) -> str | None:
    """The file's name, or None for a town that is too large to have one.

    The client never fetches a name twice, so it changes with the town and the code, and is never CARLA's.
    """
    if not static_world.is_small:
        return None
    code = "".join(path_digest(PACKAGE / source) for source in SOURCES)
    digest = hashlib.sha256((code + static_world.town.xodr).encode()).hexdigest()
    return f"driveagent/{FOLDER}/{digest[:20]}.bin"


def nav_file(static_world: StaticWorld) -> bytes:
    """Builds the file. Where there is no mesh it is a header that the client silently declines."""
    # SciPy and Shapely load only for a mesh that the client lacks.
    from shapely.errors import GEOSException

    from driveagent_ros.sim.navigation.walkways import walkway_mesh

    try:
        return tile_set(*walkway_mesh(static_world.survey.site(WHOLE_TOWN)))
    except (GEOSException, ValueError) as error:
        # An error here would fail the first tick of every client, with walkers or without.
        log.warning("%s has no navigation mesh for AI walkers: %s", static_world.town.name, error)
        return bytes(64)
