"""An ego's actors in the world: its car, its sensors, and the background traffic around it."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import compress
from typing import NamedTuple

import carla

from driveagent_ros.core.messages import Readings
from driveagent_ros.core.rig import VIEWS, Depth, RgbImage
from driveagent_ros.episode.context import EpisodeContext
from driveagent_ros.scenarios.stage import Stage
from driveagent_ros.world.cameras import Cameras, Size
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.ego import Ego
from driveagent_ros.world.imu_gnss import ImuGnss
from driveagent_ros.world.sensor_group import DroppedFrames, SensorGroup
from driveagent_ros.world.traffic import Traffic

# Gives the sockets of a sensor that is first asked for in the middle of a drive a chance to connect.
LATE_START_S = 0.05


class SensorRequest(NamedTuple):
    """The sensors that must measure the coming tick."""

    views: bool
    depths: bool
    readings: bool


class CameraNeeds(NamedTuple):
    """What an ego's cameras are for, as far as it is known before the drive."""

    size: Size | None
    """None for an ego that has no cameras."""
    views: bool
    depths: bool


class SensorData(NamedTuple):
    views: dict[str, RgbImage]
    depths: dict[str, Depth]
    readings: Readings | None
    missing: tuple[str, ...]
    """The sensors that were listened to, and sent nothing."""


class EgoVehicle:
    """The car, its sensors and its background traffic."""

    def __init__(
        self,
        context: EpisodeContext,
        role: str,
        dense_route: DenseRoute,
        cameras: CameraNeeds,
        exits: ExitStack,
    ) -> None:
        """Spawns them. `exits` will stop them, even if this fails half way."""
        actor_pool, roads, settings = context.actor_pool, context.town_map.roads, context.settings
        self._exits = exits.enter_context(ExitStack())
        self.dense_route = dense_route
        self.ego = Ego(actor_pool, dense_route.transforms[0], role)
        self.on_close(self.ego.close)
        actor, views, size = self.ego.actor, VIEWS if cameras.size else (), cameras.size or "full"
        self.traffic = Traffic(actor_pool, dense_route, actor, context.seed, settings.traffic)
        self.on_close(self.traffic.close)
        self._rgb = Cameras(actor_pool, actor, "rgb", size, views)
        self.on_close(self._rgb.close)
        self._depth = Cameras(actor_pool, actor, "depth", size, views)
        self.on_close(self._depth.close)
        self.imu_gnss = ImuGnss(actor_pool, actor, roads)
        self.on_close(self.imu_gnss.close)
        self.stage = Stage(actor_pool, roads, actor, self.traffic, carla.VehicleControl(brake=1))
        self.dropped_frames = DroppedFrames()
        needed = (self._rgb, cameras.views), (self._depth, cameras.depths), (self.imu_gnss, True)
        self.groups_to_warm_up = [group for group, is_needed in needed if is_needed]
        self._requested: list[SensorGroup] = []

    def listen(self, request: SensorRequest) -> None:
        """Says which sensors will be read after the coming tick."""
        self._requested = list(compress((self._rgb, self._depth, self.imu_gnss), request))
        if not request.readings:
            self.imu_gnss.close()
        for group in self._requested:
            if not group.is_listening:
                group.listen()
                time.sleep(LATE_START_S)
            group.request()

    def read(self, world_frame: int) -> SensorData:
        read = [group for group in self._requested if group.wait_for_connection()]
        return SensorData(
            self._rgb.pictures(world_frame) if self._rgb in read else {},
            self._depth.depths(world_frame) if self._depth in read else {},
            self.imu_gnss.read(world_frame) if self.imu_gnss in read else None,
            self.dropped_frames.note(*self._requested),
        )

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
