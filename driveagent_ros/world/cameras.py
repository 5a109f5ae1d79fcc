"""The six cameras, which are listened to only for the frames that someone wants.

A CARLA server does not render a camera that nobody listens to.
"""

import queue
import time
from typing import Literal

import carla
import cv2
import numpy as np

from driveagent_ros.core import frames, rig
from driveagent_ros.core.errors import RunError
from driveagent_ros.core.rig import Depth, Picture
from driveagent_ros.world.cast import Cast

PICTURE_WAIT_S = 60.0
# `listen` returns before its socket connects, and the real server does not keep a frame for it.
CONNECT_S = 0.02
DEPTH_M_PER_BGR = np.array([65536, 256, 1], dtype=np.float32) * np.float32(1000 / (2**24 - 1))


class Cameras:
    def __init__(self, cast: Cast, carrier: carla.Actor, kind: Literal["rgb", "depth"]) -> None:
        width_px, height_px = (
            (rig.WIDTH_PX, rig.HEIGHT_PX) if kind == "rgb" else (rig.DEPTH_WIDTH_PX, rig.DEPTH_HEIGHT_PX)
        )
        self._sensors: dict[str, carla.Sensor] = {}
        self._arrived: dict[str, queue.SimpleQueue[carla.Image]] = {}
        for view, mount in rig.RIG.items():
            where = carla.Transform(
                carla.Location(*frames.vector_to_carla(mount.position_ego_m)),
                carla.Rotation(yaw=frames.yaw_to_carla(mount.yaw_ego_rad)),
            )
            self._sensors[view] = cast.spawn(
                f"sensor.camera.{kind}",
                where,
                carrier,
                role_name=f"{kind}_{view}",
                image_size_x=width_px,
                image_size_y=height_px,
                fov=mount.horizontal_fov_deg,
            )

    def expose(self, wanted: bool) -> None:
        """Say whether the coming tick is to be photographed."""
        if wanted and not self._arrived:
            self._arrived = {view: queue.SimpleQueue() for view in self._sensors}
            for view, sensor in self._sensors.items():
                sensor.listen(self._arrived[view].put)
            time.sleep(CONNECT_S)
        elif not wanted and self._arrived:
            for sensor in self._sensors.values():
                sensor.stop()
            self._arrived = {}

    def close(self) -> None:
        self.expose(False)

    def pictures(self, world_frame: int) -> dict[str, Picture]:
        return {
            view: cv2.cvtColor(self._bgra(view, world_frame), cv2.COLOR_BGRA2RGB) for view in self._arrived
        }

    def depths(self, world_frame: int) -> dict[str, Depth]:
        return {view: self._bgra(view, world_frame)[..., :3] @ DEPTH_M_PER_BGR for view in self._arrived}

    def _bgra(self, view: str, world_frame: int) -> np.ndarray:
        try:
            while (image := self._arrived[view].get(timeout=PICTURE_WAIT_S)).frame < world_frame:
                pass
        except queue.Empty:
            raise RunError(f"The {view} camera sent no picture for frame {world_frame}.") from None
        # A copy: the buffer goes back to the client's pool with the image.
        return np.frombuffer(image.raw_data, np.uint8).reshape(image.height, image.width, 4).copy()
