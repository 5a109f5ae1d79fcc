"""Reads a rig from carla_ros_bridge's `objects.json`, or from a Leaderboard agent's list of sensors.

The two differ in their axes. The first has REP-103's, with y to the left and a positive pitch looking down.
The second has CARLA's. Both give angles in degrees.
"""

import difflib
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError

from driveagent_ros.core import frames
from driveagent_ros.core.documents import parse_json, parse_yaml
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import MAX_TYPED_BYTES, read_limited
from driveagent_ros.core.record import Record, explain
from driveagent_ros.core.rig import (
    CAMERA_TYPES,
    DEFAULT_RIG,
    GNSS,
    IMU,
    LIDAR,
    RADAR,
    RGB,
    SEMANTIC_LIDAR,
    SENSOR_TYPES,
    Camera,
    Rig,
    Sensor,
    in_reading_order,
    ros_name_of,
)
from driveagent_ros.core.vehicle import HERO, LINCOLN

MAX_SENSORS = 32
MAX_SIDE_PX = 4096
MAX_MOUNT_M = 100
ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_SWEEP = {
    "range": 85,
    "rotation_frequency": 10,
    "channels": 64,
    "upper_fov": 10,
    "lower_fov": -30,
    "points_per_second": 600_000,
}
LEADERBOARD_ATTRIBUTES: dict[str, Mapping[str, float]] = {
    LIDAR: {
        **_SWEEP,
        "atmosphere_attenuation_rate": 0.004,
        "dropoff_general_rate": 0.45,
        "dropoff_intensity_limit": 0.8,
        "dropoff_zero_intensity": 0.4,
    },
    SEMANTIC_LIDAR: _SWEEP,
    RADAR: {"points_per_second": 1500, "range": 100},
    GNSS: {f"noise_{axis}_stddev": 5e-6 for axis in ("lat", "lon", "alt")},
    IMU: {f"noise_{kind}_stddev_{axis}": 0.001 for kind in ("accel", "gyro") for axis in "xyz"}
    | {"noise_accel_stddev_z": 0.015},
}
"""What the official evaluator sets, and a list of sensors therefore leaves unsaid."""
ODOMETRY, SPEEDOMETER = "sensor.pseudo.odom", "sensor.pseudo.speedometer"
TF, OPENDRIVE_MAP = "sensor.pseudo.tf", "sensor.pseudo.opendrive_map"
PSEUDO_SENSORS = ODOMETRY, SPEEDOMETER, TF, OPENDRIVE_MAP
# Every policy gets the speed and the lane map anyway.
ALWAYS_GIVEN = "sensor.speedometer", "sensor.opendrive_map"
NOT_SERVED = (
    *(f"sensor.camera.{kind}" for kind in ("dvs", "optical_flow", "normals")),
    *(f"sensor.other.{kind}" for kind in ("collision", "lane_invasion", "obstacle", "rss")),
    *(f"sensor.pseudo.{kind}" for kind in ("objects", "actor_list", "traffic_lights", "markers")),
    "sensor.collision",
    "actor.pseudo.control",
)
# carla_ros_bridge takes a car with one of these ids for an ego.
EGO_IDS = HERO, "ego_vehicle"
# The bridge's own topics under the car's name, which only a sensor of that kind may take over.
TAKEN_NAMES = {
    "imu": IMU,
    "gnss": GNSS,
    **dict.fromkeys(("odometry", "speedometer", "waypoints", "vehicle_status")),
}
Entry = dict[str, Any]
Metres = Annotated[float, Field(ge=-MAX_MOUNT_M, le=MAX_MOUNT_M)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE_PX)]


def _in_degrees(fov: float) -> float:
    if fov <= math.pi:
        raise ValueError("angles are in degrees, and this looks like radians")
    return fov


def _above_the_road(z_m: float) -> float:
    if z_m < 0:
        raise ValueError("z is up, so this is under the road")
    return z_m


Fov = Annotated[float, Field(gt=0, lt=180), AfterValidator(_in_degrees)]


class _Mount(Record):
    x: Metres = 0.0
    y: Metres = 0.0
    z: Annotated[Metres, AfterValidator(_above_the_road)] = 0.0
    roll: float = 0.0
    pitch: float = 0.0
    yaw: float = 0.0


class _BridgeLens(Record):
    """It has CARLA's defaults."""

    image_size_x: Side = 800
    image_size_y: Side = 600
    fov: Fov = 90.0


class _LeaderboardLens(Record):
    width: Side
    height: Side
    fov: Fov


class _Timing(Record):
    sensor_tick: float = Field(0.0, ge=0)


def read_rig(path: Path | None) -> Rig:
    """The rig in a JSON or YAML file, or the default one."""
    if path is None:
        return DEFAULT_RIG
    data = read_limited(path, "rig", MAX_TYPED_BYTES)
    parse = parse_json if path.suffix.lower() == ".json" else parse_yaml
    return rig_of(parse(data, path), str(path))


def rig_of(document: object, source: str) -> Rig:
    """The rig that either format describes. `source` says where it is from, for an error."""
    try:
        if isinstance(document, Mapping) and "objects" in document:
            return _from_objects(_entries(document["objects"], "objects"))
        if isinstance(document, list | tuple):
            return _from_sensor_list(_entries(document, "the list"))
    except ValueError as error:
        raise InputError(f"In {source}, {error}.") from error
    raise InputError(
        f"{source} is not a rig. Give a list of sensors, as a Leaderboard agent's sensors() returns, "
        "or carla_ros_bridge's objects.json, which has the key objects."
    )


def _from_objects(objects: list[Entry]) -> Rig:
    cars = [entry for entry in objects if entry["type"].startswith("vehicle.")]
    named = [car for car in cars if car["id"] in EGO_IDS]
    egos = named or [car for car in cars if car.get("sensors")] or cars
    if len(egos) != 1:
        raise ValueError(
            f"it is not clear which of {', '.join(car['id'] for car in egos)} is the ego. Keep one"
            if egos
            else "no object is a vehicle, so there is no car to carry the sensors"
        )
    [ego] = egos
    if unknown := ego.keys() - {"type", "id", "sensors", "spawn_point"}:
        raise ValueError(
            f"the vehicle has {min(unknown)!r}, which is not known. Its sensors go under sensors"
        )
    sensors, pseudo, left_out = [], {}, []
    mounted = _entries(ego.get("sensors") or [], "sensors")
    for entry, is_mounted in [*((each, False) for each in objects if each is not ego), *_pairs(mounted)]:
        if entry["type"] in PSEUDO_SENSORS:
            pseudo[entry["type"]] = ros_name_of(entry["id"])
        elif entry["type"] in NOT_SERVED:
            left_out.append(_described(entry))
        elif is_mounted:
            sensors.append(_bridge_sensor(entry))
        else:
            left_out.append(f"{entry['id']} ({entry['type']}, not on the ego)")
    return _assemble(sensors, ego["type"], ros_name_of(ego["id"]), pseudo, left_out)


def _pairs(mounted: list[Entry]) -> Iterator[tuple[Entry, bool]]:
    """Each sensor on the car, and what is attached to it, with whether the car itself carries it."""
    for entry in mounted:
        attached = _entries(entry.pop("attached_objects", None) or [], "attached_objects")
        yield entry, True
        yield from ((each, False) for each in attached)


def _bridge_sensor(entry: Entry) -> Sensor:
    with _naming(entry):
        mount = _Mount.model_validate(entry.pop("spawn_point", None) or {})
        if misplaced := entry.keys() & _Mount.model_fields.keys():
            raise ValueError(f"{min(misplaced)} belongs in spawn_point")
        size_px, fov_deg = None, 0.0
        if entry["type"] in CAMERA_TYPES:
            lens = _BridgeLens.model_validate(_take(entry, _BridgeLens))
            size_px, fov_deg = (lens.image_size_x, lens.image_size_y), lens.fov
        roll_rad, pitch_rad, yaw_rad = map(math.radians, (mount.roll, mount.pitch, mount.yaw))
        return _sensor(entry, (mount.x, mount.y, mount.z), (roll_rad, pitch_rad, yaw_rad), size_px, fov_deg)


def _from_sensor_list(entries: list[Entry]) -> Rig:
    if not entries:
        raise ValueError("the list has no sensor")
    served = [entry for entry in entries if entry["type"] not in (*ALWAYS_GIVEN, *NOT_SERVED)]
    left_out = [_described(entry) for entry in entries if entry["type"] in NOT_SERVED]
    return _assemble(list(map(_leaderboard_sensor, served)), LINCOLN, HERO, {}, left_out)


def _leaderboard_sensor(entry: Entry) -> Sensor:
    with _naming(entry):
        if "spawn_point" in entry or entry["type"].startswith(("vehicle.", "sensor.pseudo.")):
            raise ValueError(
                "it is written as in objects.json, but that file needs the key objects at its top"
            )
        mount, size_px, fov_deg = _Mount.model_validate(_take(entry, _Mount)), None, 0.0
        entry.pop("reading_frequency", None)
        if entry["type"] in CAMERA_TYPES:
            lens = _LeaderboardLens.model_validate(_take(entry, _LeaderboardLens))
            size_px, fov_deg = (lens.width, lens.height), lens.fov
        if entry["type"] == RADAR and "fov" in entry:  # Leaderboard 1.0 has one for both.
            entry = dict.fromkeys(("horizontal_fov", "vertical_fov"), entry.pop("fov")) | entry
        position_m = frames.vector_from_carla(SimpleNamespace(x=mount.x, y=mount.y, z=mount.z))
        entry = {**LEADERBOARD_ATTRIBUTES.get(entry["type"], {}), **entry}
        return _sensor(entry, position_m, frames.angles_from_carla(mount), size_px, fov_deg)


def _sensor(
    entry: Entry,
    position_m: frames.Vec,
    angles_rad: frames.Vec,
    size_px: tuple[int, int] | None,
    fov_deg: float,
) -> Sensor:
    """Whatever `entry` still holds, beside its id and type, is an attribute of the blueprint."""
    sensor_id, kind = entry["id"], entry["type"]
    if kind not in SENSOR_TYPES:
        alike = difflib.get_close_matches(kind, SENSOR_TYPES, 1, 0.8)
        raise ValueError(f"{kind!r} is not a known type" + "".join(f". Is it {each}" for each in alike))
    if other_size := entry.keys() & {"width", "height", "image_size_x", "image_size_y"}:
        raise ValueError(
            f"it cannot have {min(other_size)}. A camera's size is image_size_x and image_size_y in "
            "objects.json, and width and height in a list of sensors"
        )
    period_s = _Timing.model_validate(_take(entry, _Timing)).sensor_tick
    fields: Entry = {
        "id": sensor_id,
        "type": kind,
        "ros_name": ros_name_of(sensor_id),
        # Adding zero turns -0.0 into 0.0, so that one rig has one JSON text.
        "position_ego_m": [each + 0.0 for each in position_m],
        "roll_pitch_yaw_rad": [each + 0.0 for each in angles_rad],
        "attributes": {k: _as_text(k, entry[k]) for k in sorted(entry.keys() - {"id", "type"})},
        "period_s": period_s or None,
    }
    if size_px is None:
        return Sensor(**fields)
    return Camera(**fields, width_px=size_px[0], height_px=size_px[1], horizontal_fov_deg=fov_deg)


def _assemble(
    sensors: list[Sensor], vehicle: str, ros_name: str, pseudo: dict[str, str], left_out: list[str]
) -> Rig:
    if len(sensors) > MAX_SENSORS:
        raise ValueError(f"there are {len(sensors)} sensors, and the limit is {MAX_SENSORS}")
    by_name: dict[str, Sensor] = {}
    for sensor in sensors:
        if (other := by_name.setdefault(sensor.ros_name, sensor)) is not sensor:
            ids = (
                f"the id {sensor.id}"
                if other.id == sensor.id
                else f"ids as alike as {other.id} and {sensor.id}"
            )
            raise ValueError(f"two sensors have {ids}")
        if sensor.type not in CAMERA_TYPES and TAKEN_NAMES.get(sensor.ros_name, sensor.type) != sensor.type:
            raise ValueError(f"the id {sensor.id} is the name of another topic. Choose another")
    cameras = in_reading_order(each for each in sensors if isinstance(each, Camera) and each.type == RGB)
    return Rig(
        vehicle=vehicle,
        ros_name=ros_name,
        cameras={camera.id: camera for camera in cameras},
        sensors={sensor.id: sensor for sensor in sensors if sensor.type != RGB},
        pseudo_sensors=pseudo,
        left_out=tuple(dict.fromkeys(left_out)),
    )


def _entries(value: object, where: str) -> list[Entry]:
    """Copies of a list's entries, each with a type and a usable id."""
    if not isinstance(value, list | tuple) or not all(isinstance(each, Mapping) for each in value):
        raise ValueError(f"{where} must hold a list of entries, each with a type and an id")
    entries = [{str(key): each for key, each in entry.items()} for entry in value]
    for number, entry in enumerate(entries, start=1):
        for key in ("type", "id"):
            if not isinstance(entry.get(key), str | int):
                raise ValueError(f"entry {number} of {where} has no {key}")
            entry[key] = str(entry[key]).strip()
        if not ID.fullmatch(entry["id"]):
            raise ValueError(
                f"the id {entry['id'][:60]!r} must be at most 40 letters, digits, underscores and hyphens"
            )
    return entries


def _take(entry: Entry, model: type[Record]) -> Entry:
    return {name: entry.pop(name) for name in model.model_fields if name in entry}


def _as_text(name: str, value: object) -> str:
    """An attribute as CARLA takes it, and the same whether it was a number, or YAML's text for one."""
    if value is None or isinstance(value, Mapping | list | tuple):
        raise ValueError(f"{name} must be a number or a word")
    text = str(value).strip()
    with suppress(ValueError):
        text = repr(float(text)).removesuffix(".0")
    if text in ("nan", "inf", "-inf"):
        raise ValueError(f"{name} must be a finite number")
    return text.lower() if text.lower() in ("true", "false") else text


def _described(entry: Entry) -> str:
    return f"{entry['id']} ({entry['type']})"


@contextmanager
def _naming(entry: Entry) -> Iterator[None]:
    """Puts the sensor's id before an error about it."""
    try:
        yield
    except ValueError as error:
        reason = explain(error) if isinstance(error, ValidationError) else error
        raise ValueError(f"sensor {entry['id']}: {reason}") from error
