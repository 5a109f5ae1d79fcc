"""A rig's RGB cameras, and the depth cameras that privileged tools have in the same places."""

from collections.abc import Iterable
from typing import Literal

import carla
import cv2
import numpy as np

from driveagent_ros.core import rig
from driveagent_ros.core.rig import Camera, Depth, RgbImage
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.mounted_sensors import MountedSensors

Size = Literal["full", "small", "thumbnail"]
"""Small cameras leave the front colour camera at its full size. Thumbnails do not."""

SMALL_SCALE = 0.4
DEPTH_WIDTH_PX = 800
# Twice the width at which the logs keep a view, which smooths its edges.
THUMBNAIL_WIDTH_PX = 960
DEPTH_M_PER_BGR = np.array([65536, 256, 1], dtype=np.float32) * np.float32(1000 / (2**24 - 1))


class Cameras(MountedSensors):
    """The RGB or depth cameras of one vehicle's rig."""

    def __init__(
        self,
        actor_pool: ActorPool,
        parent: carla.Actor,
        kind: Literal["rgb", "depth"],
        size: Size = "full",
        cameras: Iterable[Camera] = rig.DEFAULT_CAMERAS.values(),
    ) -> None:
        cameras, mounted = list(cameras), {}
        front = rig.front_of(cameras)
        for camera in cameras:
            scale = min(DEPTH_WIDTH_PX / camera.width_px, 1) if kind == "depth" else 1
            if size == "small" and (kind, camera.id) != ("rgb", front):
                scale *= SMALL_SCALE
            if size == "thumbnail":
                scale = min(THUMBNAIL_WIDTH_PX / camera.width_px, 1)
            width_px, height_px = (max(round(side_px * scale), 1) for side_px in camera.size_px)
            changes: dict[str, object] = {"width_px": width_px, "height_px": height_px}
            if kind == "depth":
                changes |= {"type": rig.DEPTH, "attributes": {}}
            name = camera.ros_name if kind == "rgb" else f"depth_{camera.id}"
            mounted[name] = camera.model_copy(update=changes)
        super().__init__(actor_pool, parent, mounted)

    def pictures(self, world_frame: int) -> dict[str, RgbImage]:
        images = self.collect(world_frame).items()
        return {self.mounted[name].id: cv2.cvtColor(bgra(each), cv2.COLOR_BGRA2RGB) for name, each in images}

    def depths(self, world_frame: int) -> dict[str, Depth]:
        return {self.mounted[name].id: depth_m(each) for name, each in self.collect(world_frame).items()}


def bgra(image: carla.Image) -> np.ndarray:
    """Its pixels, valid only while the image is held: the client takes its buffer back with it."""
    return np.frombuffer(image.raw_data, np.uint8).reshape(image.height, image.width, 4)


def depth_m(image: carla.Image) -> Depth:
    return bgra(image)[..., :3] @ DEPTH_M_PER_BGR
