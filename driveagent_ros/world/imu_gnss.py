"""The IMU and the GNSS receiver."""

import math

import carla

from driveagent_ros.core import frames
from driveagent_ros.core.geodesy import M_PER_DEG
from driveagent_ros.core.messages import Readings
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.sensor_group import SensorGroup

GNSS_TOLERANCE_M = 1.0


class NorthUp:
    """Makes latitude grow along the map frame's +y.

    That is CARLA's -y, where 0.9.15 has north. CARLA 0.9.16 has it along +y.
    """

    def __init__(self, roads: carla.Map) -> None:
        self._origin_deg = roads.transform_to_geolocation(carla.Location()).latitude
        self._mirrored = roads.transform_to_geolocation(carla.Location(y=100)).latitude > self._origin_deg

    def latitude_deg(self, measured_deg: float) -> float:
        return 2 * self._origin_deg - measured_deg if self._mirrored else measured_deg


class ImuGnss(SensorGroup):
    def __init__(self, actor_pool: ActorPool, parent: carla.Actor, roads: carla.Map) -> None:
        super().__init__(
            {
                kind: actor_pool.spawn(f"sensor.other.{kind}", carla.Transform(), parent)
                for kind in ("imu", "gnss")
            }
        )
        self._parent = parent
        self._roads = roads
        self._north_up = NorthUp(roads)

    def read(self, world_frame: int) -> Readings | None:
        if not (data := self.collect(world_frame)):
            return None
        imu, fix = data["imu"], data["gnss"]
        return Readings(
            specific_force_ego_mps2=frames.vector_from_carla(imu.accelerometer),
            angular_velocity_ego_rps=frames.gyroscope_from_carla(imu.gyroscope),
            latitude_deg=self._north_up.latitude_deg(fix.latitude),
            longitude_deg=fix.longitude,
            altitude_m=fix.altitude,
        )

    def check_gnss(self, world_frame: int) -> str | None:
        """Returns a message if the receiver is not where the map's own conversion puts the car."""
        if not (data := self.collect(world_frame)):
            return f"Nothing came from {' or '.join(self.missing)} at the start, so GNSS is unchecked."
        fix, due = data["gnss"], self._roads.transform_to_geolocation(self._parent.get_location())
        north_m = (fix.latitude - due.latitude) * M_PER_DEG
        east_m = (fix.longitude - due.longitude) * M_PER_DEG * math.cos(math.radians(due.latitude))
        if (off_m := math.hypot(north_m, east_m)) > GNSS_TOLERANCE_M:
            return (
                f"GNSS reads {off_m:.0f} m away from where the map puts the car. "
                "Use a client and a server from one build of CARLA."
            )
        return None
