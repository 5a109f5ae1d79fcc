"""CARLA's pixel formats for the cameras that give no colour."""

import cv2
import numpy as np
from numpy.typing import NDArray

from driveagent_ros.sim.actor_catalogue import Tag
from driveagent_ros.sim.pose import Pose
from driveagent_ros.sim.render.mesh import GLOW_BIT, TAG_STEP

DEPTH_RANGE_M = 1000.0
DEPTH_STEPS = 2**24 - 1
TAG_OF_ALPHA = (np.arange(256) % GLOW_BIT // TAG_STEP).astype(np.uint8)
TAG_OF_ALPHA[TAG_OF_ALPHA == Tag.NONE] = Tag.SKY


def depth_image(depth_m: NDArray[np.float32]) -> NDArray[np.uint8]:
    steps = np.minimum(depth_m * np.float32(2**24 / DEPTH_RANGE_M), DEPTH_STEPS).astype("<u4")
    steps |= 0xFF000000
    return cv2.cvtColor(steps.view(np.uint8).reshape(*depth_m.shape, 4), cv2.COLOR_RGBA2BGRA)


def semantic_image(bgra: NDArray[np.uint8]) -> NDArray[np.uint8]:
    image = np.zeros(bgra.shape, np.uint8)
    image[..., 2] = TAG_OF_ALPHA[bgra[..., 3]]
    image[..., 3] = 255
    return image


def instance_image(semantic: NDArray[np.uint8], ids: NDArray[np.int32]) -> NDArray[np.uint8]:
    """Adds each id's low byte to a semantic image as green, and its next as blue."""
    semantic[..., 1], semantic[..., 0] = ids & 255, ids >> 8 & 255
    return semantic


def normals_image(normals: NDArray[np.float32], eye: Pose) -> NDArray[np.uint8]:
    """Red is right, green up and blue forward, as in Unreal's view space. Each runs from -1 to 1."""
    forward, right, up = eye.axes()
    bgra_per_axis = 127.5 * np.array([forward, up, right, (0, 0, 0)])
    offsets = np.array([[128], [128], [128], [255]])
    return np.asarray(cv2.transform(normals, np.hstack([bgra_per_axis, offsets])).astype(np.uint8))
