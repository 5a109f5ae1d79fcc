"""The scene around a drive: every nearby actor and light at every tick.

`actors.bin.gz` has a row for each actor at each tick. `scene.jsonl` has what seldom changes.
"""

import gzip
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.frames import Vec
from driveagent_ros.runlog.paths import ACTORS, SCENE
from driveagent_ros.runlog.reader import MAX_LOG_BYTES, read_log
from driveagent_ros.runlog.schema import Stored

# Whole numbers, since they compress to half of what floats do.
ROW = np.dtype(
    [
        ("frame", "<u4"),
        ("id", "<u4"),
        ("position_cm", "<i4", 3),
        ("yaw_mrad", "<i2"),
        ("velocity_cmps", "<i2", 2),
    ]
)
# A car drives over what is this low, such as the dirt of a ControlLoss scenario.
FLAT_M = 0.25
READ_BYTES = 1 << 16


class Body(Stored):
    """What never changes about an actor."""

    id: int
    label: str
    half_extent_m: Vec
    offset_m: Vec
    """From the actor's origin to the centre of its box, in its own frame."""
    is_ego: bool = False


class SignalPlace(Stored):
    """A traffic light or a stop sign."""

    id: int
    is_light: bool
    position_m: Vec
    lines: list[tuple[float, float, float, float]]
    """For each lane, the middle of its stop line and the way of its traffic: x, y, z and yaw."""
    heads_m: list[Vec]


class SceneLine(Stored):
    """A line of `scene.jsonl`: what has come into range at this frame, and the lights that have changed."""

    frame: int
    bodies: tuple[Body, ...] = ()
    signals: tuple[SignalPlace, ...] = ()
    lights: dict[int, str] = Field(default_factory=dict)
    walls: tuple[tuple[float, float, float, float, float, float, float], ...] = ()
    """Buildings and walls, each as its centre, half extents and yaw."""


class SceneTick(NamedTuple):
    """One tick, as it is given to the log."""

    actors: Sequence[tuple[float, ...]]
    """Each one's id, x, y, z, yaw, and velocity along x and y."""
    news: SceneLine | None


def pack(ticks: Sequence[tuple[int, SceneTick]]) -> bytes:
    """A gzip member with those frames' rows. A file of such members is itself a gzip file."""
    table = np.array([row for _, tick in ticks for row in tick.actors]).reshape(-1, 7)
    rows = np.empty(len(table), ROW)
    rows["frame"] = np.repeat([frame for frame, _ in ticks], [len(tick.actors) for _, tick in ticks])
    # A simulator can throw an actor to infinity.
    table = np.nan_to_num(table)
    rows["id"], rows["position_cm"] = table[:, 0], np.rint(table[:, 1:4].clip(-2e7, 2e7) * 100)
    rows["yaw_mrad"], rows["velocity_cmps"] = (
        np.rint(table[:, 4] * 1e3),
        np.rint(table[:, 5:].clip(-320, 320) * 100),
    )
    return gzip.compress(rows[np.argsort(rows["id"], kind="stable")].tobytes(), 1, mtime=0)


class Scene:
    """A drive's scene. Its arrays have a row for each solid actor but the ego at each tick, by time."""

    def __init__(self, lines: Sequence[SceneLine], rows: np.ndarray) -> None:
        self.bodies = {body.id: body for line in lines for body in line.bodies}
        self.signals = {signal.id: signal for line in lines for signal in line.signals}
        self.walls = np.array([wall for line in lines for wall in line.walls]).reshape(-1, 7)
        self.lights: dict[int, list[tuple[int, str]]] = defaultdict(list)
        """Each light's colours, with the frame from which each was seen."""
        for line in lines:
            for light, colour in line.lights.items():
                self.lights[light].append((line.frame, colour))
        self.ego = next(body for body in self.bodies.values() if body.is_ego)
        solid = [
            each.id for each in self.bodies.values() if 2 * each.half_extent_m[2] > FLAT_M and not each.is_ego
        ]
        known = np.array(sorted(solid), int)
        rows = rows[np.isin(rows["id"], known)]
        rows = rows[np.argsort(rows["frame"], kind="stable")]
        self.frames, self.ids = rows["frame"].astype(int), rows["id"].astype(int)
        self.velocities_mps = rows["velocity_cmps"] / 100
        shapes = np.array([(*self.bodies[each].offset_m, *self.bodies[each].half_extent_m) for each in known])
        shapes, yaws_rad = shapes.reshape(-1, 6)[np.searchsorted(known, self.ids)], rows["yaw_mrad"] / 1e3
        offsets_m = (shapes[:, :2] @ (1, 1j)) * np.exp(1j * yaws_rad)
        centres_m = rows["position_cm"] / 100 + np.c_[offsets_m.real, offsets_m.imag, shapes[:, 2]]
        self.boxes = np.c_[centres_m, shapes[:, 3:], yaws_rad]
        """The centre, the half extents and the yaw."""

    def rows(self, frame: int, until: int | None = None) -> slice:
        """The rows of one frame, or of those from it up to and with `until`."""
        start, stop = np.searchsorted(self.frames, (frame, (frame if until is None else until) + 1)).tolist()
        return slice(start, stop)

    def colour(self, light: int, frame: int) -> str | None:
        changes = self.lights.get(light, [])
        count = bisect_right(changes, frame, key=lambda change: change[0])
        return changes[count - 1][1] if count else None


def read_scene(route_folder: Path, whole: bool) -> Scene | None:
    """None for a drive that has no scene, as in release 0.1.0. Unless it is `whole`, its end may be cut."""
    path = route_folder / ACTORS
    lines = read_log(SceneLine, route_folder / SCENE, whole) if path.exists() else []
    if not any(body.is_ego for line in lines for body in line.bodies):
        return None
    data = bytearray()
    try:
        with gzip.open(path) as file, suppress(*(() if whole else (EOFError,))):
            while len(data) <= MAX_LOG_BYTES and (part := file.read1(READ_BYTES)):
                data += part
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    if len(data) > MAX_LOG_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_LOG_BYTES >> 20} MiB.")
    return Scene(lines, np.frombuffer(data, ROW, len(data) // ROW.itemsize))
