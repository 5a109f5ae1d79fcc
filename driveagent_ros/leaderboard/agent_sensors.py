"""The sensors that an agent asks for, set up and read as the evaluator does."""

import math
from typing import Any

import carla
import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.perturbations import Levels
from driveagent_ros.core.record import explain
from driveagent_ros.core.rig import CAMERA_TYPES, GNSS, IMU, LIDAR, RADAR, RGB, SEMANTIC_LIDAR
from driveagent_ros.core.rig_file import LEADERBOARD_ATTRIBUTES
from driveagent_ros.core.sensor_faults import CameraFaults, position_error_m, speed_error_mps
from driveagent_ros.episode.hosted_agent import AgentContext
from driveagent_ros.harness.manifest import OFFICIAL_NAMES
from driveagent_ros.leaderboard.gnss import InverseProjection, client_projection, leaderboard_projection
from driveagent_ros.world.sensor_group import SensorGroup

SPEEDOMETER, MAP = "sensor.speedometer", "sensor.opendrive_map"
LIDARS = LIDAR, SEMANTIC_LIDAR
NAMES_IN_RESULTS = {
    **dict.fromkeys(CAMERA_TYPES, "carla_camera"),
    **OFFICIAL_NAMES,
    SPEEDOMETER: "carla_speedometer",
    MAP: "carla_opendrive_map",
}
# Leaderboard 1.0 gives its cameras a lens. The depth and label cameras have no chromatic aberration.
LENS_1_0 = {"lens_circle_multiplier": 3.0, "lens_circle_falloff": 3.0}
RGB_LENS_1_0 = LENS_1_0 | {"chromatic_aberration_intensity": 0.5, "chromatic_aberration_offset": 0.0}
InputData = dict[str | int, tuple[int, Any]]


class SensorSpec(BaseModel):
    """One entry of `sensors()`. Other keys are ignored, as they are by the evaluator."""

    model_config = ConfigDict(allow_inf_nan=False)

    id: str | int
    type: str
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
    rotation_frequency: float | None = Field(None, gt=0)
    points_per_second: int | None = Field(None, gt=0)

    @field_validator("type")
    @classmethod
    def _is_served(cls, kind: str) -> str:
        if kind not in NAMES_IN_RESULTS:
            raise ValueError(f"the types are {', '.join(NAMES_IN_RESULTS)}")
        return kind

    @model_validator(mode="after")
    def _is_complete(self) -> "SensorSpec":
        if None in self.attributes().values():
            needed = (
                "width, height and fov" if self.type in CAMERA_TYPES else "horizontal_fov and vertical_fov"
            )
            raise ValueError(f"it needs {needed}")
        return self

    def attributes(self) -> dict[str, float | None]:
        own: dict[str, float | None] = {**self.own_sweep()}
        if self.type in CAMERA_TYPES:
            own = {"image_size_x": self.width, "image_size_y": self.height, "fov": self.fov}
        elif self.type == RADAR:
            # Leaderboard 1.0 has one `fov` for both.
            own = {name: getattr(self, name) or self.fov for name in ("horizontal_fov", "vertical_fov")}
        return {**LEADERBOARD_ATTRIBUTES.get(self.type, {}), **own}

    def own_sweep(self) -> dict[str, float]:
        """Where a lidar differs from the official one, as the forks for collecting data allow."""
        given = self.model_dump(include={"rotation_frequency", "points_per_second"}, exclude_none=True)
        fixed = LEADERBOARD_ATTRIBUTES[LIDAR]
        return {name: value for name, value in given.items() if self.type in LIDARS and value != fixed[name]}

    def mount(self, reversed_: bool = False) -> carla.Transform:
        """`reversed_` turns the sensor by half a turn about its own vertical axis."""
        angles_deg = (
            (-self.pitch, self.yaw + 180, -self.roll) if reversed_ else (self.pitch, self.yaw, self.roll)
        )
        return carla.Transform(carla.Location(self.x, self.y, self.z), carla.Rotation(*angles_deg))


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
    """An agent's sensors.

    A lidar sweeps half a turn in a tick. On CARLA 0.9.10, which Leaderboard 1.0 used, it began ahead, and
    since 0.9.11 it begins behind. TransFuser reads only every other tick, and would get the wrong half.
    So a 1.0 agent's lidar is mounted in reverse, and its points are turned back.
    """

    def __init__(
        self, agent_context: AgentContext, specs: list[SensorSpec], seed: int, is_1_0: bool, levels: Levels
    ) -> None:
        self._levels, self._seed = levels, seed
        self._views = {str(spec.id): spec.id for spec in specs if spec.type == RGB}
        self._camera_faults = CameraFaults(levels, seed, list(self._views), period=1)
        self._agent_context = agent_context
        self._specs, self._is_1_0 = specs, is_1_0
        self.types = {spec.id: spec.type for spec in specs}
        self._inverse_projection = InverseProjection(client_projection(agent_context.stage.roads))
        self._project = leaderboard_projection(agent_context.stage.roads)
        self._map_read_s: dict[str | int, float] = {}
        real = [spec for spec in specs if spec.type not in (SPEEDOMETER, MAP)]
        self.actors = {spec.id: self._spawn(spec, seed) for spec in real}
        self._sensor_group = SensorGroup({repr(name): actor for name, actor in self.actors.items()})
        self._sensor_group.listen()
        self.close = self._sensor_group.close

    def read(self, world_frame: int, tick: int) -> InputData:
        """Returns the `input_data` for `run_step`."""
        measured = self._sensor_group.collect(world_frame)
        if self._sensor_group.missing:
            raise RunError(f"The simulator lost a frame of {', '.join(self._sensor_group.missing)}")
        car, readings = self._agent_context.stage.ego, {}
        for spec in self._specs:
            if spec.type == SPEEDOMETER:
                speed_mps = car.get_velocity().dot(car.get_transform().get_forward_vector())
                readings[spec.id] = {"speed": speed_mps + speed_error_mps(self._levels, self._seed, tick)}
            elif spec.type != MAP:
                readings[spec.id] = self._as_array(spec.type, measured[repr(spec.id)], tick)
            elif (
                tick * TICK_S - self._map_read_s.get(spec.id, -math.inf) >= 1 / spec.reading_frequency - 1e-6
            ):
                self._map_read_s[spec.id] = tick * TICK_S
                readings[spec.id] = {"opendrive": self._agent_context.stage.roads.to_opendrive()}
        if self._levels:
            images = {
                view: cv2.cvtColor(readings[name], cv2.COLOR_BGRA2RGB) for view, name in self._views.items()
            }
            for view, image in self._camera_faults.apply(tick, images, images).items():
                readings[self._views[view]] = cv2.cvtColor(image, cv2.COLOR_RGB2BGRA)
        return {name: (world_frame, reading) for name, reading in readings.items()}

    def _spawn(self, spec: SensorSpec, seed: int) -> carla.Sensor:
        actor_pool = self._agent_context.stage.actor_pool
        blueprint = actor_pool.library.find(spec.type)
        attributes = spec.attributes() | {"noise_seed": seed}
        if self._is_1_0 and spec.type in CAMERA_TYPES:
            attributes |= RGB_LENS_1_0 if spec.type == RGB else LENS_1_0
        for name, value in attributes.items():
            if blueprint.has_attribute(name):
                blueprint.set_attribute(name, str(value))
        mount = spec.mount(reversed_=self._is_1_0 and spec.type in LIDARS)
        try:
            sensor = actor_pool.world.spawn_actor(blueprint, mount, self._agent_context.stage.ego)
        except RuntimeError as error:
            reason = str(error).removeprefix("spawn_actor_with_parent: ")
            raise InputError(f"The agent's sensor {spec.id!r} is refused: {reason}.") from error
        actor_pool.actors[sensor.id] = sensor
        return sensor

    def _as_array(self, kind: str, data: carla.SensorData, tick: int) -> Any:
        """Converts a measurement to the evaluator's array. It copies buffers, which the client reuses."""
        if kind in CAMERA_TYPES:
            return np.frombuffer(data.raw_data, np.uint8).reshape(data.height, data.width, 4).copy()
        if kind == GNSS:
            # Whatever CARLA's release, the fix is in the GPS route's projection.
            at_m = (
                self._inverse_projection.locate(data.latitude, data.longitude)
                + position_error_m(self._levels, self._seed, tick)
            ).tolist()
            return np.array([*self._project(*at_m), data.altitude])
        if kind == IMU:
            force, turn = data.accelerometer, data.gyroscope
            return np.array([force.x, force.y, force.z, turn.x, turn.y, turn.z, data.compass])
        # A semantic lidar's last two columns are integers, which the forks leave in floats' bits.
        points = (
            np.frombuffer(data.raw_data, np.float32).reshape(-1, 6 if kind == SEMANTIC_LIDAR else 4).copy()
        )
        if kind == RADAR:
            return points[:, ::-1].copy()
        if self._is_1_0:
            points[:, :2] *= -1
        return points
