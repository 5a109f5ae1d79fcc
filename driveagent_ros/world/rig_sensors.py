"""A rig's sensors other than its RGB cameras, read as the arrays that a policy gets."""

from collections.abc import Iterable

import carla
import numpy as np

from driveagent_ros.core import frames, rig
from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.rig import Sensor
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.cameras import bgra, depth_m
from driveagent_ros.world.imu_gnss import NorthUp
from driveagent_ros.world.mounted_sensors import MountedSensors

# A blueprint's defaults.
LIDAR_TURNS_PER_S, LIDAR_POINTS_PER_S = 10, 56_000


class RigSensors(MountedSensors):
    def __init__(
        self,
        actor_pool: ActorPool,
        parent: carla.Actor,
        roads: carla.Map,
        sensors: Iterable[Sensor],
        seed: int,
    ) -> None:
        self._north_up, mounted = NorthUp(roads), {}
        for sensor in sensors:
            attributes = dict(sensor.attributes)
            if actor_pool.library.find(sensor.type).has_attribute("noise_seed"):
                attributes.setdefault("noise_seed", str(seed))
            if sensor.type in (rig.LIDAR, rig.SEMANTIC_LIDAR):
                attributes |= _one_turn_a_tick(sensor)
            mounted[sensor.ros_name] = sensor.model_copy(update={"attributes": attributes})
        super().__init__(actor_pool, parent, mounted)

    def read(self, world_frame: int) -> dict[str, np.ndarray]:
        measured = ((self.mounted[name], data) for name, data in self.collect(world_frame).items())
        return {sensor.id: self._as_array(sensor.type, data) for sensor, data in measured}

    def _as_array(self, kind: str, data: carla.SensorData) -> np.ndarray:
        """It copies every buffer, since the client reuses them."""
        match kind:
            case rig.DEPTH:
                return depth_m(data)
            case rig.SEMANTIC:
                return bgra(data)[..., 2].copy()
            case rig.INSTANCE:
                return bgra(data)[..., 2::-1].copy()
            case rig.LIDAR:
                return frames.points_from_carla(np.frombuffer(data.raw_data, np.float32).reshape(-1, 4))
            case rig.SEMANTIC_LIDAR:
                rows = np.frombuffer(data.raw_data, np.float32).reshape(-1, 6)
                return frames.points_from_carla(rows).view(rig.SEMANTIC_POINT).reshape(-1)
            case rig.RADAR:
                return _radar_points(np.frombuffer(data.raw_data, np.float32).reshape(-1, 4))
            case rig.IMU:
                force_mps2 = frames.vector_from_carla(data.accelerometer)
                return np.array([*force_mps2, *frames.gyroscope_from_carla(data.gyroscope)])
        return np.array([self._north_up.latitude_deg(data.latitude), data.longitude, data.altitude])


def _one_turn_a_tick(lidar: Sensor) -> dict[str, str]:
    """Attributes that give a whole turn in each tick, with as many points as the lidar's own turn has.

    A slower lidar would show a policy only a sector, and at every decision the same one.
    """
    try:
        turns_per_s = float(lidar.attributes.get("rotation_frequency", LIDAR_TURNS_PER_S))
        points_per_s = float(lidar.attributes.get("points_per_second", LIDAR_POINTS_PER_S))
    except ValueError:
        turns_per_s = points_per_s = 0.0
    if not (turns_per_s > 0 and 0 < points_per_s / turns_per_s * TICKS_PER_S < 2**31):
        raise InputError(
            f"The rig's lidar {lidar.id} needs positive numbers as rotation_frequency and points_per_second."
        )
    points_per_s *= TICKS_PER_S / turns_per_s
    return {"rotation_frequency": str(TICKS_PER_S), "points_per_second": str(round(points_per_s))}


def _radar_points(detections: np.ndarray) -> np.ndarray:
    velocity_mps, azimuth_rad, altitude_rad, range_m = detections.T
    level_m = range_m * np.cos(altitude_rad)
    x_m, y_m, z_m = (
        level_m * np.cos(azimuth_rad),
        level_m * np.sin(azimuth_rad),
        range_m * np.sin(altitude_rad),
    )
    return frames.points_from_carla(np.stack([x_m, y_m, z_m, velocity_mps], axis=1))
