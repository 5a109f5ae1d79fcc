"""The sky: its gradient, clouds and sun."""

import functools

import cv2
import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.render.daylight import Daylight

Field = NDArray[np.float32]

NOISE_PX = 256
CLOUD_SCALE_PX = 42.0
FOG_TOP_M = 45.0


@functools.cache
def noise() -> Field:
    """A noise texture that is smooth, repeating, and evenly spread from 0 to 1."""
    frequencies = np.hypot(*np.meshgrid(np.fft.fftfreq(NOISE_PX), np.fft.rfftfreq(NOISE_PX), indexing="ij"))
    white = np.fft.rfft2(np.random.default_rng(0).normal(size=(NOISE_PX, NOISE_PX)))
    field = np.fft.irfft2(white / (frequencies + 0.015) ** 2)
    return (field.argsort(axis=None).argsort().reshape(field.shape) / field.size).astype(np.float32)


def sky_image(rays: Field, light: Daylight) -> NDArray[np.uint8]:
    """The sky's BGRA colours for world directions (3, height, width)."""
    x, y, z = rays / np.sqrt((rays * rays).sum(axis=0))
    up = np.maximum(z, 0)
    reach = CLOUD_SCALE_PX / (up + 0.14)
    grain = cv2.remap(noise(), x * reach, y * reach, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    cover = np.clip((grain - 1 + 1.3 * light.cloud) * 3, 0, 1) * np.minimum(up * 8, 1)
    cloud = light.horizon.mean() * (0.82 + 0.26 * light.sunshine + 0.2 * (1 - grain))
    sunward = np.maximum(x * light.to_sun[0] + y * light.to_sun[1] + z * light.to_sun[2] - 0.9, 0) * 10
    sun = (50 * sunward**4 + np.clip((sunward - 0.992) * 60000, 0, 200)) * light.sunshine * (1 - cover)
    blue = 1 - np.exp(-3.5 * up)
    seen = np.exp(-FOG_TOP_M / light.visibility_m / (up + 0.01))
    channels = []
    for horizon, zenith, sun_tint in zip(light.horizon, light.zenith, (0.6, 0.9, 1.0), strict=True):
        clear = horizon + (zenith - horizon) * blue
        channels.append(horizon + (clear + (cloud - clear) * cover + sun * sun_tint - horizon) * seen)
    return cv2.convertScaleAbs(cv2.merge([*channels, np.full_like(up, 255)]))
