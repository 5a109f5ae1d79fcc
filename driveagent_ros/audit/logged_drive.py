"""A drive's logs as arrays, with the geometry that the audit's parts share."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import shapely

from driveagent_ros.core.line_of_sight import Floats
from driveagent_ros.core.polyline import Polyline
from driveagent_ros.core.rig import Sensor
from driveagent_ros.runlog.reader import RouteLog, RunFolder
from driveagent_ros.runlog.scene import Scene, read_scene
from driveagent_ros.runlog.schema import DecisionLine, MapLane, RouteMap

CORNERS = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
# The car is looked for this near to its last place on the route, which keeps a loop's two ends apart.
SEARCH_M = 20.0


class LoggedDrive:
    """Its arrays have an entry for each tick, whose index is the frame. A point in the plane is complex."""

    def __init__(self, log: RouteLog, roads: RouteMap, scene: Scene, sensors: Sequence[Sensor]) -> None:
        self.log, self.roads, self.scene, self.sensors = log, roads, scene, sensors
        positions_m = np.array([tick.position_m for tick in log.ticks])
        self.places_m, self.heights_m = positions_m[:, :2] @ (1, 1j), positions_m[:, 2]
        self.yaws_rad = np.array([tick.yaw_rad for tick in log.ticks])
        self.speeds_mps = np.array([tick.speed_mps for tick in log.ticks])
        self.driven_m = np.r_[0.0, np.abs(np.diff(self.places_m)).cumsum()]
        self.last = len(log.ticks) - 1
        self.half_length_m, self.half_width_m, _ = scene.ego.half_extent_m
        self.route = Polyline(roads.route_m)
        self.decisions = {
            decision.frame: decision for decision in log.decisions if decision.frame <= self.last
        }

    def in_force(self, frame: int) -> DecisionLine | None:
        plan_frame = self.log.ticks[frame].plan_frame
        return None if plan_frame is None else self.decisions.get(plan_frame)

    def to_ego(self, places_m: np.ndarray, frames: np.ndarray | int) -> np.ndarray:
        """Points as the ego had them at those frames: ahead as the real part, and left as the imaginary."""
        return np.asarray((places_m - self.places_m[frames]) * np.exp(-1j * self.yaws_rad[frames]))

    def ego_boxes(self, frames: np.ndarray) -> Floats:
        places_m, half_extents_m = (
            self.places_m[frames],
            np.tile(self.scene.ego.half_extent_m, (len(frames), 1)),
        )
        middles_m = self.heights_m[frames] + half_extents_m[:, 2]
        return np.asarray(
            np.c_[places_m.real, places_m.imag, middles_m, half_extents_m, self.yaws_rad[frames]]
        )

    def lanes_at(self, frame: int) -> list[tuple[MapLane, Polyline]]:
        """The lanes whose middles pass under or beside the ego."""
        lanes, index = self._lanes
        near = index.query(shapely.Point(as_pairs(self.places_m[frame])), "dwithin", self.half_length_m)
        return [(lanes[number], Polyline(lanes[number].centre_m)) for number in sorted(near)]

    @cached_property
    def _lanes(self) -> tuple[list[MapLane], shapely.STRtree]:
        lanes = [lane for lane in self.roads.lanes if len(set(lane.centre_m)) > 1]
        return lanes, shapely.STRtree([shapely.LineString(lane.centre_m) for lane in lanes])

    @cached_property
    def on_route_m(self) -> Floats:
        """How far along the route the ego was, and how far to the left of it."""
        found, along_m = [], 0.0
        for place_m in self.places_m.tolist():
            along_m, left_m = self.route.project(place_m.real, place_m.imag, along_m, SEARCH_M)
            found.append((along_m, left_m))
        return np.array(found)


def logged_drive(folder: RunFolder, log: RouteLog) -> LoggedDrive | None:
    """None if the drive has no tick, or its log has no scene."""
    scene = read_scene(log.folder, whole=bool(log.summary)) if log.ticks and log.map else None
    if not (scene and log.map):
        return None
    mounted = folder.run.rig.everything
    return LoggedDrive(
        log, log.map, scene, [mounted[name] for name in log.mosaic.sensor_ids if name in mounted]
    )


def corners_m(boxes: Floats) -> np.ndarray:
    """Each box's four corners on the ground, from the front left one anticlockwise."""
    offsets_m = CORNERS.real * boxes[:, 3:4] + 1j * CORNERS.imag * boxes[:, 4:5]
    return np.asarray(boxes[:, :1] + 1j * boxes[:, 1:2] + offsets_m * np.exp(1j * boxes[:, 6:7]))


def as_pairs(places_m: np.ndarray) -> Floats:
    return np.stack([places_m.real, places_m.imag], axis=-1)


def footprints(boxes: Floats) -> np.ndarray:
    return np.asarray(shapely.polygons(as_pairs(corners_m(boxes))))
