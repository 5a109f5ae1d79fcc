"""An ego's actors in the world: its car, its sensors, and the background traffic around it."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple

import carla
import numpy as np

from driveagent_ros.core.messages import Readings
from driveagent_ros.core.rig import Depth, RgbImage, Rig
from driveagent_ros.episode.context import EpisodeContext
from driveagent_ros.scenarios.stage import Stage
from driveagent_ros.world.cameras import Cameras, Size
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.ego import Ego
from driveagent_ros.world.imu_gnss import ImuGnss
from driveagent_ros.world.rig_sensors import RigSensors
from driveagent_ros.world.sensor_group import DroppedFrames, SensorGroup
from driveagent_ros.world.traffic import Traffic

# Gives the sockets of a sensor that is first asked for in the middle of a drive a chance to connect.
LATE_START_S = 0.05


class SensorRequest(NamedTuple):
    """The sensors that must measure the coming tick."""

    sensor_ids: frozenset[str]
    """Of the rig's cameras and other sensors."""
    depths: bool
    readings: bool


class SensorNeeds(NamedTuple):
    """What an ego's sensors are for, as far as it is known before the drive."""

    rig: Rig
    size: Size | None
    """None for an ego that has no cameras."""
    sensor_ids: frozenset[str]
    depths: bool


class SensorData(NamedTuple):
    views: dict[str, RgbImage]
    depths: dict[str, Depth]
    readings: Readings | None
    sensors: dict[str, np.ndarray]
    missing: tuple[str, ...]
    """The sensors that were listened to, and sent nothing."""


class EgoVehicle:
    """The car, its sensors and its background traffic."""

    def __init__(
        self,
        context: EpisodeContext,
        role: str,
        dense_route: DenseRoute,
        needs: SensorNeeds,
        exits: ExitStack,
        start: carla.Transform | None = None,
    ) -> None:
        """Spawns them, at the route's start by default. `exits` stops them, even if this fails half way."""
        actor_pool, roads, settings = context.actor_pool, context.town_map.roads, context.settings
        self._exits = exits.enter_context(ExitStack())
        self.dense_route = dense_route
        self.ego = Ego(actor_pool, start or dense_route.transforms[0], role, needs.rig.vehicle)
        self.on_close(self.ego.close)
        actor, size = self.ego.actor, needs.size or "full"
        cameras = needs.rig.cameras.values() if needs.size else ()
        self.traffic = Traffic(actor_pool, dense_route, actor, context.seed, settings.traffic)
        self.on_close(self.traffic.close)
        self._rgb = Cameras(actor_pool, actor, "rgb", size, cameras)
        self.on_close(self._rgb.close)
        self._depth = Cameras(actor_pool, actor, "depth", size, cameras)
        self.on_close(self._depth.close)
        self.imu_gnss = ImuGnss(actor_pool, actor, roads)
        self.on_close(self.imu_gnss.close)
        self._others = RigSensors(actor_pool, actor, roads, needs.rig.sensors.values(), context.seed)
        self.on_close(self._others.close)
        self.stage = Stage(actor_pool, roads, actor, self.traffic, carla.VehicleControl(brake=1))
        self.dropped_frames = DroppedFrames()
        self.groups_to_warm_up = self._select(SensorRequest(needs.sensor_ids, needs.depths, readings=True))
        self._requested: list[SensorGroup] = []

    def listen(self, request: SensorRequest) -> None:
        """Says which sensors will be read after the coming tick."""
        self._requested = self._select(request)
        if not request.readings:
            self.imu_gnss.close()
        for group in self._requested:
            if not group.is_listening:
                group.listen()
                time.sleep(LATE_START_S)
            group.request()

    def read(self, world_frame: int) -> SensorData:
        # A sensor that a viewer has just asked for must not cost the driver its own.
        read = [group for group in self._requested if group.wait_for_connection() or group.keep_connected()]
        return SensorData(
            self._rgb.pictures(world_frame) if self._rgb in read else {},
            self._depth.depths(world_frame) if self._depth in read else {},
            self.imu_gnss.read(world_frame) if self.imu_gnss in read else None,
            self._others.read(world_frame) if self._others in read else {},
            self.dropped_frames.note(*self._requested),
        )

    def _select(self, request: SensorRequest) -> list[SensorGroup]:
        self._rgb.select_ids(request.sensor_ids)
        self._others.select_ids(request.sensor_ids)
        wanted = {self._rgb: True, self._depth: request.depths, self.imu_gnss: request.readings}
        groups = (*(group for group, is_wanted in wanted.items() if is_wanted), self._others)
        return [group for group in groups if group.selected]

    def apply_control(self, is_dark: bool) -> None:
        """Applies the driver's latest control, which a scenario may have disturbed."""
        self.ego.drive(self.stage.control, is_dark)

    def on_close(self, close: Callable[[], None]) -> None:
        def close_quietly() -> None:
            with suppress(RuntimeError):  # If the server has died, that is the error to report.
                close()

        self._exits.callback(close_quietly)

    def remove(self) -> None:
        """Takes the car off the road, so that it does not block those who drive on."""
        self._exits.close()
        self.stage.actor_pool.remove_with_sensors(self.ego.actor)
