"""The six cameras."""

from collections.abc import Iterator, Sequence
from typing import Literal

import carla
import cv2
import numpy as np

from driveagent_ros.core import frames, rig
from driveagent_ros.core.rig import Depth, RgbImage
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.sensor_group import SensorGroup

Size = Literal["full", "small", "thumbnail"]
"""Small cameras leave the front colour camera at its full size. Thumbnails do not."""

SMALL_SCALE = 0.4
# The pixels drawn for each of a thumbnail's, along each side, which smooth its edges.
THUMBNAIL_SAMPLES = 2
# The embedded simulator's cameras have this attribute, and with it draw only the frame after their
# transform is set. CARLA's draw every frame, and those that nobody reads are dropped here.
ON_DEMAND = "on_demand"
DEPTH_M_PER_BGR = np.array([65536, 256, 1], dtype=np.float32) * np.float32(1000 / (2**24 - 1))


class Cameras(SensorGroup):
    """The RGB or depth cameras of one vehicle's rig."""

    def __init__(
        self,
        actor_pool: ActorPool,
        parent: carla.Actor,
        kind: Literal["rgb", "depth"],
        size: Size = "full",
        views: Sequence[str] = rig.VIEWS,
    ) -> None:
        full_px = (
            (rig.WIDTH_PX, rig.HEIGHT_PX) if kind == "rgb" else (rig.DEPTH_WIDTH_PX, rig.DEPTH_HEIGHT_PX)
        )
        type_id, sensors = f"sensor.camera.{kind}", {}
        on_demand = {ON_DEMAND: True} if actor_pool.library.find(type_id).has_attribute(ON_DEMAND) else {}
        self._client, self._triggers = actor_pool.client, []
        for view in views:
            mount = rig.RIG[view]
            scale = SMALL_SCALE if size == "small" and (kind, view) != ("rgb", "front") else 1
            width_px, height_px = (round(side_px * scale) for side_px in full_px)
            if size == "thumbnail":
                width_px, height_px = (THUMBNAIL_SAMPLES * side_px for side_px in rig.THUMBNAIL_PX)
            where = carla.Transform(
                carla.Location(*frames.vector_to_carla(mount.position_ego_m)),
                carla.Rotation(yaw=frames.yaw_to_carla(mount.yaw_ego_rad)),
            )
            sensors[f"{kind}_{view}"] = camera = actor_pool.spawn(
                type_id,
                where,
                parent,
                role_name=f"{kind}_{view}",
                image_size_x=width_px,
                image_size_y=height_px,
                fov=mount.horizontal_fov_deg,
                **on_demand,
            )
            if on_demand and camera:
                self._triggers.append(carla.command.ApplyTransform(camera.id, where))
        super().__init__(sensors)

    def request(self) -> None:
        if self._triggers:
            self._client.apply_batch(self._triggers)

    def pictures(self, world_frame: int) -> dict[str, RgbImage]:
        return {view: cv2.cvtColor(bgra, cv2.COLOR_BGRA2RGB) for view, bgra in self._bgra(world_frame)}

    def depths(self, world_frame: int) -> dict[str, Depth]:
        return {view: bgra[..., :3] @ DEPTH_M_PER_BGR for view, bgra in self._bgra(world_frame)}

    def _bgra(self, world_frame: int) -> Iterator[tuple[str, np.ndarray]]:
        """Each view's pixels, valid only during the loop: the client takes its buffer back with the image."""
        for name, image in self.collect(world_frame).items():
            pixels = np.frombuffer(image.raw_data, np.uint8).reshape(image.height, image.width, 4)
            yield name.partition("_")[2], pixels
