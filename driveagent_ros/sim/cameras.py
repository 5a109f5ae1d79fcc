"""The cameras, as sensors. `render` draws their images."""

import struct
from dataclasses import replace
from typing import Any, cast

from driveagent_ros.sim.actors import RpcError
from driveagent_ros.sim.render_input import Camera
from driveagent_ros.sim.sensor_base import Messages, Sensor
from driveagent_ros.sim.surroundings import Surroundings
from driveagent_ros.sim.wire import Payload

MAX_IMAGE_SIDE_PX = 4096


class ImageCamera(Sensor):
    is_camera = True

    def _set_up(self) -> None:
        size_px = int(self._number("image_size_x")), int(self._number("image_size_y"))
        if not all(0 < side <= MAX_IMAGE_SIDE_PX for side in size_px):
            raise RpcError(f"a camera's sides must be 1 to {MAX_IMAGE_SIDE_PX} pixels, not {size_px}")
        if not 0 < (fov_deg := self._number("fov")) < 180:
            raise RpcError("a camera's fov must be between 0 and 180 degrees")
        kind = self.actor.type_id.rsplit(".", 1)[1]
        self.is_rgb, self.pixels = kind == "rgb", size_px[0] * size_px[1]
        self._camera = Camera(cast(Any, kind), self.actor.pose, *size_px, fov_deg, self._carrier.id)
        self._head = struct.pack("<IIf", *size_px, fov_deg)

    def measure(self, surroundings: Surroundings) -> Messages:
        image = surroundings.draw(replace(self._camera, pose=self.actor.pose))
        yield Payload[self._camera.kind.upper()], (self._head, image)
