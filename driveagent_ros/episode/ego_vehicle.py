"""An ego's actors in the world: its car, its sensors, and the background traffic around it."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple

import carla

from driveagent_ros.core.messages import Readings
from driveagent_ros.core.rig import VIEWS, Depth, RgbImage
from driveagent_ros.episode.context import EpisodeContext
from driveagent_ros.scenarios.stage import Stage
from driveagent_ros.world.cameras import Cameras
from driveagent_ros.world.dense_route import DenseRoute
from driveagent_ros.world.ego import Ego
from driveagent_ros.world.imu_gnss import ImuGnss
from driveagent_ros.world.sensor_group import DroppedFrames
from driveagent_ros.world.traffic import Traffic


class SensorRequest(NamedTuple):
    """The sensors that must measure the coming tick."""

    views: bool
    depths: bool
    readings: bool


class SensorData(NamedTuple):
    views: dict[str, RgbImage]
    depths: dict[str, Depth]
    readings: Readings | None
    missing: tuple[str, ...]
    """The sensors that were listened to, and sent nothing."""


class EgoVehicle:
    """The car, its sensors and its background traffic."""

    def __init__(
        self, context: EpisodeContext, role: str, dense_route: DenseRoute, has_cameras: bool, exits: ExitStack
    ) -> None:
        """Spawns them. `exits` will stop them, even if this fails half way."""
        actor_pool, roads, settings = context.actor_pool, context.town_map.roads, context.settings
        self._exits = exits.enter_context(ExitStack())
        self.dense_route = dense_route
        self.ego = Ego(actor_pool, dense_route.transforms[0], role)
        self.on_close(self.ego.close)
        actor, views = self.ego.actor, VIEWS if has_cameras else ()
        self.traffic = Traffic(actor_pool, dense_route, actor, context.seed, settings.traffic)
        self.on_close(self.traffic.close)
        self._rgb = Cameras(actor_pool, actor, "rgb", settings.small_views, views)
        self.on_close(self._rgb.close)
        self._depth = Cameras(actor_pool, actor, "depth", settings.small_views, views)
        self.on_close(self._depth.close)
        self.imu_gnss = ImuGnss(actor_pool, actor, roads)
        self.on_close(self.imu_gnss.close)
        self.stage = Stage(actor_pool, roads, actor, self.traffic, carla.VehicleControl(brake=1))
        self.dropped_frames = DroppedFrames()

    def listen(self, request: SensorRequest) -> None:
        self._rgb.set_listening(request.views)
        self._depth.set_listening(request.depths)
        self.imu_gnss.set_listening(request.readings)

    def read(self, world_frame: int) -> SensorData:
        views, depths = self._rgb.pictures(world_frame), self._depth.depths(world_frame)
        readings = self.imu_gnss.read(world_frame)
        return SensorData(
            views, depths, readings, self.dropped_frames.note(self._rgb, self._depth, self.imu_gnss)
        )

    def apply_control(self, sun_altitude_deg: float) -> None:
        """Applies the driver's latest control, which a scenario may have disturbed."""
        self.ego.drive(self.stage.control, sun_altitude_deg)

    def on_close(self, close: Callable[[], None]) -> None:
        def close_quietly() -> None:
            with suppress(RuntimeError):  # If the server has died, that is the error to report.
                close()

        self._exits.callback(close_quietly)

    def remove(self) -> None:
        """Takes the car off the road, so that it does not block those who drive on."""
        self._exits.close()
        self.stage.actor_pool.remove_with_sensors(self.ego.actor)
