"""Makes each blueprint's sensor, and has those that only read the world's state."""

import math
from collections.abc import Collection

import numpy as np

from driveagent_ros.sim import wire
from driveagent_ros.sim.actors import Actor, RpcError
from driveagent_ros.sim.cameras import EventCamera, FlowCamera, ImageCamera
from driveagent_ros.sim.ray_sensors import Lidar, ObstacleDetector, Radar, SemanticLidar
from driveagent_ros.sim.releases import Release
from driveagent_ros.sim.sensor_base import Messages, Sensor, packed
from driveagent_ros.sim.surroundings import Surroundings
from driveagent_ros.sim.wire import Payload
from driveagent_ros.sim.world import GRAVITY_MPS2

MAX_MEGAPIXELS = 128
MAX_RAYS_PER_STEP = 2_000_000


class CollisionDetector(Sensor):
    is_collision = True

    def measure(self, surroundings: Surroundings) -> Messages:
        for body, other, impulse_ns in surroundings.world.contacts:
            if body is self._carrier:
                parties = [wire.actor(party, self._release) for party in (body, other)]
                yield Payload.COLLISION, packed([*parties, impulse_ns])


class _NoisySensor(Sensor):
    def _noisy(self, value: float, deviation: str, bias: str = "") -> float:
        if spread := self._number(deviation):
            value += spread * self._random().standard_normal()
        return float(value + self._number(bias))


class Gnss(_NoisySensor):
    def measure(self, surroundings: Surroundings) -> Messages:
        fix = self._release.geolocate(surroundings.world.town.roads, self.actor.pose.xyz_m)
        exact = dict(zip(("lat", "lon", "alt"), fix, strict=True))
        noisy = [self._noisy(v, f"noise_{k}_stddev", f"noise_{k}_bias") for k, v in exact.items()]
        yield Payload.GNSS, packed(noisy)


class Imu(_NoisySensor):
    def measure(self, surroundings: Surroundings) -> Messages:
        to_sensor = self.actor.pose.rotation().T
        force_mps2 = to_sensor @ np.add(self._carrier.acceleration_mps2, (0, 0, GRAVITY_MPS2))
        turn_rps = to_sensor @ (0, 0, math.radians(self._carrier.yaw_rate_dps))
        inertia = [
            [self._noisy(v, f"noise_accel_stddev_{k}") for k, v in zip("xyz", force_mps2, strict=True)],
            [
                self._noisy(v, f"noise_gyro_stddev_{k}", f"noise_gyro_bias_{k}")
                for k, v in zip("xyz", turn_rps, strict=True)
            ],
            math.radians(self.actor.pose.yaw_deg + 90) % math.tau,  # North is -y.
        ]
        yield Payload.IMU, packed(inertia)


KINDS: dict[str, type[Sensor]] = {
    "sensor.camera.rgb": ImageCamera,
    "sensor.camera.depth": ImageCamera,
    "sensor.camera.semantic_segmentation": ImageCamera,
    "sensor.camera.instance_segmentation": ImageCamera,
    "sensor.camera.normals": ImageCamera,
    "sensor.camera.optical_flow": FlowCamera,
    "sensor.camera.dvs": EventCamera,
    "sensor.lidar.ray_cast": Lidar,
    "sensor.lidar.ray_cast_semantic": SemanticLidar,
    "sensor.other.radar": Radar,
    "sensor.other.obstacle": ObstacleDetector,
    "sensor.other.collision": CollisionDetector,
    "sensor.other.lane_invasion": Sensor,
    "sensor.other.gnss": Gnss,
    "sensor.other.imu": Imu,
}


def make_sensor(actor: Actor, stream_id: int, release: Release) -> Sensor:
    return KINDS[actor.type_id](actor, stream_id, release)


def check_load(sensors: Collection[Sensor], step_s: float) -> None:
    """Refuses sensors that together ask too much of one step."""
    if sum(sensor.pixels for sensor in sensors) > MAX_MEGAPIXELS * 10**6:
        raise RpcError(f"the cameras together would pass the limit of {MAX_MEGAPIXELS} megapixels")
    if sum(sensor.rays(step_s) for sensor in sensors) > MAX_RAYS_PER_STEP:
        raise RpcError(
            f"the lidars and radars together would pass the limit of {MAX_RAYS_PER_STEP:,} points "
            f"in a step of {step_s:g} s"
        )
