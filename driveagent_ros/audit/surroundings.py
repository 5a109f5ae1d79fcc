"""What was around the ego at a moment: where, whether in its way, and whether in a sensor's view."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import shapely

from driveagent_ros.audit.claims import Kind
from driveagent_ros.audit.logged_drive import LoggedDrive, as_pairs, corners_m, footprints
from driveagent_ros.audit.safety import OTHER_LEVEL_M
from driveagent_ros.core import frames, rig
from driveagent_ros.core.clock import ticks
from driveagent_ros.core.line_of_sight import Floats, blocked, sample_points_m, within
from driveagent_ros.runlog.scene import SignalPlace

KINDS: dict[str, Kind] = {
    "pedestrian": "pedestrian",
    "bicycle": "cyclist",
    **dict.fromkeys(("car", "van", "truck", "bus", "motorcycle", "cardoor"), "vehicle"),
}
NAMES = {"bicycle": "cyclist", "car": "other car", "cardoor": "car door"}
RANGE_M = 100.0
# The ego's way is its route, this much wider on each side than the car.
WAY_MARGIN_M = 0.3
# A hazard is as near as the car gets in this time, or is about to enter that stretch.
HAZARD_S, MIN_HAZARD_M, ENTERS_WITHIN_S = 3.0, 12.0, 2.0
# A stop line is the route's if it is this near, and faces its way. Its signal counts until the tail is past.
LINE_NEAR_M, LINE_TURN_RAD, LINE_PASSED_M = 2.0, math.radians(45), 7.0
SIGN_HEIGHT_M = 2.0


@dataclass(frozen=True)
class Thing:
    """An actor or a signal, as it was at one frame."""

    id: int
    kind: Kind
    label: str
    place_ego_m: complex
    """Ahead of the ego's middle, and to its left."""
    range_m: tuple[float, float]
    """The least and the most that its distance can be called: bumper to edge, and middle to middle."""
    way_m: float | None
    """From the bumper along the route, if it stands in the ego's way or is a signal for the ego's lane."""
    colour: str | None = None

    @property
    def is_signal(self) -> bool:
        return self.kind in ("traffic light", "stop sign")

    @property
    def name(self) -> str:
        if self.kind == "obstacle":
            return f"obstacle ({self.label})"
        return f"{self.colour} light" if self.colour else NAMES.get(self.label, self.label)


class Surroundings:
    def __init__(self, drive: LoggedDrive) -> None:
        self.drive, self._scene = drive, drive.scene
        self.things = cache(self._things)
        """Everything in range at a frame, by id. Of the route's signals, only the next has `way_m`."""
        self.can_see = cache(self._can_see)
        """Whether, at a frame, one of the driver's sensors had a clear line to the thing with an id."""

    def hazards(self, frame: int) -> list[Thing]:
        """What the ego must stop or slow for, or is about to have to."""
        reach_m = max(HAZARD_S * self.drive.speeds_mps[frame], MIN_HAZARD_M)
        rows = self._scene.rows(frame, frame + ticks(ENTERS_WITHIN_S))
        sampled = rows.start + np.flatnonzero((self._scene.frames[rows] - frame) % 5 == 0)
        entering = set(self._scene.ids[sampled[self._in_way(frame, sampled, reach_m)[0]]].tolist())
        return [
            thing
            for thing in self.things(frame).values()
            if (thing.id in entering and thing.place_ego_m.real > 0)
            or (
                thing.is_signal
                and thing.way_m is not None
                and thing.way_m < reach_m
                and thing.colour not in ("green", "off")
            )
        ]

    def own_signal(self, frame: int) -> Thing | None:
        return next((t for t in self.things(frame).values() if t.is_signal and t.way_m is not None), None)

    def _things(self, frame: int) -> dict[int, Thing]:
        return {thing.id: thing for thing in (*self._actors(frame), *self._signals(frame))}

    def _actors(self, frame: int) -> Iterator[Thing]:
        drive, scene = self.drive, self._scene
        rows = np.arange(*scene.rows(frame).indices(len(scene.ids)))
        places_m = drive.to_ego(scene.boxes[rows, :2] @ (1, 1j), frame)
        gaps_m = shapely.distance(
            footprints(drive.ego_boxes(np.array([frame]))), footprints(scene.boxes[rows])
        )
        are_in_way, ways_m = self._in_way(frame, rows, RANGE_M)
        for number, actor_id in enumerate(scene.ids[rows].tolist()):
            label, place_m = scene.bodies[actor_id].label, complex(places_m[number])
            way_m = float(ways_m[number]) if are_in_way[number] and place_m.real > 0 else None
            range_m = float(gaps_m[number]), abs(place_m)
            yield Thing(actor_id, KINDS.get(label, "obstacle"), label, place_m, range_m, way_m)

    def _signals(self, frame: int) -> Iterator[Thing]:
        drive = self.drive
        bumper_m = drive.on_route_m[frame, 0] + drive.half_length_m
        ahead = [(at_m - bumper_m, each) for at_m, each in self._lines if at_m - bumper_m > -LINE_PASSED_M]
        own_m, own_id = ahead[0] if ahead and ahead[0][0] < RANGE_M else (0.0, None)
        for signal in self._scene.signals.values():
            places_m = drive.to_ego(_points_m(signal)[:, :2] @ (1, 1j), frame)
            place_m, way_m = complex(places_m.mean()), own_m if signal.id == own_id else None
            if abs(place_m) < RANGE_M or way_m is not None:
                ranges_m = [*abs(places_m).tolist(), *([] if way_m is None else [max(way_m, 0.0)])]
                kind: Kind = "traffic light" if signal.is_light else "stop sign"
                colour = self._scene.colour(signal.id, frame)
                yield Thing(signal.id, kind, kind, place_m, (min(ranges_m), max(ranges_m)), way_m, colour)

    @cached_property
    def _lines(self) -> list[tuple[float, int]]:
        """Each time that the route crosses a stop line, how far along, and whose line it is."""
        route, found = self.drive.route, []
        for signal in self._scene.signals.values():
            for x_m, y_m, _, yaw_rad in signal.lines:
                near_m = route.along_m[np.hypot(*(route.points_m - (x_m, y_m)).T) < LINE_NEAR_M]
                for first_m in near_m[np.diff(near_m, prepend=-np.inf) > 2 * LINE_NEAR_M].tolist():
                    along_m, _ = route.project(x_m, y_m, first_m, 2 * LINE_NEAR_M)
                    if abs(math.remainder(float(route.yaw_rad(along_m)) - yaw_rad, math.tau)) < LINE_TURN_RAD:
                        found.append((along_m, signal.id))
        return sorted(found)

    def _in_way(self, frame: int, rows: np.ndarray, reach_m: float) -> tuple[np.ndarray, Floats]:
        """Whether each of the scene's rows is on the route ahead of the bumper, and how far along it."""
        drive, boxes = self.drive, self._scene.boxes[rows]
        start_m = drive.on_route_m[frame, 0] + drive.half_length_m
        line = shapely.LineString(drive.route.at(start_m + np.linspace(0, reach_m, round(reach_m) + 1)))
        are_in_way = shapely.dwithin(line, footprints(boxes), drive.half_width_m + WAY_MARGIN_M)
        # Farther off, a hill may explain more of a difference in height.
        apart_m = abs(boxes[:, :2] @ (1, 1j) - drive.places_m[frame])
        are_in_way &= abs(boxes[:, 2] - drive.heights_m[frame]) < OTHER_LEVEL_M + 0.1 * apart_m
        ways_m = np.full(len(rows), np.inf)
        points = shapely.points(as_pairs(corners_m(boxes[are_in_way])))
        ways_m[are_in_way] = shapely.line_locate_point(line, points).min(axis=1, initial=np.inf)
        return are_in_way, ways_m

    def _can_see(self, frame: int, thing_id: int) -> bool:
        drive, scene = self.drive, self._scene
        boxes, is_it = scene.boxes[scene.rows(frame)], scene.ids[scene.rows(frame)] == thing_id
        if signal := scene.signals.get(thing_id):
            points_m = _points_m(signal)
        elif is_it.any():
            points_m = sample_points_m(boxes[is_it][0])
        else:
            return False
        origin_m = drive.log.ticks[frame].position_m
        pose = origin_m, (0.0, 0.0, float(drive.yaws_rad[frame]))
        others = np.vstack([within(scene.walls, np.array(origin_m), RANGE_M), boxes[~is_it]])
        points_ego_m = frames.to_body(points_m, *pose)
        for sensor in drive.sensors:
            are_covered = _covers(sensor, points_ego_m, needs_colour=signal is not None)
            eye_m = frames.from_body(sensor.position_ego_m, *pose) if are_covered.any() else None
            if eye_m is not None and not blocked(eye_m, points_m[are_covered], others).all():
                return True
        return False


def _points_m(signal: SignalPlace) -> Floats:
    """Where a signal shows: a light's heads, or a sign's plate and the word on the road."""
    plate_m = np.add(signal.position_m, (0.0, 0.0, SIGN_HEIGHT_M)).tolist()
    return np.array(signal.heads_m or [plate_m, *(line[:3] for line in signal.lines)])


def _covers(sensor: rig.Sensor, points_ego_m: Floats, needs_colour: bool) -> np.ndarray:
    """Which points are in a sensor's field of view. Of a lidar or a radar, only range and bearing count."""
    if isinstance(sensor, rig.Camera):
        x_m, y_m, z_m = sensor.to_optical(points_ego_m).T
        half_width_m = z_m * math.tan(math.radians(sensor.horizontal_fov_deg) / 2)
        are_inside = (abs(x_m) < half_width_m) & (
            abs(y_m) < half_width_m * sensor.height_px / sensor.width_px
        )
        return np.asarray(are_inside & (sensor.type == rig.RGB or not needs_colour))
    is_radar = sensor.type == rig.RADAR
    places_m = frames.to_body(points_ego_m, sensor.position_ego_m, sensor.roll_pitch_yaw_rad)[:, :2] @ (1, 1j)
    fov_deg = float(sensor.attributes.get("horizontal_fov", 30 if is_radar else 360))
    range_m = float(sensor.attributes.get("range", 100 if is_radar else 10))
    return np.asarray(
        (abs(places_m) < range_m) & (abs(np.angle(places_m, deg=True)) <= fov_deg / 2) & (not needs_colour)
    )
