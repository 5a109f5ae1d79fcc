"""What the world hands to the renderer for one frame."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Literal, NamedTuple

from driveagent_ros.sim.actor_catalogue import Model
from driveagent_ros.sim.pose import Pose

LAMPS_ON_BELOW_DEG = 4.0


class LightState(IntEnum):
    RED = 0
    YELLOW = 1
    GREEN = 2
    OFF = 3
    UNKNOWN = 4


class Lamps(IntFlag):
    """CARLA's vehicle light mask."""

    POSITION = 1
    LOW_BEAM = 2
    HIGH_BEAM = 4
    BRAKE = 8
    RIGHT_BLINKER = 16
    LEFT_BLINKER = 32
    REVERSE = 64
    FOG = 128
    INTERIOR = 256
    SPECIAL_1 = 512
    SPECIAL_2 = 1024


class Weather(NamedTuple):
    """CARLA's weather parameters, in wire order. Amounts run from 0 to 100."""

    cloudiness: float = 10.0
    precipitation: float = 0.0
    precipitation_deposits: float = 0.0
    wind_intensity: float = 10.0
    sun_azimuth_deg: float = 0.0
    sun_altitude_deg: float = 60.0
    fog_density: float = 0.0
    fog_distance_m: float = 0.75
    fog_falloff: float = 0.1
    wetness: float = 0.0
    scattering_intensity: float = 1.0
    mie_scattering_scale: float = 0.03
    rayleigh_scattering_scale: float = 0.0331
    dust_storm: float = 0.0


class LampSwitches(NamedTuple):
    """Which street lamps are lit."""

    held: bool | None = None
    """The state of the lamps that nobody has switched. None while they follow the sun."""
    switched: Mapping[int, bool] = {}

    def is_lit(self, lamp_id: int, weather: Weather) -> bool:
        unswitched = weather.sun_altitude_deg < LAMPS_ON_BELOW_DEG if self.held is None else self.held
        return self.switched.get(lamp_id, unswitched)


@dataclass(frozen=True)
class SceneActor:
    """A vehicle, walker or prop as the renderer draws it."""

    actor_id: int
    model: Model
    pose: Pose
    colour_rgb: tuple[int, int, int]
    lamps: int = 0
    travelled_m: float = 0.0


@dataclass(frozen=True)
class RenderScene:
    time_s: float
    weather: Weather
    actors: tuple[SceneActor, ...]
    lights: dict[str, LightState]
    """The lights' states, by OpenDRIVE signal id."""
    street_lamps: LampSwitches = LampSwitches()  # noqa: RUF009
    signal_actor_ids: tuple[int, ...] = ()
    """The actor id of each of the town's lights and signs."""


@dataclass(frozen=True)
class Camera:
    kind: Literal["rgb", "depth", "semantic_segmentation", "instance_segmentation", "normals"]
    pose: Pose
    width_px: int
    height_px: int
    horizontal_fov_deg: float
    carrier_id: int = 0
    """The actor that the camera is mounted on, or 0."""
