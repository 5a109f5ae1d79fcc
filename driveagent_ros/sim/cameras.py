"""The cameras, as sensors. `render` draws their images."""

import math
import struct
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.actors import RpcError
from driveagent_ros.sim.render_input import Camera
from driveagent_ros.sim.sensor_base import Messages, Sensor
from driveagent_ros.sim.surroundings import Surroundings
from driveagent_ros.sim.wire import LARGEST, Payload

MAX_IMAGE_SIDE_PX = 4096
MAX_FLOW = 2.0
LEAST_THRESHOLD = 0.01
MAX_EVENTS = 5_000_000
GREY_OF_BGR = np.array([0.114, 0.587, 0.2989], np.float32)
EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("time_ns", "<i8"), ("is_brighter", "?")])


class ImageCamera(Sensor):
    is_camera = True

    def _set_up(self) -> None:
        size_px = int(self._number("image_size_x")), int(self._number("image_size_y"))
        if not all(0 < side <= MAX_IMAGE_SIDE_PX for side in size_px):
            raise RpcError(f"a camera's sides must be 1 to {MAX_IMAGE_SIDE_PX} pixels, not {size_px}")
        if not 0 < (fov_deg := self._number("fov")) < 180:
            raise RpcError("a camera's fov must be between 0 and 180 degrees")
        self._kind = self.actor.type_id.rsplit(".", 1)[1]
        self.is_rgb, self.pixels = self._kind in ("rgb", "dvs"), size_px[0] * size_px[1]
        self._camera = Camera("rgb", self.actor.pose, *size_px, fov_deg, self._carrier.id)
        self._head = struct.pack("<IIf", *size_px, fov_deg)

    def measure(self, surroundings: Surroundings) -> Messages:
        yield Payload[self._kind.upper()], (self._head, surroundings.draw(self._view(self._kind)))

    def _view(self, kind: str) -> Camera:
        return replace(self._camera, kind=cast(Any, kind), pose=self.actor.pose)


class FlowCamera(ImageCamera):
    """How far what each pixel shows has moved in the last step: right and up, in halves of the image."""

    def measure(self, surroundings: Surroundings) -> Messages:
        camera, last = self._view("depth"), self._last_pose
        depth_m, actor_ids = surroundings.depth_and_actors(camera)
        half_width = math.tan(math.radians(camera.horizontal_fov_deg) / 2)
        half_height = half_width * camera.height_px / camera.width_px
        rights = (np.arange(camera.width_px, dtype=np.float32) + 0.5) * 2 / camera.width_px - 1
        ups = 1 - (np.arange(camera.height_px, dtype=np.float32)[:, None] + 0.5) * 2 / camera.height_px
        seen_m = np.stack([depth_m, depth_m * rights * half_width, depth_m * ups * half_height]).reshape(
            3, -1
        )
        # From the camera, along the world's axes.
        sights_m = camera.pose.rotation().astype(np.float32) @ seen_m
        on_actors = np.flatnonzero(actor_ids)
        ids, which = np.unique(actor_ids.ravel()[on_actors], return_inverse=True)
        actors = [surroundings.world.actors[key] for key in ids]
        motions = np.reshape([(*a.pose[:2], *a.velocity_mps, a.yaw_rate_dps) for a in actors], (-1, 6))[
            which
        ].T
        x_m, y_m = sights_m[:2, on_actors] + np.reshape(camera.pose[:2], (2, 1)) - motions[:2]
        spin_mps = np.radians(motions[5]) * np.array([-y_m, x_m, np.zeros_like(x_m)])
        sights_m[:, on_actors] -= (motions[2:5] + spin_mps) * self._step_s
        sights_m += np.subtract(camera.pose.xyz_m, last.xyz_m)[:, None]
        ahead_m, right_m, up_m = (last.rotation().T.astype(np.float32) @ sights_m).reshape(3, *depth_m.shape)
        ahead_m = np.maximum(ahead_m, 1e-3)
        flow = np.dstack([rights - right_m / ahead_m / half_width, ups - up_m / ahead_m / half_height])
        yield Payload.OPTICAL_FLOW, (self._head, flow.clip(-MAX_FLOW, MAX_FLOW).astype("<f4").tobytes())


class EventCamera(ImageCamera):
    """An event each time that a pixel's brightness passes a threshold, between one image and the next."""

    def _set_up(self) -> None:
        super()._set_up()
        for sign in ("positive", "negative"):
            self._within(f"{sign}_threshold", LEAST_THRESHOLD, LARGEST)
            self._within(f"sigma_{sign}_threshold", 0, LARGEST)
        self._within("refractory_period_ns", 0, LARGEST)
        self._within("log_eps", 1e-9, LARGEST)
        self._last_image: tuple[int, NDArray[np.float32]] | None = None

    def measure(self, surroundings: Surroundings) -> Messages:
        grey = surroundings.draw(self._view("rgb"))[..., :3].reshape(-1, 3) @ GREY_OF_BGR
        now = np.log(self._number("log_eps") + grey / 255) if self._flag("use_log") else grey
        now_ns = round(1e9 * surroundings.world.time_s)
        last, self._last_image = self._last_image, (now_ns, now)
        if last is None:
            self._crossed, self._ready_ns = now.copy(), np.zeros(len(now), np.int64)
        elif len(events := self._events(*last, now_ns, now)):
            yield Payload.DVS, (self._head, events[events["time_ns"].argsort(kind="stable")].tobytes())

    def _events(self, then_ns: int, then: NDArray[Any], now_ns: int, now: NDArray[Any]) -> NDArray[np.void]:
        pixels = np.flatnonzero(now != then)
        changes = now[pixels] - then[pixels]
        thresholds, spreads = (
            np.where(
                changes > 0,
                self._number(f"{name}positive_threshold"),
                self._number(f"{name}negative_threshold"),
            )
            for name in ("", "sigma_")
        )
        thresholds = np.maximum(
            thresholds + spreads * self._random().standard_normal(len(pixels)), LEAST_THRESHOLD
        )
        steps, batches, count = np.copysign(thresholds, changes), [np.empty(0, EVENT)], 0
        while len(pixels) and count < MAX_EVENTS:
            shares = (self._crossed[pixels] + steps - then[pixels]) / changes
            pixels, changes, steps, shares = (each[shares <= 1] for each in (pixels, changes, steps, shares))
            self._crossed[pixels] += steps
            times_ns = then_ns + (shares.clip(min=0) * (now_ns - then_ns)).astype(np.int64)
            fired = np.flatnonzero(times_ns >= self._ready_ns[pixels])
            self._ready_ns[pixels[fired]] = times_ns[fired] + int(self._number("refractory_period_ns"))
            batch = np.empty(len(fired), EVENT)
            batch["y"], batch["x"] = np.divmod(pixels[fired], self._camera.width_px)
            batch["time_ns"], batch["is_brighter"] = times_ns[fired], steps[fired] > 0
            batches.append(batch)
            count += len(pixels)
        self._crossed[pixels] = now[pixels]  # Those that the limit cut short.
        return np.concatenate(batches)[:MAX_EVENTS]
