"""What each sensor measures in a frame."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import msgpack
import numpy as np

from driveagent_ros.sim import wire
from driveagent_ros.sim.actors import Actor, RpcError
from driveagent_ros.sim.blueprints import number
from driveagent_ros.sim.releases import Release
from driveagent_ros.sim.render_input import Camera
from driveagent_ros.sim.sensor_catalogue import SENSORS
from driveagent_ros.sim.wire import Payload
from driveagent_ros.sim.world import GRAVITY_MPS2, World

MAX_IMAGE_SIDE_PX = 4096
MAX_MEGAPIXELS = 128
Parts = tuple[bytes | memoryview, ...]


class Sensor:
    def __init__(self, actor: Actor, stream_id: int, release: Release) -> None:
        self.actor = actor
        self.stream_id = stream_id
        self._release = release
        self._numbers = {
            name: number(name, actor.attribute(name, str(default)))
            for name, default in SENSORS[actor.type_id].items()
            if not isinstance(default, bool)
        }
        self._kind = actor.type_id.rsplit(".", 1)[1]
        self._period_s = self._number("sensor_tick")
        self._due_s = 0.0
        self._age_steps = 0
        self._rng: np.random.Generator | None = None
        self._on_demand = actor.attribute("on_demand").lower() == "true"
        self._mount = actor.mount
        self.is_collision, self.is_rgb = self._kind == "collision", self._kind == "rgb"
        self.is_camera = actor.type_id.startswith("sensor.camera.")
        self.pixels = int(self._number("image_size_x")) * int(self._number("image_size_y"))
        if self.is_camera:
            self._size_px = int(self._number("image_size_x")), int(self._number("image_size_y"))
            if not all(0 < side <= MAX_IMAGE_SIDE_PX for side in self._size_px):
                raise RpcError(
                    f"a camera's sides must be 1 to {MAX_IMAGE_SIDE_PX} pixels, not {self._size_px}"
                )
            if not 0 < self._number("fov") < 180:
                raise RpcError("a camera's fov must be between 0 and 180 degrees")

    def is_due(self, dt_s: float) -> bool:
        """Moves on by a step. A camera with `on_demand` is due only after its transform has been set."""
        self._age_steps, self._rng = self._age_steps + 1, None
        if self._on_demand:
            last, self._mount = self._mount, self.actor.mount
            return self._mount is not last
        self._due_s -= dt_s
        if self._due_s > 1e-6:
            return False
        self._due_s = max(self._due_s, -dt_s) + self._period_s if self._period_s > dt_s else 0.0
        return True

    def measure(self, world: World, draw: Callable[[Camera], Any]) -> Iterator[tuple[Payload, Parts]]:
        carrier = self.actor.parent or self.actor
        if self.is_camera:
            fov_deg = self._number("fov")
            camera = Camera(cast(Any, self._kind), self.actor.pose, *self._size_px, fov_deg, carrier.id)
            yield Payload[self._kind.upper()], (struct.pack("<IIf", *self._size_px, fov_deg), draw(camera))
        elif self._kind == "collision":
            for body, other, impulse_ns in world.contacts:
                if body is carrier:
                    parties = [wire.actor(party, self._release) for party in (body, other)]
                    yield Payload.COLLISION, _packed([*parties, impulse_ns])
        elif self._kind == "gnss":
            fix = self._release.geolocate(world.town.roads, self.actor.pose.xyz_m)
            exact = dict(zip(("lat", "lon", "alt"), fix, strict=True))
            noisy = [self._noisy(v, f"noise_{k}_stddev", f"noise_{k}_bias") for k, v in exact.items()]
            yield Payload.GNSS, _packed(noisy)
        elif self._kind == "imu":
            yield Payload.IMU, _packed(self._inertia(carrier))

    def _inertia(self, carrier: Actor) -> list[Any]:
        to_sensor = self.actor.pose.rotation().T
        force_mps2 = to_sensor @ np.add(carrier.acceleration_mps2, (0, 0, GRAVITY_MPS2))
        turn_rps = to_sensor @ (0, 0, math.radians(carrier.yaw_rate_dps))
        return [
            [self._noisy(v, f"noise_accel_stddev_{k}") for k, v in zip("xyz", force_mps2, strict=True)],
            [
                self._noisy(v, f"noise_gyro_stddev_{k}", f"noise_gyro_bias_{k}")
                for k, v in zip("xyz", turn_rps, strict=True)
            ],
            math.radians(self.actor.pose.yaw_deg + 90) % math.tau,  # North is -y.
        ]

    def _noisy(self, value: float, deviation: str, bias: str = "") -> float:
        if spread := self._number(deviation):
            # Seeded for each step, so that the noise does not depend on when a listener connected.
            self._rng = self._rng or np.random.default_rng(
                [abs(int(self._number("noise_seed"))), self._age_steps]
            )
            value += spread * self._rng.standard_normal()
        return float(value + self._number(bias))

    def _number(self, name: str) -> float:
        return self._numbers.get(name, 0.0)


def check_pixels(sensors: Iterable[Sensor]) -> None:
    if sum(sensor.pixels for sensor in sensors) > MAX_MEGAPIXELS * 10**6:
        raise RpcError(f"the cameras together would pass the limit of {MAX_MEGAPIXELS} megapixels")


def _packed(value: Any) -> Parts:
    return (msgpack.packb(value),)
