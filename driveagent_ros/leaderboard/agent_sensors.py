"""The sensors that an agent asks for, set up and read as the evaluator does."""

import math
from typing import Any, Literal

import carla
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.record import explain
from driveagent_ros.episode.hosted_agent import AgentContext
from driveagent_ros.leaderboard.gnss import InverseProjection, client_projection, leaderboard_projection
from driveagent_ros.world.sensor_group import SensorGroup

CAMERA, LIDAR, RADAR = "sensor.camera.rgb", "sensor.lidar.ray_cast", "sensor.other.radar"
GNSS, IMU = "sensor.other.gnss", "sensor.other.imu"
SPEEDOMETER, MAP = "sensor.speedometer", "sensor.opendrive_map"
FIXED_ATTRIBUTES: dict[str, dict[str, float]] = {
    LIDAR: {
        "range": 85,
        "rotation_frequency": 10,
        "channels": 64,
        "upper_fov": 10,
        "lower_fov": -30,
        "points_per_second": 600_000,
        "atmosphere_attenuation_rate": 0.004,
        "dropoff_general_rate": 0.45,
        "dropoff_intensity_limit": 0.8,
        "dropoff_zero_intensity": 0.4,
    },
    RADAR: {"points_per_second": 1500, "range": 100},
    GNSS: {f"noise_{axis}_stddev": 5e-6 for axis in ("lat", "lon", "alt")},
    IMU: {f"noise_{kind}_stddev_{axis}": 0.001 for kind in ("accel", "gyro") for axis in "xyz"}
    | {"noise_accel_stddev_z": 0.015},
}


class SensorSpec(BaseModel):
    """One entry of `sensors()`. Other keys are ignored, as they are by the evaluator."""

    model_config = ConfigDict(allow_inf_nan=False)

    id: str | int
    type: Literal[
        "sensor.camera.rgb",
        "sensor.lidar.ray_cast",
        "sensor.other.radar",
        "sensor.other.gnss",
        "sensor.other.imu",
        "sensor.speedometer",
        "sensor.opendrive_map",
    ]
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    roll: float = 0.0
    pitch: float = 0.0
    yaw: float = 0.0
    width: int | None = Field(None, gt=0)
    height: int | None = Field(None, gt=0)
    fov: float | None = Field(None, gt=0)
    horizontal_fov: float | None = Field(None, gt=0)
    vertical_fov: float | None = Field(None, gt=0)
    reading_frequency: float = Field(1.0, gt=0)

    @model_validator(mode="after")
    def _is_complete(self) -> "SensorSpec":
        if None in self.attributes().values():
            needed = "width, height and fov" if self.type == CAMERA else "horizontal_fov and vertical_fov"
            raise ValueError(f"it needs {needed}")
        return self

    def attributes(self) -> dict[str, float | None]:
        own: dict[str, dict[str, float | None]] = {
            CAMERA: {"image_size_x": self.width, "image_size_y": self.height, "fov": self.fov},
            # Leaderboard 1.0 has one `fov` for both.
            RADAR: {name: getattr(self, name) or self.fov for name in ("horizontal_fov", "vertical_fov")},
        }
        return {**own.get(self.type, {}), **FIXED_ATTRIBUTES.get(self.type, {})}

    def mount(self) -> carla.Transform:
        return carla.Transform(
            carla.Location(self.x, self.y, self.z), carla.Rotation(self.pitch, self.yaw, self.roll)
        )


def read_specs(entries: Any) -> list[SensorSpec]:
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError("The agent's sensors() must return a list of dicts.")
    specs: dict[str | int, SensorSpec] = {}
    for number, entry in enumerate(entries, start=1):
        try:
            spec = SensorSpec.model_validate(entry)
        except ValidationError as error:
            name = entry.get("id", number)
            raise InputError(f"The agent's sensor {name!r} is not valid: {explain(error)}.") from error
        if specs.setdefault(spec.id, spec) is not spec:
            raise InputError(f"The agent has two sensors with the id {spec.id!r}.")
    return list(specs.values())


class AgentSensors:
    def __init__(self, agent_context: AgentContext, specs: list[SensorSpec], seed: int) -> None:
        self._agent_context = agent_context
        self._specs = specs
        self._inverse_projection = InverseProjection(client_projection(agent_context.stage.roads))
        self._project = leaderboard_projection(agent_context.stage.roads)
        self._map_read_s: dict[str | int, float] = {}
        real = [spec for spec in specs if spec.type not in (SPEEDOMETER, MAP)]
        self._sensor_group = SensorGroup({repr(spec.id): self._spawn(spec, seed) for spec in real})
        self._sensor_group.listen()
        self.close = self._sensor_group.close

    def read(self, world_frame: int, tick: int) -> dict[Any, tuple[int, Any]]:
        """Returns the `input_data` for `run_step`."""
        measured = self._sensor_group.collect(world_frame)
        if self._sensor_group.missing:
            raise RunError(f"The simulator lost a frame of {', '.join(self._sensor_group.missing)}")
        car, readings = self._agent_context.stage.ego, {}
        for spec in self._specs:
            if spec.type == SPEEDOMETER:
                readings[spec.id] = {
                    "speed": car.get_velocity().dot(car.get_transform().get_forward_vector())
                }
            elif spec.type != MAP:
                readings[spec.id] = self._as_array(spec.type, measured[repr(spec.id)])
            elif (
                tick * TICK_S - self._map_read_s.get(spec.id, -math.inf) >= 1 / spec.reading_frequency - 1e-6
            ):
                self._map_read_s[spec.id] = tick * TICK_S
                readings[spec.id] = {"opendrive": self._agent_context.stage.roads.to_opendrive()}
        return {name: (world_frame, reading) for name, reading in readings.items()}

    def _spawn(self, spec: SensorSpec, seed: int) -> carla.Sensor:
        actor_pool = self._agent_context.stage.actor_pool
        blueprint = actor_pool.library.find(spec.type)
        for name, value in (spec.attributes() | {"noise_seed": seed}).items():
            if blueprint.has_attribute(name):
                blueprint.set_attribute(name, str(value))
        try:
            sensor = actor_pool.world.spawn_actor(blueprint, spec.mount(), self._agent_context.stage.ego)
        except RuntimeError as error:
            hint = " Use a CARLA server, with --carla HOST:PORT." if spec.type in (LIDAR, RADAR) else ""
            reason = str(error).removeprefix("spawn_actor_with_parent: ")
            raise InputError(f"The agent's sensor {spec.id!r} is refused: {reason}.{hint}") from error
        actor_pool.actors[sensor.id] = sensor
        return sensor

    def _as_array(self, kind: str, data: carla.SensorData) -> Any:
        """Converts a measurement to the evaluator's array. It copies buffers, which the client reuses."""
        if kind == CAMERA:
            return np.frombuffer(data.raw_data, np.uint8).reshape(data.height, data.width, 4).copy()
        if kind == GNSS:
            # Whatever CARLA's release, the fix is in the GPS route's projection.
            at_m = self._inverse_projection.locate(data.latitude, data.longitude).tolist()
            return np.array([*self._project(*at_m), data.altitude])
        if kind == IMU:
            force, turn = data.accelerometer, data.gyroscope
            return np.array([force.x, force.y, force.z, turn.x, turn.y, turn.z, data.compass])
        points = np.frombuffer(data.raw_data, np.float32).reshape(-1, 4)
        return (points[:, ::-1] if kind == RADAR else points).copy()
