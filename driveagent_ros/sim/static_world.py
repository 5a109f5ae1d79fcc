"""What stays the same in every episode of a town, kept for the towns last used."""

import functools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from driveagent_ros.core.array_cache import ArrayCache, Arrays
from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.patches import CONTEXT_M, WHOLE_TOWN, Patch, grid_patches, is_small
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.signals import MapSignal
from driveagent_ros.sim.static_object import StaticObject
from driveagent_ros.sim.town import Town

if TYPE_CHECKING:
    from driveagent_ros.sim.render.survey import Survey

# In memory a town is some ten times its file. This holds about five small CARLA towns, or one large one.
CACHED_XODR_BYTES = 12 << 20
CACHED_PATCHES = 64
CELL_M = 16.0
CELL_REACH_M = 8.0
CACHED_CELLS = 4096
# CARLA lists the objects of a large town's loaded tiles only.
LOADED_M = 200.0
SOURCES = (
    *("sim/render", "sim/patches.py", "sim/pose.py", "sim/roadside_objects.py"),
    *("sim/static_object.py", "sim/static_world.py", "sim/town.py"),
)


class StaticWorld:
    """A town and its scenery. A patch of scenery is placed when it is first asked for."""

    def __init__(self, town: Town) -> None:
        self.town = town
        self.cache = ArrayCache("scenery", SOURCES, town.xodr, str(town.signals))
        self._objects: dict[Patch, tuple[StaticObject, ...]] = {}
        self._cells: dict[tuple[float, float], tuple[StaticObject, ...]] = {}

    @functools.cached_property
    def is_small(self) -> bool:
        return is_small(self.town.xodr)

    @functools.cached_property
    def survey(self) -> "Survey":
        # SciPy and Shapely load only for scenery that is not in the cache.
        from driveagent_ros.sim.render.survey import Survey

        return Survey(self.town, self.is_small)

    @functools.cached_property
    def spawn_points(self) -> list[Pose]:
        """Every client that reads the map is sent these."""
        arrays = self.cache.get("spawn-points", lambda: {"poses": np.array(self.town.spawn_points)})
        return list(map(Pose._make, arrays["poses"].tolist()))

    def patches_near(self, x_m: float, y_m: float, reach_m: float) -> list[Patch]:
        return [WHOLE_TOWN] if self.is_small else grid_patches(x_m, y_m, reach_m)

    def objects(self, patch: Patch) -> tuple[StaticObject, ...]:
        """The objects that stand in a patch."""
        if (found := self._objects.pop(patch, None)) is None:
            arrays = self.cache.get(f"{patch.name}-objects", lambda: self._place(patch))
            found = _from_arrays(arrays, self.town.signals)
        self._objects[patch] = found
        if len(self._objects) > CACHED_PATCHES:
            del self._objects[next(iter(self._objects))]
        return found

    def objects_near(self, x_m: float, y_m: float, reach_m: float) -> tuple[StaticObject, ...]:
        """The objects within reach of a point, and maybe a few more, in a fixed order."""
        if reach_m > CELL_REACH_M:
            return self._search(x_m, y_m, reach_m)
        cell = x_m // CELL_M, y_m // CELL_M
        if (found := self._cells.get(cell)) is None:
            if len(self._cells) >= CACHED_CELLS:
                self._cells.clear()
            x_m, y_m = ((index + 0.5) * CELL_M for index in cell)
            found = self._cells[cell] = self._search(x_m, y_m, CELL_M / math.sqrt(2) + CELL_REACH_M)
        return found

    def objects_around(self, poses: Iterable[Pose], reach_m: float = LOADED_M) -> list[StaticObject]:
        """All the objects of a small town, or those of a large town's patches near the poses."""
        patches = {patch for pose in poses for patch in self.patches_near(pose.x_m, pose.y_m, reach_m)}
        return [each for patch in sorted(patches) for each in self.objects(patch)]

    def heads(self, signal: MapSignal) -> list[Pose]:
        """The places on the road above which a light is shown."""
        posts = self.objects_around((line.pose for line in signal.lines), CONTEXT_M)
        return [head for post in posts if post.signal is signal for head in post.heads]

    def _search(self, x_m: float, y_m: float, reach_m: float) -> tuple[StaticObject, ...]:
        # Only a post can stick out of its patch.
        return tuple(
            each
            for patch in self.patches_near(x_m, y_m, reach_m + 1)
            for each in self.objects(patch)
            if math.hypot(each.pose[0] - x_m, each.pose[1] - y_m)
            <= reach_m + each.half_extent_m[0] + each.half_extent_m[1]
        )

    def _place(self, patch: Patch) -> Arrays:
        from driveagent_ros.sim.roadside_objects import place_static_objects

        return _to_arrays(place_static_objects(self.survey.site(patch)), self.town.signals)


def _to_arrays(objects: list[StaticObject], signals: list[MapSignal]) -> Arrays:
    numbers = {id(signal): number for number, signal in enumerate(signals)}
    return {
        "type_ids": np.array([each.type_id for each in objects], str),
        "boxes": np.array([(*each.pose, *each.half_extent_m) for each in objects]),
        "numbers": np.array(
            [(each.tag, numbers.get(id(each.signal), -1), len(each.heads)) for each in objects]
        ),
        "heads": np.array([head for each in objects for head in each.heads]),
    }


def _from_arrays(arrays: Arrays, signals: list[MapSignal]) -> tuple[StaticObject, ...]:
    heads = map(Pose._make, arrays["heads"].tolist())
    rows = zip(*(arrays[name].tolist() for name in ("type_ids", "boxes", "numbers")), strict=True)
    return tuple(
        StaticObject(
            type_id,
            Tag(tag),
            Pose(*box[:6]),
            tuple(box[6:]),
            signals[signal] if signal >= 0 else None,
            tuple(next(heads) for _ in range(head_count)),
        )
        for type_id, box, (tag, signal, head_count) in rows
    )


class StaticWorldCache:
    """The static worlds last used.

    Route files go back and forth between towns, and a town takes as long to build as a route to drive.
    """

    def __init__(self) -> None:
        self._cached: dict[tuple[str, str], StaticWorld] = {}

    def get(self, name: str, xodr: str) -> StaticWorld:
        static_world = self._cached.pop((name, xodr), None)
        while self._cached and len(xodr) + sum(len(text) for _, text in self._cached) > CACHED_XODR_BYTES:
            del self._cached[next(iter(self._cached))]
        self._cached[name, xodr] = static_world = static_world or StaticWorld(Town(name, xodr))
        return static_world
